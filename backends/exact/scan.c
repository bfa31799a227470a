#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "backends/exact/sum.h"
#include "backends/exact/work.h"
#include "ops/scan/problem.h"

static int64_t position_of(const Scan *scan, int64_t line, int64_t step) {
    return (line / scan->inner * scan->length + step) * scan->inner + line % scan->inner;
}

static void add_line(const void *problem, int64_t line, int worker) {
    (void)worker;
    const Scan *scan = problem;
    Sum sum;
    sum_start(&sum);
    RealSlot *mark = reals_mark();
    for (int64_t step = 0; keep_going(step, scan->length); step++) {
        const int64_t at = position_of(scan, line, step);
        sum_add(&sum, load(scan->input, scan->input_dtype, at));
        store(scan->output, scan->output_dtype, at, sum_total(&sum));
        reals_release(mark);
    }
}

static void multiply_line(const void *problem, int64_t line, int worker) {
    (void)worker;
    const Scan *scan = problem;
    Real product = whole(1);
    for (int64_t step = 0; keep_going(step, scan->length); step++) {
        const int64_t at = position_of(scan, line, step);
        product = replace(product, mul(product, real(load(scan->input, scan->input_dtype, at))));
        store(scan->output, scan->output_dtype, at, product);
    }
}

tn_status exact_scan(Launch *launch, const void *problem) {
    const Scan *scan = problem;
    return run_work(launch, (Work){"scan", scan->outer * scan->inner, scan->length,
                                   scan->multiplies ? multiply_line : add_line, scan});
}
