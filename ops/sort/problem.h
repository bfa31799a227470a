#pragma once

#include "runtime/dtype.h"

typedef enum SortKind {
    SORT_ALL,
    SORT_TOP_K,
    SORT_KTH,
    SORT_MEDIAN, /* as SORT_KTH, except that a slice's first NaN wins */
} SortKind;

/* What kernels need to know of a dtype to compare its elements by their bits. */
typedef struct KeyFormat {
    int bytes;
    uint64_t sign;     /* the sign bit, or 0 if there is none */
    uint64_t infinity; /* its bits, or 0 for integers */
} KeyFormat;

/* Ranks each slice along the middle dim of a dense [outer, length, inner] array. The results are
 * dense [outer, results_per_slice, inner] arrays, and either may be NULL. */
typedef struct Sort {
    SortKind kind;
    int64_t outer, length, inner;
    int64_t count; /* the last rank that is wanted, counting from 1 */
    bool descending;
    tn_dtype dtype;
    KeyFormat format;
    const char *input;
    char *values;
    int64_t *indices;
    /* Only an imitation of PyTorch takes notice of these. */
    bool may_reorder_ties, may_stay_unsorted, is_vector;
} Sort;

FORMULA bool wants_one_rank(const Sort *sort) {
    return sort->kind == SORT_KTH || sort->kind == SORT_MEDIAN;
}

FORMULA int64_t results_per_slice(const Sort *sort) {
    return wants_one_rank(sort) ? 1 : sort->count;
}

FORMULA int64_t slice_count(const Sort *sort) {
    return sort->outer * sort->inner;
}
