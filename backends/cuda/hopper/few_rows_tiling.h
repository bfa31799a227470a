// How Hopper's matmul for few rows cuts its work. No choice here changes the result's bits.
#pragma once

#include "backends/cuda/hopper/wgmma.cuh"
#include "dispatch/kernel.h"
#include "ops/gemm/problem.h"

namespace hopper {

constexpr int MOST_STAGES = 32, MOST_BAND = 2 * WGMMA_ROWS, MOST_RING_BYTES = 216 << 10;

struct FewRowsTiling {
    int rows, band; // a block's tile of the output: rows of a, and columns of b
    int panels;     // in a stage; each has SWIZZLE_BYTES of K
    int stages;
    int across, down; // the blocks of a cluster; each is 1, 2 or 4
    int prefetched_steps;

    __host__ __device__ int cluster() const {
        return across * down;
    }
    __host__ __device__ int consumers() const {
        return band > WGMMA_ROWS ? 2 : 1;
    }
    __host__ __device__ int weight_bytes() const {
        return panels * band * SWIZZLE_BYTES;
    }
    __host__ __device__ int stage_bytes() const {
        return panels * (band + rows) * SWIZZLE_BYTES;
    }
};

inline bool weight_is_k_major(const Gemm &gemm) {
    return gemm.b.row_stride == 1;
}

// Only then can one box of a K-major operand have several panels. The box's third dim counts them,
// and would run on into the next line where K ends within a panel.
inline bool has_whole_panels(const Gemm &gemm) {
    return gemm.k * dtype_size(gemm.a.dtype) % SWIZZLE_BYTES == 0;
}

inline FewRowsTiling tile_few_rows(const Gemm &gemm, int processors) {
    FewRowsTiling tiling = {};
    tiling.rows = 8;
    while (tiling.rows < min_i64(gemm.m, 128))
        tiling.rows *= 2;
    if (tiling.rows == 128 && gemm.n <= 64 * 64) tiling.rows = 64;
    const int64_t down = ceil_div(gemm.m, tiling.rows);
    tiling.band = weight_is_k_major(gemm)
                      ? int(min_i64(round_up(ceil_div(gemm.n * down, processors), 8),
                                    tiling.rows > 32 ? 128 : 64))
                      : 64;
    tiling.panels = has_whole_panels(gemm) ? (tiling.band + tiling.rows > 64 ? 2 : 4) : 1;
    tiling.stages = int(min_i64(
        (tiling.rows > 32 ? MOST_RING_BYTES : 100 << 10) / tiling.stage_bytes(), MOST_STAGES));
    tiling.across = tiling.rows > 32 ? 2 : 1;
    tiling.down = down == 2 ? 2 : 1;
    tiling.prefetched_steps = (64 << 10) / tiling.weight_bytes();
    return tiling;
}

} // namespace hopper
