/* What the planners of products and of convolutions share. */
#pragma once

#include "dispatch/planner.h"

/* MKL and oneDNN are closed. They add in the elements' own precision, a few hundred at a time. */
void plan_cpu_product(Plan *plan, tn_dtype dtype, int64_t depth);

/* Has the product run on the simulated GPU's tensor cores, as TF32 if it is of float32. */
tn_status plan_tensor_cores(Plan *plan, const Original *original, tn_dtype dtype);

static inline bool has_tf32(const Original *original) {
    return original->gpu->compute_capability >= 80;
}

static inline bool onednn_may_round(const Original *original, tn_dtype dtype) {
    return original->side == SIDE_CPU && dtype == TN_FLOAT32 &&
           original->settings->onednn_reduced_precision;
}

/* Chains of CHAIN multiply-adds, whose sums are added in order. */
void plan_chains(Plan *plan, int64_t depth);
