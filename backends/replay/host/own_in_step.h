/* own_exp and own_erf, with the same bits, for processors that fuse. Each takes several vectors in
 * step, since one alone would wait on its own chain of multiply-adds. */
#pragma once

#include "backends/cpu/vector_lanes.h"
#include "ops/elementary.h"

enum { IN_STEP = VECTOR_REGISTERS / 4, STEP = IN_STEP * VECTOR_LANES };

/* One step of Horner's rule. */
SPECIALISED void extend_series(int count, Vector *series, const Vector *x, Value coefficient) {
    for (int v = 0; v < count; v++)
        series[v] = vector_multiply_add(series[v], x[v], vector_broadcast(coefficient));
}

/* As split_exp: x becomes 1 + excess, and `rounded` the exponent plus ROUNDER. */
SPECIALISED void split_exp_in_step(int count, Vector *x, Vector *rounded) {
    Vector series[IN_STEP];
    for (int v = 0; v < count; v++) {
        rounded[v] = x[v] * (Value)M_LOG2E + ROUNDER;
        const Vector n = rounded[v] - ROUNDER;
        x[v] = vector_multiply_add(n, vector_broadcast(-LN2_HIGH), x[v]) + n * -LN2_LOW;
        series[v] = vector_broadcast(exp_coefficient(EXP_TERMS + 1));
    }
    UNROLLED
    for (int k = EXP_TERMS; k >= 2; k--)
        extend_series(count, series, x, exp_coefficient(k));
    for (int v = 0; v < count; v++)
        x[v] = 1 + vector_multiply_add(x[v] * x[v], series[v], x[v]);
}

/* The bits of ROUNDER, and of half of them, fall off the top. */
SPECIALISED Vector two_to_the_low_bits(VectorBits bits) {
    return (Vector)((bits + EXPONENT_BIAS) << FRACTION_BITS);
}

/* Only the second of two scalings rounds, so it is no matter how the exponent is halved. */
SPECIALISED Vector scale_by_rounded(Vector x, Vector rounded) {
#ifdef __AVX512F__
    return INTRINSIC(scalef)(x, rounded - ROUNDER);
#else
    const VectorBits whole = (VectorBits)rounded, half = whole >> 1;
    return x * two_to_the_low_bits(half) * two_to_the_low_bits(whole - half);
#endif
}

/* Of a NaN and a number, the minimum and maximum instructions give their second operand. */
SPECIALISED void own_exp_in_step(int count, Vector *x) {
    Vector rounded[IN_STEP];
    for (int v = 0; v < count; v++)
        x[v] = INTRINSIC(min)(vector_broadcast(EXP_LIMIT),
                              INTRINSIC(max)(vector_broadcast(-EXP_LIMIT), x[v]));
    split_exp_in_step(count, x, rounded);
    for (int v = 0; v < count; v++)
        x[v] = scale_by_rounded(x[v], rounded[v]);
}

SPECIALISED void scaled_erfc_in_step(int count, Vector *y, const Vector *x) {
    Vector t[IN_STEP];
    for (int v = 0; v < count; v++) {
        t[v] = (x[v] - 2) / (x[v] + 2);
        y[v] = vector_broadcast(erfc_coefficient(ERFC_TERMS - 1));
    }
    UNROLLED
    for (int k = ERFC_TERMS - 2; k >= 0; k--)
        extend_series(count, y, t, erfc_coefficient(k));
}

SPECIALISED void own_erf_in_step(int count, Vector *x) {
    const Mask sign = (Mask)vector_broadcast((Value)-0.0);
    Vector a[IN_STEP], powers[IN_STEP], near[IN_STEP], ratios[IN_STEP], rounded[IN_STEP];
    for (int v = 0; v < count; v++) {
        a[v] = INTRINSIC(min)(vector_broadcast(ERF_LIMIT), (Vector)((Mask)x[v] & ~sign));
        powers[v] = -a[v] * a[v];
        near[v] = vector_broadcast(erf_coefficient(ERF_TERMS - 1));
    }
    UNROLLED
    for (int k = ERF_TERMS - 2; k >= 0; k--)
        extend_series(count, near, powers, erf_coefficient(k));
    scaled_erfc_in_step(count, ratios, a);
    split_exp_in_step(count, powers, rounded);
    for (int v = 0; v < count; v++) {
        /* It is a normal number, so its exponent can be added to. A NaN lives on in the ratio. */
        const Vector bell =
            (Vector)((VectorBits)powers[v] + ((VectorBits)rounded[v] << FRACTION_BITS));
        const Vector size =
            vector_select(a[v] < 1, vector_multiply_add(a[v], near[v], a[v]),
                          vector_multiply_add(-bell, ratios[v], vector_broadcast(1)));
        x[v] = (Vector)((Mask)size | ((Mask)x[v] & sign));
    }
}
