/* Reduces dense elements to one output, in interleaved chains of accumulators. */
#pragma once

#include "backends/cpu/direct.h"

/* There are enough independent chains to hide an addition's latency, and fewer for the last
 * elements. Every instruction set has as many, so they all add in the same order. */
enum { CHAINS = 32, CHAIN_VECTORS = CHAINS / VECTOR_LANES };
enum { LAST_CHAINS = CACHE_LINE / sizeof(Value), LAST_VECTORS = LAST_CHAINS / VECTOR_LANES };

typedef enum Summand { PLAIN, CENTRED_SQUARED, CENTRED_WEIGHTED } Summand;

typedef struct ChainTerms {
    ReduceOp reduce_op;
    Summand summand;
    const void *x, *weights;
    Value centre;
    int64_t prefetch; /* how many bytes ahead of `x` */
} ChainTerms;

SPECIALISED Vector add_terms(tn_dtype dtype, Vector chain, ChainTerms terms, int64_t i,
                             int64_t count) {
    const Vector x = vector_read(dtype, terms.x, i, count);
    if (terms.summand == PLAIN) return combine_read(dtype, terms.reduce_op, chain, x);
    const Vector centred = x - terms.centre;
    return vector_multiply_add(
        centred,
        terms.summand == CENTRED_SQUARED ? centred : vector_read(dtype, terms.weights, i, count),
        chain);
}

/* Combines the upper half of `count` vectors with the lower until `wanted` are left. */
SPECIALISED void halve_chains(ReduceOp reduce_op, Vector *chains, int count, int wanted) {
#pragma GCC unroll 4
    for (int half = count / 2; half >= wanted; half /= 2)
#pragma GCC unroll 8
        for (int c = 0; c < half; c++)
            chains[c] = vector_combine(reduce_op, chains[c], chains[c + half]);
}

SPECIALISED Value reduce_chains(tn_dtype dtype, ChainTerms terms, int64_t count) {
    Vector chains[CHAIN_VECTORS];
#pragma GCC unroll 16
    for (int c = 0; c < CHAIN_VECTORS; c++)
        chains[c] = vector_broadcast(reduce_identity(terms.reduce_op).value);
    int64_t i = 0;
    for (; i + CHAINS <= count; i += CHAINS) {
        for (int64_t line = 0; line < CHAINS; line += line_length(dtype))
            __builtin_prefetch((const char *)terms.x + (i + line) * dtype_size(dtype) +
                               terms.prefetch);
#pragma GCC unroll 16
        for (int64_t c = 0; c < CHAIN_VECTORS; c++)
            chains[c] = add_terms(dtype, chains[c], terms, i + c * VECTOR_LANES, VECTOR_LANES);
    }
    if (i > 0) halve_chains(terms.reduce_op, chains, CHAIN_VECTORS, LAST_VECTORS);
    while (i < count) {
#pragma GCC unroll 4
        for (int c = 0; c < LAST_VECTORS; c++, i += VECTOR_LANES) {
            if (i + VECTOR_LANES <= count)
                chains[c] = add_terms(dtype, chains[c], terms, i, VECTOR_LANES);
            else if (i < count)
                chains[c] =
                    vector_select(first_lanes(count - i),
                                  add_terms(dtype, chains[c], terms, i, count - i), chains[c]);
        }
    }
    halve_chains(terms.reduce_op, chains, LAST_VECTORS, 1);
    return vector_reduce(terms.reduce_op, chains[0]);
}

SPECIALISED Value reduce_dense(tn_dtype dtype, ReduceOp reduce_op, const void *x, int64_t count) {
    return reduce_chains(
        dtype, (ChainTerms){reduce_op, PLAIN, x, .prefetch = bytes_ahead_of_reading()}, count);
}

/* Takes the moments of a run of floats in one pass, about its first element. That element lies
 * within sqrt(count) deviations of the mean, so cancellation costs at most 10 of the 29 bits that a
 * double has to spare. */
SPECIALISED Partial moments_of_floats(const float *x, int64_t count) {
    enum { STEP = CHAINS / 2, VECTORS = STEP / VECTOR_LANES };
    const Value origin = isfinite(*x) ? (Value)*x : 0;
    Vector sums[VECTORS] = {{0}}, squares[VECTORS] = {{0}};
    const int64_t ahead = bytes_ahead_of_reading();
    int64_t i = 0;
    for (; i + STEP <= count; i += STEP) {
        __builtin_prefetch((const char *)(x + i) + ahead);
#pragma GCC unroll 8
        for (int64_t c = 0; c < VECTORS; c++) {
            const Vector offset = centre_read(
                TN_FLOAT32, vector_read(TN_FLOAT32, x, i + c * VECTOR_LANES, VECTOR_LANES), origin);
            sums[c] += offset;
            squares[c] = vector_multiply_add(offset, offset, squares[c]);
        }
    }
#pragma GCC unroll 8
    for (int c = 0; c < VECTORS; c++, i += VECTOR_LANES) {
        if (i >= count) break;
        const Vector offset = vector_select(
            first_lanes(count - i), vector_read(TN_FLOAT32, x, i, count - i) - origin, (Vector){0});
        sums[c] += offset;
        squares[c] = vector_multiply_add(offset, offset, squares[c]);
    }
    halve_chains(REDUCE_SUM, sums, VECTORS, 1);
    halve_chains(REDUCE_SUM, squares, VECTORS, 1);
    const Value sum = vector_reduce(REDUCE_SUM, *sums);
    return (Partial){(origin * (Value)count + sum) / (Value)count,
                     vector_reduce(REDUCE_SUM, *squares) - sum * sum * (1 / (Value)count), count};
}

/* The moments of a run. It is in cache, so two passes are cheap, and they avoid cancellation. */
SPECIALISED Partial moments_of(tn_dtype dtype, const void *x, int64_t count) {
    if (widens_floats(dtype)) return moments_of_floats(x, count);
    const Value mean = reduce_dense(dtype, REDUCE_SUM, x, count) / (Value)count;
    const ChainTerms squares = {REDUCE_SUM, CENTRED_SQUARED, x, .centre = mean,
                                .prefetch = RUN * dtype_size(dtype) + PREFETCH_BYTES};
    return (Partial){mean, reduce_chains(dtype, squares, count), count};
}

/* The sum of `gradient`, paired with that of `gradient` * (x - centre). */
SPECIALISED Partial sum_pair_of(tn_dtype dtype, const void *x, const void *gradient, Value centre,
                                int64_t count) {
    const ChainTerms weighted = {REDUCE_SUM, CENTRED_WEIGHTED, x, gradient, centre, PREFETCH_BYTES};
    return (Partial){reduce_dense(dtype, REDUCE_SUM, gradient, count),
                     reduce_chains(dtype, weighted, count), 0};
}
