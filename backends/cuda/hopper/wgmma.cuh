// wgmma: a warpgroup multiplies 64 rows of a by N columns of b, over 32 bytes of K, in the
// background. A batch of them goes fence_wgmma, wgmma..., commit_wgmma, and later wait_for_wgmma.
//
// Each thread holds N / 2 of the float32 sums: see row_of_sum and column_of_sum. The layouts are
// those of the PTX ISA's chapter on asynchronous warpgroup matrix instructions.
#pragma once

#include "backends/cuda/hopper/swizzle.cuh"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <type_traits>

namespace hopper {

constexpr int WGMMA_ROWS = 64, WGMMA_K_BYTES = 32;

// The formats are nv_bfloat16, half, float (whose low 13 bits are ignored, as TF32) and these.
enum class E4m3 : uint8_t {};
enum class E5m2 : uint8_t {};

// Which dim of an operand runs along a panel's rows. Only 16-bit operands can be MN-major.
enum class Major { K, MN };

// Where an operand lies in shared memory.
struct Descriptor {
    uint64_t bits;

    __device__ Descriptor operator+(int bytes) const {
        // The address cannot carry out of its field, so the upper word stays a constant.
        return {bits >> 32 << 32 | (uint32_t(bits) + uint32_t(bytes >> 4))};
    }
};

// A K-major operand lies in one panel, with a row for each row of a or column of b. An MN-major one
// has a row for each k, and a panel for each 64 rows of a or columns of b, `panel_bytes` apart.
__device__ inline Descriptor describe(const void *panel, int panel_bytes = 16) {
    constexpr uint64_t SWIZZLE_128 = uint64_t(1) << 62, EIGHT_ROWS = PANEL_ALIGNMENT >> 4;
    const uint32_t start = shared_address(panel) >> 4 & 0x3fff;
    return {SWIZZLE_128 | EIGHT_ROWS << 32 | (uint32_t(panel_bytes >> 4) << 16 | start)};
}

// How far a descriptor moves from one wgmma to the next along K, within a panel.
template <Major MAJOR>
constexpr int K_STEP_BYTES = MAJOR == Major::K ? WGMMA_K_BYTES : 16 * SWIZZLE_BYTES;

__device__ inline int row_of_sum(int i) {
    return threadIdx.x % WARPGROUP_THREADS / 32 * 16 + threadIdx.x % 32 / 4 + i / 2 % 2 * 8;
}

__device__ inline int column_of_sum(int i) {
    return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2;
}

// Rounds two values to a word of 16-bit elements. Sums 8j to 8j + 7, packed in pairs, are the
// registers of step j of a wgmma that takes them as its a.
template <typename Element>
__device__ uint32_t pack_pair(float first, float second) {
    uint32_t word;
    if constexpr (std::is_same_v<Element, half>)
        asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
    else
        asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
    return word;
}

// Orders earlier uses of the sums, and of a's registers, before the wgmmas that follow.
__device__ inline void fence_wgmma() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void commit_wgmma() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all but the last PENDING batches.
template <int PENDING>
__device__ void wait_for_wgmma() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// The compiler does not know that wgmma is asynchronous. This keeps it from moving other uses of
// these registers across the fence that follows, or the wait that came before.
template <typename Word, int COUNT>
__device__ void pin_registers(Word (&words)[COUNT]) {
#pragma unroll
    for (Word &word : words) {
        if constexpr (std::is_same_v<Word, float>)
            asm volatile("" : "+f"(word)::"memory");
        else
            asm volatile("" : "+r"(word)::"memory");
    }
}

template <int N>
struct Wgmma;

#include "backends/cuda/hopper/wgmma_widths.cuh"

// sums = a * b, plus the old sums if it `accumulates`. Only float8 formats can differ.
template <typename A, Major A_MAJOR = Major::K, Major B_MAJOR = Major::K, typename B = A, int COUNT>
__device__ void wgmma(float (&sums)[COUNT], Descriptor a, Descriptor b, bool accumulates = true) {
    static_assert(sizeof(A) == 2 || (A_MAJOR == Major::K && B_MAJOR == Major::K));
    Wgmma<2 * COUNT>::template from_shared<A, B, A_MAJOR, B_MAJOR>(sums, a, b, accumulates);
}

// The same with a in four registers, laid out in each warp as for mma.sync. It is not for float8.
template <typename Element, Major B_MAJOR = Major::K, int COUNT>
__device__ void wgmma(float (&sums)[COUNT], const uint32_t *a, Descriptor b,
                      bool accumulates = true) {
    static_assert(sizeof(Element) == 2 || (sizeof(Element) == 4 && B_MAJOR == Major::K));
    Wgmma<2 * COUNT>::template from_registers<Element, B_MAJOR>(sums, a, b, accumulates);
}

} // namespace hopper
