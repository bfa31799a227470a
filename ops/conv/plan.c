#include "ops/conv/plan.h"

#include "dispatch/planner.h"
#include "dispatch/profile.h"
#include "ops/conv/problem.h"
#include "runtime/plan_layout.h"

static const PlanMember members[] = {
    PLAN_NESTED(ConvPlan, gemm, &gemm_plan_layout),
};

static const PlanLayout layout = {PLAN_MEMBERS(members)};

enum { RULE_CUDNN, RULE_CUDNN_3D, RULE_BENCHMARKED, RULE_OTHER };

static const FidelityRule rules[] = {
    [RULE_CUDNN] = {"conv1d and conv2d in cuDNN", TN_APPROXIMATE, TN_ASSUMED, TN_VERIFIED,
                    TN_RESTS_ON_CUDNN},
    [RULE_CUDNN_3D] = {"conv3d in cuDNN", TN_APPROXIMATE, TN_APPROXIMATE, TN_VERIFIED,
                       TN_RESTS_ON_CUDNN},
    [RULE_BENCHMARKED] = {"convolutions under cudnn.benchmark, which picks a kernel by timing",
                          TN_IMITATES_NOTHING, TN_APPROXIMATE, TN_APPROXIMATE, TN_RESTS_ON_CUDNN},
    [RULE_OTHER] =
        {"convolutions that are depthwise, transposed or not in cuDNN, and the backward op",
         TN_APPROXIMATE, TN_ASSUMED, TN_APPROXIMATE, TN_RESTS_ON_PYTORCH},
};

/* TF32 is only a permission. cuDNN's heuristics mostly take it up where the sums are long enough to
 * repay their set-up, which with channels first includes changing the layout. */
static bool cudnn_takes_tf32(const Conv *conv) {
    const int64_t channels = conv->weight.channels, taps = spatial_size(&conv->weight);
    if (conv->channels_last) return channels >= 16 && channels * taps >= 32;
    return channels * taps >= (taps == 1 ? 64 : 384);
}

static const FidelityRule *rule_of(const EmulationTarget *target, const Conv *conv, bool by_cudnn) {
    const FidelityRule *onednn_rule = onednn_rounding_rule(target, conv->dtype);
    if (onednn_rule) return onednn_rule;
    if (target->kind == TARGET_GPU && by_cudnn && target->settings->cudnn_benchmark)
        return &rules[RULE_BENCHMARKED];
    if (conv->pass != CONV_OUTPUT || conv->is_transposed || !by_cudnn) return &rules[RULE_OTHER];
    return &rules[conv->spatial_rank == 3 ? RULE_CUDNN_3D : RULE_CUDNN];
}

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    const Conv *conv = problem;
    const bool is_depthwise =
        conv->groups > 1 && conv->weight.channels == 1 && !conv->is_transposed;
    const bool by_cudnn = target->settings->cudnn && !is_depthwise && !conv->omits_windows;
    GemmPlan *plan = &((ConvPlan *)storage)->gemm;
    *plan = basic_gemm_plan(target, conv->dtype, conv_k(conv));
    *rule = rule_of(target, conv, by_cudnn);
    if (target->kind != TARGET_GPU || is_depthwise) return TN_OK;

    plan->bias = by_cudnn ? BIAS_AFTER_ROUNDING : BIAS_BEFORE_ROUNDING;
    const bool permits_tf32 = by_cudnn ? target->settings->conv_tf32 && cudnn_takes_tf32(conv)
                                       : target->settings->matmul_tf32;
    const bool as_tf32 = conv->dtype == TN_FLOAT32 && has_tf32(target) && permits_tf32;
    const bool fills_blocks = is_16_bit_float(conv->dtype) && conv->weight.channels >= 8;
    return as_tf32 || fills_blocks ? plan_tensor_cores(plan, target, conv->dtype) : TN_OK;
}

static bool plan_portably(void *storage, tn_dtype accumulator, const void *problem) {
    *(ConvPlan *)storage = (ConvPlan){portable_gemm_plan(accumulator, conv_k(problem))};
    return true;
}

const Planner conv_planner = {&layout, imitate, plan_portably, PLANNER_RULES(rules)};

/* The format decides the order of the terms, so the portable profile keeps to channels first. So
 * does float64 on a GPU, in cudnn_conv_suggest_memory_format of ATen's native/ConvUtils.h. */
bool convolves_channels_last(const Call *call, tn_dtype dtype) {
    return !is_portable(call) && !(imitates_gpu(call) && dtype == TN_FLOAT64);
}
