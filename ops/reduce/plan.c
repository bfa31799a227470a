#include "ops/reduce/plan.h"

#include "dispatch/profile.h"
#include "dispatch/promotion.h"
#include "ops/reduce/orders.h"
#include "runtime/plan_layout.h"

static const char *const variants[] = {
    [REDUCE_CPU] = "cpu",
    [REDUCE_CPU_TWO_PASS] = "cpu_two_pass",
    [REDUCE_GPU] = "gpu",
    [REDUCE_PORTABLE] = "portable",
};

static const PlanMember members[] = {
    PLAN_NESTED(ReducePlan, sums, &sum_plan_layout),
    PLAN_MEAN_ORDER(ReducePlan, mean_order),
    PLAN_VARIANT(ReducePlan, variant),
    PLAN_NUMBER(ReducePlan, math_function, FIELD_MATH_FUNCTION),
    PLAN_NUMBER(ReducePlan, reciprocal, FIELD_RECIPROCAL),
};

static const PlanLayout plan_layout = {PLAN_MEMBERS(members), PLAN_VARIANTS(variants)};

enum {
    RULE_SUM,
    RULE_VARIANCE,
    RULE_NORM,
    RULE_FOREACH,
    RULE_DISTANCE,
    RULE_OTHER_DISTANCE,
    RULE_OTHER
};

static const FidelityRule rules[] = {
    [RULE_SUM] = {"sum, mean", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_VARIANCE] = {"var, std", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_NORM] = {"vector_norm of order 0, 1 or 2", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED,
                   TN_RESTS_ON_PYTORCH},
    [RULE_DISTANCE] = {"cdist without a matmul, for a p of 0, 1 or 2", TN_VERIFIED, TN_VERIFIED,
                       TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_OTHER_DISTANCE] = {"cdist for any other p, and cdist's backward op", TN_APPROXIMATE,
                             TN_APPROXIMATE, TN_APPROXIMATE, TN_RESTS_ON_PYTORCH},
    [RULE_FOREACH] = {"foreach_norm of order 1 or 2, on a GPU", TN_IMITATES_NOTHING, TN_VERIFIED,
                      TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_OTHER] = {"prod, other norms, reductions of an expanded tensor; on a GPU, those of 2 GiB "
                    "or more, or to float64 from another dtype",
                    TN_ASSUMED, TN_ASSUMED, TN_ASSUMED, TN_RESTS_ON_PYTORCH},
};

static const FidelityRule *rule_of(const Formula *formula) {
    switch (formula->reduce_op) {
    case REDUCE_MAX:
    case REDUCE_MIN:
    case REDUCE_ARGMAX: return &unrounded_rule;
    case REDUCE_MOMENTS: return &rules[RULE_VARIANCE];
    case REDUCE_PRODUCT: return &rules[RULE_OTHER];
    case REDUCE_SUM:
        if (formula->term == TERM_ITSELF) return &rules[RULE_SUM];
        return &rules[formula->term == TERM_POWER ? RULE_OTHER : RULE_NORM];
    case REDUCE_SUM_PAIR: break; /* only native kernels make these, for their own use */
    }
    return NULL;
}

static void plan_for_gpu(ReducePlan *plan, const Formula *formula, const ReductionLayout *layout,
                         const tn_device_info *gpu) {
    plan->reciprocal = formula->is_mean;
    plan->sums.order = plan->mean_order =
        formula->reduce_op == REDUCE_MOMENTS ? gpu_moments_order(layout, gpu)
        : is_plain_sum(formula)              ? gpu_sum_order(layout, gpu)
                                             : gpu_reduction_order(layout, gpu, 4, 4);
}

static Order lane_norm_order(tn_dtype dtype) {
    const int lanes = cpu_lanes(dtype);
    Order order = strided_order(lanes);
    order.tree.edges = EDGES_TAIL_LAST;
    order.tree.pack = is_16_bit_float(dtype) ? 2 * lanes : lanes;
    order.tree.unfused_group = 4;
    add_stage(&order, MERGE_IN_TURN, lanes, 1);
    return order;
}

static void plan_for_cpu(ReducePlan *plan, const Formula *formula, ReductionLayout layout,
                         const EmulationTarget *target) {
    plan->sums.accumulator =
        (formula->reduce_op == REDUCE_PRODUCT ? layout.dtype : value_type(layout.dtype));
    plan->sums.fma = FUSES_NOTHING;
    if (is_plain_sum(formula)) {
        if (is_16_bit_float(layout.dtype) && (formula->is_mean || layout.reduced_rank > 1))
            layout = converted(layout, TN_FLOAT32);
        plan->sums.order = cpu_sum_order(&layout, target);
    } else if (formula->term == TERM_SQUARE && layout.reduced_rank == 1 &&
               layout.dims[0].stride == 1 && layout.dtype != TN_FLOAT16) {
        plan->sums.order = lane_norm_order(layout.dtype);
        plan->sums.fma = FUSES_SUMS;
    } else if (layout.outputs == 1) {
        plan->sums.order.piece = thread_piece(target, layout.per_output, CPU_GRAIN);
    }
    if (formula->reduce_op != REDUCE_MOMENTS) return;

    plan->sums.accumulator = TN_FLOAT64;
    plan->mean_order = cpu_sum_order(&layout, target);
    if (layout.outputs == 1 && !is_16_bit_float(layout.dtype)) plan->variant = REDUCE_CPU_TWO_PASS;
}

