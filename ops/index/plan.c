/* PyTorch chooses among its kernels in ATen's native/TensorAdvancedIndexing.cpp. Those for the CPU
 * are serial for each element: see native/cpu/ScatterGatherKernel.cpp and IndexKernel.cpp. */
#include "ops/index/plan.h"

#include "dispatch/planner.h"
#include "dispatch/promotion.h"
#include "ops/index/problem.h"
#include "runtime/plan_layout.h"

static const PlanMember members[] = {
    PLAN_NUMBER(ScatterPlan, accumulator, FIELD_ACCUMULATOR),
    PLAN_NUMBER(ScatterPlan, grouping, FIELD_GROUPING),
    PLAN_NUMBER(ScatterPlan, fma, FIELD_FMA),
};

static const PlanLayout layout = {PLAN_MEMBERS(members)};

enum {
    RULE_CPU,
    RULE_EMBEDDING,
    RULE_SORTED,
    RULE_UNCONTENDED,
    RULE_RACING,
    RULE_UNCONFIRMED,
    RULE_REPEATABLE_REFLECTION,
};

static const FidelityRule rules[] = {
    [RULE_CPU] =
        {"scatter_add, index_add, index_put, and the gradients of embedding and pad, on a CPU",
         .on_cpu = TN_VERIFIED, .basis = TN_RESTS_ON_PYTORCH},
    [RULE_EMBEDDING] = {"embedding's gradient on a GPU", TN_IMITATES_NOTHING, TN_VERIFIED,
                        TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_SORTED] = {"accumulating index_put on a GPU, and deterministic scatter_add and index_add",
                     TN_IMITATES_NOTHING, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_UNCONTENDED] = {"scattering with atomics, where their order cannot matter", TN_VERIFIED,
                          TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_RACING] = {"scattering with atomics, where their order can matter", TN_APPROXIMATE,
                     TN_APPROXIMATE, TN_APPROXIMATE, TN_RESTS_ON_ATOMICS},
    [RULE_UNCONFIRMED] = {"scattered extremes and 16-bit means; on a CPU, scaled 16-bit terms and "
                          "index_put with permuted operands",
                          TN_ASSUMED, TN_ASSUMED, TN_ASSUMED, TN_RESTS_ON_PYTORCH},
    [RULE_REPEATABLE_REFLECTION] = {"the deterministic gradient of 2-D reflection on a GPU",
                                    TN_IMITATES_NOTHING, TN_APPROXIMATE, TN_APPROXIMATE,
                                    TN_RESTS_ON_PYTORCH},
};

const FidelityRule *const uncontended_rule = &rules[RULE_UNCONTENDED];

static int64_t source_elements(const Scatter *scatter) {
    return scatter->outer * scatter->count * scatter->inner;
}

/* The first two terms commute if they land on a zero, or on a product's one. */
static const FidelityRule *plan_race(ScatterPlan *plan, const Scatter *scatter) {
    const bool starts_empty = !scatter->input || scatter->excludes_input;
    plan->grouping = GROUPING_REVERSED;
    plan->harmless_terms = scatter->op != SCATTER_ASSIGN && starts_empty ? 2 : 1;
    return &rules[RULE_RACING];
}

static const FidelityRule *plan_assignment(ScatterPlan *plan, const EmulationTarget *target,
                                           const Scatter *scatter) {
    enum { INDEX_GRAIN = 3000 }; /* of cpu_index_kernel, in native/cpu/IndexKernelUtils.h */
    const bool is_cpu_put = target->kind == TARGET_CPU && scatter->traits.caller != CALLER_SCATTER;
    const bool is_parallel =
        target->kind == TARGET_GPU ||
        (is_cpu_put && target->threads > 1 && source_elements(scatter) >= INDEX_GRAIN);
    if (scatter->traits.has_one_value) return &unrounded_rule;
    if (is_parallel && target->settings->atomics) return plan_race(plan, scatter);
    return is_cpu_put && scatter->traits.may_be_reordered ? &rules[RULE_UNCONFIRMED]
                                                          : &unrounded_rule;
}

static const FidelityRule *plan_for_cpu(ScatterPlan *plan, const EmulationTarget *target,
                                        const Scatter *scatter) {
    enum { ADD_GROUP = 32 }; /* two vectors of 16-bit elements */
    const ScatterTraits *traits = &scatter->traits;
    const bool is_scatter = traits->caller == CALLER_SCATTER || traits->could_be_scatter;
    plan->accumulator = is_scatter ? value_type(scatter->dtype) : scatter->dtype;
    plan->rounds_scale = true;
    if (traits->is_vector) plan->fma = FUSES_NOTHING;
    if (traits->caller == CALLER_INDEX_PUT && scatter->dtype == TN_FLOAT32 && target->threads > 1 &&
        source_elements(scatter) >= CPU_GRAIN && target->settings->atomics)
        return plan_race(plan, scatter);
    /* Scaled slices go through add_kernel. Its tails are modelled only for dense operands. */
    const bool has_tails = (scatter->scale != 1 || scatter->scales_by_frequency) &&
                           is_16_bit_float(scatter->dtype) && !traits->is_vector;
    if (has_tails) plan->tail = scatter->inner % ADD_GROUP;
    return &rules[has_tails || traits->may_be_reordered ? RULE_UNCONFIRMED : RULE_CPU];
}

/* embedding_backward_cuda_kernel adds its partial sums atomically if it would otherwise leave SMs
 * idle. */
