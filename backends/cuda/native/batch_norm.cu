// Batch norm in three steps: reduce each channel, derive its coefficients, map each element.
#include "backends/cuda/common/access.cuh"
#include "backends/cuda/common/canonical_nan.cuh"
#include "backends/cuda/native/batch_norm.cuh"
#include "backends/cuda/native/reduce_partials.cuh"
#include "backends/cuda/replay/reduce_pairwise.cuh"

namespace {

constexpr int PACKS_IN_FLIGHT = 4;

// Over these, a thread's coefficients pay for their loading.
template <typename Access>
constexpr int ROWS_PER_THREAD = Access::LANES > PACKS_IN_FLIGHT ? Access::LANES : PACKS_IN_FLIGHT;

struct alignas(PACK_BYTES) ChannelCoefficients : Coefficients {};

struct DeriveJob {
    BatchNorm norm;
    Partials partials;
    int span; // the partials' outputs per channel
    ChannelCoefficients *coefficients;
};

template <bool BACKWARD>
__global__ void derive_coefficients(const __grid_constant__ DeriveJob job) {
    const int64_t channel = int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
    if (channel < job.norm.channels && threadIdx.x == 0) prefetch_channel(job.norm, channel);
    wait_for_turn();
    const Partial total = merge_partials(BACKWARD ? REDUCE_SUM_PAIR : REDUCE_MOMENTS, job.partials,
                                         channel * job.span, job.span);
    if (channel >= job.norm.channels || threadIdx.x != 0) return;
    job.coefficients[channel] = {BACKWARD ? backward_coefficients(&job.norm, channel, total)
                                          : forward_coefficients(&job.norm, channel, total)};
}

struct PortableDeriveJob {
    BatchNorm norm;
    PairwiseMoments moments; // only in training
    ChannelCoefficients *coefficients;
};

__global__ void derive_portably(const __grid_constant__ PortableDeriveJob job) {
    const BatchNorm &norm = job.norm;
    const int64_t channel = thread_in_grid();
    if (channel < norm.channels) prefetch_channel(norm, channel);
    wait_for_turn();
    if (channel >= norm.channels) return;
    Partial moments = {};
    if (norm.training)
        moments = {job.moments.means[channel], job.moments.squares[channel],
                   norm.outer * norm.inner};
    job.coefficients[channel] = {finish_channel(norm, channel, moments, true)};
}

struct NormaliseJob {
    const char *input, *grad_out;
    char *output;
    tn_dtype dtype;
    bool training, is_portable;
    int64_t outer, row; // the tensors as [outer, row]
    Divider inner, channels;
    unsigned blocks_across;
    const ChannelCoefficients *coefficients;
};

// One pack on its way from the inputs to the output.
template <bool BACKWARD, typename Access>
struct Pack {
    typename Access::Raw x, dy;

    __device__ void fetch(const NormaliseJob &job, int64_t element) {
        const int64_t offset = element * dtype_size(Access::dtype(job.dtype));
        x = Access::fetch(job.input + offset, job.dtype);
        dy = BACKWARD ? Access::fetch(job.grad_out + offset, job.dtype) : x;
    }

