#pragma once

#include "runtime/base.h"

#include <tenon/dtype.h>

/* From a table of logarithms, two bits each: a switch would branch in a GPU's inner loops. */
FORMULA int64_t dtype_size(tn_dtype dtype) {
    const uint32_t table = 3U << 2 * TN_FLOAT64 | 3U << 2 * TN_INT64 | 2U << 2 * TN_FLOAT32 |
                           2U << 2 * TN_INT32 | 1U << 2 * TN_FLOAT16 | 1U << 2 * TN_BFLOAT16;
    return INT64_C(1) << (table >> 2 * ((unsigned)dtype % 16) & 3);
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
