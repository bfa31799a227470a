/* simd/vector.h for SSE2, AVX2 and AVX-512. That file says what each operation does. */
#pragma once

#include "backends/cpu/simd/generic.h"

#ifdef __AVX2__
#include <immintrin.h>
#else
#include <emmintrin.h> /* far quicker to compile */
#endif

/* WIDE(max_ps) is the intrinsic of this vector length, and TYPED(max) that of the Value too. */
#if defined(__AVX512F__)
#define WIDE(name) _mm512_##name
#elif defined(__AVX2__)
#define WIDE(name) _mm256_##name
#else
#define WIDE(name) _mm_##name
#endif

#ifdef VALUE_FLOAT32
#define TYPED(name) WIDE(name##_ps)
#else
#define TYPED(name) WIDE(name##_pd)
#endif

#if defined(__AVX512F__) && defined(VALUE_FLOAT32)
#define SLEEF(name) Sleef_##name##f16_u10avx512f
#elif defined(__AVX512F__)
#define SLEEF(name) Sleef_##name##d8_u10avx512f
#elif defined(__AVX2__) && defined(VALUE_FLOAT32)
#define SLEEF(name) Sleef_##name##f8_u10avx2
#elif defined(__AVX2__)
#define SLEEF(name) Sleef_##name##d4_u10avx2
#elif defined(VALUE_FLOAT32)
#define SLEEF(name) Sleef_##name##f4_u10sse2
#else
#define SLEEF(name) Sleef_##name##d2_u10sse2
#endif

SPECIALISED Segment segment_interleave(int64_t size, bool upper, Segment a, Segment b) {
    switch (size) {
    case 8: return upper ? _mm_unpackhi_epi64(a, b) : _mm_unpacklo_epi64(a, b);
    case 4: return upper ? _mm_unpackhi_epi32(a, b) : _mm_unpacklo_epi32(a, b);
    case 2: return upper ? _mm_unpackhi_epi16(a, b) : _mm_unpacklo_epi16(a, b);
    default: return upper ? _mm_unpackhi_epi8(a, b) : _mm_unpacklo_epi8(a, b);
    }
}

#ifndef VALUE_FLOAT80
/* Some instructions exist only for floating-point lanes, so int64 lanes pass as doubles. */
#ifdef VALUE_FLOAT32
typedef float FloatingLane;
#else
typedef double FloatingLane;
#endif
typedef FloatingLane FloatingVector __attribute__((vector_size(VECTOR_BYTES)));

SPECIALISED Vector vector_multiply_add(Vector a, Vector b, Vector c) {
#if VECTOR_FUSES && !defined(VALUE_INT64)
    return TYPED(fmadd)(a, b, c);
#else
    return a * b + c;
#endif
}

SPECIALISED Vector vector_broadcast_element(const Value *values, int64_t index) {
    return vector_broadcast(values[index]);
}

SPECIALISED unsigned mask_bits(Mask mask) {
#if defined(__AVX512F__) && defined(VALUE_FLOAT32)
    return _mm512_movepi32_mask((__m512i)mask);
#elif defined(__AVX512F__)
    return _mm512_movepi64_mask((__m512i)mask);
#else
    return (unsigned)TYPED(movemask)((FloatingVector)mask);
#endif
}

SPECIALISED void vector_stream(void *at, Vector x) {
    TYPED(stream)(at, (FloatingVector)x);
}

SPECIALISED void narrow_stream(void *at, NarrowVector x) {
#ifdef __AVX512F__
    _mm256_stream_si256(at, x);
#else
    _mm_stream_si128(at, x);
#endif
}

#if defined(__AVX512F__)
SPECIALISED uint64_t first_bytes(int64_t count) {
    return (UINT64_C(1) << count) - 1;
}

SPECIALISED Vector vector_load_first(const void *at, int64_t count) {
    return (Vector)_mm512_maskz_loadu_epi8(first_bytes(count * (int64_t)sizeof(Value)), at);
}

SPECIALISED NarrowVector narrow_load_first(const void *at, int64_t count) {
    return _mm256_maskz_loadu_epi8((__mmask32)first_bytes(count * (int64_t)(sizeof(Value) / 2)),
                                   at);
}
#elif defined(__AVX2__)
SPECIALISED Vector vector_load_first(const void *at, int64_t count) {
    return (Vector)_mm256_maskload_epi32(at, (__m256i)first_lanes(count));
}

