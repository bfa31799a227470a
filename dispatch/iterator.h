/* The broadcasting iterator: from views to a loop nest. A NULL view stands for a constant. */
#pragma once

#include "dispatch/loop.h"
#include "runtime/view.h"

tn_status broadcast_shapes(Shape *shape, const View *const *views, int count);

/* The order in which the views lie in memory; where they disagree, the earlier one decides. A
 * result laid out in its inputs' order has the strides that PyTorch would give it. */
DimOrder stride_order(const Shape *shape, const View *const *views, int count);
DimOrder stride_order_of(const View *view);

/* Every view must broadcast to `shape`. */
void loop_build(Loop *loop, const Shape *shape, DimOrder order, const View *const *views,
                int count);
