/* hardsigmoid, hardswish and their backward ops. The formulas follow ATen's
 * cuda/ActivationHardsigmoidKernel.cu and cuda/ActivationHardswishKernel.cu. One sixth is a
 * parameter, because PyTorch's has only a float's precision, also for doubles. */
#pragma once

#include "functions/function.h"

FORMULA Value ramp(Value x) {
    const Value shifted = x + 3;
    return shifted < 0 ? 0 : shifted > 6 ? 6 : shifted;
}

FORMULA Value hardsigmoid_formula(Evaluation *e) {
    const Value x = e->x[0], sixth = e->x[1];
    return ramp(x) * sixth;
}

FORMULA Value hardsigmoid_backward_formula(Evaluation *e) {
    const Value dy = e->x[0], x = e->x[1], sixth = e->x[2];
    return fabs(x) < 3 ? dy * sixth : 0;
}

FORMULA Value hardswish_formula(Evaluation *e) {
    const Value x = e->x[0], sixth = e->x[1];
    return x * ramp(x) * sixth;
}

FORMULA Value hardswish_backward_formula(Evaluation *e) {
    const Value dy = e->x[0], x = e->x[1];
    return x <= -3 ? 0 : x < 3 ? dy * (x / 3 + (Value)0.5) : dy;
}

#if BUILDING(DEFINITIONS)
static Real exact_hardsigmoid(const Real *x) {
    const double value = nearest_double(x[0]);
    return fabs(value) >= 3 ? whole(value > 0) : quotient(add(x[0], whole(3)), whole(6));
}

static Real exact_hardsigmoid_backward(const Real *x) {
    return fabs(nearest_double(x[1])) < 3 ? quotient(x[0], whole(6)) : whole(0);
}

static Real exact_hardswish(const Real *x) {
    const double value = nearest_double(x[0]);
    if (fabs(value) >= 3) return mul(x[0], whole(value > 0));
    return quotient(mul(x[0], add(x[0], whole(3))), whole(6));
}

static Real exact_hardswish_backward(const Real *x) {
    const double value = nearest_double(x[1]);
    if (value <= -3) return whole(0);
    return value < 3 ? quotient(mul(x[0], add(x[1], real(1.5))), whole(3)) : x[0];
}

static Elements pytorchs_sixth(void) {
    return number((double)(1.0F / 6));
}

/* The CPU's forward kernels, in ATen's cpu/Activation.cpp, divide by 6. */
static void replay_forward(Replay r, Elements y, Function function, Elements x) {
    if (pointwise_plan(r)->variant == POINTWISE_CPU)
        map_into(r, y, FUNCTION_div, INPUTS(mapped(r, function, INPUTS(x, number(1))), number(6)));
    else
        map_into(r, y, function, INPUTS(x, pytorchs_sixth()));
}

static void replay_hardsigmoid(Replay r, Elements y, const Elements *x) {
    replay_forward(r, y, FUNCTION_hardsigmoid, x[0]);
}

static void replay_hardswish(Replay r, Elements y, const Elements *x) {
    replay_forward(r, y, FUNCTION_hardswish, x[0]);
}

static void replay_hardsigmoid_backward(Replay r, Elements y, const Elements *x) {
    map_into(r, y, FUNCTION_hardsigmoid_backward, INPUTS(x[0], x[1], pytorchs_sixth()));
}

const FunctionTraits hardsigmoid_traits = {
    .exact = exact_hardsigmoid,
    .rules = {{"hardsigmoid", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .replay = replay_hardsigmoid,
};

const FunctionTraits hardsigmoid_backward_traits = {
    .exact = exact_hardsigmoid_backward,
    .rules = {{"hardsigmoid's backward op", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED,
               TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_NONE,
    .replay = replay_hardsigmoid_backward,
};

const FunctionTraits hardswish_traits = {
    .exact = exact_hardswish,
    .rules = {{"hardswish", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .replay = replay_hardswish,
};

/* Where the input is NaN, PyTorch's CPU gives NaN in vectors, and passes the gradient on in tails.
 */
const FunctionTraits hardswish_backward_traits = {
    .exact = exact_hardswish_backward,
    .rules = {{"hardswish's backward op", TN_ASSUMED, TN_VERIFIED, TN_VERIFIED,
               TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_NONE,
};

static tn_status define_forward(Call *call, const void *arguments) {
    const tn_tensor *input = ((const UnaryArgs *)arguments)->input;
    return define_in_floats(call, &(FunctionArgs){{input}, .scalars = {1.0 / 6}});
}

static tn_status define_hardsigmoid_backward(Call *call, const void *arguments) {
    FunctionArgs args = *(const FunctionArgs *)arguments;
    args.scalars[0] = 1.0 / 6;
    return define_in_floats(call, &args);
}

const Op op_hardsigmoid = {
    .info = {"hardsigmoid", "(input + 3) / 6, kept between 0 and 1", 1, .aten = "hardsigmoid",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &unary_workload},
    .define = define_forward,
    PARAMS(unary_params),
    APPLIES(hardsigmoid),
};

tn_status tn_hardsigmoid(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_hardsigmoid, context, &out, &(UnaryArgs){input});
}

const Op op_hardsigmoid_backward = {
    .info = {"hardsigmoid_backward", "hardsigmoid's gradient", 1, .aten = "hardsigmoid_backward",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &backward_workload},
    .define = define_hardsigmoid_backward,
    PARAMS(backward_params),
    APPLIES(hardsigmoid_backward),
};

tn_status tn_hardsigmoid_backward(const tn_context *context, tn_tensor **out,
                                  const tn_tensor *grad_output, const tn_tensor *input) {
    return dispatch(&op_hardsigmoid_backward, context, &out,
                    &(FunctionArgs){.inputs = {grad_output, input}});
}

const Op op_hardswish = {
    .info = {"hardswish", "input * hardsigmoid(input)", 1, .aten = "hardswish",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &unary_workload},
    .define = define_forward,
    PARAMS(unary_params),
    APPLIES(hardswish),
};

tn_status tn_hardswish(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_hardswish, context, &out, &(UnaryArgs){input});
}

const Op op_hardswish_backward = {
    .info = {"hardswish_backward", "hardswish's gradient", 1, .aten = "hardswish_backward",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &backward_workload},
    .define = define_in_floats,
    PARAMS(backward_params),
    APPLIES(hardswish_backward),
};

tn_status tn_hardswish_backward(const tn_context *context, tn_tensor **out,
                                const tn_tensor *grad_output, const tn_tensor *input) {
    return dispatch(&op_hardswish_backward, context, &out,
                    &(FunctionArgs){.inputs = {grad_output, input}});
}
#endif
