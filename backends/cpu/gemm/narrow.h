/* The GEMM's kernels for 16-bit and int8 weights, as rows for the registry. Each list is empty in
 * the builds that lack the instructions. */
#pragma once

#include "backends/cpu/builds.h"
#include "backends/cpu/simd/extensions.h"
#include "backends/cpu/streaming.h"
#include "ops/gemm/problem.h"

DECLARE_BUILDS(cpu_gemv_narrow);
Kernel cpu_gemm_bfloat16;
KernelPredicate multiplies_in_pairs, gains_by_pairs;

static inline bool is_narrow_gemv(const Launch *launch, const void *problem) {
    (void)launch;
    const Gemm *gemm = problem;
    return gemm->batch == 1 && gemm->m == 1 && gemm->k >= CACHE_LINE && gemm->b.row_stride == 1 &&
           (is_16_bit_float(gemm->b.dtype) || gemm->b.dtype == TN_INT8);
}

// clang-format off
#if VECTOR_HAS_HALVES
#define NARROW_GEMV_KERNELS \
    {{"gemv_narrow", "one row times a 16-bit or int8 weight, as in decoding"}, \
     .run = {IN_FLOATS(cpu_gemv_narrow)}, .supports = is_narrow_gemv},
#else
#define NARROW_GEMV_KERNELS
#endif

#if VECTOR_HAS_PAIRS
#define BFLOAT16_GEMM_KERNELS \
    {{"gemm_bfloat16", "bfloat16 rows of even length times bfloat16 or int8, with AVX512_BF16"}, \
     .run = {.float32 = cpu_gemm_bfloat16}, .supports = multiplies_in_pairs, \
     .is_default = gains_by_pairs},
#else
#define BFLOAT16_GEMM_KERNELS
#endif
// clang-format on
