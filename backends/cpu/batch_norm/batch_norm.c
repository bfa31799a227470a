/* Batch norm takes three steps: it reduces each channel, derives the channels' coefficients, and
 * applies them to the elements. */
#include "backends/cpu/batch_norm/channels.h"
#include "backends/cpu/reduce/reduce.h"
#include "backends/cpu/reduce/runs.h"
#include "runtime/parallel.h"

/* Short planes make poor runs. If there are enough images to pay for it, each element of an image
 * becomes a column with its own sums and coefficients, which are repeated to a useful length. */
enum { SHORTEST_PLANE = 64, FEWEST_IMAGES = 8, SHORTEST_PERIOD = 256 };

/* With many channels and no more rows than this, coefficients would outweigh the data. */
enum { FEW_ROWS = 64, MANY_CHANNELS = 4 * CHANNELS_AT_ONCE };

typedef struct BatchNormJob {
    ChannelMapping mapping;
    int64_t columns; /* per channel */
    Partial *totals; /* per column, if statistics are computed */
} BatchNormJob;

static int64_t element_count(const BatchNorm *norm) {
    return norm->outer * norm->channels * norm->inner;
}

static CoefficientTable table_in(Value *values, int64_t entries) {
    return (CoefficientTable){values, values + entries, values + 2 * entries, values + 3 * entries};
}

static tn_status start_job(BatchNormJob *job, Launch *launch, const BatchNorm *norm,
                           bool backward) {
    const bool by_element = norm->inner < SHORTEST_PLANE && norm->outer >= FEWEST_IMAGES;
    const int64_t columns = by_element ? norm->inner : 1, plane = norm->inner / columns;
    const int64_t row = norm->channels * columns, size = dtype_size(norm->dtype);
    const int64_t period =
        plane == 1 ? round_up(min_i64(SHORTEST_PERIOD, norm->outer * row), row) : row;
    const bool streams = !backward && is_direct(norm->dtype) && norm->output != norm->input &&
                         suits_streaming(norm->output, element_count(norm) * size,
                                         (plane == 1 ? period : plane) * size);
    void *entries, *totals = NULL;
    TRY(launch->scratch(launch, &entries, period * (int64_t)sizeof(Coefficients)));
    if (backward || norm->training)
        TRY(launch->scratch(launch, &totals, row * (int64_t)sizeof(Partial)));
    *job = (BatchNormJob){
        {norm, table_in(entries, period), plane, period, backward, streams}, columns, totals};
    return TN_OK;
}

static Partial channel_total(const BatchNormJob *job, ReduceOp reduce_op, int64_t channel) {
    const Partial *columns = job->totals + channel * job->columns;
    Partial total = columns[0];
    for (int64_t i = 1; i < job->columns; i++)
        total = reduce_merge(reduce_op, total, columns[i]);
    return total;
}

static void derive(CoefficientTable table, const BatchNormJob *job, int64_t first, int64_t count) {
    const BatchNorm *norm = job->mapping.norm;
    if (job->mapping.backward) {
        for (int64_t i = 0; i < count; i++) {
            const Coefficients c = backward_coefficients(
                norm, first + i, channel_total(job, REDUCE_SUM_PAIR, first + i));
            table.mean[i] = c.mean;
            table.scale[i] = c.scale;
            table.shift[i] = c.shift;
            table.slope[i] = c.slope;
        }
        return;
    }
    for (int64_t i = 0; norm->training && i < count; i++) {
        const Partial moments = channel_total(job, REDUCE_MOMENTS, first + i);
        table.mean[i] = moments.value;
        table.scale[i] = moments.second;
    }
    derive_forward(table, norm, first, count);
}

static void spread(const BatchNormJob *job, Value *entries, const Value *values, int64_t first,
                   int64_t count) {
    const int64_t columns = job->columns, row = job->mapping.norm->channels * columns;
    for (int64_t start = first * columns; start < job->mapping.period; start += row) {
        if (columns == 1) memcpy(entries + start, values, (size_t)count * sizeof(Value));
        for (int64_t i = 0; columns > 1 && i < count; i++)
            for (int64_t column = 0; column < columns; column++)
                entries[start + i * columns + column] = values[i];
    }
}

