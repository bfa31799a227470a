/* sinh and cosh. The portable ones err by at most 1.63 and 1.60 ULP in float32, and 1.45 and 1.46
 * in float64. */
#pragma once

#include "functions/expm1.h"

/* From here on, both overflow. */
#ifdef VALUE_FLOAT32
#define SINH_LIMIT 0x1.65a9fap6F
#else
#define SINH_LIMIT 0x1.633ce8fb9f87ep9
#endif

/* exp(a) / 2 - subtrahend, for a >= 0. */
FORMULA Value half_exp_minus(Value a, Value subtrahend) {
    Exponential split = split_expm1(a > SINH_LIMIT ? SINH_LIMIT : a);
    split.exponent -= 1;
    return exponential_minus(split, subtrahend);
}

/* For |x| < 1. */
FORMULA Value sinh_near_zero(Value x) {
#ifdef VALUE_FLOAT32
    static const Value series[] = {0x1.7a15b4p-19F, 0x1.9ffe92p-13F, 0x1.111134p-7F,
                                   0x1.555556p-3F};
#else
    static const Value series[] = {
        0x1.b4c75ab274c53p-41, 0x1.611a561d87defp-33, 0x1.ae64671b18f5cp-26, 0x1.71de3a465b1e4p-19,
        0x1.a01a01a02899dp-13, 0x1.11111111110a6p-7,  0x1.5555555555556p-3};
#endif
    return fma(x * x * POLYNOMIAL(series, x * x), x, x);
}

/* With t = expm1(|x|) / 2, it is t + t / (2t + 1). In float64 this is CUDA's formula too. */
FORMULA Value portable_sinh(Value x) {
    const Value a = fabs(x), t = half_exp_minus(a, (Value)0.5);
    const Value near = sinh_near_zero(a), far = t + t / fma((Value)2, t, (Value)1);
    return copysign(a < 1 ? near : a >= SINH_LIMIT ? VALUE_HIGHEST : far, x);
}

FORMULA Value portable_cosh(Value x) {
    const Value a = fabs(x), half = half_exp_minus(a, 0), y = half + (Value)0.25 / half;
    return a >= SINH_LIMIT ? VALUE_HIGHEST : y;
}

MATH_FUNCTION(sinh)
MATH_FUNCTION(cosh)

FORMULA Value sinh_formula(Evaluation *e) {
    return math_sinh(e, e->x[0]);
}

FORMULA Value cosh_formula(Evaluation *e) {
    return math_cosh(e, e->x[0]);
}

#if BUILDING(HOST_KERNELS)
#include "functions/support/cuda_math.h"
#include "functions/support/host_math.h"

#ifdef VALUE_FLOAT32
/* (exp(a) + sign exp(-a)) / 2. The reciprocal of a large number is too small to matter. */
SPECIALISED float gpu_hyperbolic(float a, float sign) {
    const float quarter = gpu_shifted_exp(a, -2);
    const float y = fmaf(2, quarter, sign / 8 * special_reciprocal(saturate(quarter, 0, 0x1p60F)));
    return is_nan(a) ? a : y;
}

SPECIALISED float simulated_sinh(float x) {
    const float near = sinh_near_zero(x), far = gpu_hyperbolic(fabsf(x), -1);
    return fabsf(x) >= 1 ? copysignf(far, x) : near;
}

SPECIALISED float simulated_cosh(float x) {
    return gpu_hyperbolic(fabsf(x), 1);
}
#else
static Value (*const simulated_sinh)(Value) = NULL; /* the portable one serves */

SPECIALISED double simulated_cosh(double x) {
    const double a = fabs(x), n = fma(a, M_LOG2E, integer_shift) - integer_shift;
    const double quarter =
        gpu_exp_near_zero(fma(n, -ln2_low, fma(n, -M_LN2, a))) * power_of_two(n - 2);
    const double half = fma(gpu_reciprocal(quarter < 0x1p60 ? quarter : 0x1p60), 0x1p-4, quarter);
    return a >= 0x1.633cfp9 ? HUGE_VAL : 2 * half;
}
#endif

SPECIALISED Vector sleef_sinh(Vector x) {
    return SLEEF(sinh)(x);
}

void MATH_ROUTINE(sinh)(MathLibrary library, MathBatch batch) {
    run_version(library, batch,
                (MathVersions){sleef_sinh, LIBM(sinh), portable_sinh, simulated_sinh});
}

SPECIALISED Vector sleef_cosh(Vector x) {
    return SLEEF(cosh)(x);
}

void MATH_ROUTINE(cosh)(MathLibrary library, MathBatch batch) {
    run_version(library, batch,
                (MathVersions){sleef_cosh, LIBM(cosh), portable_cosh, simulated_cosh});
}
#endif

#if BUILDING(DEFINITIONS)
static Real exact_sinh(const Real *x) {
    return evaluate(mpfr_sinh, x[0]);
}

const FunctionTraits sinh_traits = {
    .exact = exact_sinh,
    .rules = {{"sinh", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_sleef_on_cpu,
};

const Op op_sinh = {
    .info = {"sinh", "the hyperbolic sine", 1, .aten = "sinh", AUTOCAST(NEVER, TO_FLOAT32),
             .rounding = TN_ROUNDS, .workload = &unary_workload},
    REAL_UNARY(sinh),
};

tn_status tn_sinh(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_sinh, context, &out, &(UnaryArgs){.input = input});
}

static Real exact_cosh(const Real *x) {
    return evaluate(mpfr_cosh, x[0]);
}

const FunctionTraits cosh_traits = {
    .exact = exact_cosh,
    .rules = {{"cosh", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_sleef_on_cpu,
};

const Op op_cosh = {
    .info = {"cosh", "the hyperbolic cosine", 1, .aten = "cosh", AUTOCAST(NEVER, TO_FLOAT32),
             .rounding = TN_ROUNDS, .workload = &unary_workload},
    REAL_UNARY(cosh),
};

tn_status tn_cosh(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_cosh, context, &out, &(UnaryArgs){.input = input});
}
#endif
