/* Which code PyTorch runs for a convolution on a GPU. */
#pragma once

#include "dispatch/library_call.h"
#include "ops/conv/problem.h"
#include "runtime/settings.h"

typedef enum ConvRoute {
    ROUTE_MATMULS,   /* PyTorch unfolds each sample, and calls cuBLAS */
    ROUTE_DEPTHWISE, /* PyTorch's own depthwise kernels */
    ROUTE_CUDNN,
} ConvRoute;

ConvRoute conv_route(const Conv *conv, const Settings *settings);

/* All that cuDNN's choice of a kernel depends on, for any of the three passes. */
LibraryCall cudnn_call(const Conv *conv, const Settings *settings);
