/* Our own elementary functions, for C and CUDA alike. They use only correctly rounded operations,
 * so every device gets the same bits, and these are promised: see docs/portable.md, which also has
 * their errors. None branches, so that loops over them vectorise. */
#pragma once

#include "ops/pointwise/steps.h"

#ifdef VALUE_FLOAT32
typedef uint32_t Bits;
enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127 };
enum { EXP_TERMS = 6, LOG_TERMS = 4, ERF_TERMS = 11, ERFC_TERMS = 7 };
enum { EXP_LIMIT = 105, ERF_LIMIT = 4 };
#define LN2_HIGH 0x1.62e43p-1F
#define LN2_LOW (-0x1.05c61p-29F)
#else
typedef uint64_t Bits;
enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023 };
enum { EXP_TERMS = 12, LOG_TERMS = 10, ERF_TERMS = 18, ERFC_TERMS = 16 };
enum { EXP_LIMIT = 746, ERF_LIMIT = 6 };
#define LN2_HIGH 0x1.62e42fefa38p-1 /* short, so that its products with exponents are exact */
#define LN2_LOW 0x1.ef35793c7673p-45
#endif

/* Adding this leaves a whole number in the low bits, rounded to nearest. */
#define ROUNDER ((Value)((Bits)3 << (FRACTION_BITS - 1)))

#if defined(__CUDA_ARCH__)
#define UNROLLED _Pragma("unroll")
#elif defined(__CUDACC__)
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

