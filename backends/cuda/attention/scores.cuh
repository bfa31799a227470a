// The softmax of a block's scores, as they lie in a tensor core's sums.
//
// A thread has two rows, 8 apart, which its quad shares. Sum 4j + 2h + e belongs to row h and to
// the key `key + STEP * j + e`, where `key` is the thread's first.
#pragma once

#include "backends/cuda/attention/spans.cuh"
#include "backends/cuda/common/mma_sync.cuh"
#include "backends/cuda/hopper/wgmma.cuh"
#include "backends/replay/block_softmax.h"

constexpr int KEY_BLOCK = INVARIANT_KEY_BLOCK, QUAD = 4;

// Loads 16 rows of a panel's `step`-th 16 columns, as an mma's a or, transposed, as two of its b.
template <bool TRANSPOSES = false>
__device__ void load_square(uint32_t (&words)[4], const char *panel, int row, int step) {
    const int lane = threadIdx.x % WARP_THREADS;
    hopper::load_matrices<TRANSPOSES>(
        words, panel + hopper::swizzled(row + lane % 16, 32 * step + lane / 16 * 16));
}

// sums[0:8] += a * b, for squares of 16.
template <typename Element>
__device__ void mma_square(float *sums, const uint32_t *a, const uint32_t (&b)[4]) {
    mma_sync<Element>(sums, a, b);
    mma_sync<Element>(sums + 4, a, b + 2);
}

// The index of the thread's i-th sum of row h.
__device__ constexpr int sum_of_row(int h, int i) {
    return i / 2 * 4 + 2 * h + i % 2;
}

__device__ inline bool covers_block(const Span &span, int start) {
    return span.first <= start && span.end >= start + KEY_BLOCK;
}

// Turns the scores of row h into exponents, where no mask is read.
template <int STEP, int COUNT>
__device__ void scale_within_span(float (&sums)[COUNT], int h, int key, float scale,
                                  const Span &span) {
    const uint32_t from_first = key - span.first, length = max(span.end - span.first, 0);
#pragma unroll
    for (int i = 0; i < COUNT / 2; i++) {
        float &sum = sums[sum_of_row(h, i)];
        sum = from_first + i / 2 * STEP + i % 2 < length ? sum * scale : -INFINITY;
    }
}

// The same for any span of a mask.
template <int STEP, typename Entry, int COUNT>
__device__ void scale_with_mask(float (&sums)[COUNT], int h, int key, float scale, const Span &span,
                                const MaskRow<Entry> &mask) {
    const Entry *entries = mask.entries + key * mask.stride;
    const int left = span.end - key;
#pragma unroll
    for (int i = 0; i < COUNT / 2; i++) {
        float &sum = sums[sum_of_row(h, i)];
        const int offset = i / 2 * STEP + i % 2;
        if constexpr (MaskRow<Entry>::IS_BOOL) {
            const Entry entry = offset < left ? entries[offset * mask.stride] : 0;
            sum = entry ? sum * scale : -INFINITY;
        } else {
            const float bias = offset < left ? entries[offset * mask.stride] : Entry(-INFINITY);
            sum = bias < span.lowest_shown ? -INFINITY : biased_exponent(sum, scale, bias);
        }
    }
}

// Over the quad. It passes over NaN.
template <int COUNT>
__device__ float largest_in_row(const float (&sums)[COUNT], int h) {
    float pair[2] = {-INFINITY, -INFINITY};
#pragma unroll
    for (int i = 0; i < COUNT / 2; i++)
        pair[i % 2] = fmaxf(pair[i % 2], sums[sum_of_row(h, i)]);
    float largest = fmaxf(pair[0], pair[1]);
    largest = fmaxf(largest, __shfl_xor_sync(~0U, largest, 1));
    return fmaxf(largest, __shfl_xor_sync(~0U, largest, 2));
}

// Adds the partial sums of a row's weights by halves. Thread t of the quad has lanes t + 4i.
__device__ inline float sum_of_lanes(const float (&lanes)[WEIGHT_LANES / QUAD]) {
    float sum = (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
    sum += __shfl_xor_sync(~0U, sum, 2);
    return sum + __shfl_xor_sync(~0U, sum, 1);
}

// A value that is not finite spoils its column in every row, even where its weight is 0. So one row
// of the weighted values tells the warp whether it has met one.
template <int COUNT>
__device__ bool has_spoilt_column(const float (&sums)[COUNT]) {
    float zeros[2] = {};
#pragma unroll
    for (int i = 0; i < COUNT / 2; i++)
        zeros[i % 2] = fmaf(sums[sum_of_row(0, i)], 0, zeros[i % 2]);
    return __builtin_expect(__any_sync(~0U, zeros[0] != zeros[1]), false);
}

// Then a square of the sums is computed again, each row with only the values in its span. The
// square is the panel's `index`-th. `load_weights(words, step)` gives the a of an mma.
template <typename Element, typename Loader>
__device__ void weigh_rows_apart(float *sums, Loader load_weights, const char *panel, int index,
                                 int start, const Span &upper, const Span &lower) {
#pragma unroll 1
    for (int row = 0; row < 16; row++) {
        const int first = __shfl_sync(~0U, row < 8 ? upper.first : lower.first, row % 8 * QUAD),
                  end = __shfl_sync(~0U, row < 8 ? upper.end : lower.end, row % 8 * QUAD);
        const auto has = [&](int key) { return key >= first && key < end; };
        float alone[8] = {};
#pragma unroll 1
        for (int step = 0; step < KEY_BLOCK / 16; step++) {
            uint32_t weights[4], values[4];
            load_weights(weights, step);
            load_square<true>(values, panel, 16 * step, index);
            for (int i = 0; i < 4; i++) {
                const int key = start + 16 * step + i % 2 * 8 + hopper::column_of_sum(0);
                values[i] &= (has(key) ? 0xffff : 0) | (has(key + 1) ? 0xffff0000 : 0);
            }
            mma_square<Element>(alone, weights, values);
        }
        for (int i = 0; i < 8; i++)
            if (hopper::row_of_sum(i) % 16 == row) sums[i] = alone[i];
    }
}

template <typename Element>
__device__ Element *output_of(const Attention &attention, Row row) {
    return reinterpret_cast<Element *>(attention.output.data) + offset_of(attention.output, row);
}

__device__ inline void store_logsumexp(const Attention &attention, Row row, Tally tally) {
    if (attention.logsumexp)
        reinterpret_cast<float *>(attention.logsumexp)[index_of(attention, row)] =
            logsumexp_of(tally);
}

// Whether each row is dense, and starts on 16 bytes.
inline bool has_aligned_rows(const Heads &heads) {
    const int64_t strides = heads.batch_stride | heads.head_stride | heads.row_stride;
    return heads.column_stride == 1 &&
           (uintptr_t(heads.data) | strides * dtype_size(heads.dtype)) % sizeof(uint4) == 0;
}
