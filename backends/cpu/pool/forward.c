/* Native max and average pooling. */
#include "backends/cpu/pool/rows.h"

#ifndef VALUE_INT64
#include "backends/cpu/direct.h"
#endif

SPECIALISED void pool_lanes(tn_dtype dtype, const Pool *pool, const Lanes *lanes, Box window) {
    if (pool->function == POOL_MAX) pool_maxima(pool, dtype, lanes, window);
#ifndef VALUE_INT64
    if (pool->function == POOL_AVERAGE) pool_averages(pool, dtype, false, lanes, window);
#endif
}

SPECIALISED void pool_row_as(tn_dtype dtype, const Pool *pool, int64_t row) {
    const FeatureMap grid = lane_grid(pool);
    const Voxel first = row_start(pool, &grid, row);
    Box window = window_at(pool, first);
    for (Voxel at = first; at.x < grid.width; at.x++) {
        window.columns = inputs_along(pool, AXIS_X, at.x);
        for (at.channel = first.channel; at.channel < first.channel + channels_per_row(pool, &grid);
             at.channel++) {
            const Lanes lanes = lanes_at(pool, &grid, at);
            pool_lanes(dtype, pool, &lanes, window);
        }
    }
}

/* A row of the lanes' grid, a window at a time. */
static void pool_row(const void *problem, int64_t row, int worker) {
    (void)worker;
    const Pool pool = *(const Pool *)problem; /* a copy, which the stores cannot alias */
#ifndef VALUE_INT64
    if (pool.dtype == TN_FLOAT32) {
        pool_row_as(TN_FLOAT32, &pool, row);
        return;
    }
#endif
    pool_row_as(pool.dtype, &pool, row);
}

/* The maxima so far of a run of outputs, which lie along their channels or along their row. */
typedef struct Maxima {
    Value *values;
    int64_t *indices; /* or NULL */
    int64_t count;
} Maxima;

/* One tap of each output. `first` is that of the first output. */
static void raise_maxima(const Pool *pool, Maxima maxima, Voxel first) {
    const FeatureMap *input = &pool->input;
    const int64_t advance = pool->channels_last ? 0 : pool->windows[AXIS_X].stride,
                  step = advance ? advance * input->column_stride : input->channel_stride;
    RunBuffer buffer;
    const Value *restrict x = read_run(
        buffer.values,
        voxel_address(input, pool->dtype, first.sample, first.channel, first.z, first.y, first.x),
        pool->dtype, step * dtype_size(pool->dtype), maxima.count);
    Value *restrict values = maxima.values;
    int64_t *restrict indices = maxima.indices;
    if (indices) {
        int64_t index = input_index(pool, first.z, first.y, first.x);
        for (int64_t i = 0; i < maxima.count; i++, index += advance)
            indices[i] ^= (indices[i] ^ index) & -(int64_t)displaces(x[i], values[i]);
    }
    for (int64_t i = 0; i < maxima.count; i++)
        values[i] = maximum(values[i], x[i]);
}

/* One row of taps, for outputs that lie along their row from column `tap.x` on. */
static void take_sliding_taps(const Pool *pool, Maxima maxima, Voxel tap) {
    const Window *window = &pool->windows[AXIS_X];
    const int64_t width = pool->input.width, begin = window_input(window, tap.x, 0),
                  last_begin = window_input(window, tap.x + maxima.count - 1, 0);
    for (int64_t t = last_begin < 0 ? -last_begin / window->dilation : 0;
         t < window->size && begin + t * window->dilation < width; t++) {
        const int64_t shift = t * window->dilation, x = begin + shift;
        const int64_t skipped = x < 0 ? ceil_div(-x, window->stride) : 0,
                      end = last_begin + shift < width ? maxima.count
                                                       : ceil_div(width - x, window->stride);
        if (skipped >= end) continue;
        tap.x = x + skipped * window->stride;
        raise_maxima(pool,
                     (Maxima){maxima.values + skipped,
                              maxima.indices ? maxima.indices + skipped : NULL, end - skipped},
                     tap);
    }
}

