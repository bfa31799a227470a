/* PyTorch's kernels are cpu_avg_pool, in ATen's native/cpu/AvgPoolKernel.cpp, and
 * avg_pool2d_out_cuda_frame, in native/cuda/AveragePool2d.cu. */
#include "ops/pool/plan.h"

#include "dispatch/planner.h"
#include "dispatch/promotion.h"
#include "ops/pool/problem.h"
#include "runtime/plan_layout.h"

static const PlanMember members[] = {
    PLAN_NUMBER(PoolPlan, accumulator, FIELD_ACCUMULATOR),
    PLAN_NUMBER(PoolPlan, reciprocal, FIELD_RECIPROCAL),
};

static const PlanLayout layout = {PLAN_MEMBERS(members)};

enum { RULE_AVERAGE, RULE_ADAPTIVE };

static const FidelityRule rules[] = {
    [RULE_AVERAGE] = {"avg_pool2d", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_ADAPTIVE] = {"adaptive_avg_pool2d to more than one pixel, which is otherwise a mean",
                       TN_ASSUMED, TN_ASSUMED, TN_ASSUMED, TN_RESTS_ON_PYTORCH},
};

static const FidelityRule *rule_of(const Pool *pool) {
    /* The rules for averages were shown for the 2-D ops alone. */
    if (pool->spatial_rank != 2 && pool->function != POOL_MAX) return NULL;
    switch (pool->function) {
    case POOL_MAX: return &unrounded_rule;
    case POOL_AVERAGE: return &rules[RULE_AVERAGE];
    case POOL_ADAPTIVE_AVERAGE: return &rules[RULE_ADAPTIVE];
    }
    return NULL;
}

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    const Pool *pool = problem;
    PoolPlan *plan = storage;
    *plan = (PoolPlan){.accumulator = target->accumulator};
    *rule = rule_of(pool);
    if (target->kind == TARGET_NONE) return TN_OK;

    /* adaptive_average_pool_nhwc, in native/cuda/AdaptiveAveragePooling.cu */
    plan->reciprocal = target->kind == TARGET_GPU && pool->function == POOL_ADAPTIVE_AVERAGE &&
                       pool->channels_last;
    plan->accumulator = plan->reciprocal ? pool->dtype : value_type(pool->dtype);
    return TN_OK;
}

static bool plan_portably(void *storage, tn_dtype accumulator, const void *problem) {
    (void)problem;
    *(PoolPlan *)storage = (PoolPlan){accumulator, .is_portable = true};
    return true;
}

const Planner pool_planner = {&layout, imitate, plan_portably, PLANNER_RULES(rules)};
