/* A negative log-likelihood's sums. The device's own kernel picks the terms' factors. */
#include "backends/replay/host/nll_cascade.h"
#include "backends/replay/replay.h"
#include "dispatch/promotion.h"
#include "ops/loss/plan.h"

#include <math.h>

typedef struct Factors {
    Elements surprisals, weights;
} Factors;

typedef struct Totals {
    Elements sum, weight;
} Totals;

static tn_status run_natively(Launch *launch, const Nll *nll) {
    return launch_on(launch->native, launch, FAMILY_NLL, value_type(nll->dtype), nll);
}

static Factors picked_factors(Replay r, Nll nll) {
    r = in_dtype(r, nll.dtype);
    const Factors factors = {temporary(r, place_count(&nll)), temporary(r, place_count(&nll))};
    nll.pass = NLL_FACTORS;
    nll.output = factors.surprisals.data;
    nll.term_weights = factors.weights.data;
    if (*r.status == TN_OK) *r.status = run_natively(r.launch, &nll);
    return factors;
}

static Elements row_sums(Replay r, Elements rows, int64_t length) {
    return reduced(r, row_reduction(r, sum_reducer, rows, length)).first;
}

static Totals sums_of_products(Replay r, Factors factors, int64_t length, tn_dtype product_dtype) {
    const Elements products =
        multiplied(in_dtype(r, product_dtype), factors.surprisals, factors.weights);
    return (Totals){row_sums(r, products, length), row_sums(r, factors.weights, length)};
}

/* A product fuses with its addition, unless it is first rounded to 16 bits. */
static Totals pytorchs_sums(Replay r, Factors factors, int64_t length) {
    const tn_dtype dtype = factors.weights.dtype;
    if (is_16_bit_float(dtype)) return sums_of_products(r, factors, length, dtype);
    PlannedReduction pairs = row_reduction(r, pair_reducer, factors.surprisals, length);
    pairs.gradient = factors.weights.data;
    const Reduced sums = reduced(r, pairs);
    return (Totals){sums.second, sums.first};
}

/* Each block adds to the result itself. They are taken in turn here, but have no fixed order. */
static Elements added_atomically(Replay r, Elements of_blocks, tn_dtype dtype) {
    const SumPlan in_turn = {dtype, serial_order(), FUSES_NOTHING};
    return row_sums(with_sums(r, &in_turn), rounded(r, dtype, of_blocks),
                    element_count(&of_blocks));
}

static Totals totals_of(Replay r, const Nll *nll, Factors factors, NllVariant variant) {
    switch (variant) {
    case NLL_CPU: {
        if (r.sums->order.kind != ORDER_CASCADE) break;
        double sum = 0, weight = 0;
        if (*r.status == TN_OK)
            nll_cascade(&sum, &weight, nll, factors.surprisals.data, factors.weights.data,
                        r.sums->accumulator);
        return (Totals){number(sum), number(weight)};
    }
    case NLL_GPU_IMAGES: {
        const Totals of_samples = pytorchs_sums(r, factors, nll->positions);
        return (Totals){added_atomically(r, of_samples.sum, nll->dtype),
                        added_atomically(r, of_samples.weight, nll->dtype)};
    }
    case NLL_PORTABLE: {
        const Totals totals = sums_of_products(r, factors, place_count(nll), r.dtype);
        return (Totals){added(r, totals.sum, number(0)), added(r, totals.weight, number(0))};
    }
    case NLL_GPU: break;
    }
    return pytorchs_sums(r, factors, place_count(nll));
}

/* A GPU's mean of one term leaves its weight out. An ignored term gives 0, and a weight of 0 NaN.
 */
static Elements mean_of_one(Replay r, Factors factors) {
    const Elements weightless =
        mapped(r, FUNCTION_where, INPUTS(factors.surprisals, number((double)NAN), number(0)));
    return mapped(r, FUNCTION_where, INPUTS(factors.weights, factors.surprisals, weightless));
}

static void replay_total(Replay r, const Nll *nll, NllVariant variant) {
    const Factors factors = picked_factors(r, *nll);
    const Totals totals = totals_of(r, nll, factors, variant);
    Elements loss = totals.sum;
    if (nll->reduction == TN_LOSS_MEAN)
        loss = variant == NLL_GPU && nll->input_rank == 1 ? mean_of_one(r, factors)
                                                          : divided(r, totals.sum, totals.weight);
    store(r, dense(nll->output, nll->dtype, 1), loss);
    store(r, dense(nll->total_weight, nll->dtype, 1), totals.weight);
}

tn_status replay_nll(Launch *launch, const void *problem) {
    const NllPlan *plan = launch->plan;
    Nll nll = *(const Nll *)problem;
    const bool is_portable = plan->variant == NLL_PORTABLE;
    if (nll.pass != NLL_TOTAL) {
        nll.quotient_dtype = is_portable ? TN_NO_DTYPE : nll.dtype;
        return run_natively(launch, &nll);
    }
    tn_status status;
    const Replay r = replay_start(launch, &status, nll.dtype, plan->sums.fma, MATH_PORTABLE);
    replay_total(with_sums(as_wide_as_accumulator(r), &plan->sums), &nll, plan->variant);
    launch->kernel = is_portable ? "portable_nll" : "replay_nll";
    return status;
}
