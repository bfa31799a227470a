#include "backends/exact/dots.h"
#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "ops/cast/float8.h"
#include "ops/gemm/scaled_problem.h"

static Factor read_a(const void *problem, int64_t batch, int64_t row, int64_t step) {
    const ScaledGemm *gemm = problem;
    (void)batch;
    return factor_of((double)widen_float8(gemm->a_dtype, gemm->a[row * gemm->k + step]));
}

static Factor read_b(const void *problem, int64_t batch, int64_t column, int64_t step) {
    const ScaledGemm *gemm = problem;
    (void)batch;
    return factor_of((double)widen_float8(gemm->b_dtype, gemm->b[column * gemm->k + step]));
}

static uint8_t saturated(tn_dtype dtype, Real x) {
    const double value = odd_double(x), highest = tn_dtype_describe(dtype)->highest;
    return round_to_float8(
        dtype, round_to_odd_float(fabs(value) > highest ? copysign(highest, value) : value));
}

static void write_output(const void *problem, int64_t batch, int64_t row, int64_t column,
                         Real dot) {
    const ScaledGemm *gemm = problem;
    (void)batch;
    const Real scale = mul(real((double)gemm->scale_a[gemm->is_rowwise ? row : 0]),
                           real((double)gemm->scale_b[gemm->is_rowwise ? column : 0]));
    Real result = mul(scale, dot);
    if (gemm->bias) result = add(result, real(load(gemm->bias, gemm->bias_dtype, column)));
    if (is_float8(gemm->output_dtype))
        gemm->output[row * gemm->n + column] = (char)saturated(gemm->output_dtype, result);
    else
        store(gemm->output, gemm->output_dtype, row * gemm->n + column, result);
}

tn_status exact_scaled_gemm(Launch *launch, const void *problem) {
    const ScaledGemm *gemm = problem;
    return run_dots(launch, "scaled_gemm",
                    (Dots){gemm, 1, gemm->m, gemm->n, gemm->k, read_a, read_b, write_output});
}
