/* asinh, acosh and atanh. Each is log1p of a quantity in which nothing cancels. The portable ones
 * err by at most 1.92, 2.09 and 2.17 ULP in float32, and 1.77, 2.00 and 1.87 in float64. */
#pragma once

#include "functions/log1p.h"

/* Beyond this, asinh(x) and acosh(x) are log(2x), and x^2 might overflow. */
#define LARGE_AREA ((Value)((Bits)1 << FRACTION_BITS))

FORMULA Value portable_asinh(Value x) {
    const Value a = fabs(x), excess = fma(a, a / (1 + sqrt(fma(a, a, (Value)1))), a);
    const bool is_large = a > LARGE_AREA;
    return copysign(portable_log1p(is_large ? a : excess) + (is_large ? (Value)M_LN2 : 0), x);
}

FORMULA Value portable_acosh(Value x) {
    const Value root = sqrt(fma(x, x, (Value)-1));
    const bool is_large = x > LARGE_AREA;
    const Value y = portable_log1p(x - 1 + (is_large ? 0 : root)) + (is_large ? (Value)M_LN2 : 0);
    return x < 1 ? (Value)NAN : y;
}

FORMULA Value portable_atanh(Value x) {
    const Value a = fabs(x);
    return copysign(portable_log1p(2 * a / (1 - a)) / 2, x);
}

MATH_FUNCTION(asinh)
MATH_FUNCTION(acosh)
MATH_FUNCTION(atanh)

FORMULA Value asinh_formula(Evaluation *e) {
    return math_asinh(e, e->x[0]);
}

FORMULA Value acosh_formula(Evaluation *e) {
    return math_acosh(e, e->x[0]);
}

FORMULA Value atanh_formula(Evaluation *e) {
    return math_atanh(e, e->x[0]);
}

#if BUILDING(HOST_KERNELS)
#include "functions/support/cuda_log.h"
#include "functions/support/host_math.h"

#ifdef VALUE_FLOAT32
SPECIALISED float simulated_asinh(float x) {
    const float a = fabsf(x), sum = fmaf(a, a, 1);
    const float excess = fmaf(a, a * special_reciprocal(fmaf(sum, special_rsqrt(sum), 1)), a);
    const bool is_large = a > LARGE_AREA;
    return copysignf(simulated_log1p(is_large ? a : excess) + (is_large ? (float)M_LN2 : 0), x);
}

SPECIALISED float simulated_acosh(float x) {
    const float square = fmaf(x, x, -1), estimate = special_rsqrt(square),
                rough = square * estimate;
    const float root = fmaf(fmaf(-rough, rough, square), estimate / 2, rough);
    const bool is_large = x - 1 > LARGE_AREA;
    const float y = simulated_log1p(x - 1 + (is_large ? -1 - FLT_EPSILON : root)) +
                    (is_large ? (float)M_LN2 : 0);
    return x > 1 ? y : x == 1 ? 0 : NAN;
}

SPECIALISED float simulated_atanh(float x) {
    const float a = fabsf(x), y = simulated_log1p(a * (2 * special_reciprocal(1 - a))) / 2;
    return copysignf(a < 1 ? y : a == 1 ? INFINITY : NAN, x);
}
#else
SPECIALISED double simulated_asinh(double x) {
    const double a = fabs(x), sum = fma(a, a, 1.0), estimate = special_rsqrt_double(sum);
    const double error = fma(sum, -(estimate * estimate), 1.0);
    const double inverse_root = fma(fma(0.375, error, 0.5), error * estimate, estimate);
    const double excess = fma(a, a * gpu_reciprocal(fma(sum, inverse_root, 1.0)), a);
    const bool is_large = a >= 0x1p63;
    return copysign(simulated_log1p(is_large ? a : excess) + (is_large ? M_LN2 : 0), x);
}

SPECIALISED double simulated_acosh(double x) {
    const double root = gpu_square_root(fma(x, x, -1.0));
    const bool is_large = x - 1 >= LARGE_AREA;
    const double y =
        simulated_log1p(x - 1 + (is_large ? -1 - DBL_EPSILON : root)) + (is_large ? M_LN2 : 0);
    return x > 1 ? y : x == 1 ? 0 : gpu_invalid;
}

SPECIALISED double simulated_atanh(double x) {
    const double a = fabs(x);
    return copysign(simulated_log1p(2 * a / (1 - a)) / 2, x);
}
#endif

SPECIALISED Vector sleef_asinh(Vector x) {
    return SLEEF(asinh)(x);
}

void MATH_ROUTINE(asinh)(MathLibrary library, MathBatch batch) {
    run_version(library, batch,
                (MathVersions){sleef_asinh, LIBM(asinh), portable_asinh, simulated_asinh});
}

SPECIALISED Vector sleef_acosh(Vector x) {
    return SLEEF(acosh)(x);
}

void MATH_ROUTINE(acosh)(MathLibrary library, MathBatch batch) {
    run_version(library, batch,
                (MathVersions){sleef_acosh, LIBM(acosh), portable_acosh, simulated_acosh});
}

SPECIALISED Vector sleef_atanh(Vector x) {
    return SLEEF(atanh)(x);
}

void MATH_ROUTINE(atanh)(MathLibrary library, MathBatch batch) {
    run_version(library, batch,
                (MathVersions){sleef_atanh, LIBM(atanh), portable_atanh, simulated_atanh});
}
#endif

#if BUILDING(DEFINITIONS)
static Real exact_asinh(const Real *x) {
    return evaluate(mpfr_asinh, x[0]);
}

const FunctionTraits asinh_traits = {
    .exact = exact_asinh,
    .rules = {{"asinh", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_libm_on_cpu,
};

const Op op_asinh = {
    .info = {"asinh", "the inverse hyperbolic sine", 1, .aten = "asinh", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &unary_workload},
    REAL_UNARY(asinh),
};

tn_status tn_asinh(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_asinh, context, &out, &(UnaryArgs){.input = input});
}

static Real exact_acosh(const Real *x) {
    return evaluate(mpfr_acosh, x[0]);
}

const FunctionTraits acosh_traits = {
    .exact = exact_acosh,
    .rules = {{"acosh", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_libm_on_cpu,
};

const Op op_acosh = {
    .info = {"acosh", "the inverse hyperbolic cosine", 1, .aten = "acosh", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &positive_unary_workload},
    REAL_UNARY(acosh),
};

tn_status tn_acosh(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_acosh, context, &out, &(UnaryArgs){.input = input});
}

static Real exact_atanh(const Real *x) {
    return evaluate(mpfr_atanh, x[0]);
}

const FunctionTraits atanh_traits = {
    .exact = exact_atanh,
    .rules = {{"atanh", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_sleef_on_cpu,
};

const Op op_atanh = {
    .info = {"atanh", "the inverse hyperbolic tangent", 1, .aten = "atanh", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &small_unary_workload},
    REAL_UNARY(atanh),
};

tn_status tn_atanh(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_atanh, context, &out, &(UnaryArgs){.input = input});
}
#endif
