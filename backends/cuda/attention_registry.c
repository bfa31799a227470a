/* The GPU's attention kernels in order of preference, and the calls that each is for. */
#include "backends/cuda/registry.h"
#include "backends/replay/predicates.h"

#ifndef TENON_HAS_CUDNN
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

// clang-format off
const KernelEntry planned_attention_kernels[] = {
    {{"attention_cudnn", "fused attention, where PyTorch would call cuDNN"},
     .run = {.float32 = cudnn_attention}, .supports = follows_pytorch},
    {{"attention_wgmma", "invariant attention on sm_90, for aligned heads of up to 128 elements"},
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
