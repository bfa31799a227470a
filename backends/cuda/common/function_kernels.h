/* The GPU's kernels for each elementwise function. function_kernels.cuh makes them. */
#pragma once

#include "dispatch/kernel.h"
#include "ops/pointwise/problem.h"

/* The output of `terms` is `count` Values, which add up to the sum of the function's results. */
typedef struct PartialSums {
    Pointwise terms;
    int64_t count;
} PartialSums;

typedef struct FunctionKernels {
    Kernel *native;  /* takes a Pointwise */
    Kernel *planned; /* takes a Map */
    Kernel *summed;  /* takes a PartialSums */
} FunctionKernels;
