#include "ops/sequence/plan.h"

#include "dispatch/planner.h"
#include "ops/sequence/problem.h"
#include "runtime/plan_layout.h"

enum { RULE_ARANGE, RULE_RANDOM, RULE_GPU_DRAW };

static const FidelityRule rules[] = {
    [RULE_ARANGE] = {"arange of floats", TN_ASSUMED, TN_ASSUMED, TN_ASSUMED, TN_RESTS_ON_PYTORCH},
    [RULE_RANDOM] = {"uniform, normal: the same distribution from another generator",
                     TN_APPROXIMATE, TN_APPROXIMATE, TN_APPROXIMATE, TN_RESTS_ON_PYTORCH},
    [RULE_GPU_DRAW] = {"a GPU's own random numbers", .on_sim = TN_VERIFIED,
                       .basis = TN_RESTS_ON_PYTORCH},
};

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    const Sequence *sequence = problem;
    (void)storage, (void)target;
    *rule = sequence->series == SERIES_GPU_DRAW   ? &rules[RULE_GPU_DRAW]
            : sequence->series != SERIES_COUNTING ? &rules[RULE_RANDOM]
            : is_floating(sequence->dtype)        ? &rules[RULE_ARANGE]
                                                  : &unrounded_rule;
    return TN_OK;
}

const Planner sequence_planner = {.imitate = imitate, PLANNER_RULES(rules)};

static const PlanMember linspace_members[] = {
    PLAN_NUMBER(LinspacePlan, accumulator, FIELD_ACCUMULATOR)};

static const PlanLayout linspace_layout = {PLAN_MEMBERS(linspace_members)};

static const FidelityRule linspace_rules[] = {
    {"linspace", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}};

/* linspace_kernel, in ATen's native/cpu/RangeFactoriesKernel.cpp, and linspace_cuda_out, in
 * native/cuda/RangeFactories.cu, differ only for integers. */
static tn_status imitate_linspace(void *storage, const FidelityRule **rule,
                                  const EmulationTarget *target, const void *problem) {
    const tn_dtype dtype = ((const Linspace *)problem)->dtype,
                   for_integers = target->kind == TARGET_GPU ? TN_FLOAT32 : TN_FLOAT64;
    *(LinspacePlan *)storage = (LinspacePlan){is_floating(dtype) ? dtype : for_integers};
    *rule = linspace_rules;
    return TN_OK;
}

static bool plan_linspace_portably(void *storage, tn_dtype accumulator, const void *problem) {
    (void)storage, (void)accumulator, (void)problem;
    return false;
}

const Planner linspace_planner = {&linspace_layout, imitate_linspace, plan_linspace_portably,
                                  PLANNER_RULES(linspace_rules)};
