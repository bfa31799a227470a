#include "dispatch/planner.h"
#include "ops/sequence/problem.h"

/* Sequences are computed as they always are, and only labelled. */
tn_status plan_sequence(Plan *plan, Claim *claim, const Original *original, const void *problem) {
    const Sequence *sequence = problem;
    (void)plan, (void)original;
    *claim = sequence->series != SERIES_COUNTING ? CLAIM_RANDOM
             : is_floating(sequence->dtype)      ? CLAIM_ARANGE
                                                 : CLAIM_UNROUNDED;
    return TN_OK;
}
