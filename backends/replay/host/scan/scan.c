/* Running sums and products in a plan's order and accumulator. */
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

static void combine_run(const OrderedScanJob *job, Value *sums, const Value *x, int64_t count) {
    const bool multiplies = job->scan->multiplies;
    for (int64_t i = 0; i < count; i++)
        sums[i] = scan_combine(multiplies, sums[i], x[i]);
    for (int64_t i = 0; is_16_bit_float(job->accumulator) && i < count; i++)
        sums[i] = round_as(job->accumulator, sums[i]);
}

SPECIALISED void scan_run_as(tn_dtype accumulator, bool multiplies, bool doubles, Value *values,
                             int64_t count, Value carry) {
    for (int64_t i = 0; i < (doubles ? 1 : count); i++)
        values[i] = carry = round_as(accumulator, scan_combine(multiplies, carry, values[i]));
    if (doubles) double_groups(accumulator, multiplies, values, count);
}

/* Only sums are common enough to be specialised. */
static void scan_run(const OrderedScanJob *job, Value *values, int64_t count, Value carry) {
    const tn_dtype narrow = is_16_bit_float(job->accumulator) ? job->accumulator : TN_NO_DTYPE;
    if (job->chunk) memset(values + count, 0, (size_t)(job->chunk - count) * sizeof(Value));
    if (job->scan->multiplies || (narrow && !job->chunk))
        scan_run_as(narrow, job->scan->multiplies, job->chunk, values, count, carry);
    else if (narrow == TN_BFLOAT16)
        scan_run_as(TN_BFLOAT16, false, true, values, count, carry);
    else if (narrow == TN_FLOAT16)
        scan_run_as(TN_FLOAT16, false, true, values, count, carry);
    else
        scan_run_as(TN_NO_DTYPE, false, job->chunk, values, count, carry);
}

static void scan_line(const void *context, int64_t line, int worker) {
    (void)worker;
    const OrderedScanJob *job = context;
    const Scan *scan = job->scan;
    const int64_t from = dtype_size(scan->input_dtype), to = dtype_size(scan->output_dtype);
    const int64_t span = job->chunk ? job->chunk : RUN;
    RunBuffer sums;
    Value carry = scan_identity(scan->multiplies);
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
    for (int64_t i = 0; i < count; i++)
        sums.values[i] = scan_identity(scan->multiplies);
    for (int64_t step = 0; step < scan->length; step++) {
        const int64_t position = (task / tiles * scan->length + step) * scan->inner + first;
        combine_run(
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
