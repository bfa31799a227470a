/* simd/processor.h for x86-64. The instruction set called scalar is SSE2. */
#pragma once

#include <stdbool.h>
#include <xmmintrin.h>

#if TENON_ISA_COUNT == 1
#define FOR_EACH_HOST_ISA(X) X(scalar)
#elif TENON_ISA_COUNT == 2
#define FOR_EACH_HOST_ISA(X) X(scalar) X(avx2)
#else
#define FOR_EACH_HOST_ISA(X) X(scalar) X(avx2) X(avx512)
#endif
#define BASELINE_BUILD(kernel, type) kernel##_scalar_##type

enum { SHORTEST_VECTOR = 16 };

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64, VECTOR_REGISTERS = 32 };
#define VECTOR_SCALES 1
#define NARROWER_ISA avx2
#elif defined(__AVX2__)
enum { VECTOR_BYTES = 32, VECTOR_REGISTERS = 16 };
#define VECTOR_SCALES 0
#else
enum { VECTOR_BYTES = 16, VECTOR_REGISTERS = 16 };
#define VECTOR_SCALES 0
#endif

#ifdef __FMA__
#define VECTOR_FUSES 1
#else
#define VECTOR_FUSES 0
#endif

#if defined(__AVX2__) && defined(__F16C__)
#define VECTOR_HAS_HALVES 1
#else
#define VECTOR_HAS_HALVES 0
#endif

#ifdef __AVX2__
#define VECTOR_MASKS_LOADS 1
#else
#define VECTOR_MASKS_LOADS 0
#endif

static inline void fence_streaming_stores(void) {
    _mm_sfence();
}

/* Zen 3 is of the same family, but lacks AVX-512. */
static inline bool is_zen4(void) {
    return __builtin_cpu_is("amdfam19h") && __builtin_cpu_supports("avx512f");
}

/* On Zen 4, prefetching further ahead than the hardware does costs a quarter of the bandwidth. */
static inline bool hardware_prefetch_keeps_up(void) {
    return is_zen4();
}

static inline bool narrower_isa_widens_faster(void) {
    return is_zen4();
}
