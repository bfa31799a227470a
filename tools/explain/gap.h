/* Measures of the distance between outcomes. Outputs that either lacks are left out. */
#pragma once

#include "tools/explain/outcome.h"

/* The exact result, and what its values are measured in. */
typedef struct Truth {
    Outcome outcome;
    const tn_dtype_info *formats[MOST_OUTPUTS]; /* of the op's own results */
    double scales[MOST_OUTPUTS];                /* the largest finite magnitude, or 1 */
} Truth;

Truth find_truth(Study *study, const Outcome *model);

bool same_bits(const Outcome *a, const Outcome *b);
OutcomeGap gap_between(const Truth *truth, const Outcome *a, const Outcome *b);
static inline OutcomeGap error_of(const Truth *truth, const Outcome *outcome) {
    return gap_between(truth, outcome, &truth->outcome);
}

/* Only the gap's distance, which is quicker to find. */
double distance_between(const Truth *truth, const Outcome *a, const Outcome *b);

void map_gap(ErrorMap *map, const Outcome *a, const Outcome *b);
