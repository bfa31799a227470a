/* The GPU's attention kernels in order of preference, and the calls that each is for. */
#include "backends/cuda/registry.h"

#ifndef TENON_HAS_CUDNN
#define cudnn_attention without_cudnn
#define cudnn_attention_backward without_cudnn
#endif

static bool follows_pytorch(const Launch *launch, const void *problem) {
    (void)problem;
    return imitates_pytorch(launch);
}

// clang-format off
const KernelEntry planned_attention_kernels[] = {
    {{"attention_cudnn", "fused attention, where PyTorch would call cuDNN"},
     .run = {.float32 = cudnn_attention}, .supports = follows_pytorch},
    END_OF_KERNELS,
};

const KernelEntry planned_attention_backward_kernels[] = {
    {{"attention_backward_cudnn", "the gradients of attention, where PyTorch would call cuDNN"},
     .run = {.float32 = cudnn_attention_backward}, .supports = follows_pytorch},
    END_OF_KERNELS,
};
// clang-format on
