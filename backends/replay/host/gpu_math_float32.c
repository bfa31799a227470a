/* CUDA's float functions. Every rounding is the GPU's, so no expression may be rearranged. Each
 * function computes all its cases and then selects, which lets the loops vectorise. */
#include "backends/replay/host/gpu_math.h"

#include "backends/replay/host/special_unit.h"

#include <float.h>

static const float log2_e = 0x1.715476p0F;

/* The GPU has one float NaN. */
enum { GPU_NAN_BITS = 0x7fffffff };

SPECIALISED float canonical(float x) {
    return is_nan(x) ? float_of_bits(GPU_NAN_BITS) : x;
}

/* For -126 <= n <= 127. */
SPECIALISED float power_of_two(int32_t n) {
    return float_of_bits((uint32_t)(n + 127) << 23);
}

/* Clamps, and turns NaN into `low`. */
SPECIALISED float saturate(float x, float low, float high) {
    const float raised = x > low ? x : low;
    return raised < high ? raised : high;
}

typedef struct Split {
    float significand, exponent;
} Split;

/* Splits a positive x so that its significand lies in [lowest, 2 lowest). */
SPECIALISED Split split(float x, float lowest) {
    const bool subnormal = x < FLT_MIN;
    const uint32_t bits = bits_of_float(subnormal ? x * 0x1p24F : x);
    const uint32_t exponent = (bits - bits_of_float(lowest)) & 0xff800000;
    return (Split){float_of_bits(bits - exponent),
                   (float)((int32_t)exponent >> 23) - (subnormal ? 24.0F : 0.0F)};
}

/* About x / log 2, within the normal exponents. */
SPECIALISED int32_t exp_exponent(float x) {
    /* The GPU maps that range to [0, 1], where it clamps for free, and rounds down on the way
     * back. In double the product is exact. */
    const float position = saturate(fmaf(x, 0x1.77313ap-8F, 0.5F), 0, 1);
    return (int32_t)((double)position * 252) - 126;
}

enum { EXP_BLOCK = 256 };

/* In one loop the chain of dependent steps is too long for a processor to overlap iterations. */
static void gpu_exp_block(float *y, const float *x, int64_t count) {
    int32_t exponents[EXP_BLOCK], arguments[EXP_BLOCK];
    for (int64_t i = 0; i < count; i++)
        exponents[i] = exp_exponent(x[i]);
    for (int64_t i = 0; i < count; i++) {
        const float rest = fmaf(x[i], log2_e, (float)-exponents[i]);
        arguments[i] = special_exp2_argument(fmaf(x[i], 0x1.4ae0cp-26F, rest));
    }
    for (int64_t i = 0; i < count; i++) {
        const float power = special_exp2_finish(arguments[i]) * power_of_two(exponents[i]);
        y[i] = is_nan(x[i]) ? float_of_bits(GPU_NAN_BITS) : power;
    }
}

SPECIALISED float gpu_log(float x) {
    static const float series[] = {-0x1.0aa04ep-3F, 0x1.2073ecp-3F,  -0x1.f19b98p-4F,
                                   0x1.1e52aap-3F,  -0x1.55b172p-3F, 0x1.99da16p-3F,
                                   -0x1.fffe44p-3F, 0x1.5554fp-2F,   -0.5F};
    const Split parts = split(x, 2.0F / 3);
    const float f = parts.significand - 1;
    const float log_significand = fmaf(f * GPU_POLYNOMIAL(series, f), f, f);
    float result = fmaf(parts.exponent, (float)M_LN2, log_significand);
    result = x < INFINITY ? result : x;
    result = x < 0 ? NAN : result;
    return x == 0 ? -INFINITY : result;
}

SPECIALISED float gpu_tanh(float x) {
    static const float series[] = {0x1.01e104p-6F, -0x1.ac795cp-5F, 0x1.10b282p-3F, -0x1.5553dap-2F,
                                   0};
    const float a = fabsf(x);
    const float near_zero = fmaf(GPU_POLYNOMIAL(series, x * x), x, x);
    const float beyond = fmaf(special_reciprocal(special_exp2(a * (2 * log2_e)) + 1), -2, 1);
    return a >= 0.6F ? copysignf(a >= 0x1.205968p3F ? 1 : beyond, x) : near_zero;
}

