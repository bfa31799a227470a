#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "backends/exact/sum.h"
#include "backends/exact/work.h"
#include "ops/loss/problem.h"

static bool is_ignored(const Nll *nll, int64_t place) {
    return nll->targets[place] == nll->ignore_index;
}

static double weight_at(const Nll *nll, int64_t place) {
    return nll->weights ? load(nll->weights, nll->dtype, nll->targets[place]) : 1;
}

static double input_at(const Nll *nll, int64_t place) {
    const int64_t offset = place / nll->positions * nll->sample_stride +
                           nll->targets[place] * nll->class_stride +
                           place % nll->positions * nll->position_stride;
    return load(nll->input + offset, nll->dtype, 0);
}

static void compute_total(const void *problem, int64_t item, int worker) {
    (void)item, (void)worker;
    const Nll *nll = problem;
    Sum loss, weight;
    sum_start(&loss);
    sum_start(&weight);
    for (int64_t place = 0; keep_going(place, place_count(nll)); place++) {
        if (is_ignored(nll, place)) continue;
        sum_add_product(&loss, -input_at(nll, place), weight_at(nll, place));
        sum_add(&weight, weight_at(nll, place));
    }
    const Real total = sum_total(&loss), total_weight = sum_total(&weight);
    store(nll->output, nll->dtype, 0,
          nll->reduction == TN_LOSS_MEAN ? quotient(total, total_weight) : total);
    store(nll->total_weight, nll->dtype, 0, total_weight);
}

static void compute_term(const void *problem, int64_t place, int worker) {
    (void)worker;
    const Nll *nll = problem;
    store(nll->output, nll->dtype, place,
          is_ignored(nll, place) ? whole(0)
                                 : mul(real(-input_at(nll, place)), real(weight_at(nll, place))));
}

static void compute_gradient(const void *problem, int64_t place, int worker) {
    (void)worker;
    const Nll *nll = problem;
    const int64_t size = dtype_size(nll->dtype), step = nll->positions * size;
    char *column =
        nll->output + place / nll->positions * nll->classes * step + place % nll->positions * size;
    for (int64_t i = 0; i < nll->classes; i++)
        store_value(column + i * step, nll->dtype, 0);
    if (is_ignored(nll, place)) return;
    const double dy =
        load(nll->grad_output, nll->dtype, nll->reduction == TN_LOSS_NONE ? place : 0);
    Real gradient = mul(real(-dy), real(weight_at(nll, place)));
    if (nll->reduction == TN_LOSS_MEAN)
        gradient = quotient(gradient, real(load(nll->total_weight, nll->dtype, 0)));
    store(column + nll->targets[place] * step, nll->dtype, 0, gradient);
}

tn_status exact_nll(Launch *launch, const void *problem) {
    const Nll *nll = problem;
    const int64_t places = place_count(nll);
    TRY(check_targets(nll));
    switch (nll->pass) {
    case NLL_TOTAL: return run_work(launch, (Work){"nll", 1, places, compute_total, nll});
    case NLL_TERMS: return run_work(launch, (Work){"nll", places, 1, compute_term, nll});
    case NLL_BACKWARD:
        return run_work(launch, (Work){"nll", places, nll->classes, compute_gradient, nll});
    case NLL_FACTORS: break;
    }
    return FAIL(TN_ERROR_UNSUPPORTED, "exact follows no plan");
}
