#pragma once

#include "ops/conv/image.h"

typedef enum PoolFunction { POOL_MAX, POOL_AVERAGE, POOL_ADAPTIVE_AVERAGE } PoolFunction;

typedef struct Pool {
    PoolFunction function;
    tn_dtype dtype;
    Image input;  /* any strides */
    Image output; /* dense */
    bool channels_last;
    Window vertical, horizontal; /* unless adaptive */
    bool count_include_pad;
    int64_t divisor_override; /* or 0 */

    /* Under a plan, an average is one serial sum in this dtype. */
    tn_dtype serial_accumulator;
    bool reciprocal;
} Pool;
