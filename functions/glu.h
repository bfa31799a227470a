/* The gated linear unit and its backward op, as in ATen's cuda/ActivationGluKernel.cu. */
#pragma once

#include "functions/sigmoid.h"

/* With the output's gradient as `value`, this is also the value's gradient. */
FORMULA Value glu_formula(Evaluation *e) {
    const Value value = e->x[0], gate = e->x[1];
    return value * gate_of(e, gate);
}

FORMULA Value gate_gradient_formula(Evaluation *e) {
    const Value dy = e->x[0], opening = gate_of(e, e->x[1]), value = e->x[2];
    return (1 - opening) * opening * dy * value;
}

#if BUILDING(DEFINITIONS)
#include "dispatch/iterator.h"

static Real exact_glu(const Real *x) {
    return mul(x[0], logistic(x[1]));
}

static Real exact_gate_gradient(const Real *x) {
    return mul(mul(logistic(negative(x[1])), logistic(x[1])), mul(x[0], x[2]));
}

const FunctionTraits glu_traits = {
    .exact = exact_glu,
    .rules = {{"glu", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_sleef_on_cpu,
};

/* PyTorch's CPU stores the sigmoid first, and multiplies in another order. */
const FunctionTraits gate_gradient_traits = {
    .exact = exact_gate_gradient,
    .rules = {{"glu's backward op", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
};

typedef struct GluArgs {
    const tn_tensor *grad_output, *input;
    int64_t dim;
} GluArgs;

typedef struct Halves {
    View values, gates;
} Halves;

static tn_status halve(Halves *halves, const View *whole, int64_t given_dim) {
    int dim;
    TRY(require_floating(whole->dtype));
    TRY(wrap_dim(&dim, given_dim, &whole->shape));
    if (whole->shape.rank == 0 || whole->shape.sizes[dim] % 2 != 0)
        return FAIL(TN_ERROR_SHAPE, "dim %d of %s cannot be halved", dim, view_text(whole).chars);
    const int64_t half = whole->shape.sizes[dim] / 2;
    halves->values = halves->gates = *whole;
    view_narrow(&halves->values, dim, 0, half);
    view_narrow(&halves->gates, dim, half, half);
    return TN_OK;
}

static const Param glu_params[] = {
    PARAM(GluArgs, input, TENSOR, REQUIRED),
    PARAM(GluArgs, dim, INT, "-1"),
};

static tn_status define_glu(Call *call, const void *arguments) {
    const GluArgs *args = arguments;
    Halves x;
    View output;
    TRY(halve(&x, &args->input->view, args->dim));
    const View *inputs[] = {&x.values, &x.gates};
    const Shape *shape = &x.values.shape;
    TRY(call_result(
        call, &output, 0,
        (ResultSpec){shape, x.values.dtype, stride_order(shape, inputs, 2), TAKES_STRIDES}));
    return launch_function(call, FUNCTION_glu, &output, inputs);
}

static void draw_glu(const Sampler *s) {
    Shape shape = sample_shape(s, 1, 4, 750 * s->scale);
    const int dim = put_dim(s, shape);
    if (has_param(s, "grad_output")) put_floats(s, "grad_output", shape);
    shape.sizes[dim] *= 2;
    put_floats(s, "input", shape);
}

const Op op_glu = {
    .info = {"glu", "a * sigmoid(b), where a and b are the halves of input along dim", 1,
             .aten = "glu", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &last_dim_workload},
    .define = define_glu,
    PARAMS(glu_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_glu,
};

tn_status tn_glu(const tn_context *context, tn_tensor **out, const tn_tensor *input, int64_t dim) {
    return dispatch(&op_glu, context, &out, &(GluArgs){NULL, input, dim});
}

static const Param glu_backward_params[] = {
    PARAM(GluArgs, grad_output, TENSOR, REQUIRED),
    PARAM(GluArgs, input, TENSOR, REQUIRED),
    PARAM(GluArgs, dim, INT, "-1"),
};

static tn_status define_glu_backward(Call *call, const void *arguments) {
    const GluArgs *args = arguments;
    const View *input = &args->input->view, *dy = &args->grad_output->view;
    Halves x, dx;
    View grad_input;
    TRY(halve(&x, input, args->dim));
    TRY(check_alike(dy, "grad_output", &x.values, "half of input"));
    TRY(call_result(
        call, &grad_input, 0,
        (ResultSpec){&input->shape, input->dtype, row_major(input->shape.rank), TAKES_STRIDES}));
    TRY(halve(&dx, &grad_input, args->dim));
    const View *inputs[] = {dy, &x.gates, &x.values};
    TRY(launch_function(call, FUNCTION_glu, &dx.values, inputs));
    return launch_function(call, FUNCTION_gate_gradient, &dx.gates, inputs);
}

static const tn_workload_info glu_backward_workload = {
    &matrix_shape, ARGUMENTS(SIZED("grad_output", "*", NORMAL), SIZED("input", "*x2", NORMAL),
                             FIXED("dim", "-1"))};

const Op op_glu_backward = {
    .info = {"glu_backward", "glu's gradient", 1, .aten = "glu_backward", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &glu_backward_workload},
    .define = define_glu_backward,
    PARAMS(glu_backward_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_glu,
};

tn_status tn_glu_backward(const tn_context *context, tn_tensor **out, const tn_tensor *grad_output,
                          const tn_tensor *input, int64_t dim) {
    return dispatch(&op_glu_backward, context, &out, &(GluArgs){grad_output, input, dim});
}
#endif
