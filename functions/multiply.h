/* mul, div and reciprocal. */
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

static const Param div_params[] = {
    INPUT_PARAM(0, "input", OPERAND),
    INPUT_PARAM(1, "other", OPERAND),
    FORM_PARAM("rounding_mode", "none|trunc|floor", "none"),
};

static tn_status define_div(Call *call, const void *arguments) {
    const FunctionArgs *args = arguments;
    if (args->form == TN_DIV_TRUE)
        return run_in_reals(call, FUNCTION_div, args->inputs[0], args->inputs[1]);
    return run_division(call,
                        args->form == TN_DIV_TRUNC ? FUNCTION_trunc_divide : FUNCTION_floor_divide,
                        args->inputs[0], args->inputs[1]);
}

static const tn_workload_info div_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("other", "*", POSITIVE))};

const Op op_div = {
    .info = {"div", "input / other; with no rounding_mode, integers give float32", 1, .aten = "div",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS_ONCE, .workload = &div_workload},
    .define = define_div,
    PARAMS(div_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
    .takes_storage_only = true,
};

tn_status tn_div(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                 const tn_tensor *other) {
    return dispatch(&op_div, context, &out, &(FunctionArgs){.inputs = {input, other}});
}

tn_status tn_div_rounded(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                         const tn_tensor *other, tn_div_mode rounding_mode) {
    return dispatch(&op_div, context, &out,
                    &(FunctionArgs){{input, other}, .form = (int)rounding_mode});
}

static tn_status define_reciprocal(Call *call, const void *arguments) {
    tn_tensor **one = call_slot(call);
    TRY(tn_number_int(one, 1));
    return run_in_reals(call, FUNCTION_div, *one, ((const UnaryArgs *)arguments)->input);
}

const Op op_reciprocal = {
    .info = {"reciprocal", "1 / input", 1, .aten = "reciprocal", AUTOCAST(NEVER, TO_FLOAT32),
             .rounding = TN_ROUNDS_ONCE, .workload = &positive_unary_workload},
    .define = define_reciprocal,
    PARAMS(unary_params),
    APPLIES(div),
};

tn_status tn_reciprocal(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_reciprocal, context, &out, &(UnaryArgs){input});
}
#endif
