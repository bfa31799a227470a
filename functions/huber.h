/* The terms of the regression losses in ops/loss/regression.c, and of their gradients. All start
 * with the input and the target. */
#pragma once

#include "functions/function.h"

FORMULA Value squared_error_formula(Evaluation *e) {
    const Value error = e->x[0] - e->x[1];
    return error * error;
}

/* smooth_l1_loss is huber_loss over its limit, which gives the line a slope of 1. */
FORMULA Value huber_formula(Evaluation *e) {
    const Value distance = fabs(e->x[0] - e->x[1]), limit = e->x[2], half = (Value)0.5;
    const bool has_unit_slope = e->x[3] != 0;
    const Value parabola = half * distance * distance / (has_unit_slope ? limit : 1);
    const Value line = (has_unit_slope ? 1 : limit) * (distance - half * limit);
    return distance < limit ? parabola : line;
}

FORMULA Value huber_backward_formula(Evaluation *e) {
    const Value error = e->x[0] - e->x[1], dy = e->x[2], limit = e->x[3], scale = e->x[5];
    const bool has_unit_slope = e->x[4] != 0;
    const Value of_parabola = error / (has_unit_slope ? limit : 1);
    const Value of_line = copysign(has_unit_slope ? 1 : limit, error);
    return scale * (fabs(error) > limit ? of_line : of_parabola) * dy;
}

#if BUILDING(DEFINITIONS)
static Real exact_squared_error(const Real *x) {
    return square(sub(x[0], x[1]));
}

static Real exact_huber(const Real *x) {
    const Real distance = evaluate(mpfr_abs, sub(x[0], x[1])), limit = x[2], half = real(0.5);
    const bool has_unit_slope = !mpfr_zero_p(x[3]);
    if (mpfr_less_p(distance, limit)) {
        const Real parabola = mul(half, square(distance));
        return has_unit_slope ? quotient(parabola, limit) : parabola;
    }
    const Real line = sub(distance, mul(half, limit));
    return has_unit_slope ? line : mul(limit, line);
}

static Real exact_huber_backward(const Real *x) {
    const Real error = sub(x[0], x[1]), limit = x[3];
    const bool has_unit_slope = !mpfr_zero_p(x[4]);
    Real slope = has_unit_slope ? quotient(error, limit) : error;
    if (mpfr_greater_p(evaluate(mpfr_abs, error), limit))
        slope = mul(whole(mpfr_signbit(error) ? -1 : 1), has_unit_slope ? whole(1) : limit);
    return mul(mul(x[5], slope), x[2]);
}

static bool is_16_bit_on_cpu(const EmulationTarget *target, const Pointwise *problem) {
    return target->kind == TARGET_CPU && is_16_bit_float(result_dtype(problem));
}

static const FidelityRule *plan_forward(PointwisePlan *plan, const EmulationTarget *target,
                                        const Pointwise *problem) {
    (void)plan;
    return &function_rules(problem)[is_16_bit_on_cpu(target, problem)];
}

/* mse_kernel_cuda and its neighbours, in ATen's cuda/BinaryMiscOpsKernels.cu, round the difference
 * to the tensors' dtype. */
static Elements rounded_error(Replay r, Elements y, const Elements *x) {
    return subtracted(in_dtype(r, y.dtype), x[0], x[1]);
}

static void replay_squared_error(Replay r, Elements y, const Elements *x) {
    const Elements error = rounded_error(r, y, x);
    map_into(r, y, FUNCTION_mul, INPUTS(error, error));
}

static void replay_huber(Replay r, Elements y, const Elements *x) {
    map_into(r, y, FUNCTION_huber,
             INPUTS(rounded_error(r, y, x), number(0), rounded(r, y.dtype, x[2]), x[3]));
}

static bool has_no_narrow_steps(const PointwisePlan *plan, tn_dtype dtype) {
    (void)plan;
    return !is_16_bit_float(dtype);
}

const FunctionTraits squared_error_traits = {
    .exact = exact_squared_error,
    .rules = {{"mse_loss", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .replay = replay_squared_error,
    .is_native_enough = has_no_narrow_steps,
};

const FunctionTraits huber_traits = {
    .exact = exact_huber,
    .rules = {{"l1_loss, smooth_l1_loss, huber_loss", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED,
               TN_RESTS_ON_PYTORCH},
              {"l1_loss, smooth_l1_loss and huber_loss in 16 bits, on a CPU",
               .on_cpu = TN_APPROXIMATE, .basis = TN_RESTS_ON_PYTORCH}},
    .plan = plan_forward,
    .replay = replay_huber,
    .is_native_enough = has_no_narrow_steps,
};

static const FidelityRule *plan_backward(PointwisePlan *plan, const EmulationTarget *target,
                                         const Pointwise *problem) {
    const bool is_narrow = is_16_bit_on_cpu(target, problem);
    if (target->kind == TARGET_CPU && !is_narrow) plan->tails = cpu_tails(problem, target, 32);
    return &function_rules(problem)[is_narrow];
}

/* smooth_l1_backward_cuda_kernel and its neighbours, in ATen's cuda/PointwiseOpsKernel.cu, multiply
 * by the gradient before they apply the limit. Every step rounds to the tensors' dtype. */
static Elements gradient_in_steps(Replay r, Elements y, const Elements *x) {
    r = in_dtype(r, y.dtype);
    const Elements error = rounded_error(r, y, x), dy = x[2], scale = rounded(r, y.dtype, x[5]);
    Elements of_parabola = multiplied(r, multiplied(r, scale, error), dy);
    if (isinf(x[3].constant)) return of_parabola;

    const Elements sign = mapped(r, FUNCTION_replace_outliers,
                                 INPUTS(error, number(0), number(-1), number(1), error));
    Elements of_line = multiplied(r, multiplied(r, scale, sign), dy);
    if (pointwise_plan(r)->tails.group) r = in_dtype(r, TN_FLOAT64);
    const Elements limit = rounded(r, r.dtype, x[3]);
    if (x[4].constant != 0)
        of_parabola = divided(r, of_parabola, limit);
    else
        of_line = multiplied(r, of_line, limit);
    const Elements clipped = mapped(r, FUNCTION_clamp, INPUTS(error, negated(r, limit), limit));
    return mapped(r, FUNCTION_where, INPUTS(subtracted(r, error, clipped), of_line, of_parabola));
}

/* A CPU's vectors follow the formula, and its tails take a GPU's steps with a double limit. */
static void replay_huber_backward(Replay r, Elements y, const Elements *x) {
    const Tails tails = pointwise_plan(r)->tails;
    const Elements in_steps = gradient_in_steps(r, y, x);
    for (Segment s = {0}; next_segment(&s, tails, element_count(&y));) {
        if (s.is_tail || !tails.group)
            store(within(r, s, 1), y, in_steps);
        else
            map_into(within(r, s, 1), y, FUNCTION_huber_backward, x);
    }
}

const FunctionTraits huber_backward_traits = {
    .exact = exact_huber_backward,
    .rules = {{"the backward ops of mse_loss, smooth_l1_loss and huber_loss", TN_VERIFIED,
               TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
              {"the backward ops of mse_loss, smooth_l1_loss and huber_loss in 16 bits, on a CPU",
               .on_cpu = TN_APPROXIMATE, .basis = TN_RESTS_ON_PYTORCH}},
    .plan = plan_backward,
    .replay = replay_huber_backward,
};
#endif
