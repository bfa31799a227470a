#include "ops/pointwise/function_ops.h"

#include "dispatch/promotion.h"
#include "functions/traits.h"

#include <string.h>
#include <tenon/elementwise.h>
#include <tenon/ops.h>

const Param backward_params[2] = {
    INPUT_PARAM(0, "grad_output", TENSOR),
    INPUT_PARAM(1, "input", TENSOR),
};

const Param backward_from_output_params[2] = {
    INPUT_PARAM(0, "grad_output", TENSOR),
    INPUT_PARAM(1, "output", TENSOR),
};

const tn_workload_info backward_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("grad_output", "*", NORMAL))};

const tn_workload_info backward_from_output_workload = {
    &matrix_shape, ARGUMENTS(SIZED("output", "*", NORMAL), SIZED("grad_output", "*", NORMAL))};

void draw_in_one_dtype(const Sampler *s) {
    const Shape shape = sample_shape(s, 0, 6, 1500 * s->scale);
    for (const Param *param = s->op->params; param < s->op->params + s->op->param_count; param++) {
        if (param->info.type == TN_PARAM_OPERAND && sample_one_in(s, 2))
            put_halves(s, param->info.name, -2, 4);
        else
            put_floats(s, param->info.name, sample_broadcastable(s, shape));
    }
}

tn_status require_dtype_of_input(const tn_tensor *tensor, const char *name,
                                 const tn_tensor *input) {
    if (tensor->view.dtype == input->view.dtype) return TN_OK;
    return FAIL(TN_ERROR_DTYPE, "'%s' is %s, but 'input' is %s", name,
                tn_dtype_name(tensor->view.dtype), tn_dtype_name(input->view.dtype));
}

tn_status run_in_floats(Call *call, Function function, const FunctionArgs *args) {
    Elementwise work = {function, .inputs = args->inputs};
    memcpy(work.scalars, args->scalars, sizeof work.scalars);
    TRY(promote_inputs(&work));
    TRY(require_floating(work.dtype));
    return run_elementwise(call, &work);
}

tn_status define_in_floats(Call *call, const void *arguments) {
    return run_in_floats(call, call->op->function, arguments);
}

tn_status run_in_reals(Call *call, Function function, const tn_tensor *input,
                       const tn_tensor *other) {
    const bool integral = !is_floating(input->view.dtype) && !is_floating(other->view.dtype);
    return run_elementwise(call, &(Elementwise){function, TENSOR_LIST(input, other),
                                                .dtype = integral ? TN_FLOAT32 : TN_NO_DTYPE});
}

static int64_t wrapped_into(tn_dtype dtype, int64_t value) {
    if (dtype == TN_INT32) return (int32_t)value;
    return dtype == TN_INT8 ? (int8_t)value : dtype == TN_UINT8 ? (uint8_t)value : value;
}

/* A scalar on the host needs no kernel, which would not be the call's device's. As in c10::convert,
 * it reaches 16 bits by way of float32. */
tn_status convert_if_scalar(Call *call, const tn_tensor **operand, tn_dtype dtype) {
    const View *view = &(*operand)->view;
    if (view->shape.rank > 0 || view->dtype == dtype) return TN_OK;
    tn_tensor **converted = call_slot(call);
    if (!is_host_scalar(view))
        TRY(tn_to(call->context, converted, *operand, dtype));
    else if (is_floating(dtype))
        TRY(tn_number_float(
            converted, rounded_to(dtype, rounded_to(value_type(dtype), read_scalar(view).real))));
    else
        TRY(tn_number_int(converted, wrapped_into(dtype, read_scalar(view).integer)));
    *operand = *converted;
    return TN_OK;
}

/* On a GPU this waits for the stream, unless the divisor is on the host. */
static tn_status refuse_zeros(Call *call, const tn_tensor *divisor) {
    bool has_zero;
    if (is_host_scalar(&divisor->view)) {
        has_zero = read_scalar(&divisor->view).integer == 0;
    } else {
        tn_tensor **zeros = call_slot(call), **any = call_slot(call);
        TRY(tn_logical_not(call->context, zeros, divisor));
        TRY(tn_amax(call->context, any, *zeros, TN_NO_INTS, false));
        TRY(tn_to_host(call->context, &has_zero, sizeof has_zero, *any, TN_BOOL));
    }
    return has_zero ? FAIL(TN_ERROR_ARGUMENT, "integers cannot be divided by zero") : TN_OK;
}

tn_status run_division(Call *call, Function function, const tn_tensor *input,
                       const tn_tensor *other) {
    const tn_tensor *operands[] = {input, other, NULL};
    Elementwise work = {function, .inputs = operands};
    TRY(promote_inputs(&work));
    if (work.dtype == TN_BOOL) return FAIL(TN_ERROR_DTYPE, "bool operands cannot be divided so");
    /* A floating quotient takes a scalar divisor as div does. */
    const bool is_quotient = function == FUNCTION_floor_divide || function == FUNCTION_trunc_divide;
    TRY(convert_if_scalar(call, &operands[0], work.dtype));
    if (!is_quotient || !is_floating(work.dtype))
        TRY(convert_if_scalar(call, &operands[1], work.dtype));
    if (!is_floating(work.dtype) && view_numel(&input->view) > 0 && view_numel(&other->view) > 0)
        TRY(refuse_zeros(call, operands[1]));
    return run_elementwise(call, &work);
}

tn_status launch_function(const Call *call, Function function, const View *output,
                          const View *const *inputs) {
    const int count = function_table[function].inputs;
    Pointwise problem;
    pointwise_init(&problem, function, count);
    return launch_pointwise(call, &problem, value_type(output->dtype), output, inputs, count);
}
