/* lerp and addcdiv, which optimizers are made of. */
#pragma once

#include "functions/function.h"

/* It starts from the nearer end, so that the weights 0 and 1 give the ends themselves. So does lerp
 * in ATen's Lerp.h. */
FORMULA Value lerp_formula(Evaluation *e) {
    const Value start = e->x[0], end = e->x[1], weight = e->x[2];
    const bool from_start = fabs(weight) < (Value)0.5;
    return maybe_fused(e, from_start ? weight : -(1 - weight), end - start,
                       from_start ? start : end);
}

/* pointwise_op_impl, in ATen's cuda/DeviceAddCmulCdiv.cuh. */
FORMULA Value addcdiv_formula(Evaluation *e) {
    return maybe_fused(e, e->x[3], e->x[1] / e->x[2], e->x[0]);
}

#if BUILDING(DEFINITIONS)
static Real exact_lerp(const Real *x) {
    return add(x[0], mul(x[2], sub(x[1], x[0])));
}

const FunctionTraits lerp_traits = {
    .exact = exact_lerp,
    .rules = {{"lerp", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_NUMBERS,
};

static const Param lerp_params[] = {
    INPUT_PARAM(0, "input", TENSOR),
    INPUT_PARAM(1, "end", TENSOR),
    INPUT_PARAM(2, "weight", OPERAND),
};

static tn_status define_lerp(Call *call, const void *arguments) {
    const FunctionArgs *args = arguments;
    const tn_tensor *input = args->inputs[0], *end = args->inputs[1], *weight = args->inputs[2];
    TRY(require_floating(input->view.dtype));
    TRY(require_dtype_of_input(end, "end", input));
    if (weight->view.shape.rank > 0) TRY(require_dtype_of_input(weight, "weight", input));
    return run_in_floats(call, FUNCTION_lerp, args);
}

static const tn_workload_info lerp_workload = {
    &matrix_shape,
    ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("end", "*", NORMAL), FIXED("weight", "0.1"))};

const Op op_lerp = {
    .info = {"lerp", "input + weight * (end - input)", 1, .aten = "lerp", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &lerp_workload},
    .define = define_lerp,
    PARAMS(lerp_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_in_one_dtype,
};

tn_status tn_lerp(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                  const tn_tensor *end, const tn_tensor *weight) {
    return dispatch(&op_lerp, context, &out, &(FunctionArgs){.inputs = {input, end, weight}});
}

static Real exact_addcdiv(const Real *x) {
    return add(x[0], quotient(mul(x[3], x[1]), x[2]));
}

/* addcdiv_cpu_kernel, in ATen's cpu/PointwiseOpsKernel.cpp, scales before it divides. */
static void replay_addcdiv(Replay r, Elements y, const Elements *x) {
    const bool scales_first = pointwise_plan(r)->variant == POINTWISE_CPU;
    map_into(r, y, FUNCTION_addcdiv,
             scales_first ? INPUTS(x[0], multiplied(r, x[3], x[1]), x[2], number(1)) : x);
}

const FunctionTraits addcdiv_traits = {
    .exact = exact_addcdiv,
    .rules = {{"addcdiv", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_NONE,
    .replay = replay_addcdiv,
};

static const Param addcdiv_params[] = {
    INPUT_PARAM(0, "input", OPERAND),
    INPUT_PARAM(1, "tensor1", OPERAND),
    INPUT_PARAM(2, "tensor2", OPERAND),
    SCALAR_PARAM(0, "value", "1"),
};

static tn_status define_addcdiv(Call *call, const void *arguments) {
    const FunctionArgs *args = arguments;
    if (!is_floating(args->inputs[1]->view.dtype) && !is_floating(args->inputs[2]->view.dtype))
        return FAIL(TN_ERROR_DTYPE, "'tensor1' and 'tensor2' cannot both be integers");
    return run_in_floats(call, FUNCTION_addcdiv, args);
}

static const tn_workload_info addcdiv_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("tensor1", "*", NORMAL),
                             SIZED("tensor2", "*", POSITIVE))};

const Op op_addcdiv = {
    .info = {"addcdiv", "input + value * tensor1 / tensor2", 1, .aten = "addcdiv",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &addcdiv_workload},
    .define = define_addcdiv,
    PARAMS(addcdiv_params),
    APPLIES(addcdiv),
};

tn_status tn_addcdiv(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                     const tn_tensor *tensor1, const tn_tensor *tensor2, double value) {
    return dispatch(&op_addcdiv, context, &out,
                    &(FunctionArgs){{input, tensor1, tensor2}, .scalars = {value}});
}
#endif
