// From positions in a loop nest to its operands' elements.
#pragma once

#include "dispatch/loop.h"

constexpr int PACK_BYTES = 16;

inline bool is_aligned(const void *address, int64_t bytes = PACK_BYTES) {
    return uintptr_t(address) % bytes == 0;
}

// Whether every row of the loop's innermost dim starts on a multiple of `bytes`.
inline bool rows_are_aligned(const Loop &loop, const Operand &operand, int64_t bytes) {
    bool aligned = is_aligned(operand.data, bytes);
    for (int dim = 1; dim < loop.rank; dim++)
        aligned &= operand.strides[dim] % bytes == 0;
    return aligned;
}

// Divides by multiplying (Granlund and Montgomery), for dividends below 2^63.
struct Divider {
    int64_t divisor;
    uint64_t multiplier;
    int shift;

    static Divider by(int64_t divisor) {
        divisor = max_i64(divisor, 1);
        int shift = 0;
        while ((int64_t(1) << shift) < divisor)
            shift++;
        const __uint128_t excess = (uint64_t(1) << shift) - divisor;
        return {divisor, uint64_t((excess << 64) / divisor) + 1, shift};
    }

    __device__ int64_t quotient(int64_t n) const {
        return int64_t((__umul64hi(n, multiplier) + n) >> shift);
    }
    __device__ int64_t remainder(int64_t n) const {
        return n - quotient(n) * divisor;
    }
};

template <int OPERANDS>
struct Offsets {
    int64_t of[OPERANDS];
};

// A Loop's first operands, ready for the device.
template <int OPERANDS, int MOST_DIMS = MAX_DIMS>
struct Indexer {
    int rank;
    Divider sizes[MOST_DIMS - 1];
    int64_t strides[MOST_DIMS][OPERANDS];

    static Indexer over(const Loop &loop) {
        Indexer indexer = {};
        indexer.rank = loop.rank;
        for (int dim = 0; dim < loop.rank; dim++) {
            if (dim + 1 < loop.rank) indexer.sizes[dim] = Divider::by(loop.sizes[dim]);
            for (int i = 0; i < OPERANDS; i++)
                indexer.strides[dim][i] = loop.operands[i].strides[dim];
        }
        return indexer;
    }

    __device__ Offsets<OPERANDS> at(int64_t position) const {
        Offsets<OPERANDS> offsets = {};
        // The usual ranks are spared the loop's indexed loads. The elementwise kernels that have
        // short indexers are quicker without this.
        if (MOST_DIMS == MAX_DIMS && rank <= 2) {
            const int64_t outer = rank == 2 ? sizes[0].quotient(position) : 0,
                          index = position - outer * sizes[0].divisor;
            for (int i = 0; i < OPERANDS; i++)
                offsets.of[i] = index * strides[0][i] + outer * strides[1][i];
            return offsets;
        }
#pragma unroll 1
        for (int dim = 0; dim + 1 < rank; dim++) {
            const int64_t outer = sizes[dim].quotient(position);
            const int64_t index = position - outer * sizes[dim].divisor;
            for (int i = 0; i < OPERANDS; i++)
                offsets.of[i] += index * strides[dim][i];
            position = outer;
        }
        for (int i = 0; i < OPERANDS; i++)
            offsets.of[i] += position * strides[rank - 1][i];
        return offsets;
    }
};
