/* mul and div. */
#pragma once

#include "functions/function.h"

FORMULA Value mul_formula(Evaluation *e) {
    return times(e->x[0], e->x[1]);
}

FORMULA Value div_formula(Evaluation *e) {
    return e->x[0] / e->x[1];
}

#if BUILDING(DEFINITIONS)
static Real exact_mul(const Real *x) {
    return mul(x[0], x[1]);
}

static bool mul_is_native_enough(const PointwisePlan *plan, tn_dtype dtype) {
    (void)plan, (void)dtype;
    return true;
}

const FunctionTraits mul_traits = {
    .exact = exact_mul,
    .rules = {{"mul", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_SECOND,
    .is_native_enough = mul_is_native_enough,
};

const Op op_mul = {
    .info = {"mul", "input * other", 1, .aten = "mul", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS_ONCE, .is_exact_on_integers = true, .is_exact_on_samples = true,
             .workload = &binary_workload},
    .define = define_binary,
    PARAMS(binary_params),
    .function = FUNCTION_mul,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
    .takes_storage_only = true,
};

tn_status tn_mul(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                 const tn_tensor *other) {
    return dispatch(&op_mul, context, &out, &(BinaryArgs){.input = input, .other = other});
}

static Real exact_div(const Real *x) {
    return quotient(x[0], x[1]);
}

/* div_true_kernel_cuda, in ATen's cuda/BinaryDivTrueKernel.cu, multiplies by a scalar's
 * reciprocal. */
static const FidelityRule *plan_div(PointwisePlan *plan, const EmulationTarget *target,
                                    const Pointwise *problem) {
    plan->reciprocal = target->kind == TARGET_GPU && is_constant_input(problem, 1);
    return function_rules(problem);
}

static bool div_is_native_enough(const PointwisePlan *plan, tn_dtype dtype) {
    (void)dtype;
    return !plan->reciprocal;
}

static void multiply_by_reciprocal(Replay r, Elements y, const Elements *x) {
    map_into(r, y, FUNCTION_mul, INPUTS(x[0], divided(in_dtype(r, TN_FLOAT64), number(1), x[1])));
}

const FunctionTraits div_traits = {
    .exact = exact_div,
    .rules = {{"div", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_SECOND,
    .plan = plan_div,
    .replay = multiply_by_reciprocal,
    .is_native_enough = div_is_native_enough,
};

static tn_status define_div(Call *call, const void *arguments) {
    const BinaryArgs *args = arguments;
    const bool integral =
        !is_floating(args->input->view.dtype) && !is_floating(args->other->view.dtype);
    return run_elementwise(call, &(Elementwise){FUNCTION_div, TENSOR_LIST(args->input, args->other),
                                                .dtype = integral ? TN_FLOAT32 : TN_NO_DTYPE});
}

static const tn_workload_info div_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("other", "*", POSITIVE))};

const Op op_div = {
    .info = {"div", "input / other; integers give float32", 1, .aten = "div",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS_ONCE, .workload = &div_workload},
    .define = define_div,
    PARAMS(binary_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
    .takes_storage_only = true,
};

tn_status tn_div(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                 const tn_tensor *other) {
    return dispatch(&op_div, context, &out, &(BinaryArgs){.input = input, .other = other});
}
#endif
