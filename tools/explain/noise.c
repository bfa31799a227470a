#include "tools/explain/noise.h"

#include <string.h>

/* Standard deviations, in units of roundoff. One rounding has 0.29 to 0.58, by its place in the
 * binade. A serial sum of n terms t has about 0.3 sqrt(n) of each of sqrt(sum t^2) and |sum t|. */
static const double ROUNDING = 0.55, MATH_FUNCTION = 2, SERIAL_SUM = 0.35;
static const double TF32_ROUNDOFF = 0x1p-11;

static tn_noise_model model_of(const NoisyCall *call) {
    const tn_op_info *op = tn_op_find(call->op);
    return op ? op->noise : TN_NOISE_PLAIN;
}

/* Uniform in [-1, 1), from the high bits of Knuth's 64-bit linear congruential generator. */
static double draw(NoiseSource *source) {
    source->state = source->state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (double)(int64_t)source->state * 0x1p-63;
}

/* The half-width of the uniform noise that stands for this standard deviation. */
static double amplitude_of(double deviation) {
    return NOISE_GAIN * sqrt(3) * deviation;
}

static double opmath_roundoff(const tn_dtype_info *format) {
    return unit_roundoff(tn_dtype_describe(format->opmath));
}

static double relative_deviation(double roundoff, const tn_dtype_info *format, int64_t terms) {
    const double arithmetic = hypot(MATH_FUNCTION, SERIAL_SUM * sqrt((double)terms));
    return hypot(ROUNDING * roundoff, arithmetic * opmath_roundoff(format));
}

/* Below the normal range, float16 loses bits gradually, and the wider formats may be flushed. */
static double underflow_step(const tn_dtype_info *format) {
    const bool may_flush =
        format->smallest_normal == tn_dtype_describe(format->opmath)->smallest_normal;
    return may_flush ? format->smallest_normal : format->smallest_normal * unit_roundoff(format);
}

static double perturbed(NoiseSource *source, double x, double amplitude, double underflow) {
    const double lost = NOISE_GAIN * (fabs(x) < underflow ? fabs(x) : underflow);
    return isfinite(x) ? x + draw(source) * (amplitude > lost ? amplitude : lost) : x;
}

/* Unfused attention rounds each score as a whole, as if its key had been scaled. */
static void perturb_rows(NoiseSource *source, WideValues operand, double amplitude) {
    for (int64_t row = 0; row < operand.count; row += operand.row_length) {
        const double factor = 1 + amplitude * draw(source);
        for (int64_t i = row; i < row + operand.row_length; i++)
            operand.values[i] *= factor;
    }
}

/* A serial split-K rounds its running sum to the operands' dtype after every slice. The operands'
 * own noise covers a few slices, and this factor covers as many as kernels cut K into. */
static double split_k_growth(int64_t k) {
    const double shortest_slice = 64, most_slices = 16, covered_slices = 4;
    return sqrt(fmax(1, fmin((double)k / shortest_slice, most_slices) / covered_slices));
}

void perturb_operand(NoiseSource *source, const NoisyCall *call, const char *name,
                     WideValues operand) {
    /* The transforms of Winograd and FFT kernels err like a sum that is this much longer. */
    enum { TRANSFORMED = 16 };
    const tn_noise_model model = model_of(call);
    const bool is_tf32 = call->allows_tf32 && operand.format == tn_dtype_describe(TN_FLOAT32);
    const double roundoff = is_tf32 ? TF32_ROUNDOFF : unit_roundoff(operand.format);
    const bool sums_exp = model == TN_NOISE_SOFTMAX || model == TN_NOISE_LOG_OF_SUM;
    const int64_t terms = sums_exp                        ? 1
                          : model == TN_NOISE_CONVOLUTION ? TRANSFORMED * call->terms
                                                          : call->terms;
    const bool is_16_bit_gemm =
        (model == TN_NOISE_MATMUL || model == TN_NOISE_CONVOLUTION) && operand.format->size == 2;
    const double growth = is_16_bit_gemm ? split_k_growth(call->terms) : 1;
    const double amplitude =
                     amplitude_of(relative_deviation(growth * roundoff, operand.format, terms)),
                 underflow = underflow_step(operand.format);
    source->roundoff = fmax(source->roundoff, roundoff);
    for (double *x = operand.values; x < operand.values + operand.count; x++)
        *x = perturbed(source, *x, amplitude * fabs(*x), underflow);
    if (model == TN_NOISE_ATTENTION && strcmp(name, "key") == 0)
        perturb_rows(source, operand, amplitude_of(2 * ROUNDING * roundoff));
}

/* The size of a rounded intermediate whose error outlasts a cancellation, in terms of result y. */
static double hidden_magnitude(tn_noise_model model, double y, double x,
                               const tn_dtype_info *format) {
    switch (model) {
    case TN_NOISE_PLAIN:
    case TN_NOISE_MATMUL:
    case TN_NOISE_CONVOLUTION:
    case TN_NOISE_ATTENTION: return 0;
    case TN_NOISE_CONVERSION: return y / 2;
    case TN_NOISE_SOFTMAX: return y > 0 ? y * fabs(log(y)) : 0; /* x - max */
    case TN_NOISE_LOG_OF_SUM: return 1;                         /* the sum */
    case TN_NOISE_CANCELLING_GATE:
        return fmin(fabs(x) / 4, y / unit_roundoff(format)); /* 1 + erf */
    case TN_NOISE_UNDERFLOWING_GATE:                         /* a sigmoid that underflows */
        return fmin(fabs(x) * underflow_step(format), y) / unit_roundoff(format);
    case TN_NOISE_CANCELLING_SLOPE: /* x is the gradient that the slope multiplies */
        return fabs(x) * opmath_roundoff(format) / unit_roundoff(format);
    case TN_NOISE_SATURATING: return opmath_roundoff(format) / unit_roundoff(format); /* 1 - exp */
    }
    return 0;
}

/* A fused kernel for attention's backward op subtracts dot(grad_out, output) from each score's
 * gradient, with the output as it was rounded. That error is left where the true terms cancel, as
 * they do for a query that sees one key. Its size follows that of the largest gradients. */
static double magnitude_of_rounded_output(const NoisyCall *call, WideValues result) {
    if (model_of(call) != TN_NOISE_ATTENTION || !strstr(call->op, "backward")) return 0;
    double largest = 0;
    for (int64_t i = 0; i < result.count; i++)
        if (isfinite(result.values[i])) largest = fmax(largest, fabs(result.values[i]));
    return largest / 2;
}

void perturb_result(NoiseSource *source, const NoisyCall *call, WideValues result,
                    const double *input) {
    const tn_noise_model model = model_of(call);
    const double roundoff = unit_roundoff(result.format),
                 own = amplitude_of(relative_deviation(roundoff, result.format, call->terms)),
                 hidden = model == TN_NOISE_LOG_OF_SUM
                              ? own
                              : amplitude_of(relative_deviation(roundoff, result.format, 1)),
                 common = magnitude_of_rounded_output(call, result),
                 underflow = underflow_step(result.format);
    source->roundoff = fmax(source->roundoff, roundoff);
    for (int64_t i = 0; i < result.count; i++) {
        const double y = fabs(result.values[i]);
        const double amplitude =
            own * y +
            hidden * (common + hidden_magnitude(model, y, input ? input[i] : 0, result.format));
        result.values[i] = perturbed(source, result.values[i], amplitude, underflow);
    }
}
