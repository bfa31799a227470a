/* What the ops that make a Step share. */
#pragma once

#include "dispatch/op_table.h"
#include "ops/optim/plan.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <tenon/optim.h>

enum { NO_RESULT = -1 };

/* An argument, and the index of the result that replaces it. */
typedef struct StepArgument {
    const tn_tensor *tensor;
    const char *name;
    int result;
} StepArgument;

/* Fills in the step's tensors, which must all have STEP_PARAM's shape, and asks for the results. */
tn_status bind_tensors(Call *call, Step *step, const StepArgument arguments[STEP_TENSORS]);
/* `tensor` is NULL, or must have one floating element. */
tn_status bind_number(DeviceNumber *number, const tn_tensor *tensor, const char *name);
tn_status launch_step(const Call *call, Step *step);
