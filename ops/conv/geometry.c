#include "ops/conv/geometry.h"

#include <inttypes.h>

Image image_of(const View *view) {
    View whole = *view;
    if (whole.shape.rank == 3) view_insert_dim(&whole, 0);
    const int64_t *sizes = whole.shape.sizes, *strides = whole.strides;
    return (Image){view_data(view), sizes[0],   sizes[1],   sizes[2],  sizes[3],
                   strides[0],      strides[1], strides[2], strides[3]};
}

tn_status require_image(const View *view, const char *name) {
    if (view->shape.rank != 3 && view->shape.rank != 4)
        return FAIL(TN_ERROR_SHAPE,
                    "'%s' is %s, not [batch, channels, height, width] with or without the batch",
                    name, view_text(view).chars);
    if (size_from_end(view, 1) == 0 || size_from_end(view, 2) == 0)
        return FAIL(TN_ERROR_SHAPE, "'%s' is %s, which has no pixels", name, view_text(view).chars);
    return TN_OK;
}

Shape image_shape(const View *like, int64_t channels, int64_t height, int64_t width) {
    return like->shape.rank == 3 ? (Shape){3, {channels, height, width}}
                                 : (Shape){4, {like->shape.sizes[0], channels, height, width}};
}

tn_status read_pair(int64_t pair[2], tn_ints list, const char *name, int64_t least,
                    const int64_t fallback[2]) {
    bool valid = list.count <= 2 && (list.count > 0 || fallback);
    for (int axis = 0; valid && axis < 2; axis++) {
        pair[axis] = list.count == 0 ? fallback[axis] : list.values[axis % list.count];
        valid = pair[axis] >= least && pair[axis] <= INT32_MAX;
    }
    return valid ? TN_OK
                 : FAIL(TN_ERROR_ARGUMENT,
                        "'%s' is %s, not one or two numbers from %" PRId64 " to 2^31 - 1", name,
                        ints_text(list).chars, least);
}

tn_status read_windows(Window windows[2], WindowLists lists) {
    static const int64_t zeros[2] = {0, 0}, ones[2] = {1, 1};
    int64_t size[2], stride[2], padding[2], dilation[2];
    TRY(read_pair(size, lists.size, "kernel_size", 1, NULL));
    TRY(read_pair(stride, lists.stride, "stride", 1, lists.stride_defaults_to_size ? size : ones));
    TRY(read_pair(padding, lists.padding, "padding", 0, zeros));
    TRY(read_pair(dilation, lists.dilation, "dilation", 1, ones));
    for (int axis = 0; axis < 2; axis++)
        windows[axis] = (Window){size[axis], stride[axis], padding[axis], dilation[axis]};
    return TN_OK;
}

tn_status count_windows(int64_t counts[2], const Window windows[2], const View *input,
                        bool ceil_mode) {
    for (int axis = 0; axis < 2; axis++) {
        const Window *window = &windows[axis];
        const int64_t size = size_from_end(input, 2 - axis),
                      reach = window->dilation * (window->size - 1) + 1;
        const int64_t slack =
            size + 2 * window->padding - reach + (ceil_mode ? window->stride - 1 : 0);
        if (slack < 0)
            return FAIL(TN_ERROR_SHAPE,
                        "a window that reaches over %" PRId64
                        " does not fit %s with a padding of %" PRId64,
                        reach, view_text(input).chars, window->padding);
        counts[axis] = slack / window->stride + 1;
        /* The partial window must not start in the padding beyond the end. */
        if (ceil_mode && window_input(window, counts[axis] - 1, 0) >= size) counts[axis]--;
    }
    return TN_OK;
}
