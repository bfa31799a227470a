/* Quotients that are rounded to whole numbers, and their remainders. */
#pragma once

#include "functions/function.h"

#ifdef VALUE_INT64
/* The ops refuse a zero divisor. Dividing the lowest integer by -1 would trap, and here wraps. */
FORMULA Value trunc_divide_formula(Evaluation *e) {
    const Value a = e->x[0], b = e->x[1];
    return b == 0 || b == -1 ? times(a, b) : a / b;
}

FORMULA Value fmod_formula(Evaluation *e) {
    return plus(e->x[0], times(trunc_divide_formula(e), times(e->x[1], -1)));
}
#else
FORMULA Value trunc_divide_formula(Evaluation *e) {
    return trunc(e->x[0] / e->x[1]);
}

/* fmod never rounds, so all libraries agree. */
FORMULA Value portable_fmod(Value a, Value b) {
    return fmod(a, b);
}

BINARY_MATH_FUNCTION(fmod)

FORMULA Value fmod_formula(Evaluation *e) {
    return math_fmod(e, e->x[0], e->x[1]);
}
#endif

/* Whether the quotient that leaves fmod's `rest` is one above the floored quotient. */
FORMULA bool exceeds_floor(Value rest, Value divisor) {
    return (rest != 0) & ((rest < 0) != (divisor < 0));
}

FORMULA Value remainder_formula(Evaluation *e) {
    const Value rest = fmod_formula(e), divisor = e->x[1];
    return exceeds_floor(rest, divisor) ? plus(rest, divisor) : rest;
}

/* floor(a / b) would be one too high where the division rounds up to a whole number. So, as in
 * Python and in c10's div_floor_floating, the remainder is taken off first. */
FORMULA Value floor_divide_formula(Evaluation *e) {
    const Value rest = fmod_formula(e), excess = exceeds_floor(rest, e->x[1]) ? 1 : 0;
#ifdef VALUE_INT64
    return trunc_divide_formula(e) - excess;
#else
    const Value a = e->x[0], b = e->x[1], nearly_whole = (a - rest) / b - excess;
    const Value below = floor(nearly_whole);
    const Value nearest = nearly_whole - below > (Value)0.5 ? below + 1 : below;
    return b == 0 ? a / b : nearly_whole == 0 ? copysign((Value)0, a / b) : nearest;
#endif
}

#if BUILDING(HOST_KERNELS) && !defined(VALUE_INT64)
#include "functions/support/float_bits.h"
#include "functions/support/host_math.h"

/* Whether the divisor is finite, and the quotient so small that rounding moves it by under 1. */
SPECIALISED bool is_short_division(Value a, Value b) {
    const Value divisor = fabs(b), ratio = fabs(a / b);
    return (divisor < VALUE_HIGHEST) & (ratio < (Value)((Bits)1 << FRACTION_BITS));
}

/* The truncated quotient is right or one too high, and either way the FMA is exact. */
SPECIALISED Value short_fmod(Value a, Value b) {
    const Value x = fabs(a), y = fabs(b), rest = fma(-trunc(x / y), y, x);
    return copysign(rest < 0 ? rest + y : rest, a);
}

void MATH_ROUTINE(fmod)(MathLibrary library, MathBatch batch) {
    (void)library;
    Bits long_divisions = 0;
    for (int64_t i = 0; i < batch.count; i++)
        long_divisions += !is_short_division(batch.x[i], batch.y[i]);
    if (VECTOR_FUSES && long_divisions == 0)
        run_scalar_pairs(short_fmod, batch);
    else
        run_scalar_pairs(portable_fmod, batch);
}
#endif

#if BUILDING(DEFINITIONS)
/* The arguments are doubles, and the C library's fmod of those is exact. */
static Real exact_fmod(const Real *x) {
    return real(fmod(nearest_double(x[0]), nearest_double(x[1])));
}

static Real exact_remainder(const Real *x) {
    Real rest = exact_fmod(x);
    const bool signs_differ = !mpfr_zero_p(rest) && !mpfr_signbit(rest) != !mpfr_signbit(x[1]);
    return signs_differ ? add(rest, x[1]) : rest;
}

static Real exact_trunc_divide(const Real *x) {
    return evaluate(mpfr_rint_trunc, quotient(x[0], x[1]));
}

