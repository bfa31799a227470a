/* Which known machine, or usual hand-written order, gives an observed result? */
#include "tools/explain/side.h"

#include <inttypes.h>

Label plan_value(const tn_plan *plan, const char *field) {
    Label value;
    if (tn_plan_get(plan, value.chars, sizeof value.chars, field) != TN_OK) value.chars[0] = '\0';
    return value;
}

bool try_candidate(Study *study, const Truth *truth, ComparedSide *side, Setup setup) {
    if (side->fits) return true;
    Outcome outcome;
    announce(study, setup.words.chars);
    if (try_setup(study, &outcome, &setup)) {
        const double distance = distance_between(truth, &outcome, &side->outcome);
        if (distance < side->misfit) {
            side->misfit = distance;
            side->fits = distance == 0;
            side->setup = setup;
            side->races = outcome.races;
            side->plan = outcome.plan ? new_plan(study, outcome.plan) : NULL;
        }
    }
    drop_outcome(study, &outcome);
    return side->fits;
}

static void search_machines(Study *study, const Truth *truth, ComparedSide *side) {
    static const int threads[] = {1,  4,  2,  8,  16, 3,  6,  10, 12, 14,
                                  20, 24, 28, 32, 48, 56, 64, 96, 128};
    int gpus;
    require(study, tn_device_count(&gpus, TN_DEVICE_SIM));
    for (int i = 0; i < 2 * gpus; i++) {
        const tn_device_info *gpu;
        require(study, tn_device_describe(&gpu, tn_sim((tn_sim_gpu)(i % gpus))));
        try_candidate(study, truth, side,
                      setup_of("%s%s", gpu->name, i < gpus ? "" : ",cudnn=false"));
    }
    for (int i = 0; i < 2 * COUNT_OF(threads); i++)
        try_candidate(study, truth, side,
                      setup_of("cpu,profile=torch,isa=%s,threads=%d", i % 2 ? "avx512" : "avx2",
                               threads[i / 2]));
}

/* Each of PyTorch's backends is a kernel of its own. */
static void search_attention(Study *study, const Truth *truth, ComparedSide *side) {
    static const char *const setups[] = {
        "sim:h100,attention=cudnn", "sim:h100,attention=flash",   "sim:h100,attention=efficient",
        "sim:h100,attention=math",  "sim:a100,attention=flash",   "sim:a100,attention=efficient",
        "sim:ada,attention=flash",  "cpu,profile=torch,isa=avx2", "cpu,profile=torch,isa=avx512"};
    for (int i = 0; i < COUNT_OF(setups); i++)
        try_candidate(study, truth, side, setup_of("%s", setups[i]));
}

/* These divide as they should, and come with and without FMAs. */
static void search_hand_written(Study *study, const Truth *truth, ComparedSide *side) {
    static const char *const ways[] = {"halves", "in_turn", "pairs", "warps"};
    /* Nothing narrower than the result counts as sound. */
    const char *const accumulators[] = {
        truth->formats[0]->name, truth->formats[0]->size == 2 ? "float32" : "float80", "float64"};
    static const char base[] = "sim:h100,cudnn=false,plan.reciprocal=false";
    for (int unfused = 0; unfused < 2; unfused++) {
        const char *fma = unfused ? ",plan.fma=none" : "";
        for (int i = 0; i < COUNT_OF(accumulators); i++)
            try_candidate(
                study, truth, side,
                setup_of("%s%s,plan.order=serial,plan.accumulator=%s", base, fma, accumulators[i]));
        for (int slots = 2; slots <= 1024; slots *= 2)
            for (int way = 0; way < (slots > 32 ? 4 : slots > 2 ? 3 : 1); way++)
                try_candidate(study, truth, side,
                              setup_of("%s%s,plan.order=%s:%d", base, fma, ways[way], slots));
    }
}

