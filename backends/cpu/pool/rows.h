/* The tasks that the pooling kernels share among threads: rows of a dense result. */
#pragma once

#include "backends/cpu/run.h"
#include "ops/pool/formulas.h"
#include "runtime/parallel.h"

#define cpu_pool_backward VARIANT(cpu_pool_backward)
Kernel cpu_pool_backward;

/* With channels last, a row spans all channels; otherwise it lies in one. */
static inline int64_t channels_per_row(const Pool *pool, const FeatureMap *map) {
    return pool->channels_last ? map->channels : 1;
}

static inline Voxel row_start(const Pool *pool, const FeatureMap *map, int64_t row) {
    return voxel_at(map, pool->channels_last, row * map->width * channels_per_row(pool, map));
}

static inline int pool_threads(const Launch *launch, const Pool *pool) {
    const int64_t elements = max_i64(feature_count(&pool->input), feature_count(&pool->output));
    return elements > GRAIN ? launch->threads : 1;
}

static inline tn_status for_each_row(const Launch *launch, const Pool *pool, const FeatureMap *map,
                                     Task *task) {
    parallel_for(pool_threads(launch, pool),
                 feature_count(map) / map->width / channels_per_row(pool, map), task, pool);
    return TN_OK;
}