/* An infinite dividend gives NaN, and a negative quotient by an infinite divisor -1. */
static Real exact_floor_divide(const Real *x) {
    Real ratio = quotient(x[0], x[1]);
    if (mpfr_zero_p(x[0]) || mpfr_zero_p(x[1])) return ratio;
    if (mpfr_inf_p(x[0])) return real((double)NAN);
    return mpfr_zero_p(ratio) && mpfr_signbit(ratio) ? whole(-1) : evaluate(mpfr_rint_floor, ratio);
}

/* PyTorch's CPU takes fmod from SLEEF, which gives NaN where the quotient overflows. */
const FunctionTraits fmod_traits = {
    .exact = exact_fmod,
    .rules = {{"fmod", TN_ASSUMED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
};

const FunctionTraits remainder_traits = {
    .exact = exact_remainder,
    .rules = {{"remainder", TN_ASSUMED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
};

/* div_trunc_kernel_cuda, in ATen's cuda/BinaryDivTruncKernel.cu, multiplies by a scalar's
 * reciprocal. */
static const FidelityRule *plan_trunc_divide(PointwisePlan *plan, const EmulationTarget *target,
                                             const Pointwise *problem) {
    plan->reciprocal = target->kind == TARGET_GPU && is_constant_input(problem, 1);
    return function_rules(problem);
}

/* Both devices round the quotient of two tensors to their dtype before they truncate it. */
static void replay_trunc_divide(Replay r, Elements y, const Elements *x) {
    const Elements ratio = pointwise_plan(r)->reciprocal
                               ? multiplied(r, x[0], divided(r, number(1), x[1]))
                               : divided(x[1].data ? in_dtype(r, y.dtype) : r, x[0], x[1]);
    map_into(r, y, FUNCTION_trunc, &ratio);
}

const FunctionTraits trunc_divide_traits = {
    .exact = exact_trunc_divide,
    .rules = {{"div that truncates", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_SECOND,
    .plan = plan_trunc_divide,
    .replay = replay_trunc_divide,
};

/* The steps that PyTorch adds to the formula in these cases show only in large quotients: it rounds
 * to 16 bits on the way, and a GPU multiplies by a scalar's reciprocal. */
static const FidelityRule *plan_floor_divide(PointwisePlan *plan, const EmulationTarget *target,
                                             const Pointwise *problem) {
    (void)plan;
    const bool takes_reciprocal = target->kind == TARGET_GPU && is_constant_input(problem, 1);
    return &function_rules(problem)[takes_reciprocal || is_16_bit_float(result_dtype(problem))];
}

const FunctionTraits floor_divide_traits = {
    .exact = exact_floor_divide,
    .rules = {{"floor_divide", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
              {"floor_divide in 16 bits, or by a number on a GPU", TN_APPROXIMATE, TN_APPROXIMATE,
               TN_APPROXIMATE, TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_SECOND,
    .plan = plan_floor_divide,
};

static tn_status define_division(Call *call, const void *arguments) {
    const BinaryArgs *args = arguments;
    return run_division(call, call->op->function, args->input, args->other);
}

static const tn_workload_info division_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("other", "*", POSITIVE))};

const Op op_fmod = {
    .info = {"fmod", "what a division leaves, with the sign of input", 1, .aten = "fmod",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS_ONCE, .is_exact_on_integers = true,
             .workload = &division_workload},
    .define = define_division,
    PARAMS(binary_params),
    APPLIES(fmod),
};

tn_status tn_fmod(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                  const tn_tensor *other) {
    return dispatch(&op_fmod, context, &out, &(BinaryArgs){.input = input, .other = other});
}

const Op op_remainder = {
    .info = {"remainder", "what a division leaves, with the sign of other", 1, .aten = "remainder",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS_ONCE, .is_exact_on_integers = true,
             .workload = &division_workload},
    .define = define_division,
    PARAMS(binary_params),
    APPLIES(remainder),
};

tn_status tn_remainder(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                       const tn_tensor *other) {
    return dispatch(&op_remainder, context, &out, &(BinaryArgs){.input = input, .other = other});
}

const Op op_floor_divide = {
    .info = {"floor_divide", "input / other, rounded down", 1, .aten = "floor_divide",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .is_exact_on_integers = true,
             .workload = &division_workload},
    .define = define_division,
    PARAMS(binary_params),
    APPLIES(floor_divide),
};

tn_status tn_floor_divide(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                          const tn_tensor *other) {
    return dispatch(&op_floor_divide, context, &out, &(BinaryArgs){.input = input, .other = other});
}
#endif