/* PyTorch's GPU cuts tensors that 32-bit offsets do not span into parts, which is not modelled. */
static bool is_huge(const ReductionLayout *layout) {
    int64_t reach = 0;
    for (int d = 0; d < layout->rank; d++)
        reach += (layout->dims[d].size - 1) * layout->dims[d].stride;
    return reach * dtype_size(layout->dtype) >= INT32_MAX;
}

/* cdist_kernel_cuda_impl, in ATen's native/cuda/DistanceKernel.cu; run_parallel_cdist, in
 * native/cpu/DistanceOpsKernel.cpp */
static const FidelityRule *plan_distance(ReducePlan *plan, const Formula *formula,
                                         const EmulationTarget *target, tn_dtype dtype) {
    const bool is_modelled = formula->reduce_op == REDUCE_SUM && formula->term != TERM_ITSELF &&
                             formula->term != TERM_POWER;
    if (target->kind != TARGET_NONE) plan->sums.accumulator = dtype;
    if (target->kind == TARGET_GPU) plan->sums.order = block_order(256, 1, MERGE_HALVES);
    if (target->kind == TARGET_CPU) { /* it squares 16 bytes at a time, and fuses the rest */
        Tree *tree = &plan->sums.order.tree;
        tree->edges = EDGES_TAIL_LAST;
        tree->pack = tree->unfused_group = cpu_lanes(dtype) / 2;
    }
    return &rules[is_modelled ? RULE_DISTANCE : RULE_OTHER_DISTANCE];
}

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    const Reduction *reduction = problem;
    const Formula *formula = &reduction->formula;
    const tn_dtype result = reduction->kept.operands[0].dtype;
    ReducePlan *plan = storage;
    *plan = (ReducePlan){serial_sums(target), serial_order(),
                         target->kind == TARGET_CPU ? REDUCE_CPU : REDUCE_GPU,
                         math_library_of(target), false};
    if (formula->is_distance) {
        *rule = plan_distance(plan, formula, target, result);
        return TN_OK;
    }
    *rule = reduction->reduced.count == 0 ? &unrounded_rule : rule_of(formula);
    if (*rule == &unrounded_rule || target->kind == TARGET_NONE) return TN_OK;

    ReductionLayout layout = layout_of(reduction);
    if (formula->is_foreach) {
        plan->sums.order = plan->mean_order = gpu_foreach_order(&layout);
        *rule = &rules[RULE_FOREACH];
        return TN_OK;
    }
    if (is_expanded(&layout)) *rule = &rules[RULE_OTHER];
    const bool reads_directly = layout.dtype == result ||
                                (target->kind == TARGET_GPU && result == TN_FLOAT32) ||
                                (layout.dtype == TN_FLOAT32 && is_16_bit_float(result));
    if (!reads_directly) layout = converted(layout, result);
    if (target->kind == TARGET_CPU) {
        plan_for_cpu(plan, formula, layout, target);
        return TN_OK;
    }
    plan_for_gpu(plan, formula, &layout, target->gpu);
    if (!reads_directly || is_huge(&layout)) *rule = &rules[RULE_OTHER];
    return TN_OK;
}

static bool plan_portably(void *storage, tn_dtype accumulator, const void *problem) {
    const Reduction *reduction = problem;
    const SumPlan sums = portable_sums(accumulator);
    *(ReducePlan *)storage = (ReducePlan){sums, sums.order, REDUCE_PORTABLE, MATH_PORTABLE, false};
    return is_floating(reduction->kept.operands[0].dtype);
}

const Planner reduce_planner = {&plan_layout, imitate, plan_portably, PLANNER_RULES(rules)};

/* PyTorch's CPU takes some 16-bit totals in float32. */
tn_dtype reduced_element_dtype(const Call *call, const Formula *formula, tn_dtype output_dtype,
                               bool dims_are_apart) {
    const bool stays_wide = imitates_cpu(call) && is_16_bit_float(output_dtype) &&
                            is_plain_sum(formula) && (formula->is_mean || dims_are_apart);
    return stays_wide ? TN_FLOAT32 : output_dtype;
}

bool reduces_in_index_order(const Call *call) {
    return is_reproducible(call);
}

/* PyTorch does so, but the portable profile has one formula for every length. */
bool takes_magnitude_as_norm(const Call *call) {
    return !is_reproducible(call);
}
