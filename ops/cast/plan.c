#include "ops/cast/plan.h"

#include "dispatch/planner.h"
#include "ops/pointwise/plan.h"
#include "runtime/plan_layout.h"

static const char *const variants[] = {
    [POINTWISE_CPU] = "cpu",
    [POINTWISE_GPU] = "gpu",
    [POINTWISE_PORTABLE] = "portable",
};

static const PlanMember members[] = {
    PLAN_VARIANT(PointwisePlan, variant),
    PLAN_NUMBER(PointwisePlan, cast, FIELD_CAST),
};

static const PlanLayout layout = {PLAN_MEMBERS(members), PLAN_VARIANTS(variants)};

enum { RULE_CONVERSION, RULE_TO_UINT32 };

/* Out of uint32's range, the vector loop of PyTorch's CPU kernel disagrees with its scalar tail. */
static const FidelityRule rules[] = {
    [RULE_CONVERSION] =
        {"conversions from and to storage-only dtypes; of int32 and int64 to bfloat16", TN_VERIFIED,
         TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_TO_UINT32] = {"conversions of floats to uint32", TN_ASSUMED, TN_VERIFIED, TN_VERIFIED,
                        TN_RESTS_ON_PYTORCH},
};

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    const Conversion *conversion = problem;
    *(PointwisePlan *)storage =
        (PointwisePlan){.variant = target->kind == TARGET_CPU ? POINTWISE_CPU : POINTWISE_GPU,
                        .cast = target->kind == TARGET_GPU   ? CAST_CUDA
                                : target->kind == TARGET_CPU ? CAST_X86
                                                             : CAST_SATURATING};
    const bool is_to_uint32 = conversion->loop.operands[0].dtype == TN_UINT32;
    *rule = &rules[is_to_uint32 ? RULE_TO_UINT32 : RULE_CONVERSION];
    return TN_OK;
}

/* Only a NaN can differ between devices. */
static bool plan_portably(void *storage, tn_dtype accumulator, const void *problem) {
    (void)accumulator;
    *(PointwisePlan *)storage = (PointwisePlan){.variant = POINTWISE_PORTABLE};
    const Operand *operands = ((const Conversion *)problem)->loop.operands;
    return is_float8(operands[0].dtype) ||
           (is_floating(operands[0].dtype) && is_floating(operands[1].dtype));
}

const Planner cast_planner = {&layout, imitate, plan_portably, PLANNER_RULES(rules)};
