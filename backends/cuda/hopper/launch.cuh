// Launches of Hopper's kernels, which may form clusters and start before the kernel ahead ends.
#pragma once

#include "backends/cuda/common/grid.cuh"
#include "runtime/driver.h"

#include <atomic>

namespace hopper {

struct Grid {
    dim3 blocks;
    int threads, shared_bytes;
    int cluster = 1;                      // blocks along x
    int most_shared_bytes = shared_bytes; // of all the kernel's launches
};

// The kernel must call wait_for_turn before it touches global memory.
template <auto KERNEL, typename Job>
tn_status launch_grid(const Launch *launch, const Grid &grid, const Job &job) {
    static std::atomic<bool> has_room[MAX_GPUS];
    if (!has_room[launch->device_index]) {
        TRY(allow_shared_bytes(KERNEL, grid.most_shared_bytes));
        has_room[launch->device_index] = true;
    }
    cudaLaunchAttribute attributes[2] = {};
    attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[0].val.programmaticStreamSerializationAllowed = can_launch_early(launch);
    attributes[1].id = cudaLaunchAttributeClusterDimension;
    attributes[1].val.clusterDim = {unsigned(grid.cluster), 1, 1};
    const cudaLaunchConfig_t shape = {grid.blocks,
                                      dim3(grid.threads),
                                      size_t(grid.shared_bytes),
                                      cudaStream_t(launch->stream),
                                      attributes,
                                      grid.cluster > 1 ? 2U : 1U};
    return cuda_status(cudaLaunchKernelEx(&shape, KERNEL, job), "launch a kernel");
}

} // namespace hopper
