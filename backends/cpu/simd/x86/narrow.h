/* simd/narrow.h for AVX2 and AVX-512. That file says what each operation does. */
#pragma once

#include "backends/cpu/simd/extensions.h"
#include "backends/cpu/simd/vector.h"

#if VECTOR_HAS_HALVES && !defined(VALUE_INT64)
#if defined(__AVX512F__) && defined(VALUE_FLOAT32)
SPECIALISED Vector vector_widen(tn_dtype dtype, const void *at) {
    if (dtype == TN_INT8) return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(at)));
    if (dtype == TN_FLOAT16) return _mm512_cvtph_ps(_mm256_loadu_si256(at));
    return (Vector)_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256(at)), 16);
}
#elif defined(__AVX512F__) || defined(VALUE_FLOAT32)
SPECIALISED __m256 widen_vec8(tn_dtype dtype, const void *at) {
    if (dtype == TN_INT8) return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(at)));
    if (dtype == TN_FLOAT16) return _mm256_cvtph_ps(_mm_loadu_si128(at));
    return (__m256)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(at)), 16);
}

SPECIALISED Vector vector_widen(tn_dtype dtype, const void *at) {
#ifdef VALUE_FLOAT32
    return widen_vec8(dtype, at);
#else
    if (dtype == TN_INT8) return _mm512_cvtepi64_pd(_mm512_cvtepi8_epi64(_mm_loadl_epi64(at)));
    return _mm512_cvtps_pd(widen_vec8(dtype, at));
#endif
}
#else
SPECIALISED Vector vector_widen(tn_dtype dtype, const void *at) {
    if (dtype == TN_INT8) {
        int32_t bytes;
        memcpy(&bytes, at, sizeof bytes);
        return _mm256_cvtepi32_pd(_mm_cvtepi8_epi32(_mm_cvtsi32_si128(bytes)));
    }
    const __m128i halves = _mm_loadl_epi64(at);
    return _mm256_cvtps_pd(dtype == TN_FLOAT16
                               ? _mm_cvtph_ps(halves)
                               : (__m128)_mm_unpacklo_epi16(_mm_setzero_si128(), halves));
}
#endif
#endif

#if VECTOR_HAS_PAIRS && defined(VALUE_FLOAT32)
/* The intrinsic would need the whole build of the kernels to assume AVX512_BF16. */
SPECIALISED Vector pairs_multiply_add(VectorBits a, VectorBits b, Vector c) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
}

SPECIALISED VectorBits pairs_load(tn_dtype dtype, const void *at, int64_t count) {
    const __mmask32 present = (__mmask32)first_bytes(count);
    if (dtype == TN_BFLOAT16) return (VectorBits)_mm512_maskz_loadu_epi16(present, at);
    /* An int8 has at most eight significant bits, so its float's upper half is all of it. */
    const __m512i shorts = _mm512_cvtepi8_epi16(_mm256_maskz_loadu_epi8(present, at));
    const __m512 firsts = _mm512_cvtepi32_ps(_mm512_srai_epi32(_mm512_slli_epi32(shorts, 16), 16)),
                 seconds = _mm512_cvtepi32_ps(_mm512_srai_epi32(shorts, 16));
    return (VectorBits)firsts >> 16 | (VectorBits)seconds;
}

SPECIALISED VectorBits pairs_least_nonzero(VectorBits least, VectorBits x) {
    return (VectorBits)_mm512_min_epu16(
        (__m512i)least, _mm512_sub_epi16((__m512i)(x & 0x7fff7fff), _mm512_set1_epi16(1)));
}

SPECIALISED VectorBits shorts_from_int8(const void *at) {
    return (VectorBits)_mm512_cvtepi8_epi16(_mm256_loadu_si256(at));
}

SPECIALISED Mask shorts_multiply_add(VectorBits a, VectorBits b, Mask c) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
}
#endif
