#include "dispatch/planner.h"
#include "dispatch/promotion.h"
#include "ops/pool/problem.h"

tn_status plan_pool(Plan *plan, Claim *claim, const Original *original, const void *problem) {
    const Pool *pool = problem;
    *claim = pool->function == POOL_MAX       ? CLAIM_UNROUNDED
             : pool->function == POOL_AVERAGE ? CLAIM_POOL
                                              : CLAIM_ADAPTIVE_POOL;
    if (original->side == SIDE_NONE) return TN_OK;

    plan->reciprocal = original->side == SIDE_GPU && pool->function == POOL_ADAPTIVE_AVERAGE &&
                       pool->channels_last;
    plan->accumulator = (int)(plan->reciprocal ? pool->dtype : value_type(pool->dtype));
    return TN_OK;
}
