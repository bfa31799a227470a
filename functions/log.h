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

/* log(1 + f) - f + addend. The logarithm is 2 atanh(s), where s = f / (2 + f), so 2s = f - sf. */
FORMULA Value log_curve(Value f, Value addend) {
    const Value s = f / (2 + f), z = s * s;
    return fma(-s, fma(-z, atanh_series(z, 1, LOG_TERMS), f), addend);
}

FORMULA Value log_of_parts(Exponential x) {
    return fma(x.exponent, LN2_HIGH, x.excess + log_curve(x.excess, x.exponent * LN2_LOW));
}

/* A logarithm of x, given what it is if x is positive and finite. */
FORMULA Value finish_log(Value x, Value y) {
    return x > 0 ? (x < VALUE_HIGHEST ? y : x) : x == 0 ? VALUE_LOWEST : (Value)NAN;
}

FORMULA Value portable_log(Value x) {
    return finish_log(x, log_of_parts(split_number(x)));
}

MATH_FUNCTION(log)

FORMULA Value log_formula(Evaluation *e) {
    return math_log(e, e->x[0]);
}

#if BUILDING(HOST_KERNELS)
#include "functions/support/cuda_log.h"
#include "functions/support/host_math.h"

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
