/* Sums over dim 0 of the full tensor, and optionally over other dims. */
#pragma once

#include "distributed/job.h"

/* The dims that are summed, which include dim 0. */
typedef struct Summed {
    bool dims[MOST_DIMS];
} Summed;

typedef struct Total {
    tn_tensor *sums; /* in the accumulator's dtype, with the summed dims kept at size 1 */
    double count;    /* the number of terms in each sum */
} Total;

/* These are collective. */
Total total_of(CollectiveJob *job, const tn_tensor *terms, Summed summed);

static inline tn_tensor *mean_of(CollectiveJob *job, Total total) {
    return RUN(job, tn_div, total.sums, scalar(job, total.count));
}

Total squared_deviations(CollectiveJob *job, const tn_tensor *shard, const tn_tensor *mean,
                         Summed summed);

tn_dtype accumulator_of(const CollectiveJob *job, tn_dtype dtype);
