#include "runtime/view.h"

#include "runtime/device.h"

Text view_text(const View *view) {
    Text text = {""};
    text_append(&text, "%s%s", tn_dtype_name(view->dtype),
                ints_text(shape_ints(&view->shape)).chars);
    return text;
}

tn_status view_reach(int64_t *bytes, const View *view) {
    const int64_t limit = INT64_MAX / 32;
    int64_t last = view->offset;
    bool valid = last >= 0 && last <= limit;
    for (int d = 0; valid && d < view->shape.rank; d++) {
        int64_t step;
        valid = view->strides[d] >= 0 && view->strides[d] <= limit &&
                !__builtin_mul_overflow(max_i64(view->shape.sizes[d] - 1, 0), view->strides[d],
                                        &step) &&
                step <= limit - last;
        if (valid) last += step;
    }
    if (!valid)
        return FAIL(TN_ERROR_SHAPE, "strides %s or the offset of %s are negative or too large",
                    ints_text((tn_ints){view->strides, view->shape.rank}).chars,
                    view_text(view).chars);
    *bytes = view_numel(view) == 0 ? 0 : (last + 1) * dtype_size(view->dtype);
    return TN_OK;
}

bool view_is_dense_in(const View *view, DimOrder order) {
    int64_t expected = 1;
    bool dense = true;
    for (int i = 0; i < view->shape.rank; i++) {
        const int64_t size = view->shape.sizes[order.dims[i]];
        dense &= size == 1 || view->strides[order.dims[i]] == expected;
        expected *= size;
    }
    return dense || expected == 0;
}

bool view_is_contiguous(const View *view, tn_memory_format format) {
    return view_is_dense_in(view, format_order(view->shape.rank, format));
}

tn_memory_format view_format(const View *view) {
    const int rank = view->shape.rank;
    if (rank < 4 || rank > 5 || view->strides[1] == 0) return TN_CONTIGUOUS;
    const DimOrder order = format_order(rank, TN_CHANNELS_LAST);
    int64_t covered = 0;
    for (int i = 0; i < rank; i++) {
        const int dim = order.dims[i];
        const bool says_nothing = dim == 0 && covered == view->strides[1];
        if (view->shape.sizes[dim] == 0 || view->strides[dim] < covered || says_nothing)
            return TN_CONTIGUOUS;
        covered = view->strides[dim] * view->shape.sizes[dim];
    }
    return TN_CHANNELS_LAST;
}

/* Elements are distinct if each dim's stride exceeds the extent of all the dims with smaller
 * strides. */
bool view_overlaps_itself(const View *view) {
    if (view_numel(view) == 0) return false;
    for (int d = 0; d < view->shape.rank; d++) {
        if (view->shape.sizes[d] == 1) continue;
        int64_t covered = 0;
        for (int inner = 0; inner < view->shape.rank; inner++)
            if (inner != d && view->strides[inner] <= view->strides[d])
                covered += (view->shape.sizes[inner] - 1) * view->strides[inner];
        if (view->strides[d] <= covered) return true;
    }
    return false;
}

static uintptr_t end_address(const View *view) {
    int64_t last = 0;
    for (int d = 0; d < view->shape.rank; d++)
        last += (view->shape.sizes[d] - 1) * view->strides[d];
    return (uintptr_t)view_data(view) + (uintptr_t)((last + 1) * dtype_size(view->dtype));
}

/* Compares addresses, since two storages may wrap the same memory. */
bool views_overlap(const View *a, const View *b) {
    return same_device(view_device(a), view_device(b)) && view_numel(a) > 0 && view_numel(b) > 0 &&
           (uintptr_t)view_data(a) < end_address(b) && (uintptr_t)view_data(b) < end_address(a);
}

bool same_elements(const View *a, const View *b) {
    if (view_data(a) != view_data(b) || a->dtype != b->dtype || !same_shape(&a->shape, &b->shape))
        return false;
    for (int d = 0; d < a->shape.rank; d++)
        if (a->shape.sizes[d] > 1 && a->strides[d] != b->strides[d]) return false;
    return true;
}

tn_status check_alike(const View *view, const char *name, const View *model,
                      const char *model_name) {
    if (view->dtype == model->dtype && same_shape(&view->shape, &model->shape)) return TN_OK;
    return FAIL(view->dtype != model->dtype ? TN_ERROR_DTYPE : TN_ERROR_SHAPE,
                "%s is %s but %s is %s", name, view_text(view).chars, model_name,
                view_text(model).chars);
}

tn_status check_writable(const View *view, const char *what) {
    if (view->storage->read_only)
        return FAIL(TN_ERROR_ARGUMENT, "cannot write to %s: it is read-only", what);
    if (view_overlaps_itself(view))
        return FAIL(TN_ERROR_ARGUMENT, "cannot write to %s: its elements share memory", what);
    return TN_OK;
}

bool view_broadcast(View *result, const View *view, const Shape *shape) {
    const int added = shape->rank - view->shape.rank;
    if (added < 0) return false;
    View wide = *view;
    wide.shape = *shape;
    for (int d = 0; d < shape->rank; d++) {
        const bool kept = d >= added && view->shape.sizes[d - added] == shape->sizes[d];
        if (!kept && d >= added && view->shape.sizes[d - added] != 1) return false;
        wide.strides[d] = kept ? view->strides[d - added] : 0;
    }
    *result = wide;
    return true;
}

/* Computes the strides of a reshaped view by assigning old dims to new ones, innermost first. A new
 * dim may span several old ones only if they are contiguous with each other. */
static bool restride(int64_t *strides, const View *view, const Shape *shape) {
    int old = view->shape.rank - 1;
    int64_t stride = 1, unassigned = 1;
    for (int d = shape->rank - 1; d >= 0; d--) {
        for (; unassigned % shape->sizes[d] != 0; old--) {
            if (view->shape.sizes[old] == 1) continue;
            if (unassigned == 1) stride = view->strides[old];
            if (view->strides[old] != stride * unassigned) return false;
            unassigned *= view->shape.sizes[old];
        }
        strides[d] = stride;
        stride *= shape->sizes[d];
        unassigned /= shape->sizes[d];
    }
    return true;
}

bool view_reshape(View *result, const View *view, const Shape *shape) {
    View reshaped = *view;
    reshaped.shape = *shape;
    if (view_numel(view) == 0)
        dense_strides(reshaped.strides, shape, row_major(shape->rank));
    else if (!restride(reshaped.strides, view, shape))
        return false;
    *result = reshaped;
    return true;
}

static void swap(int64_t *a, int64_t *b) {
    const int64_t old_a = *a;
    *a = *b;
    *b = old_a;
}

void view_transpose(View *view, int dim0, int dim1) {
    swap(&view->shape.sizes[dim0], &view->shape.sizes[dim1]);
    swap(&view->strides[dim0], &view->strides[dim1]);
}

void view_narrow(View *view, int dim, int64_t start, int64_t size) {
    view->shape.sizes[dim] = size;
    if (view_numel(view) > 0) view->offset += start * view->strides[dim];
}

void view_insert_dim(View *view, int dim) {
    const int last = view->shape.rank++;
    view->shape.sizes[last] = 1;
    view->strides[last] = dim < last ? view->strides[dim] * view->shape.sizes[dim] : 1;
    for (int d = last; d > dim; d--)
        view_transpose(view, d, d - 1);
}

void view_remove_dim(View *view, int dim) {
    view->shape.rank--;
    for (int d = dim; d < view->shape.rank; d++)
        view_transpose(view, d, d + 1);
}
