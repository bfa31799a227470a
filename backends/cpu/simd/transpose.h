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
