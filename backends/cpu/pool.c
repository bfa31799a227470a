#include "backends/cpu/run.h"
#include "ops/pool/formulas.h"
#include "runtime/parallel.h"

#if defined(VALUE_FLOAT32) || defined(VALUE_FLOAT64)
#define AVERAGES_IN_VECTORS
#include "backends/cpu/direct.h"
#endif

/* With channels last, a row of the output spans all channels; otherwise it lies in one. */
static int64_t channels_per_row(const Pool *pool) {
    return pool->channels_last ? pool->output.channels : 1;
}

SPECIALISED void pool_row_as(tn_dtype dtype, bool has_depth, const Pool *pool, int64_t row) {
    const int64_t channels = channels_per_row(pool);
    const Voxel first =
        voxel_at(&pool->output, pool->channels_last, row * pool->output.width * channels);
    const Span planes = planes_of(pool, has_depth, first.z), rows = rows_of(pool, first.y);
    for (int64_t x = 0; x < pool->output.width; x++) {
        const Span columns = columns_of(pool, x);
        for (int64_t c = first.channel; c < first.channel + channels; c++)
            store_value(voxel_address(&pool->output, dtype, first.sample, c,
                                      has_depth ? first.z : 0, first.y, x),
                        dtype, pool_window(pool, dtype, first.sample, c, planes, rows, columns));
    }
}

static void raise_maxima(Value *maxima, const char *data, tn_dtype dtype, int64_t step,
                         int64_t count) {
    RunBuffer buffer;
    const Value *x = read_run(buffer.values, data, dtype, step * dtype_size(dtype), count);
    for (int64_t i = 0; i < count; i++)
        maxima[i] = maximum(maxima[i], x[i]);
}

/* One row of taps, for `count` outputs from `first` on: along their channels, or along their row.
 */
SPECIALISED void take_taps(Value *maxima, const Pool *pool, Voxel first, int64_t z, int64_t y,
                           int64_t count) {
    const FeatureMap *input = &pool->input;
    const Window *window = &pool->windows[AXIS_X];
    const int64_t last_x = first.x + (pool->channels_last ? 0 : count - 1);
    const int64_t begin = window_input(window, first.x, 0), reach = window_input(window, last_x, 0);
    for (int64_t tap = max_i64(-reach, 0) / window->dilation;
         tap < window->size && begin + tap * window->dilation < input->width; tap++) {
        int64_t x = begin + tap * window->dilation, skipped = 0, end = count;
        if (!pool->channels_last) {
            skipped = ceil_div(max_i64(-x, 0), window->stride);
            end = min_i64(count, ceil_div(input->width - x, window->stride));
            x += skipped * window->stride;
        }
        if (x < 0 || skipped >= end) continue;
        raise_maxima(
            maxima + skipped,
            voxel_address(input, pool->dtype, first.sample, first.channel, z, y, x), pool->dtype,
            pool->channels_last ? input->channel_stride : window->stride * input->column_stride,
            end - skipped);
    }
}

/* A tap at a time for a run of outputs, so that the comparisons fill vectors and never branch. */
SPECIALISED void max_pool_row(bool has_depth, const Pool *pool, int64_t row) {
    const int64_t length = pool->output.width * channels_per_row(pool),
                  size = dtype_size(pool->dtype),
                  stretch = pool->channels_last ? pool->output.channels : length;
    RunBuffer maxima;
    for (int64_t done = 0, count; done < length; done += count) {
        const Voxel first = voxel_at(&pool->output, pool->channels_last, row * length + done);
        const Span planes = planes_of(pool, has_depth, first.z), rows = rows_of(pool, first.y);
        count = min_i64(RUN, stretch - done % stretch);
        for (int64_t i = 0; i < count; i++)
            maxima.values[i] = VALUE_LOWEST;
        for (int64_t z = planes.begin; z < planes.end; z += planes.step)
            for (int64_t y = rows.begin; y < rows.end; y += rows.step)
                take_taps(maxima.values, pool, first, z, y, count);
        write_run(pool->output.data + (row * length + done) * size, pool->dtype, size,
                  maxima.values, count);
    }
}

#ifdef AVERAGES_IN_VECTORS
/* Adds in pool_window's order, with a lane for each channel. The pool has no depth. */
SPECIALISED void average_channels(tn_dtype dtype, const Pool *pool, int64_t row) {
    const FeatureMap *output = &pool->output;
    const Voxel first = voxel_at(output, true, row * output->width * output->channels);
    const Span rows = rows_of(pool, first.y);
    const char *sample = voxel_address(&pool->input, dtype, first.sample, 0, 0, 0, 0);
    const int64_t row_bytes = pool->input.row_stride * dtype_size(dtype),
                  column_bytes = pool->input.column_stride * dtype_size(dtype);
    for (int64_t pixel = 0; pixel < output->width; pixel++) {
        const Span columns = columns_of(pool, pixel);
        const Value divisor = window_divisor(pool, planes_of(pool, false, 0), rows, columns);
        char *averages = voxel_address(output, dtype, first.sample, 0, 0, first.y, pixel);
        for (int64_t c = 0; c < output->channels; c += VECTOR_LANES) {
            const int64_t left = output->channels - c;
            Vector total = {0};
            for (int64_t y = rows.begin; y < rows.end; y++) {
                Vector sum = {0};
                for (int64_t x = columns.begin; x < columns.end; x++) {
                    const char *inputs = sample + y * row_bytes + x * column_bytes;
                    sum = combine_read(dtype, REDUCE_SUM, sum, vector_read(dtype, inputs, c, left));
                }
                total += sum;
            }
            vector_write(dtype, averages, c, left, total / divisor);
        }
    }
}
#endif

static void pool_row(const void *problem, int64_t row, int worker) {
    (void)worker;
    const Pool pool = *(const Pool *)problem; /* a copy, which the stores cannot alias */
    if (pool.function == POOL_MAX && !pool.serial_accumulator) max_pool_row(false, &pool, row);
#ifdef AVERAGES_IN_VECTORS
    else if (pool.channels_last && pool.input.channel_stride == 1 && is_direct(pool.dtype) &&
             !pool.serial_accumulator)
        AS_DIRECT(pool.dtype, average_channels, &pool, row);
#endif
    else if (pool.dtype == TN_FLOAT32)
        pool_row_as(TN_FLOAT32, false, &pool, row);
    else
        pool_row_as(pool.dtype, false, &pool, row);
}

/* A function of its own, so that its loops do not take registers from those of pool_row. */
static void pool_row_with_depth(const void *problem, int64_t row, int worker) {
    (void)worker;
    const Pool *pool = problem;
    if (pool->function == POOL_MAX && !pool->serial_accumulator)
        max_pool_row(true, pool, row);
    else
        pool_row_as(pool->dtype, true, pool, row);
}

tn_status cpu_pool(Launch *launch, const void *problem) {
    const Pool *pool = problem;
    const int64_t rows = feature_count(&pool->output) / pool->output.width / channels_per_row(pool);
    parallel_for(feature_count(&pool->input) > GRAIN ? launch->threads : 1, rows,
                 pool->spatial_rank == 3 ? pool_row_with_depth : pool_row, pool);
    return TN_OK;
}
