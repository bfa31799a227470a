/* expm1 and exp2. The portable ones err by at most 1.45 and 1.16 ULP in float32, and 1.17 and 0.99
 * in float64. */
#pragma once

#include "functions/function.h"
#include "functions/support/float_bits.h"

/* Beyond EXPM1_LIMIT, exp(x) overflows. Below EXPM1_REDUCES, no power of two is taken out. */
#ifdef VALUE_FLOAT32
#define EXPM1_LIMIT 89.0F
#define EXPM1_REDUCES 0x1.a3d70ap-2F
#else
#define EXPM1_LIMIT 710.0
#define EXPM1_REDUCES 0x1.9f324p-2
#endif

FORMULA Value expm1_near_zero(Value x) {
#ifdef VALUE_FLOAT32
    static const Value series[] = {0x1.6bd7ccp-10F, 0x1.12acc6p-7F, 0x1.5557c6p-5F, 0x1.5553ecp-3F,
                                   0x1.fffffcp-2F};
#else
    static const Value series[] = {0x1.1f4076acd15b6p-29,
                                   0x1.af86d8ebd13cdp-26,
                                   0x1.27e5092ba033dp-22,
                                   0x1.71dde6c5f9da1p-19,
                                   0x1.a01a018d034e6p-16,
                                   0x1.a01a01b3b694p-13,
                                   0x1.6c16c16c1b5ddp-10,
                                   0x1.111111110f74dp-7,
                                   0x1.555555555554dp-5,
                                   0x1.5555555555557p-3,
                                   0x1p-1};
#endif
    return fma(x * POLYNOMIAL(series, x), x, x);
}

/* exp(x), in parts. */
FORMULA Exponential split_expm1(Value x) {
#ifdef VALUE_FLOAT32
    const Value nearest = nearest_whole(x * (Value)M_LOG2E),
                ln2[] = {0x1.62e4p-1F, 0x1.7f7d1cp-20F};
#else
    const Value nearest = fma(x, M_LOG2E, ROUNDER) - ROUNDER,
                ln2[] = {M_LN2, 0x1.abc9e3b39803fp-56};
#endif
    const Value n = fabs(x) < EXPM1_REDUCES ? 0 : nearest;
    const Exponential split = {n, expm1_near_zero(fma(-n, ln2[1], fma(-n, ln2[0], x)))};
    return split;
}

/* x - subtrahend, rounded once. The exponent of x may be one more than a Value's largest. */
FORMULA Value exponential_minus(Exponential x, Value subtrahend) {
    const bool is_top = x.exponent > EXPONENT_BIAS;
    const Value scale = two_to_the(is_top ? (Value)EXPONENT_BIAS : x.exponent);
    const Value y = fma(x.excess, scale, scale - subtrahend);
    return is_top ? y + y : y;
}

/* As CUDA 13.0's libdevice computes it, which needs no approximate instruction for this. */
FORMULA Value portable_expm1(Value x) {
    const Value limited = x < -53 ? -53 : x > EXPM1_LIMIT ? EXPM1_LIMIT : x;
    const Value y = exponential_minus(split_expm1(limited), 1);
    return x == 0 ? x : y;
}

/* From here on, 2^x rounds to zero or overflows. */
enum { EXP2_LIMIT = EXPONENT_BIAS + FRACTION_BITS };

FORMULA Value portable_exp2(Value x) {
    const Value limited = within_limit(x, EXP2_LIMIT), n = nearest_whole(limited), r = limited - n;
    return times_two_to_the(1 + expm1_near_zero(fma(r, LN2_HIGH, r * LN2_LOW)), n);
}

MATH_FUNCTION(expm1)
MATH_FUNCTION(exp2)

FORMULA Value expm1_formula(Evaluation *e) {
    return math_expm1(e, e->x[0]);
}

FORMULA Value exp2_formula(Evaluation *e) {
    return math_exp2(e, e->x[0]);
}

#if BUILDING(HOST_KERNELS)
#include "functions/support/cuda_math.h"
#include "functions/support/host_math.h"

#ifdef VALUE_FLOAT32
/* The unit flushes subnormals, so the GPU gets those by squaring. */
SPECIALISED float simulated_exp2(float x) {
    const bool is_subnormal = x < -126;
    const float y = special_exp2(is_subnormal ? x / 2 : x);
    return is_nan(x) ? x : y * (is_subnormal ? y : 1);
}
#else
SPECIALISED double simulated_exp2(double x) {
    const double limited = within_limit(x, EXP2_LIMIT), n = nearest_whole(limited), r = limited - n;
    return times_two_to_the(gpu_exp_near_zero(fma(r, M_LN2, r * ln2_low)), n);
}
#endif

SPECIALISED Vector sleef_expm1(Vector x) {
    return SLEEF(expm1)(x);
}

void MATH_ROUTINE(expm1)(MathLibrary library, MathBatch batch) {
    run_version(library, batch, (MathVersions){sleef_expm1, LIBM(expm1), portable_expm1, NULL});
}

SPECIALISED Vector sleef_exp2(Vector x) {
    return SLEEF(exp2)(x);
}

void MATH_ROUTINE(exp2)(MathLibrary library, MathBatch batch) {
    batch.is_native = false; /* SLEEF's exp2 is the quicker, and is right everywhere */
    run_version(library, batch,
                (MathVersions){sleef_exp2, LIBM(exp2), portable_exp2, simulated_exp2});
}
#endif

#if BUILDING(DEFINITIONS)
static Real exact_expm1(const Real *x) {
    return evaluate(mpfr_expm1, x[0]);
}

const FunctionTraits expm1_traits = {
    .exact = exact_expm1,
    .rules = {{"expm1", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
};

const Op op_expm1 = {
    .info = {"expm1", "exp(input) - 1, accurate near 0", 1, .aten = "expm1",
             AUTOCAST(NEVER, TO_FLOAT32), .rounding = TN_ROUNDS, .workload = &unary_workload},
    REAL_UNARY(expm1),
};

tn_status tn_expm1(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_expm1, context, &out, &(UnaryArgs){.input = input});
}

static Real exact_exp2(const Real *x) {
    return evaluate(mpfr_exp2, x[0]);
}

const FunctionTraits exp2_traits = {
    .exact = exact_exp2,
    .rules = {{"exp2", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_sleef_on_cpu,
};

const Op op_exp2 = {
    .info = {"exp2", "2 to the power of input", 1, .aten = "exp2", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &unary_workload},
    REAL_UNARY(exp2),
};

tn_status tn_exp2(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_exp2, context, &out, &(UnaryArgs){.input = input});
}
#endif
