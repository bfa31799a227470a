/* Pairwise sums of elements that lie next to each other. Missing ones count as zeros. */
#pragma once

#include "backends/cpu/direct.h"

#define sum_dense VARIANT(sum_dense)
#define sum_dense_rows VARIANT(sum_dense_rows)
#define push_rows VARIANT(push_rows)

enum { MOST_ROWS_AT_ONCE = 16 };

typedef struct Addends {
    tn_dtype dtype; /* a direct one */
    const char *x;
    const Value *centres; /* one for each sum, which is then of squared deviations; or NULL */
    int64_t stride;       /* in bytes, where there are several rows */
} Addends;

/* Subtrees of one size come in order, and merge as the digits of a binary counter carry. */
typedef struct Subtrees {
    uint64_t count;
    Value levels[64];
} Subtrees;

static inline void push_subtree(Subtrees *subtrees, Value sum) {
    Value *level = subtrees->levels;
    for (uint64_t index = subtrees->count++; index & 1; index /= 2)
        sum += *level++; // NOLINT(clang-analyzer-core.uninitialized.Assign): its bit says it is set
    *level = sum;
}

static inline Value sum_of_subtrees(const Subtrees *subtrees) {
    Value sum = 0;
    for (uint64_t left = subtrees->count; left; left &= left - 1)
        sum += subtrees->levels[__builtin_ctzll(left)];
    return sum;
}

/* Computes one sum, and meanwhile prefetches the memory `prefetch` bytes ahead. */
Value sum_dense(const Addends *addends, int64_t count, int64_t prefetch);

/* Like sum_dense, for each of several rows. */
void sum_dense_rows(Value *sums, const Addends *addends, int64_t rows, int64_t length,
                    int64_t prefetch);

/* How many rows of `length` should take each of several passes together. */
static inline int64_t rows_at_once(int64_t length) {
    return clamp_i64(2L * RUN / length, 1, MOST_ROWS_AT_ONCE);
}

/* The subtrees of `width` sums. Their levels are `pitch` apart, and have room for whole vectors. */
typedef struct RowSubtrees {
    uint64_t count;
    Value *levels;
    int64_t width, pitch;
} RowSubtrees;

enum { SUBTREE_ROWS = 8 };

/* Pushes SUBTREE_ROWS rows as one subtree for each column. */
void push_rows(RowSubtrees *subtrees, const Addends *addends);
