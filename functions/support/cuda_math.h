/* What the simulations of CUDA's math functions share. They give the bits of CUDA 13.0's libdevice
 * on an H100. Every rounding is the GPU's, so no expression may be rearranged. Each computes all
 * its cases and then selects, which lets loops vectorise. */
#pragma once

#include "backends/cpu/variant.h"
#include "backends/replay/special_unit.h"
#include "functions/support/float_bits.h"

#include <float.h>

/* A number held as a sum, for twice the precision. */
typedef struct GpuPair {
    Value high, low;
} GpuPair;

/* Exact if `larger` is the larger in magnitude. */
SPECIALISED GpuPair gpu_pair_sum(Value larger, Value smaller) {
    const Value high = larger + smaller;
    return (GpuPair){high, smaller + (larger - high)};
}

SPECIALISED GpuPair gpu_pair_scale(GpuPair a, Value factor) {
    const Value high = a.high * factor;
    return (GpuPair){high, fma(a.low, factor, fma(a.high, factor, -high))};
}

#ifdef VALUE_FLOAT32
static const float log2_e = 0x1.715476p0F;

/* For -126 <= n <= 127. */
SPECIALISED float power_of_two(int32_t n) {
    return float_of_bits((uint32_t)(n + 127) << 23);
}

/* Clamps, and turns NaN into `low`. */
SPECIALISED float saturate(float x, float low, float high) {
    const float raised = x > low ? x : low;
    return raised < high ? raised : high;
}

/* e^x 2^shift, as sinh, cosh and erfc compute it. That is not how exp itself does. */
SPECIALISED float gpu_shifted_exp(float x, int32_t shift) {
    const int32_t n = (int32_t)saturate(x * log2_e, -126, 126);
    const float rest = fmaf((float)-n, LN2_LOW, fmaf((float)-n, LN2_HIGH, x));
    return special_exp2(rest * log2_e) * power_of_two(n + shift);
}

typedef struct GpuSplit {
    float significand, exponent;
} GpuSplit;

/* Splits a positive x so that its significand lies in [lowest, 2 lowest). */
SPECIALISED GpuSplit gpu_split(float x, float lowest) {
    const bool subnormal = x < FLT_MIN;
    const uint32_t bits = bits_of_float(subnormal ? x * 0x1p24F : x);
    const uint32_t exponent = (bits - bits_of_float(lowest)) & 0xff800000;
    return (GpuSplit){float_of_bits(bits - exponent),
                      (float)((int32_t)exponent >> 23) - (subnormal ? 24.0F : 0.0F)};
}
#else
/* What M_LN2 lacks. */
static const double ln2_low = 0x1.abc9e3b39803fp-56;

/* Adding this rounds to an integer, and leaves that in the low bits. */
static const double integer_shift = 0x1.8p52;

/* The GPU's NaN for an argument outside the domain has its sign set. */
static const double gpu_invalid = -(double)NAN;

/* A NaN argument comes back quiet, with its sign and payload. */
SPECIALISED double unless_nan(double x, double result) {
    return is_nan(x) ? x + x : result;
}

/* For a whole n, -1022 <= n <= 1023. */
SPECIALISED double power_of_two(double n) {
    return value_of((bits_of(n + integer_shift) + 1023) << 52);
}

/* One cubic step from the unit's estimate: nearly always the rounded quotient, but not always. */
SPECIALISED double gpu_reciprocal(double x) {
    const double estimate = special_reciprocal_double(x);
    const double error = fma(-x, estimate, 1.0);
    return fma(fma(error, error, error), estimate, estimate);
}

/* Two steps from the unit's estimate, for a positive, normal x. */
SPECIALISED double gpu_square_root(double x) {
    const double estimate = special_rsqrt_double(x), half = estimate / 2, rough = x * estimate;
    const double root = fma(fma(-rough, rough, x), half, rough);
    return fma(fma(-root, root, x), fma(fma(-estimate, root, 1.0), half, half), root);
}

/* For |x| <= log(2) / 2. */
SPECIALISED double gpu_exp_near_zero(double x) {
    static const double series[] = {
        0x1.ade1569ce2bdfp-26, 0x1.28af3fca213eap-22, 0x1.71dee62401315p-19, 0x1.a01997c89eb71p-16,
        0x1.a01a014761f65p-13, 0x1.6c16c1852b7afp-10, 0x1.1111111122322p-7,  0x1.55555555502a1p-5,
        0x1.5555555555511p-3,  0x1.000000000000bp-1,  0x1.0000000000000p0,   0x1.0000000000000p0};
    return POLYNOMIAL(series, x);
}

/* The double exp, which pow is also made of. */
SPECIALISED double simulated_exp(double x) {
    const double n = fma(x, M_LOG2E, integer_shift) - integer_shift;
    const double rest = fma(n, -ln2_low, fma(n, -M_LN2, x));
    /* 2^n may not be a double. Of these two steps only the second can round. */
    const double half = rint(n / 2);
    const double result = gpu_exp_near_zero(rest) * power_of_two(half) * power_of_two(n - half);
    const double limit = x < 0 ? 0 : HUGE_VAL;
    return unless_nan(x, fabs(x) < 745 ? result : limit);
}

/* e^x = scale (1 + rest + rest curve), in parts, for those who subtract it from 1. */
typedef struct GpuExponential {
    double scale, rest, curve;
} GpuExponential;

/* For |x| < 87: the GPU finds the scale in float. */
SPECIALISED GpuExponential gpu_exponential(double x) {
    static const double series[] = {
        0x1.ae904a4741b81p-26, 0x1.28a27f89b6999p-22, 0x1.71de715ff7e07p-19, 0x1.a019a6b0ac45ap-16,
        0x1.a01a017eed94fp-13, 0x1.6c16c17f2a71bp-10, 0x1.11111111173c4p-7,  0x1.555555555211ap-5,
        0x1.555555555554p-3,   0x1.0000000000005p-1};
    const double n = (double)rintf((float)x * (float)M_LOG2E);
    const double rest = fma(-n, M_LN2, x);
    return (GpuExponential){power_of_two(n), rest, rest * POLYNOMIAL(series, rest)};
}

/* x = 2^exponent m, with m near 1, and log m = 2 atanh(u / 2) for u = 2 (m - 1) / (m + 1). */
typedef struct LogArgument {
    double exponent;
    GpuPair u;
} LogArgument;

SPECIALISED LogArgument log_argument(double x) {
    const bool subnormal = x < DBL_MIN;
    const uint64_t bits = bits_of(subnormal ? x * 0x1p54 : x);
    const uint64_t exponent = (bits - bits_of(0x1.6a09fp-1)) >> 52 << 52;
    const double m = value_of(bits - exponent);
    const double f = m - 1, r = gpu_reciprocal(m + 1);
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
#endif
