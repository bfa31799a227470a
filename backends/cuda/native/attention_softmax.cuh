// What tiled attention does between its two matmuls: the mask, and the online softmax.
#pragma once

#include "backends/cuda/common/attention_stacks.cuh"
#include "backends/cuda/native/attention_products.cuh"
#include "backends/replay/block_softmax.h"

namespace {

// For x <= 0. In float32 it errs by 2 ULP, and by as much as rounding x does.
__device__ inline Value quick_exp(Value x) {
    if constexpr (VALUE_DTYPE == TN_FLOAT32)
        return approximate_exp2(float(x) * float(M_LOG2E));
    else
        return exp(x);
}

// What to subtract from the scores before exp. A row that is all hidden gets weights of 0.
__device__ inline Value shift_of(Value largest) {
    return largest == VALUE_LOWEST ? 0 : largest;
}

// The running state of a thread's two rows.
template <int CHUNKS>
struct OnlineSoftmax {
    Value largest[HALVES] = {VALUE_LOWEST, VALUE_LOWEST};
    Value total[HALVES] = {}; // of this thread's keys
    Fragment sums[CHUNKS] = {};

    template <typename Products>
    __device__ void take(Fragment scores, Tile values, int columns) {
        Value decay[HALVES];
#pragma unroll
        for (int half = 0; half < HALVES; half++) {
            Value most = largest[half], added = 0;
            for (const Value score : scores.of[half])
                most = fmax(most, score);
            for (int distance = 1; distance < QUAD; distance *= 2)
                most = fmax(most, __shfl_xor_sync(~0U, most, distance));
            for (Value &score : scores.of[half]) {
                score = quick_exp(score - shift_of(most));
                added += score;
            }
            decay[half] = quick_exp(largest[half] - shift_of(most));
            largest[half] = most;
            total[half] = fma(total[half], decay[half], added);
        }
        const Products weights(scores);
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
            if (chunk * CHUNK >= columns) break;
            const Fragment added = weights.weigh(values, chunk * CHUNK);
#pragma unroll
            for (int i = 0; i < HALVES * SLOTS; i++) {
                Value &sum = sums[chunk].of[i / SLOTS][i % SLOTS];
                sum = fma(sum, decay[i / SLOTS], added.of[i / SLOTS][i % SLOTS]);
            }
        }
    }
};

// What the mask adds to a thread's scores. It is -inf for every key that a row does not see.
struct Masking {
    const Attention &attention;
    const char *rows[HALVES];
    int64_t ends[HALVES];

    template <typename Read>
    __device__ Fragment read(int64_t start, Read bias_at) const {
        Fragment biases;
#pragma unroll
        for (int half = 0; half < HALVES; half++) {
            const int seen = int(max_i64(min_i64(ends[half] - start, BLOCK_KEYS), 0));
#pragma unroll
            for (int slot = 0; slot < SLOTS; slot++) {
                const int key = key_of_slot(slot);
                biases.of[half][slot] =
                    key < seen ? bias_at(rows[half], (start + key) * attention.bias.column_stride)
                               : VALUE_LOWEST;
            }
        }
        return biases;
    }

    __device__ Fragment of_block(int64_t start) const {
        if (!attention.bias.data)
            return read(start, [](const char *, int64_t) { return Value(0); });
        if (attention.bias.dtype == TN_BOOL)
            return read(start,
                        [](const char *row, int64_t i) { return row[i] ? 0 : VALUE_LOWEST; });
        Fragment biases;
        with_element(attention.bias.dtype, [&](auto element) {
            biases = read(start, [](const char *row, int64_t i) {
                return element_at<decltype(element)>(row, i);
            });
        });
        return biases;
    }
};

__device__ inline bool hides_warp(const Fragment &biases) {
    bool hides = true;
#pragma unroll
    for (int i = 0; i < HALVES * SLOTS; i++)
        hides &= biases.of[i / SLOTS][i % SLOTS] == VALUE_LOWEST;
    return __all_sync(~0U, hides);
}

__device__ inline void scale_and_mask(Fragment &scores, Value scale, const Fragment &biases) {
#pragma unroll
    for (int i = 0; i < HALVES * SLOTS; i++) {
        Value &score = scores.of[i / SLOTS][i % SLOTS];
        const Value bias = biases.of[i / SLOTS][i % SLOTS];
        score = bias == VALUE_LOWEST ? bias : fma(score, scale, bias);
    }
}

} // namespace
