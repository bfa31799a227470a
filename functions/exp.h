/* exp. The portable one errs by at most 1.06 ULP in float32, and 0.99 in float64. */
#pragma once

#include "functions/function.h"
#include "functions/support/float_bits.h"

#ifdef VALUE_FLOAT32
enum { EXP_TERMS = 6, EXP_LIMIT = 105 };
#else
enum { EXP_TERMS = 12, EXP_LIMIT = 746 };
#endif

/* Of x^k in exp(x). */
FORMULA Value exp_coefficient(int k) {
    return (Value)(1 / factorial(k));
}

/* Taylor's series, after taking whole powers of two out of x + x_low. */
FORMULA Exponential split_exp(Value x, Value x_low) {
    const Value n = nearest_whole(x * (Value)M_LOG2E);
    const Value r = fma(-n, LN2_HIGH, x) + fma(-n, LN2_LOW, x_low);
    Value series = 0;
    UNROLLED
    for (int k = EXP_TERMS + 1; k >= 2; k--)
        series = fma(series, r, exp_coefficient(k));
    const Exponential split = {n, fma(r * r, series, r)};
    return split;
}

FORMULA Value exp_of_sum(Value x, Value x_low) {
    const Exponential e = split_exp(within_limit(x, EXP_LIMIT), fabs(x) < EXP_LIMIT ? x_low : 0);
    return times_two_to_the(1 + e.excess, e.exponent);
}

FORMULA Value portable_exp(Value x) {
    return exp_of_sum(x, 0);
}

MATH_FUNCTION(exp)

FORMULA Value exp_formula(Evaluation *e) {
    return math_exp(e, e->x[0]);
}

#ifdef ISA_NAME
#include "backends/cpu/simd/vector.h"

/* portable_exp on several vectors at once, with the same bits where the processor fuses. */
enum { INTERLEAVED = VECTOR_REGISTERS / 4 };

/* One step of Horner's rule. */
SPECIALISED void extend_series(int count, Vector *series, const Vector *x, Value coefficient) {
    for (int v = 0; v < count; v++)
        series[v] = vector_multiply_add(series[v], x[v], vector_broadcast(coefficient));
}

/* As split_exp: x becomes 1 + excess, and `rounded` the exponent plus ROUNDER. */
SPECIALISED void split_exp_in_step(int count, Vector *x, Vector *rounded) {
    Vector series[INTERLEAVED];
    for (int v = 0; v < count; v++) {
        rounded[v] = x[v] * (Value)M_LOG2E + ROUNDER;
        const Vector n = rounded[v] - ROUNDER;
        x[v] = vector_multiply_add(n, vector_broadcast(-LN2_HIGH), x[v]) + n * -LN2_LOW;
        series[v] = vector_broadcast(exp_coefficient(EXP_TERMS + 1));
    }
    UNROLLED
    for (int k = EXP_TERMS; k >= 2; k--)
        extend_series(count, series, x, exp_coefficient(k));
    for (int v = 0; v < count; v++)
        x[v] = 1 + vector_multiply_add(x[v] * x[v], series[v], x[v]);
}

/* The bits of ROUNDER, and of half of them, fall off the top. */
SPECIALISED Vector two_to_the_low_bits(VectorBits bits) {
    return (Vector)((bits + EXPONENT_BIAS) << FRACTION_BITS);
}

/* Only the second of two scalings rounds, so it is no matter how the exponent is halved. */
SPECIALISED Vector scale_by_rounded(Vector x, Vector rounded) {
#if VECTOR_SCALES
    return vector_scale(x, rounded - ROUNDER);
#else
    const VectorBits whole = (VectorBits)rounded, half = whole >> 1;
    return x * two_to_the_low_bits(half) * two_to_the_low_bits(whole - half);
#endif
}

