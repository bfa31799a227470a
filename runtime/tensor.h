#pragma once

#include "runtime/view.h"

/* A view that owns a reference to its storage. */
struct tn_tensor {
    View view;
    RefCount references;
    bool lies_in_storage; /* a new result shares its storage's allocation, and is freed with it */
};

/* A new handle on the same storage. */
tn_status tensor_from_view(tn_tensor **tensor, const View *view);

/* A new tensor with no gaps, laid out in `order`. */
tn_status tensor_allocate(tn_tensor **tensor, const tn_context *context, const Shape *shape,
                          DimOrder order, tn_dtype dtype, tn_device device);
/* The same for a caller who has found the context's queue already, which on a GPU takes a while. */
tn_status tensor_allocate_for(tn_tensor **tensor, const tn_context *context, const Queue *queue,
                              const Shape *shape, DimOrder order, tn_dtype dtype, tn_device device);