static bool embedding_uses_atomics(const EmulationTarget *target, const Scatter *scatter) {
    enum { MOST_THREADS = 1024, BLOCKS_PER_SM = 4, PARTIAL_SUMS_PER_BLOCK = 4 };
    const int64_t rows = min_i64(scatter->count, scatter->size);
    const int64_t threads = round_up(scatter->inner, WARP);
    const int64_t blocks = ceil_div(rows * threads, min_i64(threads, MOST_THREADS));
    return target->settings->atomics && blocks < BLOCKS_PER_SM * (int64_t)target->gpu->processors &&
           scatter->count / GROUPING_TEN + rows > PARTIAL_SUMS_PER_BLOCK * blocks;
}

static const FidelityRule *plan_gpu_embedding(ScatterPlan *plan, const EmulationTarget *target,
                                              const Scatter *scatter) {
    enum { MOST_UNSORTED = 3072 };
    const bool sorts = scatter->count > MOST_UNSORTED || scatter->scales_by_frequency;
    plan->grouping = sorts ? GROUPING_TENS : GROUPING_WINDOWS;
    plan->accumulator = sorts ? value_type(scatter->dtype) : scatter->dtype;
    if (!sorts || !embedding_uses_atomics(target, scatter)) return &rules[RULE_EMBEDDING];
    plan->flushes = plan->accumulator == TN_FLOAT32;
    plan->harmless_terms = 2 * (int64_t)GROUPING_TEN;
    return &rules[RULE_RACING];
}

/* index_put_with_sort_kernel, in native/cuda/Indexing.cu */
static const FidelityRule *plan_gpu_sort(ScatterPlan *plan, const Scatter *scatter) {
    const int64_t slice = scatter->traits.slice;
    plan->grouping = slice == 1 ? GROUPING_WARP : slice <= WARP ? GROUPING_APART : GROUPING_SERIAL;
    plan->accumulator = slice <= WARP ? value_type(scatter->dtype) : scatter->dtype;
    return &rules[RULE_SORTED];
}

static const FidelityRule *plan_for_gpu(ScatterPlan *plan, const EmulationTarget *target,
                                        const Scatter *scatter) {
    enum { MOST_SLICES_PER_THREAD = 16 }; /* of indexFuncSmallIndex, in native/cuda/Indexing.cu */
    const ScatterTraits *traits = &scatter->traits;
    if (traits->caller == CALLER_EMBEDDING) return plan_gpu_embedding(plan, target, scatter);
    const bool adds = scatter->op != SCATTER_PRODUCT, is_deterministic = !target->settings->atomics;
    const bool can_sort = adds && traits->caller != CALLER_PADDING && !traits->has_one_value;
    plan->fma = FUSES_NOTHING;
    if (traits->caller == CALLER_INDEX_PUT || (is_deterministic && can_sort))
        return plan_gpu_sort(plan, scatter);

    plan->accumulator = scatter->dtype;
    if (is_deterministic && traits->reflects_two_dims) return &rules[RULE_REPEATABLE_REFLECTION];
    plan->rounds_scale = true;
    plan->flushes = adds && scatter->dtype == TN_FLOAT32;
    plan->adds_in_pairs = adds && is_16_bit_float(scatter->dtype);
    const bool has_one_thread =
        traits->caller == CALLER_INDEX_ADD && scatter->count <= MOST_SLICES_PER_THREAD;
    if (!has_one_thread && !traits->has_one_value) return plan_race(plan, scatter);
    plan->harmless_terms = scatter->count;
    return &rules[RULE_RACING];
}

static const FidelityRule *plan_imitation(ScatterPlan *plan, const EmulationTarget *target,
                                          const Scatter *scatter) {
    if (scatter->op == SCATTER_ASSIGN) return plan_assignment(plan, target, scatter);
    /* Kernels differ only in which of two zeros they keep. */
    if (scatter->op == SCATTER_MAX || scatter->op == SCATTER_MIN) return &rules[RULE_UNCONFIRMED];
    plan->rounds_mean = true;
    const FidelityRule *rule =
        (target->kind == TARGET_CPU ? plan_for_cpu : plan_for_gpu)(plan, target, scatter);
    /* PyTorch counts a mean's terms in the tensors' dtype, where the count can stall. */
    const bool may_miscount = scatter->op == SCATTER_MEAN && is_16_bit_float(scatter->dtype);
    return may_miscount && rule != &rules[RULE_RACING] ? &rules[RULE_UNCONFIRMED] : rule;
}

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    ScatterPlan *plan = storage;
    *plan = (ScatterPlan){target->accumulator, GROUPING_SERIAL, .fma = FUSES_ALL};
    if (target->kind != TARGET_NONE) *rule = plan_imitation(plan, target, problem);
    return TN_OK;
}

static bool plan_portably(void *storage, tn_dtype accumulator, const void *problem) {
    *(ScatterPlan *)storage =
        (ScatterPlan){accumulator, GROUPING_SERIAL, FUSES_ALL, .is_portable = true};
    return ((const Scatter *)problem)->op != SCATTER_ASSIGN;
}

const Planner scatter_planner = {&layout, imitate, plan_portably, PLANNER_RULES(rules)};

/* PyTorch's CPU gathers the wrong rows by an expanded int32 index. That is not modelled. */
static tn_status imitate_lookup(void *plan, const FidelityRule **rule,
                                const EmulationTarget *target, const void *problem) {
    (void)plan;
    const Lookup *lookup = problem;
    const bool is_misread = lookup->result == LOOKUP_ELEMENTS && lookup->was_expanded_int32;
    if (target->kind != TARGET_CPU || !is_misread) *rule = &unrounded_rule;
    return TN_OK;
}

const Planner lookup_planner = {.imitate = imitate_lookup, .plans_integers = true};
