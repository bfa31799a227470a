/* Transposing small squares of elements, of any size, in registers. */
#pragma once

#include "backends/cpu/variant.h"

#include <emmintrin.h>

enum { SQUARE_BYTES = sizeof(__m128i) };

SPECIALISED __m128i interleave(int64_t size, bool upper, __m128i a, __m128i b) {
    switch (size) {
    case 8: return upper ? _mm_unpackhi_epi64(a, b) : _mm_unpacklo_epi64(a, b);
    case 4: return upper ? _mm_unpackhi_epi32(a, b) : _mm_unpacklo_epi32(a, b);
    case 2: return upper ? _mm_unpackhi_epi16(a, b) : _mm_unpacklo_epi16(a, b);
    default: return upper ? _mm_unpackhi_epi8(a, b) : _mm_unpacklo_epi8(a, b);
    }
}

/* Its rows start `offset` bytes into those of `from`. A side of n takes log n perfect shuffles. */
SPECIALISED void transpose_square(int64_t size, char *to, int64_t to_stride,
                                  const char *const *from, int64_t offset) {
    const int64_t side = SQUARE_BYTES / size;
    __m128i rows[SQUARE_BYTES], shuffled[SQUARE_BYTES];
    for (int64_t i = 0; i < side; i++)
        rows[i] = _mm_loadu_si128((const void *)(from[i] + offset));
#pragma GCC unroll 4
    for (int64_t round = 1; round < side; round *= 2) {
#pragma GCC unroll 16
        for (int64_t i = 0; i < side; i++)
            shuffled[i] = interleave(size, i % 2, rows[i / 2], rows[i / 2 + side / 2]);
        for (int64_t i = 0; i < side; i++)
            rows[i] = shuffled[i];
    }
    for (int64_t i = 0; i < side; i++)
        _mm_storeu_si128((void *)(to + i * to_stride), rows[i]);
}
