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
    int64_t position = thread_in_grid();
    if (position >= job.threads) return;
    int64_t channel = problem.channels_last ? take_coordinate(position, job.channel_step) : 0;
    const int64_t x = take_coordinate(position, job.width),
                  y = take_coordinate(position, job.height),
                  z = HAS_DEPTH ? take_coordinate(position, job.depth) : 0;
    const int64_t sample = problem.channels_last ? position : 0;
    if (!problem.channels_last) channel = position;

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

InterpolationJob describe_job(const Interpolation &problem) {
    const FeatureMap &target = problem.target;
    InterpolationJob job = {};
    job.problem = problem;
    job.channels = target.channels * (problem.channels_last ? 1 : target.batch);
    if (!problem.channels_last) { // a lone channel's stride is arbitrary
        job.problem.source.channel_stride = spatial_size(&problem.source);
        job.problem.target.channel_stride = spatial_size(&target);
    }
    job.channel_step = Divider::by(ceil_div(job.channels, CHANNELS_PER_THREAD));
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
    InterpolationJob job = describe_job(problem);
    void *memory;
    TRY(launch->scratch(launch, &memory, place_tables(job.tables, &problem, nullptr)));
    place_tables(job.tables, &problem, static_cast<char *>(memory));
    const int64_t longest = max_i64(target.depth, max_i64(target.height, target.width));
    TRY(launch_kernel(launch, make_tables, ceil_div(longest, BLOCK_THREADS), SPATIAL_AXES,
                      BLOCK_THREADS, job));
    if (needs_plain_kernel(&problem))
        return launch_threads(launch, gather_plainly, feature_count(&target), job);
    return launch_threads(launch, choose_kernel(problem), job.threads, job);
}
