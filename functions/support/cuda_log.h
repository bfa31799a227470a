/* CUDA's log and log1p, which its other logarithms and its inverse hyperbolic functions are made
 * of. What cuda_math.h says of its simulations holds here too. */
#pragma once

#include "functions/support/cuda_math.h"

#ifdef VALUE_FLOAT32
SPECIALISED float simulated_log(float x) {
    static const float series[] = {-0x1.0aa04ep-3F, 0x1.2073ecp-3F,  -0x1.f19b98p-4F,
                                   0x1.1e52aap-3F,  -0x1.55b172p-3F, 0x1.99da16p-3F,
                                   -0x1.fffe44p-3F, 0x1.5554fp-2F,   -0.5F};
    const GpuSplit parts = gpu_split(x, 2.0F / 3);
    const float f = parts.significand - 1;
    const float log_significand = fmaf(f * POLYNOMIAL(series, f), f, f);
    float result = fmaf(parts.exponent, (float)M_LN2, log_significand);
    result = x < INFINITY ? result : x;
    result = x < 0 ? NAN : result;
    return x == 0 ? -INFINITY : result;
}

SPECIALISED float simulated_log1p(float x) {
    static const float series[] = {-0x1.737efp-5F,  0x1.b00024p-4F,  -0x1.0ef1cp-3F,
                                   0x1.28c8eap-3F,  -0x1.54d1bap-3F, 0x1.995f3cp-3F,
                                   -0x1.000084p-2F, 0x1.5555ccp-2F,  -0.5F};
    /* The GPU rounds 1 + x towards zero, and takes only its exponent. */
    const float sum = 1 + x;
    const uint32_t exponent = (bits_of(sum) - (sum - 1 > x) - bits_of(0.75F)) & 0xff800000;
    const float f =
        fmaf(0.25F, value_of(bits_of(4) - exponent), -1) + value_of(bits_of(x) - exponent);
    const float log_significand = fmaf(f * POLYNOMIAL(series, f), f, f);
    const float y = fmaf((float)((int32_t)exponent >> 23), (float)M_LN2, log_significand);
    const float result = ((x == 0) | (x == INFINITY)) ? x : y;
    return x > -1 ? result : x == -1 ? -INFINITY : NAN;
}
#else
SPECIALISED double simulated_log(double x) {
    static const double series[] = {
        0x1.1380b3ae80f1ep-20, 0x1.0ee258b7a8b04p-18, 0x1.3b2669f02676fp-16, 0x1.745cba9ab0956p-14,
        0x1.c71c72d1b5154p-12, 0x1.24924923be72dp-9,  0x1.999999999a3c4p-7,  0x1.5555555555554p-4};
    const LogArgument argument = log_argument(x);
    const double u = argument.u.high;
    const double low = fma(u * u * POLYNOMIAL(series, u * u), u, argument.u.low);
    const GpuPair sum = add_octaves((GpuPair){u, low}, argument.exponent);
    double result = x == HUGE_VAL ? x : sum.high + sum.low;
    result = x < 0 ? gpu_invalid : result;
    return unless_nan(x, x == 0 ? -HUGE_VAL : result);
}

SPECIALISED double simulated_log1p(double x) {
    static const double series[] = {
        0x1.372fb2fbe14b5p-20, 0x1.087ffceb2dc44p-18, 0x1.3b9ff890f468cp-16, 0x1.7457efd51baf8p-14,
        0x1.c71c8de3ce825p-12, 0x1.249248fa4661fp-9,  0x1.99999999d70c4p-7,  0x1.5555555555462p-4};
    const double shortfall = x * (x / (x + 2)), u = x - shortfall;
    const double near_zero = x + fma(u * u * POLYNOMIAL(series, u * u), u, -shortfall);
    const double beyond = simulated_log(1 + x);
    return ((x > -0x1.99999p-2) & (x < 0x1.55555p-1)) ? near_zero : beyond;
}
#endif
