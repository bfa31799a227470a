/* The approximate instructions of an H100's special function unit, bit for bit.
 *
 * The unit cuts a function's reduced range into segments, and evaluates a quadratic in fixed point
 * on each. Nothing here branches, and nearly all is 32-bit arithmetic, so that loops over it
 * vectorise.
 */
#pragma once

#include "runtime/rounding.h"

/* Starts are in quarters of the result's last place; all else is in 2^-16 of it. */
typedef struct SpecialSegment {
    int32_t start, slope, curvature;
} SpecialSegment;

typedef struct SpecialTable {
    int32_t bias;
    SpecialSegment segments[128];
} SpecialTable;

/* 2^x on [0, 1) in 64 segments, 1/x on [1, 2) in 128, and 1/sqrt(x) on [1, 2) and [2, 4) in 64
 * each. The first counts floats up from 1, the others from 1/2. */
extern const SpecialTable special_exp2_table, special_reciprocal_table, special_rsqrt_table;
/* log2(x) on [1, 2), and a quarter turn of sin(x), in 64 segments each. Their last place is 2^-23,
 * and their starts are in eighths. */
extern const SpecialTable special_log2_table, special_sine_table;

/* The top 15 bits of the square of a 17-bit number, a little low: the squarer never forms the
 * partial products below them. */
FORMULA int32_t special_square(int32_t x) {
    int32_t square = (x >> 9) * (x >> 9) >> 1;
#pragma GCC unroll 7
    for (int bit = 2; bit < 9; bit++)
        square += x >> (18 - bit) & -(x >> bit & 1);
    return square;
}

/* `position` is a segment's index followed by an offset of `offset_bits` bits. */
FORMULA uint32_t special_interpolate(const SpecialTable *table, uint32_t position,
                                     int offset_bits) {
    const int32_t index = (int32_t)position >> offset_bits;
    const int32_t offset = (int32_t)position & ((1 << offset_bits) - 1);
    const int32_t slope = table->segments[index].slope;
    const int32_t square = special_square(offset << (17 - offset_bits));
    /* The whole sum would overflow, so its low eight bits are added first and dropped. */
    const int32_t low =
        slope * (offset & 0xff) + table->segments[index].curvature * square + table->bias;
    const int32_t high = slope * (offset >> 8) + (low >> 8);
    return (uint32_t)((table->segments[index].start + (high >> 6)) >> 2);
}

/* `position` is the parity of the exponent followed by 23 fraction bits. */
FORMULA uint32_t special_interpolate_rsqrt(uint32_t position) {
    const uint32_t interpolated = special_interpolate(&special_rsqrt_table, position, 17);
    /* The quadratic falls one short at 1, where the unit is exact. */
    return interpolated + (position == 0);
}

/* The first half of ex2: x with 23 fraction bits, within [-128, 128]. */
FORMULA int32_t special_exp2_argument(float x) {
    /* Comparing floats here would tempt the compiler into a branch. */
    const uint32_t magnitude = bits_of_float(fabsf(x)), limit = bits_of_float(128);
    const float limited = copysignf(float_of_bits(magnitude < limit ? magnitude : limit), x);
    const int32_t fixed = (int32_t)(limited * 0x1p23F);
    /* Unless the argument is whole, the unit negates it by ones' complement. */
    return fixed - ((fixed < 0) & ((fixed & 0x7fffff) != 0));
}

FORMULA float special_exp2_finish(int32_t argument) {
    const uint32_t exponent = bits_of_float(1) + ((uint32_t)argument & 0xff800000);
    const uint32_t fraction = special_interpolate(&special_exp2_table, argument & 0x7fffff, 17);
    return float_of_bits(argument < -126 * (1 << 23) ? 0 : exponent + fraction);
}

/* ex2.approx.ftz.f32, where x is not NaN. */
FORMULA float special_exp2(float x) {
    return special_exp2_finish(special_exp2_argument(x));
}

