/* Running sums in a plan's order and accumulator. */
#include "backends/replay/host/executor.h"
#include "backends/replay/host/scan/doubling.h"
#include "ops/scan/plan.h"
#include "ops/scan/problem.h"
#include "runtime/parallel.h"

typedef struct OrderedScanJob {
    const Scan *scan;
    tn_dtype accumulator;
    int64_t chunk; /* 0 for serial sums */
} OrderedScanJob;

static void add_run(const OrderedScanJob *job, Value *sums, const Value *x, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        sums[i] += x[i];
    for (int64_t i = 0; is_16_bit_float(job->accumulator) && i < count; i++)
        sums[i] = round_as(job->accumulator, sums[i]);
}

SPECIALISED void scan_serially(tn_dtype accumulator, Value *values, int64_t count, Value carry) {
    for (int64_t i = 0; i < count; i++)
        values[i] = carry = round_as(accumulator, carry + values[i]);
}

SPECIALISED void scan_by_doubling(tn_dtype accumulator, Value *values, int64_t count, Value carry) {
    values[0] = round_as(accumulator, values[0] + carry);
    double_groups(accumulator, values, count);
}

static void scan_run(const OrderedScanJob *job, Value *values, int64_t count, Value carry) {
    if (job->chunk) memset(values + count, 0, (size_t)(job->chunk - count) * sizeof(Value));
    if (job->accumulator == TN_BFLOAT16 && job->chunk)
        scan_by_doubling(TN_BFLOAT16, values, count, carry);
    else if (job->accumulator == TN_FLOAT16 && job->chunk)
        scan_by_doubling(TN_FLOAT16, values, count, carry);
    else if (job->chunk)
        scan_by_doubling(TN_NO_DTYPE, values, count, carry);
    else if (is_16_bit_float(job->accumulator))
        scan_serially(job->accumulator, values, count, carry);
    else
        scan_serially(TN_NO_DTYPE, values, count, carry);
}

static void scan_line(const void *context, int64_t line, int worker) {
    (void)worker;
    const OrderedScanJob *job = context;
    const Scan *scan = job->scan;
    const int64_t from = dtype_size(scan->input_dtype), to = dtype_size(scan->output_dtype);
    const int64_t span = job->chunk ? job->chunk : RUN;
    RunBuffer sums;
    Value carry = 0;
    for (int64_t step = 0; step < scan->length; step += span) {
        const int64_t count = min_i64(span, scan->length - step);
        const int64_t position =
            (line / scan->inner * scan->length + step) * scan->inner + line % scan->inner;
        const Value *x = read_run(sums.values, scan->input + position * from, scan->input_dtype,
                                  scan->inner * from, count);
        memmove(sums.values, x, (size_t)count * sizeof(Value));
        scan_run(job, sums.values, count, carry);
        carry = sums.values[count - 1];
        write_run(scan->output + position * to, scan->output_dtype, scan->inner * to, sums.values,
                  count);
    }
}

static void scan_columns(const void *context, int64_t task, int worker) {
    (void)worker;
    const OrderedScanJob *job = context;
    const Scan *scan = job->scan;
    const int64_t from = dtype_size(scan->input_dtype), to = dtype_size(scan->output_dtype);
    const int64_t tiles = ceil_div(scan->inner, RUN), first = task % tiles * RUN,
                  count = min_i64(RUN, scan->inner - first);
    RunBuffer buffer, sums;
    memset(sums.values, 0, (size_t)count * sizeof(Value));
    for (int64_t step = 0; step < scan->length; step++) {
        const int64_t position = (task / tiles * scan->length + step) * scan->inner + first;
        add_run(
            job, sums.values,
            read_run(buffer.values, scan->input + position * from, scan->input_dtype, from, count),
            count);
        write_run(scan->output + position * to, scan->output_dtype, to, sums.values, count);
    }
}

tn_status host_scan(Launch *launch, const void *problem) {
    const Scan *scan = problem;
    const Order *order = &((const ScanPlan *)launch->plan)->order;
    const OrderedScanJob job = {scan, launch->accumulator,
                                order->kind == ORDER_CHUNKS ? order->chunk : 0};
    const int threads = scan->outer * scan->length * scan->inner > GRAIN ? launch->threads : 1;
    if (scan->inner == 1 || job.chunk)
        parallel_for(threads, scan->outer * scan->inner, scan_line, &job);
    else
        parallel_for(threads, scan->outer * ceil_div(scan->inner, RUN), scan_columns, &job);
    return TN_OK;
}
