/* The arithmetic of Tenon's own gradients of 16-bit attention, which the GPU's kernels and the
 * simulator share. docs/invariant.md specifies it.
 *
 * A tile of queries sweeps the tiles of keys twice: for its softmax's statistics, and then for its
 * gradient. After that, a tile of keys sweeps the tiles of queries. So every sum has one owner, and
 * nothing is needed from the forward pass. */
#pragma once

#include "backends/replay/block_softmax.h"
#include "ops/attention/backward_problem.h"

/* So many lanes share a query's sums, and take turns at pairs of keys. */
enum { ROW_LANES = 4 };

typedef struct Range {
    int first, end;
} Range;

FORMULA bool holds(Range range, int position) {
    return position >= range.first && position < range.end;
}

/* Where the first tile starts, which is 0 or less, so that `origin` starts a tile. */
FORMULA int first_tile_start(int origin) {
    return -(-origin & (GRADIENT_TILE - 1));
}

/* The first rows of a head's first tiles. */
typedef struct TileStarts {
    int query, key;
} TileStarts;

/* Enough for any start. */
FORMULA int64_t most_tiles(int64_t rows) {
    return (rows + GRADIENT_TILE - 2) / GRADIENT_TILE + 1;
}

/* The tiles that hold any of these rows. */
FORMULA Range tiles_holding(Range rows, int start) {
    Range tiles = {0, 0};
    if (rows.first >= rows.end) return tiles;
    tiles.first = (rows.first - start) / GRADIENT_TILE;
    tiles.end = (rows.end - 1 - start) / GRADIENT_TILE + 1;
    return tiles;
}

/* What the first sweep finds out about a query. */
typedef struct RowStatistics {
    float shift; /* the largest exponent, or 0 if the query is shown no key */
    float normaliser;
    float delta; /* the mean of the weights' gradients, under those weights */
} RowStatistics;

/* `weighted` is the sum of each of the tally's weights times its gradient. */
SOFTMAX_FORMULA RowStatistics row_statistics(Tally tally, float weighted) {
    const RowStatistics none = {0, 0, 0},
                        found = {tally.largest, normaliser_of(tally), weighted / tally.weights};
    return tally.weights == 0 ? none : found;
}

/* Turns a score's exponent into its weight, and the weight's gradient into the score's. */
SOFTMAX_FORMULA void differentiate_score(float *exponent, float *gradient, RowStatistics row) {
    const float weight = approximate_exp2(*exponent - row.shift) * row.normaliser;
    *exponent = weight;
    *gradient = weight * (*gradient - row.delta);
}
