/* A pooling op or its backward op, as kernels see it. */
#pragma once

#include "ops/conv/feature_map.h"

/* POOL_FOLD is col2im: a backward op in which each tap of a window has a gradient of its own. */
typedef enum PoolFunction { POOL_MAX, POOL_AVERAGE, POOL_FOLD } PoolFunction;

/* An average divides by a window's count at once, or by its length along each axis in turn. */
typedef enum PoolDivision { BY_COUNT, BY_AXES, BY_AXES_FROM_LAST } PoolDivision;

/* How a plan's sums and divisions are rounded. Every sum is serial, in row-major order. */
typedef struct PoolSteps {
    tn_dtype accumulator; /* TN_NO_DTYPE in a native kernel, which ignores the other fields too */
    PoolDivision division;
    int64_t vector_channels;                /* so many channels divide BY_COUNT regardless */
    tn_dtype divisor_dtype, quotient_dtype; /* what those are rounded to, if anything */
    bool reciprocal;

    /* These are for backward ops. */
    bool fuses;              /* the multiplication by the reciprocal with the addition */
    bool divides_sum;        /* rather than each term; all windows must have one count */
    bool copies_sole_terms;  /* so a gradient of -0 that one window gives stays -0 */
    bool flushes_subnormals; /* as a GPU's atomic addition of floats does */
    bool folds_by_windows;   /* in their order, which is the reverse of the taps' */
} PoolSteps;

typedef struct Pool {
    PoolFunction function;
    bool is_adaptive;
    bool is_backward; /* `input` and `output` are then their gradients */
    tn_dtype dtype;
    int spatial_rank; /* from 1 to SPATIAL_AXES */

    /* Those that the op writes are dense, and the others have any strides. An index is a maximum's
     * row-major position within its channel. `indices.data` is NULL if the op has none. */
    FeatureMap input, output, indices;
    bool channels_last;        /* the format of what the op writes */
    bool source_channels_last; /* the format that the strides of what it reads resemble */

    Window windows[SPATIAL_AXES]; /* unless adaptive */
    bool count_include_pad;
    int64_t divisor_override; /* or 0 */
    int64_t tap_stride;       /* of a fold, whose `output` is each window's first tap */

    PoolSteps steps;
} Pool;

FORMULA const FeatureMap *pool_target(const Pool *pool) {
    return pool->is_backward ? &pool->input : &pool->output;
}
