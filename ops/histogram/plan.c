#include "ops/histogram/plan.h"

#include "dispatch/planner.h"
#include "ops/histogram/problem.h"

enum { RULE_HISTC, RULE_NARROW };

static const FidelityRule rules[] = {
    [RULE_HISTC] = {"histc", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_NARROW] = {"histc in 16 bits, or of over 2^24 floats, where PyTorch's counts may stall",
                     TN_APPROXIMATE, TN_APPROXIMATE, TN_APPROXIMATE, TN_RESTS_ON_PYTORCH},
};

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    const Histogram *histogram = problem;
    (void)storage, (void)target;
    const bool counts_exactly = histogram->dtype == TN_FLOAT64 ||
                                (histogram->dtype == TN_FLOAT32 && histogram->count <= 1 << 24);
    *rule = &rules[counts_exactly ? RULE_HISTC : RULE_NARROW];
    return TN_OK;
}

const Planner histogram_planner = {.imitate = imitate, PLANNER_RULES(rules)};
