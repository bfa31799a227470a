#include "backends/cpu/variant.h"
#include "ops/sequence/formulas.h"
#include "runtime/parallel.h"

static void fill_range(const void *problem, int64_t task, int worker) {
    (void)worker;
    const Sequence *sequence = problem;
    for (int64_t i = task * GRAIN; i < min_i64((task + 1) * GRAIN, sequence->count); i++)
        store_sequence_element(sequence, i);
}

tn_status cpu_sequence(Launch *launch, const void *problem) {
    parallel_for(launch->threads, ceil_div(((const Sequence *)problem)->count, GRAIN), fill_range,
                 problem);
    return TN_OK;
}
