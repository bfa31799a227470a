/* A batch of matrix products, as kernels see it: output = alpha * a @ b + beta * addend. */
#pragma once

#include "runtime/dtype.h"

typedef struct Matrix {
    const char *data;
    int64_t batch_stride, row_stride, column_stride; /* in elements */
} Matrix;

/* An addend that is the same for every row can be a bias, and PyTorch goes by its shape. */
typedef enum BiasShape { BIAS_NONE, BIAS_VECTOR /* [n] */, BIAS_ROW /* [1, n] */ } BiasShape;

typedef struct Gemm {
    int64_t batch, m, n, k; /* none is 0 */
    tn_dtype dtype;         /* of a and b */
    tn_dtype output_dtype;  /* of the output and the addend */
    Matrix a, b;            /* as BLAS takes them: rows or columns lie whole, one after another */
    Matrix addend;          /* any strides; no data where it is absent */
    char *output;           /* dense and row-major */
    double alpha, beta;
    /* The op `mma`: the sums start from the addend, and float32 inputs are truncated to TF32. */
    bool is_mma;
    /* What PyTorch chooses its calls by. */
    bool is_of_matrices; /* two matrices give a row-major one */
    BiasShape bias_shape;
} Gemm;

/* For a or b, given its number of columns. If not, it is column-major. */
FORMULA bool is_row_major(const Matrix *matrix, int64_t columns) {
    return matrix->column_stride == 1 && matrix->row_stride >= columns;
}

FORMULA int64_t matrix_offset(const Matrix *matrix, int64_t batch, int64_t row, int64_t column) {
    return batch * matrix->batch_stride + row * matrix->row_stride + column * matrix->column_stride;
}

/* Whether PyTorch's addmm goes to cuBLASLt (isInputCompliesAddmmCudaLt, native/cuda/Blas.cpp). */
FORMULA bool addmm_takes_cublaslt(const Gemm *gemm) {
    return gemm->bias_shape != BIAS_NONE && gemm->addend.column_stride == 1 && gemm->beta == 1 &&
           gemm->n > 1 && gemm->k > 1;
}
