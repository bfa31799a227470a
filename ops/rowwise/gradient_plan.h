/* The orders in which a GPU adds the terms of the row norms' gradients. */
#pragma once

#include "dispatch/planner.h"
#include "ops/rowwise/plan.h"
#include "ops/rowwise/problem.h"

/* Strided assignment to this many slots, which are merged by halves. */
Order halved_order(int64_t slots);

void plan_gpu_input_gradient(RowwisePlan *plan, const Rowwise *rows);
void plan_gpu_affine_gradients(RowwisePlan *plan, const Rowwise *rows);

/* Whether PyTorch sums a weight's gradient in two kernels, which no plan describes. */
bool gpu_splits_rows(const Rowwise *rows, const tn_device_info *gpu);

/* Whether the gradients of the weight and the bias come from `mul` and `sum`, rather than from
 * FAMILY_AFFINE_GRADIENTS. Those ops define layer norm's bits, except in a GPU's imitation. */
bool sums_affine_by_ops(const struct Call *call, const Rowwise *rows);

/* Whether FAMILY_AFFINE_GRADIENTS can be given an output, and then writes the input's gradient too.
 * A group norm's gradients all come from the same sums over its planes. */
bool gives_all_gradients_at_once(const struct Call *call, const Rowwise *rows);
