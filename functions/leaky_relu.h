/* leaky_relu, prelu and their backward ops. prelu is leaky_relu with a tensor of slopes. */
#pragma once

#include "functions/function.h"

FORMULA Value leaky_relu_formula(Evaluation *e) {
    const Value x = e->x[0], slope = e->x[1];
    return x > 0 ? x : x * slope;
}

FORMULA Value leaky_relu_backward_formula(Evaluation *e) {
    const Value x = e->x[0], dy = e->x[1], slope = e->x[2];
    return x > 0 ? dy : dy * slope;
}

FORMULA Value slope_gradient_formula(Evaluation *e) {
    const Value x = e->x[0], dy = e->x[1];
    return x > 0 ? 0 : x * dy;
}

#if BUILDING(DEFINITIONS)
#include "dispatch/iterator.h"

static Real exact_leaky_relu(const Real *x) {
    return nearest_double(x[0]) > 0 ? x[0] : mul(x[0], x[1]);
}

static Real exact_leaky_relu_backward(const Real *x) {
    return nearest_double(x[0]) > 0 ? x[1] : mul(x[1], x[2]);
}

static Real exact_slope_gradient(const Real *x) {
    return nearest_double(x[0]) > 0 ? whole(0) : mul(x[0], x[1]);
}

const FunctionTraits leaky_relu_traits = {
    .exact = exact_leaky_relu,
    .rules = {{"leaky_relu, prelu", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_NUMBERS,
};

const FunctionTraits leaky_relu_backward_traits = {
    .exact = exact_leaky_relu_backward,
    .rules = {{"the input's gradient in leaky_relu and prelu", TN_VERIFIED, TN_VERIFIED,
               TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_NUMBERS,
};

const FunctionTraits slope_gradient_traits = {
    .exact = exact_slope_gradient,
    .rules = {{"the weight's gradient in prelu", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED,
               TN_RESTS_ON_PYTORCH}},
};

/* The slope follows the tensors, as the function's last input. */
static tn_status define_with_slope(Call *call, const void *arguments) {
    FunctionArgs args = *(const FunctionArgs *)arguments;
    const double value = args.scalars[0];
    if (args.from_result && value < 0)
        return FAIL(TN_ERROR_ARGUMENT,
                    "with a slope of %g, the result does not tell the input's sign", value);
    tn_tensor **slope = call_slot(call);
    TRY(require_floating(args.inputs[0]->view.dtype));
    TRY(tn_number_float(slope, value));
    args.inputs[args.inputs[1] ? 2 : 1] = *slope;
    return define_in_floats(call, &args);
}

static const Param leaky_relu_params[] = {
    INPUT_PARAM(0, "input", TENSOR),
    SCALAR_PARAM(0, "negative_slope", "0.01"),
};

const Op op_leaky_relu = {
    .info = {"leaky_relu", "input where it is positive, and input * negative_slope elsewhere", 1,
             .aten = "leaky_relu", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &unary_workload},
    .define = define_with_slope,
    PARAMS(leaky_relu_params),
    APPLIES(leaky_relu),
};

tn_status tn_leaky_relu(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                        double negative_slope) {
    return dispatch(&op_leaky_relu, context, &out,
                    &(FunctionArgs){{input}, .scalars = {negative_slope}});
}

static const Param leaky_relu_backward_params[] = {
    INPUT_PARAM(1, "grad_output", TENSOR),
    INPUT_PARAM(0, "input", TENSOR),
    SCALAR_PARAM(0, "negative_slope", "0.01"),
    FROM_RESULT_PARAM("self_is_result"),
};

const Op op_leaky_relu_backward = {
    .info = {"leaky_relu_backward", "leaky_relu's gradient", 1, .aten = "leaky_relu_backward",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &backward_workload},
    .define = define_with_slope,
    PARAMS(leaky_relu_backward_params),
    APPLIES(leaky_relu_backward),
};

tn_status tn_leaky_relu_backward(const tn_context *context, tn_tensor **out,
                                 const tn_tensor *grad_output, const tn_tensor *input,
                                 double negative_slope, bool self_is_result) {
    return dispatch(
        &op_leaky_relu_backward, context, &out,
        &(FunctionArgs){{input, grad_output}, {negative_slope}, .from_result = self_is_result});
}

typedef struct PreluArgs {
    const tn_tensor *grad_output, *input, *weight;
} PreluArgs;

static const Param prelu_params[] = {
    PARAM(PreluArgs, input, TENSOR, REQUIRED),
    PARAM(PreluArgs, weight, TENSOR, REQUIRED),
};

static tn_status define_prelu_kernel(Call *call, const void *arguments) {
    const PreluArgs *args = arguments;
    TRY(require_dtype_of_input(args->weight, "weight", args->input));
    return run_in_floats(call, FUNCTION_leaky_relu,
                         &(FunctionArgs){.inputs = {args->input, args->weight}});
}

static tn_status define_prelu(Call *call, const void *arguments) {
    const PreluArgs *args = arguments;
    const Shape *shape = &args->input->view.shape;
    const int64_t channels = shape->rank > 1 ? shape->sizes[1] : 1;
    View weight = args->weight->view;
    if (weight.shape.rank > 1 || (view_numel(&weight) != 1 && view_numel(&weight) != channels))
        return FAIL(TN_ERROR_SHAPE,
                    "'weight' is %s, but needs one slope, or one for each channel of %s",
                    view_text(&weight).chars, view_text(&args->input->view).chars);
    if (shape->rank == 0 && weight.shape.rank == 1) view_remove_dim(&weight, 0);
    while (weight.shape.rank < shape->rank - 1)
        view_insert_dim(&weight, weight.shape.rank);
    return define_prelu_kernel(call, &(PreluArgs){NULL, args->input, AS_TENSOR(weight)});
}

static void draw_prelu(const Sampler *s) {
    const Shape shape = put_input(s, 0, s->dtype);
    put_floats(s, "weight", SHAPE(shape.rank > 1 && !sample_one_in(s, 3) ? shape.sizes[1] : 1));
}

static const tn_workload_info prelu_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("weight", "1", NORMAL))};

const Op op_prelu = {
    .info = {"prelu", "leaky_relu, with a slope for each channel", 1, .aten = "prelu",
             AUTOCAST(TO_16_BITS, TO_16_BITS), .rounding = TN_ROUNDS_ONCE,
             .workload = &prelu_workload},
    .define = define_prelu,
    PARAMS(prelu_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_prelu,
};

tn_status tn_prelu(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                   const tn_tensor *weight) {
    return dispatch(&op_prelu, context, &out, &(PreluArgs){NULL, input, weight});
}

const Op op_prelu_kernel = {
    .info = {"_prelu_kernel", "leaky_relu, with slopes that broadcast", 1, .aten = "_prelu_kernel",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS_ONCE, .workload = &prelu_workload},
    .define = define_prelu_kernel,
    PARAMS(prelu_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_in_one_dtype,
};

tn_status tn_prelu_kernel(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                          const tn_tensor *weight) {
    return dispatch(&op_prelu_kernel, context, &out, &(PreluArgs){NULL, input, weight});
}

static const Param prelu_backward_params[] = {
    PARAM(PreluArgs, grad_output, TENSOR, REQUIRED),
    PARAM(PreluArgs, input, TENSOR, REQUIRED),
    PARAM(PreluArgs, weight, TENSOR, REQUIRED),
};

static tn_status define_prelu_kernel_backward(Call *call, const void *arguments) {
    const PreluArgs *args = arguments;
    const View *inputs[] = {&args->input->view, &args->grad_output->view, &args->weight->view};
    TRY(require_floating(inputs[0]->dtype));
    TRY(require_dtype_of_input(args->grad_output, "grad_output", args->input));
    TRY(require_dtype_of_input(args->weight, "weight", args->input));
    Shape shape;
    TRY(broadcast_shapes(&shape, inputs, COUNT_OF(inputs)));
    const ResultSpec spec = {&shape, inputs[0]->dtype,
                             stride_order(&shape, inputs, COUNT_OF(inputs)), TAKES_STRIDES};
    View grad_input, grad_weight;
    TRY(call_result(call, &grad_input, 0, spec));
    TRY(call_result(call, &grad_weight, 1, spec));
    TRY(launch_function(call, FUNCTION_leaky_relu_backward, &grad_input, inputs));
    return launch_function(call, FUNCTION_slope_gradient, &grad_weight, inputs);
}

static const tn_workload_info prelu_backward_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("grad_output", "*", NORMAL),
                             SIZED("weight", "1", NORMAL))};

const Op op_prelu_kernel_backward = {
    .info = {"_prelu_kernel_backward",
             "_prelu_kernel's two gradients, before any sum over broadcast dims", 2,
             .aten = "_prelu_kernel_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS_ONCE,
             .workload = &prelu_backward_workload},
    .define = define_prelu_kernel_backward,
    PARAMS(prelu_backward_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_in_one_dtype,
};

tn_status tn_prelu_kernel_backward(const tn_context *context, tn_tensor **grad_input,
                                   tn_tensor **grad_weight, const tn_tensor *grad_output,
                                   const tn_tensor *input, const tn_tensor *weight) {
    return dispatch(&op_prelu_kernel_backward, context,
                    (tn_tensor * *const[]){grad_input, grad_weight},
                    &(PreluArgs){grad_output, input, weight});
}
#endif
