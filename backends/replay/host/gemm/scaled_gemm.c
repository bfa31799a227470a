/* A float8 GEMM that follows a plan, with cuBLASLt's epilogue. */
#include "backends/replay/host/gemm/micro_kernels.h"
#include "backends/replay/host/gpu_nans.h"
#include "ops/gemm/invariant_formulas.h"

#define host_scaled_gemm VARIANT(host_scaled_gemm)
Kernel host_scaled_gemm;

typedef struct Float8Lines {
    const uint8_t *codes;
    tn_dtype dtype;
    int64_t length;
} Float8Lines;

static const Value *read_line(const void *operand, Value *buffer, int64_t batch, int64_t line,
                              int64_t k, int64_t count) {
    const Float8Lines lines = *(const Float8Lines *)operand;
    (void)batch;
    for (int64_t i = 0; i < count; i++)
        buffer[i] = widen_float8(lines.dtype, lines.codes[line * lines.length + k + i]);
    return buffer;
}

static void finish_row(const void *problem, GemmPosition start, Value *sums, int64_t count) {
    const ScaledGemm *gemm = problem;
    const tn_dtype dtype = gemm->output_dtype;
    char *output = gemm->output + (start.row * gemm->n + start.column) * dtype_size(dtype);
    for (int64_t i = 0; i < count; i++)
        sums[i] = scaled_epilogue(gemm, sums[i], start.row, start.column + i);
    if (!is_float8(dtype)) {
        write_run(output, dtype, dtype_size(dtype), sums, count);
        return;
    }
    const float highest = gemm->saturates ? (float)tn_dtype_describe(dtype)->highest : INFINITY;
    for (int64_t i = 0; i < count; i++)
        output[i] = (char)round_to_float8(dtype, minimum(maximum(sums[i], -highest), highest));
}

tn_status host_scaled_gemm(Launch *launch, const void *problem) {
    const ScaledGemm *gemm = problem;
    const Float8Lines a = {gemm->a, gemm->a_dtype, gemm->k}, b = {gemm->b, gemm->b_dtype, gemm->k};
    const PackedGemm matmul = {
        1,          gemm->m, gemm->n, gemm->k, {read_line, &a, true}, {read_line, &b, true},
        finish_row, gemm,    NULL};
    TRY(multiply_as_planned(launch, &matmul, a.dtype, b.dtype, gemm->output_dtype));
    if (launch->settings->profile == PROFILE_INVARIANT)
        write_gpu_nans(gemm->output, gemm->output_dtype, gemm->m * gemm->n);
    return TN_OK;
}
