/* Reading a Gemm's operands and writing its output, for both the packed and the thin kernel. */
#pragma once

#include "backends/cpu/gemm/packed.h"
#include "ops/gemm/formulas.h"

#define read_operand VARIANT(read_operand)
#define finish_run VARIANT(finish_run)
#define multiply_transposed VARIANT(multiply_transposed)

/* a's rows, or b's columns. Strides are in bytes. */
typedef struct OperandLines {
    const char *data;
    tn_dtype dtype;
    int64_t line_stride, k_stride;
} OperandLines;

static inline OperandLines rows_of_a(const Gemm *gemm, int64_t batch) {
    const int64_t size = dtype_size(gemm->a.dtype);
    return (OperandLines){gemm->a.data + batch * gemm->a.batch_stride * size, gemm->a.dtype,
                          gemm->a.row_stride * size, gemm->a.column_stride * size};
}

static inline OperandLines columns_of_b(const Gemm *gemm, int64_t batch) {
    const int64_t size = dtype_size(gemm->b.dtype);
    return (OperandLines){gemm->b.data + batch * gemm->b.batch_stride * size, gemm->b.dtype,
                          gemm->b.column_stride * size, gemm->b.row_stride * size};
}

static inline bool lines_lie_whole(OperandLines lines) {
    return lines.k_stride < lines.line_stride;
}

static inline const char *line_at(OperandLines lines, int64_t line, int64_t k) {
    return lines.data + line * lines.line_stride + k * lines.k_stride;
}

/* Like read_run, but also narrows to TF32 if the Gemm asks for that. */
const Value *read_operand(Value *buffer, const Gemm *gemm, const char *data, tn_dtype dtype,
                          int64_t stride, int64_t count);

/* Applies the epilogue to a run of sums, and stores them along a row or down a column. */
void finish_run(const Gemm *gemm, GemmPosition start, bool down, Value *sums, int64_t count);

/* Like multiply_matrices, but with the roles of a and b exchanged. */
tn_status multiply_transposed(Launch *launch, const Gemm *gemm, Multiplier *multiply);
