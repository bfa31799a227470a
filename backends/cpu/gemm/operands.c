#include "backends/cpu/gemm/operands.h"

const Value *read_operand(Value *buffer, const Gemm *gemm, const char *data, tn_dtype dtype,
                          int64_t stride, int64_t count) {
    if (!gemm->is_mma || dtype != TN_FLOAT32) return read_run(buffer, data, dtype, stride, count);
    for (int64_t i = 0; i < count; i++)
        buffer[i] = (Value)truncate_to_tf32(*(const float *)(data + i * stride));
    return buffer;
}

void finish_run(const Gemm *gemm, GemmPosition start, bool down, Value *sums, int64_t count) {
    const int64_t size = dtype_size(gemm->output_dtype);
    const Value alpha = (Value)gemm->alpha, beta = (Value)gemm->beta;
    if (gemm->addend.data) {
        const Matrix *matrix = &gemm->addend;
        const int64_t addend_size = dtype_size(matrix->dtype);
        const char *data =
            matrix->data +
            matrix_offset(matrix, start.batch, start.row, start.column) * addend_size;
        RunBuffer buffer;
        const Value *addend =
            read_run(buffer.values, data, matrix->dtype,
                     (down ? matrix->row_stride : matrix->column_stride) * addend_size, count);
        for (int64_t i = 0; i < count; i++)
            sums[i] = epilogue(sums[i], alpha, addend[i], beta);
    } else if (alpha != 1) {
        for (int64_t i = 0; i < count; i++)
            sums[i] *= alpha;
    }
    char *output =
        gemm->output + ((start.batch * gemm->m + start.row) * gemm->n + start.column) * size;
    write_run(output, gemm->output_dtype, down ? gemm->n * size : size, sums, count);
}

static const Value *read_lines(const Gemm *gemm, OperandLines lines, Value *buffer, int64_t line,
                               int64_t k, int64_t count) {
    return read_operand(buffer, gemm, line_at(lines, line, k), lines.dtype,
                        lines_lie_whole(lines) ? lines.k_stride : lines.line_stride, count);
}

static const Value *read_a(const void *gemm, Value *buffer, int64_t batch, int64_t line, int64_t k,
                           int64_t count) {
    return read_lines(gemm, rows_of_a(gemm, batch), buffer, line, k, count);
}

static const Value *read_b(const void *gemm, Value *buffer, int64_t batch, int64_t line, int64_t k,
                           int64_t count) {
    return read_lines(gemm, columns_of_b(gemm, batch), buffer, line, k, count);
}

static void finish_row(const void *gemm, GemmPosition start, Value *sums, int64_t count) {
    finish_run(gemm, start, false, sums, count);
}

static void finish_column(const void *gemm, GemmPosition start, Value *sums, int64_t count) {
    finish_run(gemm, (GemmPosition){start.batch, start.column, start.row}, true, sums, count);
}

static GemmOperand source_of_a(const Gemm *gemm) {
    return (GemmOperand){read_a, gemm, lines_lie_whole(rows_of_a(gemm, 0))};
}

static GemmOperand source_of_b(const Gemm *gemm) {
    return (GemmOperand){read_b, gemm, lines_lie_whole(columns_of_b(gemm, 0))};
}

tn_status multiply_matrices(Launch *launch, const void *problem, Multiplier *multiply) {
    const Gemm *gemm = problem;
    return multiply(launch, &(PackedGemm){gemm->batch, gemm->m, gemm->n, gemm->k, source_of_a(gemm),
                                          source_of_b(gemm), finish_row, gemm, NULL});
}

tn_status multiply_transposed(Launch *launch, const Gemm *gemm, Multiplier *multiply) {
    return multiply(launch, &(PackedGemm){gemm->batch, gemm->n, gemm->m, gemm->k, source_of_b(gemm),
                                          source_of_a(gemm), finish_column, gemm, NULL});
}
