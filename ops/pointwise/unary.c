/* Functions of one tensor. */
#include "dispatch/op_table.h"
#include "ops/pointwise/elementwise.h"

#include <tenon/ops.h>

typedef struct UnaryArgs {
    const tn_tensor *input;
    int approximate;
} UnaryArgs;

static const Param unary_params[] = {PARAM(UnaryArgs, input, TENSOR, REQUIRED)};

static const Param gelu_params[] = {
    PARAM(UnaryArgs, input, TENSOR, REQUIRED),
    CHOICE_PARAM(UnaryArgs, approximate, "none|tanh", "none"),
};

/* Integers give float32. */
static tn_status run_real(Call *call, const UnaryArgs *args, PointwiseFunction function) {
    const tn_dtype dtype = args->input->view.dtype;
    return run_elementwise(
        call,
        &(Elementwise){function, {args->input}, .dtype = is_floating(dtype) ? dtype : TN_FLOAT32});
}

static tn_status run_activation(Call *call, const UnaryArgs *args, PointwiseFunction function) {
    TRY(require_floating(args->input->view.dtype));
    return run_real(call, args, function);
}

static tn_status run_signed(Call *call, const UnaryArgs *args, PointwiseFunction function,
                            const tn_tensor *other) {
    if (args->input->view.dtype == TN_BOOL)
        return FAIL(TN_ERROR_DTYPE, "bool tensors have no sign");
    return run_elementwise(
        call, &(Elementwise){function, {args->input, other}, .dtype = args->input->view.dtype});
}

static tn_status define_exp(Call *call, const void *arguments) {
    return run_real(call, arguments, POINTWISE_EXP);
}

static tn_status define_log(Call *call, const void *arguments) {
    return run_real(call, arguments, POINTWISE_LOG);
}

static tn_status define_sqrt(Call *call, const void *arguments) {
    return run_real(call, arguments, POINTWISE_SQRT);
}

static tn_status define_rsqrt(Call *call, const void *arguments) {
    return run_real(call, arguments, POINTWISE_RSQRT);
}

static tn_status define_tanh(Call *call, const void *arguments) {
    return run_real(call, arguments, POINTWISE_TANH);
}

static tn_status define_sigmoid(Call *call, const void *arguments) {
    return run_real(call, arguments, POINTWISE_SIGMOID);
}

static tn_status define_erf(Call *call, const void *arguments) {
    return run_real(call, arguments, POINTWISE_ERF);
}

static tn_status define_neg(Call *call, const void *arguments) {
    return run_signed(call, arguments, POINTWISE_NEG, NULL);
}

static tn_status define_abs(Call *call, const void *arguments) {
    const UnaryArgs *args = arguments;
    return run_elementwise(call, &(Elementwise){POINTWISE_ABS, .inputs = {args->input}});
}

static tn_status define_relu(Call *call, const void *arguments) {
    tn_tensor **zero = call_slot(call);
    TRY(tn_number_int(zero, 0));
    return run_signed(call, arguments, POINTWISE_MAXIMUM, *zero);
}

static tn_status define_gelu(Call *call, const void *arguments) {
    const UnaryArgs *args = arguments;
    return run_activation(call, args,
                          args->approximate == TN_GELU_TANH ? POINTWISE_GELU_TANH : POINTWISE_GELU);
}

static tn_status define_silu(Call *call, const void *arguments) {
    return run_activation(call, arguments, POINTWISE_SILU);
}

const Op op_exp = {{"exp", "e to the power of input", 1}, define_exp, PARAMS(unary_params)};
const Op op_log = {{"log", "the natural logarithm", 1}, define_log, PARAMS(unary_params)};
const Op op_sqrt = {{"sqrt", "the square root", 1}, define_sqrt, PARAMS(unary_params)};
const Op op_rsqrt = {{"rsqrt", "1 / sqrt(input)", 1}, define_rsqrt, PARAMS(unary_params)};
const Op op_tanh = {{"tanh", "the hyperbolic tangent", 1}, define_tanh, PARAMS(unary_params)};
const Op op_sigmoid = {
    {"sigmoid", "1 / (1 + exp(-input))", 1}, define_sigmoid, PARAMS(unary_params)};
const Op op_erf = {{"erf", "the error function", 1}, define_erf, PARAMS(unary_params)};
const Op op_neg = {{"neg", "-input", 1}, define_neg, PARAMS(unary_params)};
const Op op_abs = {{"abs", "the magnitude", 1}, define_abs, PARAMS(unary_params)};
const Op op_relu = {{"relu", "max(input, 0)", 1}, define_relu, PARAMS(unary_params)};
const Op op_silu = {{"silu", "input * sigmoid(input)", 1}, define_silu, PARAMS(unary_params)};
const Op op_gelu = {
    {"gelu", "input * Phi(input), or its tanh approximation", 1}, define_gelu, PARAMS(gelu_params)};

tn_status tn_exp(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_exp, context, &out, &(UnaryArgs){.input = input});
}

tn_status tn_log(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_log, context, &out, &(UnaryArgs){.input = input});
}

tn_status tn_sqrt(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_sqrt, context, &out, &(UnaryArgs){.input = input});
}

tn_status tn_rsqrt(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_rsqrt, context, &out, &(UnaryArgs){.input = input});
}

tn_status tn_tanh(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_tanh, context, &out, &(UnaryArgs){.input = input});
}

tn_status tn_sigmoid(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_sigmoid, context, &out, &(UnaryArgs){.input = input});
}

tn_status tn_erf(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_erf, context, &out, &(UnaryArgs){.input = input});
}

tn_status tn_neg(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_neg, context, &out, &(UnaryArgs){.input = input});
}

tn_status tn_abs(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_abs, context, &out, &(UnaryArgs){.input = input});
}

tn_status tn_relu(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_relu, context, &out, &(UnaryArgs){.input = input});
}

tn_status tn_silu(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_silu, context, &out, &(UnaryArgs){.input = input});
}

tn_status tn_gelu(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                  tn_gelu_form approximate) {
    return dispatch(&op_gelu, context, &out, &(UnaryArgs){input, (int)approximate});
}
