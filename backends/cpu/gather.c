#include "backends/cpu/variant.h"
#include "ops/index/problem.h"
#include "runtime/parallel.h"

static int64_t entries_per_task(const Gather *gather) {
    return ceil_div(4 * (int64_t)GRAIN, gather->entry_bytes);
}

static void gather_entries(const void *problem, int64_t task, int worker) {
    (void)worker;
    const Gather *gather = problem;
    const int64_t bytes = gather->entry_bytes, first = task * entries_per_task(gather);
    const int64_t end = min_i64(first + entries_per_task(gather), gather->outer * gather->count);
    for (int64_t entry = first; entry < end; entry++) {
        const int64_t source =
            entry / gather->count * gather->size + gather->indices[entry % gather->count];
        memcpy(gather->output + entry * bytes, gather->source + source * bytes, (size_t)bytes);
    }
}

tn_status cpu_gather(Launch *launch, const void *problem) {
    const Gather *gather = problem;
    for (int64_t i = 0; i < gather->count; i++)
        if (gather->indices[i] < 0 || gather->indices[i] >= gather->size)
            return fail_index(gather, gather->indices[i]);
    parallel_for(launch->threads, ceil_div(gather->outer * gather->count, entries_per_task(gather)),
                 gather_entries, gather);
    return TN_OK;
}
