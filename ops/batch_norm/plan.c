#include "ops/batch_norm/plan.h"

#include "dispatch/profile.h"
#include "dispatch/promotion.h"
#include "ops/batch_norm/cudnn_plan.h"
#include "ops/batch_norm/orders.h"
#include "ops/reduce/orders.h"
#include "runtime/plan_layout.h"

static const char *const variants[] = {
    [BN_CPU] = "cpu",
    [BN_CPU_COLUMNS] = "cpu_columns",
    [BN_CPU_STRIDED] = "cpu_strided",
    [BN_GPU] = "gpu",
    [BN_GPU_COLUMNS] = "gpu_columns",
    [BN_GPU_STRIDED] = "gpu_strided",
    [BN_CUDNN] = "cudnn",
    [BN_CUDNN_LARGE] = "cudnn_large",
    [BN_CUDNN_COLUMNS] = "cudnn_columns",
    [BN_PORTABLE] = "portable",
};

static const PlanMember members[] = {
    PLAN_NESTED(BatchNormPlan, sums, &sum_plan_layout),
    PLAN_MEAN_ORDER(BatchNormPlan, mean_order),
    PLAN_VARIANT(BatchNormPlan, variant),
    PLAN_NUMBER(BatchNormPlan, math_function, FIELD_MATH_FUNCTION),
};

static const PlanLayout plan_layout = {PLAN_MEMBERS(members), PLAN_VARIANTS(variants)};

enum { RULE_DENSE, RULE_STRIDED, RULE_EXPANDED, RULE_CUDNN };

static const FidelityRule rules[] = {
    [RULE_DENSE] = {"batch_norm in PyTorch's own kernels", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED,
                    TN_RESTS_ON_PYTORCH},
    [RULE_STRIDED] =
        {"batch_norm in PyTorch's own kernels, of an input in no format that they know", TN_ASSUMED,
         TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_EXPANDED] = {"batch_norm in PyTorch's own kernels, of an expanded tensor", TN_ASSUMED,
                       TN_ASSUMED, TN_ASSUMED, TN_RESTS_ON_PYTORCH},
    [RULE_CUDNN] = {"batch_norm in cuDNN", TN_IMITATES_NOTHING, TN_VERIFIED, TN_VERIFIED,
                    TN_RESTS_ON_CUDNN},
};

/* The sum is serial, with an FMA only for the last element of an odd plane. */
static Order cpu_double_order(int64_t plane) {
    Order order = serial_order();
    order.row = plane;
    order.tree.edges = EDGES_TAIL_BESIDE;
    order.tree.pack = INT32_MAX;
    order.tree.unfused_group = 2;
    return order;
}

/* With no more rows than threads, the threads share the channels instead. */
static void plan_few_rows(BatchNormPlan *plan, const BatchNorm *norm) {
    enum { TILE = 16, MOST_SINGLE_CHANNELS = 2048 };
    plan->variant = BN_CPU_COLUMNS;
    if (norm->channels <= TILE || norm->channels > MOST_SINGLE_CHANNELS)
        plan->sums.accumulator = norm->dtype;
    else if (norm->dtype == TN_FLOAT64)
        plan->sums.order = cpu_double_order(norm->outer);
}

static void plan_for_cpu(BatchNormPlan *plan, const BatchNorm *norm,
                         const EmulationTarget *target) {
    plan->sums.accumulator = tn_acc_type(norm->dtype, TN_DEVICE_CPU);
    if (norm->inner == 1 && norm->outer <= target->threads && !is_16_bit_float(norm->dtype)) {
        plan_few_rows(plan, norm);
    } else if (norm->inner == 1) {
        plan->variant = BN_CPU_COLUMNS;
        plan->sums = cpu_channels_last_sums(norm, target);
    } else if (is_16_bit_float(norm->dtype)) {
        plan->sums.order = cpu_half_order(norm);
        plan->sums.fma = FUSES_RESULTS;
    } else if (norm->dtype == TN_FLOAT64) {
        plan->sums.order = cpu_double_order(norm->inner);
    }
    plan->mean_order = plan->sums.order;
}

static void plan_scattered(BatchNormPlan *plan, const FidelityRule **rule, const BatchNorm *norm,
                           const EmulationTarget *target) {
    ReductionLayout layout = layout_of(norm->scattered);
    *rule = &rules[is_expanded(&layout) ? RULE_EXPANDED : RULE_STRIDED];
    if (target->kind == TARGET_GPU) {
        if (norm->dtype == TN_BFLOAT16) layout = converted(layout, TN_FLOAT32);
        plan->variant = BN_GPU_STRIDED;
        plan->sums.order = plan->mean_order = gpu_moments_order(&layout, target->gpu);
        return;
    }
    const ReductionLayout wide =
        is_16_bit_float(norm->dtype) ? converted(layout, TN_FLOAT32) : layout;
    plan->variant = BN_CPU_STRIDED;
    plan->sums.accumulator = tn_acc_type(norm->dtype, TN_DEVICE_CPU);
    plan->sums.fma = FUSES_NOTHING;
    plan->mean_order = cpu_sum_order(&wide, target);
}

static void plan_for_gpu(BatchNormPlan *plan, const BatchNorm *norm) {
    const bool columns = gpu_takes_columns(norm);
    plan->variant = columns ? BN_GPU_COLUMNS : BN_GPU;
    plan->sums.order = plan->mean_order =
        columns ? gpu_channels_last_order(norm) : gpu_plane_order(norm, MERGE_PAIRS);
}

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    const BatchNorm *norm = problem;
    BatchNormPlan *plan = storage;
    *plan = (BatchNormPlan){serial_sums(target), serial_order(),
                            target->kind == TARGET_CPU ? BN_CPU : BN_GPU, math_library_of(target)};
    if (target->kind == TARGET_NONE) return TN_OK;
    if (target->kind == TARGET_GPU && goes_to_cudnn(norm, target->settings)) {
        *rule = &rules[RULE_CUDNN];
        plan_cudnn_batch_norm(plan, norm, target->gpu);
    } else if (norm->scattered) {
        plan_scattered(plan, rule, norm, target);
    } else {
        *rule = &rules[RULE_DENSE];
        if (target->kind == TARGET_GPU) plan_for_gpu(plan, norm);
        if (target->kind == TARGET_CPU) plan_for_cpu(plan, norm, target);
    }
    return TN_OK;
}

static bool plan_portably(void *storage, tn_dtype accumulator, const void *problem) {
    (void)problem;
    const SumPlan sums = portable_sums(accumulator);
    *(BatchNormPlan *)storage = (BatchNormPlan){sums, sums.order, BN_PORTABLE, MATH_PORTABLE};
    return true;
}

const Planner batch_norm_planner = {&plan_layout, imitate, plan_portably, PLANNER_RULES(rules)};

/* PyTorch gives cuDNN a copy in the format that the input resembles. */
bool needs_channels_first(const Call *call, const BatchNorm *norm) {
    return imitates_gpu(call) && !norm->resembles_channels_last &&
           goes_to_cudnn(norm, call->settings);
}

/* PyTorch's own forward GPU kernels know channels-last images, but not volumes. */
bool has_channels_last_kernel(const Call *call, int rank) {
    return imitates_gpu(call) ? rank == 4 : rank > 3;
}
