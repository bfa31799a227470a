// Pooling and its gradients. A thread gives one position of the result in a few channels.
#include "backends/cuda/common/grid.cuh"
#include "ops/pool/formulas.h"

namespace {

enum class Work { MAXIMA, AVERAGES, MAX_GRADIENTS, AVERAGE_GRADIENTS, FOLDS, PLANNED };

struct PoolJob {
    Pool pool;
    FeatureMap grid;
    int64_t threads;
    Divider channels, depth, height, width;

    static PoolJob of(const Pool &pool) {
        const FeatureMap grid = lane_grid(&pool);
        return {pool,
                grid,
                feature_count(&grid),
                Divider::by(grid.channels),
                Divider::by(grid.depth),
                Divider::by(grid.height),
                Divider::by(grid.width)};
    }

    // Takes a coordinate off the end of `position`.
    __device__ static int64_t take(int64_t &position, const Divider &size) {
        const int64_t outer = size.quotient(position), own = position - outer * size.divisor;
        position = outer;
        return own;
    }

    __device__ Lanes lanes(int64_t position) const {
        Voxel at = {};
        if (pool.channels_last) at.channel = take(position, channels);
        at.x = take(position, width);
        at.y = take(position, height);
        if (pool.spatial_rank == 3) at.z = take(position, depth);
        if (!pool.channels_last) at.channel = take(position, channels);
        at.sample = position;
        return lanes_at(&pool, &grid, at);
    }
};

// DTYPE is the pool's own, or TN_NO_DTYPE in the kernel that serves any.
template <Work WORK, tn_dtype DTYPE>
__global__ void pool_lanes(const __grid_constant__ PoolJob job) {
    if (thread_in_grid() >= job.threads) return;
    const Pool *pool = &job.pool;
    [[maybe_unused]] const tn_dtype dtype = DTYPE == TN_NO_DTYPE ? pool->dtype : DTYPE;
    const Lanes lanes = job.lanes(thread_in_grid());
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
    const PoolJob job = PoolJob::of(*static_cast<const Pool *>(problem));
    launch->kernel = "pool";
    return launch_threads(launch, kernel_for(job.pool), job.threads, job);
}
