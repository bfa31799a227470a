/* A row of floats in fixed point, with nothing lost, so that integer instructions can multiply it
 * by int8 weights. Element i is (65536 high[i] + low[i]) * unit, plus a remainder if it is tiny.
 * A bfloat16 has none unless it is under 2^-22 of the largest. */
#pragma once

#include "backends/cpu/simd/vector.h"

#include <math.h>

enum { FIXED_BITS = 30, MOST_REMAINDERS = 64, ELEMENTS_PER_REMAINDER = 64 };

typedef struct Remainder {
    int64_t index;
    float value;
} Remainder;

typedef struct FixedPointRow {
    int16_t *high, *low;
    float unit;
    int64_t remainder_count;
    Remainder remainders[MOST_REMAINDERS];
} FixedPointRow;

/* Magnitudes are ordered as their bits are, with NaN above all. */
static inline float largest_magnitude(const float *x, int64_t count) {
    uint32_t largest = 0;
#pragma omp simd reduction(max : largest)
    for (int64_t i = 0; i < count; i++) {
        const uint32_t bits = bits_of_float(x[i]) & 0x7fffffff;
        largest = bits > largest ? bits : largest;
    }
    return float_of_bits(largest);
}

/* Fills `row`, whose digits the caller has allocated, from whole vectors of x. Returns false if x
 * is not finite, or so small or so spread out that floats serve it better. */
static inline bool to_fixed_point(FixedPointRow *row, const float *x, int64_t count) {
    const float largest = largest_magnitude(x, count);
    if (!isfinite(largest) || largest < 0x1p-90f) return false;
    const int64_t most = min_i64(MOST_REMAINDERS, count / ELEMENTS_PER_REMAINDER);
    const float unit = ldexpf(1, ilogbf(largest) + 1 - FIXED_BITS), inverse = 1 / unit;
    row->unit = unit;
    row->remainder_count = 0;
    for (int64_t i = 0; i < count; i += VECTOR_LANES) {
        const Vector values = vector_load(x + i);
        const Mask whole = __builtin_convertvector(values * inverse, Mask);
        const NarrowVector low = bits_to_uint16((VectorBits)whole & 0xffff),
                           high = bits_to_uint16((VectorBits)(whole + 0x8000) >> 16);
        memcpy(row->low + i, &low, sizeof low);
        memcpy(row->high + i, &high, sizeof high);
        const Vector rest = values - __builtin_convertvector(whole, Vector) * unit;
        for (unsigned lanes = mask_bits(rest != 0); lanes; lanes &= lanes - 1) {
            if (row->remainder_count == most) return false;
            const int lane = __builtin_ctz(lanes);
            row->remainders[row->remainder_count++] = (Remainder){i + lane, rest[lane]};
        }
    }
    return true;
}
