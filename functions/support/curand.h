/* How cuRAND turns Philox's words into uniform and normal numbers (curand_uniform.h and
 * curand_normal.h), and the fast functions that ATen applies to those. What cuda_math.h says of its
 * simulations holds here too. */
#pragma once

#include "functions/sin.h"
#include "functions/support/cuda_log.h"

typedef struct SineAndCosine {
    Value sine, cosine;
} SineAndCosine;

#ifdef VALUE_FLOAT32
typedef uint32_t RandomWord;

/* In (0, 1]. */
SPECIALISED float curand_unit(RandomWord word) {
    return (float)word * 0x1p-32F + 0x1p-33F;
}

/* __sincosf of an angle in (0, 2 pi]. The GPU's product with 1 / (2 pi) rounds towards zero. */
SPECIALISED SineAndCosine curand_direction(RandomWord word) {
    const float step = 2 * (float)M_PI * 0x1p-32F, per_radian = 0x1.45f306p-3F;
    const float angle = fmaf((float)word, step, step / 2), nearest = angle * per_radian;
    const float turns = value_of(bits_of(nearest) - (fmaf(angle, per_radian, -nearest) < 0));
    const uint32_t position = (uint32_t)(int32_t)(turns * 0x1p25F);
    return (SineAndCosine){special_sine(position), special_sine(position + (1 << 23))};
}

/* at::log is __logf. x is positive and normal. */
SPECIALISED float aten_log(float x) {
    return special_log2(x) * (float)M_LN2;
}

/* at::exp is __expf, which squares its way to subnormals. */
SPECIALISED float aten_exp(float x) {
    const float octaves = x * log2_e, y = special_exp2(octaves < -126 ? octaves / 2 : octaves);
    return is_nan(x) ? x : y * (octaves < -126 ? y : 1);
}
#else
typedef uint64_t RandomWord; /* of 53 bits */

SPECIALISED double curand_unit(RandomWord word) {
    return (double)(int64_t)word * 0x1p-53 + 0x1p-54;
}

/* sincospi, which has the polynomials of sin and cos. */
SPECIALISED SineAndCosine curand_direction(RandomWord word) {
    const double half_turns = 2 * curand_unit(word), shifted = 2 * half_turns + ROUNDER;
    const double rest = fma(ROUNDER - shifted, 0.5, half_turns);
    const Angle angle = {fma(rest, M_PI, rest * 0x1.1a62633145c07p-53), bits_of(shifted)};
    return (SineAndCosine){sine_of(angle, 0), sine_of(angle, 1)};
}

SPECIALISED double aten_log(double x) {
    return simulated_log(x);
}

SPECIALISED double aten_exp(double x) {
    return simulated_exp(x);
}
#endif

/* Box and Muller's two normal numbers. */
SPECIALISED SineAndCosine curand_normals(RandomWord first, RandomWord second) {
    const Value radius = sqrt(-2 * simulated_log(curand_unit(first)));
    const SineAndCosine direction = curand_direction(second);
    return (SineAndCosine){direction.sine * radius, direction.cosine * radius};
}
