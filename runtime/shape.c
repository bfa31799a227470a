#include "runtime/shape.h"

#include "runtime/text.h"

#include <inttypes.h>

/* This limit leaves room to compute a size in bytes for the widest dtype, and to round it up. */
#define MAX_ELEMENTS (INT64_C(1) << 58)

tn_status check_list(tn_ints list, const char *what) {
    if (list.count < 0 || (list.count > 0 && !list.values))
        return FAIL(TN_ERROR_ARGUMENT, "'%s' is not a valid list", what);
    if (list.count > MAX_DIMS)
        return FAIL(TN_ERROR_SHAPE, "'%s' has %d entries; the limit is %d dims", what, list.count,
                    MAX_DIMS);
    return TN_OK;
}

tn_status shape_check(const Shape *shape) {
    int64_t product = 1;
    for (int d = 0; d < shape->rank; d++) {
        if (shape->sizes[d] < 0)
            return FAIL(TN_ERROR_SHAPE, "shape %s has a negative size",
                        ints_text(shape_ints(shape)).chars);
        if (__builtin_mul_overflow(product, max_i64(shape->sizes[d], 1), &product) ||
            product > MAX_ELEMENTS)
            return FAIL(TN_ERROR_SHAPE, "shape %s is too large",
                        ints_text(shape_ints(shape)).chars);
    }
    return TN_OK;
}

static tn_status copy_sizes(Shape *shape, tn_ints sizes) {
    TRY(check_list(sizes, "shape"));
    shape->rank = sizes.count;
    for (int d = 0; d < sizes.count; d++)
        shape->sizes[d] = sizes.values[d];
    return TN_OK;
}

tn_status shape_from_ints(Shape *shape, tn_ints sizes) {
    TRY(copy_sizes(shape, sizes));
    return shape_check(shape);
}

tn_status shape_infer(Shape *shape, tn_ints sizes, int64_t numel) {
    TRY(copy_sizes(shape, sizes));
    int unknown = 0;
    while (unknown < shape->rank && shape->sizes[unknown] != -1)
        unknown++;
    const bool inferring = unknown < shape->rank;
    if (inferring) shape->sizes[unknown] = 1;
    TRY(shape_check(shape));
    const int64_t known = shape_numel(shape);
    if (inferring ? known == 0 || numel % known != 0 : known != numel)
        return FAIL(TN_ERROR_SHAPE, "shape %s does not fit %" PRId64 " elements",
                    ints_text(sizes).chars, numel);
    if (inferring) shape->sizes[unknown] = numel / known;
    return TN_OK;
}

tn_ints shape_ints(const Shape *shape) {
    return (tn_ints){shape->sizes, shape->rank};
}

int64_t shape_span(const Shape *shape, int begin, int end) {
    int64_t span = 1;
    for (int d = begin; d < end; d++)
        span *= shape->sizes[d];
    return span;
}

int64_t shape_numel(const Shape *shape) {
    return shape_span(shape, 0, shape->rank);
}

bool same_shape(const Shape *a, const Shape *b) {
    if (a->rank != b->rank) return false;
    for (int d = 0; d < a->rank; d++)
        if (a->sizes[d] != b->sizes[d]) return false;
    return true;
}

bool shape_broadcast(Shape *shape, const Shape *other) {
    const int rank = (int)max_i64(shape->rank, other->rank);
    for (int back = 1; back <= rank; back++) {
        const int64_t a = back <= shape->rank ? shape->sizes[shape->rank - back] : 1;
        const int64_t b = back <= other->rank ? other->sizes[other->rank - back] : 1;
        if (a != b && a != 1 && b != 1) return false;
        shape->sizes[rank - back] = a == 1 ? b : a;
    }
    shape->rank = rank;
    return true;
}

tn_status wrap_dim(int *wrapped, int64_t dim, const Shape *shape) {
    const int64_t rank = max_i64(shape->rank, 1);
    if (dim < -rank || dim >= rank)
        return FAIL(TN_ERROR_SHAPE, "dim %" PRId64 " is out of range for shape %s", dim,
                    ints_text(shape_ints(shape)).chars);
    *wrapped = (int)(dim < 0 ? dim + rank : dim);
    return TN_OK;
}

tn_status select_dims(bool selected[MAX_DIMS], tn_ints dims, const Shape *shape) {
    for (int dim = 0; dim < MAX_DIMS; dim++)
        selected[dim] = dims.count == 0;
    for (int i = 0; i < dims.count; i++) {
        int dim;
        TRY(wrap_dim(&dim, dims.values[i], shape));
        if (selected[dim])
            return FAIL(TN_ERROR_SHAPE, "dim %d appears twice in %s", dim, ints_text(dims).chars);
        selected[dim] = true;
    }
    return TN_OK;
}

Shape shape_reduced(const Shape *shape, const bool selected[MAX_DIMS], bool keepdim) {
    Shape reduced = {0};
    for (int dim = 0; dim < shape->rank; dim++)
        if (keepdim || !selected[dim])
            reduced.sizes[reduced.rank++] = selected[dim] ? 1 : shape->sizes[dim];
    return reduced;
}

DimOrder format_order(int rank, tn_memory_format format) {
    if (rank <= 1) return (DimOrder){{0}}; /* reading back the loop's bytes would stall small ops */
    const bool channels_first_to_vary = format == TN_CHANNELS_LAST && rank > 2;
    DimOrder order = {{1}};
    int count = channels_first_to_vary;
    for (int d = rank - 1; d >= 0; d--)
        if (d != 1 || !channels_first_to_vary) order.dims[count++] = (uint8_t)d;
    return order;
}

void dense_strides(int64_t *strides, const Shape *shape, DimOrder order) {
    int64_t stride = 1;
    for (int i = 0; i < shape->rank; i++) {
        strides[order.dims[i]] = stride;
        stride *= max_i64(shape->sizes[order.dims[i]], 1);
    }
}
