/* elu, its special cases selu and celu, and its backward op. The formulas follow ATen's
 * cuda/ActivationEluKernel.cu. */
#pragma once

#include "functions/exp.h"
#include "functions/expm1.h"

FORMULA Value elu_formula(Evaluation *e) {
    const Value x = e->x[0], alpha = e->x[1], scale = e->x[2], input_scale = e->x[3];
    const Value curve = math_expm1(e, x * input_scale) * (alpha * scale);
    return x > 0 ? x * scale : curve;
}

FORMULA Value elu_backward_formula(Evaluation *e) {
    const Value dy = e->x[0], x = e->x[1], alpha = e->x[2], scale = e->x[3], input_scale = e->x[4];
    const Value curve = dy * input_scale * (alpha * scale) * math_exp(e, x * input_scale);
    return x <= 0 ? curve : dy * scale;
}

FORMULA Value elu_backward_from_y_formula(Evaluation *e) {
    const Value dy = e->x[0], y = e->x[1], alpha = e->x[2], scale = e->x[3], input_scale = e->x[4];
    return y <= 0 ? dy * input_scale * (y + alpha * scale) : dy * scale;
}

#if BUILDING(DEFINITIONS)
static Real exact_elu(const Real *x) {
    if (nearest_double(x[0]) > 0) return mul(x[0], x[2]);
    return mul(evaluate(mpfr_expm1, mul(x[0], x[3])), mul(x[1], x[2]));
}

static Real exact_elu_backward(const Real *x) {
    if (!(nearest_double(x[1]) <= 0)) return mul(x[0], x[3]);
    return mul(mul(mul(x[0], x[4]), mul(x[2], x[3])), exponential(mul(x[1], x[4])));
}

static Real exact_elu_backward_from_y(const Real *x) {
    if (!(nearest_double(x[1]) <= 0)) return mul(x[0], x[3]);
    return mul(mul(x[0], x[4]), add(x[1], mul(x[2], x[3])));
}

/* Two corners are not modelled on a CPU. There PyTorch takes the straight branch at 0, which shows
 * in a zero's sign if a parameter is negative. In the backward op its vectors take the curved
 * branch for NaN. */
const FunctionTraits elu_traits = {
    .exact = exact_elu,
    .rules = {{"elu, selu, celu", TN_ASSUMED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_sleef_on_cpu,
};

const FunctionTraits elu_backward_traits = {
    .exact = exact_elu_backward,
    .rules = {{"elu's backward op", TN_ASSUMED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_NONE,
    .plan = plan_sleef_on_cpu,
};

const FunctionTraits elu_backward_from_y_traits = {
    .exact = exact_elu_backward_from_y,
    .rules = {{"elu's backward op, from its result", TN_ASSUMED, TN_VERIFIED, TN_VERIFIED,
               TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_NONE,
};

static const Param elu_params[] = {
    INPUT_PARAM(0, "input", TENSOR),
    SCALAR_PARAM(0, "alpha", "1"),
    SCALAR_PARAM(1, "scale", "1"),
    SCALAR_PARAM(2, "input_scale", "1"),
};

const Op op_elu = {
    .info = {"elu",
             "scale * input where that is positive, and scale * alpha * expm1(input * input_scale) "
             "elsewhere",
             1, .aten = "elu", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &unary_workload},
    .define = define_in_floats,
    PARAMS(elu_params),
    APPLIES(elu),
};

tn_status tn_elu(const tn_context *context, tn_tensor **out, const tn_tensor *input, double alpha,
                 double scale, double input_scale) {
    return dispatch(&op_elu, context, &out,
                    &(FunctionArgs){{input}, .scalars = {alpha, scale, input_scale}});
}

/* The constants are from Klambauer et al., "Self-Normalizing Neural Networks" (2017). */
static tn_status define_selu(Call *call, const void *arguments) {
    const tn_tensor *input = ((const UnaryArgs *)arguments)->input;
    const double alpha = 1.6732632423543772848, scale = 1.0507009873554804934;
    return define_in_floats(call, &(FunctionArgs){{input}, .scalars = {alpha, scale, 1}});
}

const Op op_selu = {
    .info = {"selu", "elu, with the constants that keep a mean of 0 and a variance of 1", 1,
             .aten = "selu", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &unary_workload},
    .define = define_selu,
    PARAMS(unary_params),
    APPLIES(elu),
};

tn_status tn_selu(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_selu, context, &out, &(UnaryArgs){input});
}

static const Param celu_params[] = {
    INPUT_PARAM(0, "input", TENSOR),
    SCALAR_PARAM(0, "alpha", "1"),
};

static tn_status define_celu(Call *call, const void *arguments) {
    const FunctionArgs *args = arguments;
    const double alpha = args->scalars[0];
    if (alpha == 0) return FAIL(TN_ERROR_ARGUMENT, "'alpha' cannot be 0");
    return define_in_floats(call,
                            &(FunctionArgs){{args->inputs[0]}, .scalars = {alpha, 1, 1 / alpha}});
}

const Op op_celu = {
    .info = {"celu", "elu, with an input_scale of 1 / alpha", 1, .aten = "celu",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &unary_workload},
    .define = define_celu,
    PARAMS(celu_params),
    APPLIES(elu),
};

tn_status tn_celu(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                  double alpha) {
    return dispatch(&op_celu, context, &out, &(FunctionArgs){{input}, .scalars = {alpha}});
}

static const Param elu_backward_params[] = {
    INPUT_PARAM(0, "grad_output", TENSOR), INPUT_PARAM(1, "input", TENSOR),
    SCALAR_PARAM(0, "alpha", "1"),         SCALAR_PARAM(1, "scale", "1"),
    SCALAR_PARAM(2, "input_scale", "1"),   FROM_RESULT_PARAM("is_result"),
};

static tn_status define_elu_backward(Call *call, const void *arguments) {
    const FunctionArgs *args = arguments;
    const double alpha = args->scalars[0];
    if (args->from_result && alpha < 0)
        return FAIL(TN_ERROR_ARGUMENT,
                    "with an alpha of %g, the result does not tell the input's sign", alpha);
    return run_in_floats(
        call, args->from_result ? FUNCTION_elu_backward_from_y : FUNCTION_elu_backward, args);
}

const Op op_elu_backward = {
    .info = {"elu_backward", "the gradient of elu, selu or celu", 1,
             .aten = "elu_backward(self_or_result=input)", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &backward_workload},
    .define = define_elu_backward,
    PARAMS(elu_backward_params),
    APPLIES(elu_backward),
};

tn_status tn_elu_backward(const tn_context *context, tn_tensor **out, const tn_tensor *grad_output,
                          const tn_tensor *input, double alpha, double scale, double input_scale,
                          bool is_result) {
    return dispatch(&op_elu_backward, context, &out,
                    &(FunctionArgs){{grad_output, input},
                                    {alpha, scale, input_scale},
                                    .from_result = is_result});
}
#endif
