/* The GPU's kernels for each elementwise function. function_kernels.cuh makes them. */
#pragma once

#include "dispatch/kernel.h"

typedef struct FunctionKernels {
    Kernel *native;  /* takes a Pointwise */
    Kernel *planned; /* takes a Map */
} FunctionKernels;
