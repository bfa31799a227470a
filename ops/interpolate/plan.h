/* The plan of an interpolation, and of its backward op. */
#pragma once

#include "runtime/plan.h"

/* Upstream files are named from PyTorch's aten/src/ATen/native. */
typedef enum InterpolationVariant {
    /* docs/portable.md. Native kernels use the same formulas. */
    INTERPOLATION_PORTABLE,
    /* upsample_generic_Nd_kernel_impl and its separable form, in cpu/UpSampleKernel.cpp; the
     * backward kernels, in cpu/UpSampleMoreKernel.cpp */
    INTERPOLATION_CPU,
    /* cpu_upsample_nearest_channels_last and cpu_upsample_linear_channels_last, in
     * cpu/UpSampleKernel.cpp */
    INTERPOLATION_CPU_COLUMNS,
    /* cuda/UpSample.cuh, and the kernels of cuda/UpSample*.cu */
    INTERPOLATION_GPU,
    /* upsample_bilinear2d_nhwc_out_frame, in cuda/UpSampleBilinear2d.cu */
    INTERPOLATION_GPU_COLUMNS,
} InterpolationVariant;

typedef struct InterpolationPlan {
    tn_dtype accumulator;
    InterpolationVariant variant;
    Tails tails; /* of the channels */
} InterpolationPlan;

extern const struct Planner interpolation_planner;
