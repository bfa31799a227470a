/* The CPU's own products and convolutions, and the micro-kernel under them. */
#include "backends/cpu/gemm.h"

/* The first `vectors` of each row of a patch. a's rows have their elements `step` apart. */
SPECIALISED void multiply_as(int64_t vectors, int64_t step, Value *restrict sums,
                             const Value *const *rows, const Value *restrict b, int64_t depth,
                             bool first) {
    Vector patch[PATCH_ROWS][PATCH_VECTORS] = {{{0}}};
    for (size_t i = 0; i < PATCH; i += CACHE_LINE / sizeof(Value))
        __builtin_prefetch(sums + i, 1);
#pragma GCC unroll 4
    for (int64_t p = 0; p < depth; p++, b += PATCH_COLUMNS) {
#pragma GCC unroll 16
        for (int64_t i = 0; i < PATCH_ROWS; i++)
            for (int64_t j = 0; j < vectors; j++)
                patch[i][j] = vector_multiply_add(vector_broadcast(rows[i][p * step]),
                                                  vector_load(b + j * VECTOR_LANES), patch[i][j]);
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < PATCH_ROWS; i++) {
        for (int64_t j = 0; j < vectors; j++) {
            Value *at = sums + i * PATCH_COLUMNS + j * VECTOR_LANES;
            vector_store(at, first ? patch[i][j] : patch[i][j] + vector_load(at));
        }
    }
}

static void multiply_patch(const Unit *unit, Value *sums, const Value *a, const Value *b,
                           int64_t depth, bool first) {
    (void)unit;
    const Value *rows[PATCH_ROWS];
    for (int i = 0; i < PATCH_ROWS; i++)
        rows[i] = a + i;
    multiply_as(PATCH_VECTORS, PATCH_ROWS, sums, rows, b, depth, first);
}

static void multiply_rows(Value *sums, const Value *const *rows, const Value *b, int64_t depth,
                          int64_t columns, bool first) {
    if (columns > VECTOR_LANES)
        multiply_as(PATCH_VECTORS, 1, sums, rows, b, depth, first);
    else
        multiply_as(1, 1, sums, rows, b, depth, first);
}

tn_status multiply_natively(Launch *launch, const PackedProduct *product) {
    const Unit unit = {multiply_patch, .multiply_rows = multiply_rows};
    return multiply_packed(launch, product, unit, &(Workspace){0});
}

tn_status cpu_gemm(Launch *launch, const void *problem) {
    const Gemm *gemm = problem;
    const bool thin = gemm->m <= THIN || gemm->n <= THIN;
    launch->kernel = thin ? "gemm_thin" : "gemm_packed";
    if (!thin) return multiply_matrices(launch, gemm, multiply_natively);
    multiply_thin(launch, gemm);
    return TN_OK;
}

tn_status cpu_conv(Launch *launch, const void *problem) {
    launch->kernel = "conv_packed";
    return convolve(launch, problem, multiply_natively);
}
