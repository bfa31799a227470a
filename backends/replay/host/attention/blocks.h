/* The small blocks of floats that attention's backward op works on, and their matmuls. */
#pragma once

#include "backends/replay/host/attention/common.h"
#include "backends/replay/host/attention/products.h"

#define multiply_blocks VARIANT(multiply_blocks)

typedef struct Block {
    float *values;
    int64_t rows, columns, row_stride, column_stride;
} Block;

static inline Block dense_block(float *values, int64_t rows, int64_t columns) {
    return (Block){values, rows, columns, columns, 1};
}

static inline Block transposed(Block block) {
    return (Block){block.values, block.columns, block.rows, block.column_stride, block.row_stride};
}

static inline float *row_of(Block block, int64_t row) {
    return block.values + row * block.row_stride;
}

/* These take dense blocks. */

static inline int64_t size_of(Block block) {
    return block.rows * block.columns;
}

static inline Block zeros(float *values, int64_t rows, int64_t columns) {
    clear(values, rows * columns);
    return dense_block(values, rows, columns);
}

static inline void scale_block(Block block, float factor) {
    for (int64_t i = 0; i < size_of(block); i++)
        block.values[i] *= factor;
}

static inline void add_block(Block sums, Block terms) {
    for (int64_t i = 0; i < size_of(sums); i++)
        sums.values[i] += terms.values[i];
}

static inline void flush_block(Block block) {
    for (int64_t i = 0; i < size_of(block); i++)
        block.values[i] = flushed(block.values[i]);
}

/* As atomicAdd and fast math do, this takes subnormals for zeros. */
static inline void add_flushing(Block sums, Block terms) {
    for (int64_t i = 0; i < size_of(sums); i++)
        sums.values[i] = flushed(sums.values[i] + flushed(terms.values[i]));
}

/* A GPU computes with the zeros that pad a block. Where one of them meets a factor that is not
 * finite, the NaN spreads to a whole row of a gradient. */
static inline void meet_padding(Block products, Block factors) {
    for (int64_t i = 0; i < factors.rows; i++)
        for (int64_t k = 0; k < factors.columns; k++)
            if (!isfinite(row_of(factors, i)[k])) *row_of(products, i) = NAN;
}

typedef struct BlockMatmul {
    Products products;
    bool short_tile_first; /* as CUTLASS has it for an operand that it reads from global memory */
    float *panels;         /* room for panel_floats() */
} BlockMatmul;

/* For sums of up to `rows` rows, and a K of up to `depth`. */
static inline int64_t panel_floats(int64_t rows, int64_t depth) {
    return (round_up(rows, MR) + NR) * round_up(depth, K_TILE);
}

/* sums += a @ b */
void multiply_blocks(BlockMatmul matmul, Block sums, Block a, Block b);
