// Tiles in shared memory, as the copy engine and wgmma lay them out with the 128-byte swizzle.
//
// A tile is made of panels. A panel has rows of 128 bytes, and starts on 1024. The eight 16-byte
// chunks of each row are permuted, so that a column of chunks spreads over all the banks.
#pragma once

#include "backends/cuda/hopper/barriers.cuh"

namespace hopper {

constexpr int SWIZZLE_BYTES = 128, PANEL_ALIGNMENT = 8 * SWIZZLE_BYTES;

// Where that byte of that row lies in its panel.
__device__ inline int swizzled(int row, int byte) {
    return row * SWIZZLE_BYTES + (byte ^ row % 8 * 16);
}

// The block's dynamic shared memory, for which the launch must ask shared_bytes_for<Layout>.
template <typename Layout>
__device__ Layout &shared_as() {
    extern __shared__ char dynamic_shared[];
    return *reinterpret_cast<Layout *>(dynamic_shared +
                                       -shared_address(dynamic_shared) % PANEL_ALIGNMENT);
}

template <typename Layout>
constexpr int shared_bytes_for = sizeof(Layout) + PANEL_ALIGNMENT;

// A warp moves four 8 x 8 matrices of 16-bit elements. Lane l points at row l % 8 of matrix l / 8.
// Its words[i] is elements 2 * (l % 4) and the next of row l / 4 of matrix i, or of its transpose.
template <bool TRANSPOSES = false>
__device__ void store_matrices(void *row, const uint32_t (&words)[4]) {
    if constexpr (TRANSPOSES)
        asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         shared_address(row)),
                     "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
                     : "memory");
    else
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         shared_address(row)),
                     "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
                     : "memory");
}

template <bool TRANSPOSES = false>
__device__ void load_matrices(uint32_t (&words)[4], const void *row) {
    if constexpr (TRANSPOSES)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(shared_address(row))
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(shared_address(row))
                     : "memory");
}

} // namespace hopper
