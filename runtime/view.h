/* A tensor's description as a plain value. It borrows its storage, so ops can reshape and permute
 * views on the stack without allocating. */
#pragma once

#include "runtime/dtype.h"
#include "runtime/shape.h"
#include "runtime/storage.h"
#include "runtime/text.h"

typedef struct View {
    Storage *storage;
    int64_t offset;
    tn_dtype dtype;
    bool is_number; /* promotes as a Python number does */
    Shape shape;
    int64_t strides[MAX_DIMS];
} View;

static inline char *view_data(const View *view) {
    return view->storage->data + view->offset * dtype_size(view->dtype);
}
static inline tn_device view_device(const View *view) {
    return view->storage->device;
}
static inline int64_t view_numel(const View *view) {
    return shape_numel(&view->shape);
}
static inline int64_t size_from_end(const View *view, int back) {
    return view->shape.sizes[view->shape.rank - back];
}

/* "float32[2, 3]" */
Text view_text(const View *view);

/* Gives the bytes of storage that the view needs, including its offset. Fails for an invalid
 * view. */
tn_status view_reach(int64_t *bytes, const View *view);

bool view_is_dense_in(const View *view, DimOrder order);
bool view_is_contiguous(const View *view, tn_memory_format format);
/* Returns the memory format that the strides resemble, even if they have gaps. Results keep this
 * format. */
tn_memory_format view_format(const View *view);

/* Both tests are conservative: they may report an overlap where there is none. */
bool view_overlaps_itself(const View *view);
bool views_overlap(const View *a, const View *b);
bool same_elements(const View *a, const View *b);

/* Fails unless the two have one dtype and shape. */
tn_status check_alike(const View *view, const char *name, const View *model,
                      const char *model_name);
tn_status check_writable(const View *view, const char *what);

/* False if the shapes do not broadcast. */
bool view_broadcast(View *result, const View *view, const Shape *shape);
/* Returns false if the new shape needs a copy. */
bool view_reshape(View *result, const View *view, const Shape *shape);
void view_transpose(View *view, int dim0, int dim1);
void view_narrow(View *view, int dim, int64_t start, int64_t size);
/* Needs a rank below MAX_DIMS. */
void view_insert_dim(View *view, int dim);
void view_remove_dim(View *view, int dim);
