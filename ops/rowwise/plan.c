#include "ops/rowwise/plan.h"

#include "dispatch/promotion.h"
#include "ops/reduce/orders.h"
#include "ops/rowwise/gradient_plan.h"
#include "ops/rowwise/problem.h"
#include "runtime/plan_layout.h"

static const char *const variants[] = {
    [ROWWISE_CPU] = "cpu",           [ROWWISE_CPU_COLUMNS] = "cpu_columns",
    [ROWWISE_GPU] = "gpu",           [ROWWISE_GPU_PACKED] = "gpu_packed",
    [ROWWISE_PORTABLE] = "portable",
};

static const PlanMember members[] = {
    PLAN_NESTED(RowwisePlan, sums, &sum_plan_layout),
    PLAN_VARIANT(RowwisePlan, variant),
    PLAN_TAILS(RowwisePlan, tails),
    PLAN_NUMBER(RowwisePlan, math_function, FIELD_MATH_FUNCTION),
    PLAN_NUMBER(RowwisePlan, reciprocal, FIELD_RECIPROCAL),
};

static const PlanLayout plan_layout = {PLAN_MEMBERS(members), PLAN_VARIANTS(variants)};

enum {
    RULE_SOFTMAX,
    RULE_SOFTMAX_BACKWARD,
    RULE_LAYER_NORM,
    RULE_RMS_NORM,
    RULE_GROUP_NORM,
    RULE_NORM_BACKWARD,
    RULE_WEIGHT_NORM,
    RULE_OTHER,
    RULE_MANY_ROWS,
    RULE_ATTENTION
};

static const FidelityRule rules[] = {
    [RULE_SOFTMAX] = {"softmax, log_softmax", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED,
                      TN_RESTS_ON_PYTORCH},
    [RULE_SOFTMAX_BACKWARD] = {"the backward ops of softmax and log_softmax", TN_ASSUMED,
                               TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_LAYER_NORM] = {"layer_norm", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_RMS_NORM] = {"rms_norm", TN_ASSUMED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_GROUP_NORM] = {"group_norm", TN_ASSUMED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_NORM_BACKWARD] = {"the backward ops of layer_norm, group_norm and rms_norm",
                            TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_WEIGHT_NORM] = {"weight norm, and its backward op", TN_APPROXIMATE, TN_VERIFIED,
                          TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_MANY_ROWS] =
        {"a layer or RMS norm's gradients of weight and bias, over more than 65,536 short rows",
         TN_APPROXIMATE, TN_APPROXIMATE, TN_APPROXIMATE, TN_RESTS_ON_PYTORCH},
    [RULE_OTHER] = {"logsumexp, layer_norm with a bias and no weight", TN_ASSUMED, TN_ASSUMED,
                    TN_ASSUMED, TN_RESTS_ON_PYTORCH},
    [RULE_ATTENTION] =
        {"attention and its backward op, where other ops stand in for PyTorch's kernel",
         TN_APPROXIMATE, TN_APPROXIMATE, TN_APPROXIMATE, TN_RESTS_ON_PYTORCH},
};

enum { BIG_BLOCK = 1024, PACK_BYTES = 16 };

static int misalignment(const char *data, tn_dtype dtype, int64_t pack) {
    return (int)((int64_t)(uintptr_t)data / dtype_size(dtype) % pack);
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
    tree->vector_width = tree->pack = (int)(PACK_BYTES / size);
    tree->misalignment = misalignment(rows->input, rows->dtype, tree->pack);
    if (tree->misalignment != 0 || length % tree->pack != 0 || length * size >= SHARED_BYTES)
        tree->edges = EDGES_SINGLY;
    return order;
}

/* dispatch_host_softmax_backward, in ATen's native/cuda/SoftMax.cu. A softmax's terms are products
 * in a new tensor, which is aligned. */
