/* The native attention kernels, after FlashAttention-2 (Dao, 2023). A task takes a tile of queries
 * past the keys, a block at a time. For each query it keeps the largest score so far, the total of
 * the weights and the weighted sum of the values, and rescales the last two when the first grows.
 *
 * Query heads that share their keys and values make a *group*. A tile's rows are the queries of a
 * whole group, so a key is read once for all its heads. */
#pragma once

#include "backends/cpu/direct.h"
#include "ops/attention/problem.h"

#define attend_by_tiles VARIANT(attend_by_tiles)
#define group_size VARIANT(group_size)
#define finish_row VARIANT(finish_row)
#define load_rows VARIANT(load_rows)
#define largest_score VARIANT(largest_score)
#define exponentiate VARIANT(exponentiate)
#define weight_of VARIANT(weight_of)

enum {
    TILE_ROWS = 768 / sizeof(Value),
    SOFTMAX_STEP = 4, /* vectors */
    /* Keys and values are padded with zeros, to a multiple of CHUNK rows of whole cache lines. */
    CHUNK = VECTOR_REGISTERS / 2 < SOFTMAX_STEP * VECTOR_LANES ? VECTOR_REGISTERS / 2
                                                               : SOFTMAX_STEP * VECTOR_LANES,
    LINE = CACHE_LINE / sizeof(Value),
};

typedef struct TileRow {
    int64_t position; /* among its head's queries */
    const char *query, *mask;
    char *output, *logsumexp;
} TileRow;

typedef struct Tile {
    const Attention *attention;
    const char *keys, *values; /* of the group, from key 0 on */
    int64_t first_key, end_key;
    Value *partials; /* where the rows' results go if other tasks have the other keys, or NULL */
    int64_t row_count;
    TileRow rows[TILE_ROWS]; /* in the order of their positions */
} Tile;

typedef struct TileKernel {
    /* Calls finish_row for each row. */
    void (*attend)(const Tile *tile, Value *workspace);
    int64_t row_multiple; /* divides TILE_ROWS */
    /* For each of the tile's rows, and for this many more, a workspace has room for a padded key
     * and a padded value. */
    int64_t spare_rows;
} TileKernel;

tn_status attend_by_tiles(Launch *launch, const Attention *attention, TileKernel kernel);

int64_t group_size(const Attention *attention);

/* What a row has gathered from some keys. The weights are exp(score - shift_for(largest)). */
typedef struct RowSums {
    Value largest, total;
    Value *values; /* padded, and free to be overwritten */
} RowSums;

void finish_row(const Tile *tile, int64_t row, RowSums sums);

static inline int64_t padded(int64_t size) {
    return round_up(size, LINE);
}

static inline const char *element_at(const Heads *heads, const char *first, int64_t row,
                                     int64_t column) {
    return first +
           (row * heads->row_stride + column * heads->column_stride) * dtype_size(heads->dtype);
}

/* Reads some of a row's elements, as read_run does. */
static inline const Value *read_columns(Value *buffer, const Heads *heads, const char *row,
                                        int64_t first, int64_t count) {
    return read_run(buffer, element_at(heads, row, 0, first), heads->dtype,
                    heads->column_stride * dtype_size(heads->dtype), count);
}

typedef struct ValueRows {
    const Value *first;
    int64_t pitch;
} ValueRows;

/* `count` rows of `size` elements from `first` on, padded. They are copied into the buffer unless
 * they can be used where they lie. */
ValueRows load_rows(Value *buffer, const Heads *heads, const char *first, int64_t count,
                    int64_t size);

/* A boolean mask replaces a score, and so hides a NaN too. `mask` has been converted to Values. */
SPECIALISED Vector masked(tn_dtype mask_dtype, Vector scores, Vector mask) {
    return mask_dtype == TN_BOOL ? vector_select(mask != 0, scores, vector_broadcast(VALUE_LOWEST))
                                 : scores + mask;
}

/* While every key is hidden, the weights are to be 0 and not NaN. */
SPECIALISED Vector shift_for(Vector largest) {
    return vector_select(largest == VALUE_LOWEST, (Vector){0}, largest);
}

/* Both work lane by lane, on a multiple of SOFTMAX_STEP vectors that lie `stride` Values apart.
 * The second replaces each score with exp(score - shift), and returns the sum of those. */
Vector largest_score(Vector so_far, const Value *scores, int64_t stride, int64_t count);
Vector exponentiate(Value *scores, int64_t stride, int64_t count, Vector shift);

/* Returns exp(x - shift). */
Vector weight_of(Vector x, Vector shift);
