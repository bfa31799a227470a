/* The native gradients of pooling. A task owns a few channels of one sample, and spreads each
 * output's gradient over its window. So an input's terms are added in the formulas' order, which
 * plans rely on. Only a call with no plan takes the other order of planes.h. */
#include "backends/cpu/pool/planes.h"

enum { MOST_CHANNELS = 32 }; /* of a task, with channels last */

typedef struct Spreading {
    const Pool *pool;
    int64_t channels, blocks; /* of a task, and the tasks of a sample */
    Value *sums;              /* for each worker */
    bool goes_by_rows;
} Spreading;

/* The sums of one task's inputs, with the channel varying fastest. */
typedef struct Block {
    Value *sums;
    int64_t channels;
} Block;

SPECIALISED void spread_average(const Pool *pool, Block block, const Value *gradients, Box window) {
    const Value divisor = (Value)window_divisor(pool, window);
    Value shares[MOST_CHANNELS];
    for (int64_t c = 0; c < block.channels; c++)
        shares[c] = gradients[c] / divisor;
    for (int64_t z = window.planes.begin; z < window.planes.end; z++)
        for (int64_t y = window.rows.begin; y < window.rows.end; y++) {
            Value *row = block.sums + input_index(pool, z, y, 0) * block.channels;
            for (int64_t x = window.columns.begin; x < window.columns.end; x++)
                for (int64_t c = 0; c < block.channels; c++)
                    row[x * block.channels + c] += shares[c];
        }
}

static inline bool holds_index(const Pool *pool, Box window, int64_t index) {
    const uint64_t columns = (uint64_t)(window.columns.end - window.columns.begin);
    bool holds = false;
    for (int64_t z = window.planes.begin; z < window.planes.end; z++)
        for (int64_t y = window.rows.begin; y < window.rows.end; y++)
            holds |=
                (uint64_t)index - (uint64_t)input_index(pool, z, y, window.columns.begin) < columns;
    return holds;
}

SPECIALISED void spread_maximum(const Pool *pool, Block block, const Value *gradients, Box window,
                                Voxel at) {
    const int64_t *indices = (const int64_t *)voxel_address(&pool->indices, TN_INT64, at.sample,
                                                            at.channel, at.z, at.y, at.x);
    window.planes = whole_reach(window.planes, &pool->windows[AXIS_Z], at.z);
    window.rows = whole_reach(window.rows, &pool->windows[AXIS_Y], at.y);
    window.columns = whole_reach(window.columns, &pool->windows[AXIS_X], at.x);
    for (int64_t c = 0; c < block.channels; c++) {
        const int64_t index = indices[c * pool->indices.channel_stride];
        if (holds_index(pool, window, index))
            block.sums[index * block.channels + c] += gradients[c];
    }
}

/* The outputs of the row that starts `at`. Their gradients are read along the row if the block has
 * one channel, and otherwise along the channels. */
SPECIALISED void spread_row(bool has_one_channel, const Pool *pool, Block block, Voxel at) {
    const FeatureMap *output = &pool->output;
    const int64_t size = dtype_size(pool->dtype);
    if (has_one_channel) block.channels = 1;
    Box window = window_at(pool, at);
    RunBuffer buffer;
    while (at.x < output->width) {
        const int64_t pixels = has_one_channel ? min_i64(RUN, output->width - at.x) : 1;
        const Value *gradients = read_run(
            buffer.values,
            voxel_address(output, pool->dtype, at.sample, at.channel, at.z, at.y, at.x),
            pool->dtype, (has_one_channel ? output->column_stride : output->channel_stride) * size,
            pixels * block.channels);
        for (int64_t i = 0; i < pixels; i++, at.x++) {
            window.columns = inputs_along(pool, AXIS_X, at.x);
            if (pool->function == POOL_MAX)
                spread_maximum(pool, block, gradients + i, window, at);
            else
                spread_average(pool, block, gradients + i, window);
        }
    }
}

/* Adds one tap of a row of windows to the row of the input that it falls on. */
static void fold_row(const Pool *pool, Value *sums, const char *terms, int64_t tap) {
    const int64_t step = pool->output.column_stride * dtype_size(pool->dtype);
    const Span outputs = outputs_with_tap(pool, tap);
    RunBuffer buffer;
    for (int64_t x = outputs.begin; x < outputs.end; x += RUN) {
        const int64_t count = min_i64(RUN, outputs.end - x);
        add_spaced(sums + window_input(&pool->windows[AXIS_X], x, tap),
                   pool->windows[AXIS_X].stride,
                   read_run(buffer.values, terms + x * step, pool->dtype, step, count), count);
    }
}

static void fold_channel(const Pool *pool, Value *sums, Voxel at) {
    const int64_t columns = pool->windows[AXIS_X].size;
    for (int64_t tap = 0; tap < pool->windows[AXIS_Y].size * columns; tap++) {
        const int64_t offset = tap * pool->tap_stride * dtype_size(pool->dtype),
                      tap_y = tap / columns, tap_x = tap % columns;
        for (int64_t y = 0; y < pool->output.height; y++) {
            const int64_t row = window_input(&pool->windows[AXIS_Y], y, tap_y);
            if (row < 0 || row >= pool->input.height) continue;
            fold_row(pool, sums + row * pool->input.width,
                     voxel_address(&pool->output, pool->dtype, at.sample, at.channel, 0, y, 0) +
                         offset,
                     tap_x);
        }
    }
}

