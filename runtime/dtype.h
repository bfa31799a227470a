#pragma once

#include "runtime/base.h"

#include <tenon/dtype.h>

FORMULA int64_t dtype_size(tn_dtype dtype) {
    switch (dtype) {

    case TN_FLOAT64:
    case TN_INT64: return 8;
    case TN_FLOAT32:
    case TN_INT32: return 4;
    case TN_FLOAT16:
    case TN_BFLOAT16: return 2;
    default: return 1;
    }
}

FORMULA bool is_16_bit_float(tn_dtype dtype) {
    return dtype == TN_FLOAT16 || dtype == TN_BFLOAT16;
}

FORMULA bool is_floating(tn_dtype dtype) {
    return dtype == TN_FLOAT64 || dtype == TN_FLOAT32 || is_16_bit_float(dtype);
}

TN_BEGIN_DECLS

/* Fails unless tensors can hold `dtype`. */
tn_status check_storable(tn_dtype dtype);
tn_status require_floating(tn_dtype dtype);

TN_END_DECLS
