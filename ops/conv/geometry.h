/* From an op's tensors and lists to feature maps and windows.
 *
 * `rank` is the number of spatial dims, from 1 to SPATIAL_AXES. A tensor is [batch, channels,
 * spatial dims...], or one sample without the batch dim. Each array here has an entry for every
 * axis, and the op's own axes are the last `rank`. */
#pragma once

#include "dispatch/op.h"
#include "ops/conv/feature_map.h"

static inline bool has_batch_dim(const View *view, int rank) {
    return view->shape.rank == rank + 2;
}

static inline int64_t channel_count(const View *view, int rank) {
    return size_from_end(view, rank + 1);
}

/* For messages, such as "height, width". */
const char *spatial_dim_names(int rank);

tn_status require_feature_map(const View *view, int rank, const char *name);
FeatureMap feature_map_of(const View *view, int rank);
/* The shape of `like`, but with other channels and spatial sizes. */
Shape feature_map_shape(const View *like, int rank, int64_t channels,
                        const int64_t sizes[SPATIAL_AXES]);

/* Reads one number for all of the op's axes, or one for each. None may be below `least`. An empty
 * list gives `fallback`, or fails if that is NULL. The other axes' entries are left as they are. */
tn_status read_per_axis(int64_t values[SPATIAL_AXES], int rank, tn_ints list, const char *name,
                        int64_t least, const int64_t fallback[SPATIAL_AXES]);

typedef struct WindowLists {
    tn_ints size, stride, padding, dilation;
    bool stride_defaults_to_size;
} WindowLists;

tn_status read_windows(Window windows[SPATIAL_AXES], int rank, WindowLists lists);

/* Counts the windows that fit along each axis of `input`. With `ceil_mode`, a last, partial window
 * counts too. */
tn_status count_windows(int64_t counts[SPATIAL_AXES], int rank, const Window windows[SPATIAL_AXES],
                        const View *input, bool ceil_mode);
