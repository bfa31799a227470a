// A forward batch norm in one kernel, for inputs so small that launches would take most of its
// time.
#include "backends/cuda/canonical.cuh"
#include "backends/cuda/channels.cuh"
#include "backends/cuda/team.cuh"

namespace {

constexpr int64_t MOST_ELEMENTS = 1 << 19;
constexpr int VALUES_PER_THREAD = 4, MOST_VALUES_PER_THREAD = 16;

struct Job {
    BatchNorm norm;
    Divider inner, channels;
};

// Each element derives its channel's coefficients anew.
__global__ void infer(const __grid_constant__ Job job) {
    wait_for_turn();
    const BatchNorm &norm = job.norm;
    const int64_t element = thread_in_grid(), offset = element * dtype_size(norm.dtype);
    if (element >= norm.outer * norm.channels * norm.inner) return;
    const int64_t channel = job.channels.remainder(job.inner.quotient(element));
    const Value x = load_value(norm.input + offset, norm.dtype);
    const Coefficients coefficients =
        coefficients_of(&norm, channel, channel_load(&norm.running_mean, channel, 0),
                        running_invstd(&norm, channel));
    store_canonical(norm.output + offset, norm.dtype, normalise(x, coefficients));
}

// A team holds a channel in its registers.
template <int VALUES>
__global__ void __launch_bounds__(MOST_TEAM_THREADS) train(const __grid_constant__ Job job) {
    announce_start();
    const BatchNorm &norm = job.norm;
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
        if (position >= count) break;
        offsets[i] = (position + (row * int(norm.channels - 1) + channel) * inner) *
                     int(dtype_size(norm.dtype));
        x[i] = load_value(norm.input + offsets[i], norm.dtype);
    }
    wait_for_starts();

    Partial moments = {0, 0, count};
    moments.value = fold_team<FOLD_SUM, 0>(tree_of<FOLD_SUM, VALUES>(x)) / Value(count);
#pragma unroll
    for (int i = 0; i < VALUES; i++)
        squares[i] = first + i * step < count ? term_of(TERM_SQUARE, x[i] - moments.value, 0) : 0;
    moments.second = fold_team<FOLD_SUM, 1>(tree_of<FOLD_SUM, VALUES>(squares));
    if (count == 0) return;
    const Coefficients coefficients =
        coefficients_of(&norm, channel, moments.value, batch_invstd(&norm, moments));
#pragma unroll
    for (int i = 0; i < VALUES; i++)
        if (first + i * step < count)
            store_value(norm.output + offsets[i], norm.dtype, normalise(x[i], coefficients));
    if (keeps_statistics) forward_coefficients(&norm, channel, moments);
}

} // namespace

bool batch_norm_is_small(const void *problem) {
    const BatchNorm &norm = *static_cast<const BatchNorm *>(problem);
    const int64_t count = norm.outer * norm.inner,
                  blocks = ceil_div(count, MOST_TEAM_THREADS * MOST_VALUES_PER_THREAD);
    if (count * norm.channels > MOST_ELEMENTS) return false;
    if (!norm.training) return !norm.save_mean.data;
    return count <= MOST_TEAM_THREADS * VALUES_PER_THREAD ||
           (blocks <= MOST_CLUSTER_BLOCKS && can_form_clusters(train<VALUES_PER_THREAD>));
}

tn_status cuda_small_batch_norm(Launch *launch, const void *problem) {
    const BatchNorm &norm = *static_cast<const BatchNorm *>(problem);
    const Job job = {norm, Divider::by(norm.inner), Divider::by(norm.channels)};
    const int64_t count = norm.outer * norm.inner, threads = ceil_div(count, VALUES_PER_THREAD);
    if (!norm.training)
        return launch_early(launch, infer, ceil_div(count * norm.channels, BLOCK_THREADS), 1,
                            BLOCK_THREADS, job);
    const int blocks =
        power_of_two_within(ceil_div(threads, MOST_TEAM_THREADS), MOST_CLUSTER_BLOCKS);
    const dim3 block = block_for_team(min_i64(ceil_div(threads, blocks), MOST_TEAM_THREADS));
    return launch_teams(launch,
                        threads <= blocks * block.x ? train<VALUES_PER_THREAD>
                                                    : train<MOST_VALUES_PER_THREAD>,
                        ceil_div(norm.channels, block.y), blocks, block, job);
}
