/* One of the two steps that procedures are made of: an elementwise function, applied to the same
 * position of each input. planned_reduction.h has the other step. */
#pragma once

#include "backends/replay/elements.h"
#include "ops/pointwise/function_flags.h"
#include "runtime/plan.h"

typedef struct Map {
    Function function;
    bool fused;
    MathLibrary math;
    int64_t begin, end;
    int input_count;                        /* the function's scalar parameters are inputs too */
    Elements output, inputs[MAX_ARGUMENTS]; /* the output may be one of the inputs */
} Map;
