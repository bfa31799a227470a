/* The CPU's own products and convolutions, and the micro-kernel under them. */
#include "backends/cpu/gemm.h"

static void multiply_patch(const Unit *unit, Value *restrict sums, const Value *restrict a,
                           const Value *restrict b, int64_t depth, bool first) {
    (void)unit;
    Vector patch[PATCH_ROWS][PATCH_VECTORS] = {{{0}}};
    for (size_t i = 0; i < PATCH; i += CACHE_LINE / sizeof(Value))
        __builtin_prefetch(sums + i, 1);
#pragma GCC unroll 4
    for (int64_t p = 0; p < depth; p++, a += PATCH_ROWS, b += PATCH_COLUMNS) {
#pragma GCC unroll 16
        for (int64_t i = 0; i < PATCH_ROWS; i++)
            for (int64_t j = 0; j < PATCH_VECTORS; j++)
                patch[i][j] = vector_multiply_add(vector_broadcast(a[i]),
                                                  vector_load(b + j * VECTOR_LANES), patch[i][j]);
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < PATCH_ROWS; i++) {
        for (int64_t j = 0; j < PATCH_VECTORS; j++) {
            Value *at = sums + i * PATCH_COLUMNS + j * VECTOR_LANES;
            vector_store(at, first ? patch[i][j] : patch[i][j] + vector_load(at));
        }
    }
}

static tn_status multiply_natively(Launch *launch, const PackedProduct *product) {
    return multiply_packed(launch, product, (Unit){.multiply = multiply_patch}, &(Workspace){0});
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
