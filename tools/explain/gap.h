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

/* NaN is the same as NaN, and -0 is not 0. */
static inline bool same_value(double x, double y) {
    return x == y ? signbit(x) == signbit(y) : isnan(x) && isnan(y);
}

double ulp_at(double x, const tn_dtype_info *format);

/* The truth, or the infinity that the format would make of it. */
double true_value(const Truth *truth, int output, int64_t i);

bool same_bits(const Outcome *a, const Outcome *b);
Gap gap_between(const Truth *truth, const Outcome *a, const Outcome *b);
static inline Gap error_of(const Truth *truth, const Outcome *outcome) {
    return gap_between(truth, outcome, &truth->outcome);
}

/* The same as a Gap's, and quicker. */
double distance_between(const Truth *truth, const Outcome *a, const Outcome *b);

void map_gap(ErrorMap *map, const Outcome *a, const Outcome *b);
