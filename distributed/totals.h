/* Sums over the whole's rows, and perhaps over other dims. */
#pragma once

#include "distributed/job.h"

/* The dims that are summed, 0 among them. */
typedef struct Summed {
    bool dims[MOST_DIMS];
} Summed;

typedef struct Total {
    tn_tensor *sums; /* in the accumulator's dtype, with the summed dims kept at size 1 */
    double count;    /* of the terms in each */
} Total;

/* These are collective. */
Total total_of(Job *job, const tn_tensor *terms, Summed summed);

static inline tn_tensor *mean_of(Job *job, Total total) {
    return RUN(job, tn_div, total.sums, scalar(job, total.count));
}

Total squared_deviations(Job *job, const tn_tensor *shard, const tn_tensor *mean, Summed summed);

tn_dtype accumulator_of(const Job *job, tn_dtype dtype);
