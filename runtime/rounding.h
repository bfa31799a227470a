/* Conversions between number formats. GPUs have instructions for some; the rest is portable. */
#pragma once

#include "runtime/base.h"

#include <math.h>
#include <string.h>

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

FORMULA uint32_t bits_of_float(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

FORMULA float float_of_bits(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Shifts right by `count` bits, rounding to nearest, ties to even. */
FORMULA uint32_t shift_nearest_even(uint32_t bits, int count) {
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

FORMULA float widen_bfloat16(uint16_t bits) {
    return float_of_bits((uint32_t)bits << 16);
}

FORMULA uint16_t round_to_bfloat16(float x) {
    return (uint16_t)(x != x ? 0x7fc0 : shift_nearest_even(bits_of_float(x), 16));
}

FORMULA float widen_float16(uint16_t bits) {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(bits));
#else
    const uint32_t sign = (uint32_t)(bits & 0x8000) << 16;
    const uint32_t shifted = (uint32_t)(bits & 0x7fff) << 13;
    if ((bits & 0x7c00) == 0x7c00) return float_of_bits(sign | 0x7f800000 | shifted);
    /* Scaling corrects the exponent's bias, and normalises subnormals on the way. */
    return float_of_bits(sign | shifted) * 0x1p112F;
#endif
}

FORMULA uint16_t round_to_float16(float x) {
#ifdef __CUDA_ARCH__
    return __half_as_ushort(__float2half_rn(x));
#else
    const uint32_t sign = bits_of_float(x) >> 16 & 0x8000;
    const float magnitude = fabsf(x);
    if (x != x) return (uint16_t)(sign | 0x7e00);
    if (magnitude >= 0x1p16F) return (uint16_t)(sign | 0x7c00);
    /* Floats beside 0.5 lie 2^-24 apart, as subnormal halves do: the addition rounds for us. */
    if (magnitude < 0x1p-14F)
        return (uint16_t)(sign | (bits_of_float(magnitude + 0.5F) - bits_of_float(0.5F)));
    return (uint16_t)(sign | shift_nearest_even(bits_of_float(magnitude) - (112U << 23), 13));
#endif
}

/* Narrows to 13 fraction bits with a sticky last one. A float holds that exactly wherever a 16-bit
 * type is not zero, and rounding on from there is as good as rounding once. */
FORMULA float round_to_odd_float(double x) {
    const uint64_t dropped = (UINT64_C(1) << (52 - 13)) - 1;
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits = (bits | ((bits & dropped) + dropped)) & ~dropped;
    memcpy(&x, &bits, sizeof x);
    return (float)x;
}

FORMULA float truncate_to_tf32(float x) {
    return float_of_bits(bits_of_float(x) & 0xffffe000);
}

FORMULA float round_to_tf32(float x) {
    return float_of_bits(x != x ? 0x7fc00000 : shift_nearest_even(bits_of_float(x), 13) << 13);
}

/* C leaves these casts undefined out of range. Here they saturate, and NaN becomes 0. A float
 * widens exactly, so one function serves both. */
FORMULA int64_t truncate_to_int64(double x) {
    if (x >= 0x1p63) return INT64_MAX;  /* audit: deliberate */
    if (x <= -0x1p63) return INT64_MIN; /* audit: deliberate */
    return x != x ? 0 : (int64_t)x;     /* audit: deliberate */
}

FORMULA int32_t truncate_to_int32(double x) {
    return (int32_t)clamp_i64(truncate_to_int64(x), INT32_MIN, INT32_MAX);
}
