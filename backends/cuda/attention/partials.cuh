// Split-KV. Where several thread blocks share a query's keys, they leave each block's sums in
// scratch memory, and those are then merged in the order that one thread block would take.
#pragma once

#include "backends/cuda/attention/scores.cuh"

struct Partials {
    float *sums;    // [row][block][width]
    Tally *tallies; // [row][block]
    int *counts;    // [row]: the blocks in its span
    int blocks, width;
};

inline tn_status allocate_partials(Launch *launch, Partials *partials, const Attention &attention) {
    const int64_t rows = attention.batch * attention.query.count * attention.queries,
                  blocks = ceil_div(attention.keys, KEY_BLOCK),
                  width = round_up(attention.value_size, 2);
    void *memory;
    TRY(launch->scratch(launch, &memory,
                        rows * (blocks * (width * sizeof(float) + sizeof(Tally)) + sizeof(int))));
    float *sums = static_cast<float *>(memory);
    Tally *tallies = reinterpret_cast<Tally *>(sums + rows * blocks * width);
    *partials = {sums, tallies, reinterpret_cast<int *>(tallies + rows * blocks), int(blocks),
                 int(width)};
    return TN_OK;
}

__device__ inline int blocks_in(const Span &span) {
    return (max(span.end - span.first, 0) + KEY_BLOCK - 1) / KEY_BLOCK;
}

template <typename Element>
__device__ void store_result(const Attention &attention, Row row, int column, float result) {
    const Heads &output = attention.output;
    Element *at = reinterpret_cast<Element *>(output.data) + offset_of(output, row);
    at[column * output.column_stride] = Element(result);
}

// Gives one element of the output. Many loads are in flight, since the merges are few and serial.
template <typename Element>
__device__ void merge_partials(const Attention &attention, const Partials &partials, Row row,
                               int column, int blocks) {
    constexpr int AT_ONCE = 16;
    const int64_t index = index_of(attention, row);
    const float2 *tallies = reinterpret_cast<float2 *>(partials.tallies) + index * partials.blocks;
    const float *sums = partials.sums + index * partials.blocks * partials.width + column;
    Tally tally = empty_tally();
    float sum = 0;
    for (int first = 0; first < blocks; first += AT_ONCE) {
        float2 block_tallies[AT_ONCE];
        float block_sums[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const bool is_there = first + i < blocks;
            block_tallies[i] = is_there ? __ldcg(tallies + first + i) : float2{-INFINITY, 0};
            block_sums[i] = is_there ? __ldcg(sums + int64_t(first + i) * partials.width) : 0;
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            sum = merged_sum(merge_tally(&tally, {block_tallies[i].x, block_tallies[i].y}), sum,
                             block_sums[i]);
    }
    store_result<Element>(attention, row, column, normalised(sum, normaliser_of(tally)));
    if (column == 0) store_logsumexp(attention, row, tally);
}
