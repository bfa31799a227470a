// Our matmul for Hopper, in bfloat16, float16 and TF32.
//
// Every result is one chain of tensor-core blocks from k = 0, as in cuBLAS's nvjet kernels where
// they do not split K. So its bits depend on nothing but its own row of a and column of b.
#include "backends/cuda/hopper/gemm_kernel.cuh"
#include "ops/gemm/invariant_formulas.h"

namespace {

using namespace hopper;

struct GemmJob {
    TiledGemm tiled;
    Matrix addend; // its rows are dense, and can be read in whole pairs
    float alpha, beta;
};

template <typename Element, int WIDTH>
__device__ void sum_tile(Consumer<WIDTH> &consumer, const TiledGemm &gemm, const Tile &tile) {
    using E = Element;
    if constexpr (sizeof(Element) == 2) {
        const bool a_is_mn = gemm.a.major == Major::MN, b_is_mn = gemm.b.major == Major::MN;
        if (a_is_mn && b_is_mn)
            return consumer.template sum_in_one_chain<E, E, Major::MN, Major::MN>(tile);
        if (a_is_mn) return consumer.template sum_in_one_chain<E, E, Major::MN, Major::K>(tile);
        if (b_is_mn) return consumer.template sum_in_one_chain<E, E, Major::K, Major::MN>(tile);
    }
    consumer.template sum_in_one_chain<E, E>(tile);
}

// What one of a thread's rows has of the addend.
template <typename Element, int WIDTH>
struct Addends {
    using Pair = std::conditional_t<sizeof(Element) == 2, uint32_t, float2>;
    Pair pairs[WIDTH / 8];

    __device__ void load(const GemmJob &job, const Tile &tile, int first_sum) {
        const int row = min(tile.row_of(first_sum), tile.end_row - 1),
                  column = tile.column + column_of_sum(0), columns = job.tiled.schedule.n - column;
        const Element *from = reinterpret_cast<const Element *>(job.addend.data) +
                              matrix_offset(&job.addend, tile.matrix, row, 0) + column;
#pragma unroll
        for (int x = 0; x < WIDTH; x += 8)
            pairs[x / 8] = x < columns ? *reinterpret_cast<const Pair *>(from + x) : Pair{};
    }

    __device__ float2 widened(int i) const {
        if constexpr (std::is_same_v<Element, half>)
            return __half22float2(reinterpret_cast<const half2 &>(pairs[i]));
        else if constexpr (std::is_same_v<Element, nv_bfloat16>)
            return {__uint_as_float(pairs[i] << 16), __uint_as_float(pairs[i] & 0xffff0000)};
        else
            return pairs[i];
    }

    __device__ void add_to(float (&sums)[WIDTH / 2], const GemmJob &job, int first_sum) const {
#pragma unroll
        for (int i = first_sum; i < WIDTH / 2; i += 4) {
            sums[i] = invariant_epilogue(sums[i], job.alpha, widened(i / 4).x, job.beta);
            sums[i + 1] = invariant_epilogue(sums[i + 1], job.alpha, widened(i / 4).y, job.beta);
        }
    }
};

template <typename Element, int WIDTH>
__device__ void multiply_tile(Consumer<WIDTH> &consumer, const GemmJob &job, const Tile &tile) {
    constexpr int UPPER_ROW = 0, LOWER_ROW = 2; // their first sums
    Addends<Element, WIDTH> addends = {};
    if (job.addend.data) addends.load(job, tile, UPPER_ROW); // it arrives during the sums
    sum_tile<Element>(consumer, job.tiled, tile);
    if (job.addend.data) {
        addends.add_to(consumer.sums, job, UPPER_ROW);
        if (job.addend.row_stride != 0) addends.load(job, tile, LOWER_ROW);
        addends.add_to(consumer.sums, job, LOWER_ROW);
    } else {
        // The host does not wait to hear of a bad end, so the results show it.
        const GroupSurvey *survey = job.tiled.schedule.survey;
        const float alpha = survey && survey->has_bad_end ? NAN : job.alpha;
#pragma unroll
        for (float &sum : consumer.sums)
            sum = invariant_scaling(sum, alpha);
    }
    job.tiled.output.store<Element>(consumer, tile);
}

template <typename Element, int WIDTH>
__global__ void __launch_bounds__(GEMM_THREADS, 1)
    multiply_tiles(const __grid_constant__ GemmJob job) {
    run_gemm<WIDTH>(job.tiled, [&](Consumer<WIDTH> &consumer, const Tile &tile) {
        multiply_tile<Element>(consumer, job, tile);
    });
}

template <typename Element>
tn_status launch_width(const Launch *launch, const GemmJob &job) {
    switch (job.tiled.schedule.tiling.width) {
    case 64: return launch_gemm<multiply_tiles<Element, 64>, 64>(launch, job);
    case 128: return launch_gemm<multiply_tiles<Element, 128>, 128>(launch, job);
    case 192: return launch_gemm<multiply_tiles<Element, 192>, 192>(launch, job);
    }
    return launch_gemm<multiply_tiles<Element, 256>, 256>(launch, job);
}

// A copy keeps the addend's broadcast rows and matrices, so that a bias stays one row.
tn_status take_addend(Launch *launch, Matrix *addend, const Gemm &gemm) {
    *addend = gemm.addend;
    if (!addend->data) return TN_OK;
    const int64_t size = dtype_size(addend->dtype),
                  strides = addend->batch_stride | addend->row_stride | gemm.n;
    if (addend->column_stride == 1 && (uintptr_t(addend->data) / size | strides) % 2 == 0)
        return TN_OK;
    const bool has_matrices = addend->batch_stride != 0, has_rows = addend->row_stride != 0;
    TRY(stage_matrix(launch, addend, has_matrices ? gemm.batch : 1, has_rows ? gemm.m : 1, gemm.n,
                     true));
    addend->batch_stride *= has_matrices;
    addend->row_stride *= has_rows;
    return TN_OK;
}

tn_status multiply_tiled(Launch *launch, const Gemm &gemm, Tiling tiling, Grouping grouping,
                         const int32_t *ends) {
    const tn_dtype dtype = gemm.a.dtype;
    TRY(require_gemm_dtypes(&gemm, dtype, "the wgmma kernel"));
    GemmJob job;
    job.alpha = float(gemm.alpha);
    job.beta = float(gemm.beta);
    TRY(take_addend(launch, &job.addend, gemm));
    TRY(prepare_gemm(launch, &job.tiled, gemm, tiling, grouping, ends));
    launch->math = dtype == TN_FLOAT32 ? "tf32" : "tensor_core";
    return dtype == TN_FLOAT32   ? launch_width<float>(launch, job)
           : dtype == TN_FLOAT16 ? launch_width<half>(launch, job)
                                 : launch_width<nv_bfloat16>(launch, job);
}

tn_status multiply(Launch *launch, const Gemm &gemm, Grouping grouping, const int32_t *ends) {
    return multiply_tiled(launch, gemm, choose_tiling(launch, gemm, grouping, {256, 192, 128, 64}),
                          grouping, ends);
}

} // namespace

tn_status hopper_gemm(Launch *launch, const void *problem) {
    return multiply(launch, *static_cast<const Gemm *>(problem), Grouping::NONE, nullptr);
}

tn_status hopper_grouped_gemm(Launch *launch, const void *problem) {
    const GroupedGemm &grouped = *static_cast<const GroupedGemm *>(problem);
    return multiply(launch, grouped.gemm, grouped.shares_out_k ? Grouping::K : Grouping::ROWS,
                    grouped.ends);
}
