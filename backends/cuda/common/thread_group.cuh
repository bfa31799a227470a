// Reductions over a group of threads: part of a warp, a block, or on sm_90 a cluster of blocks.
//
// A group is one row of its block. If it has more than a warp it is the only row, and the blocks of
// a cluster lie along y. Values are combined pairwise, in the order of their threads.
//
// The portable profile promises that order, so the reductions are written out here. Cooperative
// groups' reduce() and CUB's WarpReduce and BlockReduce leave their order unspecified, and CUB
// needs the group's size at compile time and does not reach across a cluster.
#pragma once

#include "backends/cuda/common/clusters.cuh"
#include "backends/cuda/common/grid.cuh"
#include "ops/reduce/formulas.h"

#include <cooperative_groups.h>

namespace {

template <ReduceOp REDUCE_OP, int COUNT>
__device__ Value tree_of(const Value *leaves) {
    if constexpr (COUNT == 1)
        return leaves[0];
    else
        return combine(REDUCE_OP, tree_of<REDUCE_OP, COUNT / 2>(leaves),
                       tree_of<REDUCE_OP, COUNT / 2>(leaves + COUNT / 2));
}

// Reduces each run of `lanes` neighbouring threads, all of which get the result.
template <ReduceOp REDUCE_OP>
__device__ __forceinline__ Value reduce_lanes(Value x, int lanes) {
#pragma unroll
    for (int distance = 1; distance < WARP_THREADS; distance *= 2)
        if (distance < lanes) x = combine(REDUCE_OP, x, __shfl_xor_sync(~0U, x, distance));
    return x;
}

template <ReduceOp REDUCE_OP>
__device__ __forceinline__ Value reduce_shared(const Value *values, int count) {
    const int lane = threadIdx.x % WARP_THREADS;
    return reduce_lanes<REDUCE_OP>(lane < count ? values[lane] : reduce_identity(REDUCE_OP).value,
                                   WARP_THREADS);
}

// A block may write to another's shared memory only once that one has started. No data is passed
// here, so the arrival is relaxed, which cooperative groups' barrier_arrive() is not.
__device__ inline void announce_start() {
#if __CUDA_ARCH__ >= 900
    if (gridDim.y > 1) __cluster_barrier_arrive_relaxed();
#endif
}
__device__ inline void wait_for_starts() {
#if __CUDA_ARCH__ >= 900
    if (gridDim.y > 1) __cluster_barrier_wait();
#endif
}

__device__ inline void wait_for_cluster() {
#if __CUDA_ARCH__ >= 900
    if (gridDim.y > 1) cooperative_groups::this_cluster().sync();
#endif
}

// Returns the address that a shared variable has in another block of the cluster.
__device__ inline Value *in_block([[maybe_unused]] int block, Value *own) {
#if __CUDA_ARCH__ >= 900
    if (gridDim.y > 1) return cooperative_groups::this_cluster().map_shared_rank(own, block);
#endif
    return own;
}

// These two pass round a value that is the same throughout each warp, or each block. The array is
// whole after the next barrier. A kernel numbers its exchanges, so that each has memory of its own.
template <int EXCHANGE>
__device__ __forceinline__ const Value *share_in_block(Value x) {
    __shared__ Value of_warps[MOST_GROUP_THREADS / WARP_THREADS];
    if (threadIdx.x % WARP_THREADS == 0) of_warps[threadIdx.x / WARP_THREADS] = x;
    return of_warps;
}

template <int EXCHANGE>
__device__ __forceinline__ const Value *share_in_cluster(Value x) {
    __shared__ Value of_blocks[MOST_CLUSTER_BLOCKS];
    if (threadIdx.x < gridDim.y) *in_block(threadIdx.x, &of_blocks[blockIdx.y]) = x;
    return of_blocks;
}

// Given each warp's result in all its threads, returns the whole group's.
template <ReduceOp REDUCE_OP, int EXCHANGE>
__device__ __forceinline__ Value reduce_warps(Value x) {
    if (blockDim.x <= WARP_THREADS) return x;
    const Value *of_warps = share_in_block<EXCHANGE>(x);
    __syncthreads();
    x = reduce_shared<REDUCE_OP>(of_warps, blockDim.x / WARP_THREADS);
    if (gridDim.y == 1) return x;
    const Value *of_blocks = share_in_cluster<EXCHANGE>(x);
    wait_for_cluster();
    return reduce_shared<REDUCE_OP>(of_blocks, gridDim.y);
}

template <ReduceOp REDUCE_OP, int EXCHANGE>
__device__ __forceinline__ Value reduce_group(Value x) {
    return reduce_warps<REDUCE_OP, EXCHANGE>(reduce_lanes<REDUCE_OP>(x, blockDim.x));
}

// Shapes a block for one group of that many threads, or for several groups if a warp is enough.
inline dim3 block_for_group(int64_t threads) {
    constexpr int SMALL_BLOCK = 128;
    const int lanes = power_of_two_within(threads, WARP_THREADS);
    return threads > WARP_THREADS ? dim3(unsigned(round_up(threads, WARP_THREADS)))
                                  : dim3(lanes, SMALL_BLOCK / lanes);
}

template <typename Job>
tn_status launch_groups(const Launch *launch, void (*kernel)(Job), int64_t blocks,
                        int cluster_blocks, dim3 block, const Job &job, size_t shared_bytes = 0) {
    if (cluster_blocks == 1 || blocks > INT32_MAX)
        return launch_kernel(launch, kernel, blocks, 1, block, job, shared_bytes);
    cudaLaunchAttribute cluster = {};
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {1, unsigned(cluster_blocks), 1};
    return launch_with(launch, cluster, kernel, dim3(unsigned(blocks), unsigned(cluster_blocks)),
                       block, job, shared_bytes);
}

} // namespace
