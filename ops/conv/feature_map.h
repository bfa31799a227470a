/* Feature maps and the windows that slide over them: what convolution and pooling kernels share.
 *
 * An op has one to three spatial dims, and kernels always see three: depth, height and width. The
 * leading dims that an op lacks have size 1 and a unit window, so a 1-D op has only a width. A
 * kernel reads its problem's `spatial_rank` to skip the work for those dims. */
#pragma once

#include "runtime/dtype.h"

enum { AXIS_Z, AXIS_Y, AXIS_X, SPATIAL_AXES };

/* A convolution's weight has this form too, with its output channels as the batch. */
typedef struct FeatureMap {
    char *data;
    int64_t batch, channels, depth, height, width;
    int64_t batch_stride, channel_stride, depth_stride, row_stride, column_stride; /* in elements */
} FeatureMap;

/* The coordinates of one element of a feature map. */
typedef struct Voxel {
    int64_t sample, channel, z, y, x;
} Voxel;

/* Along one axis, tap t of output o's window reads input o * stride + t * dilation - padding. */
typedef struct Window {
    int64_t size, stride, padding, dilation;
} Window;

/* The window that reads each input once, where it is. */
FORMULA Window unit_window(void) {
    const Window window = {1, 1, 0, 1};
    return window;
}

FORMULA int64_t window_input(const Window *window, int64_t output, int64_t tap) {
    return output * window->stride + tap * window->dilation - window->padding;
}

/* The distance from a window's first tap to its last, both included. */
FORMULA int64_t window_reach(const Window *window) {
    return window->dilation * (window->size - 1) + 1;
}

FORMULA int64_t axis_size(const FeatureMap *map, int axis) {
    return axis == AXIS_Z ? map->depth : axis == AXIS_Y ? map->height : map->width;
}

/* The number of elements in one channel of one sample. */
FORMULA int64_t spatial_size(const FeatureMap *map) {
    return map->depth * map->height * map->width;
}

FORMULA int64_t feature_count(const FeatureMap *map) {
    return map->batch * map->channels * spatial_size(map);
}

FORMULA char *voxel_address(const FeatureMap *map, tn_dtype dtype, int64_t n, int64_t c, int64_t z,
                            int64_t y, int64_t x) {
    return map->data + (n * map->batch_stride + c * map->channel_stride + z * map->depth_stride +
                        y * map->row_stride + x * map->column_stride) *
                           dtype_size(dtype);
}

/* The element at a position in a dense feature map's memory. */
FORMULA Voxel voxel_at(const FeatureMap *map, bool channels_last, int64_t position) {
    const int64_t volume = spatial_size(map), in_sample = position % (volume * map->channels);
    const int64_t in_volume = channels_last ? in_sample / map->channels : in_sample % volume;
    const int64_t row = in_volume / map->width, z = map->depth > 1 ? row / map->height : 0;
    const Voxel voxel = {position / (volume * map->channels),
                         channels_last ? in_sample % map->channels : in_sample / volume, z,
                         row - z * map->height, in_volume % map->width};
    return voxel;
}