SPECIALISED NarrowVector narrow_load_first(const void *at, int64_t count) {
#ifdef VALUE_FLOAT32
    /* The mask covers pairs of 16-bit elements, so the last element is loaded on its own. */
    const __m128i lanes = _mm_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7),
                  last = _mm_set1_epi16((short)(count - 1));
    const __m128i pairs =
        _mm_maskload_epi32(at, _mm_cmplt_epi16(lanes, _mm_set1_epi16((short)count)));
    return _mm_blendv_epi8(pairs, _mm_set1_epi16(((const short *)at)[count - 1]),
                           _mm_cmpeq_epi16(lanes, last));
#else
    return _mm_maskload_epi32(
        at, _mm_cmplt_epi32(_mm_setr_epi32(0, 1, 2, 3), _mm_set1_epi32((int)count)));
#endif
}
#endif
#endif

#if defined(VALUE_FLOAT32) || defined(VALUE_FLOAT64)
SPECIALISED Vector vector_max_second_if_nan(Vector a, Vector b) {
    return TYPED(max)(a, b);
}

SPECIALISED Vector vector_min_second_if_nan(Vector a, Vector b) {
    return TYPED(min)(a, b);
}

SPECIALISED FloatVector floats_max_second_if_nan(FloatVector a, FloatVector b) {
    return WIDE(max_ps)(a, b);
}

SPECIALISED Vector vector_max_of_numbers(Vector a, Vector b) {
    return TYPED(max)(a, b);
}

#if VECTOR_SCALES
SPECIALISED Vector vector_scale(Vector x, Vector exponent) {
    return TYPED(scalef)(x, exponent);
}
#endif

#if VECTOR_HAS_HALVES
SPECIALISED void widen_float16_vec8(Value *values, const void *halves) {
    const __m256 floats = _mm256_cvtph_ps(_mm_loadu_si128(halves));
#ifdef VALUE_FLOAT32
    _mm256_storeu_ps(values, floats);
#else
    _mm256_storeu_pd(values, _mm256_cvtps_pd(_mm256_castps256_ps128(floats)));
    _mm256_storeu_pd(values + 4, _mm256_cvtps_pd(_mm256_extractf128_ps(floats, 1)));
#endif
}

SPECIALISED void narrow_to_float16_vec8(void *halves, const float *floats) {
    _mm_storeu_si128(halves, _mm256_cvtps_ph(_mm256_loadu_ps(floats), _MM_FROUND_TO_NEAREST_INT));
}
#endif
#endif

#if defined(VALUE_FLOAT32) && VECTOR_HAS_HALVES
SPECIALISED __m256 two_segments(const char *first, int64_t stride) {
    return _mm256_loadu2_m128((const void *)(first + stride), (const void *)first);
}

SPECIALISED Vector vector_of_segments(const char *first, int64_t stride) {
#ifdef __AVX512F__
    return _mm512_insertf32x8(_mm512_castps256_ps512(two_segments(first, stride)),
                              two_segments(first + 2 * stride, stride), 1);
#else
    return two_segments(first, stride);
#endif
}

SPECIALISED Vector vector_from_float16(NarrowVector halves) {
    return WIDE(cvtph_ps)(halves);
}

SPECIALISED NarrowVector vector_to_float16(Vector x) {
#ifdef __AVX512F__ /* without optimisation, GCC warns about the form that has no mask */
    return _mm512_maskz_cvtps_ph(UINT16_MAX, x, _MM_FROUND_TO_NEAREST_INT);
#else
    return _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#endif
}

SPECIALISED VectorBits bits_from_uint16(NarrowVector shorts) {
    return (VectorBits)WIDE(cvtepu16_epi32)(shorts);
}

SPECIALISED NarrowVector bits_to_uint16(VectorBits bits) {
#ifdef __AVX512F__
    return _mm512_cvtepi32_epi16((__m512i)bits);
#else
    return _mm_packus_epi32(_mm256_castsi256_si128((__m256i)bits),
                            _mm256_extracti128_si256((__m256i)bits, 1));
#endif
}
#endif

#ifdef VALUE_FLOAT64
typedef float NarrowFloatVector __attribute__((vector_size(NARROW_BYTES)));

SPECIALISED Vector vector_from_float32(NarrowVector floats) {
    return WIDE(cvtps_pd)((NarrowFloatVector)floats);
}

SPECIALISED NarrowVector vector_to_float32(Vector x) {
    return (NarrowVector)WIDE(cvtpd_ps)(x);
}

#if VECTOR_SCALES
SPECIALISED Vector vector_lookup16(const Value *table, VectorBits indices) {
    return _mm512_permutex2var_pd(vector_load(table), (__m512i)indices,
                                  vector_load(table + VECTOR_LANES));
}
#endif
#endif

#undef WIDE
#undef TYPED
