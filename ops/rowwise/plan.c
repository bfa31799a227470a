#include "ops/reduce/plan.h"
#include "dispatch/promotion.h"
#include "ops/rowwise/problem.h"

enum { BIG_BLOCK = 1024, PACK_BYTES = 16 };

static int misalignment(const char *data, tn_dtype dtype, int64_t pack) {
    return (int)((int64_t)(uintptr_t)data / dtype_size(dtype) % pack);
}

static Order halved_order(int64_t slots) {
    Order order = dealt_order(slots);
    add_stage(&order, MERGE_HALVES, slots, 1);
    return order;
}

static Order gpu_column_order(const Rowwise *rows) {
    const bool shares_rows = rows->inner <= 64 && rows->length >= 64;
    return halved_order(
        shares_rows ? power_of_two_below(min_i64(BIG_BLOCK / rows->inner, rows->length)) : 1);
}

static Order gpu_softmax_order(const Rowwise *rows) {
    enum { MOST_IN_REGISTERS = 9 * BIG_BLOCK, SHARED_BYTES = 49024 };
    /* Only from float16 does PyTorch widen as it reads. */
    const bool widens = rows->given_dtype == TN_FLOAT16 && rows->dtype == TN_FLOAT32;
    const int64_t length = rows->length, size = dtype_size(widens ? TN_FLOAT16 : rows->dtype);
    if (rows->inner > 1) return gpu_column_order(rows);
    if (length <= (widens || size == 8 ? 1024 : 2048))
        return halved_order(min_i64(WARP, power_of_two_above(length)));

    Order order = block_order(BIG_BLOCK, 1, MERGE_HALVES);
    if (length <= MOST_IN_REGISTERS && !widens) return order;
    Tree *tree = &order.tree;
    tree->burst = tree->pack = (int)(PACK_BYTES / size);
    tree->misalignment = misalignment(rows->input, rows->dtype, tree->pack);
    if (tree->misalignment != 0 || length % tree->pack != 0 || length * size >= SHARED_BYTES)
        tree->edges = EDGES_SINGLY;
    return order;
}

static Order gpu_softmax_backward_order(const Rowwise *rows) {
    const int64_t length = rows->length, size = dtype_size(rows->dtype), pack = PACK_BYTES / size;
    if (rows->inner > 1) return gpu_column_order(rows);
    if (length <= 1024 && length * size <= 4096)
        return halved_order(min_i64(WARP, power_of_two_above(length)));

    const int64_t threads =
        max_i64(power_of_two_above(min_i64(length / pack, BIG_BLOCK) / 2), WARP);
    Order order = dealt_order(threads);
    order.tree.burst = order.tree.pack = (int)pack;
    order.tree.edges = EDGES_SINGLY;
    add_stage(&order, MERGE_IN_TURN, WARP, 1);
    add_stage(&order, MERGE_IN_TURN, threads / WARP, 1);
    return order;
}

static void plan_gpu_norm(Plan *plan, const Rowwise *rows) {
    enum { PACK = 4, PACKED_BLOCK = 128, BLOCK = 512 };
    const bool packs_fit = rows->length % PACK == 0 &&
                           misalignment(rows->input, rows->dtype, PACK) == 0 &&
                           misalignment(rows->weight, rows->dtype, PACK) == 0 &&
                           misalignment(rows->bias, rows->dtype, PACK) == 0;
    if (rows->is_group_norm) {
        plan->order = block_order(rows->length < BLOCK ? WARP : BLOCK, 1, MERGE_HALVES);
    } else if (packs_fit && rows->dtype != TN_FLOAT64) {
        plan->formula = RECIPE_GPU_PACKED;
        plan->order = halved_order(WARP);
        plan->order.tree.slots = PACKED_BLOCK;
        plan->order.tree.burst = PACK;
        add_stage(&plan->order, MERGE_HALVES, PACKED_BLOCK / WARP, 1);
    } else {
        plan->order = block_order(BLOCK, 1, MERGE_HALVES);
    }
}

