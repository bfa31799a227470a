#include "dispatch/planner.h"
#include "ops/scan/problem.h"

enum { FEWEST_DOUBLINGS = 4, MOST_DOUBLINGS = 9 };

/* A block of 512 threads takes the matrix's proportions, and a thread takes two elements. */
static int64_t gpu_chunk(const Scan *scan) {
    const int lean = MOST_DOUBLINGS + ceil_log2(scan->length) - ceil_log2(scan->outer);
    /* PyTorch computes this unsigned, so very tall matrices wrap round to the widest blocks. */
    return INT64_C(2) << (lean < 0 ? MOST_DOUBLINGS
                                   : clamp_i64(lean / 2, FEWEST_DOUBLINGS, MOST_DOUBLINGS));
}

tn_status plan_scan(Plan *plan, Claim *claim, const Original *original, const void *problem) {
    const Scan *scan = problem;
    *claim = CLAIM_CUMSUM;
    if (original->side != SIDE_GPU) return TN_OK;
    plan->accumulator = (int)scan->output_dtype;
    if (scan->outer * scan->inner == 1) *claim = CLAIM_FLAT_CUMSUM;
    if (scan->is_last_dim || *claim == CLAIM_FLAT_CUMSUM)
        plan->order = (Order){ORDER_CHUNKS, .chunk = gpu_chunk(scan)};
    return TN_OK;
}
