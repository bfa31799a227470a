/* The definitions of the ops in functions/logic.h. */
#pragma once

#include "ops/pointwise/function_ops.h"

/* Each of these runs its op's `function`, on BinaryArgs. */
Definition define_logical, define_bitwise, define_shift;
/* These take UnaryArgs. */
Definition define_logical_not, define_bitwise_not;

/* One mask; two masks; integers and a distance. */
extern const tn_workload_info mask_workload, masks_workload, shift_workload;

/* `input`, and `other` if the op has it. */
void draw_integers(const Sampler *s);
