/* The plan of a pooling op. An average is always one serial sum. */
#pragma once

#include "runtime/plan.h"

typedef struct PoolPlan {
    tn_dtype accumulator;
    bool reciprocal;
    bool is_portable; /* not a public field: the results' NaNs are canonicalised */
} PoolPlan;

extern const struct Planner pool_planner;
