/* The blocked product, over operands that it reads through functions. So convolution can pack its
 * patches straight from the image. */
#pragma once

#include "backends/cpu/run.h"
#include "backends/cpu/simd/vector.h"

#define multiply_packed VARIANT(multiply_packed)
#define multiply_natively VARIANT(multiply_natively)
#define multiply_matrices VARIANT(multiply_matrices)
#define convolve VARIANT(convolve)

/* Products join a sum in chains of this length, which keeps float accumulation accurate. */
enum { DEPTH = 256 };

/* A patch of sums fills three quarters of the registers. */
enum {
    PATCH_VECTORS = 2,
    PATCH_ROWS = VECTOR_REGISTERS * 3 / 4 / PATCH_VECTORS,
    PATCH_COLUMNS = PATCH_VECTORS * VECTOR_LANES,
    PATCH = PATCH_ROWS * PATCH_COLUMNS,
};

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
    /* If not NULL, reads the run of values that sums start from. */
    void (*start)(const void *problem, Position start, Value *sums, int64_t count);
} PackedProduct;

/* What multiplies: it takes panels, [depth][PATCH_ROWS] of a and [depth][PATCH_COLUMNS] of b, into
 * a patch of sums, which holds nothing yet if they are the `first`. */
typedef struct Unit {
    void (*multiply)(const struct Unit *unit, Value *sums, const Value *a, const Value *b,
                     int64_t depth, bool first);
    const Plan *plan; /* or NULL */
    tn_dtype dtype;   /* of the operands */
    /* If not NULL, the same arithmetic on a's rows as they lie. Only `columns` sums are wanted. */
    void (*multiply_rows)(Value *sums, const Value *const *rows, const Value *b, int64_t depth,
                          int64_t columns, bool first);
} Unit;

/* Scratch memory lasts until a launch ends, so its products pass theirs on. */
typedef struct Workspace {
    void *memory;
    int64_t bytes;
} Workspace;

tn_status multiply_packed(Launch *launch, const PackedProduct *product, Unit unit,
                          Workspace *workspace);

typedef tn_status Multiplier(Launch *launch, const PackedProduct *product);

/* Adds chains of DEPTH multiply-adds in order. They are fused where the processor can. */
Multiplier multiply_natively;

/* A Gemm and a Conv, as products. */
tn_status multiply_matrices(Launch *launch, const void *problem, Multiplier *multiply);
tn_status convolve(Launch *launch, const void *problem, Multiplier *multiply);
