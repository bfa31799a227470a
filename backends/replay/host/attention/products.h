/* Attention's matmuls, on operands that are packed into the micro-kernels' panels. */
#pragma once

#include "backends/replay/host/gemm/micro_kernels.h"

#define multiply_panels VARIANT(multiply_panels)

/* The K of CUTLASS's tiles. Every tensor core's block divides it. */
enum { K_TILE = 32 };

typedef struct Products {
    TensorCore core; /* a block of 0 means a chain of FMAs */
    tn_dtype a_dtype, b_dtype;
    int chain; /* if not 0, the FMAs start from zero, in chains no longer than this */
} Products;

/* Weights times a tensor of `dtype`. No tensor core takes wide weights with narrow values. */
static inline Products products_of_weights(TensorCore core, tn_dtype dtype, bool are_rounded) {
    const tn_dtype weights = are_rounded ? dtype : TN_FLOAT32;
    if (weights != dtype) core.block = 0;
    return (Products){core, weights, .b_dtype = dtype};
}

/* Adds a, [k_count][MR], times b, [k_count][NR], to the first `rows` rows of a micro-tile. Both
 * panels are padded with zeros to a multiple of K_TILE. On a tensor core, float32 values of b make
 * each product three TF32 ones. */
void multiply_panels(const Products *products, float *sums, const float *a, const float *b,
                     int64_t rows, int64_t k_count);
