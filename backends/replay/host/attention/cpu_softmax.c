#include "backends/replay/host/attention/cpu_softmax.h"

#include "functions/exp.h"
#include "functions/support/cuda_math.h"

static const float lowest_argument = -0x1.5d58ap6F; /* log(FLT_MIN) */

/* These two are Vectorized<float>::exp_u20 and fexp_u20, in ATen's cpu/vec/vec256/vec256_float.h,
 * for x from lowest_argument to 0. The first scales in two steps, so its lowest results vanish. */
static float exp_within_20_ulp(float x) {
    static const float series[] = {0.0418978221F, 0.166676521F, 0.499991506F, 0.999999701F, 1};
    const float n = floor(fma(x, log2_e, 0.5F)), rest = fma(-n, (float)M_LN2, x);
    float sum = 0.00828929059F;
    for (int i = 0; i < COUNT_OF(series); i++)
        sum = fma(rest, sum, series[i]);
    return sum * float_of_bits((uint32_t)((int32_t)n + 126) << 23) * 2;
}

/* It writes a corrected exponent straight into a float's bits, and errs by about 1e-4. */
static float exp_for_16_bits(float x) {
    static const float series[] = {-0.22433836478672356F, 0.30354260500649682F,
                                   0.00010703434948458272F};
    const float exponent = x * log2_e, fraction = exponent - floor(exponent);
    float correction = -0.079204240219773236F;
    for (int i = 0; i < COUNT_OF(series); i++)
        correction = fma(fraction, correction, series[i]);
    return float_of_bits((uint32_t)(int32_t)fma(0x1p23F, exponent - correction, 127 * 0x1p23F));
}

/* The scores after the last whole vector go to the C library, as doubles. */
static void take_exp(const Softmax *softmax, float *x, int64_t in_vectors, int64_t count) {
    const MathLibrary library = softmax->plan->math_function;
    const bool is_narrow = is_16_bit_float(softmax->attention->query.dtype);
    if (library != MATH_SLEEF) {
        MATH_ROUTINE(exp)(library, (MathBatch){x, x, .count = count});
        return;
    }
    for (int64_t j = 0; j < in_vectors; j++) {
        const float within = x[j] > lowest_argument ? x[j] : lowest_argument;
        const float power = is_narrow ? exp_for_16_bits(within) : exp_within_20_ulp(within);
        x[j] = x[j] >= lowest_argument ? power : is_nan(x[j]) ? x[j] : 0;
    }
    for (int64_t j = in_vectors; j < count; j++)
        x[j] = (float)exp((double)x[j]); /* audit: deliberate */
}

static float sum_in_lanes(const float *x, int64_t lanes, int64_t in_vectors, int64_t count) {
    enum { MOST_LANES = 16 };
    float sums[MOST_LANES] = {0};
    for (int64_t j = 0; j < in_vectors; j += lanes)
        for (int64_t lane = 0; lane < lanes; lane++)
            sums[lane] += x[j + lane];
    for (int64_t half = lanes / 2; half > 0; half /= 2)
        for (int64_t lane = 0; lane < half; lane++)
            sums[lane] += sums[lane + half];
    for (int64_t j = in_vectors; j < count; j++)
        sums[0] += x[j];
    return sums[0];
}

float weigh_block_as_cpu(const Softmax *softmax, Progress *progress, float *scores, int64_t count) {
    const int64_t lanes = softmax->plan->has_avx512 ? 16 : 8, in_vectors = count - count % lanes;
    const float before = progress->largest;
    for (int64_t j = 0; j < count; j++)
        if (scores[j] > progress->largest) progress->largest = scores[j];
    const float largest = progress->largest == -INFINITY ? 0 : progress->largest,
                factor = exp(before - largest);
    for (int64_t j = 0; j < count; j++)
        scores[j] -= largest;
    take_exp(softmax, scores, in_vectors, count);
    progress->sums[0] =
        fma(factor, progress->sums[0], sum_in_lanes(scores, lanes, in_vectors, count));
    return factor;
}
