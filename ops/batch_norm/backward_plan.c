#include "dispatch/profile.h"
#include "dispatch/promotion.h"
#include "ops/batch_norm/cudnn_plan.h"
#include "ops/batch_norm/orders.h"
#include "ops/batch_norm/plan.h"
#include "runtime/plan_layout.h"

static const char *const variants[] = {
    [BN_BACKWARD_CPU] = "cpu",
    [BN_BACKWARD_CPU_COLUMNS] = "cpu_columns",
    [BN_BACKWARD_GPU] = "gpu",
    [BN_BACKWARD_GPU_COLUMNS] = "gpu_columns",
    [BN_BACKWARD_GPU_STRIDED] = "gpu_strided",
    [BN_BACKWARD_CUDNN] = "cudnn",
    [BN_BACKWARD_CUDNN_LARGE] = "cudnn_large",
    [BN_BACKWARD_CUDNN_COLUMNS] = "cudnn_columns",
    [BN_BACKWARD_PORTABLE] = "portable",
};

static const PlanMember members[] = {
    PLAN_NESTED(BatchNormBackwardPlan, sums, &sum_plan_layout),
    PLAN_VARIANT(BatchNormBackwardPlan, variant),
    PLAN_TAILS(BatchNormBackwardPlan, tails),
    PLAN_NUMBER(BatchNormBackwardPlan, math_function, FIELD_MATH_FUNCTION),
};

static const PlanLayout layout = {PLAN_MEMBERS(members), PLAN_VARIANTS(variants)};

enum { RULE_USUAL, RULE_OTHER, RULE_16_BITS_ON_CPU, RULE_CUDNN, RULE_UNCONFIRMED_CUDNN };

static const FidelityRule rules[] = {
    [RULE_USUAL] =
        {"batch_norm's backward op: training, dense in one format, with the input's gradient",
         TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_OTHER] = {"batch_norm's backward op: the rest", TN_ASSUMED, TN_VERIFIED, TN_VERIFIED,
                    TN_RESTS_ON_PYTORCH},
    [RULE_16_BITS_ON_CPU] = {"batch_norm's backward op in 16 bits, on a CPU", TN_ASSUMED,
                             TN_IMITATES_NOTHING, TN_IMITATES_NOTHING, TN_RESTS_ON_PYTORCH},
    [RULE_CUDNN] = {"batch_norm's backward op in cuDNN", TN_IMITATES_NOTHING, TN_VERIFIED,
                    TN_VERIFIED, TN_RESTS_ON_CUDNN},
    [RULE_UNCONFIRMED_CUDNN] =
        {"the same without the bias's gradient, which may mean a layer that cuDNN does not take; "
         "or channels-last, in several rounds that fill no whole warps or packs",
         TN_IMITATES_NOTHING, TN_ASSUMED, TN_ASSUMED, TN_RESTS_ON_CUDNN},
};

static void plan_for_cpu(BatchNormBackwardPlan *plan, const BatchNorm *norm,
                         const EmulationTarget *target) {
    const int lanes = cpu_lanes(norm->dtype);
    SumPlan *sums = &plan->sums;
    if (norm->inner == 1) {
        plan->variant = BN_BACKWARD_CPU_COLUMNS;
        *sums = cpu_channels_last_sums(norm, target);
        if (norm->dtype == TN_FLOAT64) plan->tails = (Tails){lanes, norm->channels, 0};
        return;
    }
    plan->variant = BN_BACKWARD_CPU;
    sums->accumulator = value_type(norm->dtype);
    sums->fma = FUSES_RESULTS;
    if (is_16_bit_float(norm->dtype)) {
        sums->order = cpu_half_order(norm);
        return;
    }
    sums->order = lane_order(lanes, norm->dtype, norm->inner);
    sums->order.row = norm->inner;
    sums->order.rows_apart = true;
    sums->order.join = JOIN_IN_DOUBLE;
}

/* batch_norm_backward_reduce_cuda_template, in ATen's native/cuda/Normalization.cuh */
static Order gpu_strided_order(const BatchNorm *norm) {
    enum { BLOCK = 512 };
    const int64_t plane = norm->outer * norm->inner / norm->batch;
    const int height = (int)min_i64(power_of_two_below(norm->batch), BLOCK / WARP);
    Order order = block_order(clamp_i64(power_of_two_above(plane), WARP, BLOCK / height), height,
                              MERGE_HALVES);
    order.row = plane;
    return order;
}

/* batch_norm_backward_cuda, in ATen's native/cuda/Normalization.cu */
static void plan_for_gpu(BatchNormBackwardPlan *plan, const BatchNorm *norm) {
    const bool needs_sums = norm->training || norm->grad_weight.data || norm->grad_bias.data;
    if (needs_sums && norm->output && !norm->input_lies_in_columns) {
        plan->variant = BN_BACKWARD_GPU;
        plan->sums.order = gpu_plane_order(norm, MERGE_HALVES);
    } else if (norm->input_lies_in_columns && norm->gradient_lies_in_columns) {
        plan->variant = BN_BACKWARD_GPU_COLUMNS;
        plan->sums.order = gpu_channels_last_order(norm);
    } else {
        plan->variant = BN_BACKWARD_GPU_STRIDED;
        plan->sums.order = gpu_strided_order(norm);
    }
}

static const FidelityRule *rule_of(const EmulationTarget *target, const BatchNorm *norm) {
    if (target->kind == TARGET_CPU && is_16_bit_float(norm->dtype))
        return &rules[RULE_16_BITS_ON_CPU];
    const bool is_usual =
        norm->training && norm->output && !norm->scattered && norm->gradient_lies_alike;
    return &rules[is_usual ? RULE_USUAL : RULE_OTHER];
}

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    const BatchNorm *norm = problem;
    BatchNormBackwardPlan *plan = storage;
    *plan = (BatchNormBackwardPlan){serial_sums(target), BN_BACKWARD_GPU,
                                    .math_function = math_library_of(target)};
    *rule = rule_of(target, norm);
    if (target->kind == TARGET_CPU) plan_for_cpu(plan, norm, target);
    if (target->kind != TARGET_GPU) return TN_OK;
    if (backward_goes_to_cudnn(norm, target->settings)) {
        plan_cudnn_batch_norm_backward(plan, norm, target->gpu);
        const bool has_ragged_rounds = plan->sums.order.tree.row_groups.turns > 1 &&
                                       (norm->outer % WARP != 0 || norm->channels % 4 != 0);
        *rule = &rules[norm->grad_bias.data && !has_ragged_rounds ? RULE_CUDNN
                                                                  : RULE_UNCONFIRMED_CUDNN];
    } else {
        plan_for_gpu(plan, norm);
    }
    return TN_OK;
}

static bool plan_portably(void *storage, tn_dtype accumulator, const void *problem) {
    (void)problem;
    *(BatchNormBackwardPlan *)storage = (BatchNormBackwardPlan){
        portable_sums(accumulator), BN_BACKWARD_PORTABLE, .math_function = MATH_PORTABLE};
    return true;
}

const Planner batch_norm_backward_planner = {&layout, imitate, plan_portably, PLANNER_RULES(rules)};

bool backward_needs_channels_first(const Call *call, const BatchNorm *norm) {
    return imitates_gpu(call) && !norm->resembles_channels_last &&
           backward_goes_to_cudnn(norm, call->settings);
}
