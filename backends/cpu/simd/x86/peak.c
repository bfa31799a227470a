/* simd/peak.h for x86-64. */
#include "backends/cpu/simd/peak.h"

#include <immintrin.h>
#include <string.h>

/* Each loop keeps PEAK_CHAINS independent multiply-adds going. The empty asm stops the compiler
 * from merging or dropping them. */
static void *spin_scalar(void *rounds) {
    __m128d chains[PEAK_CHAINS] = {{0}};
    for (int left = *(const int *)rounds; left > 0; left--) {
#pragma GCC unroll 12
        for (int i = 0; i < PEAK_CHAINS; i++) {
            chains[i] = _mm_add_pd(_mm_mul_pd(chains[i], _mm_set1_pd(0.3)), _mm_set1_pd(0.3));
            __asm__ volatile("" : "+x"(chains[i]));
        }
    }
    return NULL;
}

__attribute__((target("avx2,fma"))) static void *spin_avx2(void *rounds) {
    __m256d chains[PEAK_CHAINS] = {{0}};
    for (int left = *(const int *)rounds; left > 0; left--) {
#pragma GCC unroll 12
        for (int i = 0; i < PEAK_CHAINS; i++) {
            chains[i] = _mm256_fmadd_pd(chains[i], _mm256_set1_pd(0.3), _mm256_set1_pd(0.3));
            __asm__ volatile("" : "+x"(chains[i]));
        }
    }
    return NULL;
}

__attribute__((target("avx512f"))) static void *spin_avx512(void *rounds) {
    __m512d chains[PEAK_CHAINS] = {{0}};
    for (int left = *(const int *)rounds; left > 0; left--) {
#pragma GCC unroll 12
        for (int i = 0; i < PEAK_CHAINS; i++) {
            chains[i] = _mm512_fmadd_pd(chains[i], _mm512_set1_pd(0.3), _mm512_set1_pd(0.3));
            __asm__ volatile("" : "+v"(chains[i]));
        }
    }
    return NULL;
}

PeakLoop peak_loop(const char *isa) {
    if (strcmp(isa, "avx512") == 0) return (PeakLoop){spin_avx512, sizeof(__m512d)};
    if (strcmp(isa, "avx2") == 0) return (PeakLoop){spin_avx2, sizeof(__m256d)};
    return (PeakLoop){spin_scalar, sizeof(__m128d)};
}
