/* The CPU's own products and convolutions, and the micro-kernel under them. */
#include "backends/cpu/gemm/operands.h"

/* A panel of b that fills the first-level cache is gone from it before the next patch comes. */
enum {
    PANEL_BYTES = sizeof(Value) * DEPTH * PATCH_COLUMNS,
    FETCHES_B = PANEL_BYTES >= 32 << 10,
    FETCH_DISTANCE = 16 * PATCH_COLUMNS,
};

/* The first `vectors` of each row of a patch. a is a `panel`, or else `rows` as they lie. */
SPECIALISED void multiply_as(int64_t vectors, bool is_packed, Value *restrict sums,
                             const Value *panel, const Value *const *rows, const Value *restrict b,
                             int64_t depth, bool first) {
    Vector patch[PATCH_ROWS][PATCH_VECTORS] = {{{0}}};
    for (size_t i = 0; i < PATCH; i += CACHE_LINE / sizeof(Value))
        __builtin_prefetch(sums + i, 1);
#pragma GCC unroll 4
    for (int64_t p = 0; p < depth; p++, b += PATCH_COLUMNS) {
        for (int64_t j = 0; FETCHES_B && j < vectors; j++)
            __builtin_prefetch(b + FETCH_DISTANCE + j * VECTOR_LANES);
#pragma GCC unroll 16
        for (int64_t i = 0; i < PATCH_ROWS; i++) {
            const Vector a = vector_broadcast(is_packed ? panel[p * PATCH_ROWS + i] : rows[i][p]);
            for (int64_t j = 0; j < vectors; j++)
                patch[i][j] =
                    vector_multiply_add(a, vector_load(b + j * VECTOR_LANES), patch[i][j]);
        }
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
    multiply_as(PATCH_VECTORS, true, sums, a, NULL, b, depth, first);
}

static void multiply_rows(Value *sums, const Value *const *rows, const Value *b, int64_t depth,
                          int64_t columns, bool first) {
    if (columns > VECTOR_LANES)
        multiply_as(PATCH_VECTORS, false, sums, NULL, rows, b, depth, first);
    else
        multiply_as(1, false, sums, NULL, rows, b, depth, first);
}

tn_status multiply_natively(Launch *launch, const PackedProduct *product) {
    const Unit unit = {multiply_patch, .multiply_rows = multiply_rows};
    return multiply_packed(launch, product, unit, &(Workspace){0});
}

/* A linear layer over a small batch: as the first operand its weight needs no packing. The sums
 * are then stored down columns, which only a long k makes up for. */
static bool gains_by_transposing(const Gemm *gemm) {
    enum { SMALL_BATCH = 64 };
    return gemm->m <= SMALL_BATCH && gemm->m < gemm->n && gemm->k >= 8 * gemm->m &&
           lines_lie_whole(columns_of_b(gemm, 0));
}

tn_status cpu_gemm(Launch *launch, const void *problem) {
    const Gemm *gemm = problem;
    const bool thin = gemm->m <= THIN || gemm->n <= THIN;
    launch->kernel = thin ? "gemm_thin" : "gemm_packed";
    if (thin) {
        multiply_thin(launch, gemm);
        return TN_OK;
    }
    return gains_by_transposing(gemm) ? multiply_transposed(launch, gemm, multiply_natively)
                                      : multiply_matrices(launch, gemm, multiply_natively);
}

tn_status cpu_conv(Launch *launch, const void *problem) {
    launch->kernel = "conv_packed";
    return convolve(launch, problem, multiply_natively);
}
