/* The formulas for one output of a pooling op, which the CPU and CUDA kernels share. */
#pragma once

#include "ops/pool/problem.h"
#include "ops/value.h"

/* The inputs that an output reads along one axis, and how many an average counts. */
typedef struct Span {
    int64_t begin, end, step, counted;
} Span;

FORMULA Span span_of(const Pool *pool, const Window *window, int64_t output, int64_t inputs,
                     int64_t outputs) {
    Span span = {0, 0, 1, 0};
    if (pool->function == POOL_ADAPTIVE_AVERAGE) {
        span.begin = output * inputs / outputs;
        span.end = ceil_div((output + 1) * inputs, outputs);
    } else {
        span.begin = window_input(window, output, 0);
        span.end =
            min_i64(window_input(window, output, window->size - 1) + 1, inputs + window->padding);
        span.step = window->dilation;
    }
    span.counted = span.end - span.begin;
    if (span.begin < 0) span.begin += round_up(-span.begin, span.step);
    span.end = min_i64(span.end, inputs);
    if (!pool->count_include_pad) span.counted = span.end - span.begin;
    return span;
}

/* `has_depth` says whether the pool has three spatial dims. Kernels pass it as a constant, so that
 * the loop over depth vanishes from the others. */
FORMULA Span planes_of(const Pool *pool, bool has_depth, int64_t z) {
    const Span only_plane = {0, 1, 1, 1};
    if (!has_depth) return only_plane;
    return span_of(pool, &pool->windows[AXIS_Z], z, pool->input.depth, pool->output.depth);
}

FORMULA Span rows_of(const Pool *pool, int64_t y) {
    return span_of(pool, &pool->windows[AXIS_Y], y, pool->input.height, pool->output.height);
}

FORMULA Span columns_of(const Pool *pool, int64_t x) {
    return span_of(pool, &pool->windows[AXIS_X], x, pool->input.width, pool->output.width);
}

FORMULA Value window_divisor(const Pool *pool, Span planes, Span rows, Span columns) {
    return (Value)(pool->divisor_override ? pool->divisor_override
                                          : planes.counted * rows.counted * columns.counted);
}

FORMULA Value serial_average(const Pool *pool, int64_t sample, int64_t channel, Span planes,
                             Span rows, Span columns) {
    Value total = 0;
    for (int64_t z = planes.begin; z < planes.end; z++)
        for (int64_t y = rows.begin; y < rows.end; y++)
            for (int64_t x = columns.begin; x < columns.end; x++) {
                const char *at = voxel_address(&pool->input, pool->dtype, sample, channel, z, y, x);
                total = round_as(pool->serial_accumulator, total + load_value(at, pool->dtype));
            }
    if (pool->reciprocal) return total * (1 / window_divisor(pool, planes, rows, columns));
    return pool->function == POOL_ADAPTIVE_AVERAGE
               ? total / (Value)planes.counted / (Value)rows.counted / (Value)columns.counted
               : total / window_divisor(pool, planes, rows, columns);
}

/* `dtype` is the pool's own. It is a parameter so that callers can make it a constant. */
FORMULA Value pool_window(const Pool *pool, tn_dtype dtype, int64_t sample, int64_t channel,
                          Span planes, Span rows, Span columns) {
    if (pool->serial_accumulator)
        return serial_average(pool, sample, channel, planes, rows, columns);
    const bool takes_maximum = pool->function == POOL_MAX;
    Value total = takes_maximum ? VALUE_LOWEST : 0;
    for (int64_t z = planes.begin; z < planes.end; z += planes.step) {
        for (int64_t y = rows.begin; y < rows.end; y += rows.step) {
            Value row = takes_maximum ? VALUE_LOWEST : 0;
            for (int64_t x = columns.begin; x < columns.end; x += columns.step) {
                const Value value =
                    load_value(voxel_address(&pool->input, dtype, sample, channel, z, y, x), dtype);
                row = takes_maximum ? maximum(row, value) : row + value;
            }
            total = takes_maximum ? maximum(total, row) : total + row;
        }
    }
    return takes_maximum ? total : total / window_divisor(pool, planes, rows, columns);
}