static void spread_outputs(const Pool *shared, Block block, Voxel at) {
    const Pool pool = *shared; /* a copy, which the stores cannot alias */
    for (at.z = 0; at.z < pool.output.depth; at.z++)
        for (at.y = 0; at.y < pool.output.height; at.y++) {
            if (block.channels == 1)
                spread_row(true, &pool, block, at);
            else
                spread_row(false, &pool, block, at);
        }
}

/* Whether other tasks' channels lie between the block's pixels in the result. */
static bool has_gaps(const Pool *pool, Block block) {
    return pool->channels_last && block.channels < pool->input.channels;
}

static void write_block(const Pool *pool, Block block, Voxel first) {
    const FeatureMap *input = &pool->input;
    const int64_t size = dtype_size(pool->dtype), count = spatial_size(input) * block.channels;
    const bool gaps = has_gaps(pool, block);
    const int64_t run = gaps ? block.channels : RUN, step = gaps ? input->channels : RUN;
    char *data = voxel_address(input, pool->dtype, first.sample, first.channel, 0, 0, 0);
    for (int64_t done = 0, offset = 0; done < count; done += run, offset += step)
        write_run(data + offset * size, pool->dtype, size, block.sums + done,
                  min_i64(run, count - done));
}

/* Few inputs have a gradient if the maxima are few. Only their sums are then cleared and stored. */
static bool has_few_maxima(const Pool *pool) {
    return pool->function == POOL_MAX &&
           spatial_size(&pool->output) <= spatial_size(&pool->input) / 16;
}

SPECIALISED void visit_maxima(bool stores, const Pool *pool, Block block, Voxel first) {
    const FeatureMap *input = &pool->input, *indices = &pool->indices;
    const int64_t size = dtype_size(pool->dtype), volume = spatial_size(input);
    char *data = voxel_address(input, pool->dtype, first.sample, first.channel, 0, 0, 0);
    for (int64_t row = 0; row < indices->depth * indices->height; row++) {
        const int64_t *line =
            (const int64_t *)voxel_address(indices, TN_INT64, first.sample, first.channel,
                                           row / indices->height, row % indices->height, 0);
        for (int64_t x = 0; x < indices->width; x++)
            for (int64_t c = 0; c < block.channels; c++) {
                const int64_t index =
                    line[x * indices->column_stride + c * indices->channel_stride];
                if (index < 0 || index >= volume) continue;
                Value *sum = block.sums + index * block.channels + c;
                if (stores)
                    store_value(data + (index * channels_per_row(pool, input) + c) * size,
                                pool->dtype, *sum);
                else
                    *sum = 0;
            }
    }
}

static void clear_result(const Pool *pool, Block block, Voxel first) {
    const FeatureMap *input = &pool->input;
    const int64_t size = dtype_size(pool->dtype), volume = spatial_size(input);
    const int64_t runs = has_gaps(pool, block) ? volume : 1;
    char *data = voxel_address(input, pool->dtype, first.sample, first.channel, 0, 0, 0);
    for (int64_t run = 0; run < runs; run++)
        memset(data + run * input->channels * size, 0,
               (size_t)(volume / runs * block.channels * size));
}

static void spread_block(const void *job, int64_t task, int worker) {
    const Spreading *spreading = job;
    const Pool *pool = spreading->pool;
    const int64_t volume = spatial_size(&pool->input);
    const Voxel first = {task / spreading->blocks,
                         .channel = task % spreading->blocks * spreading->channels};
    const Block block = {spreading->sums + worker * volume * spreading->channels,
                         min_i64(spreading->channels, pool->input.channels - first.channel)};
    if (has_few_maxima(pool)) {
        visit_maxima(false, pool, block, first);
        spread_outputs(pool, block, first);
        clear_result(pool, block, first);
        visit_maxima(true, pool, block, first);
        return;
    }
    memset(block.sums, 0, (size_t)(volume * block.channels) * sizeof(Value));
    if (pool->function == POOL_FOLD)
        fold_channel(pool, block.sums, first);
    else if (block.channels > 1 || !spreading->goes_by_rows)
        spread_outputs(pool, block, first);
    else if (pool->function == POOL_MAX)
        spread_maxima_by_rows(pool, block.sums, first);
    else
        spread_averages_by_rows(pool, block.sums, first);
    write_block(pool, block, first);
}

tn_status cpu_pool_backward(Launch *launch, const void *problem) {
    const Pool *pool = problem;
    const int64_t channels = min_i64(channels_per_row(pool, &pool->input), MOST_CHANNELS),
                  blocks = ceil_div(pool->input.channels, channels),
                  tasks = pool->input.batch * blocks;
    const int threads = (int)min_i64(pool_threads(launch, pool), tasks);
    void *sums;
    TRY(launch->scratch(launch, &sums,
                        threads * spatial_size(&pool->input) * channels * (int64_t)sizeof(Value)));
    const Spreading job = {pool, channels, blocks, sums, !launch->plan && spreads_by_rows(pool)};
    parallel_for(threads, tasks, spread_block, &job);
    return TN_OK;
}
