#include "backends/exact/dots.h"
#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "ops/gemm/problem.h"

static Factor read_operand(const Gemm *gemm, const Matrix *matrix, int64_t batch, int64_t row,
                           int64_t column) {
    const double x = load(matrix->data, matrix->dtype, matrix_offset(matrix, batch, row, column));
    const bool is_tf32 = gemm->is_mma && matrix->dtype == TN_FLOAT32;
    return factor_of(is_tf32 ? (double)truncate_to_tf32((float)x) : x);
}

static Factor read_a(const void *problem, int64_t batch, int64_t row, int64_t step) {
    const Gemm *gemm = problem;
    return read_operand(gemm, &gemm->a, batch, row, step);
}

static Factor read_b(const void *problem, int64_t batch, int64_t column, int64_t step) {
    const Gemm *gemm = problem;
    return read_operand(gemm, &gemm->b, batch, step, column);
}

static void write_output(const void *problem, int64_t batch, int64_t row, int64_t column,
                         Real dot) {
    const Gemm *gemm = problem;
    Real result = mul(real(gemm->alpha), dot);
    if (gemm->addend.data) {
        const double addend = load(gemm->addend.data, gemm->addend.dtype,
                                   matrix_offset(&gemm->addend, batch, row, column));
        result = add(result, mul(real(gemm->beta), real(addend)));
    }
    store(gemm->output, gemm->output_dtype, (batch * gemm->m + row) * gemm->n + column, result);
}

tn_status exact_gemm(Launch *launch, const void *problem) {
    const Gemm *gemm = problem;
    return run_dots(
        launch, "gemm",
        (Dots){gemm, gemm->batch, gemm->m, gemm->n, gemm->k, read_a, read_b, write_output});
}
