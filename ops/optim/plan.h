/* The choices of an optimizer's step. It has no sums and calls no math library, so the device's own
 * kernel gives every profile's bits once the problem states them. */
#pragma once

#include "ops/optim/problem.h"

struct Call;

extern const struct Planner step_planner;

/* Whether a step takes the roundings of PyTorch's GPU kernels. */
bool steps_as_gpu(const struct Call *call);
/* The dtype that Adam raises its betas to the step's number in. */
tn_dtype bias_correction_dtype(const struct Call *call, tn_dtype dtype);
/* Whether foreach_norm has another order than vector_norm. */
bool takes_norms_in_chunks(const struct Call *call);
