// A forward batch norm in one kernel, for inputs so small that launches would take most of its
// time.
#include "backends/cuda/common/access.cuh"
#include "backends/cuda/common/canonical_nan.cuh"
#include "backends/cuda/common/thread_group.cuh"
#include "backends/cuda/native/batch_norm.cuh"

namespace {

constexpr int64_t FEW_ELEMENTS = 1 << 20;
constexpr int VALUES_PER_THREAD = 4, MOST_VALUES_PER_THREAD = 16;

struct SmallNormJob {
    BatchNorm norm;
    Divider inner, channels;
};

// Each element derives its channel's coefficients anew, with all its loads in flight at once.
__global__ void infer(const __grid_constant__ SmallNormJob job) {
    wait_for_turn();
    const BatchNorm &norm = job.norm;
    const int64_t element = thread_in_grid(), offset = element * dtype_size(norm.dtype);
    if (element >= norm.outer * norm.channels * norm.inner) return;
    const int64_t channel = job.channels.remainder(job.inner.quotient(element));
    const Value x = load_value(norm.input + offset, norm.dtype);
    const Value mean = channel_load(&norm.running_mean, channel, 0),
                weight = channel_load(&norm.weight, channel, 1),
                bias = channel_load(&norm.bias, channel, 0);
    const Coefficients coefficients = {mean, running_invstd(&norm, channel) * weight, bias, 0};
    store_canonical(norm.output + offset, norm.dtype, normalise(x, coefficients));
}

// A thread group holds a channel in its registers.
template <typename Access, int VALUES>
__global__ void __launch_bounds__(MOST_GROUP_THREADS)
    train(const __grid_constant__ SmallNormJob job) {
    announce_start();
    const BatchNorm &norm = job.norm;
    const tn_dtype dtype = Access::dtype(norm.dtype);
    const int channel = blockIdx.x * blockDim.y + threadIdx.y, inner = int(norm.inner),
              first = blockIdx.y * blockDim.x + threadIdx.x, step = gridDim.y * blockDim.x,
              count = channel < norm.channels ? int(norm.outer) * inner : 0;
    const bool keeps_statistics = first == 0 && count > 0;
    if (keeps_statistics) prefetch_channel(norm, channel);
    int offsets[VALUES];
    Value x[VALUES] = {}, squares[VALUES];
#pragma unroll
    for (int i = 0; i < VALUES; i++) {
        const int position = first + i * step, row = int(job.inner.quotient(position));
        offsets[i] =
            (position + (row * int(norm.channels - 1) + channel) * inner) * int(dtype_size(dtype));
        if (position < count) x[i] = load_value(norm.input + offsets[i], dtype);
    }
    const Value weight = count > 0 ? channel_load(&norm.weight, channel, 1) : 0,
                bias = count > 0 ? channel_load(&norm.bias, channel, 0) : 0;
    wait_for_starts();

    Partial moments = {0, 0, count};
    moments.value = reduce_group<REDUCE_SUM, 0>(tree_of<REDUCE_SUM, VALUES>(x)) / Value(count);
#pragma unroll
    for (int i = 0; i < VALUES; i++)
        squares[i] = first + i * step < count ? term_of(TERM_SQUARE, x[i] - moments.value, 0) : 0;
    moments.second = reduce_group<REDUCE_SUM, 1>(tree_of<REDUCE_SUM, VALUES>(squares));
    if (count == 0) return;
    const Coefficients coefficients = {moments.value, batch_invstd(&norm, moments) * weight, bias,
                                       0};
#pragma unroll
    for (int i = 0; i < VALUES; i++)
        if (first + i * step < count)
            store_value(norm.output + offsets[i], dtype, normalise(x[i], coefficients));
    if (keeps_statistics) forward_coefficients(&norm, channel, moments);
}

// Above this many elements the other kernels are quicker.
int64_t most_elements(const BatchNorm &norm) {
    if (!norm.training || norm.inner == 1) return 1 << 19;
    return rows_fill_packs(norm) ? 1 << 21 : 1 << 23;
}

} // namespace

bool batch_norm_is_small(const void *problem) {
    const BatchNorm &norm = *static_cast<const BatchNorm *>(problem);
    const int64_t count = norm.outer * norm.inner,
                  blocks = ceil_div(count, MOST_GROUP_THREADS * MOST_VALUES_PER_THREAD);
    if (count * norm.channels > most_elements(norm)) return false;
    if (!norm.training) return !norm.save_mean.data;
    return count <= MOST_GROUP_THREADS * VALUES_PER_THREAD ||
           (largest_cluster() > 1 && blocks <= largest_cluster());
}

tn_status cuda_small_batch_norm(Launch *launch, const void *problem) {
    const BatchNorm &norm = *static_cast<const BatchNorm *>(problem);
    const SmallNormJob job = {norm, Divider::by(norm.inner), Divider::by(norm.channels)};
    const int64_t count = norm.outer * norm.inner, elements = count * norm.channels;
    if (!norm.training)
        return launch_early(launch, infer, ceil_div(elements, BLOCK_THREADS), 1, BLOCK_THREADS,
                            job);
    const bool holds_few = elements <= FEW_ELEMENTS &&
                           count <= largest_cluster() * MOST_GROUP_THREADS * VALUES_PER_THREAD;
    const int64_t threads = ceil_div(count, holds_few ? VALUES_PER_THREAD : MOST_VALUES_PER_THREAD);
    const int blocks =
        power_of_two_within(ceil_div(threads, MOST_GROUP_THREADS), largest_cluster());
    const dim3 block = block_for_group(ceil_div(threads, blocks));
    return with_access(norm.dtype, true, [&](auto access) {
        using Access = decltype(access);
        return launch_groups(launch,
                             holds_few ? train<Access, VALUES_PER_THREAD>
                                       : train<Access, MOST_VALUES_PER_THREAD>,
                             ceil_div(norm.channels, block.y), blocks, block, job);
    });
}
