/* An interpolation, or its backward op, as kernels see it. */
#pragma once

#include "ops/conv/feature_map.h"
#include "ops/interpolate/plan.h"

typedef enum Filter { FILTER_NEAREST, FILTER_NEAREST_EXACT, FILTER_LINEAR, FILTER_CUBIC } Filter;

/* One spatial dim. Its inputs and outputs are those of the forward op, and at most 2^31 - 1. */
typedef struct ResizedAxis {
    int64_t inputs, outputs;
    double factor; /* the caller's scale factor if it applies, or else 0 */
    /* The distance between neighbouring outputs, counted in inputs; and its inverse. */
    double step, stretch;
} ResizedAxis;

typedef struct Interpolation {
    Filter filter;
    bool align_corners, antialias;
    bool is_backward; /* the source is then the gradient of the outputs */
    tn_dtype dtype;
    int spatial_rank;
    ResizedAxis axes[SPATIAL_AXES];
    FeatureMap source, target; /* dense, in one format */
    bool channels_last;

    /* What PyTorch's CPU chooses its kernel by: the input, as given, is dense with channels last.
     */
    bool came_channels_last;
    InterpolationPlan plan; /* all zeros for native work */
} Interpolation;

FORMULA bool picks_nearest(const Interpolation *problem) {
    return problem->filter <= FILTER_NEAREST_EXACT;
}

FORMULA bool has_axis(const Interpolation *problem, int axis) {
    return axis >= SPATIAL_AXES - problem->spatial_rank;
}

FORMULA bool keeps_all_sizes(const Interpolation *problem) {
    return problem->source.depth == problem->target.depth &&
           problem->source.height == problem->target.height &&
           problem->source.width == problem->target.width;
}
