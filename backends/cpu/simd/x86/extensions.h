/* simd/extensions.h for x86-64. */
#pragma once

#include <stdbool.h>

#ifdef __AVX512F__
#define VECTOR_HAS_PAIRS 1
#else
#define VECTOR_HAS_PAIRS 0
#endif

static inline bool processor_multiplies_pairs(void) {
    return __builtin_cpu_supports("avx512bf16");
}

static inline bool processor_multiplies_shorts(void) {
    return __builtin_cpu_supports("avx512vnni");
}

/* Zen 4 and 5 issue vdpbf16ps at the rate of an FMA. No other maker's processor has been measured.
 */
static inline bool pairs_multiply_faster(void) {
    return __builtin_cpu_is("amd");
}
