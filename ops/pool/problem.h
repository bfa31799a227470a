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
} Pool;
