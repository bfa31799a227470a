// How Hopper's matmul for few rows cuts its work. No choice here changes the result's bits.
#pragma once

#include "backends/cuda/hopper/wgmma.cuh"
#include "ops/gemm/problem.h"

namespace hopper::few_rows {

constexpr int MOST_STAGES = 32, MOST_ROWS = 128;
constexpr int LINE_MULTIPLE = PANEL_ALIGNMENT / SWIZZLE_BYTES;
// The ring of a block that has an SM to itself, and of one that leaves room for another.
constexpr int WHOLE_RING_BYTES = 216 << 10, HALF_RING_BYTES = 102 << 10;

struct Tiling {
    int rows, band; // a block's tile of the output: rows of a, and columns of b
    int panels;     // in a stage; each has SWIZZLE_BYTES of K
    int stages;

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

__host__ __device__ inline bool weight_is_k_major(const Gemm &gemm) {
    return gemm.b.row_stride == 1;
}

// Tiles are no taller than they must be, since TMA fills a line with zeros more slowly than it
// loads one.
inline int rows_for(const Gemm &gemm, int64_t tiles_down) {
    return int(round_up(ceil_div(gemm.m, tiles_down), LINE_MULTIPLE));
}

// The narrowest band that needs no more than so many blocks. An MN-major one is whole panels.
inline int64_t band_for(const Gemm &gemm, int64_t tiles_down, int64_t blocks) {
    return round_up(ceil_div(gemm.n, max_i64(blocks / tiles_down, 1)),
                    weight_is_k_major(gemm) ? LINE_MULTIPLE : WGMMA_ROWS);
}

// Each SM gets one tile if it can, and otherwise as many as the others.
inline Tiling tile_for(const Gemm &gemm, int processors) {
    const int widest = weight_is_k_major(gemm) ? 2 * WGMMA_ROWS : WGMMA_ROWS;
    int64_t down = ceil_div(gemm.m, MOST_ROWS), band = band_for(gemm, down, processors);
    if (band > widest) {
        const int64_t blocks = round_up(down * ceil_div(gemm.n, WGMMA_ROWS), processors);
        band = min_i64(band_for(gemm, down, blocks), WGMMA_ROWS);
        return {rows_for(gemm, down), int(band), 0, 0};
    }
    // Shorter tiles need wider bands, but read less of a. They also put idle SMs to work.
    for (; rows_for(gemm, down) > 2 * LINE_MULTIPLE; down *= 2) {
        const int64_t wider = band_for(gemm, 2 * down, processors);
        if (wider > widest || (wider > band && rows_for(gemm, down) <= 2 * band)) break;
        band = wider;
    }
    return {rows_for(gemm, down), int(band), 0, 0};
}

inline Tiling choose_tiling(const Gemm &gemm, int processors) {
    Tiling tiling = tile_for(gemm, processors);
    // Where half a ring keeps enough of the weight in flight, the next kernel gets ready beside it.
    const bool takes_half = gemm.m <= 16 && tiling.consumers() == 1 && weight_is_k_major(gemm);
    const int ring_bytes = takes_half ? HALF_RING_BYTES : WHOLE_RING_BYTES,
              fewest_stages = takes_half ? 4 : 5;
    // Each stage costs time of its own, so stages are as long as they can be.
    tiling.panels = weight_is_k_major(gemm) ? 8 : 4; // a box has at most 256 lines
    while (tiling.panels > 1 && ring_bytes / tiling.stage_bytes() < fewest_stages)
        tiling.panels /= 2;
    tiling.stages = int(min_i64(ring_bytes / tiling.stage_bytes(), MOST_STAGES));
    return tiling;
}

} // namespace hopper::few_rows
