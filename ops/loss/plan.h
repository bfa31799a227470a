/* The plan of a negative log-likelihood, and the choices of the losses that are made of other ops.
 */
#pragma once

#include "runtime/plan.h"

struct Call;

/* Upstream files are named from PyTorch's aten/src/ATen/native. */
typedef enum NllVariant {
    NLL_CPU,        /* nll_loss_out_frame, in LossNLL.cpp, and its like in LossNLL2d.cpp */
    NLL_GPU,        /* nll_loss_forward_reduce_cuda_kernel_2d and _1d, in cuda/Loss.cu */
    NLL_GPU_IMAGES, /* nll_loss2d_forward_kernel, in cuda/NLLLoss2d.cu: a sum for each sample */
    NLL_PORTABLE,   /* docs/portable.md */
} NllVariant;

typedef struct NllPlan {
    SumPlan sums;
    NllVariant variant;
} NllPlan;

extern const struct Planner nll_planner;

/* The front ends ask these. */

/* Whether kernels take a loss from its operands to its sum, with no tensor of terms between. */
bool fuses_losses(const struct Call *call, tn_dtype dtype);
/* The dtype of a loss's terms, as they go into its sum. */
tn_dtype loss_term_dtype(const struct Call *call, tn_dtype dtype);
/* The dtype between the steps of a term that takes several ops. */
tn_dtype loss_step_dtype(const struct Call *call, tn_dtype dtype);