static void coefficients_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const BatchNormJob *job = context;
    const int64_t first = task * CHANNELS_AT_ONCE,
                  count = min_i64(CHANNELS_AT_ONCE, job->mapping.norm->channels - first);
    Value values[4 * CHANNELS_AT_ONCE];
    const CoefficientTable own = table_in(values, CHANNELS_AT_ONCE), all = job->mapping.table;
    derive(own, job, first, count);
    spread(job, all.mean, own.mean, first, count);
    spread(job, all.scale, own.scale, first, count);
    spread(job, all.shift, own.shift, first, count);
    if (job->mapping.backward) spread(job, all.slope, own.slope, first, count);
}

static void map_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const ChannelMapping *mapping = context;
    const int64_t first = task * GRAIN;
    map_elements(mapping, first, min_i64(GRAIN, element_count(mapping->norm) - first), first);
}

static void finish_job(const Launch *launch, const BatchNormJob *job) {
    const BatchNorm *norm = job->mapping.norm;
    parallel_for(norm->channels * job->columns > GRAIN / 8 ? launch->threads : 1,
                 ceil_div(norm->channels, CHANNELS_AT_ONCE), coefficients_task, job);
    if (norm->output)
        parallel_for(launch->threads, ceil_div(element_count(norm), GRAIN), map_task,
                     &job->mapping);
}

/* Takes some channels of a wide matrix through all three steps while they are in cache. */
static void channel_group_task(const void *problem, int64_t task, int worker) {
    (void)worker;
    const BatchNorm *norm = problem;
    const int64_t size = dtype_size(norm->dtype), stride = norm->channels * size,
                  first = task * CHANNELS_AT_ONCE,
                  count = min_i64(CHANNELS_AT_ONCE, norm->channels - first);
    LanePartials lanes;
    lanes.rows = 0;
    while (norm->training && lanes.rows < norm->outer) {
        const TermRun run = {norm->dtype, norm->input + first * size + lanes.rows * stride,
                             .count = count};
        lanes_add(&lanes, REDUCE_MOMENTS, &run, min_i64(ROWS_IN_STEP, norm->outer - lanes.rows),
                  stride);
    }
    Value shifts[CHANNELS_AT_ONCE];
    const ChannelMapping mapping = {
        norm, {lanes.value.values, lanes.second.values, shifts, NULL}, 1, .period = count};
    derive_forward(mapping.table, norm, first, count);
    for (int64_t row = 0; row < norm->outer; row++)
        map_elements(&mapping, row * norm->channels + first, count, 0);
}

tn_status cpu_batch_norm(Launch *launch, const void *problem) {
    const BatchNorm *norm = problem;
    if (norm->inner == 1 && norm->outer <= FEW_ROWS && norm->channels >= MANY_CHANNELS &&
        is_direct(norm->dtype)) {
        parallel_for(launch->threads, ceil_div(norm->channels, CHANNELS_AT_ONCE),
                     channel_group_task, norm);
    } else {
        BatchNormJob job;
        TRY(start_job(&job, launch, norm, false));
        if (norm->training) {
            const Reduction reduction = column_reduction(norm, REDUCE_MOMENTS, job.mapping.plane);
            TRY(run_reduction(launch, (ReduceRequest){&reduction, .totals = job.totals}));
        }
        finish_job(launch, &job);
    }
    launch->kernel = "batch_norm";
    return TN_OK;
}

tn_status cpu_batch_norm_backward(Launch *launch, const void *problem) {
    const BatchNorm *norm = problem;
    BatchNormJob job;
    TRY(start_job(&job, launch, norm, true));
    Value *centres = job.mapping.table.mean;
    for (int64_t i = 0; i < norm->channels * job.columns; i++)
        centres[i] = backward_mean(norm, i / job.columns);
    const Reduction reduction = column_reduction(norm, REDUCE_SUM_PAIR, job.mapping.plane);
    TRY(run_reduction(launch, (ReduceRequest){&reduction, job.totals, norm->grad_out, centres}));
    finish_job(launch, &job);
    launch->kernel = "batch_norm_backward";
    return TN_OK;
}
