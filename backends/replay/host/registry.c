/* The kernels that follow plans on the host, for one instruction set. */
#include "backends/cpu/builds.h"
#include "backends/cpu/simd/processor.h"
#include "backends/cpu/sort.h"
#include "backends/replay/host/rowwise/row_blocks.h"
#include "backends/replay/predicates.h"
#include "ops/conv/plan.h"
#include "ops/conv/problem.h"

DECLARE_BUILDS(host_gemm);
DECLARE_BUILDS(host_scaled_gemm);
DECLARE_BUILDS(host_conv);
DECLARE_BUILDS(host_depthwise);
DECLARE_BUILDS(host_attention);
DECLARE_BUILDS(host_invariant_attention);
DECLARE_BUILDS(host_attention_backward);
DECLARE_BUILDS(host_attention_backward_tiled);
DECLARE_BUILDS(host_depthwise_backward);
DECLARE_BUILDS(host_winograd);
Kernel BASELINE_BUILD(host_pool, float32), BASELINE_BUILD(host_pool, float64),
    BASELINE_BUILD(host_pool, float80);
DECLARE_BUILDS(cpu_scatter);
DECLARE_BUILDS(host_rows);
DECLARE_BUILDS(cpu_interpolate);
DECLARE_BUILDS(scan_pairwise);
DECLARE_BUILDS(host_scan);
DECLARE_BUILDS(sum_pairwise);
DECLARE_BUILDS(reduce_pairwise);
DECLARE_BUILDS(host_reduce);
DECLARE_BUILDS(host_map);
DECLARE_BUILDS(host_moments);
KernelPredicate BUILD(suits_host_rows, float32), BUILD(suits_host_moments, float32);

/* A sum that rounds to nothing narrower than the value type, which is then its accumulator. */
static bool only_adds(const Launch *launch, const void *problem) {
    const PlannedReduction *planned = problem;
    const bool adds =
        planned->reducer.combine == COMBINE_SUM || planned->reducer.combine == COMBINE_PAIR;
    const bool narrows = is_16_bit_float(planned->accumulator) ||
                         (planned->narrowing && planned->narrowing != planned->accumulator);
    return reduces_pairwise(launch, problem) && adds && !narrows && planned->term != TERM_POWER;
}

static bool is_one_fma_chain(const GemmPlan *plan) {
    return !plan->tensor_core.block && plan->split_k == 1 && plan->lanes == 1 && !plan->chain &&
           plan->fma & FUSES_SUMS && plan->tf32 == TF32_OFF && !is_16_bit_float(plan->accumulator);
}

static bool is_depthwise_chain(const Launch *launch, const void *problem) {
    const Conv *conv = problem;
    const ConvPlan *plan = launch->plan;
    const bool is_depthwise = conv->weight.channels == 1,
               is_by_channel = plan->terms == TERMS_BY_CHANNEL && plan->channel_tile == 1;
    const bool suits = plan->skips_padding ? is_depthwise || is_by_channel
                                           : is_depthwise && conv->groups == conv->output.channels;
    return conv->pass == CONV_OUTPUT && suits && is_one_fma_chain(&plan->gemm) &&
           plan->epilogue == EPILOGUE_PLAIN && plan->taps == TAPS_BY_ROWS;
}

static bool is_depthwise_gradient(const Launch *launch, const void *problem) {
    const Conv *conv = problem;
    const ConvPlan *plan = launch->plan;
    if (conv->weight.channels > 1 || conv->spatial_rank == 3 || conv->bias ||
        launch->accumulator != TN_FLOAT32 || !plan->skips_padding || !is_one_fma_chain(&plan->gemm))
        return false;
    if (conv->pass == CONV_WEIGHT_GRADIENT) return plan->terms == TERMS_BY_SAMPLE;
    return conv->pass == CONV_INPUT_GRADIENT &&
           (plan->taps == TAPS_BY_ROWS || plan->taps == TAPS_REVERSED);
}

static bool is_winograd_window(const Window *window) {
    return window->size == 3 && window->stride == 1 && window->dilation == 1;
}

static bool follows_winograd(const Launch *launch, const void *problem) {
    const Conv *conv = problem;
    const ConvPlan *plan = launch->plan;
    return plan->terms == TERMS_WINOGRAD && conv->pass == CONV_WEIGHT_GRADIENT &&
           launch->accumulator == TN_FLOAT32 && conv->spatial_rank == 2 && conv->groups == 1 &&
           is_winograd_window(&conv->windows[AXIS_Y]) && is_winograd_window(&conv->windows[AXIS_X]);
}

// clang-format off
static const KernelEntry rowwise_kernels[] = {
#if VECTOR_FUSES
    {{"portable_rows_fused", "the portable profile's softmax and row norms, in float32"},
     .run = {IN_FLOAT32(host_rows)}, .supports = BUILD(suits_host_rows, float32)},
#endif
    {{"portable_row_blocks", "the portable profile's row functions, on many rows"},
     .run = {host_row_blocks, host_row_blocks, .float80 = host_row_blocks},
     .supports = has_enough_row_blocks},
    END_OF_KERNELS,
};