/* x is the second operand of the minimum and the maximum, so that a NaN survives the clamp. */
SPECIALISED void portable_exp_in_step(int count, Vector *x) {
    Vector rounded[INTERLEAVED];
    for (int v = 0; v < count; v++)
        x[v] =
            vector_min_second_if_nan(vector_broadcast(EXP_LIMIT),
                                     vector_max_second_if_nan(vector_broadcast(-EXP_LIMIT), x[v]));
    split_exp_in_step(count, x, rounded);
    for (int v = 0; v < count; v++)
        x[v] = scale_by_rounded(x[v], rounded[v]);
}
#endif

#if BUILDING(HOST_KERNELS)
#include "functions/support/cuda_math.h"
#include "functions/support/host_math.h"

SPECIALISED Vector sleef_exp(Vector x) {
    Vector y = SLEEF(exp)(x);
    for (unsigned lanes = doubtful_overflows(y); lanes; lanes &= lanes - 1)
        y[__builtin_ctz(lanes)] = exp(x[__builtin_ctz(lanes)]);
    return y;
}

#ifdef VALUE_FLOAT32
/* About x / log 2, within the normal exponents. */
SPECIALISED int32_t exp_exponent(float x) {
    /* The GPU maps that range to [0, 1], where it clamps for free, and rounds down on the way
     * back. In double the product is exact. */
    const float position = saturate(fmaf(x, 0x1.77313ap-8F, 0.5F), 0, 1);
    return (int32_t)((double)position * 252) - 126; /* audit: deliberate */
}

enum { EXP_BLOCK = 256 };

/* In one loop the chain of dependent steps is too long for a processor to overlap iterations. */
static void simulate_exp_block(float *y, const float *x, int64_t count) {
    int32_t exponents[EXP_BLOCK], arguments[EXP_BLOCK];
    for (int64_t i = 0; i < count; i++)
        exponents[i] = exp_exponent(x[i]);
    for (int64_t i = 0; i < count; i++) {
        const float rest = fmaf(x[i], log2_e, (float)-exponents[i]);
        arguments[i] = special_exp2_argument(fmaf(x[i], 0x1.4ae0cp-26F, rest));
    }
    for (int64_t i = 0; i < count; i++) {
        const float power = special_exp2_finish(arguments[i]) * power_of_two(exponents[i]);
        y[i] = is_nan(x[i]) ? NAN : power;
    }
}

static void run_simulated_exp(MathBatch batch) {
    for (int64_t i = 0; i < batch.count; i += EXP_BLOCK)
        simulate_exp_block(batch.results + i, batch.x + i, min_i64(EXP_BLOCK, batch.count - i));
}
#else
static void run_simulated_exp(MathBatch batch) {
    run_scalars(simulated_exp, batch);
}
#endif

static void run_portable_exp(MathBatch batch) {
    if (VECTOR_FUSES) batch = run_interleaved(portable_exp_in_step, INTERLEAVED, batch);
    run_scalars(portable_exp, batch);
}

void MATH_ROUTINE(exp)(MathLibrary library, MathBatch batch) {
    switch (library) {
    case MATH_SLEEF:
    case MATH_ROUNDED: run_vectors(sleef_exp, batch); break;
    case MATH_LIBM: run_scalars(LIBM(exp), batch); break;
    case MATH_CUDA: run_simulated_exp(batch); break;
    case MATH_PORTABLE: run_portable_exp(batch); break;
    }
}
#endif

#if BUILDING(DEFINITIONS)
static Real exact_exp(const Real *x) {
    return exponential(x[0]);
}

const FunctionTraits exp_traits = {
    .exact = exact_exp,
    .rules = {{"exp", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_closed_on_cpu,
};

const Op op_exp = {
    .info = {"exp", "e to the power of input", 1, .aten = "exp", AUTOCAST(NEVER, TO_FLOAT32),
             .rounding = TN_ROUNDS, .workload = &unary_workload},
    .define = define_real_unary,
    PARAMS(unary_params),
    .function = FUNCTION_exp,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_exp(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_exp, context, &out, &(UnaryArgs){.input = input});
}
#endif
