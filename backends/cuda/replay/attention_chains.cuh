// The matmuls of portable attention. As in any portable matmul, a sum is made of chains of CHAIN
// multiply-adds, which are added in order. But here each row has its own first term, from which its
// chains are counted, and the terms before that are left out.
#pragma once

#include "backends/cuda/common/attention_stacks.cuh"
#include "ops/gemm/plan.h"

namespace {

// A dense matrix of Values, times a matrix of any dtype and layout.
struct Factors {
    const Value *a;
    const int *first_terms; // for each row, or NULL if all are 0
    const char *b;
    tn_dtype b_dtype;
    int64_t b_term_stride, b_column_stride;
    int64_t rows, columns, terms;
};

// A block's threads form a square. Each has the sums of SPAN rows and GROUP columns.
constexpr int SIDE = 16, GROUP = 4, TILE_COLUMNS = SIDE * GROUP;

template <int SPAN>
struct ChainTile {
    // A low tile is bound by the latency of its loads, and so has more of them in flight.
    static constexpr int ROWS = SIDE * SPAN, STAGE = SPAN == 1 ? 256 / sizeof(Value) : 16;
    static constexpr int A_LOADS = ROWS * STAGE / BLOCK_THREADS,
                         B_LOADS = TILE_COLUMNS * STAGE / BLOCK_THREADS;

    struct alignas(PACK_BYTES) Panels { // padded against bank conflicts
        Value a[STAGE][ROWS + GROUP], b[STAGE][TILE_COLUMNS + GROUP];
    };
    struct Place {
        int term, line;
    };

    const Factors &factors;
    int64_t top, left;
    int first_terms[SPAN];
    Value next_a[A_LOADS], next_b[B_LOADS];
    Value chains[SPAN][GROUP] = {}, totals[SPAN][GROUP] = {};

    __device__ ChainTile(const Factors &factors, int64_t top, int64_t left)
        : factors(factors), top(top), left(left) {
#pragma unroll
        for (int i = 0; i < SPAN; i++) {
            const int64_t row = min_i64(top + own_row(i), factors.rows - 1);
            first_terms[i] = factors.first_terms ? factors.first_terms[row] : 0;
        }
    }

    __device__ static int own_row(int i) {
        return threadIdx.x / SIDE * SPAN + i;
    }
    __device__ static int own_column(int j) {
        return threadIdx.x % SIDE * GROUP + j;
    }

    // Where a thread's loads lie in a panel. Neighbouring threads follow the operand's dense dim.
    __device__ static Place along_terms(int load) {
        return {int(threadIdx.x % STAGE),
                int(threadIdx.x / STAGE) + load * (BLOCK_THREADS / STAGE)};
    }
    __device__ Place place_in_b(int load) const {
        if (factors.b_term_stride == 1) return along_terms(load);
        return {int(threadIdx.x / TILE_COLUMNS) + load * (BLOCK_THREADS / TILE_COLUMNS),
                int(threadIdx.x % TILE_COLUMNS)};
    }

    __device__ void fetch(int64_t start) {
        const int terms = int(min_i64(factors.terms - start, STAGE)),
                  rows = int(min_i64(factors.rows - top, ROWS)),
                  columns = int(min_i64(factors.columns - left, TILE_COLUMNS));
        const Value *a = factors.a + top * factors.terms + start;
#pragma unroll
        for (int i = 0; i < A_LOADS; i++) {
            const Place at = along_terms(i);
            next_a[i] =
                at.term < terms && at.line < rows ? a[at.line * factors.terms + at.term] : 0;
        }
        const auto index_of = [&](Place at) {
            return (start + at.term) * factors.b_term_stride +
                   (left + at.line) * factors.b_column_stride;
        };
        const int64_t first = index_of(place_in_b(0)), step = index_of(place_in_b(1)) - first;
        with_element(factors.b_dtype, [&](auto element) {
#pragma unroll
            for (int i = 0; i < B_LOADS; i++) {
                const Place at = place_in_b(i);
                next_b[i] = at.term < terms && at.line < columns
                                ? element_at<decltype(element)>(factors.b, first + i * step)
                                : 0;
            }
        });
    }

    __device__ void put(Panels &panels) const {
#pragma unroll
        for (int i = 0; i < A_LOADS; i++)
            panels.a[along_terms(i).term][along_terms(i).line] = next_a[i];
#pragma unroll
        for (int i = 0; i < B_LOADS; i++)
            panels.b[place_in_b(i).term][place_in_b(i).line] = next_b[i];
    }

    __device__ void add_term(const Panels &panels, int term) {
#pragma unroll
        for (int i = 0; i < SPAN; i++)
#pragma unroll
            for (int j = 0; j < GROUP; j++)
                chains[i][j] =
                    fma(panels.a[term][own_row(i)], panels.b[term][own_column(j)], chains[i][j]);
    }

    // How many terms after this one the row's chain still takes.
    __device__ unsigned left_in_chain(int i, int64_t term) const {
        return unsigned(first_terms[i] - 1 - term) % CHAIN;
    }

    __device__ void add_stage(const Panels &panels, int64_t start) {
        bool ends_chain = false;
#pragma unroll
        for (int i = 0; i < SPAN; i++)
            ends_chain |= left_in_chain(i, start) < STAGE;
        if (!ends_chain) {
#pragma unroll 16
            for (int term = 0; term < STAGE; term++)
                add_term(panels, term);
            return;
        }
        for (int term = 0; term < STAGE; term++) {
            add_term(panels, term);
#pragma unroll
            for (int i = 0; i < SPAN; i++) {
                if (left_in_chain(i, start + term) > 0) continue;
#pragma unroll
                for (int j = 0; j < GROUP; j++) {
                    if (start + term >= first_terms[i]) totals[i][j] += chains[i][j];
                    chains[i][j] = 0;
                }
            }
        }
    }

    // `finish` takes a row, the first of a thread's columns, and their sums.
    template <typename Finish>
    __device__ void multiply(Finish finish) {
        __shared__ Panels panels[2];
        fetch(0);
        for (int64_t start = 0; start < factors.terms; start += STAGE) {
            Panels &current = panels[start / STAGE % 2];
            put(current);
            __syncthreads();
            fetch(start + STAGE);
            add_stage(current, start);
        }
#pragma unroll
        for (int i = 0; i < SPAN; i++) {
            Values<GROUP> sums;
#pragma unroll
            for (int j = 0; j < GROUP; j++)
                sums.lane[j] = totals[i][j] + chains[i][j];
            if (top + own_row(i) < factors.rows)
                finish(top + own_row(i), left + own_column(0), sums);
        }
    }
};

} // namespace
