/* The two 8-bit formats of Micikevicius et al. (arXiv:2209.05433). The formulas have no branches,
 * so that loops over them vectorise. */
#pragma once

#include "runtime/dtype.h"
#include "runtime/rounding.h"

enum { FLOAT8_SIGN = 0x80, FLOAT8_NAN = 0x7f, E5M2_INFINITY = 0x7c };

typedef struct Float8Format {
    int mantissa_bits;
    uint32_t bias;
    uint32_t overflow; /* the first code that is not finite; e4m3fn has no infinity */
} Float8Format;

FORMULA Float8Format float8_format(tn_dtype dtype) {
    const Float8Format e4m3fn = {3, 7, FLOAT8_NAN}, e5m2 = {2, 15, E5M2_INFINITY};
    return dtype == TN_FLOAT8_E4M3FN ? e4m3fn : e5m2;
}

/* The smallest subnormal, times 2^scale. */
FORMULA float float8_step(Float8Format format, uint32_t scale) {
    return float_of_bits((128 - format.bias - (uint32_t)format.mantissa_bits + scale) << 23);
}

FORMULA float widen_float8(tn_dtype dtype, uint8_t bits) {
    const Float8Format format = float8_format(dtype);
    const uint32_t code = bits & (FLOAT8_SIGN - 1U), sign = (bits - code) << 24;
    const uint32_t shifted = code << (23 - format.mantissa_bits);
    const uint32_t subnormal = bits_of_float((float)(int32_t)code * float8_step(format, 0)),
                   normal = shifted + ((127 - format.bias) << 23),
                   special = shifted | (code == E5M2_INFINITY ? 0x7f800000 : 0x7fc00000);
    const uint32_t finite = code >> format.mantissa_bits ? normal : subnormal;
    return float_of_bits(sign | (code >= format.overflow ? special : finite));
}

/* GCC 12 does not vectorise a chain of ?: whose result is narrowed to a byte. */
FORMULA uint32_t choose_bits(bool condition, uint32_t if_true, uint32_t if_false) {
    return if_false ^ ((if_true ^ if_false) & (0U - condition));
}

/* To nearest, ties to even. Nothing saturates, as in PyTorch's headeronly/util/Float8_e4m3fn.h. */
FORMULA uint8_t round_to_float8(tn_dtype dtype, float x) {
    const Float8Format format = float8_format(dtype);
    const uint32_t magnitude = bits_of_float(fabsf(x)), sign = bits_of_float(x) >> 24 & FLOAT8_SIGN;
    /* Floats beside the anchor lie as far apart as the subnormals do: the addition rounds. */
    const float anchor = float8_step(format, 23);
    const uint32_t subnormal = bits_of_float(fabsf(x) + anchor) - bits_of_float(anchor),
                   normal = shift_nearest_even(magnitude - ((127 - format.bias) << 23),
                                               23 - format.mantissa_bits);
    const uint32_t rounded = choose_bits(magnitude < (128 - format.bias) << 23, subnormal, normal),
                   code = choose_bits(rounded < format.overflow, rounded, format.overflow);
    return (uint8_t)(sign | choose_bits(magnitude > 0x7f800000, FLOAT8_NAN, code));
}

FORMULA uint8_t with_canonical_float8_nan(tn_dtype dtype, uint8_t bits) {
    const int lowest_nan = dtype == TN_FLOAT8_E4M3FN ? FLOAT8_NAN : E5M2_INFINITY + 1;
    return (bits & (FLOAT8_SIGN - 1)) >= lowest_nan ? (uint8_t)FLOAT8_NAN : bits;
}
