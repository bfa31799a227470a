/* Running sums in ORDER_PAIRWISE: each is the pairwise sum of its elements. That is its own
 * element, plus a subtree for each set bit of its position, the smallest first. */
#include "backends/replay/host/executor.h"
#include "backends/replay/host/scan/dense.h"
#include "backends/replay/host/scan/doubling.h"
#include "ops/scan/problem.h"
#include "runtime/parallel.h"

typedef struct PairwiseScanJob {
    const Scan *scan;
    tn_dtype accumulator;
    int64_t width, tiles;
    int64_t stack_size;
    Value *stacks;
} PairwiseScanJob;

static void add_row(const PairwiseScanJob *job, Value *restrict sums, const Value *restrict lower,
                    int64_t width) {
    for (int64_t i = 0; i < width; i++)
        sums[i] += lower[i];
    for (int64_t i = 0; is_16_bit_float(job->accumulator) && i < width; i++)
        sums[i] = round_as(job->accumulator, sums[i]);
}

/* The stack has a row for each level: its last whole subtree. */
static void take_step(const PairwiseScanJob *job, Value *sums, Value *stack, int64_t step,
                      int64_t width) {
    for (; step & 1; step /= 2, stack += width)
        add_row(job, sums, stack, width);
    memcpy(stack, sums, (size_t)width * sizeof(Value));
    for (; step; step /= 2, stack += width)
        if (step & 1) add_row(job, sums, stack, width);
}

static void write_canonical(const Scan *scan, int64_t position, Value *sums, int64_t count) {
    const int64_t size = dtype_size(scan->output_dtype);
    for (int64_t i = 0; i < count; i++)
        sums[i] = with_canonical_nan(sums[i] + 0);
    write_run(scan->output + position * size, scan->output_dtype, size, sums, count);
}

static void read_into(Value *values, const Scan *scan, int64_t position, int64_t count) {
    const int64_t size = dtype_size(scan->input_dtype);
    copy_run(values, scan->input + position * size, scan->input_dtype, size, count);
}

static void scan_columns(const void *context, int64_t task, int worker) {
    const PairwiseScanJob *job = context;
    const Scan *scan = job->scan;
    const int64_t first = task % job->tiles * job->width,
                  width = min_i64(job->width, scan->inner - first);
    RunBuffer sums;
    for (int64_t step = 0; step < scan->length; step++) {
        const int64_t position = (task / job->tiles * scan->length + step) * scan->inner + first;
        read_into(sums.values, scan, position, width);
        take_step(job, sums.values, job->stacks + worker * job->stack_size, step, width);
        write_canonical(scan, position, sums.values, width);
    }
}

/* Scans one line an element at a time, for the accumulator types that vectors lack. */
static void scan_line(const void *context, int64_t line, int worker) {
    (void)worker;
    const PairwiseScanJob *job = context;
    const Scan *scan = job->scan;
    const tn_dtype accumulator = job->accumulator;
    Value stack[64] = {0};
    RunBuffer buffer;
    Value *sums = buffer.values;
    for (int64_t step = 0; step < scan->length; step += RUN) {
        const int64_t count = min_i64(RUN, scan->length - step), padded = power_of_two_above(count);
        read_into(sums, scan, line * scan->length + step, count);
        memset(sums + count, 0, (size_t)(padded - count) * sizeof(Value));
        double_groups(accumulator, false, sums, padded);
        const int64_t index = step / RUN;
        const int own_level = __builtin_ctzll(~(uint64_t)index);
        for (int level = 0; level <= own_level || index >> level; level++) {
            if (level == own_level) stack[level] = sums[count - 1];
            for (int64_t i = 0; index >> level & 1 && i < count; i++)
                sums[i] = round_as(accumulator, sums[i] + stack[level]);
        }
        write_canonical(scan, line * scan->length + step, sums, count);
    }
}

tn_status scan_pairwise(Launch *launch, const void *problem) {
    const Scan *scan = problem;
    const int threads = scan->outer * scan->length * scan->inner > GRAIN ? launch->threads : 1;
    PairwiseScanJob job = {scan, launch->accumulator, .width = min_i64(scan->inner, RUN / 2)};
#ifndef VALUE_FLOAT80
    if (scan->inner == 1 && !is_16_bit_float(job.accumulator)) {
        scan_dense_lines(threads, scan);
        return TN_OK;
    }
#endif
    if (scan->inner == 1) {
        parallel_for(threads, scan->outer, scan_line, &job);
        return TN_OK;
    }
    job.tiles = ceil_div(scan->inner, job.width);
    job.stack_size = round_up((ceil_log2(scan->length) + 1) * job.width, CACHE_LINE);
    void *memory;
    TRY(launch->scratch(launch, &memory, threads * job.stack_size * (int64_t)sizeof(Value)));
    job.stacks = memory;
    parallel_for(threads, scan->outer * job.tiles, scan_columns, &job);
    return TN_OK;
}
