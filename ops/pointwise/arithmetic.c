/* add, sub, mul and div. */
#include "dispatch/iterator.h"
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/pointwise/launch.h"

#define VALUE_FLOAT64
#include "ops/value.h"

#include <tenon/ops.h>

typedef struct BinaryArgs {
    const tn_tensor *input;
    const tn_tensor *other;
    double alpha;
} BinaryArgs;

static const Param binary_params[] = {
    PARAM(BinaryArgs, input, OPERAND, REQUIRED),
    PARAM(BinaryArgs, other, OPERAND, REQUIRED),
};

static const Param scaled_params[] = {
    PARAM(BinaryArgs, input, OPERAND, REQUIRED),
    PARAM(BinaryArgs, other, OPERAND, REQUIRED),
    PARAM(BinaryArgs, alpha, FLOAT, "1"),
};

static bool is_host_scalar(const View *view) {
    return view->shape.rank == 0 && view_device(view).type == TN_DEVICE_CPU;
}

static Scalar read_scalar(const View *view) {
    Scalar scalar = scalar_of_double(load_value(view_data(view), view->dtype));
    if (view->dtype == TN_INT64) scalar.integer = *(const int64_t *)view_data(view);
    return scalar;
}

static tn_status promoted(tn_dtype *dtype, const BinaryArgs *args) {
    return result_type(dtype, (const View *[]){&args->input->view, &args->other->view}, 2);
}

static tn_status run_binary(Call *call, const BinaryArgs *args, tn_dtype dtype,
                            PointwiseFunction function, double alpha) {
    View operands[] = {args->input->view, args->other->view};
    const View *inputs[] = {&operands[0], &operands[1]};
    Shape shape;
    View output;
    TRY(broadcast_shapes(&shape, inputs, COUNT_OF(inputs)));
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&shape, dtype, stride_order(&shape, inputs, COUNT_OF(inputs)),
                                 TAKES_OWN_INPUTS}));

    Pointwise problem = {.function = function, .alpha = scalar_of_double(alpha)};
    for (int i = 0; i < COUNT_OF(inputs); i++) {
        if (is_host_scalar(&operands[i])) {
            problem.constants[i] = read_scalar(&operands[i]);
            inputs[i] = NULL;
        } else if (is_16_bit_float(dtype)) {
            /* Kernels convert straight to float32, which would skip the promotion's rounding. */
            TRY(ensure_dtype(call, &operands[i], dtype));
        }
    }
    return launch_pointwise(call, &problem, value_type(dtype), &output, inputs, COUNT_OF(inputs));
}

static tn_status add_scaled(Call *call, const BinaryArgs *args, double alpha) {
    tn_dtype dtype;
    TRY(promoted(&dtype, args));
    if (!is_floating(dtype) && alpha != trunc(alpha))
        return FAIL(TN_ERROR_DTYPE, "alpha is %g, but %s tensors need a whole number", args->alpha,
                    tn_dtype_name(dtype));
    if (dtype == TN_BOOL) alpha = alpha != 0;
    return run_binary(call, args, dtype, alpha == 1 ? POINTWISE_ADD : POINTWISE_ADD_SCALED, alpha);
}

static tn_status define_add(Call *call, const void *arguments) {
    const BinaryArgs *args = arguments;
    return add_scaled(call, args, args->alpha);
}

static tn_status define_sub(Call *call, const void *arguments) {
    const BinaryArgs *args = arguments;
    if (args->input->view.dtype == TN_BOOL || args->other->view.dtype == TN_BOOL)
        return FAIL(TN_ERROR_DTYPE, "bool operands cannot be subtracted");
    return add_scaled(call, args, -args->alpha);
}

static tn_status define_mul(Call *call, const void *arguments) {
    tn_dtype dtype;
    TRY(promoted(&dtype, arguments));
    return run_binary(call, arguments, dtype, POINTWISE_MUL, 1);
}

static tn_status define_div(Call *call, const void *arguments) {
    const BinaryArgs *args = arguments;
    tn_dtype dtype = TN_FLOAT32;
    if (is_floating(args->input->view.dtype) || is_floating(args->other->view.dtype))
        TRY(promoted(&dtype, args));
    return run_binary(call, args, dtype, POINTWISE_DIV, 1);
}

const Op op_add = {{"add", "input + alpha * other", 1}, define_add, PARAMS(scaled_params)};
const Op op_sub = {{"sub", "input - alpha * other", 1}, define_sub, PARAMS(scaled_params)};
const Op op_mul = {{"mul", "input * other", 1}, define_mul, PARAMS(binary_params)};
const Op op_div = {
    {"div", "input / other; integers give float32", 1}, define_div, PARAMS(binary_params)};

tn_status tn_add(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                 const tn_tensor *other, double alpha) {
    return dispatch(&op_add, context, &out, &(BinaryArgs){input, other, alpha});
}

tn_status tn_sub(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                 const tn_tensor *other, double alpha) {
    return dispatch(&op_sub, context, &out, &(BinaryArgs){input, other, alpha});
}

tn_status tn_mul(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                 const tn_tensor *other) {
    return dispatch(&op_mul, context, &out, &(BinaryArgs){.input = input, .other = other});
}

tn_status tn_div(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                 const tn_tensor *other) {
    return dispatch(&op_div, context, &out, &(BinaryArgs){.input = input, .other = other});
}
