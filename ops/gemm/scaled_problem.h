/* A GEMM of float8 matrices with scales, as kernels see it:
 * output = scale_a * scale_b * (a @ b) + bias. */
#pragma once

#include "runtime/dtype.h"

/* Every array is dense, and no size is 0. */
typedef struct ScaledGemm {
    int64_t m, n, k;
    const uint8_t *a, *b; /* [m, k], and b's transpose, [n, k] */
    const float *scale_a, *scale_b;
    const char *bias; /* [n], or NULL */
    char *output;     /* [m, n] */
    tn_dtype a_dtype, b_dtype, output_dtype;
    tn_dtype bias_dtype; /* TN_NO_DTYPE if there is none */
    bool is_rowwise; /* there is a scale for each row of a and each column of b, and not just one */
    bool accumulates_fast;
    bool saturates; /* a float8 output does */
} ScaledGemm;

/* Whether cuBLASLt has a kernel for it, and so whether PyTorch accepts it on that GPU. */
static inline bool cublaslt_scales(const ScaledGemm *gemm, int compute_capability) {
    const tn_dtype output = gemm->output_dtype;
    const int e5m2_operands = (gemm->a_dtype == TN_FLOAT8_E5M2) + (gemm->b_dtype == TN_FLOAT8_E5M2);
    const bool takes_output =
        !is_float8(output) || (!gemm->is_rowwise && (output == TN_FLOAT8_E4M3FN || e5m2_operands));
    const bool takes_bias =
        !gemm->bias_dtype ||
        (is_16_bit_float(gemm->bias_dtype) && (gemm->bias_dtype == output || is_float8(output)));
    const bool has_hardware =
        gemm->is_rowwise ? compute_capability == 90 : compute_capability >= 89;
    return has_hardware && gemm->k % 16 == 0 && gemm->n % 16 == 0 && e5m2_operands < 2 &&
           takes_output && takes_bias;
}
