/* The orders of cuDNN's batch norm, as inferred from its results. docs/fidelity.md has the method.
 */
#include "ops/batch_norm/cudnn_plan.h"

enum { BLOCK = 512, BLOCKS_PER_SM = 2 };

static bool suits_cudnn(const BatchNorm *norm, const Settings *settings) {
    enum { LARGEST_TRAINING_BATCH = 880801, LARGEST_BATCH = 65535 };
    return settings->cudnn && !norm->is_native_op && norm->rank >= 3 && norm->weight.data &&
           norm->dtype != TN_BFLOAT16 && !is_16_bit_float(norm->weight.dtype) &&
           norm->batch <= (norm->training ? LARGEST_TRAINING_BATCH : LARGEST_BATCH) &&
           norm->outer * norm->channels * norm->inner < INT32_MAX;
}

bool goes_to_cudnn(const BatchNorm *norm, const Settings *settings) {
    return norm->bias.data && suits_cudnn(norm, settings);
}

bool backward_goes_to_cudnn(const BatchNorm *norm, const Settings *settings) {
    return norm->training && suits_cudnn(norm, settings);
}

static Order large_order(int64_t plane, Merge merge) {
    const int width = plane >= 4096 ? BLOCK : plane >= 1024 ? 128 : WARP;
    Order order = block_order(width, BLOCK / width, merge);
    order.row = plane;
    return order;
}

/* Each warp merges its rows of threads. The first warp then merges all the warps' results. */
static void add_column_stages(Order *order) {
    const int64_t warps = BLOCK / WARP, rows = order->tree.slots / warps;
    add_stage(order, MERGE_PAIRS, rows, 1);
    add_stage(order, MERGE_IN_TURN, warps / rows, rows);
    add_stage(order, MERGE_PAIRS, rows, 1);
}

typedef struct ColumnKernel {
    int in_registers, most_shared; /* the values that a thread keeps at a time */
} ColumnKernel;

/* All blocks are resident at once. A thread keeps some values in registers, round after round, and
 * as few as will do in shared memory. */
static Order column_order(const BatchNorm *norm, const tn_device_info *gpu, ColumnKernel kernel) {
    const int in_registers = kernel.in_registers, most_shared = kernel.most_shared;
    const int64_t resident_blocks = BLOCKS_PER_SM * (int64_t)gpu->processors;
    const int64_t count = norm->outer * norm->inner;
    const int across = norm->channels < 4 ? 4 : 16, down = BLOCK / across;
    const int64_t fewest_blocks = ceil_div(count, (int64_t)down * (in_registers + most_shared));

    Order order = strided_order(down);
    RowGroups *row_groups = &order.tree.row_groups;
    order.row = down;
    add_column_stages(&order);
    if (fewest_blocks > resident_blocks) {
        const int64_t threads = down * resident_blocks;
        const int64_t turns = ceil_div(count - most_shared * threads, in_registers * threads);
        const int64_t spare = threads * (in_registers * turns + most_shared) - count;
        *row_groups = (RowGroups){(int)resident_blocks, in_registers, turns, most_shared,
                                  (int)round_down(spare, WARP)};
        return order;
    }
    const int64_t channel_blocks =
        min_i64(ceil_div(norm->channels, across * (norm->channels % 4 ? 1L : 4L)),
                resident_blocks / fewest_blocks);
    const bool has_spare_blocks = fewest_blocks * channel_blocks < resident_blocks;
    *row_groups = (RowGroups){
        .turn = in_registers, .turns = 1, .last_turn = has_spare_blocks ? 0 : most_shared};
    while (ceil_div(count, (int64_t)down * (in_registers + row_groups->last_turn)) *
               channel_blocks >
           resident_blocks)
        row_groups->last_turn++;
    row_groups->count =
        (int)ceil_div(count, (int64_t)down * (in_registers + row_groups->last_turn));
    return order;
}

void plan_cudnn_batch_norm(BatchNormPlan *plan, const BatchNorm *norm, const tn_device_info *gpu) {
    /* A channel that fits in shared memory is read once, and passed over twice. */
    enum { MOST_FLOATS = 28672, MOST_PAIRED_HALVES = 77824 };
    const int64_t count = norm->outer * norm->inner, plane = count / norm->batch;
    const bool last = norm->resembles_channels_last && (norm->channels > 1 || norm->training);
    const bool in_pairs = norm->dtype == TN_FLOAT16 && plane % 2 == 0;
    if (!norm->training) {
        plan->variant = last && plane > 1 ? BN_CUDNN_COLUMNS : BN_CUDNN_LARGE;
    } else if (last && norm->dtype != TN_FLOAT64) {
        plan->variant = BN_CUDNN_COLUMNS;
        plan->sums.order =
            column_order(norm, gpu, (ColumnKernel){norm->dtype == TN_FLOAT16 ? 5 : 2, 7});
    } else if (count <= (in_pairs ? MOST_PAIRED_HALVES : MOST_FLOATS) &&
               norm->dtype != TN_FLOAT64) {
        plan->variant = BN_CUDNN;
        plan->sums.order = block_order(BLOCK, 1, MERGE_HALVES);
        plan->sums.order.tree.vector_width = in_pairs ? 2 : 1;
    } else {
        plan->variant = BN_CUDNN_LARGE;
        plan->sums.order = large_order(plane, MERGE_HALVES);
    }
    plan->mean_order = plan->sums.order;
}

void plan_cudnn_batch_norm_backward(BatchNormBackwardPlan *plan, const BatchNorm *norm,
                                    const tn_device_info *gpu) {
    /* Shared memory now has to hold both the input and the gradient. */
    enum { MOST_FLOATS = 14336, MOST_PAIRED_HALVES = 43008 };
    const int64_t count = norm->outer * norm->inner, plane = count / norm->batch;
    const bool in_pairs = norm->dtype == TN_FLOAT16 && plane % 2 == 0;
    if (norm->resembles_channels_last && norm->dtype != TN_FLOAT64) {
        plan->variant = BN_BACKWARD_CUDNN_COLUMNS;
        plan->sums.order = column_order(norm, gpu, (ColumnKernel){3, 3});
    } else if (count <= (in_pairs ? MOST_PAIRED_HALVES : MOST_FLOATS) &&
               norm->dtype != TN_FLOAT64) {
        plan->variant = BN_BACKWARD_CUDNN;
        plan->sums.order = block_order(BLOCK, 1, MERGE_PAIRS);
        plan->sums.order.tree.vector_width = in_pairs ? 2 : 1;
    } else {
        plan->variant = BN_BACKWARD_CUDNN_LARGE;
        plan->sums.order = large_order(plane, MERGE_PAIRS);
    }
}
