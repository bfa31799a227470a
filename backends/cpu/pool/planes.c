#include "backends/cpu/pool/planes.h"

static const Value *read_gradients(RunBuffer *buffer, const Pool *pool, Voxel channel, int64_t y) {
    const FeatureMap *output = &pool->output;
    return read_run(buffer->values,
                    voxel_address(output, pool->dtype, channel.sample, channel.channel, 0, y, 0),
                    pool->dtype, output->column_stride * dtype_size(pool->dtype), output->width);
}

void spread_maxima_by_rows(const Pool *pool, Value *sums, Voxel channel) {
    const int64_t outputs = pool->output.width, step = pool->indices.column_stride;
    const uint64_t width = (uint64_t)pool->input.width, inverse = UINT32_MAX / width + 1;
    struct {
        uint32_t begin, count;
    } columns[RUN];
    for (int64_t x = 0; x < outputs; x++) {
        const Span span = whole_reach(inputs_along(pool, AXIS_X, x), &pool->windows[AXIS_X], x);
        columns[x].begin = (uint32_t)span.begin;
        columns[x].count = (uint32_t)max_i64(span.end - span.begin, 0);
    }
    RunBuffer buffer;
    for (int64_t y = 0; y < pool->output.height; y++) {
        const Span rows = whole_reach(inputs_along(pool, AXIS_Y, y), &pool->windows[AXIS_Y], y);
        const uint64_t first = (uint64_t)rows.begin * width,
                       count = (uint64_t)max_i64(rows.end - rows.begin, 0) * width;
        const Value *gradients = read_gradients(&buffer, pool, channel, y);
        const uint64_t *indices = (const uint64_t *)voxel_address(
            &pool->indices, TN_INT64, channel.sample, channel.channel, 0, y, 0);
        for (int64_t x = 0; x < outputs; x++) {
            /* The quotient is exact, since a plane's elements times its width are under 2^32. */
            const uint64_t index = indices[x * step],
                           column = index - (index * inverse >> 32) * width;
            if (index - first < count && column - columns[x].begin < columns[x].count)
                sums[index] += gradients[x];
        }
    }
}

/* A row of windows gives the same terms to each row of inputs that it covers. */
void spread_averages_by_rows(const Pool *pool, Value *sums, Voxel channel) {
    const Window *window = &pool->windows[AXIS_X];
    const int64_t outputs = pool->output.width, width = pool->input.width;
    RunBuffer counts, buffer, shares, line;
    for (int64_t x = 0; x < outputs; x++)
        counts.values[x] =
            pool->divisor_override ? 1 : (Value)inputs_along(pool, AXIS_X, x).counted;
    for (int64_t y = 0; y < pool->output.height; y++) {
        const Span rows = inputs_along(pool, AXIS_Y, y);
        const Value *gradients = read_gradients(&buffer, pool, channel, y);
        const Value factor =
            (Value)(pool->divisor_override ? pool->divisor_override : rows.counted);
        for (int64_t x = 0; x < outputs; x++)
            shares.values[x] = gradients[x] / (factor * counts.values[x]);
        memset(line.values, 0, (size_t)width * sizeof(Value));
        for (int64_t tap = 0; tap < window->size; tap++) {
            const Span with_tap = outputs_with_tap(pool, tap);
            if (with_tap.begin < with_tap.end)
                add_spaced(line.values + window_input(window, with_tap.begin, tap), window->stride,
                           shares.values + with_tap.begin, with_tap.end - with_tap.begin);
        }
        for (int64_t row = rows.begin; row < rows.end; row++)
            add_spaced(sums + row * width, 1, line.values, width);
    }
}
