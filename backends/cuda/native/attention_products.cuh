// The two matmuls of tiled attention, as one warp makes them for 16 rows and a block of 32 keys.
//
// Tiles lie row-major in shared memory, and are a whole number of chunks wide. Their rows are
// padded by one pack, against bank conflicts.
#pragma once

#include "backends/cuda/common/access.cuh"

namespace {

constexpr int WARP_ROWS = 16, BLOCK_KEYS = 32, CHUNK = 32;
constexpr int PACK = PACK_BYTES / sizeof(Value);

struct alignas(PACK_BYTES) Pack {
    Value lane[PACK];
};

struct Tile {
    Value *data;
    int pitch;

    __device__ Value *at(int row, int column) const {
        return data + row * pitch + column;
    }
    __device__ Pack pack_at(int row, int column) const {
        return *reinterpret_cast<const Pack *>(at(row, column));
    }
};

// A thread's share of 16 rows by 32 keys, or by a chunk's 32 columns. The four lanes of a quad have
// two rows between them, as in a tensor core's accumulator.
constexpr int QUAD = 4, HALVES = 2, SLOTS = 8;

struct Fragment {
    Value of[HALVES][SLOTS];
};

__device__ inline int quad_in_warp() {
    return threadIdx.x % WARP_THREADS / QUAD;
}
__device__ inline int lane_in_quad() {
    return threadIdx.x % QUAD;
}
__device__ inline int row_of_half(int half) {
    return quad_in_warp() + half * (WARP_ROWS / HALVES);
}
__device__ inline int key_of_slot(int slot, int lane = lane_in_quad()) {
    return slot / 2 * 8 + 2 * lane + slot % 2;
}
__device__ inline int column_of_slot(int slot) {
    return lane_in_quad() * SLOTS + slot;
}

// On the ordinary cores.
struct FmaProducts {
    static constexpr const char *MATH = "ieee";

    __device__ static void add_scores(Fragment &scores, Tile queries, Tile keys, int width) {
        for (int column = 0; column < width; column += PACK) {
            const Pack rows[HALVES] = {queries.pack_at(row_of_half(0), column),
                                       queries.pack_at(row_of_half(1), column)};
#pragma unroll
            for (int slot = 0; slot < SLOTS; slot++) {
                const Pack key = keys.pack_at(key_of_slot(slot), column);
#pragma unroll
                for (int i = 0; i < HALVES * PACK; i++) {
                    Value &score = scores.of[i / PACK][slot];
                    score = fma(rows[i / PACK].lane[i % PACK], key.lane[i % PACK], score);
                }
            }
        }
    }

    Fragment weights;

    __device__ explicit FmaProducts(const Fragment &weights) : weights(weights) {}

    __device__ Fragment weigh(Tile values, int first_column) const {
        Fragment sums = {};
#pragma unroll 1
        for (int lane = 0; lane < QUAD; lane++)
#pragma unroll
            for (int slot = 0; slot < SLOTS; slot++) {
                const Value own[HALVES] = {__shfl_sync(~0U, weights.of[0][slot], lane, QUAD),
                                           __shfl_sync(~0U, weights.of[1][slot], lane, QUAD)};
#pragma unroll
                for (int start = 0; start < SLOTS; start += PACK) {
                    const Pack value = values.pack_at(key_of_slot(slot, lane),
                                                      first_column + column_of_slot(start));
#pragma unroll
                    for (int i = 0; i < HALVES * PACK; i++) {
                        Value &sum = sums.of[i / PACK][start + i % PACK];
                        sum = fma(own[i / PACK], value.lane[i % PACK], sum);
                    }
                }
            }
        return sums;
    }
};

} // namespace