FORMULA Bits bits_of(Value x) {
    Bits bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

FORMULA Value value_of(Bits bits) {
    Value x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

FORMULA Value nearest_whole(Value x) {
    return x + ROUNDER - ROUNDER;
}

FORMULA Value two_to_the(Value whole) {
    return value_of((bits_of(whole + ROUNDER) + EXPONENT_BIAS) << FRACTION_BITS);
}

/* NaN stays. */
FORMULA Value within_limit(Value x, Value limit) {
    return x > limit ? limit : x < -limit ? -limit : x;
}

/* A table, since CUDA's compiler would leave a loop for run time. All are exact. */
FORMULA double factorial(int n) {
    const double table[] = {1,
                            1,
                            2,
                            6,
                            24,
                            120,
                            720,
                            5040,
                            40320,
                            362880,
                            3628800,
                            39916800,
                            479001600,
                            6227020800.0,
                            87178291200.0,
                            1307674368000.0,
                            20922789888000.0,
                            355687428096000.0,
                            6402373705728000.0,
                            121645100408832000.0,
                            2432902008176640000.0,
                            51090942171709440000.0};
    return table[n];
}

/* Of x^k in exp(x). */
FORMULA Value exp_coefficient(int k) {
    return (Value)(1 / factorial(k));
}

/* exp(x) = 2^exponent * (1 + excess) */
typedef struct Exponential {
    Value exponent, excess;
} Exponential;

FORMULA Exponential split_exp(Value x, Value x_low) {
    const Value n = nearest_whole(x * (Value)M_LOG2E);
    const Value r = fma(-n, LN2_HIGH, x) + fma(-n, LN2_LOW, x_low);
    Value series = 0;
    UNROLLED
    for (int k = EXP_TERMS + 1; k >= 2; k--)
        series = fma(series, r, exp_coefficient(k));
    const Exponential split = {n, fma(r * r, series, r)};
    return split;
}

/* Scaling in two halves reaches both the subnormals and the largest numbers. */
FORMULA Value exp_of_sum(Value x, Value x_low) {
    const Exponential e = split_exp(within_limit(x, EXP_LIMIT), fabs(x) < EXP_LIMIT ? x_low : 0);
    const Value half = nearest_whole(e.exponent / 2);
    return (1 + e.excess) * two_to_the(half) * two_to_the(e.exponent - half);
}

FORMULA Value own_exp(Value x) {
    return exp_of_sum(x, 0);
}

/* With t = exp(2|x|) - 1, it is t / (t + 2). */
FORMULA Value own_tanh(Value x) {
    const Exponential e = split_exp(2 * within_limit(fabs(x), 20), 0);
    const Value scale = two_to_the(e.exponent), t = fma(scale, e.excess, scale - 1);
    return copysign(t / (t + 2), x);
}

/* A positive, finite x = 2^exponent * (1 + excess), with the latter factor between the square roots
 * of 1/2 and 2. */
FORMULA Exponential split_number(Value x) {
    const bool is_subnormal = x < two_to_the(1 - EXPONENT_BIAS);
    const Bits lowest = bits_of((Value)M_SQRT1_2);
    const Bits shifted =
        bits_of(is_subnormal ? x * two_to_the(FRACTION_BITS) : x) + (bits_of(1) - lowest);
    const Value biased = value_of(bits_of(ROUNDER) + (shifted >> FRACTION_BITS)) - ROUNDER;
    const Exponential split = {
        biased - (Value)(is_subnormal ? EXPONENT_BIAS + FRACTION_BITS : EXPONENT_BIAS),
        value_of((shifted & (((Bits)1 << FRACTION_BITS) - 1)) + lowest) - 1};
    return split;
}

/* The sum of 2 z^(k - first) / (2k + 1), for k from `first` to `last`. */
FORMULA Value atanh_series(Value z, int first, int last) {
    Value series = 0;
    UNROLLED
    for (int k = last; k >= first; k--)
        series = fma(series, z, (Value)(2.0 / (2 * k + 1)));
    return series;
}

/* log(1 + f) = 2 atanh(s), where s = f / (2 + f), and so 2s = f - sf. */
FORMULA Value own_log(Value x) {
    const Exponential split = split_number(x);
    const Value n = split.exponent, f = split.excess, s = f / (2 + f), z = s * s;
    const Value rest = fma(-s, fma(-z, atanh_series(z, 1, LOG_TERMS), f), n * LN2_LOW);
    const Value y = fma(n, LN2_HIGH, f + rest);
    return x > 0 ? (x < VALUE_HIGHEST ? y : x) : x == 0 ? VALUE_LOWEST : (Value)NAN;
}

/* Of t^k in scaled_erfc, as scripts/fit_erfc.py fits it. */
FORMULA Value erfc_coefficient(int k) {
#ifdef VALUE_FLOAT32
    const Value fit[] = {0.255395681F,   -0.427185982F,  0.241658196F,    -0.0789683089F,
                         0.00373237184F, 0.00681114011F, -0.000837975414F};
#else
    const Value fit[] = {0.2553956763105057,      -0.4271858474139585,    0.24165819424248763,
                         -0.07897858101571269,    0.0037328924016564484,  0.006997461739200575,
                         -0.0008471431229415333,  -0.0009819771114740715, 4.355265359817883e-05,
                         0.00017436477257256738,  2.7560352756678313e-05, -2.7640727821912852e-05,
                         -1.4166339069117108e-05, 1.859427387429402e-06,  4.146302183268488e-06,
                         -2.22812957637235e-07};
#endif
    return fit[k];
}

/* erfc(x) exp(x^2) for x from 1 to ERF_LIMIT. */
FORMULA Value scaled_erfc(Value x) {
    const Value t = (x - 2) / (x + 2);
    Value sum = 0;
    UNROLLED
    for (int k = ERFC_TERMS - 1; k >= 0; k--)
        sum = fma(sum, t, erfc_coefficient(k));
    return sum;
}

/* Of (-x^2)^k in erf(x) / x - 1. */
FORMULA Value erf_coefficient(int k) {
    return (Value)(k == 0 ? 0.1283791670955125739 : M_2_SQRTPI / (factorial(k) * (2 * k + 1)));
}

/* Below 1 it is Taylor's series, less the leading x. */
FORMULA Value own_erf(Value x) {
    const Value a = within_limit(fabs(x), ERF_LIMIT), square = a * a;
    Value series = 0;
    UNROLLED
    for (int k = ERF_TERMS - 1; k >= 0; k--)
        series = fma(series, -square, erf_coefficient(k));
    const Value near = fma(a, series, a);
    const Value far = fma(-own_exp(-square), scaled_erfc(a), (Value)1);
    return copysign(a < 1 ? near : far, x);
}

#ifdef VALUE_FLOAT64
/* A number with about twice a double's digits. */
typedef struct Pair {
    double high, low;
} Pair;

/* Knuth's error-free sum, for the high parts. */
FORMULA Pair pair_sum(Pair a, Pair b) {
    const double sum = a.high + b.high, taken = sum - a.high;
    const Pair pair = {sum, (a.high - (sum - taken)) + (b.high - taken) + (a.low + b.low)};
    return pair;
}

FORMULA Pair pair_product(Pair a, Pair b) {
    const double product = a.high * b.high;
    const Pair pair = {product, fma(a.high, b.high, -product) + fma(a.high, b.low, a.low * b.high)};
    return pair;
}

/* A power multiplies the logarithm's error by up to 700, so its two leading terms are pairs. */
FORMULA Pair precise_log(double x) {
    const Exponential split = split_number(x);
    const double f = split.excess, divisor = 2 + f, quotient = f / divisor;
    const Pair s = {quotient,
                    fma(-quotient, f - (divisor - 2), fma(-quotient, divisor, f)) / divisor};
    const Pair z = pair_product(s, s), cube = pair_product(z, s),
               two_thirds = {2.0 / 3, 0x1.5555555555555p-55};
    const Pair first = {2 * s.high, 2 * s.low},
               rest = {cube.high * z.high * atanh_series(z.high, 2, LOG_TERMS + 2), 0},
               whole = {split.exponent * LN2_HIGH, split.exponent * LN2_LOW};
    return pair_sum(whole, pair_sum(first, pair_sum(pair_product(cube, two_thirds), rest)));
}

/* With C's special cases. */
FORMULA double own_pow(double x, double y) {
    const double base = fabs(x);
    const Pair exponent = {y, 0}, product = pair_product(precise_log(base), exponent);
    const double limit = (base > 1) == (y > 0) ? VALUE_HIGHEST : 0;
    const bool is_extreme = (base == 0) | (base == VALUE_HIGHEST) | (fabs(y) == VALUE_HIGHEST);
    const double size = base == 1 ? 1 : is_extreme ? limit : exp_of_sum(product.high, product.low);
    const bool is_whole = floor(y) == y, is_odd = is_whole & (floor(y / 2) != y / 2);
    const bool is_undefined = (x != x) | (y != y) | ((x < 0) & (x > VALUE_LOWEST) & !is_whole);
    const bool is_one = (x == 1) | (y == 0);
    return is_one ? 1 : is_undefined ? (double)NAN : is_odd ? copysign(size, x) : size;
}

/* cos(2 pi u) for u from 0 to 1, as the sine of an angle within a quarter turn of 0. */
FORMULA double own_cos_of_turns(double u) {
    const double angle = 2 * M_PI * (fabs(u - 0.5) - 0.25), square = angle * angle;
    double series = 0;
    UNROLLED
    for (int k = 21; k >= 1; k -= 2)
        series = fma(series, -square, 1 / factorial(k));
    return angle * series;
}
#endif

/* A float's power is a double's, rounded again: ask the float64 build for it. */
FORMULA Value own_elementary(Elementary function, Value x, Value exponent) {
    switch (function) {
    case ELEMENTARY_EXP: return own_exp(x);
    case ELEMENTARY_LOG: return own_log(x);
    case ELEMENTARY_TANH: return own_tanh(x);
    case ELEMENTARY_ERF: return own_erf(x);
    case ELEMENTARY_RSQRT: return 1 / sqrt(x);
#ifdef VALUE_FLOAT64
    case ELEMENTARY_POW: return own_pow(x, exponent);
#endif
    default: (void)exponent; return x;
    }
}
