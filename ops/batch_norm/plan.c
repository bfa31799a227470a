#include "ops/reduce/plan.h"
#include "dispatch/promotion.h"
#include "ops/batch_norm/cudnn_plan.h"

enum { BLOCK = 512 };

static bool gpu_takes_columns(const BatchNorm *norm) {
    return !norm->scattered && (norm->channels_are_adjacent || norm->outer != norm->batch);
}

/* A block to a channel: its rows of threads take turns at the samples. */
static Order gpu_plane_order(const BatchNorm *norm, Merge merge) {
    const int64_t plane = norm->outer * norm->inner / norm->batch;
    const int width = (int)clamp_i64(power_of_two_above(plane), WARP, BLOCK);
    Order order = block_order(width, BLOCK / width, merge);
    order.row = plane;
    return order;
}

static Order gpu_column_order(const BatchNorm *norm) {
    enum { PER_THREAD = 16, DEPTH = 4, FEWEST_BLOCKS = 8, MOST_BLOCKS = 128 };
    const int64_t count = norm->outer * norm->inner;
    const int64_t height = min_i64(power_of_two_below(ceil_div(count, PER_THREAD)),
                                   BLOCK / min_i64(power_of_two_below(norm->channels), WARP));
    const int64_t wanted = min_i64(ceil_div(count, PER_THREAD * height), MOST_BLOCKS);
    const int64_t blocks = wanted < FEWEST_BLOCKS ? 1 : wanted;
    Order order = dealt_order(DEPTH * height * blocks);
    add_stage(&order, MERGE_IN_TURN, DEPTH, height * blocks);
    add_stage(&order, MERGE_HALVES, height, 1);
    if (blocks == 1) return order;
    add_stage(&order, MERGE_ONTO_EMPTY, ceil_div(blocks, height), height);
    add_stage(&order, MERGE_HALVES, height, 1);
    return order;
}

static void plan_for_gpu(Plan *plan, const BatchNorm *norm, bool columns, Merge merge) {
    plan->formula = columns ? RECIPE_GPU_COLUMNS : RECIPE_GPU;
    plan->order = plan->mean_order =
        columns ? gpu_column_order(norm) : gpu_plane_order(norm, merge);
}

/* With channels last, each thread adds its rows in the elements' own precision. */
static void plan_cpu_columns(Plan *plan, const BatchNorm *norm, const Original *original) {
    plan->formula = RECIPE_CPU_COLUMNS;
    plan->accumulator = (int)value_type(norm->dtype);
    plan->order.piece = thread_piece(original, norm->outer, 1);
    plan->order.join = is_16_bit_float(norm->dtype) ? JOIN_IN_TURN : JOIN_IN_DOUBLE;
}

/* 16-bit planes feed one vector, and their tails one scalar. */
static Order cpu_half_order(const BatchNorm *norm) {
    Order order = dealt_order(cpu_lanes(norm->dtype));
    order.row = norm->inner;
    order.tree.edges = EDGES_TAIL_BESIDE;
    order.tree.pack = 2 * cpu_lanes(norm->dtype);
    add_stage(&order, MERGE_IN_TURN, order.tree.slots, 1);
    return order;
}

/* Serial, with an FMA only for the last element of an odd plane. */
static Order cpu_double_order(int64_t plane) {
    Order order = serial_order();
    order.row = plane;
    order.tree.edges = EDGES_TAIL_BESIDE;
    order.tree.pack = INT32_MAX;
    order.tree.unfused_group = 2;
    return order;
}

/* With no more rows than threads, the threads share the channels instead. */
static void plan_few_rows(Plan *plan, const BatchNorm *norm) {
    enum { TILE = 16, MOST_SINGLE_CHANNELS = 2048 };
    plan->formula = RECIPE_CPU_COLUMNS;
    if (norm->channels <= TILE || norm->channels > MOST_SINGLE_CHANNELS)
        plan->accumulator = (int)norm->dtype;
    else if (norm->dtype == TN_FLOAT64)
        plan->order = cpu_double_order(norm->outer);
}

