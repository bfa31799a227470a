/* A batched GEMM, as kernels see it: output = alpha * a @ b + beta * addend.
 *
 * Each operand has its own dtype. A kernel either reads each by its own, or starts with one of the
 * checks at the end of this file. */
#pragma once

#include "runtime/dtype.h"

typedef struct Matrix {
    const char *data;
    tn_dtype dtype;
    int64_t batch_stride, row_stride, column_stride; /* in elements */
} Matrix;

/* An addend that is the same for every row can be a bias, and PyTorch goes by its shape. */
typedef enum BiasShape { BIAS_NONE, BIAS_VECTOR /* [n] */, BIAS_ROW /* [1, n] */ } BiasShape;

typedef struct Gemm {
    int64_t batch, m, n, k; /* none is 0 */
    Matrix a, b;            /* row-major or column-major, as BLAS takes them */
    Matrix addend;          /* any strides; no data where it is absent */
    char *output;           /* dense and row-major */
    tn_dtype output_dtype;
    double alpha, beta;
    /* The op `mma`: the sums start from the addend, and float32 inputs are truncated to TF32. */
    bool is_mma;
    bool is_as_in_pytorch; /* which hands cuBLAS these same sizes and strides */
    BiasShape bias_shape;
} Gemm;

/* One matrix a, whose rows fall into groups, times a matrix b for each group.
 *
 * With the ends in the host's memory, they ascend, a is row-major, and the rows of a, the matrices
 * of b and their lines all start on 16 bytes, as do those of the output. With the ends on the
 * device, nothing is known of them or of the strides, and rows that no group has become zeros. */
typedef struct GroupedGemm {
    Gemm gemm;           /* `batch` counts the groups, and `m` all their rows */
    const int32_t *ends; /* of each group's rows */
    bool has_device_ends;
    /* Only with such ends: they cut K instead, b is one matrix, and each group has an output. */
    bool shares_out_k;
} GroupedGemm;

/* Whether a or b, which has this many columns, is row-major rather than column-major. */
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

/* For a kernel that needs a and b in one dtype. */
static inline tn_status require_one_input_dtype(const Gemm *gemm, const char *kernel) {
    if (gemm->a.dtype == gemm->b.dtype) return TN_OK;
    return FAIL(TN_ERROR_UNSUPPORTED, "%s cannot multiply %s by %s", kernel,
                tn_dtype_name(gemm->a.dtype), tn_dtype_name(gemm->b.dtype));
}

/* For a kernel that also needs the addend and the output to be of `result`. */
static inline tn_status require_gemm_dtypes(const Gemm *gemm, tn_dtype result, const char *kernel) {
    TRY(require_one_input_dtype(gemm, kernel));
    if (gemm->output_dtype == result && (!gemm->addend.data || gemm->addend.dtype == result))
        return TN_OK;
    return FAIL(TN_ERROR_UNSUPPORTED, "with %s inputs, %s needs the addend and the output in %s",
                tn_dtype_name(gemm->a.dtype), kernel, tn_dtype_name(result));
}
