#include "backends/replay/host/reduce/dense_sums.h"

enum { SQUARE = VECTOR_LANES * VECTOR_LANES, BLOCK = 4 * RUN };

SPECIALISED Vector term_of_vector(bool squares, Vector x, Vector centre) {
    return squares ? (x - centre) * (x - centre) : x;
}

/* In each `group` of lanes, adds neighbouring items of `item` lanes: a's sums, and then b's. */
SPECIALISED Vector add_neighbours(int item, int group, Vector a, Vector b) {
    const Mask lanes = lane_indices(),
               in_both = 2 * (lanes & (group - item)) + (lanes & (item - 1));
    const Mask lower =
        (lanes & -group) + (in_both & (group - 1)) + ((in_both >= group) & VECTOR_LANES);
    return vector_shuffle(a, b, lower) + vector_shuffle(a, b, lower + item);
}

/* Merges the sums of `distance` vectors with those of the next. Each shuffle stays within segments,
 * or moves whole ones. */
SPECIALISED Vector merge_sums(int distance, Vector a, Vector b) {
    enum { PIECE = SEGMENT_BYTES / sizeof(Value) };
    return distance < PIECE ? add_neighbours(1, PIECE, a, b)
                            : add_neighbours(PIECE, VECTOR_LANES, a, b);
}

/* Lane i of the result is the sum of vector i, for up to a square of them. */
SPECIALISED Vector sum_each(const Vector *vectors, int64_t count) {
    Vector x[VECTOR_LANES];
#pragma GCC unroll 16
    for (int v = 0; v < VECTOR_LANES; v++)
        x[v] = v < count ? vectors[v] : (Vector){0};
#pragma GCC unroll 4
    for (int distance = 1; distance < VECTOR_LANES; distance *= 2)
#pragma GCC unroll 8
        for (int v = 0; v < VECTOR_LANES; v += 2 * distance)
            if (v < count) x[v] = merge_sums(distance, x[v], x[v + distance]);
    return *x;
}

static Vector sum_each_of_some(const Vector *vectors, int64_t count) {
    return count >= VECTOR_LANES ? sum_each(vectors, VECTOR_LANES) : sum_each(vectors, count);
}

/* A lane of `sums` for each vector of terms. `sums` may be `x`. */
SPECIALISED void sum_vectors(tn_dtype dtype, bool squares, Vector *sums, const char *x,
                             Value centre, int64_t count, int64_t prefetch) {
    const Vector centres = vector_broadcast(centre);
    int64_t i = 0;
    for (; i + SQUARE <= count; i += SQUARE) {
        Vector square[VECTOR_LANES];
#pragma GCC unroll 16
        for (int64_t v = 0, at = i; v < VECTOR_LANES; v++, at += VECTOR_LANES) {
            if (v * VECTOR_LANES % line_length(dtype) == 0)
                __builtin_prefetch(x + at * dtype_size(dtype) + prefetch);
            square[v] = term_of_vector(squares, vector_read(dtype, x, at, VECTOR_LANES), centres);
        }
        *sums++ = sum_each(square, VECTOR_LANES);
    }
    if (i == count) return;
    Vector rest[VECTOR_LANES];
    int64_t vectors = 0;
#pragma GCC unroll 1
    for (; i < count; i += VECTOR_LANES) {
        const Vector terms = term_of_vector(squares, vector_read(dtype, x, i, count - i), centres);
        rest[vectors++] = vector_select(first_lanes(count - i), terms, (Vector){0});
    }
    *sums = sum_each_of_some(rest, vectors);
}

SPECIALISED void sum_vectors_of(tn_dtype dtype, Vector *sums, const char *x, const Value *centre,
                                int64_t count, int64_t prefetch) {
    if (centre)
        sum_vectors(dtype, true, sums, x, *centre, count, prefetch);
    else
        sum_vectors(dtype, false, sums, x, 0, count, prefetch);
}

static Addends row_at(const Addends *rows, int64_t row) {
    return (Addends){rows->dtype, rows->x + row * rows->stride,
                     rows->centres ? rows->centres + row : NULL, rows->stride};
}

