// Copies whose two sides are dense along different dims. A tile passes through shared memory, so
// that both its reads and its writes run along rows.
#pragma once

#include "backends/cuda/common/grid.cuh"

namespace {

constexpr int TILE = 64, NARROWEST_TILE = 24;
constexpr int64_t FEWEST_TILED = 1 << 18; // elements; fewer would leave most of the GPU idle

// The source's rows are `width` long, and the destination's `height`.
struct TransposeJob {
    char *to;
    const char *from;
    int64_t width, height, from_pitch, to_pitch;
    unsigned tiles_across, tiles_down;
    Indexer<2> matrices;
};

template <typename Element, int COUNT>
struct alignas(COUNT * sizeof(Element)) Neighbours {
    Element elements[COUNT];
};

// A thread moves COUNT neighbours at once.
template <typename Element, int COUNT>
__global__ void __launch_bounds__(BLOCK_THREADS)
    transpose_tile(const __grid_constant__ TransposeJob job) {
    using Word = Neighbours<Element, COUNT>;
    constexpr int ROW_WORDS = TILE / COUNT, ROWS_AT_ONCE = BLOCK_THREADS / ROW_WORDS;
    constexpr int PADDING = sizeof(Element) < 4 ? 4 / sizeof(Element) : 1; // against bank conflicts
    __shared__ Element tile[TILE][TILE + PADDING];
    const auto matrix = job.matrices.at(blockIdx.x / job.tiles_across / job.tiles_down);
    const int64_t left = int64_t(blockIdx.x % job.tiles_across) * TILE,
                  top = int64_t(blockIdx.x / job.tiles_across % job.tiles_down) * TILE;
    const int along = threadIdx.x % ROW_WORDS * COUNT, first_row = threadIdx.x / ROW_WORDS;

    Word words[TILE / ROWS_AT_ONCE] = {};
    const char *from = job.from + matrix.of[1] + (left + along) * sizeof(Element);
#pragma unroll
    for (int w = 0; w < TILE / ROWS_AT_ONCE; w++) {
        const int64_t row = top + first_row + w * ROWS_AT_ONCE;
        if (row < job.height && left + along < job.width)
            words[w] = *reinterpret_cast<const Word *>(from + row * job.from_pitch);
    }
#pragma unroll
    for (int i = 0; i < TILE / ROWS_AT_ONCE * COUNT; i++)
        tile[first_row + i / COUNT * ROWS_AT_ONCE][along + i % COUNT] =
            words[i / COUNT].elements[i % COUNT];
    __syncthreads();

    char *to = job.to + matrix.of[0] + (top + along) * sizeof(Element);
#pragma unroll
    for (int column = first_row; column < TILE; column += ROWS_AT_ONCE) {
        Word word;
        for (int i = 0; i < COUNT; i++)
            word.elements[i] = tile[along + i][column];
        if (left + column < job.width && top + along < job.height)
            *reinterpret_cast<Word *>(to + (left + column) * job.to_pitch) = word;
    }
}

// The dim along which the source is dense, if tiles suit the loop; or else 0.
inline int transposed_dim(const Loop &loop) {
    const int64_t size = dtype_size(loop.operands[0].dtype);
    if (loop.operands[0].strides[0] != size || loop.operands[1].strides[0] <= size ||
        loop.sizes[0] < NARROWEST_TILE || loop.count < FEWEST_TILED)
        return 0;
    for (int dim = 1; dim < loop.rank; dim++)
        if (loop.operands[1].strides[dim] == size && loop.sizes[dim] >= NARROWEST_TILE) return dim;
    return 0;
}

template <typename Element>
tn_status launch_transpose(const Launch *launch, Loop loop, int dim) {
    constexpr int TOGETHER = sizeof(Element) < 8 ? (sizeof(Element) == 4 ? 2 : 4) : 1;
    constexpr int64_t WORD_BYTES = TOGETHER * sizeof(Element);
    Operand &to = loop.operands[0], &from = loop.operands[1];
    TransposeJob job = {to.data,
                        from.data,
                        loop.sizes[dim],
                        loop.sizes[0],
                        from.strides[0],
                        to.strides[dim],
                        unsigned(ceil_div(loop.sizes[dim], TILE)),
                        unsigned(ceil_div(loop.sizes[0], TILE)),
                        {}};
    loop.sizes[0] = loop.sizes[dim] = 1;
    to.strides[0] = from.strides[0] = from.strides[dim] = 0;
    job.matrices = Indexer<2>::over(loop);
    const bool words_fit = job.width % TOGETHER == 0 && job.height % TOGETHER == 0 &&
                           job.from_pitch % WORD_BYTES == 0 &&
                           rows_are_aligned(loop, to, WORD_BYTES) &&
                           rows_are_aligned(loop, from, WORD_BYTES);
    const int64_t matrices = loop.count / job.width / job.height;
    return launch_kernel(
        launch, words_fit ? transpose_tile<Element, TOGETHER> : transpose_tile<Element, 1>,
        matrices * ceil_div(job.width, TILE) * ceil_div(job.height, TILE), 1, BLOCK_THREADS, job);
}

} // namespace
