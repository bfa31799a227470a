// The shapes of grids, and the ways to launch them.
#pragma once

#include "backends/cuda/common/indexer.cuh"
#include "backends/cuda/kernels.h"
#include "backends/cuda/status.h"

#include <initializer_list>

constexpr int BLOCK_THREADS = 256;
constexpr int WARP_THREADS = 32;

inline int power_of_two_within(int64_t wanted, int limit) {
    int power = 1;
    while (power < wanted && power < limit)
        power *= 2;
    return power;
}

// A whole block, `width` threads wide or as near as a power of two up to `limit` comes.
inline dim3 block_of_width(int64_t width, int limit = BLOCK_THREADS) {
    const int x = power_of_two_within(width, limit);
    return dim3(x, BLOCK_THREADS / x);
}

template <typename Job>
tn_status launch_kernel(const Launch *launch, void (*kernel)(Job), int64_t blocks, int64_t splits,
                        dim3 block, const Job &job, size_t shared_bytes = 0) {
    if (!kernel) return FAIL(TN_ERROR_UNSUPPORTED, "no CUDA kernel was built for this function");
    if (blocks > INT32_MAX)
        return FAIL(TN_ERROR_UNSUPPORTED, "the tensor is too large for one grid");
    kernel<<<dim3(unsigned(blocks), unsigned(splits)), block, shared_bytes,
             cudaStream_t(launch->stream)>>>(job);
    return launch_status();
}

// It can be lower than the GPU's own, since the driver compiles PTX for newer GPUs.
template <typename Job>
tn_status capability_built_for(int *capability, void (*kernel)(Job)) {
    cudaFuncAttributes attributes;
    TRY(cuda_status(cudaFuncGetAttributes(&attributes, kernel), "load a kernel"));
    *capability = attributes.ptxVersion;
    return TN_OK;
}

// From sm_90 on, a kernel can be made ready while the one before it still runs. It must call this
// before it touches memory.
__device__ inline void wait_for_turn() {
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
    cudaTriggerProgrammaticLaunchCompletion();
#endif
}

// Code that was built for another generation might not wait. Graphs record early launches from
// CUDA 12.3 on.
inline bool can_launch_early(const Launch *launch) {
    const int capability = launch->hardware->compute_capability;
    bool is_built = false;
    for (const int architecture : {__CUDA_ARCH_LIST__})
        is_built |= architecture == 10 * capability;
    return is_built && capability >= 90 && (!launch->capturing || CUDART_VERSION >= 12030);
}

template <typename Job>
tn_status launch_with(const Launch *launch, cudaLaunchAttribute attribute, void (*kernel)(Job),
                      dim3 grid, dim3 block, const Job &job, size_t shared_bytes = 0) {
    const cudaLaunchConfig_t shape = {grid,       block, shared_bytes, cudaStream_t(launch->stream),
                                      &attribute, 1};
    return cuda_status(cudaLaunchKernelEx(&shape, kernel, job), "launch a kernel");
}

// For kernels that start with wait_for_turn.
template <typename Job>
tn_status launch_early(const Launch *launch, void (*kernel)(Job), int64_t blocks, int64_t splits,
                       dim3 block, const Job &job, size_t shared_bytes = 0) {
    if (!kernel || !can_launch_early(launch) || blocks > INT32_MAX)
        return launch_kernel(launch, kernel, blocks, splits, block, job, shared_bytes);
    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = true;
    return launch_with(launch, early, kernel, dim3(unsigned(blocks), unsigned(splits)), block, job,
                       shared_bytes);
}

template <typename Job>
tn_status allow_shared_bytes(void (*kernel)(Job), int bytes) {
    return cuda_status(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
        "reserve shared memory");
}

// For kernels with a thread per element, in one-dimensional blocks.
template <typename Job>
tn_status launch_threads(const Launch *launch, void (*kernel)(Job), int64_t threads,
                         const Job &job) {
    return launch_kernel(launch, kernel, ceil_div(threads, BLOCK_THREADS), 1, BLOCK_THREADS, job);
}

__device__ inline int64_t thread_in_grid() {
    return int64_t(blockIdx.x) * BLOCK_THREADS + threadIdx.x;
}

// Where each thread takes COUNT items, so that it has several loads in flight.
template <int COUNT>
__device__ int64_t item_of_thread(int i) {
    return (int64_t(blockIdx.x) * COUNT + i) * BLOCK_THREADS + threadIdx.x;
}

// The widest word, up to a pack, that all of these are multiples of.
inline int64_t common_word(const void *first, const void *second, int64_t bytes) {
    return int64_t(1) << __builtin_ctzl(uintptr_t(first) | uintptr_t(second) | bytes | PACK_BYTES);
}

// Calls `launch` with a value of a plain type of that many bytes.
template <typename Launcher>
tn_status with_word(int64_t bytes, Launcher launch) {
    switch (bytes) {
    case 16: return launch(uint4());
    case 8: return launch(uint64_t());
    case 4: return launch(uint32_t());
    case 2: return launch(uint16_t());
    case 1: return launch(uint8_t());
    }
    return FAIL(TN_ERROR_UNSUPPORTED, "no CUDA type has %d bytes", int(bytes));
}
