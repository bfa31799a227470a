/* Pooling and its gradients, in a plan's steps. */
#include "backends/cpu/pool/rows.h"

#define host_pool VARIANT(host_pool)
Kernel host_pool;

static void pool_row(const void *problem, int64_t row, int worker) {
    (void)worker;
    const Pool pool = *(const Pool *)problem; /* a copy, which the stores cannot alias */
    const FeatureMap grid = lane_grid(&pool);
    const Voxel first = row_start(&pool, &grid, row);
    const int64_t end = first.channel + channels_per_row(&pool, &grid);
    for (Voxel at = first; at.x < grid.width; at.x++)
        for (at.channel = first.channel; at.channel < end; at.channel++) {
            const Lanes lanes = lanes_at(&pool, &grid, at);
            pool_by_plan(&pool, &lanes);
        }
}

tn_status host_pool(Launch *launch, const void *problem) {
    const FeatureMap grid = lane_grid(problem);
    return for_each_row(launch, problem, &grid, pool_row);
}
