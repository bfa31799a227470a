/* Element types, their metadata, and the rules that combine them. */
#ifndef TENON_DTYPE_H
#define TENON_DTYPE_H

#include <tenon/device.h>

TN_BEGIN_DECLS

typedef enum tn_dtype {
    TN_NO_DTYPE = 0, /* as an optional argument: let the op choose */
    TN_FLOAT64 = 1,
    TN_FLOAT32 = 2,
    TN_FLOAT16 = 3,
    TN_BFLOAT16 = 4,
    TN_INT64 = 5,
    TN_INT32 = 6,
    TN_INT8 = 7,
    TN_UINT8 = 8,
    TN_BOOL = 9,
    /* No tensor can have the next two dtypes. */
    TN_TF32 = 10,    /* a format that tensor cores compute in */
    TN_FLOAT80 = 11, /* the x87's, as an accumulator; its range is given as far as a double goes */
    TN_INT16 = 12,
    /* The rest are storage-only: see tn_dtype_info. */
    TN_UINT16 = 13,
    TN_UINT32 = 14,
    TN_UINT64 = 15,
    TN_FLOAT8_E4M3FN = 16, /* it has no infinity, and overflows to NaN */
    TN_FLOAT8_E5M2 = 17,
} tn_dtype;

/* In the order of promotion. */
typedef enum tn_dtype_kind {
    TN_KIND_BOOL = 0,
    TN_KIND_INTEGER = 1,
    TN_KIND_FLOAT = 2
} tn_dtype_kind;

/* Owned by the library. Later versions may add fields at the end. */
typedef struct tn_dtype_info {
    const char *name;
    tn_dtype_kind kind;
    int size;          /* bytes per element */
    int exponent_bits; /* 0 unless floating */
    int mantissa_bits; /* stored fraction bits, or an integer's value bits */
    double epsilon;    /* the gap above 1; 0 unless floating */
    double smallest_normal;
    double lowest;
    double highest;
    tn_dtype opmath; /* what elementwise ops compute in */
    /* Tensors of it can be converted, moved and saved, but most ops refuse them, as in PyTorch. */
    bool is_storage_only;
} tn_dtype_info;

/* Returns NULL for a value that is not a dtype, so counting up from TN_FLOAT64 lists them all. */
TN_API const tn_dtype_info *tn_dtype_describe(tn_dtype dtype);
TN_API const char *tn_dtype_name(tn_dtype dtype);

/* Reads a name or a common alias: "float16", "fp16", "half", "torch.float16", "F16". */
TN_CHECKED tn_status tn_dtype_parse(tn_dtype *dtype, const char *name);

/* What sums of `dtype` accumulate in on a device, unless the `accumulator` setting differs. */
TN_API tn_dtype tn_acc_type(tn_dtype dtype, tn_device_type device);

/* PyTorch's promote_types. Fails for float8 with any other dtype, and for uint16, uint32 or uint64
 * with another integer or bool. */
TN_CHECKED tn_status tn_promote_types(tn_dtype *result, tn_dtype a, tn_dtype b);

TN_END_DECLS

#endif
