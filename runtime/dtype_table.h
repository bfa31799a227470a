/* The traits of every dtype, one row each.
 *
 * To add a dtype, give it a value in <tenon/dtype.h> and a row here. The compiler then rejects each
 * switch that does not yet say how to load, store or round it.
 *
 * A row is X(dtype, kind, size in bytes, name, exponent bits, mantissa bits, epsilon, smallest
 * normal, lowest, highest, opmath type, further members of DtypeTraits by name). */
#pragma once

// clang-format off

/* The dtypes that every kernel can read and write. */
#define ARITHMETIC_DTYPES(X)                                                                       \
    X(TN_FLOAT64, TN_KIND_FLOAT, 8, "float64", 11, 52, 0x1p-52, DBL_MIN, -DBL_MAX, DBL_MAX,        \
      TN_FLOAT64, .aliases = {"double", "fp64", "f64"},                                            \
      .safetensors = "F64", .numpy = "f8", .dlpack = DL_FLOAT)                                     \
    X(TN_FLOAT32, TN_KIND_FLOAT, 4, "float32", 8, 23, 0x1p-23, 0x1p-126, -0x1.fffffep127,          \
      0x1.fffffep127, TN_FLOAT32, .aliases = {"float", "single", "fp32", "f32"},                   \
      .safetensors = "F32", .numpy = "f4", .dlpack = DL_FLOAT)                                     \
    X(TN_FLOAT16, TN_KIND_FLOAT, 2, "float16", 5, 10, 0x1p-10, 0x1p-14, -65504, 65504,             \
      TN_FLOAT32, .aliases = {"half", "fp16", "f16"},                                              \
      .safetensors = "F16", .numpy = "f2", .dlpack = DL_FLOAT)                                     \
    X(TN_BFLOAT16, TN_KIND_FLOAT, 2, "bfloat16", 8, 7, 0x1p-7, 0x1p-126, -0x1.fep127, 0x1.fep127,  \
      TN_FLOAT32, .aliases = {"bf16"},                                                             \
      .safetensors = "BF16", .numpy = NULL, .dlpack = DL_BFLOAT)                                   \
    X(TN_INT64, TN_KIND_INTEGER, 8, "int64", 0, 63, 0, 1, -0x1p63, 0x1p63,                         \
      TN_INT64, .aliases = {"long", "i64"},                                                        \
      .safetensors = "I64", .numpy = "i8", .dlpack = DL_INT)                                       \
    X(TN_INT32, TN_KIND_INTEGER, 4, "int32", 0, 31, 0, 1, INT32_MIN, INT32_MAX,                    \
      TN_INT32, .aliases = {"int", "i32"},                                                         \
      .safetensors = "I32", .numpy = "i4", .dlpack = DL_INT)                                       \
    X(TN_INT16, TN_KIND_INTEGER, 2, "int16", 0, 15, 0, 1, INT16_MIN, INT16_MAX,                    \
      TN_INT16, .aliases = {"short", "i16"},                                                       \
      .safetensors = "I16", .numpy = "i2", .dlpack = DL_INT)                                       \
    X(TN_INT8, TN_KIND_INTEGER, 1, "int8", 0, 7, 0, 1, INT8_MIN, INT8_MAX,                         \
      TN_INT8, .aliases = {"i8"},                                                                  \
      .safetensors = "I8", .numpy = "i1", .dlpack = DL_INT)                                        \
    X(TN_UINT8, TN_KIND_INTEGER, 1, "uint8", 0, 8, 0, 1, 0, UINT8_MAX,                             \
      TN_UINT8, .aliases = {"u8"},                                                                 \
      .safetensors = "U8", .numpy = "u1", .dlpack = DL_UINT)                                       \
    X(TN_BOOL, TN_KIND_BOOL, 1, "bool", 0, 1, 0, 1, 0, 1,                                          \
      TN_BOOL,                                                                                     \
      .safetensors = "BOOL", .numpy = "b1", .dlpack = DL_BOOL)

/* The dtypes that the dispatcher lets through only to an op that sets takes_storage_only. Their
 * loads and stores are in ops/cast/formulas.h. */
#define STORAGE_ONLY_DTYPES(X)                                                                     \
    X(TN_UINT16, TN_KIND_INTEGER, 2, "uint16", 0, 16, 0, 1, 0, UINT16_MAX,                         \
      TN_UINT16, .aliases = {"u16"},                                                               \
      .safetensors = "U16", .numpy = "u2", .dlpack = DL_UINT)                                      \
    X(TN_UINT32, TN_KIND_INTEGER, 4, "uint32", 0, 32, 0, 1, 0, UINT32_MAX,                         \
      TN_UINT32, .aliases = {"u32"},                                                               \
      .safetensors = "U32", .numpy = "u4", .dlpack = DL_UINT)                                      \
    X(TN_UINT64, TN_KIND_INTEGER, 8, "uint64", 0, 64, 0, 1, 0, 0x1p64,                             \
      TN_UINT64, .aliases = {"u64"},                                                               \
      .safetensors = "U64", .numpy = "u8", .dlpack = DL_UINT)                                      \
    X(TN_FLOAT8_E4M3FN, TN_KIND_FLOAT, 1, "float8_e4m3fn", 4, 3, 0x1p-3, 0x1p-6, -448, 448,        \
      TN_FLOAT32, .aliases = {"e4m3", "e4m3fn", "f8_e4m3"},                                        \
      .safetensors = "F8_E4M3", .numpy = NULL, .dlpack = DL_FLOAT8_E4M3FN)                         \
    X(TN_FLOAT8_E5M2, TN_KIND_FLOAT, 1, "float8_e5m2", 5, 2, 0x1p-2, 0x1p-14, -57344, 57344,       \
      TN_FLOAT32, .aliases = {"e5m2", "f8_e5m2"},                                                  \
      .safetensors = "F8_E5M2", .numpy = NULL, .dlpack = DL_FLOAT8_E5M2)

/* The formats that exist only inside a computation. */
#define COMPUTE_ONLY_DTYPES(X)                                                                     \
    X(TN_TF32, TN_KIND_FLOAT, 4, "tf32", 8, 10, 0x1p-10, 0x1p-126, -0x1.ffcp127, 0x1.ffcp127,      \
      TN_FLOAT32, .how_to_use = "use float32 and set matmul_tf32")                                 \
    X(TN_FLOAT80, TN_KIND_FLOAT, 16, "float80", 15, 63, 0x1p-63, DBL_MIN, -DBL_MAX, DBL_MAX,       \
      TN_FLOAT80, .aliases = {"x87"}, .how_to_use = "set accumulator=float80")

// clang-format on

#define STORABLE_DTYPES(X) ARITHMETIC_DTYPES(X) STORAGE_ONLY_DTYPES(X)
#define ALL_DTYPE_ROWS(X) STORABLE_DTYPES(X) COMPUTE_ONLY_DTYPES(X)
