/* asin and acos. Near 1, both come from acos(a) = 2 asin(sqrt((1 - a) / 2)). The portable ones err
 * by at most 1.32 and 1.74 ULP in float32, and 2.22 and 1.81 in float64. */
#pragma once

#include "functions/function.h"
#include "functions/support/float_bits.h"

/* The series serves up to here. */
#define ASIN_NEAR_ZERO ((Value)0.56)

/* (asin(x) - x) / x, from x^2. */
FORMULA Value asin_curve(Value square) {
#ifdef VALUE_FLOAT32
    static const Value series[] = {0x1.9ba5eep-5F, 0x1.33952ep-6F, 0x1.7f21dp-5F, 0x1.32799ep-4F,
                                   0x1.555808p-3F};
#else
    static const Value series[] = {
        0x1.0066bdc1895e9p-4, -0x1.3823b180754afp-4, 0x1.11e52cc2f79aep-4, -0x1.24eaf3526861bp-6,
        0x1.1df02a31e6cb7p-6, 0x1.47d18b0eec6ccp-7,  0x1.d0af961ba53bp-7,  0x1.1bf7734cf1c48p-6,
        0x1.6e91483144ef7p-6, 0x1.f1c6e0a4f9f81p-6,  0x1.6db6dc27fa92bp-5, 0x1.333333320f91bp-4,
        0x1.5555555555f4dp-3};
#endif
    return square * POLYNOMIAL(series, square);
}

/* asin(a) up to ASIN_NEAR_ZERO, and acos(a) / 2 beyond it. */
FORMULA Value reduced_asin(Value a) {
    const Value half_gap = (1 - a) / 2, root = sqrt(half_gap);
    const Value x = a > ASIN_NEAR_ZERO ? root : a;
    return fma(asin_curve(a > ASIN_NEAR_ZERO ? half_gap : a * a), x, x);
}

FORMULA Value asin_from_reduced(Value x, Value reduced) {
    return copysign(fabs(x) > ASIN_NEAR_ZERO ? plus_quarter_turns(-2 * reduced, 1) : reduced, x);
}

FORMULA Value acos_from_reduced(Value x, Value reduced) {
    const Value near = plus_quarter_turns(-copysign(reduced, x), 1);
    const Value far = x > 0 ? reduced : plus_quarter_turns(-reduced, 1);
    return fabs(x) > ASIN_NEAR_ZERO ? 2 * far : near;
}

FORMULA Value portable_asin(Value x) {
    return asin_from_reduced(x, reduced_asin(fabs(x)));
}

FORMULA Value portable_acos(Value x) {
    return acos_from_reduced(x, reduced_asin(fabs(x)));
}

MATH_FUNCTION(asin)
MATH_FUNCTION(acos)

FORMULA Value asin_formula(Evaluation *e) {
    return math_asin(e, e->x[0]);
}

FORMULA Value acos_formula(Evaluation *e) {
    return math_acos(e, e->x[0]);
}

#if BUILDING(HOST_KERNELS)
#include "functions/support/cuda_math.h"
#include "functions/support/host_math.h"

#ifdef VALUE_FLOAT32
/* The argument of reduced_asin's series. */
SPECIALISED float gpu_asin_argument(float a) {
    const float half_gap = (1 - a) / 2, estimate = special_rsqrt(half_gap);
    const float rough = half_gap * estimate;
    const float root = fmaf(rough, fmaf(-rough, estimate / 2, 0.5F), rough);
    return a > 1 ? NAN : a == 1 ? 0 : a > ASIN_NEAR_ZERO ? root : a;
}

SPECIALISED float simulated_asin(float x) {
    const float t = gpu_asin_argument(fabsf(x));
    return asin_from_reduced(x, fmaf(asin_curve(t * t), t, t));
}

