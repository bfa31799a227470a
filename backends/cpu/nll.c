#include "backends/cpu/variant.h"
#include "ops/loss/formulas.h"
#include "runtime/parallel.h"

#include <string.h>

/* Most places miss the cache, so few make a task. */
enum { PLACES_PER_TASK = 512, BYTES_PER_TASK = 8 * GRAIN };

typedef struct Totals {
    Value sum, weight;
} Totals;

typedef struct NllJob {
    const Nll *nll;
    Totals *totals; /* of each task */
} NllJob;

static void put(const Nll *nll, char *array, int64_t index, Value x) {
    store_value(array + index * dtype_size(nll->dtype), nll->dtype, with_canonical_nan(x));
}

static void visit_places(const void *context, int64_t task, int worker) {
    (void)worker;
    const NllJob *job = context;
    const Nll copy = *job->nll, *nll = &copy; /* which no store can change */
    const int64_t end = min_i64((task + 1) * PLACES_PER_TASK, place_count(nll));
    Totals totals = {0, 0};
    for (int64_t i = task * PLACES_PER_TASK; i < end; i++) {
        const NllPlace place = nll_place(nll, i);
        const Value weight = nll_weight(nll, place);
        switch (nll->pass) {
        case NLL_TOTAL:
            totals.sum += nll_surprisal(nll, place) * weight;
            totals.weight += weight;
            break;
        case NLL_TERMS: put(nll, nll->output, i, nll_surprisal(nll, place) * weight); break;
        case NLL_FACTORS:
            put(nll, nll->output, i, nll_surprisal(nll, place));
            put(nll, nll->term_weights, i, weight);
            break;
        case NLL_BACKWARD:
            if (place.counts)
                put(nll, nll->output, nll_gradient_index(nll, place), nll_gradient(nll, place, i));
            break;
        }
    }
    if (job->totals) job->totals[task] = totals;
}

static int64_t gradient_bytes(const Nll *nll) {
    return place_count(nll) * nll->classes * dtype_size(nll->dtype);
}

static void clear_gradient(const void *problem, int64_t task, int worker) {
    (void)worker;
    const Nll *nll = problem;
    const int64_t first = task * BYTES_PER_TASK;
    memset(nll->output + first, 0, (size_t)min_i64(BYTES_PER_TASK, gradient_bytes(nll) - first));
}

tn_status cpu_nll(Launch *launch, const void *problem) {
    const Nll *nll = problem;
    const int64_t tasks = ceil_div(place_count(nll), PLACES_PER_TASK);
    void *memory = NULL;
    TRY(check_targets(nll));
    if (nll->pass == NLL_TOTAL)
        TRY(launch->scratch(launch, &memory, tasks * (int64_t)sizeof(Totals)));
    if (nll->pass == NLL_BACKWARD)
        parallel_for(launch->threads, ceil_div(gradient_bytes(nll), BYTES_PER_TASK), clear_gradient,
                     nll);
    const NllJob job = {nll, memory};
    parallel_for(launch->threads, tasks, visit_places, &job);
    if (!job.totals) return TN_OK;

    Totals all = {0, 0};
    for (int64_t task = 0; task < tasks; task++) {
        all.sum += job.totals[task].sum;
        all.weight += job.totals[task].weight;
    }
    put(nll, nll->output, 0, nll_total(nll, all.sum, all.weight));
    put(nll, nll->total_weight, 0, all.weight);
    return TN_OK;
}