static void find_maxima(const Pool *pool, Maxima maxima, Voxel first) {
    const Box window = window_at(pool, first);
    for (int64_t i = 0; i < maxima.count; i++)
        maxima.values[i] = VALUE_LOWEST;
    Box own = window;
    for (int64_t i = 0; maxima.indices && i < maxima.count; i++) {
        if (!pool->channels_last) own.columns = inputs_along(pool, AXIS_X, first.x + i);
        maxima.indices[i] = first_index(pool, own);
    }
    Voxel tap = first;
    for (tap.z = window.planes.begin; tap.z < window.planes.end; tap.z += window.planes.step)
        for (tap.y = window.rows.begin; tap.y < window.rows.end; tap.y += window.rows.step) {
            if (!pool->channels_last) {
                take_sliding_taps(pool, maxima, tap);
                continue;
            }
            for (tap.x = window.columns.begin; tap.x < window.columns.end;
                 tap.x += window.columns.step)
                raise_maxima(pool, maxima, tap);
        }
}

/* A tap at a time for a run of outputs, so that the comparisons fill vectors and never branch. */
static void max_pool_row(const void *problem, int64_t row, int worker) {
    (void)worker;
    const Pool *pool = problem;
    const FeatureMap *output = &pool->output;
    const int64_t length = output->width * channels_per_row(pool, output),
                  size = dtype_size(pool->dtype),
                  stretch = pool->channels_last ? output->channels : length;
    int64_t *indices = (int64_t *)pool->indices.data;
    RunBuffer values;
    for (int64_t done = 0, count; done < length; done += count) {
        const int64_t position = row * length + done;
        count = min_i64(RUN, stretch - done % stretch);
        find_maxima(pool, (Maxima){values.values, indices ? indices + position : NULL, count},
                    voxel_at(output, pool->channels_last, position));
        write_run(output->data + position * size, pool->dtype, size, values.values, count);
    }
}

#ifndef VALUE_INT64
/* Adds in pool_averages' order, with a vector's lane for each channel. The pool has no depth. */
SPECIALISED void average_channels(tn_dtype dtype, const Pool *pool, int64_t row) {
    const FeatureMap *output = &pool->output;
    const Voxel first = row_start(pool, output, row);
    Box window = window_at(pool, first);
    const char *sample = voxel_address(&pool->input, dtype, first.sample, 0, 0, 0, 0);
    const int64_t row_bytes = pool->input.row_stride * dtype_size(dtype),
                  column_bytes = pool->input.column_stride * dtype_size(dtype);
    for (int64_t pixel = 0; pixel < output->width; pixel++) {
        window.columns = inputs_along(pool, AXIS_X, pixel);
        const Value divisor = (Value)window_divisor(pool, window);
        char *averages = voxel_address(output, dtype, first.sample, 0, 0, first.y, pixel);
        for (int64_t c = 0; c < output->channels; c += VECTOR_LANES) {
            const int64_t left = output->channels - c;
            Vector total = {0};
            for (int64_t y = window.rows.begin; y < window.rows.end; y++) {
                Vector sum = {0};
                for (int64_t x = window.columns.begin; x < window.columns.end; x++) {
                    const char *inputs = sample + y * row_bytes + x * column_bytes;
                    sum = combine_read(dtype, REDUCE_SUM, sum, vector_read(dtype, inputs, c, left));
                }
                total += sum;
            }
            vector_write(dtype, averages, c, left, total / divisor);
        }
    }
}

static void average_row_of_channels(const void *problem, int64_t row, int worker) {
    (void)worker;
    const Pool pool = *(const Pool *)problem;
    AS_DIRECT(pool.dtype, average_channels, &pool, row);
}
#endif

tn_status cpu_pool(Launch *launch, const void *problem) {
    const Pool *pool = problem;
#ifndef VALUE_INT64
    if (pool->is_backward) return cpu_pool_backward(launch, pool);
    if (pool->function == POOL_AVERAGE && pool->channels_last && pool->spatial_rank < 3 &&
        pool->input.channel_stride == 1 && is_direct(pool->dtype))
        return for_each_row(launch, pool, &pool->output, average_row_of_channels);
#endif
    if (pool->function == POOL_MAX && (pool->channels_last || !pool->is_adaptive))
        return for_each_row(launch, pool, &pool->output, max_pool_row);
    const FeatureMap grid = lane_grid(pool);
    return for_each_row(launch, pool, &grid, pool_row);
}
