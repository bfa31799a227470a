/* The formulas of pooling and its gradients, which the CPU and CUDA kernels share.
 *
 * Each gives one position of its result in POOL_LANES channels, which share the work of finding
 * the windows. Gradients are gathered, so they need no atomic additions. `dtype` is the pool's own,
 * and `is_planned` says whether it has steps. They are parameters so that they can be constants. */
#pragma once

#include "ops/pool/spans.h"
#include "ops/value.h"

#include <float.h>

enum { POOL_LANES = 4 };

typedef struct Lanes {
    Voxel at;
    int64_t channels[POOL_LANES];
} Lanes;

/* The result's shape, but with a channel for each group of lanes. */
FORMULA FeatureMap lane_grid(const Pool *pool) {
    FeatureMap grid = *pool_target(pool);
    grid.channels = ceil_div(grid.channels, POOL_LANES);
    return grid;
}

/* Neighbours in the grid take neighbouring channels. A spare lane repeats the first. */
FORMULA Lanes lanes_at(const Pool *pool, const FeatureMap *grid, Voxel at) {
    Lanes lanes = {at, {0}};
    for (int i = 0; i < POOL_LANES; i++) {
        const int64_t channel = at.channel + i * grid->channels;
        lanes.channels[i] = channel < pool->input.channels ? channel : at.channel;
    }
    return lanes;
}

FORMULA char *lane_address(const FeatureMap *map, tn_dtype dtype, const Lanes *lanes, int lane,
                           int64_t z, int64_t y, int64_t x) {
    return voxel_address(map, dtype, lanes->at.sample, lanes->channels[lane], z, y, x);
}

FORMULA Value read_lane(const FeatureMap *map, tn_dtype dtype, const Lanes *lanes, int lane,
                        int64_t z, int64_t y, int64_t x) {
    return load_value(lane_address(map, dtype, lanes, lane, z, y, x), dtype);
}

FORMULA int64_t *lane_index(const Pool *pool, const Lanes *lanes, int lane, int64_t z, int64_t y,
                            int64_t x) {
    return (int64_t *)lane_address(&pool->indices, TN_INT64, lanes, lane, z, y, x);
}

FORMULA void write_lanes(const FeatureMap *map, tn_dtype dtype, const Lanes *lanes,
                         const Value *values) {
    const Voxel at = lanes->at;
    for (int i = 0; i < POOL_LANES; i++)
        store_value(lane_address(map, dtype, lanes, i, at.z, at.y, at.x), dtype, values[i]);
}

/* The first of equal maxima wins, but the last NaN. */
FORMULA bool displaces(Value x, Value maximum_so_far) {
    return (x > maximum_so_far) | is_nan(x);
}

FORMULA void pool_maxima(const Pool *pool, tn_dtype dtype, const Lanes *lanes, Box window) {
    Value maxima[POOL_LANES];
    int64_t indices[POOL_LANES];
    for (int i = 0; i < POOL_LANES; i++) {
        maxima[i] = VALUE_LOWEST;
        indices[i] = first_index(pool, window);
    }
    for (int64_t z = window.planes.begin; z < window.planes.end; z += window.planes.step)
        for (int64_t y = window.rows.begin; y < window.rows.end; y += window.rows.step)
            for (int64_t x = window.columns.begin; x < window.columns.end; x += window.columns.step)
                for (int i = 0; i < POOL_LANES; i++) {
                    const Value value = read_lane(&pool->input, dtype, lanes, i, z, y, x);
                    const bool wins = displaces(value, maxima[i]);
                    maxima[i] = wins ? value : maxima[i];
                    indices[i] = wins ? input_index(pool, z, y, x) : indices[i];
                }
    write_lanes(&pool->output, dtype, lanes, maxima);
    for (int i = 0; i < POOL_LANES && pool->indices.data; i++)
        *lane_index(pool, lanes, i, lanes->at.z, lanes->at.y, lanes->at.x) = indices[i];
}

#ifndef VALUE_INT64
FORMULA Value planned_quotient(const PoolSteps *steps, Value x, int64_t divisor) {
    return round_as(steps->quotient_dtype, x / round_as(steps->divisor_dtype, (Value)divisor));
}

