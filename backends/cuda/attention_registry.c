/* The GPU's attention kernels in order of preference, and the calls that each is for. */
#include "backends/cuda/registry.h"
#include "backends/replay/predicates.h"
#include "ops/attention/problem.h"

#ifdef TENON_HAS_CUDNN
enum { HAS_CUDNN = true };
#else
enum { HAS_CUDNN = false };
#define cudnn_attention without_cudnn
#define cudnn_attention_backward without_cudnn
#endif

static bool follows_pytorch(const Launch *launch, const void *problem) {
    (void)problem;
    return imitates_pytorch(launch);
}

static bool suits_invariant_wgmma(const Launch *launch, const void *problem) {
    return is_invariant_attention(launch, problem) && suits_hopper_attention(launch, problem);
}

static bool suits_wgmma_gradients(const Launch *launch, const void *problem) {
    return has_own_gradients(launch, problem) && is_hopper(launch);
}

static bool suits_mma_gradients(const Launch *launch, const void *problem) {
    return has_own_gradients(launch, problem) && has_tf32_and_bfloat16(launch) &&
           widest_head(&((const AttentionBackward *)problem)->forward) <= 128;
}

static bool is_native(const Launch *launch, const void *problem) {
    (void)problem;
    return launch->settings->profile == PROFILE_NATIVE;
}

static bool needs_portable_bits(const Launch *launch, const void *problem) {
    return !is_native(launch, problem);
}

static bool is_native_from_sm_80(const Launch *launch, const void *problem) {
    return is_native(launch, problem) && has_tf32_and_bfloat16(launch);
}

static bool suits_native_mma(const Launch *launch, const void *problem) {
    return is_native_from_sm_80(launch, problem) &&
           is_16_bit_float(((const Attention *)problem)->query.dtype);
}

static bool suits_native_wgmma(const Launch *launch, const void *problem) {
    return suits_native_mma(launch, problem) && suits_hopper_attention(launch, problem);
}

/* cuDNN's kernel for one query does not repeat its bits. A mask would have to become a bias. */
static bool suits_native_cudnn(const Launch *launch, const void *problem) {
    const Attention *a = problem;
    const int64_t largest_head = is_hopper(launch) ? 256 : 128;
    return suits_native_mma(launch, problem) && launch->settings->cudnn && !a->bias.data &&
           a->queries > 1 && a->keys > 1 && (a->head_size | a->value_size) % 8 == 0 &&
           max_i64(a->head_size, a->value_size) <= largest_head && a->scale >= 0x1p-64 &&
           a->scale <= 0x1p64;
}

/* cuDNN compiles a few kernels for each head size, and then still takes many milliseconds to plan
 * each new shape. (Its kernel cache is no way out: in 9.19 that gives wrong results for attention
 * of any but the first shape.) A large call repays the planning if its shape recurs, which that of
 * a causal prompt of a ragged length will not. Without wgmma our kernels are so much slower that
 * the layers of one huge prompt repay it too. */
static bool repays_cudnn(const Launch *launch, const void *problem) {
    enum { FEWEST_QUERIES = 64, ROUND_LENGTH = 128, LARGE = 1 << 23, HUGE_CALL = 1 << 27 };
    const Attention *a = problem;
    const double scores = (double)(a->batch * a->query.count * a->queries) * (double)a->keys;
    if (!HAS_CUDNN || a->queries < FEWEST_QUERIES || scores < LARGE) return false;
    return !a->is_causal || (a->queries | a->keys) % ROUND_LENGTH == 0 ||
           (scores >= HUGE_CALL && !suits_hopper_attention(launch, problem));
}

// clang-format off
const KernelEntry attention_kernels[] = {
    {{"attention_portable", "the portable profile's attention"},
     .run = {IN_FLOATS(cuda_portable_attention)}, .supports = needs_portable_bits},
    {{"attention_cudnn", "16-bit attention of several queries with no mask, where cuDNN is "
                         "permitted"},
     .run = {.float32 = cudnn_attention}, .supports = suits_native_cudnn,
     .is_default = repays_cudnn},
    {{"attention_wgmma", "16-bit attention on sm_90, for aligned heads of up to 256 elements"},
     .run = {.float32 = hopper_attention}, .supports = suits_native_wgmma,
     .is_default = fills_hopper_tiles},
    {{"attention_mma", "native and invariant 16-bit attention, from compute capability 8.0 on"},
     .run = {.float32 = mma_attention}, .supports = suits_native_mma},
    {{"attention_tf32x3", "native attention in float32, from compute capability 8.0 on"},
     .run = {.float32 = cuda_attention_tf32x3}, .supports = is_native_from_sm_80},
    {{"attention_float64_mma", "native attention in float64, from compute capability 8.0 on"},
     .run = {.float64 = cuda_attention_float64_mma}, .supports = is_native_from_sm_80},
    {{"attention_fma", "any native attention"},
     .run = {IN_FLOATS(cuda_attention_fma)}, .supports = is_native},
    END_OF_KERNELS,
};

const KernelEntry planned_attention_kernels[] = {
    {{"attention_cudnn", "fused attention, where PyTorch would call cuDNN"},
     .run = {.float32 = cudnn_attention}, .supports = follows_pytorch},
    {{"attention_wgmma", "invariant attention on sm_90, for aligned heads of up to 256 elements"},
     .run = {.float32 = hopper_attention}, .supports = suits_invariant_wgmma,
     .is_default = fills_hopper_tiles},
    {{"attention_mma", "any invariant attention, which it splits among thread blocks in decoding"},
     .run = {.float32 = mma_attention}, .supports = is_invariant_attention},
    END_OF_KERNELS,
};

const KernelEntry attention_backward_kernels[] = {
    {{"attention_backward_cudnn", "the gradients of attention, where PyTorch would call cuDNN"},
     .run = {.float32 = cudnn_attention_backward}, .supports = imitates_gradients},
    {{"attention_backward_wgmma", "native and invariant gradients of 16-bit attention, on sm_90"},
     .run = {.float32 = hopper_attention_backward}, .supports = suits_wgmma_gradients},
    {{"attention_backward_mma", "the same from sm_80 on, for heads of up to 128 elements"},
     .run = {.float32 = mma_attention_backward}, .supports = suits_mma_gradients},
    END_OF_KERNELS,
};
// clang-format on
