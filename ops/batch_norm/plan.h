/* The plans of batch norm and of its backward op. */
#pragma once

#include "ops/batch_norm/problem.h"
#include "runtime/plan.h"

struct Call;

/* Upstream files are named from PyTorch's aten/src/ATen/native. "Columns" means that the channels
 * are the innermost dim. */
typedef enum BatchNormVariant {
    /* batch_norm_cpu_collect_stats_contiguous_impl, in cpu/batch_norm_kernel.cpp */
    BN_CPU,
    /* batch_norm_cpu_collect_stats_channels_last_impl, in cpu/batch_norm_kernel.cpp */
    BN_CPU_COLUMNS,
    /* The general case of batch_norm_cpu_update_stats_template, in Normalization.cpp */
    BN_CPU_STRIDED,
    /* batch_norm_collect_statistics_kernel, in cuda/Normalization.cuh */
    BN_GPU,
    /* batch_norm_collect_statistics_channels_last_kernel, in cuda/Normalization.cuh */
    BN_GPU_COLUMNS,
    /* The general case of batch_norm_mean_var, in cuda/Normalization.cu */
    BN_GPU_STRIDED,
    /* cuDNN is closed, so these three are modelled from its results. The first is for a channel
     * that fits in shared memory. */
    BN_CUDNN,
    BN_CUDNN_LARGE,
    BN_CUDNN_COLUMNS,
    /* docs/portable.md */
    BN_PORTABLE,
} BatchNormVariant;

typedef struct BatchNormPlan {
    SumPlan sums;
    Order mean_order; /* of the first pass, where there are two */
    BatchNormVariant variant;
    MathLibrary math_function;
} BatchNormPlan;

typedef enum BatchNormBackwardVariant {
    /* batch_norm_cpu_backward_contiguous_impl, in cpu/batch_norm_kernel.cpp */
    BN_BACKWARD_CPU,
    /* batch_norm_cpu_backward_channels_last_impl, in cpu/batch_norm_kernel.cpp */
    BN_BACKWARD_CPU_COLUMNS,
    /* batch_norm_backward_kernel, in cuda/Normalization.cuh */
    BN_BACKWARD_GPU,
    /* batch_norm_backward_reduce_channels_last_kernel and
     * batch_norm_backward_elemt_channels_last_kernel, in cuda/Normalization.cuh */
    BN_BACKWARD_GPU_COLUMNS,
    /* batch_norm_backward_reduce_kernel, in cuda/Normalization.cuh, and then a map as for columns
     */
    BN_BACKWARD_GPU_STRIDED,
    /* cuDNN's three kernels, as in the forward op */
    BN_BACKWARD_CUDNN,
    BN_BACKWARD_CUDNN_LARGE,
    BN_BACKWARD_CUDNN_COLUMNS,
    /* docs/portable.md */
    BN_BACKWARD_PORTABLE,
} BatchNormBackwardVariant;

typedef struct BatchNormBackwardPlan {
    SumPlan sums;
    BatchNormBackwardVariant variant;
    Tails tails;
    MathLibrary math_function;
} BatchNormBackwardPlan;

extern const struct Planner batch_norm_planner, batch_norm_backward_planner;

/* The front ends ask these before they lay the input out. */

/* Whether the input is copied to channels first, even if its channels are the innermost dim. */
bool needs_channels_first(const struct Call *call, const BatchNorm *norm);
bool backward_needs_channels_first(const struct Call *call, const BatchNorm *norm);
/* Whether the kernels have a channels-last variant for an input of this rank. */
bool has_channels_last_kernel(const struct Call *call, int rank);
