/* What the library knows about dtypes. All of it comes from the rows of dtype_table.h. */
#pragma once

#include "runtime/base.h"
#include "runtime/dtype_table.h"

#include <tenon/dtype.h>

typedef struct DtypeTraits {
    tn_dtype_info info;
    const char *aliases[4];
    const char *safetensors; /* the tag in a header; every storable dtype has one */
    const char *numpy;       /* the array-protocol code without its byte order, or NULL */
    uint8_t dlpack;          /* the DLDataTypeCode */
    const char *how_to_use;  /* advice for a dtype that no tensor holds, and otherwise NULL */
} DtypeTraits;

/* One more than the last dtype: the length of an array that dtypes index. */
#define DTYPE_POSITION(dtype, ...) POSITION_OF_##dtype,
enum { POSITION_OF_TN_NO_DTYPE, ALL_DTYPE_ROWS(DTYPE_POSITION) DTYPE_END };
#undef DTYPE_POSITION

/* The size of a tensor's element. The sizes' logarithms are packed into one constant, two bits
 * each, because a switch would branch in a GPU's inner loops. That leaves room for 32 dtypes. */
FORMULA int64_t dtype_size(tn_dtype dtype) {
#define LOG2_SIZE(id, kind, size, ...) | (uint64_t)((size > 1) + (size > 2) + (size > 4)) << 2 * id
    const uint64_t table = 0 STORABLE_DTYPES(LOG2_SIZE);
#undef LOG2_SIZE
    return INT64_C(1) << ((uint32_t)(table >> 2 * ((unsigned)dtype % 32)) & 3);
}

FORMULA bool is_16_bit_float(tn_dtype dtype) {
    return dtype == TN_FLOAT16 || dtype == TN_BFLOAT16;
}

FORMULA bool is_float8(tn_dtype dtype) {
    return dtype == TN_FLOAT8_E4M3FN || dtype == TN_FLOAT8_E5M2;
}

#define DTYPE_BIT(id, ...) | 1 << id
enum { STORAGE_ONLY_MASK = 0 STORAGE_ONLY_DTYPES(DTYPE_BIT) };
#undef DTYPE_BIT

FORMULA bool is_storage_only(tn_dtype dtype) {
    return STORAGE_ONLY_MASK >> (unsigned)dtype % 32 & 1;
}

/* The labels with which a switch over the dtypes of arithmetic passes by all the others. */
#define DTYPE_CASE(id, ...) case id:
#define NON_ARITHMETIC_CASES                                                                       \
    STORAGE_ONLY_DTYPES(DTYPE_CASE) COMPUTE_ONLY_DTYPES(DTYPE_CASE) case TN_NO_DTYPE

/* Whether `dtype` is a floating dtype that tensors can hold. */
FORMULA bool is_floating(tn_dtype dtype) {
#define MATCHES(id, kind, ...) || (kind == TN_KIND_FLOAT && dtype == id)
    return false STORABLE_DTYPES(MATCHES);
#undef MATCHES
}

/* Stops the program in a switch that has met a dtype which the front ends never let through. */
__attribute__((noreturn)) static inline void impossible_dtype(void) {
    __builtin_trap();
}

TN_BEGIN_DECLS

/* NULL if `dtype` is no dtype. */
const DtypeTraits *dtype_traits(tn_dtype dtype);

/* Each returns the storable dtype that has this code in a foreign format, or TN_NO_DTYPE. */
tn_dtype dtype_from_safetensors(const char *tag);
tn_dtype dtype_from_numpy(const char *code);
tn_dtype dtype_from_dlpack(int code, int bits);

/* Fails unless tensors can hold `dtype`. */
tn_status check_storable(tn_dtype dtype);
/* Fails for a storage-only dtype. `name` is the argument's. */
tn_status require_arithmetic(tn_dtype dtype, const char *name);
tn_status require_floating(tn_dtype dtype);

TN_END_DECLS
