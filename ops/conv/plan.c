#include "ops/conv/plan.h"

#include "dispatch/planner.h"
#include "dispatch/profile.h"
#include "ops/conv/routes.h"
#include "runtime/plan_layout.h"
#include "runtime/rounding.h"

#include <math.h>

static const PlanMember members[] = {
    PLAN_NESTED(ConvPlan, gemm, &gemm_plan_layout),
    PLAN_NUMBER(ConvPlan, terms, FIELD_TERMS),
    PLAN_NUMBER(ConvPlan, channel_tile, FIELD_CHANNEL_TILE),
    PLAN_NUMBER(ConvPlan, taps, FIELD_TAPS),
    PLAN_NUMBER(ConvPlan, k_vector, FIELD_K_VECTOR),
    PLAN_NUMBER(ConvPlan, skips_padding, FIELD_PADDING),
    PLAN_NUMBER(ConvPlan, epilogue, FIELD_EPILOGUE),
};

static const PlanLayout layout = {PLAN_MEMBERS(members)};

enum {
    RULE_MEASURED,
    RULE_CUDNN,
    RULE_UNMODELLED,
    RULE_BENCHMARKED,
    RULE_DEPTHWISE,
    RULE_DEPTHWISE_GRADIENTS,
    RULE_MEASURED_GRADIENTS,
    RULE_RACING,
    RULE_OTHER
};

static const FidelityRule rules[] = {
    [RULE_MEASURED] = {"convolutions whose cuDNN kernel the machine file has measured",
                       TN_IMITATES_NOTHING, TN_VERIFIED, TN_IMITATES_NOTHING, TN_RESTS_ON_CUDNN},
    [RULE_CUDNN] = {"other convolutions in cuDNN", TN_APPROXIMATE, TN_ASSUMED, TN_VERIFIED,
                    TN_RESTS_ON_CUDNN},
    [RULE_UNMODELLED] = {"convolutions whose cuDNN kernel no plan fits, such as an FFT",
                         TN_IMITATES_NOTHING, TN_APPROXIMATE, TN_IMITATES_NOTHING,
                         TN_RESTS_ON_CUDNN},
    [RULE_BENCHMARKED] = {"convolutions under cudnn.benchmark, which picks a kernel by timing",
                          TN_IMITATES_NOTHING, TN_APPROXIMATE, TN_APPROXIMATE, TN_RESTS_ON_CUDNN},
    [RULE_DEPTHWISE] = {"depthwise convolutions in PyTorch's own kernels", TN_APPROXIMATE,
                        TN_VERIFIED, TN_APPROXIMATE, TN_RESTS_ON_PYTORCH},
    [RULE_DEPTHWISE_GRADIENTS] = {"their gradients, in one or two dims and not in float64",
                                  TN_APPROXIMATE, TN_ASSUMED, TN_APPROXIMATE, TN_RESTS_ON_PYTORCH},
    [RULE_MEASURED_GRADIENTS] = {"gradients and transposed convolutions of ordinary values, whose "
                                 "cuDNN kernel the machine file has measured",
                                 TN_IMITATES_NOTHING, TN_ASSUMED, TN_IMITATES_NOTHING,
                                 TN_RESTS_ON_CUDNN},
    [RULE_RACING] = {"gradients and transposed convolutions whose cuDNN kernel adds with atomics",
                     TN_IMITATES_NOTHING, TN_APPROXIMATE, TN_IMITATES_NOTHING, TN_RESTS_ON_ATOMICS},
    [RULE_OTHER] = {"other gradients and transposed convolutions, and those not in cuDNN",
                    TN_APPROXIMATE, TN_ASSUMED, TN_APPROXIMATE, TN_RESTS_ON_PYTORCH},
};

/* For calls that the machine file knows nothing of. TF32 is only a permission, which the libraries
 * mostly take up unless there are few channels. */
static tn_status guess_kernel(ConvPlan *plan, const EmulationTarget *target, const Conv *conv,
                              bool permits_tf32) {
    const bool as_tf32 = conv->dtype == TN_FLOAT32 && has_tf32(target) && permits_tf32;
    if (conv->weight.channels < 8 || !(as_tf32 || is_16_bit_float(conv->dtype))) return TN_OK;
    return plan_tensor_cores(&plan->gemm, target, conv->dtype);
}

static float float_at(const char *data, tn_dtype dtype, int64_t index) {
    if (dtype == TN_FLOAT32) return ((const float *)data)[index];
    const uint16_t bits = ((const uint16_t *)data)[index];
    return dtype == TN_FLOAT16 ? widen_float16(bits) : widen_bfloat16(bits);
}

/* Whether no sum of products of two such values can underflow or overflow a float. */
static bool holds_ordinary_values(const FeatureMap *map, tn_dtype dtype) {
    const int64_t count = feature_count(map);
    for (int64_t i = 0; i < count; i++) {
        const float size = fabsf(float_at(map->data, dtype, i));
        if (size != 0 && !(size >= 0x1p-36F && size <= 0x1p36F)) return false;
    }
    return true;
}