static Order gpu_softmax_backward_order(const Rowwise *rows) {
    enum { SHARED_BYTES = 49152 };
    const int64_t length = rows->length, size = dtype_size(rows->dtype), pack = PACK_BYTES / size;
    if (rows->inner > 1) return gpu_column_order(rows);
    if (length <= 1024 && length * size <= 4096)
        return halved_order(min_i64(WARP, power_of_two_above(length)));

    const int64_t threads =
        max_i64(power_of_two_above(min_i64(length / pack, BIG_BLOCK) / 2), WARP);
    const int shift = rows->function == ROW_SOFTMAX_BACKWARD
                          ? 0
                          : misalignment(rows->gradient, rows->dtype, pack);
    const int64_t room = SHARED_BYTES - threads / WARP * dtype_size(value_type(rows->dtype));
    const bool is_cached = length < room / size && length % pack == 0 && shift == 0 &&
                           misalignment(rows->input, rows->dtype, pack) == 0;
    Order order = is_cached ? block_order(threads, 1, MERGE_HALVES) : strided_order(threads);
    order.tree.vector_width = order.tree.pack = (int)pack;
    if (is_cached) return order;
    order.tree.edges = EDGES_SINGLY;
    order.tree.misalignment = shift;
    add_stage(&order, MERGE_IN_TURN, WARP, 1);
    add_stage(&order, MERGE_IN_TURN, threads / WARP, 1);
    return order;
}

static void plan_gpu_norm(RowwisePlan *plan, const Rowwise *rows) {
    enum { PACK = 4, PACKED_BLOCK = 128, BLOCK = 512 };
    const bool packs_fit = rows->length % PACK == 0 &&
                           misalignment(rows->input, rows->dtype, PACK) == 0 &&
                           misalignment(rows->weight, rows->dtype, PACK) == 0 &&
                           misalignment(rows->bias, rows->dtype, PACK) == 0;
    if (rows->is_group_norm) {
        plan->sums.order = block_order(rows->length < BLOCK ? WARP : BLOCK, 1, MERGE_HALVES);
    } else if (packs_fit && rows->dtype != TN_FLOAT64) {
        plan->variant = ROWWISE_GPU_PACKED;
        plan->sums.order = halved_order(WARP);
        plan->sums.order.tree.slots = PACKED_BLOCK;
        plan->sums.order.tree.vector_width = PACK;
        add_stage(&plan->sums.order, MERGE_HALVES, PACKED_BLOCK / WARP, 1);
    } else {
        plan->sums.order = block_order(BLOCK, 1, MERGE_HALVES);
    }
}

static void plan_for_gpu(RowwisePlan *plan, const Rowwise *rows, const tn_device_info *gpu) {
    const ReductionLayout layout = row_layout(rows->rows, rows->length, rows->dtype);
    switch (rows->function) {
    case ROW_SOFTMAX:
    case ROW_LOG_SOFTMAX: plan->sums.order = gpu_softmax_order(rows); break;
    case ROW_SOFTMAX_BACKWARD:
    case ROW_LOG_SOFTMAX_BACKWARD: plan->sums.order = gpu_softmax_backward_order(rows); break;
    case ROW_LOGSUMEXP: plan->sums.order = gpu_sum_order(&layout, gpu); break;
    case ROW_LAYER_NORM:
    case ROW_RMS_NORM: plan_gpu_norm(plan, rows); break;
    case ROW_LAYER_NORM_BACKWARD:
    case ROW_RMS_NORM_BACKWARD: plan_gpu_input_gradient(plan, rows); break;
    case ROW_WEIGHT_NORM: /* the kernels of ATen's native/cuda/WeightNorm.cu */
    case ROW_WEIGHT_NORM_BACKWARD:
        plan->sums.order = halved_order(rows->has_later_dims ? 64 : 256);
        break;
    }
}

/* Softmax is one of the few CPU kernels that use all of AVX-512's lanes. */
static void plan_cpu_softmax(RowwisePlan *plan, const Rowwise *rows,
                             const EmulationTarget *target) {
    const bool is_half = is_16_bit_float(rows->dtype);
    const int lanes = cpu_lanes(rows->dtype) * (target->isa == ISA_AVX512 ? 2 : 1);
    const int vector = is_half ? 2 * lanes : lanes;
    if (rows->has_later_dims) {
        plan->variant = ROWWISE_CPU_COLUMNS;
        plan->tails =
            (Tails){vector, rows->inner,
                    rows->function == ROW_SOFTMAX ? thread_piece(target, rows->rows, 1) : 0};
        return;
    }
    plan->reciprocal = true;
    plan->sums.fma = FUSES_RESULTS;
    plan->sums.order = lane_order(lanes, rows->dtype, rows->length);
    if (is_half && rows->function == ROW_SOFTMAX) {
        plan->sums.order = lane_order(lanes, rows->dtype, lanes);
        plan->sums.order.tree.edges = EDGES_TAIL_LAST;
        plan->sums.order.tree.pack = lanes;
        plan->tails = (Tails){lanes, rows->length, 0};
    } else if (is_half && rows->length < vector) {
        plan->sums.order = strided_order(lanes);
        add_stage(&plan->sums.order, MERGE_IN_TURN, lanes, 1);
    } else if (is_half) {
        plan->sums.order = lane_order(vector, rows->dtype, rows->length);
    }
}

