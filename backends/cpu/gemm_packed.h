/* The blocked product, over operands that it reads through functions. So convolution can pack its
 * patches straight from the image. */
#pragma once

#include "backends/cpu/run.h"

#define multiply_packed VARIANT(multiply_packed)

/* Products join a sum in chains of this length, which keeps float accumulation accurate. */
enum { DEPTH = 256 };

/* An operand as lines of k elements: a's rows, or b's columns. */
typedef struct Source {
    /* Reads `count` elements from (line, depth) on, into `buffer` if need be. */
    const Value *(*read)(const void *operand, Value *buffer, int64_t batch, int64_t line,
                         int64_t depth, int64_t count);
    const void *operand;
    bool reads_along; /* along the line; otherwise across lines, at one depth */
} Source;

typedef struct Position {
    int64_t batch, row, column;
} Position;

typedef struct PackedProduct {
    int64_t batch, m, n, k;
    Source a, b;
    /* Takes a run of finished sums along a row, and may change them. */
    void (*finish)(const void *problem, Position start, Value *sums, int64_t count);
    const void *problem;
} PackedProduct;

tn_status multiply_packed(Launch *launch, const PackedProduct *product);
