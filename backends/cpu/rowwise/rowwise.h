/* The functions of one row. */
#pragma once

#include "backends/cpu/reduce/chains.h"
#include "ops/rowwise/formulas.h"

#define softmax_row VARIANT(softmax_row)
#define softmax_of_floats VARIANT(softmax_of_floats)
#define normalise_row VARIANT(normalise_row)
#define sum_pair VARIANT(sum_pair)

/* A norm's weight or bias. */
typedef struct Affine {
    const char *data;
    tn_dtype dtype;
    int64_t stride; /* 0 for an absent one's neutral value */
} Affine;

enum { SHORT_ROWS_AT_ONCE = 16, SHORT_SOFTMAX_ROW = 1024 / sizeof(Value) - 1 };

typedef struct RowOperands {
    const Rowwise *rows;
    int64_t index, length;
    int64_t count;  /* going forward, short rows come up to SHORT_ROWS_AT_ONCE, one after another */
    tn_dtype dtype; /* of these three: direct going forward, and the Value's backward */
    const char *x, *dy;
    char *y; /* may be where x is */
    bool streams;
    int64_t prefetch; /* how many bytes ahead of this row to prefetch */
    Value *spare;     /* a row, in whole vectors, for the functions that need one */
    Affine weight, bias;
} RowOperands;

/* Softmax, its logarithm, or logsumexp. */
void softmax_row(const RowOperands *row);
/* Softmax of any `count` of long float32 rows. It exists only where the Value is a double. */
void softmax_of_floats(const RowOperands *rows);
/* Layer, group or RMS norm. */
void normalise_row(const RowOperands *row);
/* The sum of the gradient, and that of gradient * (x - centre). */
Partial sum_pair(const Value *x, const Value *gradient, Value centre, int64_t length);

static inline const Value *read_affine(Value *buffer, Affine affine, int64_t first, int64_t count) {
    const char *data = affine.data + first * affine.stride;
    if (affine.dtype == VALUE_DTYPE && affine.stride) return (const Value *)data;
    return read_run(buffer, data, affine.dtype, affine.stride, count);
}
