/* Transposing small squares of elements, of any size, in registers. */
#pragma once

#include "backends/cpu/simd/vector.h"

enum { SQUARE_BYTES = SEGMENT_BYTES };

/* The square's rows start `offset` bytes into the rows of `from`. A square of n by n elements takes
 * log n perfect shuffles. */
SPECIALISED void transpose_square(int64_t size, char *to, int64_t to_stride,
                                  const char *const *from, int64_t offset) {
    const int64_t side = SQUARE_BYTES / size;
    Segment rows[SQUARE_BYTES], shuffled[SQUARE_BYTES];
    for (int64_t i = 0; i < side; i++)
        rows[i] = *(const UnalignedSegment *)(from[i] + offset);
#pragma GCC unroll 4
    for (int64_t round = 1; round < side; round *= 2) {
#pragma GCC unroll 16
        for (int64_t i = 0; i < side; i++)
            shuffled[i] = segment_interleave(size, i % 2, rows[i / 2], rows[i / 2 + side / 2]);
        for (int64_t i = 0; i < side; i++)
            rows[i] = shuffled[i];
    }
    for (int64_t i = 0; i < side; i++)
        *(UnalignedSegment *)(to + i * to_stride) = rows[i];
}

#ifndef VALUE_FLOAT80
/* Transposes a square of whole vectors. Each round swaps the off-diagonal blocks of one size. */
SPECIALISED void transpose_vectors(Vector rows[VECTOR_LANES]) {
#pragma GCC unroll 4
    for (int size = VECTOR_LANES / 2; size > 0; size /= 2) {
        const Mask lanes = lane_indices(), is_right = (lanes & size) != 0,
                   upper = lanes + (is_right & (VECTOR_LANES - size));
#pragma GCC unroll 16
        for (int i = 0; i < VECTOR_LANES; i++) {
            if (i & size) continue;
            const Vector a = rows[i], b = rows[i + size];
            rows[i] = vector_shuffle(a, b, upper);
            rows[i + size] = vector_shuffle(a, b, upper + size);
        }
    }
}
#endif