static void search_functions(Study *study, const Truth *truth, ComparedSide *side) {
    static const char *const choices[] = {"math_function=libm", "math_function=sleef",
                                          "math_function=rounded", "fma=none"};
    for (int i = 0; i < COUNT_OF(choices); i++)
        try_candidate(study, truth, side,
                      setup_of("sim:h100,plan.reciprocal=false,plan.%s", choices[i]));
}

/* Where no plan accounts for a result's error, the nearest is merely the most accurate. Its wide
 * accumulator would be blamed for what an unknown order of float additions did. */
static void drop_empty_likeness(const Truth *truth, ComparedSide *side, const OutcomeGap *error) {
    const bool sums_in_float =
        truth->formats[0] == tn_dtype_describe(TN_FLOAT32) && error->mean_ulps > 0.5;
    if (side->fits || side->misfit < error->distance / 2 || !sums_in_float) return;
    side->plan = NULL;
    side->outcome.accumulator = TN_FLOAT32;
}

/* Two kernels that round their sums to float16 lie further from each other than from the truth, so
 * the nearest plan does not show that accumulator. The size of the error does. */
static void recognise_half_sums(const Truth *truth, ComparedSide *side, const OutcomeGap *error,
                                const Outcome *simulated) {
    const double slack = 8; /* the real kernel may split K, and so keep its sums shorter */
    if (side->fits || strcmp(plan_value(simulated->plan, "accumulator").chars, "float16") != 0 ||
        error->mean_ulps <= 1 || error->distance * slack < error_of(truth, simulated).distance)
        return;
    side->sums_in_half = true;
    side->setup = default_gpu;
    side->plan = simulated->plan;
    side->misfit = distance_between(truth, simulated, &side->outcome);
}

/* Atomic additions land in an order of their own in each run, so no plan is expected to fit. */
static void recognise_race(const Truth *truth, ComparedSide *side, const Outcome *simulated) {
    if (side->fits || side->races || !simulated->races) return;
    side->races = true;
    side->setup = default_gpu;
    side->plan = simulated->plan;
    side->misfit = distance_between(truth, simulated, &side->outcome);
}

Label search_setups(Study *study, const Truth *truth, ComparedSide *side,
                    const Outcome *simulated) {
    const bool has_gemm = tn_plan_has(simulated->plan, "slices");
    side->misfit = (double)INFINITY;
    side->is_pytorchs = try_candidate(study, truth, side, default_gpu);
    if (is_composite(study)) {
        if (!is_recurrent(study)) search_attention(study, truth, side);
        try_candidate(study, truth, side, default_cpu);
    } else if (has_gemm) {
        if (is_convolution(study)) search_conv_plans(study, truth, side);
        search_gemm_plans(study, truth, side);
    } else {
        search_machines(study, truth, side);
        side->is_pytorchs = side->fits;
        search_functions(study, truth, side);
        if (tn_plan_has(simulated->plan, "order")) search_hand_written(study, truth, side);
    }
    try_candidate(study, truth, side, setup_of("cpu,profile=portable"));
    try_candidate(study, truth, side, setup_of("cpu"));
    try_candidate(study, truth, side, setup_of("cpu,accumulator=float32"));

    const OutcomeGap error = error_of(truth, &side->outcome);
    if (!side->fits && error.non_finite == 0 && error.largest_ulps <= 0.5 && !is_composite(study))
        try_candidate(study, truth, side, exact_setup);
    drop_empty_likeness(truth, side, &error);
    if (has_gemm) recognise_half_sums(truth, side, &error, simulated);
    recognise_race(truth, side, simulated);
    Label found = {""};
    if (!side->fits)
        label_append(&found, "no known plan gives these bits");
    else
        label_append(&found, "%s%s: %s %" PRId64 " element%s reproduced",
                     tn_plan_has(side->plan, "slices") && !is_composite(study)
                         ? describe_gemm_plan(side->plan).chars
                         : side->setup.words.chars,
                     describe_conv_terms(side->plan).chars, error.count == 1 ? "its" : "all",
                     error.count, error.count == 1 ? "" : "s");
    return found;
}
