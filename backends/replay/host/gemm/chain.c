/* One multiply-add after another, onto the same sum. */
#include "backends/replay/host/gemm/micro_kernels.h"

SPECIALISED void multiply_as(bool fused, tn_dtype accumulator, Value *restrict sums,
                             const Value *restrict a, const Value *restrict b, int64_t depth) {
    for (int64_t p = 0; p < depth; p++, a += PATCH_ROWS, b += PATCH_COLUMNS)
        for (int64_t i = 0; i < PATCH_ROWS; i++)
            for (int64_t j = 0; j < PATCH_COLUMNS; j++)
                sums[i * PATCH_COLUMNS + j] = round_as(
                    accumulator, multiply_add(fused, a[i], b[j], sums[i * PATCH_COLUMNS + j]));
}

#if VECTOR_FUSES
static void multiply_fused(Value *restrict sums, const Value *restrict a, const Value *restrict b,
                           int64_t depth) {
    Vector patch[PATCH_ROWS][PATCH_VECTORS];
    memcpy(patch, sums, sizeof patch);
    for (int64_t p = 0; p < depth; p++, a += PATCH_ROWS, b += PATCH_COLUMNS) {
#pragma GCC unroll 16
        for (int64_t i = 0; i < PATCH_ROWS; i++)
            for (int64_t j = 0; j < PATCH_VECTORS; j++)
                patch[i][j] = vector_multiply_add(vector_broadcast(a[i]),
                                                  vector_load(b + j * VECTOR_LANES), patch[i][j]);
    }
    memcpy(sums, patch, sizeof patch);
}
#else
static void multiply_fused(Value *sums, const Value *a, const Value *b, int64_t depth) {
    multiply_as(true, TN_NO_DTYPE, sums, a, b, depth);
}
#endif

void multiply_in_chain(const Unit *unit, Value *sums, const Value *a, const Value *b, int64_t depth,
                       bool first) {
    const Plan *plan = unit->plan;
    const bool fused = plan->fma & FUSES_SUMS;
    if (first) memset(sums, 0, PATCH * sizeof(Value));
    if (is_16_bit_float((tn_dtype)plan->accumulator))
        multiply_as(fused, (tn_dtype)plan->accumulator, sums, a, b, depth);
    else if (fused)
        multiply_fused(sums, a, b, depth);
    else
        multiply_as(false, TN_NO_DTYPE, sums, a, b, depth);
}

#if !VECTOR_FUSES
void multiply_in_new_chain(const Unit *unit, Value *sums, const Value *a, const Value *b,
                           int64_t depth, bool first) {
    (void)unit;
    Value chain[PATCH] = {0};
    multiply_fused(chain, a, b, depth);
    for (int64_t i = 0; i < PATCH; i++)
        sums[i] = first ? chain[i] : sums[i] + chain[i];
}
#endif
