/* The native kernels' inline exp. fit_polynomials.py made its coefficients. It takes several
 * vectors at once, since one alone would wait on its own chain of multiply-adds. */
#pragma once

#include "backends/cpu/simd/vector.h"
#include "functions/support/float_bits.h"

enum { IN_STEP = 8 };

#ifdef VALUE_FLOAT32
static const Value EXP_UNDERFLOW = -105, SHORT_LN2 = 0x1.62e4p-1F, LN2_REST = 0x1.7f7d1cp-20F;
static const Value EXP_POLYNOMIAL[] = {
    0.0013933641F, 0.00836914849F, 0.041666465F, 0.166665053F, 0.500000001F, 1.00000001F, 1};
#else
static const Value EXP_UNDERFLOW = -746, SHORT_LN2 = 0x1.62e42feep-1,
                   LN2_REST = 0x1.a39ef35793c76p-33;
static const Value EXP_POLYNOMIAL[] = {2.5105206373957011e-08,
                                       2.7626357241447223e-07,
                                       2.7557255425746435e-06,
                                       2.4801504346997686e-05,
                                       0.00019841269874800493,
                                       0.0013888888932488599,
                                       0.0083333333333261411,
                                       0.041666666666573142,
                                       0.16666666666666671,
                                       0.50000000000000056,
                                       1,
                                       1};
#endif

/* y = `scale` * p(x), by Horner's rule. */
SPECIALISED void evaluate_polynomial(int count, Vector *y, const Vector *x, const Value *p,
                                     int length, Value scale) {
    for (int v = 0; v < count; v++)
        y[v] = vector_broadcast(scale * p[0]);
#pragma GCC unroll 16
    for (int i = 1; i < length; i++)
        for (int v = 0; v < count; v++)
            y[v] = vector_multiply_add(y[v], x[v], vector_broadcast(scale * p[i]));
}

SPECIALISED Vector less_ln2_times(Vector x, Vector k) {
    return vector_multiply_add(k, vector_broadcast(-LN2_REST),
                               vector_multiply_add(k, vector_broadcast(-SHORT_LN2), x));
}

#if defined(VALUE_FLOAT64) && VECTOR_SCALES
/* Like the versions below, but k counts sixteenths. A table of their powers halves the length of
 * the polynomial. */
static const Value POWERS_OF_SIXTEENTHS[] = {
    1.0000000000000000, 1.0442737824274138, 1.0905077326652577, 1.1387886347566916,
    1.189207115002721,  1.241857812073484,  1.2968395546510096, 1.3542555469368927,
    1.4142135623730951, 1.4768261459394993, 1.5422108254079407, 1.6104903319492543,
    1.681792830507429,  1.7562521603732995, 1.8340080864093424, 1.9152065613971474};
static const Value EXPM1_OVER_X[] = {0.0013889063440655327, 0.0083334729749512289,
                                     0.041666666663595475,  0.16666666664209706,
                                     0.50000000000000011,   1.0000000000000007};
/* Adding this leaves the sixteenths in the low bits; vector_scale takes the whole part of k. */
static const Value TO_SIXTEENTHS = (Value)(INT64_C(3) << (FRACTION_BITS - 5));

SPECIALISED Vector rounded_sixteenths(Vector x) {
    return vector_multiply_add(x, vector_broadcast((Value)M_LOG2E),
                               vector_broadcast(TO_SIXTEENTHS));
}

/* Replaces each of the rests with its exponential, times the power of two that `rounded` holds. */
SPECIALISED void exp_from_table(int count, Vector *rests, const Vector *rounded) {
    Vector powers[IN_STEP], ratios[IN_STEP];
    for (int v = 0; v < count; v++)
        powers[v] = vector_lookup16(POWERS_OF_SIXTEENTHS, (VectorBits)rounded[v]);
    evaluate_polynomial(count, ratios, rests, EXPM1_OVER_X, COUNT_OF(EXPM1_OVER_X), 1);
    for (int v = 0; v < count; v++)
        rests[v] = vector_scale(vector_multiply_add(powers[v] * rests[v], ratios[v], powers[v]),
                                rounded[v] - TO_SIXTEENTHS);
}

SPECIALISED void exp_of_nonpositive(int count, Vector *x) {
    for (int v = 0; v < count; v++) {
        const Vector bounded = vector_max_second_if_nan(vector_broadcast(EXP_UNDERFLOW), x[v]);
        const Vector rounded = rounded_sixteenths(bounded);
        x[v] = less_ln2_times(bounded, rounded - TO_SIXTEENTHS);
        exp_from_table(1, &x[v], &rounded);
    }
}

/* A float needs no bound: the polynomial stays finite and positive for any rest that it leaves, so
 * a huge k scales it to 0 or infinity. An infinite k does the same to the NaN that it causes. */
SPECIALISED void exp_of_floats(int count, Vector *x) {
    Vector rounded[IN_STEP];
    for (int v = 0; v < count; v++) {
        rounded[v] = rounded_sixteenths(x[v]);
        x[v] = vector_multiply_add(rounded[v] - TO_SIXTEENTHS, vector_broadcast(-M_LN2), x[v]);
    }
    exp_from_table(count, x, rounded);
}
#else
/* x = exp(x) = 2^k exp(x - k ln 2), for x that is not above 0, to about 1 ULP. */
SPECIALISED void exp_of_nonpositive(int count, Vector *x) {
    /* The power is raised by this, and the polynomial lowered, so that both stay normal numbers and
     * their product underflows gradually. */
    enum { HEADROOM = FRACTION_BITS + 8 };
    /* Adding this rounds k to a whole number, and leaves the power's exponent in the low bits. */
    const Value rounder = (Value)(INT64_C(3) << (FRACTION_BITS - 1)) + EXPONENT_BIAS + HEADROOM;
    Vector powers[IN_STEP], rests[IN_STEP];
    for (int v = 0; v < count; v++) {
        const Vector bounded = vector_max_second_if_nan(vector_broadcast(EXP_UNDERFLOW), x[v]);
        const Vector rounded = vector_multiply_add(bounded, vector_broadcast((Value)M_LOG2E),
                                                   vector_broadcast(rounder));
        powers[v] = (Vector)((VectorBits)rounded << FRACTION_BITS);
        rests[v] = less_ln2_times(bounded, rounded - rounder);
    }
    evaluate_polynomial(count, x, rests, EXP_POLYNOMIAL, COUNT_OF(EXP_POLYNOMIAL),
                        1 / (Value)(INT64_C(1) << HEADROOM));
    for (int v = 0; v < count; v++)
        x[v] *= powers[v];
}

#ifdef VALUE_FLOAT64
/* x = exp(x) for doubles that hold floats of either sign, to about 1 + |x| / 3 ULP. Above 600 the
 * result is only promised to be at least exp(600). */
SPECIALISED void exp_of_floats(int count, Vector *x) {
    for (int v = 0; v < count; v++)
        x[v] = vector_min_second_if_nan(vector_broadcast(600), x[v]);
    exp_of_nonpositive(count, x); /* its headroom leaves that much of the exponent's range */
}
#endif
#endif
