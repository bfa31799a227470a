#include "backends/cuda/common/clusters.cuh"

#include "backends/cuda/common/grid.cuh"
#include "runtime/driver.h"

#include <atomic>

namespace {

// Never launched. It stands for any kernel whose blocks take a whole SM each.
__global__ void occupy_sm(int) {}

tn_status ask_device(int *blocks, int device) {
    int capability, shared_bytes, possible = 1;
    TRY(capability_built_for(&capability, occupy_sm));
    if (capability >= 90) {
        TRY(cuda_status(
            cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
            "describe the GPU"));
        TRY(allow_shared_bytes(occupy_sm, shared_bytes));
        const cudaLaunchConfig_t shape = {
            MOST_CLUSTER_BLOCKS, MOST_GROUP_THREADS, size_t(shared_bytes), nullptr, nullptr, 0};
        TRY(cuda_status(cudaOccupancyMaxPotentialClusterSize(&possible, occupy_sm, &shape),
                        "size a cluster"));
    }
    *blocks = power_of_two_within(possible / 2 + 1, MOST_CLUSTER_BLOCKS);
    return TN_OK;
}

} // namespace

int largest_cluster() {
    static std::atomic<int> known[MAX_GPUS];
    int device, blocks;
    if (cuda_status(cudaGetDevice(&device), "find the current GPU") != TN_OK) return 1;
    if (known[device] == 0 && ask_device(&blocks, device) == TN_OK) known[device] = blocks;
    return int(max_i64(known[device], 1));
}