SPECIALISED float simulated_acos(float x) {
    static const float series[] = {0x1.21d9dep-5F, 0x1.163576p-6F, 0x1.f80518p-6F,
                                   0x1.6e4272p-5F, 0x1.3327b6p-4F, 0x1.55558cp-3F};
    const float t = gpu_asin_argument(fabsf(x));
    return acos_from_reduced(x, fmaf(t * t * POLYNOMIAL(series, t * t), t, t));
}
#else
/* What M_PI_2 lacks, and where the GPU leaves the series. */
static const double quarter_turn_low = 0x1.1a62633145c07p-54, gpu_near_zero = 0x1.26666p-1;

/* sqrt((1 - a) / 2) */
SPECIALISED double gpu_half_gap_root(double a) {
    const double root = gpu_square_root((1 - a) / 2);
    return a < 1 ? root : a == 1 ? 0 : gpu_invalid;
}

SPECIALISED double simulated_asin(double x) {
    const double a = fabs(x), curve = asin_curve(a < gpu_near_zero ? a * a : (1 - a) / 2);
    const double chord = -2 * gpu_half_gap_root(a);
    const double far = chord + M_PI_4 + fma(chord, curve, quarter_turn_low) + M_PI_4;
    return copysign(a < gpu_near_zero ? fma(curve, a, a) : far, x);
}

SPECIALISED double simulated_acos(double x) {
    static const double series[] = {
        0x1.715b371155f7p-19,  -0x1.ac2fe66faac4bp-20, 0x1.9a9b88efcd9b8p-18, 0x1.d0f40a8a0c4c3p-18,
        0x1.46d4cfa9e0e1fp-16, 0x1.79c168d1e2422p-15,  0x1.c9a88c3bca54p-14,  0x1.1c4e64bd476dfp-12,
        0x1.6e8ba60009c8fp-11, 0x1.f1c71c62b05a2p-10,  0x1.6db6db6dc9f2cp-8,  0x1.333333333329cp-6,
        0x1.5555555555555p-4};
    const double a = fabs(x), gap = 1 - a, chord = 2 * gpu_half_gap_root(a);
    const double near = M_PI_2 - (fma(asin_curve(a * a), x, x) - quarter_turn_low);
    const double far = fma(gap * POLYNOMIAL(series, gap), chord, chord);
    return a < gpu_near_zero ? near : x > 0 ? far : M_PI - (far - 2 * quarter_turn_low);
}
#endif

SPECIALISED Vector sleef_asin(Vector x) {
    return SLEEF(asin)(x);
}

void MATH_ROUTINE(asin)(MathLibrary library, MathBatch batch) {
    run_version(library, batch,
                (MathVersions){sleef_asin, LIBM(asin), portable_asin, simulated_asin});
}

SPECIALISED Vector sleef_acos(Vector x) {
    return SLEEF(acos)(x);
}

void MATH_ROUTINE(acos)(MathLibrary library, MathBatch batch) {
    run_version(library, batch,
                (MathVersions){sleef_acos, LIBM(acos), portable_acos, simulated_acos});
}
#endif

#if BUILDING(DEFINITIONS)
static Real exact_asin(const Real *x) {
    return evaluate(mpfr_asin, x[0]);
}

const FunctionTraits asin_traits = {
    .exact = exact_asin,
    .rules = {{"asin", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_closed_on_cpu,
};

const Op op_asin = {
    .info = {"asin", "the inverse sine", 1, .aten = "asin", AUTOCAST(NEVER, TO_FLOAT32),
             .rounding = TN_ROUNDS, .workload = &small_unary_workload},
    REAL_UNARY(asin),
};

tn_status tn_asin(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_asin, context, &out, &(UnaryArgs){.input = input});
}

static Real exact_acos(const Real *x) {
    return evaluate(mpfr_acos, x[0]);
}

const FunctionTraits acos_traits = {
    .exact = exact_acos,
    .rules = {{"acos", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_closed_on_cpu,
};

const Op op_acos = {
    .info = {"acos", "the inverse cosine", 1, .aten = "acos", AUTOCAST(NEVER, TO_FLOAT32),
             .rounding = TN_ROUNDS, .workload = &small_unary_workload},
    REAL_UNARY(acos),
};

tn_status tn_acos(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_acos, context, &out, &(UnaryArgs){.input = input});
}
#endif
