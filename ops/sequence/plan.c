#include "ops/sequence/plan.h"

#include "dispatch/planner.h"
#include "ops/sequence/problem.h"

enum { RULE_ARANGE, RULE_RANDOM };

static const FidelityRule rules[] = {
    [RULE_ARANGE] = {"arange of floats", TN_ASSUMED, TN_ASSUMED, TN_ASSUMED, TN_RESTS_ON_PYTORCH},
    [RULE_RANDOM] = {"uniform, normal: the same distribution from another generator",
                     TN_APPROXIMATE, TN_APPROXIMATE, TN_APPROXIMATE, TN_RESTS_ON_PYTORCH},
};

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    const Sequence *sequence = problem;
    (void)storage, (void)target;
    *rule = sequence->series != SERIES_COUNTING ? &rules[RULE_RANDOM]
            : is_floating(sequence->dtype)      ? &rules[RULE_ARANGE]
                                                : &unrounded_rule;
    return TN_OK;
}

const Planner sequence_planner = {.imitate = imitate, PLANNER_RULES(rules)};
