#include "ops/sort/plan.h"

#include "dispatch/planner.h"
#include "ops/sort/problem.h"
#include "runtime/plan_layout.h"

static const PlanMember members[] = {PLAN_NUMBER(SortPlan, ties, FIELD_TIES)};

static const PlanLayout layout = {PLAN_MEMBERS(members)};

enum { RULE_SORT, RULE_TOP_K, RULE_ONE_RANK };

static const FidelityRule rules[] = {
    [RULE_SORT] = {"sort, argsort", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_TOP_K] = {"topk", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_ONE_RANK] = {"kthvalue and median_dim, where a GPU's threads race to write an index",
                       TN_VERIFIED, TN_APPROXIMATE, TN_APPROXIMATE, TN_RESTS_ON_PYTORCH},
};

static const FidelityRule *rule_for(const Sort *sort) {
    if (!sort->indices) return &unrounded_rule;
    if (wants_one_rank(sort)) return &rules[RULE_ONE_RANK];
    return &rules[sort->kind == SORT_ALL ? RULE_SORT : RULE_TOP_K];
}

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    static const Ties ties[] = {
        [TARGET_NONE] = TIES_STABLE, [TARGET_CPU] = TIES_CPU, [TARGET_GPU] = TIES_GPU};
    *(SortPlan *)storage = (SortPlan){ties[target->kind]};
    *rule = rule_for(problem);
    return TN_OK;
}

/* The native kernels are stable, and so portable. */
const Planner sort_planner = {&layout, imitate, PLANNER_RULES(rules), .plans_integers = true};
