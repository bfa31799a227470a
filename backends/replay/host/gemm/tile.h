/* A tile of a planned GEMM's output, while a task computes it. */
#pragma once

#include "backends/replay/host/gemm/terms.h"
#include "backends/replay/host/gemm/tiles.h"

#define stage_operand VARIANT(stage_operand)
#define sum_chain VARIANT(sum_chain)

typedef struct TileJob {
    const PlannedGemm *gemm;
    int64_t rows, columns; /* of a tile */
    int64_t tiles_down, tiles_across;
    int64_t block_length; /* the terms that are packed at once */
    int64_t stage_length; /* K, or 0 if nothing is staged */
    int64_t workspace_size;
    Value *workspaces;
} TileJob;

/* A tile's rows of a, or its columns of b. */
typedef struct TileOperand {
    const GemmOperand *source;
    int64_t width; /* of a panel */
    int64_t first_line, lines;
    Value scale;
    Value *packed;
    /* If chains take short runs of K, all of K is packed here first, which transposes it once. */
    Value *stage;
} TileOperand;

/* Its sums are stored as micro-tiles, in column-major order. They lie on a stack, so that the next
 * `size` values are free for a partial sum. */
typedef struct Tile {
    const TileJob *job;
    const GemmPlan *plan;
    int64_t batch;
    TileOperand a, b;
    int64_t padded_rows, size;
    bool is_started; /* the next chain goes on from the sums that it is given */
} Tile;

static inline Value *micro_tile_at(const Tile *tile, Value *sums, int64_t row, int64_t column) {
    return sums + column * tile->padded_rows + row * NR;
}

static inline void scale_values(Value *values, int64_t count, Value scale) {
    for (int64_t i = 0; scale != 1 && i < count; i++)
        values[i] *= scale;
}

void stage_operand(const Tile *tile, const TileOperand *operand);

/* Sums these terms of each of the tile's elements, in one chain. */
void sum_chain(Tile *tile, const Terms *terms, Value *sums);
