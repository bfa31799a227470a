/* A GEMM's epilogue, which the CPU and CUDA kernels share. */
#pragma once

#include "ops/gemm/problem.h"
#include "ops/value.h"

FORMULA Value addend_at(const Gemm *gemm, int64_t batch, int64_t row, int64_t column) {
    const int64_t offset = matrix_offset(&gemm->addend, batch, row, column);
    return load_value(gemm->addend.data + offset * dtype_size(gemm->addend.dtype),
                      gemm->addend.dtype);
}

FORMULA Value epilogue(Value sum, Value alpha, Value addend, Value beta) {
    return times_plus(alpha, sum, beta * addend);
}
