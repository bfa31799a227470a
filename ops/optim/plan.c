#include "ops/optim/plan.h"

#include "dispatch/planner.h"
#include "dispatch/profile.h"
#include "dispatch/promotion.h"

enum { RULE_SGD, RULE_ADAM, RULE_UNEVEN, RULE_SCALING };

/* The CPU's fused kernels have formulas of their own, which are not modelled. In some branches of
 * the GPU's, nvcc made FMAs for only some of a thread's four elements. */
static const FidelityRule rules[] = {
    [RULE_SGD] = {"fused_sgd", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_ADAM] = {"fused_adam, fused_adamw", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED,
                   TN_RESTS_ON_PYTORCH},
    [RULE_UNEVEN] = {"fused_sgd with maximize or a grad_scale, and fused_adam with weight decay",
                     TN_APPROXIMATE, TN_APPROXIMATE, TN_APPROXIMATE, TN_RESTS_ON_PYTORCH},
    [RULE_SCALING] = {"GradScaler's ops", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED,
                      TN_RESTS_ON_PYTORCH},
};

static tn_status imitate(void *plan, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    (void)plan, (void)target;
    const Step *step = problem;
    switch (step->kind) {
    case STEP_SGD:
        *rule = &rules[step->maximize || step->grad_scale.data ? RULE_UNEVEN : RULE_SGD];
        break;
    case STEP_ADAM: *rule = &rules[step->weight_decay != 0 ? RULE_UNEVEN : RULE_ADAM]; break;
    case STEP_ADAMW: *rule = &rules[RULE_ADAM]; break;
    case STEP_UNSCALE:
    case STEP_UPDATE_SCALE: *rule = &rules[RULE_SCALING]; break;
    }
    return TN_OK;
}

const Planner step_planner = {.imitate = imitate, PLANNER_RULES(rules)};

bool steps_as_gpu(const Call *call) {
    return imitates_gpu(call);
}

tn_dtype bias_correction_dtype(const Call *call, tn_dtype dtype) {
    return imitates_gpu(call) ? value_type(dtype) : TN_FLOAT64;
}

bool takes_norms_in_chunks(const Call *call) {
    return imitates_gpu(call);
}
