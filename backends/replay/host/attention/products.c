#include "backends/replay/host/attention/products.h"

enum { STEP = 8, PRODUCTS = 3 }; /* the K of a TF32 instruction, and how many stand for one step */

/* Writes a step of a panel three times: its small parts at place `small`, and its big ones at the
 * others. A big part is truncated, and a small one is rounded with ties away from zero. */
static void split_step(float *restrict parts, const float *restrict x, int64_t width, int small) {
    const int64_t count = STEP * width;
    for (int64_t i = 0; i < count; i++) {
        const float big = truncate_to_tf32(x[i]), rest = x[i] - big;
        const float rounded = truncate_to_tf32(float_of_bits(bits_of_float(rest) + 0x1000));
        parts[(1 - small) * count + i] = parts[2 * count + i] = big;
        parts[small * count + i] = is_nan(rest) ? rest : rounded;
    }
}

/* CUTLASS's mma_tensor_op_fast_f32.h takes small * big, big * small and big * big. Its
 * mma_multistage.h chains them in a sum of their own, which it hands in after each tile's first
 * step. */
static void multiply_as_three_tf32(const MicroKernel *kernel, float *sums, const float *a,
                                   const float *b, int64_t k_count) {
    float a_parts[PRODUCTS * K_TILE * MR], b_parts[PRODUCTS * K_TILE * NR], chain[MICRO_TILE];
    for (int64_t begin = 0, end = STEP; begin < k_count; begin = end, end += K_TILE) {
        const int64_t length = round_up(min_i64(end, k_count) - begin, STEP);
        for (int64_t k = 0; k < length; k += STEP) {
            split_step(a_parts + PRODUCTS * k * MR, a + (begin + k) * MR, MR, 0);
            split_step(b_parts + PRODUCTS * k * NR, b + (begin + k) * NR, NR, 1);
        }
        multiply_in_blocks(kernel, chain, a_parts, b_parts, PRODUCTS * length, true);
        for (int64_t i = 0; i < MICRO_TILE; i++)
            sums[i] += chain[i];
    }
}

/* As MKL does, this halves a K that is less than two chains long. */
static void multiply_in_chains(const MicroKernel *kernel, float *sums, const float *a,
                               const float *b, int64_t k_count, int64_t longest) {
    const int64_t length = k_count <= longest ? k_count : min_i64(k_count / 2, longest);
    float chain[MICRO_TILE];
    for (int64_t k = 0; k < k_count; k += length) {
        multiply_in_chain(kernel, chain, a + k * MR, b + k * NR, min_i64(length, k_count - k),
                          true);
        for (int64_t i = 0; i < MICRO_TILE; i++)
            sums[i] += chain[i];
    }
}

void multiply_panels(const Products *products, float *sums, const float *a, const float *b,
                     int64_t rows, int64_t k_count) {
    GemmPlan plan = {.accumulator = TN_FLOAT32, .fma = FUSES_ALL, .tensor_core = products->core};
    const MicroKernel kernel = {.plan = &plan,
                                .a_dtype = products->a_dtype,
                                .b_dtype = products->b_dtype,
                                .padding_rows = MR - rows};
    if (!products->core.block && products->chain) {
        multiply_in_chains(&kernel, sums, a, b, k_count, products->chain);
    } else if (!products->core.block) {
        multiply_in_chain(&kernel, sums, a, b, k_count, false);
    } else if (products->b_dtype == TN_FLOAT32) {
        plan.tensor_core.block = (int)min_i64(products->core.block, STEP);
        multiply_as_three_tf32(&kernel, sums, a, b, k_count);
    } else {
        multiply_in_blocks(&kernel, sums, a, b, round_up(k_count, products->core.block), false);
    }
}