/* A lane for each row, of up to a block. They climb their trees level by level, so that their
 * chains of latency overlap. */
static Vector sum_blocks(const Addends *addends, int64_t rows, int64_t length, int64_t prefetch) {
    Vector sums[VECTOR_LANES * BLOCK / SQUARE];
    int64_t vectors = ceil_div(length, SQUARE);
    if (rows <= 0 || vectors <= 0) __builtin_unreachable();
    for (int64_t r = 0; r < rows; r++) {
        const Addends row = row_at(addends, r);
        AS_DIRECT(row.dtype, sum_vectors_of, sums + r * vectors, row.x, row.centres, length,
                  prefetch);
    }
    for (; vectors > 1; vectors = ceil_div(vectors, VECTOR_LANES)) {
        Vector *next = sums;
        for (int64_t r = 0; r < rows; r++)
            for (int64_t i = 0; i < vectors; i += VECTOR_LANES)
                *next++ = sum_each_of_some(sums + r * vectors + i, vectors - i);
    }
    return sum_each_of_some(sums, rows) + 0;
}

Value sum_dense(const Addends *addends, int64_t count, int64_t prefetch) {
    Addends block = *addends;
    Subtrees blocks;
    blocks.count = 0;
    for (int64_t i = 0; i < count; i += BLOCK) {
        block.x = addends->x + i * dtype_size(block.dtype);
        push_subtree(&blocks, sum_blocks(&block, 1, min_i64(BLOCK, count - i), prefetch)[0]);
    }
    return sum_of_subtrees(&blocks);
}

void sum_dense_rows(Value *sums, const Addends *addends, int64_t rows, int64_t length,
                    int64_t prefetch) {
    for (int64_t first = 0, count; first < rows; first += count) {
        const Addends some = row_at(addends, first);
        count = length > BLOCK ? 1 : min_i64(VECTOR_LANES, rows - first);
        if (length > BLOCK)
            sums[first] = sum_dense(&some, length, prefetch);
        else
            vector_write(VALUE_DTYPE, sums, first, count,
                         sum_blocks(&some, count, length, prefetch));
    }
}

/* The columns from `i` on, of which `left` exist. */
SPECIALISED void push_columns(tn_dtype dtype, RowSubtrees subtrees, Addends addends, int64_t i,
                              int64_t left) {
    Vector x[SUBTREE_ROWS];
#pragma GCC unroll 8
    for (int row = 0; row < SUBTREE_ROWS; row++)
        x[row] = vector_read(dtype, addends.x + row * addends.stride, i, left);
    if (addends.centres) {
        const Vector centres = vector_read(VALUE_DTYPE, addends.centres, i, left);
#pragma GCC unroll 8
        for (int row = 0; row < SUBTREE_ROWS; row++)
            x[row] = term_of_vector(true, x[row], centres);
    }
    Vector sums = ((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7]));
    Value *level = subtrees.levels + i;
    for (uint64_t index = subtrees.count; index & 1; index /= 2, level += subtrees.pitch)
        sums += vector_load(level);
    vector_store(level, sums);
}

SPECIALISED void push_rows_as(tn_dtype dtype, RowSubtrees subtrees, Addends addends) {
    const int64_t size = dtype_size(dtype), bytes = subtrees.width * size;
    int64_t i = 0;
    for (; i + VECTOR_LANES <= subtrees.width; i += VECTOR_LANES) {
        const char *ahead = addends.x + i * size +
                            bytes_ahead_in_rows(i * size, bytes, SUBTREE_ROWS * addends.stride);
        for (int row = 0; i % line_length(dtype) == 0 && row < SUBTREE_ROWS; row++)
            __builtin_prefetch(ahead + row * addends.stride);
        push_columns(dtype, subtrees, addends, i, VECTOR_LANES);
    }
    if (i < subtrees.width) push_columns(dtype, subtrees, addends, i, subtrees.width - i);
}

void push_rows(RowSubtrees *subtrees, const Addends *addends) {
    AS_DIRECT(addends->dtype, push_rows_as, *subtrees, *addends);
    subtrees->count++;
}
