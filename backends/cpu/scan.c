#include "backends/cpu/run.h"
#include "ops/scan/problem.h"
#include "runtime/parallel.h"

static const Value *read_input(RunBuffer *buffer, const Scan *scan, int64_t position,
                               int64_t count) {
    const int64_t size = dtype_size(scan->input_dtype);
    return read_run(buffer->values, scan->input + position * size, scan->input_dtype, size, count);
}

static void write_output(const Scan *scan, int64_t position, const RunBuffer *sums, int64_t count) {
    const int64_t size = dtype_size(scan->output_dtype);
    write_run(scan->output + position * size, scan->output_dtype, size, sums->values, count);
}

/* Each run starts from 0 and then takes the carry, which keeps float chains short. */
static void scan_row(const void *problem, int64_t row, int worker) {
    (void)worker;
    const Scan *scan = problem;
    RunBuffer buffer, sums;
    Value carry = 0;
    for (int64_t start = 0; start < scan->length; start += RUN) {
        const int64_t count = min_i64(RUN, scan->length - start);
        const Value *x = read_input(&buffer, scan, row * scan->length + start, count);
        Value sum = 0;
        for (int64_t i = 0; i < count; i++) {
            sum = plus(sum, x[i]);
            sums.values[i] = plus(carry, sum);
        }
        carry = plus(carry, sum);
        write_output(scan, row * scan->length + start, &sums, count);
    }
}

static void scan_columns(const void *problem, int64_t task, int worker) {
    (void)worker;
    const Scan *scan = problem;
    const int64_t strips = ceil_div(scan->inner, RUN), first = task % strips * RUN,
                  count = min_i64(RUN, scan->inner - first);
    RunBuffer buffer, sums;
    memset(sums.values, 0, (size_t)count * sizeof(Value));
    for (int64_t step = 0; step < scan->length; step++) {
        const int64_t position = (task / strips * scan->length + step) * scan->inner + first;
        const Value *x = read_input(&buffer, scan, position, count);
        for (int64_t i = 0; i < count; i++)
            sums.values[i] = plus(sums.values[i], x[i]);
        write_output(scan, position, &sums, count);
    }
}

tn_status cpu_scan(Launch *launch, const void *problem) {
    const Scan *scan = problem;
    const int threads = scan->outer * scan->length * scan->inner > GRAIN ? launch->threads : 1;
    launch->kernel = scan->inner == 1 ? "scan_rows" : "scan_columns";
    parallel_for(threads, scan->outer * ceil_div(scan->inner, RUN),
                 scan->inner == 1 ? scan_row : scan_columns, scan);
    return TN_OK;
}
