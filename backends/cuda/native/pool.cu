#include "backends/cuda/common/grid.cuh"
#include "ops/pool/formulas.h"

namespace {

template <bool HAS_DEPTH>
__global__ void pool_windows(const __grid_constant__ Pool pool) {
    const int64_t position = thread_in_grid();
    if (position >= feature_count(&pool.output)) return;
    const Voxel at = voxel_at(&pool.output, pool.channels_last, position);
    const Value result =
        pool_window(&pool, pool.dtype, at.sample, at.channel, planes_of(&pool, HAS_DEPTH, at.z),
                    rows_of(&pool, at.y), columns_of(&pool, at.x));
    store_value(pool.output.data + position * dtype_size(pool.dtype), pool.dtype, result);
}

} // namespace

tn_status VARIANT(cuda_pool)(Launch *launch, const void *problem) {
    const Pool &pool = *static_cast<const Pool *>(problem);
    launch->kernel = "pool";
    return launch_threads(launch, pool.spatial_rank == 3 ? pool_windows<true> : pool_windows<false>,
                          feature_count(&pool.output), pool);
}
