/* The plan of softmax, layer norm and the other ops that work on rows. */
#pragma once

#include "runtime/plan.h"

/* Upstream files are named from PyTorch's aten/src/ATen/native. */
typedef enum RowwiseVariant {
    /* softmax_lastdim_kernel_impl, in cpu/SoftMaxKernel.cpp; RowwiseMoments, in
     * cpu/moments_utils.h */
    ROWWISE_CPU,
    /* A softmax along an earlier dim: softmax_kernel_impl, in cpu/SoftMaxKernel.cpp */
    ROWWISE_CPU_COLUMNS,
    /* softmax_warp_forward, in cuda/PersistentSoftmax.cuh; cunn_SoftMaxForward and
     * cunn_SpatialSoftMaxForward, in cuda/SoftMax.cu; RowwiseMomentsCUDAKernel, in
     * cuda/layer_norm_kernel.cu and cuda/group_norm_kernel.cu */
    ROWWISE_GPU,
    /* vectorized_layer_norm_kernel, in cuda/layer_norm_kernel.cu */
    ROWWISE_GPU_PACKED,
    /* docs/portable.md */
    ROWWISE_PORTABLE,
} RowwiseVariant;

typedef struct RowwisePlan {
    SumPlan sums;
    RowwiseVariant variant;
    Tails tails;
    MathLibrary math_function;
    bool reciprocal;
    /* Not a public field: the order in which a group norm's backward op adds the planes' sums. */
    Order across_planes;
} RowwisePlan;

extern const struct Planner rowwise_planner, affine_gradients_planner;