FORMULA Value planned_reciprocal(const Pool *pool, Box window) {
    const PoolSteps *steps = &pool->steps;
    if (steps->division == BY_COUNT)
        return planned_quotient(steps, 1, window_divisor(pool, window));
    return round_as(steps->quotient_dtype, planned_quotient(steps, 1, window.planes.counted) *
                                               planned_quotient(steps, 1, window.rows.counted) *
                                               planned_quotient(steps, 1, window.columns.counted));
}

/* x divided by the window's count, in the plan's steps. */
FORMULA Value planned_share(const Pool *pool, int64_t channel, Value x, Box window) {
    const PoolSteps *steps = &pool->steps;
    if (steps->reciprocal)
        return round_as(steps->quotient_dtype, x * planned_reciprocal(pool, window));
    if (steps->division == BY_COUNT || channel < steps->vector_channels)
        return planned_quotient(steps, x, window_divisor(pool, window));
    const bool from_last = steps->division == BY_AXES_FROM_LAST;
    x = planned_quotient(steps, x, from_last ? window.columns.counted : window.planes.counted);
    x = planned_quotient(steps, x, window.rows.counted);
    return planned_quotient(steps, x, from_last ? window.planes.counted : window.columns.counted);
}

/* A native kernel sums each row apart, which shortens the chain of additions. */
FORMULA void pool_averages(const Pool *pool, tn_dtype dtype, bool is_planned, const Lanes *lanes,
                           Box window) {
    Value totals[POOL_LANES] = {0};
    for (int64_t z = window.planes.begin; z < window.planes.end; z++)
        for (int64_t y = window.rows.begin; y < window.rows.end; y++) {
            Value row[POOL_LANES] = {0};
            for (int64_t x = window.columns.begin; x < window.columns.end; x++)
                for (int i = 0; i < POOL_LANES; i++) {
                    const Value value = read_lane(&pool->input, dtype, lanes, i, z, y, x);
                    if (is_planned)
                        totals[i] = round_as(pool->steps.accumulator, totals[i] + value);
                    else
                        row[i] += value;
                }
            for (int i = 0; i < POOL_LANES && !is_planned; i++)
                totals[i] += row[i];
        }
    for (int i = 0; i < POOL_LANES; i++)
        totals[i] = is_planned ? planned_share(pool, lanes->channels[i], totals[i], window)
                               : totals[i] / (Value)window_divisor(pool, window);
    write_lanes(&pool->output, dtype, lanes, totals);
}

FORMULA Value without_subnormal_float(Value x) {
    return fabs(x) < (Value)FLT_MIN ? x * 0 : x;
}

FORMULA Value add_planned_term(const PoolSteps *steps, Value total, Value term, Box windows) {
    if (steps->copies_sole_terms && box_count(windows) == 1) return term;
    if (!steps->flushes_subnormals) return round_as(steps->accumulator, total + term);
    return without_subnormal_float(
        round_as(steps->accumulator, total + without_subnormal_float(term)));
}

/* `windows` are those that reach over the input. */
FORMULA void max_gradients(const Pool *pool, tn_dtype dtype, bool is_planned, const Lanes *lanes,
                           Box windows) {
    const int64_t index = input_index(pool, lanes->at.z, lanes->at.y, lanes->at.x);
    Value totals[POOL_LANES] = {0};
    for (int64_t z = windows.planes.begin; z < windows.planes.end; z++)
        for (int64_t y = windows.rows.begin; y < windows.rows.end; y++)
            for (int64_t x = windows.columns.begin; x < windows.columns.end; x++)
                for (int i = 0; i < POOL_LANES; i++) {
                    const Value gradient = read_lane(&pool->output, dtype, lanes, i, z, y, x);
                    if (*lane_index(pool, lanes, i, z, y, x) != index) continue;
                    totals[i] = is_planned
                                    ? add_planned_term(&pool->steps, totals[i], gradient, windows)
                                    : totals[i] + gradient;
                }
    write_lanes(&pool->input, dtype, lanes, totals);
}

