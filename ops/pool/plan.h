/* The plan of a pooling op. An average or a gradient is always one serial sum. */
#pragma once

#include "ops/pool/problem.h"
#include "runtime/plan.h"

/* Whose kernel decides how a sum is divided, and which steps round to a 16-bit dtype. */
typedef enum PoolVariant { POOL_PORTABLE, POOL_CPU, POOL_GPU } PoolVariant;

typedef struct PoolPlan {
    tn_dtype accumulator;
    PoolVariant variant;
    bool reciprocal;
    bool is_portable; /* not a public field: the results' NaNs are canonicalised */
} PoolPlan;

extern const struct Planner pool_planner;

/* The kinds of backward kernel that PyTorch has on a GPU. */
typedef enum GpuGradient {
    GATHERS_SHARES, /* a thread for each input adds up what the windows give it */
    GATHERS_SUM,    /* the same, but it divides only the sum */
    STORES_SHARES,  /* a thread for each window writes its inputs, which no other window holds */
    ADDS_ATOMICALLY,
} GpuGradient;

GpuGradient gpu_gradient_of(const Pool *pool);
