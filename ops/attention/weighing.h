/* The second half of attention: softmax(scores) @ values. */
#pragma once

#include "dispatch/op.h"

tn_status weighed_shape(Shape *shape, const View *scores, const View *values);

/* `scores` is dense, has had `mask` applied, and is overwritten. `mask` may be NULL. The result
 * lasts until the call ends. */
tn_status weigh_values(Call *call, View *result, const View *scores, const View *values,
                       const tn_tensor *mask);
