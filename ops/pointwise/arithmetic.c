/* add, sub, mul, div, pow and addcmul. */
#include "dispatch/op_table.h"
#include "ops/pointwise/elementwise.h"

#include <math.h>
#include <tenon/ops.h>

static const Param scaled_params[] = {
    PARAM(BinaryArgs, input, OPERAND, REQUIRED),
    PARAM(BinaryArgs, other, OPERAND, REQUIRED),
    PARAM(BinaryArgs, alpha, FLOAT, "1"),
};

static const Param pow_params[] = {
    PARAM(BinaryArgs, input, OPERAND, REQUIRED),
    {{"exponent", TN_PARAM_OPERAND, REQUIRED, NULL}, offsetof(BinaryArgs, other)},
};

static tn_status check_factor(const char *name, double factor, tn_dtype dtype) {
    if (is_floating(dtype) || factor == trunc(factor)) return TN_OK;
    return FAIL(TN_ERROR_DTYPE, "%s tensors need a whole number as %s", tn_dtype_name(dtype), name);
}

static tn_status add_scaled(Call *call, const BinaryArgs *args, double alpha) {
    Elementwise work = {alpha == 1 ? POINTWISE_ADD : POINTWISE_ADD_SCALED,
                        {args->input, args->other},
                        .alpha = alpha};
    TRY(promote_inputs(&work));
    TRY(check_factor("alpha", alpha, work.dtype));
    if (work.dtype == TN_BOOL) work.alpha = alpha != 0;
    return run_elementwise(call, &work);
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
    return run_binary(call, arguments, POINTWISE_MUL);
}

static tn_status define_div(Call *call, const void *arguments) {
    const BinaryArgs *args = arguments;
    const bool integral =
        !is_floating(args->input->view.dtype) && !is_floating(args->other->view.dtype);
    return run_elementwise(call, &(Elementwise){POINTWISE_DIV,
                                                {args->input, args->other},
                                                .dtype = integral ? TN_FLOAT32 : TN_NO_DTYPE});
}

static tn_status define_pow(Call *call, const void *arguments) {
    const BinaryArgs *args = arguments;
    Elementwise work = {POINTWISE_POW, .inputs = {args->input, args->other}};
    TRY(promote_inputs(&work));
    if (!args->other->view.is_number) return run_elementwise(call, &work);

    const double exponent = read_scalar(&args->other->view).real;
    if (exponent < 0 && !is_floating(work.dtype))
        return FAIL(TN_ERROR_ARGUMENT, "integers have no negative powers");
    if (exponent == 2)
        work = (Elementwise){POINTWISE_MUL, {args->input, args->input}, .dtype = work.dtype};
    if (fabs(exponent) == 0.5)
        work = (Elementwise){
            exponent > 0 ? POINTWISE_SQRT : POINTWISE_RSQRT, {args->input}, .dtype = work.dtype};
    return run_elementwise(call, &work);
}

typedef struct AddcmulArgs {
    const tn_tensor *input, *tensor1, *tensor2;
    double value;
} AddcmulArgs;

static const Param addcmul_params[] = {
    PARAM(AddcmulArgs, input, OPERAND, REQUIRED),
    PARAM(AddcmulArgs, tensor1, OPERAND, REQUIRED),
    PARAM(AddcmulArgs, tensor2, OPERAND, REQUIRED),
    PARAM(AddcmulArgs, value, FLOAT, "1"),
};

static tn_status define_addcmul(Call *call, const void *arguments) {
    const AddcmulArgs *args = arguments;
    Elementwise work = {
        POINTWISE_ADDCMUL, {args->input, args->tensor1, args->tensor2}, .alpha = args->value};
    TRY(promote_inputs(&work));
    TRY(check_factor("value", args->value, work.dtype));
    return run_elementwise(call, &work);
}

const Op op_pow = {{"pow", "input to the power of exponent", 1}, define_pow, PARAMS(pow_params)};
const Op op_addcmul = {
    {"addcmul", "input + value * tensor1 * tensor2", 1}, define_addcmul, PARAMS(addcmul_params)};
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

tn_status tn_pow(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                 const tn_tensor *exponent) {
    return dispatch(&op_pow, context, &out, &(BinaryArgs){.input = input, .other = exponent});
}

tn_status tn_addcmul(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                     const tn_tensor *tensor1, const tn_tensor *tensor2, double value) {
    return dispatch(&op_addcmul, context, &out, &(AddcmulArgs){input, tensor1, tensor2, value});
}
