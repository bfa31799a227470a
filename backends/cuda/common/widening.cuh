// What the matmuls that widen a narrow weight in registers share.
#pragma once

#include "ops/gemm/formulas.h"
#include "ops/gemm/mixed_problem.h"

namespace {

// The int8 in that byte of a word. An SM converts only 16 integers a cycle, so this puts the byte,
// biased by 128, into the last bits of the float 2^23, and subtracts.
__device__ inline float widen_int8(uint32_t word, int byte) {
    return __uint_as_float(__byte_perm(word ^ 0x80808080, 0x4b000000, 0x7440 + byte)) -
           (0x1p23F + 128);
}

__device__ inline Value mixed_epilogue(const MixedGemm &mixed, int64_t batch, int64_t row,
                                       int64_t column, Value sum) {
    const Gemm &gemm = mixed.gemm;
    const Matrix &scales = mixed.scales;
    const Value scale =
        scales.data
            ? load_value(scales.data + column * scales.column_stride * dtype_size(scales.dtype),
                         scales.dtype)
            : Value(gemm.alpha);
    return gemm.addend.data
               ? epilogue(sum, scale, addend_at(&gemm, batch, row, column), Value(gemm.beta))
               : sum * scale;
}

} // namespace