SPECIALISED float gpu_erf(float x) {
    static const float series[] = {0x1.63d2d4p-14F, -0x1.ae9a4p-11F, 0x1.55abd4p-8F,
                                   -0x1.b837cep-6F, 0x1.ce315ep-4F,  -0x1.812758p-2F,
                                   0x1.06eba6p-3F};
    /* For log2(erfc a). */
    static const float tail_series[] = {0x1.d69874p-14F, -0x1.5c00b6p-10F, 0x1.13233ep-7F,
                                        -0x1.49b334p-5F, 0x1.46aa32p-3F,   0x1.d369f2p-1F,
                                        0x1.421428p-1F};
    const float a = fabsf(x);
    const float near_zero = fmaf(GPU_POLYNOMIAL(series, x * x), x, x);
    const float tail = special_exp2(fmaf(GPU_POLYNOMIAL(tail_series, a), -a, -a));
    return a >= 0x1.00c1fcp0F ? copysignf(1 - tail, x) : near_zero;
}

SPECIALISED float gpu_rsqrt(float x) {
    const bool subnormal = x < FLT_MIN;
    float result = special_rsqrt(subnormal ? x * 0x1p24F : x) * (subnormal ? 0x1p12F : 1);
    result = x == INFINITY ? 0 : result;
    result = x >= 0 ? result : NAN;
    return x == 0 ? copysignf(INFINITY, x) : result;
}

/* log m = 2 atanh(u / 2), where u = 2 (m - 1) / (m + 1). */
SPECIALISED GpuPair precise_log2(float x) {
    static const float series[] = {0x1.5865c8p-11F, 0x1.a5cfb6p-9F, 0x1.2776e6p-6F, 0x1.ec709ep-4F};
    const Split parts = split(x, (float)M_SQRT1_2);
    const float f = parts.significand - 1;
    const float reciprocal = special_reciprocal(parts.significand + 1);
    const float u = 2 * f * reciprocal;
    const float u_low = reciprocal * fmaf(-u, f, 2 * (f - u));
    const float curve = GPU_POLYNOMIAL(series, u * u) * (u * u);

    const float high = fmaf(u, log2_e, parts.exponent);
    float low = fmaf(u, log2_e, parts.exponent - high);
    low = fmaf(u_low, log2_e, low);
    low = fmaf(u, 0x1.4abc68p-26F, low);
    low = fmaf(3 * curve, u_low, low);
    return gpu_pair_sum(high, fmaf(curve, u, low));
}

SPECIALISED float precise_exp2(GpuPair x) {
    static const float series[] = {0x1.3f971cp-13F,
                                   0x1.5f0bdap-10F,
                                   0x1.3b30acp-7F,
                                   0x1.c6af76p-5F,
                                   0x1.ebfbd8p-3F,
                                   0x1.62e43p-1F,
                                   1};
    const float whole = rintf(saturate(x.high, -152, 152));
    const float significand = GPU_POLYNOMIAL(series, x.low + (x.high - whole));
    /* 2^n may not be a float. Of these two steps only the second can round. */
    const int32_t n = (int32_t)whole;
    const float result = significand * power_of_two(n / 2) * power_of_two(n - n / 2);
    const float limit = x.high < 0 ? 0 : INFINITY;
    return fabsf(x.high) > 152 ? limit : result;
}

SPECIALISED float gpu_pow(float x, float y) {
    return gpu_pow_finish(x, y, precise_exp2(gpu_pair_scale(precise_log2(fabsf(x)), y)), NAN);
}

SPECIALISED void apply(float function(float), float *y, const float *x, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        y[i] = canonical(function(x[i]));
}

void gpu_elementary_run(Elementary function, Value *y, const Value *x, const Value *exponents,
                        int64_t count) {
    switch (function) {
    case ELEMENTARY_EXP:
        for (int64_t i = 0; i < count; i += EXP_BLOCK)
            gpu_exp_block(y + i, x + i, min_i64(EXP_BLOCK, count - i));
        break;
    case ELEMENTARY_LOG: apply(gpu_log, y, x, count); break;
    case ELEMENTARY_TANH: apply(gpu_tanh, y, x, count); break;
    case ELEMENTARY_ERF: apply(gpu_erf, y, x, count); break;
    case ELEMENTARY_RSQRT: apply(gpu_rsqrt, y, x, count); break;
    case ELEMENTARY_POW:
        for (int64_t i = 0; i < count; i++)
            y[i] = canonical(gpu_pow(x[i], exponents[i]));
        break;
    case ELEMENTARY_NONE: break;
    }
}
