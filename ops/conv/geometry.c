#include "ops/conv/geometry.h"

#include <inttypes.h>

const char *spatial_dim_names(int rank) {
    return rank == 1 ? "length" : rank == 2 ? "height, width" : "depth, height, width";
}

tn_status require_feature_map(const View *view, int rank, const char *name) {
    if (view->shape.rank != rank + 1 && view->shape.rank != rank + 2)
        return FAIL(TN_ERROR_SHAPE,
                    "'%s' is %s, not [batch, channels, %s] with or without the batch", name,
                    view_text(view).chars, spatial_dim_names(rank));
    for (int from_end = 1; from_end <= rank; from_end++)
        if (size_from_end(view, from_end) == 0)
            return FAIL(TN_ERROR_SHAPE, "'%s' is %s, which has no pixels", name,
                        view_text(view).chars);
    return TN_OK;
}

FeatureMap feature_map_of(const View *view, int rank) {
    const int channel_dim = has_batch_dim(view, rank);
    int64_t sizes[SPATIAL_AXES], strides[SPATIAL_AXES];
    /* A dim that the op lacks gets the stride that a dense tensor would give it. */
    const int64_t outer_stride =
        view->strides[channel_dim + 1] * view->shape.sizes[channel_dim + 1];
    for (int axis = 0, dim = view->shape.rank - SPATIAL_AXES; axis < SPATIAL_AXES; axis++, dim++) {
        sizes[axis] = dim > channel_dim ? view->shape.sizes[dim] : 1;
        strides[axis] = dim > channel_dim ? view->strides[dim] : outer_stride;
    }
    const int64_t channels = view->shape.sizes[channel_dim],
                  channel_stride = view->strides[channel_dim];
    return (FeatureMap){view_data(view),
                        channel_dim ? view->shape.sizes[0] : 1,
                        channels,
                        sizes[AXIS_Z],
                        sizes[AXIS_Y],
                        sizes[AXIS_X],
                        channel_dim ? view->strides[0] : channels * channel_stride,
                        channel_stride,
                        strides[AXIS_Z],
                        strides[AXIS_Y],
                        strides[AXIS_X]};
}

Shape feature_map_shape(const View *like, int rank, int64_t channels,
                        const int64_t sizes[SPATIAL_AXES]) {
    Shape shape = like->shape;
    shape.sizes[shape.rank - rank - 1] = channels;
    for (int from_end = 1; from_end <= rank; from_end++)
        shape.sizes[shape.rank - from_end] = sizes[SPATIAL_AXES - from_end];
    return shape;
}

tn_status read_per_axis(int64_t values[SPATIAL_AXES], int rank, tn_ints list, const char *name,
                        int64_t least, const int64_t fallback[SPATIAL_AXES]) {
    bool valid = list.count == 1 || list.count == rank || (list.count == 0 && fallback);
    for (int i = 0, axis = SPATIAL_AXES - rank; valid && i < rank; i++, axis++) {
        values[axis] = list.count == 0 ? fallback[axis] : list.values[list.count == 1 ? 0 : i];
        valid = values[axis] >= least && values[axis] <= INT32_MAX;
    }
    if (valid) return TN_OK;
    const char *count = rank == 1   ? "one number"
                        : rank == 2 ? "one or two numbers"
                                    : "one or three numbers";
    return FAIL(TN_ERROR_ARGUMENT, "'%s' is %s, not %s from %" PRId64 " to 2^31 - 1", name,
                ints_text(list).chars, count, least);
}

tn_status read_windows(Window windows[SPATIAL_AXES], int rank, WindowLists lists) {
    static const int64_t zeros[SPATIAL_AXES] = {0, 0, 0}, ones[SPATIAL_AXES] = {1, 1, 1};
    int64_t size[] = {1, 1, 1}, stride[] = {1, 1, 1}, padding[] = {0, 0, 0}, dilation[] = {1, 1, 1};
    TRY(read_per_axis(size, rank, lists.size, "kernel_size", 1, NULL));
    TRY(read_per_axis(stride, rank, lists.stride, "stride", 1,
                      lists.stride_defaults_to_size ? size : ones));
    TRY(read_per_axis(padding, rank, lists.padding, "padding", 0, zeros));
    TRY(read_per_axis(dilation, rank, lists.dilation, "dilation", 1, ones));
    int64_t taps;
    if (__builtin_mul_overflow(size[AXIS_Z], size[AXIS_Y] * size[AXIS_X], &taps))
        return FAIL(TN_ERROR_ARGUMENT, "a window of %s has too many elements",
                    ints_text(lists.size).chars);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        windows[axis] = (Window){size[axis], stride[axis], padding[axis], dilation[axis]};
    return TN_OK;
}

tn_status count_windows(int64_t counts[SPATIAL_AXES], int rank, const Window windows[SPATIAL_AXES],
                        const View *input, bool ceil_mode) {
    for (int axis = 0; axis < SPATIAL_AXES - rank; axis++)
        counts[axis] = 1;
    for (int axis = SPATIAL_AXES - rank; axis < SPATIAL_AXES; axis++) {
        const Window *window = &windows[axis];
        const int64_t size = size_from_end(input, SPATIAL_AXES - axis),
                      reach = window_reach(window);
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
