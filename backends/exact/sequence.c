#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "backends/exact/work.h"
#include "ops/sequence/problem.h"

static void count_to(const void *problem, int64_t position, int worker) {
    (void)worker;
    const Sequence *sequence = problem;
    store(sequence->output, sequence->dtype, position,
          add(real(sequence->offset), mul(real(sequence->scale), whole(position))));
}

/* Random numbers have no true value, and are of most use if they are the CPU's. */
tn_status exact_sequence(Launch *launch, const void *problem) {
    const Sequence *sequence = problem;
    if (sequence->series != SERIES_COUNTING)
        return borrow_cpu_kernel(launch, FAMILY_SEQUENCE, TN_FLOAT64, sequence);
    return run_work(launch, (Work){"sequence", sequence->count, 1, count_to, sequence});
}

static void space_evenly(const void *problem, int64_t position, int worker) {
    (void)worker;
    const Linspace *line = problem;
    const Real weighted = add(mul(real(line->start), whole(line->count - 1 - position)),
                              mul(real(line->end), whole(position)));
    store(line->output, line->dtype, position, quotient(weighted, whole(line->count - 1)));
}

tn_status exact_linspace(Launch *launch, const void *problem) {
    const Linspace *line = problem;
    return run_work(launch, (Work){"linspace", line->count, 1, space_evenly, line});
}
