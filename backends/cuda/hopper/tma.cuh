// The tensor memory accelerator (TMA), which copies boxes between tensors and shared memory.
//
// One thread asks for a copy. Coordinates count elements, from the dense dim outwards, and may lie
// outside the tensor: a load reads zeros there, and still counts their bytes, and a store skips it.
// A map reaches a kernel inside a __grid_constant__ parameter.
#pragma once

#include "backends/cuda/hopper/swizzle.cuh"
#include "runtime/dtype.h"

#include <cuda.h>
#include <initializer_list>

namespace hopper {

constexpr int TMA_ALIGNMENT = 16; // of a tensor's address and strides, in bytes

struct MapDim {
    int64_t size, stride; // in elements; the first dim's stride is 1
    int box;              // at most 256, and in the first dim at most SWIZZLE_BYTES of elements
};

// Describes a tensor of 2 to 5 dims, whose boxes are swizzled panels. With `rounds_to_tf32`, a load
// rounds float32 elements to the nearest TF32. `promotion` is how much the L2 cache fetches at
// once.
tn_status make_tensor_map(CUtensorMap *map, const void *data, tn_dtype dtype,
                          std::initializer_list<MapDim> dims, bool rounds_to_tf32 = false,
                          CUtensorMapL2promotion promotion = CU_TENSOR_MAP_L2_PROMOTION_L2_256B);

__device__ inline void prefetch_map(const CUtensorMap &map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// What the L2 cache does with the lines of a load. These are createpolicy's encodings.
enum class Eviction : uint64_t {
    NORMAL = 0x1000000000000000,
    FIRST = 0x12F0000000000000,
    LAST = 0x14F0000000000000,
};

// Loads a box of a tensor of three dims, and reports its bytes to the barrier.
__device__ inline void load_box(void *to, const CUtensorMap &map, Mbarrier &barrier, int x, int y,
                                int z, Eviction eviction = Eviction::NORMAL) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".L2::cache_hint [%0], [%1, {%3, %4, %5}], [%2], %6;" ::"r"(shared_address(to)),
                 "l"(&map), "r"(shared_address(&barrier)), "r"(x), "r"(y), "r"(z),
                 "l"(uint64_t(eviction))
                 : "memory");
}

// The same for four dims.
__device__ inline void load_box(void *to, const CUtensorMap &map, Mbarrier &barrier, int x, int y,
                                int z, int w, Eviction eviction = Eviction::NORMAL) {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".L2::cache_hint [%0], [%1, {%3, %4, %5, %6}], [%2], %7;" ::"r"(shared_address(to)),
        "l"(&map), "r"(shared_address(&barrier)), "r"(x), "r"(y), "r"(z), "r"(w),
        "l"(uint64_t(eviction))
        : "memory");
}

// Loads a box to the same place in each of the cluster's blocks whose rank is a bit of `ranks`, and
// reports to the same barrier in each.
__device__ inline void multicast_box(void *to, const CUtensorMap &map, Mbarrier &barrier,
                                     uint16_t ranks, int x, int y, int z) {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%0], [%1, {%3, %4, %5}], [%2], %6;" ::"r"(shared_address(to)),
        "l"(&map), "r"(shared_address(&barrier)), "r"(x), "r"(y), "r"(z), "h"(ranks)
        : "memory");
}

__device__ inline void store_box(const CUtensorMap &map, const void *from, int x, int y, int z) {
    asm volatile(
        "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%2, %3, %4}], [%1];" ::"l"(
            &map),
        "r"(shared_address(from)), "r"(x), "r"(y), "r"(z)
        : "memory");
}

__device__ inline void store_box(const CUtensorMap &map, const void *from, int x, int y, int z,
                                 int w) {
    asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group"
                 " [%0, {%2, %3, %4, %5}], [%1];" ::"l"(&map),
                 "r"(shared_address(from)), "r"(x), "r"(y), "r"(z), "r"(w)
                 : "memory");
}

// Makes a group of this thread's stores since the last group.
__device__ inline void commit_stores() {
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Waits until all but this thread's last PENDING groups have read their shared memory, which may
// then be written again, or given up by exiting.
template <int PENDING>
__device__ void wait_for_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

} // namespace hopper
