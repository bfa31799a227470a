#include "ops/attention/blocks_plan.h"

#include "dispatch/profile.h"
#include "ops/gemm/plan.h"

/* A GPU needs larger blocks than a CPU to keep busy. */
static int64_t queries_in_block(const Call *call, const Shape *scores, int64_t multiple) {
    const int64_t scores_per_block = call->device.type == TN_DEVICE_CUDA ? 1 << 27 : 1 << 21;
    const int64_t per_query =
        shape_span(scores, 0, scores->rank - 2) * scores->sizes[scores->rank - 1];
    return round_up(ceil_div(scores_per_block, max_i64(per_query, 1)), multiple);
}

/* In other profiles the order of a matmul's sums may depend on its number of rows. */
int64_t queries_at_once(const Call *call, const Shape *scores) {
    enum { FEWEST_QUERIES = 64 };
    const bool ignores_rows = is_reproducible(call) || call->device.type == TN_DEVICE_EXACT;
    return ignores_rows ? queries_in_block(call, scores, FEWEST_QUERIES) : INT64_MAX;
}

/* The keys' and the values' gradients are sums over the queries, which blocks cut into parts. A
 * portable matmul adds up parts of CHAIN terms in the same way. `exact`, an imitation and a
 * caller's plan all need the sums whole. */
int64_t queries_at_once_backward(const Call *call, const Shape *scores) {
    if (call->context->plan || call->device.type == TN_DEVICE_EXACT || imitates_cpu(call) ||
        imitates_gpu(call))
        return INT64_MAX;
    return is_reproducible(call) ? CHAIN : queries_in_block(call, scores, CHAIN);
}