const Backend FOR_ISA(cpu_executor) = {ISA_TEXT, .families = {
    [FAMILY_GEMM] = KERNEL_LIST(
        {{"replay_gemm", "any matmul that follows a plan"},
         .run = {IN_FLOATS(host_gemm), IN_FLOAT80(host_gemm)}}),
    [FAMILY_SCALED_GEMM] = KERNEL_LIST(
        {{"replay_scaled_gemm", "any float8 matmul that follows a plan"},
         .run = {IN_FLOAT32(host_scaled_gemm)}}),
    [FAMILY_ROWWISE] = rowwise_kernels,
    [FAMILY_ATTENTION] = KERNEL_LIST(
        {{"replay_invariant_attention", "attention in the invariant profile's blocks"},
         .run = {IN_FLOAT32(host_invariant_attention)}, .supports = is_invariant_attention},
        {{"replay_attention", "fused attention that follows a plan"},
         .run = {IN_FLOAT32(host_attention)}, .supports = imitates_attention}),
    [FAMILY_ATTENTION_BACKWARD] = KERNEL_LIST(
        {{"replay_invariant_attention_backward", "the gradients of invariant attention"},
         .run = {IN_FLOAT32(host_attention_backward_tiled)}, .supports = has_own_gradients},
        {{"replay_attention_backward", "the gradients of fused attention that follows a plan"},
         .run = {IN_FLOAT32(host_attention_backward)}, .supports = imitates_gradients}),
    [FAMILY_INTERPOLATE] = KERNEL_LIST(
        {{"interpolate", "any interpolation, and its gradient"},
         .run = {IN_FLOATS(cpu_interpolate), IN_FLOAT80(cpu_interpolate)}}),
    [FAMILY_SCAN] = KERNEL_LIST(
        {{"scan_pairwise", "running sums in pairwise order"},
         .run = {IN_FLOATS(scan_pairwise), IN_FLOAT80(scan_pairwise)},
         .supports = scans_pairwise},
        {{"replay_scan", "running sums in a plan's other orders, and products"},
         .run = {IN_FLOATS(host_scan), IN_FLOAT80(host_scan)}, .supports = scans_otherwise}),
    [FAMILY_SORT] = KERNEL_LIST(
        {{"replay_sort", "sorts and selections with a plan's ties"}, .run = {.int64 = host_sort}}),
    [FAMILY_CONV] = KERNEL_LIST(
        {{"replay_depthwise", "depthwise convolutions whose plan is one chain of FMAs"},
         .run = {IN_FLOATS(host_depthwise)}, .supports = is_depthwise_chain},
        {{"replay_depthwise_backward", "their gradients, where the plan skips the padding"},
         .run = {IN_FLOAT32(host_depthwise_backward)}, .supports = is_depthwise_gradient},
        {{"replay_winograd", "3x3 weight gradients whose plan is Winograd's"},
         .run = {IN_FLOAT32(host_winograd)}, .supports = follows_winograd},
        {{"replay_conv", "any convolution that follows a plan"},
         .run = {IN_FLOATS(host_conv), IN_FLOAT80(host_conv)}}),
    [FAMILY_POOL] = KERNEL_LIST(
        {{"pool", "any pooling"},
         .run = {BASELINE_BUILD(host_pool, float32), BASELINE_BUILD(host_pool, float64), IN_FLOAT80(host_pool)}}),
    [FAMILY_SCATTER] = KERNEL_LIST(
        {{"scatter", "any scatter"}, .run = {IN_FLOATS(cpu_scatter), IN_FLOAT80(cpu_scatter)}}),
    [FAMILY_PLANNED_REDUCE] = KERNEL_LIST(
        {{"sum_pairwise", "a plan's plain sums in pairwise order"},
         .run = {IN_FLOATS(sum_pairwise)}, .supports = only_adds},
        {{"reduce_pairwise", "a plan's reductions in pairwise order"},
         .run = {IN_FLOATS(reduce_pairwise), IN_FLOAT80(reduce_pairwise)},
         .supports = reduces_pairwise},
        {{"replay_reduce", "a plan's reductions in the other orders"},
         .run = {IN_FLOATS(host_reduce), IN_FLOAT80(host_reduce)}, .supports = reduces_otherwise}),
    [FAMILY_MAP] = KERNEL_LIST(
        {{"replay_map", "a plan's elementwise steps"}, .run = {IN_FLOATS(host_map)}}),
    [FAMILY_MOMENTS] = KERNEL_LIST(
        {{"moments_pairwise", "the portable profile's means and variances, along rows"},
         .run = {IN_FLOATS(host_moments)}, .supports = BUILD(suits_host_moments, float32)}),
}};
// clang-format on
