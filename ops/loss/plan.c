#include "ops/loss/plan.h"

#include "dispatch/planner.h"
#include "dispatch/profile.h"
#include "dispatch/promotion.h"
#include "ops/loss/problem.h"
#include "runtime/plan_layout.h"

#include <math.h>

static const char *const variants[] = {
    [NLL_CPU] = "cpu",
    [NLL_GPU] = "gpu",
    [NLL_GPU_IMAGES] = "gpu_columns",
    [NLL_PORTABLE] = "portable",
};

static const PlanMember members[] = {
    PLAN_NESTED(NllPlan, sums, &sum_plan_layout),
    PLAN_VARIANT(NllPlan, variant),
};

static const PlanLayout layout = {PLAN_MEMBERS(members), PLAN_VARIANTS(variants)};

enum { RULE_FORWARD, RULE_BACKWARD, RULE_SINGLE, RULE_ATOMICS, RULE_LOOSE };

static const FidelityRule rules[] = {
    [RULE_FORWARD] = {"nll_loss", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_BACKWARD] = {"nll_loss's backward op", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED,
                       TN_RESTS_ON_PYTORCH},
    [RULE_SINGLE] = {"nll_loss with no batch dim, on a GPU", TN_IMITATES_NOTHING, TN_ASSUMED,
                     TN_ASSUMED, TN_RESTS_ON_PYTORCH},
    [RULE_ATOMICS] = {"nll_loss over more than two images, or a very large one, which a GPU adds "
                      "up with atomics",
                      TN_IMITATES_NOTHING, TN_APPROXIMATE, TN_APPROXIMATE, TN_RESTS_ON_ATOMICS},
    [RULE_LOOSE] = {"cross_entropy under autocast, and its mean with both weights and smoothing",
                    TN_APPROXIMATE, TN_APPROXIMATE, TN_APPROXIMATE, TN_RESTS_ON_PYTORCH},
};

enum { MOST_THREADS = 1024, SAMPLES_PER_THREAD = 16, POSITIONS_PER_THREAD = 128 };

/* nll_loss_threads takes the power of two that is nearest by its logarithm. */
static Order one_block_order(int64_t samples) {
    const int64_t wanted = clamp_i64(samples / SAMPLES_PER_THREAD, WARP, MOST_THREADS);
    const int64_t threads = INT64_C(1) << lround(log2((double)wanted));
    Order order = strided_order(threads);
    add_stage(&order, MERGE_HALVES, threads, 1);
    return order;
}

static const FidelityRule *plan_for_gpu(NllPlan *plan, const Nll *nll) {
    if (nll->input_rank == 1) return &rules[RULE_SINGLE];
    if (nll->input_rank == 2) {
        plan->sums.order = one_block_order(nll->samples);
        return &rules[RULE_FORWARD];
    }
    const int64_t blocks =
        max_i64(ceil_div(nll->positions, MOST_THREADS) / POSITIONS_PER_THREAD, 1);
    plan->variant = NLL_GPU_IMAGES;
    plan->sums.order = block_order(MOST_THREADS * blocks, 1, MERGE_HALVES);
    /* Two additions to zero give one result in either order. */
    return &rules[blocks == 1 && nll->samples <= 2 ? RULE_FORWARD : RULE_ATOMICS];
}

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    const Nll *nll = problem;
    NllPlan *plan = storage;
    *plan = (NllPlan){serial_sums(target), target->kind == TARGET_CPU ? NLL_CPU : NLL_GPU};
    *rule = &rules[nll->pass == NLL_BACKWARD ? RULE_BACKWARD : RULE_FORWARD];
    if (nll->pass == NLL_TOTAL && target->kind == TARGET_CPU)
        plan->sums = (SumPlan){nll->dtype, {ORDER_CASCADE, .cascade.lanes = 1}, FUSES_NOTHING};
    if (nll->pass == NLL_TOTAL && target->kind == TARGET_GPU) *rule = plan_for_gpu(plan, nll);
    if (nll->is_loose_imitation) *rule = &rules[RULE_LOOSE];
    return TN_OK;
}

static bool plan_portably(void *storage, tn_dtype accumulator, const void *problem) {
    (void)problem;
    *(NllPlan *)storage = (NllPlan){portable_sums(accumulator), NLL_PORTABLE};
    return true;
}

const Planner nll_planner = {&layout, imitate, plan_portably, PLANNER_RULES(rules)};

bool fuses_losses(const Call *call, tn_dtype dtype) {
    return is_native_on_gpu(call) && dtype != TN_FLOAT64;
}

tn_dtype loss_term_dtype(const Call *call, tn_dtype dtype) {
    return call->device.type == TN_DEVICE_EXACT ? TN_FLOAT64 : dtype;
}

/* PyTorch rounds every step to the tensors' dtype. */
tn_dtype loss_step_dtype(const Call *call, tn_dtype dtype) {
    return imitates_cpu(call) || imitates_gpu(call) ? dtype
                                                    : value_type(loss_term_dtype(call, dtype));
}
