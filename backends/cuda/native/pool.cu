// Pooling and its gradients. A thread gives one position of the result in a few channels.
#include "backends/cuda/common/grid.cuh"
#include "ops/pool/formulas.h"

namespace {

enum class Work { MAXIMA, AVERAGES, MAX_GRADIENTS, AVERAGE_GRADIENTS, FOLDS, PLANNED };

// From positions in a dense feature map's memory to its voxels.
struct VoxelDecoder {
    Divider channels, depth, height, width;

    static VoxelDecoder of(const FeatureMap &map) {
        return {Divider::by(map.channels), Divider::by(map.depth), Divider::by(map.height),
                Divider::by(map.width)};
    }

    // Takes a coordinate off the end of `position`.
    __device__ static int64_t take(int64_t &position, const Divider &size) {
        const int64_t outer = size.quotient(position), own = position - outer * size.divisor;
        position = outer;
        return own;
    }

    __device__ void take_place(const Pool &pool, int64_t &position, Voxel &at) const {
        at.x = take(position, width);
        at.y = take(position, height);
        if (pool.spatial_rank == 3) at.z = take(position, depth);
    }

    __device__ Voxel at(const Pool &pool, int64_t position) const {
        Voxel voxel = {};
        if (pool.channels_last) voxel.channel = take(position, channels);
        take_place(pool, position, voxel);
        if (!pool.channels_last) voxel.channel = take(position, channels);
        voxel.sample = position;
        return voxel;
    }
};

struct PoolJob {
    Pool pool;
    FeatureMap grid; // with a voxel for each thread
    int64_t threads;
    VoxelDecoder of_grid, of_input;

    static PoolJob over(const Pool &pool, const FeatureMap &grid) {
        return {pool, grid, feature_count(&grid), VoxelDecoder::of(grid),
                VoxelDecoder::of(pool.input)};
    }
};

// DTYPE is the pool's own, or TN_NO_DTYPE in the kernel that serves any.
template <Work WORK, tn_dtype DTYPE>
__global__ void pool_lanes(const __grid_constant__ PoolJob job) {
    if (thread_in_grid() >= job.threads) return;
    const Pool *pool = &job.pool;
    [[maybe_unused]] const tn_dtype dtype = DTYPE == TN_NO_DTYPE ? pool->dtype : DTYPE;
    const Lanes lanes = lanes_at(pool, &job.grid, job.of_grid.at(*pool, thread_in_grid()));
    if constexpr (WORK == Work::MAXIMA) pool_maxima(pool, dtype, &lanes, window_at(pool, lanes.at));
#ifndef VALUE_INT64
    if constexpr (WORK == Work::AVERAGES)
        pool_averages(pool, dtype, false, &lanes, window_at(pool, lanes.at));
    if constexpr (WORK == Work::MAX_GRADIENTS)
        max_gradients(pool, dtype, false, &lanes, windows_over(pool, lanes.at));
    if constexpr (WORK == Work::AVERAGE_GRADIENTS)
        average_gradients(pool, dtype, false, &lanes, windows_over(pool, lanes.at));
    if constexpr (WORK == Work::FOLDS)
        fold_columns(pool, dtype, false, &lanes, windows_over(pool, lanes.at));
    if constexpr (WORK == Work::PLANNED) pool_by_plan(pool, &lanes);
#endif
}

#ifndef VALUE_INT64
__device__ int64_t index_at(const Pool &pool, Voxel at) {
    return *reinterpret_cast<const int64_t *>(
        voxel_address(&pool.indices, TN_INT64, at.sample, at.channel, at.z, at.y, at.x));
}

// Only the inputs that some index names have a gradient. So a thread for each output gathers the
// gradient of its own maximum, in max_gradients' order. Threads that share one store the same sum.
__global__ void gather_at_maxima(const __grid_constant__ PoolJob job) {
    if (thread_in_grid() >= job.threads) return;
    const Pool &pool = job.pool;
    Voxel at = job.of_grid.at(pool, thread_in_grid()), input = at;
    const int64_t index = index_at(pool, at);
    if (index < 0 || index >= spatial_size(&pool.input)) return;
    int64_t position = index;
    job.of_input.take_place(pool, position, input);
    const Box windows = windows_over(&pool, input);
    Value total = 0;
    for (at.z = windows.planes.begin; at.z < windows.planes.end; at.z++)
        for (at.y = windows.rows.begin; at.y < windows.rows.end; at.y++)
            for (at.x = windows.columns.begin; at.x < windows.columns.end; at.x++)
                if (index_at(pool, at) == index)
                    total += load_value(voxel_address(&pool.output, pool.dtype, at.sample,
                                                      at.channel, at.z, at.y, at.x),
                                        pool.dtype);
    store_value(voxel_address(&pool.input, pool.dtype, input.sample, input.channel, input.z,
                              input.y, input.x),
                pool.dtype, total);
}

bool has_few_maxima(const Pool &pool) {
    return pool.is_backward && pool.function == POOL_MAX && !pool.steps.accumulator &&
           spatial_size(&pool.output) <= spatial_size(&pool.input) / 2;
}

tn_status give_gradients_to_maxima(const Launch *launch, const Pool &pool) {
    const size_t bytes = size_t(feature_count(&pool.input) * dtype_size(pool.dtype));
    TRY(cuda_status(cudaMemsetAsync(pool.input.data, 0, bytes, cudaStream_t(launch->stream)),
                    "clear a gradient"));
    const PoolJob job = PoolJob::over(pool, pool.output);
    return launch_threads(launch, gather_at_maxima, job.threads, job);
}
#endif

using PoolKernel = void (*)(PoolJob);

template <Work WORK>
PoolKernel kernel_in([[maybe_unused]] tn_dtype dtype) {
#ifdef VALUE_FLOAT32
    if (dtype == TN_FLOAT32) return pool_lanes<WORK, TN_FLOAT32>;
    if (dtype == TN_FLOAT16) return pool_lanes<WORK, TN_FLOAT16>;
    if (dtype == TN_BFLOAT16) return pool_lanes<WORK, TN_BFLOAT16>;
#endif
    return pool_lanes<WORK, TN_NO_DTYPE>;
}

PoolKernel kernel_for(const Pool &pool) {
#ifndef VALUE_INT64
    if (pool.steps.accumulator) return pool_lanes<Work::PLANNED, TN_NO_DTYPE>;
    if (pool.function == POOL_FOLD) return kernel_in<Work::FOLDS>(pool.dtype);
    if (pool.is_backward)
        return pool.function == POOL_MAX ? kernel_in<Work::MAX_GRADIENTS>(pool.dtype)
                                         : kernel_in<Work::AVERAGE_GRADIENTS>(pool.dtype);
    if (pool.function == POOL_AVERAGE) return kernel_in<Work::AVERAGES>(pool.dtype);
#endif
    return kernel_in<Work::MAXIMA>(pool.dtype);
}

} // namespace

tn_status VARIANT(cuda_pool)(Launch *launch, const void *problem) {
    const Pool &pool = *static_cast<const Pool *>(problem);
    launch->kernel = "pool";
#ifndef VALUE_INT64
    if (has_few_maxima(pool)) return give_gradients_to_maxima(launch, pool);
#endif
    const PoolJob job = PoolJob::over(pool, lane_grid(&pool));
    return launch_threads(launch, kernel_for(pool), job.threads, job);
}
