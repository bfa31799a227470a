// Tiled attention's matmuls on the tensor cores of sm_80 and later, in float32 and float64.
//
// The order of a sum's terms, and of a result's columns, is free as long as all operands agree.
// Both are chosen here so that each thread loads whole packs.
#pragma once

#include "backends/cuda/native/attention_products.cuh"

namespace {

constexpr int STEPS = 4; // instructions that lie side by side in a block of keys, or in a chunk

#ifdef VALUE_FLOAT32
// A float as the sum of two TF32 numbers. A tensor core ignores the low 13 bits of its operands, so
// adding half of that range rounds `big` to nearest.
struct Split {
    uint32_t big, small;

    Split() = default;
    __device__ Split(float x) {
        big = __float_as_uint(x) + 0x1000;
        small = __float_as_uint(x - __uint_as_float(big & ~0x1fffU));
    }
};

__device__ inline void mma_tf32([[maybe_unused]] float (&sums)[4],
                                [[maybe_unused]] const uint32_t (&a)[4],
                                [[maybe_unused]] const uint32_t (&b)[2]) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
    __trap();
#endif
}

// 16 rows by 8 columns of float32 sums, with three TF32 products for each term. Tensor cores
// truncate as they add. So the small products are summed apart, and a sum takes only 32 terms
// before the ordinary cores add it to the rest (Ootomo and Yokota, 2022).
struct SplitSums {
    float big[4] = {}, small[4] = {};

    __device__ void add(const Split (&a)[4], Split b0, Split b1) {
        const uint32_t a_big[] = {a[0].big, a[1].big, a[2].big, a[3].big};
        mma_tf32(small, {a[0].small, a[1].small, a[2].small, a[3].small}, {b0.big, b1.big});
        mma_tf32(big, a_big, {b0.big, b1.big});
        mma_tf32(small, a_big, {b0.small, b1.small});
    }
    __device__ float total(int half, int column) const {
        return big[2 * half + column] + small[2 * half + column];
    }
};

struct TensorProducts {
    static constexpr const char *MATH = "tf32x3";

    __device__ static void add_scores(Fragment &scores, Tile queries, Tile keys, int width) {
#pragma unroll 1
        for (int chunk = 0; chunk < width; chunk += CHUNK) {
            SplitSums sums[STEPS];
#pragma unroll
            for (int start = 0; start < SLOTS; start += PACK) {
                const int column = chunk + column_of_slot(start);
                const Pack upper = queries.pack_at(row_of_half(0), column),
                           lower = queries.pack_at(row_of_half(1), column);
#pragma unroll
                for (int step = 0; step < STEPS; step++) {
                    const Pack key = keys.pack_at(8 * step + quad_in_warp(), column);
#pragma unroll
                    for (int i = 0; i < PACK; i += 2)
                        sums[step].add(
                            {upper.lane[i], lower.lane[i], upper.lane[i + 1], lower.lane[i + 1]},
                            key.lane[i], key.lane[i + 1]);
                }
            }
#pragma unroll
            for (int half = 0; half < HALVES; half++)
#pragma unroll
                for (int slot = 0; slot < SLOTS; slot++)
                    scores.of[half][slot] += sums[slot / 2].total(half, slot % 2);
        }
    }

    Split weights[STEPS][4];

    __device__ explicit TensorProducts(const Fragment &given) {
#pragma unroll
        for (int slot = 0; slot < SLOTS; slot++)
#pragma unroll
            for (int half = 0; half < HALVES; half++)
                weights[slot / 2][slot % 2 * 2 + half] = given.of[half][slot];
    }

    __device__ Fragment weigh(Tile values, int first_column) const {
        const int column = first_column + PACK * quad_in_warp();
        SplitSums sums[PACK];
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            const Pack even = values.pack_at(key_of_slot(2 * step), column),
                       odd = values.pack_at(key_of_slot(2 * step + 1), column);
#pragma unroll
            for (int i = 0; i < PACK; i++)
                sums[i].add(weights[step], even.lane[i], odd.lane[i]);
        }
        Fragment result;
#pragma unroll
        for (int half = 0; half < HALVES; half++)
#pragma unroll
            for (int slot = 0; slot < SLOTS; slot++)
                result.of[half][slot] = sums[slot % PACK].total(half, slot / PACK);
        return result;
    }
};
#else
// 8 rows by 8 columns, and 4 terms. The instruction is a chain of ordinary FMAs.
__device__ inline void mma_float64([[maybe_unused]] double &even, [[maybe_unused]] double &odd,
                                   [[maybe_unused]] double a, [[maybe_unused]] double b) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(even), "+d"(odd)
        : "d"(a), "d"(b));
#else
    __trap();
#endif
}

struct TensorProducts {
    static constexpr const char *MATH = "ieee";

    __device__ static void add_scores(Fragment &scores, Tile queries, Tile keys, int width) {
        for (int start = 0; start < width; start += QUAD * STEPS)
#pragma unroll
            for (int i = 0; i < STEPS; i++) {
                const int column = start + STEPS * lane_in_quad() + i / PACK * PACK;
#pragma unroll
                for (int step = 0; step < STEPS; step++)
#pragma unroll
                    for (int half = 0; half < HALVES; half++)
                        mma_float64(scores.of[half][2 * step], scores.of[half][2 * step + 1],
                                    queries.pack_at(row_of_half(half), column).lane[i % PACK],
                                    keys.pack_at(8 * step + quad_in_warp(), column).lane[i % PACK]);
            }
    }

    Fragment weights;

    __device__ explicit TensorProducts(const Fragment &weights) : weights(weights) {}

    __device__ Fragment weigh(Tile values, int first_column) const {
        Fragment sums = {};
#pragma unroll
        for (int slot = 0; slot < SLOTS; slot++)
#pragma unroll
            for (int i = 0; i < STEPS; i++) {
                const int column = first_column + STEPS * quad_in_warp() + i / PACK * PACK;
#pragma unroll
                for (int half = 0; half < HALVES; half++)
                    mma_float64(sums.of[half][i], sums.of[half][STEPS + i], weights.of[half][slot],
                                values.pack_at(key_of_slot(slot), column).lane[i % PACK]);
            }
        return sums;
    }
};
#endif

} // namespace
