// How Hopper's warps wait for each other, for the copy engine, and for other blocks of a cluster.
//
// Everything in this folder is compiled for sm_90a alone, and runs only where `is_hopper` holds.
// The instructions are those of the PTX ISA's chapter on parallel synchronisation.
#pragma once

#include <cstdint>

namespace hopper {

constexpr int WARPGROUP_THREADS = 128;

__device__ inline uint32_t shared_address(const void *pointer) {
    return uint32_t(__cvta_generic_to_shared(pointer));
}

// The shuffle tells the compiler that the whole warp agrees, so it can use uniform registers.
__device__ inline int warp_index() {
    return __shfl_sync(~0U, threadIdx.x / 32, 0);
}

__device__ inline int warpgroup_index() {
    return warp_index() / 4;
}

// True in one lane of a converged warp.
__device__ inline bool elect_one() {
    uint32_t is_elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
                 : "=r"(is_elected));
    return is_elected;
}

// An mbarrier, in shared memory. A phase ends when all its arrivals and expected bytes are in.
struct Mbarrier {
    uint64_t state;

    // One thread does this, and then publish_barriers, before the block or the cluster meets.
    __device__ void init(int arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)),
                     "r"(arrivals)
                     : "memory");
    }

    __device__ void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this))
                     : "memory");
    }

    // Arrives at the same barrier in the cluster's block of that rank.
    __device__ void arrive_in_block(uint32_t rank) {
        asm volatile(
            "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
            "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(shared_address(this)),
            "r"(rank)
            : "memory");
    }

    // Arrives, and makes the phase also wait for so many bytes from the copy engine.
    __device__ void arrive_expecting(uint32_t bytes) {
        asm volatile(
            "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
            "r"(bytes)
            : "memory");
    }

    // Phases alternate in parity, from 0. On a new barrier, parity 1 counts as ended.
    __device__ bool has_ended(uint32_t parity) {
        uint32_t has;
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                     "selp.u32 %0, 1, 0, p; }"
                     : "=r"(has)
                     : "r"(shared_address(this)), "r"(parity)
                     : "memory");
        return has;
    }

    // Compile with TENON_TRAP_ON_HANG to turn a deadlock into an error within about a second.
    __device__ void wait(uint32_t parity) {
#ifdef TENON_TRAP_ON_HANG
        for (const int64_t start = clock64(); !has_ended(parity);)
            if (clock64() - start > 2'000'000'000) __trap();
#else
        while (!has_ended(parity)) {
        }
#endif
    }
};

__device__ inline void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// A place in a ring of stages. A consumer waits for full[stage] with `parity`, and a producer for
// empty[stage] with `parity ^ 1`, which lets it through the first lap.
template <int STAGES>
struct RingPosition {
    int stage = 0;
    uint32_t parity = 0;

    __device__ void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }
};

// Named barriers, from 1 to 15, for a part of the block. Number 0 is __syncthreads.
__device__ inline void sync_named(int barrier, int threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

__device__ inline void arrive_named(int barrier, int threads) {
    asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// A block must not exit while another can still write to its shared memory.
__device__ inline void sync_cluster() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// A thread that wrote shared memory does this before the barrier after which wgmma or the copy
// engine reads it.
__device__ inline void fence_async_proxy() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// A whole warpgroup gives up registers, or takes those that another gave up. The kernel needs
// __launch_bounds__(threads, 1), and each role must be one branch of a single if.
template <int REGISTERS>
__device__ void shrink_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

template <int REGISTERS>
__device__ void grow_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

} // namespace hopper
