// Loading a tensor core's operands from shared memory.
#pragma once

#include <cstdint>
#include <cuda_bf16.h>
#include <mma.h>
#include <type_traits>

namespace {

namespace wmma = nvcuda::wmma;

template <typename Fragment, typename Element>
__device__ void load_from_shared(Fragment &fragment, const Element *elements, unsigned pitch) {
    wmma::load_matrix_sync(fragment, elements, pitch);
}

#if __CUDA_ARCH__ >= 800
// For bfloat16 nvcc forgets that the memory is shared, and loads a word at a time where one
// instruction would do. So these name the instruction.
#define LOAD(operand_and_layout)                                                                   \
    asm volatile("wmma.load." operand_and_layout ".sync.aligned.m16n16k16.shared.bf16 "            \
                 "{%0, %1, %2, %3}, [%4], %5;"                                                     \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])                  \
                 : "l"(__cvta_generic_to_shared(elements)), "r"(pitch)                             \
                 : "memory")

template <typename Use, typename Layout>
__device__ void load_from_shared(wmma::fragment<Use, 16, 16, 16, nv_bfloat16, Layout> &fragment,
                                 const nv_bfloat16 *elements, unsigned pitch) {
    constexpr bool IS_A = std::is_same_v<Use, wmma::matrix_a>,
                   BY_ROWS = std::is_same_v<Layout, wmma::row_major>;
    auto *words = reinterpret_cast<uint32_t *>(fragment.x);
    if constexpr (IS_A && BY_ROWS) LOAD("a.row");
    if constexpr (IS_A && !BY_ROWS) LOAD("a.col");
    if constexpr (!IS_A && BY_ROWS) LOAD("b.row");
    if constexpr (!IS_A && !BY_ROWS) LOAD("b.col");
}
#undef LOAD
#endif

} // namespace
