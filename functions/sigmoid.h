/* sigmoid and silu, as ATen's sigmoid_kernel and silu_kernel write them for the CPU and CUDA. */
#pragma once

#include "functions/exp.h"

FORMULA Value sigmoid_formula(Evaluation *e) {
    return 1 / (1 + math_exp(e, -e->x[0]));
}

FORMULA Value silu_formula(Evaluation *e) {
    return e->x[0] / (1 + math_exp(e, -e->x[0]));
}

#if BUILDING(DEFINITIONS)
static Real exact_sigmoid(const Real *x) {
    return logistic(x[0]);
}

const FunctionTraits sigmoid_traits = {
    .exact = exact_sigmoid,
    .rules = {{"sigmoid", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_sleef_on_cpu,
};

const Op op_sigmoid = {
    .info = {"sigmoid", "1 / (1 + exp(-input))", 1, .aten = "sigmoid", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &unary_workload},
    .define = define_real_unary,
    PARAMS(unary_params),
    .function = FUNCTION_sigmoid,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_sigmoid(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_sigmoid, context, &out, &(UnaryArgs){.input = input});
}

static Real exact_silu(const Real *x) {
    return mul(x[0], logistic(x[0]));
}

const FunctionTraits silu_traits = {
    .exact = exact_silu,
    .rules = {{"silu", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_sleef_on_cpu,
};

const Op op_silu = {
    .info = {"silu", "input * sigmoid(input)", 1, .aten = "silu", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .noise = TN_NOISE_UNDERFLOWING_GATE,
             .workload = &unary_workload},
    .define = define_activation,
    PARAMS(unary_params),
    .function = FUNCTION_silu,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_silu(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_silu, context, &out, &(UnaryArgs){.input = input});
}
#endif
