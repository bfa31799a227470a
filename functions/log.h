/* log. The portable one errs by at most 0.90 ULP, in float32 and in float64. */
#pragma once

#include "functions/function.h"
#include "functions/support/float_bits.h"

#ifdef VALUE_FLOAT32
enum { LOG_TERMS = 4 };
#else
enum { LOG_TERMS = 10 };
#endif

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
FORMULA Value portable_log(Value x) {
    const Exponential split = split_number(x);
    const Value n = split.exponent, f = split.excess, s = f / (2 + f), z = s * s;
    const Value rest = fma(-s, fma(-z, atanh_series(z, 1, LOG_TERMS), f), n * LN2_LOW);
    const Value y = fma(n, LN2_HIGH, f + rest);
    return x > 0 ? (x < VALUE_HIGHEST ? y : x) : x == 0 ? VALUE_LOWEST : (Value)NAN;
}

MATH_FUNCTION(log)

FORMULA Value log_formula(Evaluation *e) {
    return math_log(e, e->x[0]);
}

#if BUILDING(HOST_KERNELS)
#include "functions/support/cuda_math.h"
#include "functions/support/host_math.h"

#ifdef VALUE_FLOAT32
SPECIALISED float simulated_log(float x) {
    static const float series[] = {-0x1.0aa04ep-3F, 0x1.2073ecp-3F,  -0x1.f19b98p-4F,
                                   0x1.1e52aap-3F,  -0x1.55b172p-3F, 0x1.99da16p-3F,
                                   -0x1.fffe44p-3F, 0x1.5554fp-2F,   -0.5F};
    const GpuSplit parts = gpu_split(x, 2.0F / 3);
    const float f = parts.significand - 1;
    const float log_significand = fmaf(f * GPU_POLYNOMIAL(series, f), f, f);
    float result = fmaf(parts.exponent, (float)M_LN2, log_significand);
    result = x < INFINITY ? result : x;
    result = x < 0 ? NAN : result;
    return x == 0 ? -INFINITY : result;
}
#else
SPECIALISED double simulated_log(double x) {
    static const double series[] = {
        0x1.1380b3ae80f1ep-20, 0x1.0ee258b7a8b04p-18, 0x1.3b2669f02676fp-16, 0x1.745cba9ab0956p-14,
        0x1.c71c72d1b5154p-12, 0x1.24924923be72dp-9,  0x1.999999999a3c4p-7,  0x1.5555555555554p-4};
    const LogArgument argument = log_argument(x);
    const double u = argument.u.high;
    const double low = fma(u * u * GPU_POLYNOMIAL(series, u * u), u, argument.u.low);
    const GpuPair sum = add_octaves((GpuPair){u, low}, argument.exponent);
    double result = x == HUGE_VAL ? x : sum.high + sum.low;
    result = x < 0 ? gpu_invalid : result;
    return unless_nan(x, x == 0 ? -HUGE_VAL : result);
}
#endif

SPECIALISED Vector sleef_log(Vector x) {
    return SLEEF(log)(x);
}

void MATH_ROUTINE(log)(MathLibrary library, MathBatch batch) {
    switch (library) {
    case MATH_SLEEF:
    case MATH_ROUNDED: run_vectors(sleef_log, batch); break;
    case MATH_LIBM: run_scalars(LIBM(log), batch); break;
    case MATH_CUDA: run_scalars(simulated_log, batch); break;
    case MATH_PORTABLE: run_scalars(portable_log, batch); break;
    }
}
#endif

#if BUILDING(DEFINITIONS)
static Real exact_log(const Real *x) {
    return evaluate(mpfr_log, x[0]);
}

const FunctionTraits log_traits = {
    .exact = exact_log,
    .rules = {{"log", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_closed_on_cpu,
};

const Op op_log = {
    .info = {"log", "the natural logarithm", 1, .aten = "log", AUTOCAST(NEVER, TO_FLOAT32),
             .rounding = TN_ROUNDS, .workload = &positive_unary_workload},
    .define = define_real_unary,
    PARAMS(unary_params),
    .function = FUNCTION_log,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_log(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_log, context, &out, &(UnaryArgs){.input = input});
}
#endif
