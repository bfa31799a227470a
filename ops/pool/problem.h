/* A pooling op, as kernels see it. */
#pragma once

#include "ops/conv/feature_map.h"

typedef enum PoolFunction { POOL_MAX, POOL_AVERAGE, POOL_ADAPTIVE_AVERAGE } PoolFunction;

typedef struct Pool {
    PoolFunction function;
    tn_dtype dtype;
    int spatial_rank;  /* from 1 to SPATIAL_AXES */
    FeatureMap input;  /* any strides */
    FeatureMap output; /* dense */
    bool channels_last;
    Window windows[SPATIAL_AXES]; /* unless adaptive */
    bool count_include_pad;
    int64_t divisor_override; /* or 0 */

    /* Under a plan, an average is one serial sum in this dtype. */
    tn_dtype serial_accumulator;
    bool reciprocal;
} Pool;
