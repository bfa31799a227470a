#pragma once

#include "runtime/base.h"

#include <cuda_runtime_api.h>

static inline tn_status cuda_status(cudaError_t error, const char *action) {
    if (error == cudaSuccess) return TN_OK;
    cudaGetLastError(); /* or the next launch would report it again */
    return FAIL(error == cudaErrorMemoryAllocation ? TN_ERROR_MEMORY : TN_ERROR_DEVICE,
                "CUDA could not %s: %s", action, cudaGetErrorString(error));
}

static inline tn_status launch_status(void) {
    return cuda_status(cudaGetLastError(), "launch a kernel");
}
