// How a warp's 16 rows of results reach memory: rounded, through panels of shared memory, by TMA.
// The warp does not wait for them to arrive, and goes on to its next tile.
#pragma once

#include "backends/cuda/hopper/gemm_pipeline.cuh"

namespace hopper {

// Rounds two results for storing. A float8 saturates, as cuBLASLt's does.
template <typename Element>
__device__ auto round_pair(float first, float second) {
    if constexpr (std::is_same_v<Element, float>) {
        return make_float2(first, second);
    } else if constexpr (sizeof(Element) == 2) {
        return pack_pair<Element>(first, second);
    } else {
        uint16_t codes;
        if constexpr (std::is_same_v<Element, E4m3>)
            asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(codes) : "f"(first), "f"(second));
        else
            asm("cvt.rn.satfinite.e5m2x2.f32 %0, %2, %1;" : "=h"(codes) : "f"(first), "f"(second));
        return codes;
    }
}

// A dense, row-major output.
struct Destination {
    CUtensorMap map;
    char *data;
    int64_t m, n;
    bool has_map, is_batched;

    // For rows that do not start on 16 bytes, and for the end of a group, which TMA would overrun.
    template <typename Element>
    __device__ void copy_panel(const char *panel, int matrix, int row, int end_row,
                               int column) const {
        const int columns = min_i64(SWIZZLE_BYTES / sizeof(Element), n - column);
        Element *to = reinterpret_cast<Element *>(data) + (matrix * m + row) * n + column;
#pragma unroll 2
        for (int y = 0; y < min(WARP_ROWS, end_row - row); y++, to += n)
#pragma unroll
            for (int i = 0; i < SWIZZLE_BYTES / sizeof(Element) / WARP_THREADS; i++)
                if (const int x = i * WARP_THREADS + threadIdx.x % WARP_THREADS; x < columns)
                    to[x] = *reinterpret_cast<const Element *>(panel + swizzled(y, x * sizeof *to));
    }

    // Sends the first `count` panels of the warp's outbox, which start at that column.
    template <typename Element, int WIDTH>
    __device__ void send(const Consumer<WIDTH> &consumer, const Tile &tile, int column,
                         int count) const {
        constexpr int COLUMNS = SWIZZLE_BYTES / sizeof(Element);
        const auto &outbox = consumer.memory.outboxes[consumer.warp];
        const int row = tile.row + consumer.warp * WARP_ROWS, matrix = is_batched * tile.matrix;
        if (!has_map || (row + WARP_ROWS > tile.end_row && tile.end_row < m)) {
#pragma unroll 1
            for (int p = 0; p < count; p++)
                copy_panel<Element>(outbox[p], matrix, row, tile.end_row, column + p * COLUMNS);
        } else if (threadIdx.x % WARP_THREADS == 0) {
            for (int p = 0; p < count; p++)
                store_box(map, outbox[p], column + p * COLUMNS, row, matrix);
            commit_stores();
        }
    }

    // Stores the consumer's sums, which have been through their epilogue.
    template <typename Element, int WIDTH>
    __device__ void store(const Consumer<WIDTH> &consumer, const Tile &tile) const {
        using Pair = decltype(round_pair<Element>(0, 0));
        constexpr int COLUMNS = SWIZZLE_BYTES / sizeof(Element),
                      ROOM = GemmMemory<WIDTH>::OUTPUT_PANELS * COLUMNS,
                      AT_ONCE = ROOM < WIDTH ? ROOM : WIDTH;
        static_assert(WIDTH % AT_ONCE == 0 && AT_ONCE % COLUMNS == 0);
        auto &outbox = consumer.memory.outboxes[consumer.warp];
#pragma unroll
        for (int first = 0; first < WIDTH; first += AT_ONCE) {
            wait_for_stores<0>();
            __syncwarp();
#pragma unroll
            for (int i = 0; i < AT_ONCE / 2; i += 2) {
                const float *pair = &consumer.sums[first / 2 + i];
                const int in_panel = i % (COLUMNS / 2),
                          byte = swizzled(row_of_sum(in_panel) % WARP_ROWS,
                                          column_of_sum(in_panel) * sizeof(Element));
                *reinterpret_cast<Pair *>(outbox[i / (COLUMNS / 2)] + byte) =
                    round_pair<Element>(pair[0], pair[1]);
            }
            fence_async_proxy();
            __syncwarp();
            send<Element>(consumer, tile, tile.column + first, AT_ONCE / COLUMNS);
        }
    }
};

} // namespace hopper
