// Reductions as other kernels use them: run one up to its partial results, then merge those.
#pragma once

#include "backends/cuda/common/grid.cuh"
#include "ops/reduce/formulas.h"

// A value for each output, where `span` neighbouring outputs share one.
struct Centres {
    const char *data;
    tn_dtype dtype;
    int64_t stride;
    Divider span;
};

// What is left when each output's elements were split among blocks: [split][output].
struct Partials {
    void *data;
    int64_t splits, outputs;
};

// For REDUCE_SUM_PAIR, `gradient` is laid out as the input is.
tn_status VARIANT(reduce_to_partials)(Launch *launch, Partials *partials,
                                      const Reduction &reduction, const char *gradient,
                                      const Centres &centres);

namespace {

__device__ inline Partial shuffle_down(ReduceOp reduce_op, Partial partial, int distance) {
    constexpr unsigned WHOLE_WARP = ~0U;
    partial.value = __shfl_down_sync(WHOLE_WARP, partial.value, distance);
    if (reduce_op == REDUCE_MOMENTS || reduce_op == REDUCE_SUM_PAIR)
        partial.second = __shfl_down_sync(WHOLE_WARP, partial.second, distance);
    if (reduce_op == REDUCE_MOMENTS || reduce_op == REDUCE_ARGMAX)
        partial.n = __shfl_down_sync(WHOLE_WARP, partial.n, distance);
    return partial;
}

// Merges along threadIdx.x, into its thread 0. The whole block must call this, and only once.
__device__ __forceinline__ Partial merge_across_row(ReduceOp reduce_op, Partial partial) {
    for (int distance = min(blockDim.x, WARP_THREADS) / 2; distance > 0; distance /= 2)
        partial = reduce_merge(reduce_op, partial, shuffle_down(reduce_op, partial, distance));
    if (blockDim.x <= WARP_THREADS) return partial;

    __shared__ Partial warps[BLOCK_THREADS / WARP_THREADS];
    const int warp = (threadIdx.y * blockDim.x + threadIdx.x) / WARP_THREADS;
    if (threadIdx.x % WARP_THREADS == 0) warps[warp] = partial;
    __syncthreads();
    if (threadIdx.x == 0)
        for (int next = 1; next < blockDim.x / WARP_THREADS; next++)
            partial = reduce_merge(reduce_op, partial, warps[warp + next]);
    return partial;
}

// Merges every split of `span` outputs from `first` on, which may lie past the end.
__device__ __forceinline__ Partial merge_partials(ReduceOp reduce_op, const Partials &partials,
                                                  int64_t first, int span) {
    Partial total = reduce_identity(reduce_op);
    const int count = first < partials.outputs ? int(partials.splits) * span : 0;
    for (int i = threadIdx.x; i < count; i += blockDim.x)
        total = reduce_merge(reduce_op, total,
                             static_cast<const Partial *>(
                                 partials.data)[i / span * partials.outputs + first + i % span]);
    return merge_across_row(reduce_op, total);
}

} // namespace
