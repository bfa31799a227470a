/* What the two ways of multiplying share. */
#pragma once

#include "backends/cpu/gemm/packed.h"
#include "ops/gemm/steps.h"

#define read_operand VARIANT(read_operand)
#define finish_run VARIANT(finish_run)
#define multiply_transposed VARIANT(multiply_transposed)
#define multiply_thin VARIANT(multiply_thin)

/* a's rows, or b's columns. Strides are in bytes. */
typedef struct Lines {
    const char *data;
    int64_t line_stride, depth_stride;
} Lines;

static inline Lines rows_of_a(const Gemm *gemm, int64_t batch) {
    const int64_t size = dtype_size(gemm->dtype);
    return (Lines){gemm->a.data + batch * gemm->a.batch_stride * size, gemm->a.row_stride * size,
                   gemm->a.column_stride * size};
}

static inline Lines columns_of_b(const Gemm *gemm, int64_t batch) {
    const int64_t size = dtype_size(gemm->dtype);
    return (Lines){gemm->b.data + batch * gemm->b.batch_stride * size, gemm->b.column_stride * size,
                   gemm->b.row_stride * size};
}

static inline bool lines_lie_whole(Lines lines) {
    return lines.depth_stride < lines.line_stride;
}

static inline const char *line_at(Lines lines, int64_t line, int64_t depth) {
    return lines.data + line * lines.line_stride + depth * lines.depth_stride;
}

/* read_run, for elements of a or b. */
const Value *read_operand(Value *buffer, const Gemm *gemm, const char *data, int64_t stride,
                          int64_t count);

/* Applies the epilogue to a run of sums, and stores them along a row or down a column. */
void finish_run(const Gemm *gemm, Position start, bool down, Value *sums, int64_t count);

/* multiply_matrices, with the roles of a and b exchanged. */
tn_status multiply_transposed(Launch *launch, const Gemm *gemm, Multiplier *multiply);

/* For a few rows or columns, where packing the other operand would cost more than multiplying. */
enum { THIN = 3 };
void multiply_thin(const Launch *launch, const Gemm *gemm);