/* cuDNN's backward kernels differ in which zeros they multiply, and in what they flush to zero.
 * Plans do not say, since only extreme values show it. A measured call is simulated, so its
 * operands lie on the host. */
static bool has_ordinary_operands(const Conv *conv) {
    const FeatureMap *other = conv->pass == CONV_INPUT_GRADIENT ? &conv->weight : &conv->input;
    return conv->dtype != TN_FLOAT64 && holds_ordinary_values(&conv->output, conv->dtype) &&
           holds_ordinary_values(other, conv->dtype);
}

static const FidelityRule *cudnn_rule(tn_choice_source source, const Conv *conv) {
    const bool is_forward = conv->pass == CONV_OUTPUT;
    switch (source) {
    case TN_CHOICE_MEASURED:
        if (is_forward) return &rules[RULE_MEASURED];
        if (has_ordinary_operands(conv)) return &rules[RULE_MEASURED_GRADIENTS];
        break;
    case TN_CHOICE_UNMODELLED: return &rules[RULE_UNMODELLED];
    case TN_CHOICE_RACING: return &rules[RULE_RACING];
    case TN_CHOICE_PREDICTED:
    case TN_CHOICE_UNKNOWN: break;
    }
    return &rules[is_forward && !conv->is_transposed ? RULE_CUDNN : RULE_OTHER];
}

/* PyTorch adds the bias to cuDNN's result, in a kernel of its own. */
static tn_status plan_cudnn(ConvPlan *plan, const FidelityRule **rule,
                            const EmulationTarget *target, const Conv *conv) {
    enum { USUAL_TILE_BYTES = 128 };
    const LibraryCall call = cudnn_call(conv, target->settings);
    tn_choice_source source;
    TRY(follow_library(&source, plan, &layout, target, &call));
    plan->gemm.bias = BIAS_AFTER_ROUNDING;
    *rule = target->settings->cudnn_benchmark ? &rules[RULE_BENCHMARKED] : cudnn_rule(source, conv);
    if (source != TN_CHOICE_UNKNOWN) return TN_OK;
    TRY(guess_kernel(plan, target, conv, target->settings->conv_tf32));
    if (plan->gemm.tensor_core.block) {
        plan->terms = TERMS_BY_CHANNEL;
        plan->channel_tile = USUAL_TILE_BYTES / (int)dtype_size(conv->dtype);
    }
    return TN_OK;
}

/* ATen's native/cuda/DepthwiseConv2d.cu starts from the bias, and DepthwiseConv3d.cu adds it last.
 */
static const FidelityRule *plan_depthwise(ConvPlan *plan, const Conv *conv) {
    plan->skips_padding = true;
    plan->gemm.bias = conv->spatial_rank == 3 ? BIAS_BEFORE_ROUNDING : BIAS_FIRST;
    if (conv->pass == CONV_OUTPUT) return &rules[RULE_DEPTHWISE];
    plan->terms = conv->pass == CONV_WEIGHT_GRADIENT ? TERMS_BY_SAMPLE : TERMS_BY_CHANNEL;
    return &rules[conv->spatial_rank < 3 && conv->dtype != TN_FLOAT64 ? RULE_DEPTHWISE_GRADIENTS
                                                                      : RULE_OTHER];
}

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    const Conv *conv = problem;
    ConvPlan *plan = storage;
    *plan = (ConvPlan){basic_gemm_plan(target, conv->dtype, conv_k(conv)), .channel_tile = 1};
    *rule = onednn_rounding_rule(target, conv->dtype);
    if (!*rule) *rule = &rules[RULE_OTHER];
    if (target->kind != TARGET_GPU) return TN_OK;

    switch (conv_route(conv, target->settings)) {
    case ROUTE_CUDNN: return plan_cudnn(plan, rule, target, conv);
    case ROUTE_DEPTHWISE: *rule = plan_depthwise(plan, conv); return TN_OK;
    case ROUTE_MATMULS: break;
    }
    return guess_kernel(plan, target, conv, target->settings->matmul_tf32);
}

static bool plan_portably(void *storage, tn_dtype accumulator, const void *problem) {
    *(ConvPlan *)storage =
        (ConvPlan){portable_gemm_plan(accumulator, conv_k(problem)), .channel_tile = 1};
    return true;
}

const Planner conv_planner = {&layout, imitate, plan_portably, PLANNER_RULES(rules)};

/* The format decides the order of the terms, so the portable profile keeps to channels first. So
 * does float64 on a GPU, in cudnn_conv_suggest_memory_format of ATen's native/ConvUtils.h. */
bool convolves_channels_last(const Call *call, tn_dtype dtype) {
    return !is_reproducible(call) && !(imitates_gpu(call) && dtype == TN_FLOAT64);
}
