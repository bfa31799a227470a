/* Which inputs an output's window holds, and which windows hold an input. */
#pragma once

#include "ops/pool/problem.h"

/* Positions along one axis, and how many of them an average counts. */
typedef struct Span {
    int64_t begin, end, step, counted;
} Span;

typedef struct Box {
    Span planes, rows, columns;
} Box;

FORMULA Span first_only(void) {
    const Span span = {0, 1, 1, 1};
    return span;
}

/* The part of `to` positions that position i of `from` touches, when both cover one length. */
FORMULA Span proportional_span(int64_t i, int64_t from, int64_t to) {
    const int64_t begin = i * to / from, end = ceil_div((i + 1) * to, from);
    const Span span = {begin, end, 1, end - begin};
    return span;
}

FORMULA Span inputs_along(const Pool *pool, int axis, int64_t output) {
    const int64_t inputs = axis_size(&pool->input, axis);
    if (pool->is_adaptive) return proportional_span(output, axis_size(&pool->output, axis), inputs);
    const Window *window = &pool->windows[axis];
    const int64_t end = window_input(window, output, window->size - 1) + 1;
    Span span = {window_input(window, output, 0), min_i64(end, inputs), window->dilation, 0};
    span.counted = min_i64(end, inputs + window->padding) - span.begin;
    if (span.begin < 0)
        span.begin += span.step > 1 ? round_up(-span.begin, span.step) : -span.begin;
    if (!pool->count_include_pad) span.counted = span.end - span.begin;
    return span;
}

/* The outputs whose windows reach over an input. A dilated window may still skip that input. */
FORMULA Span outputs_along(const Pool *pool, int axis, int64_t input) {
    const int64_t outputs = axis_size(&pool->output, axis);
    if (pool->is_adaptive) return proportional_span(input, axis_size(&pool->input, axis), outputs);
    const Window *window = &pool->windows[axis];
    const int64_t padded = input + window->padding, beyond = padded - window_reach(window);
    const int64_t begin = beyond < 0 ? 0 : beyond / window->stride + 1,
                  end = min_i64(padded / window->stride + 1, outputs);
    const Span span = {begin, end, 1, end - begin};
    return span;
}

/* Only a 3-D op pays for working out the planes. */
FORMULA Span planes_of(const Pool *pool, int64_t z) {
    return pool->spatial_rank == 3 ? inputs_along(pool, AXIS_Z, z) : first_only();
}

FORMULA Box window_at(const Pool *pool, Voxel output) {
    const Box box = {planes_of(pool, output.z), inputs_along(pool, AXIS_Y, output.y),
                     inputs_along(pool, AXIS_X, output.x)};
    return box;
}

FORMULA Box windows_over(const Pool *pool, Voxel input) {
    const Box box = {pool->spatial_rank == 3 ? outputs_along(pool, AXIS_Z, input.z) : first_only(),
                     outputs_along(pool, AXIS_Y, input.y), outputs_along(pool, AXIS_X, input.x)};
    return box;
}

FORMULA int64_t box_count(Box box) {
    return box.planes.counted * box.rows.counted * box.columns.counted;
}

FORMULA int64_t window_divisor(const Pool *pool, Box window) {
    return pool->divisor_override ? pool->divisor_override : box_count(window);
}

FORMULA int64_t input_index(const Pool *pool, int64_t z, int64_t y, int64_t x) {
    return (z * pool->input.height + y) * pool->input.width + x;
}

FORMULA int64_t first_index(const Pool *pool, Box window) {
    return input_index(pool, window.planes.begin, window.rows.begin, window.columns.begin);
}
