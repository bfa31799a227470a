// Our float8 matmul for Hopper.
//
// A float8 tensor core keeps only 13 bits of its running sum. So unless the call asks for fast
// accumulation, each stage's 128 products are a chain of their own, and the chains add in float32.
#include "backends/cuda/hopper/gemm_kernel.cuh"
#include "ops/gemm/invariant_formulas.h"

extern "C" {
#include "backends/cuda/vendor/staging.h"
}

namespace {

using namespace hopper;

struct ScaledJob {
    TiledGemm tiled;
    ScaledGemm gemm; // its bias is in float32
};

template <typename A, typename B, int WIDTH>
__device__ void sum_formats(Consumer<WIDTH> &consumer, const ScaledGemm &gemm, const Tile &tile) {
    if (!gemm.accumulates_fast) return consumer.template sum_with_promotion<A, B>(tile);
    consumer.template sum_in_one_chain<A, B>(tile);
}

template <int WIDTH>
__device__ void sum_tile(Consumer<WIDTH> &consumer, const ScaledGemm &gemm, const Tile &tile) {
    const bool a_is_e5m2 = gemm.a_dtype == TN_FLOAT8_E5M2,
               b_is_e5m2 = gemm.b_dtype == TN_FLOAT8_E5M2;
    if (a_is_e5m2 && b_is_e5m2) return sum_formats<E5m2, E5m2>(consumer, gemm, tile);
    if (a_is_e5m2) return sum_formats<E5m2, E4m3>(consumer, gemm, tile);
    if (b_is_e5m2) return sum_formats<E4m3, E5m2>(consumer, gemm, tile);
    sum_formats<E4m3, E4m3>(consumer, gemm, tile);
}

template <bool IS_ROWWISE, bool HAS_BIAS, int COUNT>
__device__ void apply_scales(float (&sums)[COUNT], const ScaledGemm &gemm, const Tile &tile) {
    const int left = tile.column + column_of_sum(0), columns = int(gemm.n) - left;
    const float *scales = gemm.scale_b + (IS_ROWWISE ? left : 0),
                *biases = reinterpret_cast<const float *>(gemm.bias) + (HAS_BIAS ? left : 0);
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        const int row = min(tile.row_of(i), tile.end_row - 1),
                  x = i / 4 * 8 + i % 2; // from the thread's first column
        sums[i] = scale_sum(sums[i], IS_ROWWISE, gemm.scale_a[IS_ROWWISE ? row : 0],
                            !IS_ROWWISE   ? *scales
                            : x < columns ? scales[x]
                                          : 0,
                            HAS_BIAS && x < columns ? biases[x] : -0.0F);
    }
}

template <int COUNT>
__device__ void apply_epilogue(float (&sums)[COUNT], const ScaledGemm &gemm, const Tile &tile) {
    if (gemm.is_rowwise && gemm.bias) return apply_scales<true, true>(sums, gemm, tile);
    if (gemm.is_rowwise) return apply_scales<true, false>(sums, gemm, tile);
    if (gemm.bias) return apply_scales<false, true>(sums, gemm, tile);
    apply_scales<false, false>(sums, gemm, tile);
}

template <int WIDTH>
__device__ void store_tile(const Consumer<WIDTH> &consumer, const ScaledJob &job,
                           const Tile &tile) {
    const Destination &output = job.tiled.output;
    const tn_dtype dtype = job.gemm.output_dtype;
    if (dtype == TN_BFLOAT16) return output.store<nv_bfloat16>(consumer, tile);
    if (dtype == TN_FLOAT16) return output.store<half>(consumer, tile);
    if constexpr (WIDTH >= SWIZZLE_BYTES) {
        if (dtype == TN_FLOAT8_E4M3FN) return output.store<E4m3>(consumer, tile);
        if (dtype == TN_FLOAT8_E5M2) return output.store<E5m2>(consumer, tile);
    }
    output.store<float>(consumer, tile);
}

template <int WIDTH>
__global__ void __launch_bounds__(GEMM_THREADS, 1)
    multiply_scaled_tiles(const __grid_constant__ ScaledJob job) {
    run_gemm<WIDTH>(job.tiled, [&](Consumer<WIDTH> &consumer, const Tile &tile) {
        sum_tile(consumer, job.gemm, tile);
        apply_epilogue(consumer.sums, job.gemm, tile);
        store_tile(consumer, job, tile);
    });
}

Gemm without_scales(const ScaledGemm &scaled) {
    Gemm gemm = {};
    gemm.batch = 1, gemm.m = scaled.m, gemm.n = scaled.n, gemm.k = scaled.k;
    gemm.a = {reinterpret_cast<const char *>(scaled.a), scaled.a_dtype, 0, scaled.k, 1};
    gemm.b = {reinterpret_cast<const char *>(scaled.b), scaled.b_dtype, 0, 1, scaled.k};
    gemm.output = scaled.output;
    gemm.output_dtype = scaled.output_dtype;
    return gemm;
}

} // namespace

tn_status hopper_scaled_gemm(Launch *launch, const void *problem) {
    const ScaledGemm &scaled = *static_cast<const ScaledGemm *>(problem);
    ScaledJob job = {{}, scaled};
    if (scaled.bias && scaled.bias_dtype != TN_FLOAT32) {
        char *bias;
        TRY(stage_dense(launch, &bias, TN_FLOAT32, scaled.bias, scaled.bias_dtype, scaled.n));
        job.gemm.bias = bias;
    }
    // A tile must fill a panel of the output.
    const int narrowest = is_float8(scaled.output_dtype) ? SWIZZLE_BYTES : 64;
    const Gemm gemm = without_scales(scaled);
    const Tiling tiling = choose_tiling(launch, gemm, Grouping::NONE, {256, 128, narrowest});
    TRY(prepare_gemm(launch, &job.tiled, gemm, tiling));
    launch->kernel = "scaled_gemm_wgmma"; // a copy may have put its own name there
    launch->math = "tensor_core";
    return tiling.width == 256   ? launch_gemm<multiply_scaled_tiles<256>, 256>(launch, job)
           : tiling.width == 128 ? launch_gemm<multiply_scaled_tiles<128>, 128>(launch, job)
                                 : launch_gemm<multiply_scaled_tiles<64>, 64>(launch, job);
}
