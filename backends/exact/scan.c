#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "backends/exact/sum.h"
#include "backends/exact/work.h"
#include "ops/scan/problem.h"

static void scan_line(const void *problem, int64_t line, int worker) {
    (void)worker;
    const Scan *scan = problem;
    Sum sum;
    sum_start(&sum);
    RealSlot *mark = reals_mark();
    for (int64_t step = 0; keep_going(step, scan->length); step++) {
        const int64_t at =
            (line / scan->inner * scan->length + step) * scan->inner + line % scan->inner;
        sum_add(&sum, load(scan->input, scan->input_dtype, at));
        store(scan->output, scan->output_dtype, at, sum_total(&sum));
        reals_release(mark);
    }
}

tn_status exact_scan(Launch *launch, const void *problem) {
    const Scan *scan = problem;
    return run_work(launch,
                    (Work){"scan", scan->outer * scan->inner, scan->length, scan_line, scan});
}
