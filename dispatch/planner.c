/* What the planners of several families share. */
#include "dispatch/planner.h"

const FidelityRule unrounded_rule = {
    "copies, indexing, comparisons, extremes, and work on integers", TN_VERIFIED, TN_VERIFIED,
    TN_VERIFIED, TN_RESTS_ON_DEFINITION};

SumPlan serial_sums(const EmulationTarget *target) {
    return (SumPlan){target->accumulator, serial_order(), FUSES_ALL};
}

SumPlan portable_sums(tn_dtype accumulator) {
    return (SumPlan){accumulator, {.kind = ORDER_PAIRWISE}, FUSES_ALL};
}

MathLibrary math_library_of(const EmulationTarget *target) {
    return target->kind == TARGET_GPU ? MATH_CUDA : MATH_SLEEF;
}

int64_t thread_piece(const EmulationTarget *target, int64_t count, int64_t grain) {
    const int64_t threads = min_i64(target->threads, ceil_div(count, grain));
    return threads > 1 ? ceil_div(count, threads) : 0;
}

Order lane_order(int lanes, tn_dtype dtype, int64_t count) {
    Order order = strided_order(count < lanes ? 1 : lanes);
    add_stage(&order, dtype == TN_FLOAT64 ? MERGE_IN_TURN : MERGE_HALVES, order.tree.slots, 1);
    return order;
}

Order block_order(int64_t width, int height, Merge merge) {
    Order order = strided_order(width);
    order.tree.row_groups.count = height;
    add_stage(&order, merge, WARP, 1);
    if (width * height > WARP) add_stage(&order, merge, WARP, 1);
    return order;
}
