#include "dispatch/iterator.h"

tn_status broadcast_shapes(Shape *shape, const View *const *views, int count) {
    shape->rank = 0;
    bool fits = true;
    for (int i = 0; fits && i < count; i++)
        fits = !views[i] || shape_broadcast(shape, &views[i]->shape);
    if (fits) return shape_check(shape);

    Text shapes = {""};
    for (int i = 0; i < count; i++)
        if (views[i])
            text_append(&shapes, "%s%s", shapes.chars[0] ? " and " : "",
                        ints_text(shape_ints(&views[i]->shape)).chars);
    return FAIL(TN_ERROR_SHAPE, "shapes %s do not broadcast", shapes.chars);
}

static int64_t broadcast_stride(const View *view, const Shape *shape, int dim) {
    if (!view) return 0;
    const int own = dim - (shape->rank - view->shape.rank);
    return own >= 0 && view->shape.sizes[own] == shape->sizes[dim] ? view->strides[own] : 0;
}

typedef enum Placement { STAYS_INSIDE, MOVES_OUTSIDE, NO_PREFERENCE } Placement;

static Placement place(int inner, int outer, const Shape *shape, const View *const *views,
                       int count) {
    for (int i = 0; i < count; i++) {
        const int64_t inner_stride = broadcast_stride(views[i], shape, inner);
        const int64_t outer_stride = broadcast_stride(views[i], shape, outer);
        if (inner_stride == 0 || outer_stride == 0) continue;
        if (inner_stride < outer_stride) return STAYS_INSIDE;
        if (inner_stride > outer_stride || shape->sizes[inner] > shape->sizes[outer])
            return MOVES_OUTSIDE;
    }
    return NO_PREFERENCE;
}

/* An insertion sort, because it can step over the pairs that no view has an opinion on. */
DimOrder stride_order(const Shape *shape, const View *const *views, int count) {
    DimOrder order = row_major(shape->rank);
    for (int next = 1; next < shape->rank; next++) {
        const uint8_t moving = order.dims[next];
        for (int at = next, before = next - 1; before >= 0; before--) {
            const Placement placement = place(order.dims[before], moving, shape, views, count);
            if (placement == STAYS_INSIDE) break;
            if (placement == NO_PREFERENCE) continue;
            order.dims[at] = order.dims[before];
            order.dims[before] = moving;
            at = before;
        }
    }
    return order;
}

DimOrder stride_order_of(const View *view) {
    return stride_order(&view->shape, &view, 1);
}

/* Whether the dim just written at `rank` merely continues the one before it. */
static bool continues_last_dim(const Loop *loop) {
    const int last = loop->rank - 1;
    bool continues = last >= 0;
    for (int i = 0; continues && i < loop->operand_count; i++) {
        const int64_t *strides = loop->operands[i].strides;
        continues = strides[last + 1] == strides[last] * loop->sizes[last];
    }
    return continues;
}

void loop_build(Loop *loop, const Shape *shape, DimOrder order, const View *const *views,
                int count) {
    loop->rank = 0;
    loop->operand_count = count;
    loop->count = shape_numel(shape);
    for (int i = 0; i < count; i++) {
        Operand *operand = &loop->operands[i];
        operand->data = views[i] ? view_data(views[i]) : NULL;
        operand->dtype = views[i] ? views[i]->dtype : TN_NO_DTYPE;
        operand->strides[0] = views[i] ? dtype_size(operand->dtype) : 0;
    }
    if (loop->count <= 1) {
        loop->sizes[loop->rank++] = loop->count;
        return;
    }
    for (int position = 0; position < shape->rank; position++) {
        const int dim = order.dims[position];
        if (shape->sizes[dim] == 1) continue;
        for (int i = 0; i < count; i++)
            loop->operands[i].strides[loop->rank] =
                broadcast_stride(views[i], shape, dim) * dtype_size(loop->operands[i].dtype);
        if (continues_last_dim(loop))
            loop->sizes[loop->rank - 1] *= shape->sizes[dim];
        else
            loop->sizes[loop->rank++] = shape->sizes[dim];
    }
}
