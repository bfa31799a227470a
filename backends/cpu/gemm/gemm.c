/* The native GEMM and convolution, and their micro-kernel. */
#include "backends/cpu/gemm/operands.h"

/* A panel of b that fills the first-level cache is evicted before the next micro-tile needs it, so
 * such a panel is prefetched. */
enum {
    PANEL_BYTES = sizeof(Value) * K_BLOCK * NR,
    FETCHES_B = PANEL_BYTES >= 32 << 10,
    FETCH_DISTANCE = 16 * NR,
};

/* Computes the first `vectors` vectors of each row of a micro-tile. It reads a from `panel` if it
 * is packed, and otherwise from `rows`. */
SPECIALISED void multiply_as(int64_t vectors, bool is_packed, Value *restrict sums,
                             const Value *panel, const Value *const *rows, const Value *restrict b,
                             int64_t k_count, bool first) {
    Vector micro_tile[MR][NR_VECTORS] = {{{0}}};
    for (size_t i = 0; i < MICRO_TILE; i += CACHE_LINE / sizeof(Value))
        __builtin_prefetch(sums + i, 1);
#pragma GCC unroll 4
    for (int64_t p = 0; p < k_count; p++, b += NR) {
        for (int64_t j = 0; FETCHES_B && j < vectors; j++)
            __builtin_prefetch(b + FETCH_DISTANCE + j * VECTOR_LANES);
#pragma GCC unroll 16
        for (int64_t i = 0; i < MR; i++) {
            const Vector a = is_packed ? vector_broadcast_element(panel + p * MR, i)
                                       : vector_broadcast(rows[i][p]);
            for (int64_t j = 0; j < vectors; j++)
                micro_tile[i][j] =
                    vector_multiply_add(a, vector_load(b + j * VECTOR_LANES), micro_tile[i][j]);
        }
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < MR; i++) {
        for (int64_t j = 0; j < vectors; j++) {
            Value *at = sums + i * NR + j * VECTOR_LANES;
            vector_store(at, first ? micro_tile[i][j] : micro_tile[i][j] + vector_load(at));
        }
    }
}

static void multiply_micro_tile(const MicroKernel *kernel, Value *sums, const Value *a,
                                const Value *b, int64_t k_count, bool first) {
    (void)kernel;
    multiply_as(NR_VECTORS, true, sums, a, NULL, b, k_count, first);
}

static void multiply_rows(Value *sums, const Value *const *rows, const Value *b, int64_t k_count,
                          int64_t columns, bool first) {
    if (columns > VECTOR_LANES)
        multiply_as(NR_VECTORS, false, sums, NULL, rows, b, k_count, first);
    else
        multiply_as(1, false, sums, NULL, rows, b, k_count, first);
}

tn_status multiply_natively(Launch *launch, const PackedGemm *matmul) {
    const MicroKernel kernel = {multiply_micro_tile, .multiply_rows = multiply_rows};
    return multiply_packed(launch, matmul, kernel);
}

/* In a linear layer over a small batch, the weight needs no packing if it is made the first
 * operand. The sums are then stored down columns, which pays only if K is long. */
static bool gains_by_transposing(const Gemm *gemm) {
    enum { SMALL_BATCH = 64 };
    return gemm->m <= SMALL_BATCH && gemm->m < gemm->n && gemm->k >= 8 * gemm->m &&
           lines_lie_whole(columns_of_b(gemm, 0));
}

tn_status cpu_gemm_packed(Launch *launch, const void *problem) {
    const Gemm *gemm = problem;
    return gains_by_transposing(gemm) ? multiply_transposed(launch, gemm, multiply_natively)
                                      : multiply_matrices(launch, gemm, multiply_natively);
}

tn_status cpu_conv(Launch *launch, const void *problem) {
    return convolve(launch, problem, multiply_natively);
}
