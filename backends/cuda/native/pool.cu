#include "backends/cuda/common/grid.cuh"
#include "ops/pool/steps.h"

namespace {

__global__ void pool_windows(const __grid_constant__ Pool pool) {
    const int64_t position = thread_in_grid();
    if (position >= image_numel(&pool.output)) return;
    const Pixel at = pixel_at(&pool.output, pool.channels_last, position);
    const Value result = pool_window(&pool, pool.dtype, at.image, at.channel, rows_of(&pool, at.y),
                                     columns_of(&pool, at.x));
    store_value(pool.output.data + position * dtype_size(pool.dtype), pool.dtype, result);
}

} // namespace

tn_status VARIANT(cuda_pool)(Launch *launch, const void *problem) {
    const Pool &pool = *static_cast<const Pool *>(problem);
    launch->kernel = "pool";
    return launch_threads(launch, pool_windows, image_numel(&pool.output), pool);
}
