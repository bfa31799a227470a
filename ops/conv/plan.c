#include "ops/gemm/plan.h"
#include "ops/conv/problem.h"

/* TF32 is only a permission. cuDNN's heuristics mostly take it up where the sums are long enough to
 * repay their set-up, which with channels first includes changing the layout. */
static bool cudnn_takes_tf32(const Conv *conv) {
    const int64_t channels = conv->weight.channels, taps = conv->weight.height * conv->weight.width;
    if (conv->channels_last) return channels >= 16 && channels * taps >= 32;
    return channels * taps >= (taps == 1 ? 64 : 384);
}

static Claim claim_of(const Original *original, const Conv *conv, bool by_cudnn) {
    if (onednn_may_round(original, conv->dtype)) return CLAIM_ONEDNN_REDUCED_PRECISION;
    if (original->side == SIDE_GPU && by_cudnn && original->settings->cudnn_benchmark)
        return CLAIM_BENCHMARKED_CONVOLUTION;
    return conv->pass == CONV_OUTPUT && by_cudnn ? CLAIM_CONVOLUTION : CLAIM_OTHER_CONVOLUTION;
}

tn_status plan_conv(Plan *plan, Claim *claim, const Original *original, const void *problem) {
    const Conv *conv = problem;
    const bool is_depthwise = conv->groups > 1 && conv->weight.channels == 1;
    const bool by_cudnn = original->settings->cudnn && !is_depthwise;
    *claim = claim_of(original, conv, by_cudnn);
    if (original->side == SIDE_CPU) plan_cpu_product(plan, conv->dtype, conv_depth(conv));
    if (original->side != SIDE_GPU || is_depthwise) return TN_OK;

    plan->rounded_before_bias = by_cudnn;
    const bool permits_tf32 = by_cudnn ? original->settings->conv_tf32 && cudnn_takes_tf32(conv)
                                       : original->settings->matmul_tf32;
    const bool as_tf32 = conv->dtype == TN_FLOAT32 && has_tf32(original) && permits_tf32;
    const bool fills_blocks = is_16_bit_float(conv->dtype) && conv->weight.channels >= 8;
    return as_tf32 || fills_blocks ? plan_tensor_cores(plan, original, conv->dtype) : TN_OK;
}