static void plan_for_cpu(Plan *plan, const BatchNorm *norm, const Original *original) {
    plan->accumulator = (int)tn_acc_type(norm->dtype, TN_DEVICE_CPU);
    if (norm->inner == 1 && norm->outer <= original->threads && !is_16_bit_float(norm->dtype)) {
        plan_few_rows(plan, norm);
    } else if (norm->inner == 1) {
        plan_cpu_columns(plan, norm, original);
    } else if (is_16_bit_float(norm->dtype)) {
        plan->order = cpu_half_order(norm);
        plan->fma = FUSES_RESULTS;
    } else if (norm->dtype == TN_FLOAT64) {
        plan->order = cpu_double_order(norm->inner);
    }
    plan->mean_order = plan->order;
}

static void plan_scattered(Plan *plan, Claim *claim, const BatchNorm *norm,
                           const Original *original) {
    Layout layout = layout_of(norm->scattered);
    if (is_expanded(&layout)) *claim = CLAIM_OTHER_REDUCTION;
    if (original->side == SIDE_GPU) {
        if (norm->dtype == TN_BFLOAT16) layout = converted(layout, TN_FLOAT32);
        plan->formula = RECIPE_GPU_STRIDED;
        plan->order = plan->mean_order = gpu_moments_order(&layout, original->gpu);
        return;
    }
    const Layout wide = is_16_bit_float(norm->dtype) ? converted(layout, TN_FLOAT32) : layout;
    plan->formula = RECIPE_CPU_STRIDED;
    plan->accumulator = (int)tn_acc_type(norm->dtype, TN_DEVICE_CPU);
    plan->fma = FUSES_NOTHING;
    plan->mean_order = cpu_sum_order(&wide, original);
}

tn_status plan_batch_norm(Plan *plan, Claim *claim, const Original *original, const void *problem) {
    const BatchNorm *norm = problem;
    *claim = norm->scattered ? CLAIM_STRIDED_BATCH_NORM : CLAIM_BATCH_NORM;
    if (original->side == SIDE_NONE) return TN_OK;
    if (original->side == SIDE_GPU && goes_to_cudnn(norm, original->settings))
        *claim = plan_cudnn_batch_norm(plan, norm, original->gpu);
    else if (norm->scattered)
        plan_scattered(plan, claim, norm, original);
    else if (original->side == SIDE_GPU)
        plan_for_gpu(plan, norm, gpu_takes_columns(norm), MERGE_PAIRS);
    else
        plan_for_cpu(plan, norm, original);
    return TN_OK;
}

static void plan_cpu_backward(Plan *plan, const BatchNorm *norm, const Original *original) {
    const int lanes = cpu_lanes(norm->dtype);
    if (norm->inner == 1) {
        plan_cpu_columns(plan, norm, original);
        if (norm->dtype == TN_FLOAT64) plan->tails = (Tails){lanes, norm->channels, 0};
        return;
    }
    plan->accumulator = (int)value_type(norm->dtype);
    plan->fma = FUSES_RESULTS;
    if (is_16_bit_float(norm->dtype)) {
        plan->order = cpu_half_order(norm);
        return;
    }
    plan->order = lane_order(lanes, norm->dtype, norm->inner);
    plan->order.row = norm->inner;
    plan->order.rows_apart = true;
    plan->order.join = JOIN_IN_DOUBLE;
}

tn_status plan_batch_norm_backward(Plan *plan, Claim *claim, const Original *original,
                                   const void *problem) {
    const BatchNorm *norm = problem;
    const bool is_usual =
        norm->training && norm->output && !norm->scattered && norm->gradient_lies_alike;
    *claim = is_usual ? CLAIM_BATCH_NORM_BACKWARD : CLAIM_OTHER_BATCH_NORM_BACKWARD;
    /* Going backward, an input that is dense in both formats counts as channels-last. */
    const bool in_both =
        norm->rank > 3 && !norm->scattered && (norm->channels == 1 || norm->inner == 1);
    if (original->side == SIDE_GPU)
        plan_for_gpu(plan, norm, in_both || gpu_takes_columns(norm), MERGE_HALVES);
    if (original->side == SIDE_CPU) plan_cpu_backward(plan, norm, original);
    if (original->side == SIDE_CPU && is_16_bit_float(norm->dtype)) *claim = CLAIM_CPU_ODDITY;
    return TN_OK;
}
