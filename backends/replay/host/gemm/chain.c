/* The micro-kernel that adds each product in turn to the same sum. */
#include "backends/replay/host/gemm/micro_kernels.h"

SPECIALISED void multiply_as(bool fused, tn_dtype accumulator, Value *restrict sums,
                             const Value *restrict a, const Value *restrict b, int64_t k_count) {
    for (int64_t p = 0; p < k_count; p++, a += MR, b += NR)
        for (int64_t i = 0; i < MR; i++)
            for (int64_t j = 0; j < NR; j++)
                sums[i * NR + j] =
                    round_as(accumulator, multiply_add(fused, a[i], b[j], sums[i * NR + j]));
}

#if VECTOR_FUSES
static void multiply_fused(Value *restrict sums, const Value *restrict a, const Value *restrict b,
                           int64_t k_count) {
    Vector micro_tile[MR][NR_VECTORS];
#pragma GCC unroll 32
    for (int64_t i = 0; i < MICRO_TILE / VECTOR_LANES; i++)
        micro_tile[i / NR_VECTORS][i % NR_VECTORS] = vector_load(sums + i * VECTOR_LANES);
    for (int64_t p = 0; p < k_count; p++, a += MR, b += NR) {
#pragma GCC unroll 16
        for (int64_t i = 0; i < MR; i++)
            for (int64_t j = 0; j < NR_VECTORS; j++)
                micro_tile[i][j] =
                    vector_multiply_add(vector_broadcast_element(a, i),
                                        vector_load(b + j * VECTOR_LANES), micro_tile[i][j]);
    }
#pragma GCC unroll 32
    for (int64_t i = 0; i < MICRO_TILE / VECTOR_LANES; i++)
        vector_store(sums + i * VECTOR_LANES, micro_tile[i / NR_VECTORS][i % NR_VECTORS]);
}
#else
static void multiply_fused(Value *sums, const Value *a, const Value *b, int64_t k_count) {
    multiply_as(true, TN_NO_DTYPE, sums, a, b, k_count);
}
#endif

void multiply_in_chain(const MicroKernel *kernel, Value *sums, const Value *a, const Value *b,
                       int64_t k_count, bool first) {
    const GemmPlan *plan = kernel->plan;
    const bool fused = plan->fma & FUSES_SUMS;
    if (first) memset(sums, 0, MICRO_TILE * sizeof(Value));
    if (is_16_bit_float(plan->accumulator))
        multiply_as(fused, plan->accumulator, sums, a, b, k_count);
    else if (fused)
        multiply_fused(sums, a, b, k_count);
    else
        multiply_as(false, TN_NO_DTYPE, sums, a, b, k_count);
}

#if !VECTOR_FUSES
void multiply_in_new_chain(const MicroKernel *kernel, Value *sums, const Value *a, const Value *b,
                           int64_t k_count, bool first) {
    (void)kernel;
    Value chain[MICRO_TILE] = {0};
    multiply_fused(chain, a, b, k_count);
    for (int64_t i = 0; i < MICRO_TILE; i++)
        sums[i] = first ? chain[i] : sums[i] + chain[i];
}
#endif
