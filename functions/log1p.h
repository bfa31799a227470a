/* log1p, log2 and log10. The portable ones err by at most 1.50, 1.10 and 1.07 ULP in float32, and
 * 1.35, 0.99 and 0.99 in float64. */
#pragma once

#include "functions/log.h"

/* The rounded 1 + x gives only the exponent. The excess is computed from x itself. */
FORMULA Value portable_log1p(Value x) {
    const Value n = split_number(1 + x).exponent, scale = two_to_the(2 - n) / 4;
    const Exponential sum = {n, fma(x, scale, scale - 1)};
    const Value y = finish_log(1 + x, log_of_parts(sum));
    return x == 0 ? x : y;
}

/* log(1 + f) (high + low) + addend, where only the last step's rounding matters much. */
FORMULA Value scaled_log(Value f, Value high, Value low, Value addend) {
    return fma(f, high, fma(log_curve(f, 0), high, fma(f, low, addend)));
}

/* What a Value of log2(e), log10(e) and log10(2) lacks. */
#ifdef VALUE_FLOAT32
#define LOG2_E_LOW 0x1.4ae0cp-26F
#define LOG10_E_LOW (-0x1.5b235ep-27F)
#define LOG10_2_LOW (-0x1.ec10cp-27F)
#else
#define LOG2_E_LOW 0x1.777d0ffda0d24p-56
#define LOG10_E_LOW 0x1.95355baaafad3p-57
#define LOG10_2_LOW (-0x1.9dc1da994fd21p-59)
#endif

FORMULA Value log2_of_parts(Exponential x) {
    return x.exponent + scaled_log(x.excess, (Value)M_LOG2E, LOG2_E_LOW, 0);
}

FORMULA Value portable_log2(Value x) {
    return finish_log(x, log2_of_parts(split_number(x)));
}

FORMULA Value portable_log10(Value x) {
    const Exponential split = split_number(x);
    const Value n = split.exponent, log10_2 = (Value)0x1.34413509f79ffp-2;
    const Value rest = scaled_log(split.excess, (Value)M_LOG10E, LOG10_E_LOW, n * LOG10_2_LOW);
    return finish_log(x, fma(n, log10_2, rest));
}

MATH_FUNCTION(log1p)
MATH_FUNCTION(log2)
MATH_FUNCTION(log10)

FORMULA Value log1p_formula(Evaluation *e) {
    return math_log1p(e, e->x[0]);
}

FORMULA Value log2_formula(Evaluation *e) {
    return math_log2(e, e->x[0]);
}

FORMULA Value log10_formula(Evaluation *e) {
    return math_log10(e, e->x[0]);
}

#if BUILDING(HOST_KERNELS)
#include "functions/support/cuda_log.h"
#include "functions/support/host_math.h"

#ifdef VALUE_FLOAT32
SPECIALISED float simulated_log2(float x) {
    static const float series[] = {0x1.8d64fep-4F, -0x1.58fe6p-3F,  0x1.5f9e54p-3F, -0x1.6e9c86p-3F,
                                   0x1.a417e8p-3F, -0x1.ec7916p-3F, 0x1.277f32p-2F, -0x1.715492p-2F,
                                   0x1.ec7094p-2F, -0x1.715476p-1F};
    const GpuSplit parts = gpu_split(x, (float)M_SQRT1_2);
    const float f = parts.significand - 1;
    return finish_log(x, parts.exponent + fmaf(f, log2_e, f * (f * POLYNOMIAL(series, f))));
}

SPECIALISED float simulated_log10(float x) {
    return simulated_log(x) * (float)M_LOG10E;
}
#else
SPECIALISED double simulated_log2(double x) {
    const double natural = simulated_log(x);
    return fma(natural, M_LOG2E, natural * LOG2_E_LOW);
}

SPECIALISED double simulated_log10(double x) {
    const double natural = simulated_log(x);
    return fma(natural, M_LOG10E, natural * LOG10_E_LOW);
}
#endif

/* SLEEF 3.5 gives infinity for the largest arguments, where PyTorch's later SLEEF takes log(x). */
SPECIALISED Vector sleef_log1p(Vector x) {
    const Mask is_huge = x > (Value)(sizeof(Value) == sizeof(float) ? 1e38 : 1e307);
    const Vector y = SLEEF(log1p)(x);
    return mask_bits(is_huge) ? vector_select(is_huge, SLEEF(log)(x), y) : y;
}

void MATH_ROUTINE(log1p)(MathLibrary library, MathBatch batch) {
    run_version(library, batch,
                (MathVersions){sleef_log1p, LIBM(log1p), portable_log1p, simulated_log1p});
}

SPECIALISED Vector sleef_log2(Vector x) {
    return SLEEF(log2)(x);
}

void MATH_ROUTINE(log2)(MathLibrary library, MathBatch batch) {
    run_version(library, batch,
                (MathVersions){sleef_log2, LIBM(log2), portable_log2, simulated_log2});
}

SPECIALISED Vector sleef_log10(Vector x) {
    return SLEEF(log10)(x);
}

void MATH_ROUTINE(log10)(MathLibrary library, MathBatch batch) {
    run_version(library, batch,
                (MathVersions){sleef_log10, LIBM(log10), portable_log10, simulated_log10});
}
#endif

#if BUILDING(DEFINITIONS)
static Real exact_log1p(const Real *x) {
    return evaluate(mpfr_log1p, x[0]);
}

const FunctionTraits log1p_traits = {
    .exact = exact_log1p,
    .rules = {{"log1p", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
};

const Op op_log1p = {
    .info = {"log1p", "log(1 + input), accurate near 0", 1, .aten = "log1p",
             AUTOCAST(NEVER, TO_FLOAT32), .rounding = TN_ROUNDS,
             .workload = &positive_unary_workload},
    REAL_UNARY(log1p),
};

tn_status tn_log1p(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_log1p, context, &out, &(UnaryArgs){.input = input});
}

static Real exact_log2(const Real *x) {
    return evaluate(mpfr_log2, x[0]);
}

const FunctionTraits log2_traits = {
    .exact = exact_log2,
    .rules = {{"log2", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_closed_on_cpu,
};

const Op op_log2 = {
    .info = {"log2", "the logarithm to base 2", 1, .aten = "log2", AUTOCAST(NEVER, TO_FLOAT32),
             .rounding = TN_ROUNDS, .workload = &positive_unary_workload},
    REAL_UNARY(log2),
};

tn_status tn_log2(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_log2, context, &out, &(UnaryArgs){.input = input});
}

static Real exact_log10(const Real *x) {
    return evaluate(mpfr_log10, x[0]);
}

const FunctionTraits log10_traits = {
    .exact = exact_log10,
    .rules = {{"log10", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_closed_on_cpu,
};

const Op op_log10 = {
    .info = {"log10", "the logarithm to base 10", 1, .aten = "log10", AUTOCAST(NEVER, TO_FLOAT32),
             .rounding = TN_ROUNDS, .workload = &positive_unary_workload},
    REAL_UNARY(log10),
};

tn_status tn_log10(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_log10, context, &out, &(UnaryArgs){.input = input});
}
#endif
