// The tensor core's instruction for one warp, and the asynchronous copies that feed it, from sm_80
// on. The layouts are those of the PTX ISA's chapter on warp-level matrix instructions.
#pragma once

#include <cstdint>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <type_traits>

// sums[0:4] += a * b, where a is 16 x 16 and b is 16 x 8.
template <typename Element>
__device__ void mma_sync(float *sums, const uint32_t *a, const uint32_t *b) {
    if constexpr (std::is_same_v<Element, half>)
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, "
            "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    else
        asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, "
            "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// Fills 16 bytes of shared memory: so many from global memory, and then zeros.
__device__ inline void copy_async(void *to, const void *from, uint32_t bytes = 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                     uint32_t(__cvta_generic_to_shared(to))),
                 "l"(from), "r"(bytes)
                 : "memory");
}

// Copies 16 bytes, and has the L2 cache fetch all the 256 around them, which DRAM is quicker at.
__device__ inline void copy_async_in_wide_row(void *to, const void *from) {
    asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16;" ::"r"(
                     uint32_t(__cvta_generic_to_shared(to))),
                 "l"(from)
                 : "memory");
}

// Makes a group of this thread's copies since the last group.
__device__ inline void commit_copies() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for all but this thread's last PENDING groups.
template <int PENDING>
__device__ void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}
