// Split-KV. Where several thread blocks share a query's keys, they leave each block's sums in
// scratch memory, and those are then merged in the order that one thread block would take.
#pragma once

#include "backends/cuda/attention/scores.cuh"

constexpr int PARTIAL_COLUMNS = 64; // are written at once

struct Partials {
    float *sums;    // [row][block][width]
    Tally *tallies; // [row][block]
    int *counts;    // [row]: the blocks in its span, if there is a mask
    int blocks, width;
};

inline tn_status allocate_partials(Launch *launch, Partials *partials, const Attention &attention) {
    const int64_t rows = attention.batch * attention.query.count * attention.queries,
                  blocks = ceil_div(attention.keys, KEY_BLOCK),
                  width = round_up(attention.value_size, PARTIAL_COLUMNS);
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

__device__ inline void prefetch_to_l1(const void *address) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

// Each lane has a block's tally, and gets that block's factors. `largest` then covers them all.
__device__ inline Rescaling factors_of_lanes(float &largest, Tally own) {
    float through = fmaxf(largest, own.largest);
    for (int distance = 1; distance < WARP_THREADS; distance *= 2)
        through = fmaxf(through, __shfl_up_sync(~0U, through, distance));
    const float before = __shfl_up_sync(~0U, through, 1);
    Tally so_far = {threadIdx.x % WARP_THREADS ? before : largest, 0};
    largest = __shfl_sync(~0U, through, WARP_THREADS - 1);
    return merge_tally(&so_far, own);
}

// A warp gives a column of the row's output in each lane. The merges are few and serial, so all
// that can be done side by side is: their loads, and their factors.
template <typename Element>
__device__ void merge_partials(const Attention &attention, const Partials &partials, Row row,
                               int column, int blocks) {
    constexpr int BURST = 8;
    const int lane = threadIdx.x % WARP_THREADS;
    const int64_t index = index_of(attention, row) * partials.blocks;
    const float2 *tallies = reinterpret_cast<const float2 *>(partials.tallies) + index + lane;
    const float *sums = partials.sums + index * partials.width + column;
    Tally tally = empty_tally();
    float total = 0;
    for (; blocks > 0; blocks -= WARP_THREADS, tallies += WARP_THREADS) {
        const float2 own = lane < blocks ? *tallies : float2{-INFINITY, 0};
        float terms[WARP_THREADS];
#pragma unroll
        for (int i = 0; i < WARP_THREADS && (i % BURST || i < blocks); i++, sums += partials.width)
            terms[i] = i < blocks ? *sums : 0;
        if (WARP_THREADS + lane < blocks) {
            prefetch_to_l1(tallies + WARP_THREADS);
            for (int i = 0; i < WARP_THREADS; i += 8)
                prefetch_to_l1(sums + lane * partials.width - lane + i);
        }
        const Rescaling factors = factors_of_lanes(tally.largest, {own.x, own.y});
#pragma unroll
        for (int i = 0; i < WARP_THREADS && (i % BURST || i < blocks); i++) {
            const Rescaling its = {__shfl_sync(~0U, factors.so_far, i),
                                   __shfl_sync(~0U, factors.block, i)};
            total = merged_sum(its, total, terms[i]);
            tally.weights = merged_sum(its, tally.weights, __shfl_sync(~0U, own.y, i));
        }
    }
    if (column < attention.value_size)
        output_of<Element>(attention, row)[column * attention.output.column_stride] =
            Element(normalised(total, normaliser_of(tally)));
    if (column == 0) store_logsumexp(attention, row, tally);
}
