// One kernel lists the taps along each axis, and the next gathers them. Neither has atomics.
#include "backends/cuda/common/canonical_nan.cuh"
#include "backends/cuda/common/grid.cuh"
#include "ops/interpolate/plain.h"

namespace {

// A thread takes one pixel of this many channels, which share its taps.
constexpr int CHANNELS_PER_THREAD = 4;

struct InterpolationJob {
    Interpolation problem;
    TapTable tables[SPATIAL_AXES];
    // The channels of an image: all samples' for a contiguous target, and otherwise one sample's.
    int64_t channels, threads;
    // A thread's channels lie this far apart, so that neighbouring threads stay neighbours.
    Divider channel_step, width, height, depth;
};

__global__ void make_tables(const __grid_constant__ InterpolationJob job) {
    const int axis = blockIdx.y;
    if (thread_in_grid() < target_size(&job.problem, axis))
        list_taps(&job.tables[axis], &job.problem, axis, thread_in_grid());
}

__global__ void gather_plainly(const __grid_constant__ InterpolationJob job) {
    const Interpolation &problem = job.problem;
    const int64_t position = thread_in_grid();
    if (position < feature_count(&problem.target))
        store_canonical(problem.target.data + position * dtype_size(problem.dtype), problem.dtype,
                        interpolate_element(&problem, job.tables, position));
}

// Removes the fastest coordinate from `position`, and returns it.
__device__ int64_t take_coordinate(int64_t &position, const Divider &size) {
    const int64_t rest = size.quotient(position), coordinate = position - rest * size.divisor;
    position = rest;
    return coordinate;
}

// With the first of the thread's channels.
template <bool HAS_DEPTH>
__device__ Voxel voxel_of_thread(const InterpolationJob &job) {
    const bool channels_last = job.problem.channels_last;
    int64_t position = thread_in_grid();
    Voxel at = {};
    if (channels_last) at.channel = take_coordinate(position, job.channel_step);
    at.x = take_coordinate(position, job.width);
    at.y = take_coordinate(position, job.height);
    if (HAS_DEPTH) at.z = take_coordinate(position, job.depth);
    at.sample = channels_last ? position : 0;
    if (!channels_last) at.channel = position;
    return at;
}

struct Sums {
    Value of[CHANNELS_PER_THREAD];
};

// `term(index)` gives what a tap weighs.
template <typename Term>
__device__ __forceinline__ Sums weigh(TapList list, Term term) {
    Sums sums;
    for (Value &sum : sums.of)
        sum = empty_sum(list);
#pragma unroll 2
    for (int i = 0; i < int(list.count); i++) {
        const Tap tap = list.taps[i];
        const Sums terms = term(tap.index);
        for (int c = 0; c < CHANNELS_PER_THREAD; c++)
            sums.of[c] = times_plus(tap.weight, terms.of[c], sums.of[c]);
    }
    return sums;
}

template <tn_dtype DTYPE, bool HAS_DEPTH>
__global__ void gather_by_axes(const __grid_constant__ InterpolationJob job) {
    const Interpolation &problem = job.problem;
    const FeatureMap &source = problem.source, &target = problem.target;
    const tn_dtype dtype = DTYPE == TN_NO_DTYPE ? problem.dtype : DTYPE;
    if (thread_in_grid() >= job.threads) return;
    const Voxel at = voxel_of_thread<HAS_DEPTH>(job);
    const int64_t sample = at.sample, z = at.z, y = at.y, x = at.x;
    int64_t channel = at.channel;

    const char *planes[CHANNELS_PER_THREAD];
    for (int c = 0; c < CHANNELS_PER_THREAD; c++) {
        const int64_t own = min_i64(channel + c * job.channel_step.divisor, job.channels - 1);
        planes[c] = voxel_address(&source, dtype, sample, own, 0, 0, 0);
    }
    const TapList rows = job.tables[AXIS_Y].lists[y], columns = job.tables[AXIS_X].lists[x];
    const auto weigh_plane = [&](int plane) {
        return weigh(rows, [&](int row) {
            const int64_t start = plane * source.depth_stride + row * source.row_stride;
            return weigh(columns, [&](int column) {
                const int64_t offset = (start + column * source.column_stride) * dtype_size(dtype);
                Sums values;
                for (int c = 0; c < CHANNELS_PER_THREAD; c++)
                    values.of[c] = load_value(planes[c] + offset, dtype);
                return values;
            });
        });
    };
    const Sums sums = HAS_DEPTH ? weigh(job.tables[AXIS_Z].lists[z], weigh_plane) : weigh_plane(0);
    for (int c = 0; c < CHANNELS_PER_THREAD; c++, channel += job.channel_step.divisor)
        if (channel < job.channels)
            store_canonical(voxel_address(&target, dtype, sample, channel, z, y, x), dtype,
                            sums.of[c]);
}

// A native nearest neighbour only moves elements, and so a thread can take more of them.
constexpr int COPIES_PER_THREAD = 8;

template <typename Word>
__global__ void copy_nearest(const __grid_constant__ InterpolationJob job) {
    const FeatureMap &source = job.problem.source, &target = job.problem.target;
    if (thread_in_grid() >= job.threads) return;
    const Voxel at = voxel_of_thread<true>(job);
    const auto nearest = [&](int axis, int64_t index) {
        return job.tables[axis].taps[index].index;
    };
    const Word *from =
        reinterpret_cast<const Word *>(source.data) + at.sample * source.batch_stride +
        at.channel * source.channel_stride + nearest(AXIS_Z, at.z) * source.depth_stride +
        nearest(AXIS_Y, at.y) * source.row_stride + nearest(AXIS_X, at.x) * source.column_stride;
    Word *to = reinterpret_cast<Word *>(
        voxel_address(&target, job.problem.dtype, at.sample, at.channel, at.z, at.y, at.x));
    const int64_t step = job.channel_step.divisor;
    Word words[COPIES_PER_THREAD];
#pragma unroll
    for (int c = 0; c < COPIES_PER_THREAD; c++)
        if (at.channel + c * step < job.channels) words[c] = from[c * step * source.channel_stride];
#pragma unroll
    for (int c = 0; c < COPIES_PER_THREAD; c++)
        if (at.channel + c * step < job.channels) to[c * step * target.channel_stride] = words[c];
}

using GatherKernel = void (*)(InterpolationJob);

GatherKernel choose_kernel(const Interpolation &problem) {
    if (has_axis(&problem, AXIS_Z)) return gather_by_axes<TN_NO_DTYPE, true>;
#ifdef VALUE_FLOAT32
    if (problem.dtype == TN_FLOAT32) return gather_by_axes<TN_FLOAT32, false>;
    if (problem.dtype == TN_FLOAT16) return gather_by_axes<TN_FLOAT16, false>;
    if (problem.dtype == TN_BFLOAT16) return gather_by_axes<TN_BFLOAT16, false>;
#endif
    return gather_by_axes<TN_NO_DTYPE, false>;
}

InterpolationJob describe_job(const Interpolation &problem, int channels_per_thread) {
    const FeatureMap &target = problem.target;
    InterpolationJob job = {};
    job.problem = problem;
    job.channels = target.channels * (problem.channels_last ? 1 : target.batch);
    if (!problem.channels_last) { // a lone channel's stride is arbitrary
        job.problem.source.channel_stride = spatial_size(&problem.source);
        job.problem.target.channel_stride = spatial_size(&target);
    }
    job.channel_step = Divider::by(ceil_div(job.channels, channels_per_thread));
    job.width = Divider::by(target.width);
    job.height = Divider::by(target.height);
    job.depth = Divider::by(target.depth);
    job.threads = feature_count(&target) / job.channels * job.channel_step.divisor;
    return job;
}

} // namespace

tn_status VARIANT(cuda_interpolate)(Launch *launch, const void *described) {
    const Interpolation &problem = *static_cast<const Interpolation *>(described);
    const FeatureMap &target = problem.target;
    const bool copies = !launch->plan && picks_nearest(&problem) && !problem.is_backward;
    InterpolationJob job = describe_job(problem, copies ? COPIES_PER_THREAD : CHANNELS_PER_THREAD);
    void *memory;
    TRY(launch->scratch(launch, &memory, place_tables(job.tables, &problem, nullptr)));
    place_tables(job.tables, &problem, static_cast<char *>(memory));
    const int64_t longest = max_i64(target.depth, max_i64(target.height, target.width));
    TRY(launch_kernel(launch, make_tables, ceil_div(longest, BLOCK_THREADS), SPATIAL_AXES,
                      BLOCK_THREADS, job));
    if (copies)
        return with_word(dtype_size(problem.dtype), [&](auto type) {
            return launch_threads(launch, copy_nearest<decltype(type)>, job.threads, job);
        });
    if (needs_plain_kernel(&problem))
        return launch_threads(launch, gather_plainly, feature_count(&target), job);
    return launch_threads(launch, choose_kernel(problem), job.threads, job);
}