    // Lane i takes coefficients[i * STEP].
    template <int STEP>
    __device__ void store(const NormaliseJob &job, int64_t element,
                          const ChannelCoefficients *coefficients) const {
        auto values = Access::unpack(x);
        const auto gradient = Access::unpack(dy);
#pragma unroll
        for (int i = 0; i < Access::LANES; i++) {
            Value &value = values.lane[i];
            value = BACKWARD ? input_gradient(value, gradient.lane[i], coefficients[i * STEP],
                                              job.training)
                             : normalise(value, coefficients[i * STEP]);
        }
        const tn_dtype dtype = Access::dtype(job.dtype);
        char *at = job.output + element * dtype_size(dtype);
        Access::store(at, dtype, values);
        if (!BACKWARD && job.is_portable) canonicalise_nans(at, dtype, values.lane);
    }
};

// The reduction read the tensor's end last, so starting there finds part of it in the cache.
__device__ unsigned block_from_end() {
    return gridDim.x - 1 - blockIdx.x;
}

// For packs that lie within one channel's plane.
template <bool BACKWARD, typename Access>
__global__ void map_planes(const __grid_constant__ NormaliseJob job) {
    constexpr int STEP = BLOCK_THREADS * Access::LANES;
    wait_for_turn();
    const int64_t first = int64_t(block_from_end()) * PACKS_IN_FLIGHT * STEP +
                          threadIdx.x * Access::LANES,
                  end = job.outer * job.row;
    Pack<BACKWARD, Access> packs[PACKS_IN_FLIGHT];
#pragma unroll
    for (int p = 0; p < PACKS_IN_FLIGHT; p++)
        if (first + p * STEP < end) packs[p].fetch(job, first + p * STEP);
#pragma unroll
    for (int p = 0; p < PACKS_IN_FLIGHT; p++) {
        const int64_t element = first + p * STEP;
        if (element >= end) break;
        const ChannelCoefficients coefficients =
            job.coefficients[job.channels.remainder(job.inner.quotient(element))];
        packs[p].template store<0>(job, element, &coefficients);
    }
}

// For packs that cross channels: a thread keeps to its columns, and so to its coefficients.
template <bool BACKWARD, typename Access>
__global__ void map_columns(const __grid_constant__ NormaliseJob job) {
    wait_for_turn();
    const int64_t column =
        (int64_t(block_from_end() % job.blocks_across) * blockDim.x + threadIdx.x) * Access::LANES;
    if (column >= job.row) return;
    ChannelCoefficients coefficients[Access::LANES];
#pragma unroll
    for (int i = 0; i < Access::LANES; i++)
        coefficients[i] = job.coefficients[job.inner.quotient(column + i)];

    const int64_t top =
        int64_t(block_from_end() / job.blocks_across) * blockDim.y * ROWS_PER_THREAD<Access>;
    const int64_t step = blockDim.y * job.row,
                  end = min_i64(top + blockDim.y * ROWS_PER_THREAD<Access>, job.outer) * job.row;
    for (int64_t first = (top + threadIdx.y) * job.row + column; first < end;
         first += PACKS_IN_FLIGHT * step) {
        Pack<BACKWARD, Access> packs[PACKS_IN_FLIGHT];
#pragma unroll
        for (int p = 0; p < PACKS_IN_FLIGHT; p++)
            if (first + p * step < end) packs[p].fetch(job, first + p * step);
#pragma unroll
        for (int p = 0; p < PACKS_IN_FLIGHT; p++)
            if (first + p * step < end)
                packs[p].template store<1>(job, first + p * step, coefficients);
    }
}

template <bool BACKWARD>
tn_status launch_map(const Launch *launch, const BatchNorm &norm,
                     const ChannelCoefficients *coefficients) {
    NormaliseJob job = {norm.input,
                        norm.grad_out,
                        norm.output,
                        norm.dtype,
                        norm.training,
                        launch->plan != nullptr,
                        norm.outer,
                        norm.channels * norm.inner,
                        Divider::by(norm.inner),
                        Divider::by(norm.channels),
                        0,
                        coefficients};
    const bool packs_fit = rows_fill_packs(norm) && is_aligned(norm.input) &&
                           is_aligned(norm.grad_out) && is_aligned(norm.output);
    return with_access(norm.dtype, packs_fit, [&](auto access) {
        using Access = decltype(access);
        if constexpr (Access::LANES > 1) {
            if (!planes_fill_packs(norm)) {
                const dim3 block = block_of_width(job.row / Access::LANES, 2 * WARP_THREADS);
                job.blocks_across = unsigned(ceil_div(job.row / Access::LANES, block.x));
                return launch_early(launch, map_columns<BACKWARD, Access>,
                                    job.blocks_across *
                                        ceil_div(job.outer, block.y * ROWS_PER_THREAD<Access>),
                                    1, block, job);
            }
        }
        return launch_early(
            launch, map_planes<BACKWARD, Access>,
            ceil_div(job.outer * job.row, BLOCK_THREADS * PACKS_IN_FLIGHT * Access::LANES), 1,
            BLOCK_THREADS, job);
    });
}

// Small planes that do not fill packs are reduced across the batch, each position apart. That
// leaves a partial per position, which is cheap only beside a large batch.
int choose_span(const BatchNorm &norm) {
    constexpr int64_t SMALL_PLANE = 1024, LARGE_BATCH = 32;
    return norm.inner <= SMALL_PLANE && norm.outer >= LARGE_BATCH && !planes_fill_packs(norm)
               ? int(norm.inner)
               : 1;
}

template <bool BACKWARD>
tn_status run(Launch *launch, const BatchNorm &norm) {
    void *coefficients;
    TRY(launch->scratch(launch, &coefficients, norm.channels * sizeof(ChannelCoefficients)));
    DeriveJob job = {norm, {}, choose_span(norm), static_cast<ChannelCoefficients *>(coefficients)};
    if (BACKWARD || norm.training) {
        const PerChannel &mean = norm.training ? norm.save_mean : norm.running_mean;
        const Reduction reduction = column_reduction(
            &norm, BACKWARD ? REDUCE_SUM_PAIR : REDUCE_MOMENTS, norm.inner / job.span);
        TRY(VARIANT(reduce_to_partials)(
            launch, &job.partials, reduction, norm.grad_out,
            {mean.data, mean.dtype, mean.stride, Divider::by(job.span)}));
    }
    launch->kernel = BACKWARD ? "batch_norm_backward" : "batch_norm"; // not the reduction's name
    const dim3 block = block_of_width(job.partials.splits * job.span / 2);
    TRY(launch_early(launch, derive_coefficients<BACKWARD>, ceil_div(norm.channels, block.y), 1,
                     block, job));
    return norm.output ? launch_map<BACKWARD>(launch, norm, job.coefficients) : TN_OK;
}

tn_status run_portably(Launch *launch, const BatchNorm &norm) {
    void *coefficients;
    TRY(launch->scratch(launch, &coefficients, norm.channels * sizeof(ChannelCoefficients)));
    PortableDeriveJob job = {norm, {}, static_cast<ChannelCoefficients *>(coefficients)};
    if (norm.training)
        TRY(VARIANT(find_pairwise_moments)(launch, &job.moments,
                                           column_reduction(&norm, REDUCE_MOMENTS, norm.inner)));
    TRY(launch_early(launch, derive_portably, ceil_div(norm.channels, BLOCK_THREADS), 1,
                     BLOCK_THREADS, job));
    return launch_map<false>(launch, norm, job.coefficients);
}

} // namespace

tn_status VARIANT(cuda_batch_norm)(Launch *launch, const void *problem) {
    const BatchNorm &norm = *static_cast<const BatchNorm *>(problem);
    return launch->plan ? run_portably(launch, norm) : run<false>(launch, norm);
}

tn_status VARIANT(cuda_batch_norm_backward)(Launch *launch, const void *problem) {
    return run<true>(launch, *static_cast<const BatchNorm *>(problem));
}
