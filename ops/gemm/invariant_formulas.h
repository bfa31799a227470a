/* The epilogues of the invariant profile's matmuls, for C and CUDA.
 *
 * Each adds +0 to the sum, because a tensor core's zero has the sign of products that underflowed,
 * which the simulator does not model. Results are stored with the GPU's own conversions, so a NaN
 * has every bit set but its sign. */
#pragma once

#include "ops/gemm/formulas.h"
#include "ops/gemm/scaled_problem.h"

/* For a matmul with no addend. It also finishes `mma`, whose alpha is 1. */
FORMULA Value invariant_scaling(Value sum, Value alpha) {
    return times_plus(alpha, sum, 0);
}

FORMULA Value invariant_epilogue(Value sum, Value alpha, Value addend, Value beta) {
    return epilogue(sum + 0, alpha, addend, beta);
}

/* This one is cuBLASLt's too. With no bias, add -0. */
FORMULA Value scale_sum(Value sum, bool is_rowwise, Value scale_a, Value scale_b, Value bias) {
    sum += 0;
    return (is_rowwise ? sum * scale_b * scale_a : sum * (scale_a * scale_b)) + bias;
}

FORMULA Value scaled_epilogue(const ScaledGemm *gemm, Value sum, int64_t row, int64_t column) {
    const Value bias = gemm->bias ? load_value(gemm->bias + column * dtype_size(gemm->bias_dtype),
                                               gemm->bias_dtype)
                                  : -0.0F;
    return scale_sum(sum, gemm->is_rowwise, gemm->scale_a[gemm->is_rowwise ? row : 0],
                     gemm->scale_b[gemm->is_rowwise ? column : 0], bias);
}