static void plan_for_gpu(Plan *plan, const Rowwise *rows, const tn_device_info *gpu) {
    const Layout layout = row_layout(rows->rows, rows->length, rows->dtype);
    switch (rows->function) {
    case ROW_SOFTMAX:
    case ROW_LOG_SOFTMAX: plan->order = gpu_softmax_order(rows); break;
    case ROW_SOFTMAX_BACKWARD:
    case ROW_LOG_SOFTMAX_BACKWARD: plan->order = gpu_softmax_backward_order(rows); break;
    case ROW_LOGSUMEXP: plan->order = gpu_sum_order(&layout, gpu); break;
    default: plan_gpu_norm(plan, rows); break;
    }
}

/* Softmax is among the few that use all of AVX-512's lanes. */
static void plan_cpu_softmax(Plan *plan, const Rowwise *rows, const Original *original) {
    const bool is_half = is_16_bit_float(rows->dtype);
    const int lanes = cpu_lanes(rows->dtype) * (original->isa == ISA_AVX512 ? 2 : 1);
    const int vector = is_half ? 2 * lanes : lanes;
    if (rows->has_later_dims) {
        plan->formula = RECIPE_CPU_COLUMNS;
        plan->tails =
            (Tails){vector, rows->inner,
                    rows->function == ROW_SOFTMAX ? thread_piece(original, rows->rows, 1) : 0};
        return;
    }
    plan->reciprocal = true;
    plan->fma = FUSES_RESULTS;
    plan->order = lane_order(lanes, rows->dtype, rows->length);
    if (is_half && rows->function == ROW_SOFTMAX) {
        plan->order = lane_order(lanes, rows->dtype, lanes);
        plan->order.tree.edges = EDGES_TAIL_LAST;
        plan->order.tree.pack = lanes;
        plan->tails = (Tails){lanes, rows->length, 0};
    } else if (is_half && rows->length < vector) {
        plan->order = dealt_order(lanes);
        add_stage(&plan->order, MERGE_IN_TURN, lanes, 1);
    } else if (is_half) {
        plan->order = lane_order(vector, rows->dtype, rows->length);
    }
}

static void plan_for_cpu(Plan *plan, const Rowwise *rows, const Original *original) {
    const Layout layout = row_layout(rows->rows, rows->length, value_type(rows->dtype));
    plan->accumulator = (int)layout.dtype;
    switch (rows->function) {
    case ROW_LAYER_NORM:
        plan->order =
            (Order){ORDER_CARRIES, .cascade = {.lanes = cpu_lanes(rows->dtype),
                                               .adds_halves = is_16_bit_float(rows->dtype)}};
        break;
    case ROW_RMS_NORM:
    case ROW_LOGSUMEXP: plan->order = cpu_sum_order(&layout, original); break;
    case ROW_LAYER_NORM_BACKWARD:
        plan->order = lane_order(cpu_lanes(rows->dtype), rows->dtype, rows->length);
        break;
    default: plan_cpu_softmax(plan, rows, original); break;
    }
}

static Claim claim_of(const Rowwise *rows) {
    switch (rows->function) {
    case ROW_SOFTMAX: return rows->masked_rows_are_zero ? CLAIM_ATTENTION : CLAIM_SOFTMAX;
    case ROW_LOG_SOFTMAX: return CLAIM_SOFTMAX;
    case ROW_SOFTMAX_BACKWARD:
    case ROW_LOG_SOFTMAX_BACKWARD: return CLAIM_SOFTMAX_BACKWARD;
    case ROW_LAYER_NORM:
        return rows->is_group_norm || (rows->bias && !rows->weight) ? CLAIM_OTHER_ROWWISE
                                                                    : CLAIM_LAYER_NORM;
    case ROW_RMS_NORM: return CLAIM_RMS_NORM;
    default: return CLAIM_OTHER_ROWWISE;
    }
}

tn_status plan_rowwise(Plan *plan, Claim *claim, const Original *original, const void *problem) {
    *claim = claim_of(problem);
    if (original->side == SIDE_GPU) plan_for_gpu(plan, problem, original->gpu);
    if (original->side == SIDE_CPU) plan_for_cpu(plan, problem, original);
    return TN_OK;
}