/* rcp.approx.ftz.f32, where x and the result are positive and normal. */
FORMULA float special_reciprocal(float x) {
    const uint32_t bits = bits_of_float(x);
    const uint32_t exponent = bits_of_float(0x1p126F) - (bits & 0x7f800000);
    return float_of_bits(exponent +
                         special_interpolate(&special_reciprocal_table, bits & 0x7fffff, 16));
}

/* rsqrt.approx.ftz.f32, where x is positive and normal. */
FORMULA float special_rsqrt(float x) {
    /* With an even bias, the exponent's last bit is its parity and the rest is its half. */
    const uint32_t bits = bits_of_float(x) + (1U << 23);
    const uint32_t exponent = bits_of_float(0x1p63F) - (bits >> 24 << 23);
    return float_of_bits(exponent + special_interpolate_rsqrt(bits & 0xffffff));
}

FORMULA float special_truncate(double sum) {
    uint64_t kept;
    memcpy(&kept, &sum, sizeof kept);
    kept = kept >> 29 << 29;
    memcpy(&sum, &kept, sizeof sum);
    return (float)sum; /* audit: deliberate */
}

/* lg2.approx.ftz.f32, where x is positive and normal. The unit adds the exponent in fixed point,
 * with 36 fraction bits. It negates by ones' complement, and truncates to a float. */
FORMULA float special_log2(float x) {
    const int32_t bits = (int32_t)bits_of_float(x), index = bits >> 17 & 63,
                  offset = bits & 0x1ffff;
    const SpecialSegment *segments = special_log2_table.segments;
    const int32_t low = segments[index].slope * (offset & 0xff) +
                        segments[index].curvature * special_square(offset) +
                        special_log2_table.bias;
    const int32_t middle = segments[index].slope * (offset >> 8), exponent = (bits >> 23) - 127;
    const int32_t last = (low >> 3) + (exponent < 0), start = segments[index].start;
    const double sum =
        exponent + start * 0x1p-26 + middle * 0x1p-31 + last * 0x1p-36; /* audit: deliberate */
    return x == 1 ? 0 : special_truncate(sum);
}

/* sin.approx.ftz.f32, at a position that counts 2^25 to the turn. The unit mirrors odd quadrants by
 * ones' complement. */
FORMULA float special_sine(uint32_t position) {
    const int32_t mirrored = (int32_t)(position & 1 << 23 ? ~position : position),
                  index = mirrored >> 17 & 63, offset = mirrored & 0x1ffff;
    const SpecialSegment *segments = special_sine_table.segments;
    const int32_t low = segments[index].slope * (offset & 0xff) +
                        segments[index].curvature * special_square(offset) +
                        special_sine_table.bias;
    const int32_t middle = segments[index].slope * (offset >> 8), start = segments[index].start;
    const double sum = start * 0x1p-26 + middle * 0x1p-31 + low * 0x1p-39; /* audit: deliberate */
    return position & 1 << 24 ? -special_truncate(sum) : special_truncate(sum);
}

/* The double instructions read and write only the high word, which has 20 fraction bits. They were
 * not measured alone, but through the functions that refine their results. */
FORMULA uint32_t special_high_word(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return (uint32_t)(bits >> 32);
}

FORMULA double special_of_high_word(uint32_t word) {
    const uint64_t bits = (uint64_t)word << 32;
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* rcp.approx.ftz.f64, where x and the result are positive and normal. */
FORMULA double special_reciprocal_double(double x) {
    const uint32_t word = special_high_word(x);
    const uint32_t exponent = special_high_word(0x1p1022) - (word & 0x7ff00000);
    const uint32_t fraction =
        special_interpolate(&special_reciprocal_table, (word & 0xfffff) << 3, 16);
    return special_of_high_word(exponent + (fraction >> 3));
}

/* rsqrt.approx.ftz.f64, where x is positive and normal. */
FORMULA double special_rsqrt_double(double x) {
    const uint32_t word = special_high_word(x) + (1U << 20);
    const uint32_t exponent = special_high_word(0x1p511) - (word >> 21 << 20);
    const uint32_t fraction = special_interpolate_rsqrt((word & 0x1fffff) << 3);
    return special_of_high_word(exponent + (fraction >> 3));
}
