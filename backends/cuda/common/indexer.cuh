// From positions in a loop nest to its operands' elements.
#pragma once

#include "dispatch/loop.h"

constexpr int PACK_BYTES = 16;

inline bool is_aligned(const void *address, int64_t bytes = PACK_BYTES) {
    return uintptr_t(address) % bytes == 0;
}

__device__ inline void prefetch(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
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

// The same for dividends below 2^31.
struct NarrowDivider {
    unsigned divisor, multiplier, shift;

    static NarrowDivider by(int64_t divisor) {
        const Divider wide = Divider::by(divisor);
        return {unsigned(wide.divisor), unsigned((wide.multiplier - 1) >> 32) + 1,
                unsigned(wide.shift)};
    }

    __device__ unsigned quotient(unsigned n) const {
        return (__umulhi(n, multiplier) + n) >> shift;
    }
    // Takes the fastest coordinate off a position.
    __device__ unsigned take(unsigned &position) const {
        const unsigned rest = quotient(position), own = position - rest * divisor;
        position = rest;
        return own;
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

// The same in 32 bits, for up to three dims. Where elements move singly, indexing is most of the
// work.
template <int OPERANDS>
struct NarrowIndexer {
    static constexpr int DIMS = 3;
    NarrowDivider dividers[DIMS - 1];
    int strides[DIMS][OPERANDS];

    static bool suits(const Loop &loop) {
        bool fits = loop.rank <= DIMS && loop.count <= INT32_MAX;
        for (int i = 0; i < OPERANDS; i++) {
            int64_t span = 0;
            for (int dim = 0; dim < loop.rank; dim++)
                span += (loop.sizes[dim] - 1) * loop.operands[i].strides[dim];
            fits &= span <= INT32_MAX;
        }
        return fits;
    }

    static NarrowIndexer over(const Loop &loop) {
        NarrowIndexer indexer = {};
        for (int dim = 0; dim + 1 < DIMS; dim++)
            indexer.dividers[dim] = NarrowDivider::by(dim < loop.rank ? loop.sizes[dim] : 1);
        for (int dim = 0; dim < loop.rank; dim++)
            for (int i = 0; i < OPERANDS; i++)
                indexer.strides[dim][i] = int(loop.operands[i].strides[dim]);
        return indexer;
    }

    __device__ Offsets<OPERANDS> at(int64_t position) const {
        unsigned rest = unsigned(position);
        const unsigned indices[DIMS] = {dividers[0].take(rest), dividers[1].take(rest), rest};
        Offsets<OPERANDS> offsets;
        for (int i = 0; i < OPERANDS; i++)
            offsets.of[i] = indices[0] * strides[0][i] + indices[1] * strides[1][i] +
                            indices[2] * strides[2][i];
        return offsets;
    }
};
