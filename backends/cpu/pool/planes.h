/* The gradients of one channel of 1-D or 2-D pooling, a row of windows at a time. */
#pragma once

#include "backends/cpu/pool/rows.h"

#define spread_maxima_by_rows VARIANT(spread_maxima_by_rows)
#define spread_averages_by_rows VARIANT(spread_averages_by_rows)

static inline bool spreads_by_rows(const Pool *pool) {
    const Window *window = &pool->windows[AXIS_X];
    return !pool->is_adaptive && pool->spatial_rank <= 2 && pool->input.width <= RUN &&
           pool->output.width <= RUN && pool->input.height <= 4 * (int64_t)RUN &&
           window->size <= 2 * pool->output.width;
}

/* These add to the channel's dense `sums`. */
void spread_maxima_by_rows(const Pool *pool, Value *sums, Voxel channel);
void spread_averages_by_rows(const Pool *pool, Value *sums, Voxel channel);

/* The outputs of a row for which this tap of their window is an input, and not padding. */
static inline Span outputs_with_tap(const Pool *pool, int64_t tap) {
    const Window *window = &pool->windows[AXIS_X];
    const int64_t start = window_input(window, 0, tap);
    return (Span){ceil_div(max_i64(-start, 0), window->stride),
                  .end = min_i64(pool->output.width,
                                 ceil_div(max_i64(pool->input.width - start, 0), window->stride))};
}

static inline void add_spaced(Value *restrict sums, int64_t stride, const Value *restrict terms,
                              int64_t count) {
    if (stride == 1)
        for (int64_t i = 0; i < count; i++)
            sums[i] += terms[i];
    else
        for (int64_t i = 0; i < count; i++)
            sums[i * stride] += terms[i];
}

/* The formulas give an input only the gradients of the windows that reach over it. The spans of a
 * dilated window start at its first tap, and are widened to that reach. */
static inline Span whole_reach(Span span, const Window *window, int64_t output) {
    if (span.step > 1) span.begin = max_i64(window_input(window, output, 0), 0);
    return span;
}
