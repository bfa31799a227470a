#include "ops/batch_norm/orders.h"

#include "dispatch/promotion.h"

enum { BLOCK = 512 };

bool gpu_takes_columns(const BatchNorm *norm) {
    return !norm->scattered && (norm->channels_are_adjacent || norm->outer != norm->batch);
}

/* Each channel has one block, whose rows of threads take turns at the samples. */
Order gpu_plane_order(const BatchNorm *norm, Merge merge) {
    const int64_t plane = norm->outer * norm->inner / norm->batch;
    const int width = (int)clamp_i64(power_of_two_above(plane), WARP, BLOCK);
    Order order = block_order(width, BLOCK / width, merge);
    order.row = plane;
    return order;
}

Order gpu_channels_last_order(const BatchNorm *norm) {
    enum { PER_THREAD = 16, DEPTH = 4, FEWEST_BLOCKS = 8, MOST_BLOCKS = 128 };
    const int64_t count = norm->outer * norm->inner;
    const int64_t height = min_i64(power_of_two_below(ceil_div(count, PER_THREAD)),
                                   BLOCK / min_i64(power_of_two_below(norm->channels), WARP));
    const int64_t wanted = min_i64(ceil_div(count, PER_THREAD * height), MOST_BLOCKS);
    const int64_t blocks = wanted < FEWEST_BLOCKS ? 1 : wanted;
    Order order = strided_order(DEPTH * height * blocks);
    add_stage(&order, MERGE_IN_TURN, DEPTH, height * blocks);
    add_stage(&order, MERGE_HALVES, height, 1);
    if (blocks == 1) return order;
    add_stage(&order, MERGE_ONTO_EMPTY, ceil_div(blocks, height), height);
    add_stage(&order, MERGE_HALVES, height, 1);
    return order;
}

/* Each thread adds its rows in the elements' own precision. */
SumPlan cpu_channels_last_sums(const BatchNorm *norm, const EmulationTarget *target) {
    SumPlan sums = {value_type(norm->dtype), serial_order(), FUSES_ALL};
    sums.order.piece = thread_piece(target, norm->outer, 1);
    sums.order.join = is_16_bit_float(norm->dtype) ? JOIN_IN_TURN : JOIN_IN_DOUBLE;
    return sums;
}

/* In 16 bits, the planes are added into one vector, and their tails into one scalar. */
Order cpu_half_order(const BatchNorm *norm) {
    Order order = strided_order(cpu_lanes(norm->dtype));
    order.row = norm->inner;
    order.tree.edges = EDGES_TAIL_BESIDE;
    order.tree.pack = 2 * cpu_lanes(norm->dtype);
    add_stage(&order, MERGE_IN_TURN, order.tree.slots, 1);
    return order;
}
