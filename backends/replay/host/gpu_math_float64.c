/* CUDA's double functions. Every rounding is the GPU's, so no expression may be rearranged. */
#include "backends/replay/host/gpu_math.h"

#include "backends/replay/host/special_unit.h"

#include <float.h>

/* What M_LN2 lacks. */
static const double ln2_low = 0x1.abc9e3b39803fp-56;

/* Adding this rounds to an integer, and leaves that in the low bits. */
static const double integer_shift = 0x1.8p52;

/* The GPU's NaN for an argument outside the domain has its sign set. */
static const double invalid = -(double)NAN;

SPECIALISED uint64_t to_bits(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

SPECIALISED double from_bits(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* A NaN argument comes back quiet, with its sign and payload. */
SPECIALISED double unless_nan(double x, double result) {
    return is_nan(x) ? x + x : result;
}

/* For a whole n, -1022 <= n <= 1023. */
SPECIALISED double power_of_two(double n) {
    return from_bits((to_bits(n + integer_shift) + 1023) << 52);
}

/* One cubic step from the unit's estimate: nearly always the rounded quotient, but not always. */
SPECIALISED double reciprocal(double x) {
    const double estimate = special_reciprocal_double(x);
    const double error = fma(-x, estimate, 1.0);
    return fma(fma(error, error, error), estimate, estimate);
}

SPECIALISED double gpu_exp(double x) {
    static const double series[] = {
        0x1.ade1569ce2bdfp-26, 0x1.28af3fca213eap-22, 0x1.71dee62401315p-19, 0x1.a01997c89eb71p-16,
        0x1.a01a014761f65p-13, 0x1.6c16c1852b7afp-10, 0x1.1111111122322p-7,  0x1.55555555502a1p-5,
        0x1.5555555555511p-3,  0x1.000000000000bp-1,  0x1.0000000000000p0,   0x1.0000000000000p0};
    const double n = fma(x, M_LOG2E, integer_shift) - integer_shift;
    const double rest = fma(n, -ln2_low, fma(n, -M_LN2, x));
    /* 2^n may not be a double. Of these two steps only the second can round. */
    const double half = rint(n / 2);
    const double result =
        GPU_POLYNOMIAL(series, rest) * power_of_two(half) * power_of_two(n - half);
    const double limit = x < 0 ? 0 : HUGE_VAL;
    return unless_nan(x, fabs(x) < 745 ? result : limit);
}

/* x = 2^exponent m, with m near 1, and log m = 2 atanh(u / 2) for u = 2 (m - 1) / (m + 1). */
typedef struct LogArgument {
    double exponent;
    GpuPair u;
} LogArgument;

SPECIALISED LogArgument log_argument(double x) {
    const bool subnormal = x < DBL_MIN;
    const uint64_t bits = to_bits(subnormal ? x * 0x1p54 : x);
    const uint64_t exponent = (bits - to_bits(0x1.6a09fp-1)) >> 52 << 52;
    const double m = from_bits(bits - exponent);
    const double f = m - 1, r = reciprocal(m + 1);
    const double u = fma(f, r, f * r);
    return (LogArgument){((int32_t)(exponent >> 32) >> 20) - (subnormal ? 54.0 : 0.0),
                         {u, r * fma(-u, f, 2 * (f - u))}};
}

/* The sum is not normalised. */
SPECIALISED GpuPair add_octaves(GpuPair logarithm, double count) {
    const double high = fma(count, M_LN2, logarithm.high);
    const double excess = fma(-count, M_LN2, high) - logarithm.high;
    return (GpuPair){high, fma(count, ln2_low, logarithm.low - excess)};
}

SPECIALISED double gpu_log(double x) {
    static const double series[] = {
        0x1.1380b3ae80f1ep-20, 0x1.0ee258b7a8b04p-18, 0x1.3b2669f02676fp-16, 0x1.745cba9ab0956p-14,
        0x1.c71c72d1b5154p-12, 0x1.24924923be72dp-9,  0x1.999999999a3c4p-7,  0x1.5555555555554p-4};
    const LogArgument argument = log_argument(x);
    const double u = argument.u.high;
    const double low = fma(u * u * GPU_POLYNOMIAL(series, u * u), u, argument.u.low);
    const GpuPair sum = add_octaves((GpuPair){u, low}, argument.exponent);
    double result = x == HUGE_VAL ? x : sum.high + sum.low;
    result = x < 0 ? invalid : result;
    return unless_nan(x, x == 0 ? -HUGE_VAL : result);
}

/* e^x = scale (1 + rest + rest curve), in parts, for those who subtract it from 1. */
typedef struct Exponential {
    double scale, rest, curve;
} Exponential;

/* For |x| < 87: the GPU finds the scale in float. */
SPECIALISED Exponential exponential(double x) {
    static const double series[] = {
        0x1.ae904a4741b81p-26, 0x1.28a27f89b6999p-22, 0x1.71de715ff7e07p-19, 0x1.a019a6b0ac45ap-16,
        0x1.a01a017eed94fp-13, 0x1.6c16c17f2a71bp-10, 0x1.11111111173c4p-7,  0x1.555555555211ap-5,
        0x1.555555555554p-3,   0x1.0000000000005p-1};
    const double n = (double)rintf((float)x * (float)M_LOG2E);
    const double rest = fma(-n, M_LN2, x);
    return (Exponential){power_of_two(n), rest, rest * GPU_POLYNOMIAL(series, rest)};
}

SPECIALISED double gpu_tanh(double x) {
    static const double series[] = {
        -0x1.0bc46e2f5e964p-16, 0x1.4359f420afc3dp-14,  -0x1.df9f0728c5d84p-13,
        0x1.337d1cec4f033p-11,  -0x1.7d6e9674335b3p-10, 0x1.d6d000d7aad3dp-9,
        -0x1.226e1f3cf1ef5p-7,  0x1.664f47ec0c8cfp-6,   -0x1.ba1ba1b80ab4p-5,
        0x1.111111110fa4ap-3,   -0x1.555555555555p-2,   0};
    const double a = fabs(x);
    const double near_zero = fma(GPU_POLYNOMIAL(series, x * x), x, x);
    const Exponential e = exponential(2 * a);
    const double one_minus_e = fma(-fma(e.curve, e.rest, e.rest), e.scale, 1 - e.scale);
    const double beyond = fma(reciprocal(2 - one_minus_e), -2.0, 1.0);
    const double saturated = copysign(a >= 0x1.30fc2p4 ? 1 : beyond, x);
    return unless_nan(x, a < 0x1.4f92224dd2f1ap-1 ? near_zero : saturated);
}

/* erf a = 1 - e^-t, where t is a polynomial in a. */
SPECIALISED double gpu_erf(double x) {
    static const double series[] = {
        -0x1.0679afba6f279p-48, 0x1.7088fdb46fa5fp-43,  -0x1.df9f9b976a9b2p-39,
        0x1.7f1f5590cc332p-35,  -0x1.a28a3cd2d56c4p-32, 0x1.485ee67835925p-29,
        -0x1.76db45919f583p-27, 0x1.2d698d98c8d71p-25,  -0x1.20a2c7155d5c6p-24,
        -0x1.1d29b37ca1397p-27, 0x1.2ef6cc0f67a49p-21,  -0x1.102b892333b6fp-19,
        0x1.a30375ba9a84ep-19,  0x1.aad18dedea43ep-19,  -0x1.f05355bc5b225p-16,
        0x1.0e37a3108bc8bp-14,  0x1.b292d828e5cb2p-16,  -0x1.356626ebf9bfap-11,
        0x1.bca68f73d6afcp-10,  -0x1.b6b69ebbc280bp-13, -0x1.396685912a453p-6,
        0x1.a4f4e2a1abef8p-4,   0x1.45f306dc9c8bbp-1,   0x1.06eba8214db69p-3};
    const double a = fabs(x), factor = GPU_POLYNOMIAL(series, a);
    const double t = fma(factor, a, a), t_low = fma(factor, a, a - t);
    const Exponential e = exponential(-t);
    const double result = fma(-(e.rest + fma(e.curve, e.rest, -t_low)), e.scale, 1 - e.scale);
    const double saturated = a >= 0x1.7afb48dc96626p2 ? 1 : result;
    /* The NaN that wins on the GPU is the scale's, which has been a float. */
    return copysign(is_nan(x) ? from_bits(0x7fffffffe0000000) : saturated, x);
}

SPECIALISED double gpu_rsqrt(double x) {
    const bool subnormal = x < DBL_MIN;
    const double normal = subnormal ? x * 0x1p54 : x;
    const double estimate = special_rsqrt_double(normal);
    const double error = fma(normal, -(estimate * estimate), 1.0);
    const double refined = fma(fma(error, 0.375, 0.5), estimate * error, estimate);
    double result = subnormal ? refined * 0x1p27 : refined;
    result = x == HUGE_VAL ? 0 : result;
    result = x < 0 ? invalid : result;
    return unless_nan(x, x == 0 ? copysign(HUGE_VAL, x) : result);
}

SPECIALISED GpuPair pair_cube(GpuPair a) {
    const double square = a.high * a.high, cube = square * a.high;
    const double square_low = fma(a.high, 2 * a.low, fma(a.high, a.high, -square));
    return (GpuPair){cube, fma(square_low, a.high, fma(square, a.low, fma(square, a.high, -cube)))};
}

SPECIALISED GpuPair pair_product(GpuPair a, GpuPair b) {
    const double high = a.high * b.high;
    return gpu_pair_sum(high, fma(a.low, b.high, fma(a.high, b.low, fma(a.high, b.high, -high))));
}

/* (2 atanh(u / 2) - u) / u^3, which starts at 1/12. */
SPECIALISED GpuPair cubic_coefficient(double u) {
    static const double series[] = {
        0x1.0f5ff7d2cafe2p-20, 0x1.0f5d241ad3b5ap-18, 0x1.3b20a75488a3fp-16, 0x1.745cde4faecd5p-14,
        0x1.c71c7258a578bp-12, 0x1.249249242b91p-9,   0x1.9999999999dfbp-7};
    const double square = u * u, factor = GPU_POLYNOMIAL(series, square);
    const double high = fma(square, factor, 1.0 / 12);
    return gpu_pair_sum(high, fma(square, factor, 1.0 / 12 - high) - 0x1.6a4cb00b9e7bp-59);
}

SPECIALISED GpuPair precise_log(double x) {
    const LogArgument argument = log_argument(x);
    const GpuPair u = argument.u;
    const GpuPair curve = pair_product(cubic_coefficient(u.high), pair_cube(u));
    GpuPair sum = gpu_pair_sum(u.high, curve.high);
    sum = gpu_pair_sum(sum.high, sum.low + curve.low + u.low);
    sum = add_octaves(sum, argument.exponent);
    return gpu_pair_sum(sum.high, sum.low);
}

SPECIALISED double gpu_pow(double x, double y) {
    /* A larger exponent gives the same 0 or infinity, but could overflow the product. */
    const double bounded = fabs(y) < 0x1p100 ? y : copysign(0x1p100, y);
    const GpuPair product = gpu_pair_scale(precise_log(fabs(x)), bounded);
    const GpuPair logarithm = gpu_pair_sum(product.high, product.low);
    const double power = gpu_exp(logarithm.high);
    const double corrected = power == HUGE_VAL ? power : fma(power, logarithm.low, power);
    return gpu_pow_finish(x, y, corrected, invalid);
}

SPECIALISED void apply(double function(double), double *y, const double *x, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        y[i] = function(x[i]);
}

void gpu_elementary_run(Elementary function, Value *y, const Value *x, const Value *exponents,
                        int64_t count) {
    switch (function) {
    case ELEMENTARY_EXP: apply(gpu_exp, y, x, count); break;
    case ELEMENTARY_LOG: apply(gpu_log, y, x, count); break;
    case ELEMENTARY_TANH: apply(gpu_tanh, y, x, count); break;
    case ELEMENTARY_ERF: apply(gpu_erf, y, x, count); break;
    case ELEMENTARY_RSQRT: apply(gpu_rsqrt, y, x, count); break;
    case ELEMENTARY_POW:
        for (int64_t i = 0; i < count; i++)
            y[i] = gpu_pow(x[i], exponents[i]);
        break;
    case ELEMENTARY_NONE: break;
    }
}
