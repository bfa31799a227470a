// Tiles of 64 rows of one head in shared memory, for attention's gradients. A tile is a panel for
// each 64 columns, in the layout of hopper/swizzle.cuh, which also suits ldmatrix on earlier GPUs.
#pragma once

#include "backends/cuda/attention/gradients.cuh"
#include "backends/cuda/common/mma_sync.cuh"
#include "backends/cuda/hopper/wgmma.cuh"

namespace {

// A thread's share of a 64 x 64 product, which hopper::row_of_sum and column_of_sum locate.
constexpr int FRAGMENT = GRADIENT_TILE * GRADIENT_TILE / TILE_THREADS;
using Fragment = float[FRAGMENT];
using PackedFragment = uint32_t[FRAGMENT / 2];

// One head of an operand.
struct Matrix {
    const HeadRows &operand;
    uint16_t *data;

    __device__ Matrix(const HeadRows &of, int sample, int head)
        : operand(of),
          data(reinterpret_cast<uint16_t *>(of.heads.data) + sample * of.heads.batch_stride +
               head / of.group * of.heads.head_stride) {}

    __device__ bool has(int row, int column) const {
        return unsigned(row) < unsigned(operand.rows) && column < operand.columns;
    }
    __device__ uint16_t *at(int row, int column) const {
        return data + row * operand.heads.row_stride + column * operand.heads.column_stride;
    }
};

__device__ inline void wait_for_chunks() {
    commit_copies();
    wait_for_copies<0>();
}

// Calls `move` with the place, the row and the first column of each of this thread's chunks.
template <typename Move>
__device__ void for_each_chunk(char *panel, Move move) {
    constexpr int CHUNKS_IN_ROW = PANEL_COLUMNS / CHUNK_COLUMNS,
                  STEP = TILE_THREADS / CHUNKS_IN_ROW;
    const int row = threadIdx.x / CHUNKS_IN_ROW,
              column = threadIdx.x % CHUNKS_IN_ROW * CHUNK_COLUMNS;
    char *chunk = panel + hopper::swizzled(row, 2 * column);
#pragma unroll
    for (int down = 0; down < GRADIENT_TILE; down += STEP)
        move(chunk + down * hopper::SWIZZLE_BYTES, row + down, column);
}

// The same for the single elements of several panels.
template <typename Move>
__device__ void for_each_element(char *tile, int panels, Move move) {
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < panels * GRADIENT_TILE * PANEL_COLUMNS; i += TILE_THREADS) {
        const unsigned line = i / PANEL_COLUMNS, column = i % PANEL_COLUMNS;
        move(*reinterpret_cast<uint16_t *>(tile + hopper::swizzled(line, 2 * column)),
             int(line % GRADIENT_TILE), int(line / GRADIENT_TILE * PANEL_COLUMNS + column));
    }
}

// What lies outside the matrix is read as zeros.
template <int PANELS>
__device__ void load_tile(char *tile, const Matrix &matrix, int top) {
    if (!matrix.operand.has_packs)
        return for_each_element(tile, PANELS, [&](uint16_t &element, int row, int column) {
            element = matrix.has(top + row, column) ? *matrix.at(top + row, column) : 0;
        });
    for_each_chunk(tile, [&](char *chunk, int row, int column) {
        const uint16_t *from = matrix.data + (top + row) * matrix.operand.heads.row_stride + column;
#pragma unroll
        for (int p = 0; p < PANELS; p++)
            copy_async(chunk + p * PANEL_BYTES, from + p * PANEL_COLUMNS,
                       matrix.has(top + row, column + p * PANEL_COLUMNS) ? PACK_BYTES : 0);
    });
}

template <typename Element>
__device__ void pack_fragment(PackedFragment &packed, const Fragment &values) {
#pragma unroll
    for (int i = 0; i < FRAGMENT; i += 2)
        packed[i / 2] = hopper::pack_pair<Element>(values[i], values[i + 1]);
    hopper::pin_registers(packed);
}

// Writes 64 x 64 sums by way of `panel`, so that rows leave in whole chunks.
template <typename Element>
__device__ void store_panel(const Matrix &matrix, int top, int left, const Fragment &sums,
                            float scale, char *panel) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < FRAGMENT; i += 2) {
        const int place = hopper::swizzled(hopper::row_of_sum(i), 2 * hopper::column_of_sum(i));
        *reinterpret_cast<uint32_t *>(panel + place) =
            hopper::pack_pair<Element>(normalised(sums[i], scale), normalised(sums[i + 1], scale));
    }
    __syncthreads();
    const auto store = [&](const auto &piece, int row, int column) {
        using Piece = std::decay_t<decltype(piece)>;
        row += top, column += left;
        if (matrix.has(row, column)) *reinterpret_cast<Piece *>(matrix.at(row, column)) = piece;
    };
    if (matrix.operand.has_packs)
        for_each_chunk(panel, [&](char *chunk, int row, int column) {
            store(*reinterpret_cast<const uint4 *>(chunk), row, column);
        });
    else
        for_each_element(panel, 1, store);
}

} // namespace