FORMULA Value add_planned_share(const Pool *pool, int64_t channel, Value total, Value gradient,
                                Box window, Box windows) {
    const PoolSteps *steps = &pool->steps;
    if (steps->fuses)
        return round_as(steps->accumulator,
                        times_plus(gradient, planned_reciprocal(pool, window), total));
    const Value term =
        steps->divides_sum ? gradient : planned_share(pool, channel, gradient, window);
    return add_planned_term(steps, total, term, windows);
}

FORMULA void average_gradients(const Pool *pool, tn_dtype dtype, bool is_planned,
                               const Lanes *lanes, Box windows) {
    Value totals[POOL_LANES] = {0};
    Box window = {first_only(), first_only(), first_only()};
    for (int64_t z = windows.planes.begin; z < windows.planes.end; z++) {
        window.planes = planes_of(pool, z);
        for (int64_t y = windows.rows.begin; y < windows.rows.end; y++) {
            window.rows = inputs_along(pool, AXIS_Y, y);
            for (int64_t x = windows.columns.begin; x < windows.columns.end; x++) {
                window.columns = inputs_along(pool, AXIS_X, x);
                for (int i = 0; i < POOL_LANES; i++) {
                    const Value gradient = read_lane(&pool->output, dtype, lanes, i, z, y, x);
                    totals[i] = is_planned
                                    ? add_planned_share(pool, lanes->channels[i], totals[i],
                                                        gradient, window, windows)
                                    : totals[i] + gradient / (Value)window_divisor(pool, window);
                }
            }
        }
    }
    for (int i = 0; i < POOL_LANES && is_planned && pool->steps.divides_sum; i++)
        totals[i] = planned_share(pool, lanes->channels[i], totals[i], window);
    write_lanes(&pool->input, dtype, lanes, totals);
}

/* The tap with which an output's window reads an input that it reaches over, or -1 if none does. */
FORMULA int64_t tap_over(const Window *window, int64_t output, int64_t input) {
    const int64_t distance = input - window_input(window, output, 0);
    if (window->dilation == 1) return distance;
    return distance % window->dilation == 0 ? distance / window->dilation : -1;
}

FORMULA void fold_columns(const Pool *pool, tn_dtype dtype, bool is_planned, const Lanes *lanes,
                          Box windows) {
    const bool ascends = is_planned && pool->steps.folds_by_windows;
    const Window *down = &pool->windows[AXIS_Y], *across = &pool->windows[AXIS_X];
    Value totals[POOL_LANES] = {0};
    for (int64_t row = 0; row < windows.rows.counted; row++)
        for (int64_t column = 0; column < windows.columns.counted; column++) {
            const int64_t y = ascends ? windows.rows.begin + row : windows.rows.end - 1 - row,
                          x = ascends ? windows.columns.begin + column
                                      : windows.columns.end - 1 - column;
            const int64_t tap_y = tap_over(down, y, lanes->at.y),
                          tap_x = tap_over(across, x, lanes->at.x);
            if (tap_y < 0 || tap_x < 0) continue;
            const int64_t offset =
                (tap_y * across->size + tap_x) * pool->tap_stride * dtype_size(dtype);
            for (int i = 0; i < POOL_LANES; i++) {
                totals[i] += load_value(
                    lane_address(&pool->output, dtype, lanes, i, 0, y, x) + offset, dtype);
                if (is_planned) totals[i] = round_as(pool->steps.accumulator, totals[i]);
            }
        }
    write_lanes(&pool->input, dtype, lanes, totals);
}

/* Whatever has steps: all but the maxima themselves. */
FORMULA void pool_by_plan(const Pool *pool, const Lanes *lanes) {
    if (!pool->is_backward)
        pool_averages(pool, pool->dtype, true, lanes, window_at(pool, lanes->at));
    else if (pool->function == POOL_MAX)
        max_gradients(pool, pool->dtype, true, lanes, windows_over(pool, lanes->at));
    else if (pool->function == POOL_FOLD)
        fold_columns(pool, pool->dtype, true, lanes, windows_over(pool, lanes->at));
    else
        average_gradients(pool, pool->dtype, true, lanes, windows_over(pool, lanes->at));
}
#endif
