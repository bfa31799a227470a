/* The plan of a convolution, which is computed as a GEMM of the weights and the input's patches. */
#pragma once

#include "ops/gemm/plan.h"

typedef struct ConvPlan {
    GemmPlan gemm;
} ConvPlan;

extern const struct Planner conv_planner;

/* The front end asks this: whether channels-last operands are convolved in that format. */
bool convolves_channels_last(const struct Call *call, tn_dtype dtype);