static void plan_for_cpu(RowwisePlan *plan, const Rowwise *rows, const EmulationTarget *target) {
    const ReductionLayout layout = row_layout(rows->rows, rows->length, value_type(rows->dtype));
    plan->sums.accumulator = layout.dtype;
    switch (rows->function) {
    case ROW_LAYER_NORM:
        plan->sums.order =
            (Order){ORDER_CARRIES, .cascade = {.lanes = cpu_lanes(rows->dtype),
                                               .adds_halves = is_16_bit_float(rows->dtype)}};
        break;
    case ROW_RMS_NORM:
    case ROW_LOGSUMEXP: plan->sums.order = cpu_sum_order(&layout, target); break;
    case ROW_LAYER_NORM_BACKWARD:
    case ROW_RMS_NORM_BACKWARD:
    case ROW_WEIGHT_NORM:
    case ROW_WEIGHT_NORM_BACKWARD:
        plan->sums.order = lane_order(cpu_lanes(rows->dtype), rows->dtype, rows->length);
        break;
    case ROW_SOFTMAX:
    case ROW_LOG_SOFTMAX:
    case ROW_SOFTMAX_BACKWARD:
    case ROW_LOG_SOFTMAX_BACKWARD: plan_cpu_softmax(plan, rows, target); break;
    }
}

static const FidelityRule *rule_of(const Rowwise *rows) {
    const bool has_only_bias = rows->bias && !rows->weight;
    switch (rows->function) {
    case ROW_SOFTMAX: return &rules[rows->masked_rows_are_zero ? RULE_ATTENTION : RULE_SOFTMAX];
    case ROW_LOG_SOFTMAX: return &rules[RULE_SOFTMAX];
    case ROW_SOFTMAX_BACKWARD:
    case ROW_LOG_SOFTMAX_BACKWARD: return &rules[RULE_SOFTMAX_BACKWARD];
    case ROW_LAYER_NORM:
        if (rows->is_group_norm) return &rules[RULE_GROUP_NORM];
        return &rules[has_only_bias ? RULE_OTHER : RULE_LAYER_NORM];
    case ROW_RMS_NORM: return &rules[RULE_RMS_NORM];
    case ROW_LOGSUMEXP: return &rules[RULE_OTHER];
    case ROW_LAYER_NORM_BACKWARD:
    case ROW_RMS_NORM_BACKWARD: return &rules[RULE_NORM_BACKWARD];
    case ROW_WEIGHT_NORM:
    case ROW_WEIGHT_NORM_BACKWARD: return &rules[RULE_WEIGHT_NORM];
    }
    return NULL;
}

static RowwisePlan serial_plan(const EmulationTarget *target) {
    return (RowwisePlan){serial_sums(target),
                         target->kind == TARGET_CPU ? ROWWISE_CPU : ROWWISE_GPU,
                         .math_function = math_library_of(target), .across_planes = serial_order()};
}

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    RowwisePlan *plan = storage;
    *plan = serial_plan(target);
    *rule = rule_of(problem);
    if (target->kind == TARGET_GPU) plan_for_gpu(plan, problem, target->gpu);
    if (target->kind == TARGET_CPU) plan_for_cpu(plan, problem, target);
    return TN_OK;
}

static tn_status imitate_affine_gradients(void *storage, const FidelityRule **rule,
                                          const EmulationTarget *target, const void *problem) {
    RowwisePlan *plan = storage;
    *plan = serial_plan(target);
    *rule = rule_of(problem);
    if (target->kind != TARGET_GPU) return TN_OK;
    plan_gpu_affine_gradients(plan, problem);
    if (gpu_splits_rows(problem, target->gpu)) *rule = &rules[RULE_MANY_ROWS];
    return TN_OK;
}

static bool plan_portably(void *storage, tn_dtype accumulator, const void *problem) {
    (void)problem;
    *(RowwisePlan *)storage =
        (RowwisePlan){portable_sums(accumulator), ROWWISE_PORTABLE, .math_function = MATH_PORTABLE,
                      .across_planes = {.kind = ORDER_PAIRWISE}};
    return true;
}

const Planner rowwise_planner = {&plan_layout, imitate, plan_portably, PLANNER_RULES(rules)};
const Planner affine_gradients_planner = {&plan_layout, imitate_affine_gradients,
                                          .plan_portably = plan_portably};
