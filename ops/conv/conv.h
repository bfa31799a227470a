/* What the convolution ops share. */
#pragma once

#include "dispatch/op.h"

typedef struct ConvArgs {
    const tn_tensor *input, *weight;
    tn_ints stride, padding, dilation;
    int64_t groups;
    const tn_tensor *bias, *grad_output;
    bool transposed;
    tn_ints output_padding;
    tn_ints output_mask;
    tn_ints bias_sizes; /* in ATen's schema, and of no use here */
} ConvArgs;

/* The op's `spatial_rank` is the number of spatial dims. If it has none, the weight decides. */
tn_status convolve_forward(Call *call, const ConvArgs *args);
tn_status convolve_backward(Call *call, const ConvArgs *args);
