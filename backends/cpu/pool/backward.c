/* The native gradients of pooling. A task owns a few channels of one sample, and spreads each
 * output's gradient over its window. So an input's terms are added in the formulas' order. */
#include "backends/cpu/pool/rows.h"

enum { MOST_CHANNELS = 32 }; /* of a task, with channels last */

typedef struct Spreading {
    const Pool *pool;
    int64_t channels, blocks; /* of a task, and the tasks of a sample */
    Value *sums;              /* for each worker */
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

/* The formulas give an input only the gradients of the windows that reach over it. The spans of a
 * dilated window start at its first tap, and are widened to that reach. */
static inline Span whole_reach(Span span, const Window *window, int64_t output) {
    if (span.step > 1) span.begin = max_i64(window_input(window, output, 0), 0);
    return span;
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

static void write_block(const Pool *pool, Block block, Voxel first) {
    const FeatureMap *input = &pool->input;
    const int64_t size = dtype_size(pool->dtype), count = spatial_size(input) * block.channels;
    const bool has_gaps = pool->channels_last && block.channels < input->channels;
    const int64_t run = has_gaps ? block.channels : RUN, step = has_gaps ? input->channels : RUN;
    char *data = voxel_address(input, pool->dtype, first.sample, first.channel, 0, 0, 0);
    for (int64_t done = 0, offset = 0; done < count; done += run, offset += step)
        write_run(data + offset * size, pool->dtype, size, block.sums + done,
                  min_i64(run, count - done));
}

static void spread_block(const void *job, int64_t task, int worker) {
    const Spreading *spreading = job;
    const Pool pool = *spreading->pool; /* a copy, which the stores cannot alias */
    const int64_t volume = spatial_size(&pool.input);
    Voxel at = {task / spreading->blocks,
                .channel = task % spreading->blocks * spreading->channels};
    const Block block = {spreading->sums + worker * volume * spreading->channels,
                         min_i64(spreading->channels, pool.input.channels - at.channel)};
    memset(block.sums, 0, (size_t)(volume * block.channels) * sizeof(Value));
    for (at.z = 0; at.z < pool.output.depth; at.z++)
        for (at.y = 0; at.y < pool.output.height; at.y++) {
            if (block.channels == 1)
                spread_row(true, &pool, block, at);
            else
                spread_row(false, &pool, block, at);
        }
    write_block(&pool, block, at);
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
    parallel_for(threads, tasks, spread_block, &(Spreading){pool, channels, blocks, sums});
    return TN_OK;
}
