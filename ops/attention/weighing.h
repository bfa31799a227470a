/* The second half of attention: softmax(scores) @ values. */
#pragma once

#include "dispatch/op.h"

/* `scores` is dense, has had `mask` applied, and is overwritten. `mask` may be NULL. */
tn_status weigh_values(Call *call, const View *result, const View *scores, const View *values,
                       const tn_tensor *mask);
