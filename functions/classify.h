/* Tests for NaN and the infinities, and nan_to_num, which replaces them. */
#pragma once

#include "functions/function.h"

FORMULA Value isinf_formula(Evaluation *e) {
    return (Value)(fabs(e->x[0]) == VALUE_HIGHEST);
}

FORMULA Value isfinite_formula(Evaluation *e) {
    return (Value)(fabs(e->x[0]) < VALUE_HIGHEST);
}

FORMULA Value nan_to_num_formula(Evaluation *e) {
    const Value x = e->x[0], if_nan = e->x[1], if_highest = e->x[2], if_lowest = e->x[3];
    return is_nan(x) ? if_nan : x == VALUE_HIGHEST ? if_highest : x == VALUE_LOWEST ? if_lowest : x;
}

#if BUILDING(DEFINITIONS)
const FunctionTraits isinf_traits = {.never_rounds = true};
const FunctionTraits isfinite_traits = {.never_rounds = true};
const FunctionTraits nan_to_num_traits = {.never_rounds = true};

static tn_status define_isnan(Call *call, const void *arguments) {
    const tn_tensor *input = ((const UnaryArgs *)arguments)->input;
    return run_elementwise(call, &(Elementwise){FUNCTION_ne, .inputs = TENSOR_LIST(input, input)});
}

static tn_status define_signed_infinity_test(Call *call, const void *arguments) {
    const tn_tensor *input = ((const UnaryArgs *)arguments)->input;
    tn_tensor **infinity = call_slot(call);
    TRY(tn_number_float(infinity, call->op == &op_isposinf ? HUGE_VAL : -HUGE_VAL));
    return run_in_reals(call, FUNCTION_eq, input, *infinity);
}

const Op op_isnan = {
    .info = {"isnan", "whether it is NaN", 1, .aten = "isnan", AUTOCAST(NEVER, NEVER),
             .rounding = TN_MOVES_VALUES, .workload = &unary_workload},
    .define = define_isnan,
    PARAMS(unary_params),
    APPLIES(ne),
    .takes_storage_only = true,
};

tn_status tn_isnan(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_isnan, context, &out, &(UnaryArgs){input});
}

const Op op_isinf = {
    .info = {"isinf", "whether it is infinite", 1, .aten = "isinf", AUTOCAST(NEVER, NEVER),
             .rounding = TN_MOVES_VALUES, .workload = &unary_workload},
    .define = define_real_unary,
    PARAMS(unary_params),
    APPLIES(isinf),
};

tn_status tn_isinf(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_isinf, context, &out, &(UnaryArgs){input});
}

const Op op_isfinite = {
    .info = {"isfinite", "whether it is neither infinite nor NaN", 1, .aten = "isfinite",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES, .workload = &unary_workload},
    .define = define_real_unary,
    PARAMS(unary_params),
    APPLIES(isfinite),
};

tn_status tn_isfinite(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_isfinite, context, &out, &(UnaryArgs){input});
}

const Op op_isposinf = {
    .info = {"isposinf", "whether it is +infinity", 1, .aten = "isposinf", AUTOCAST(NEVER, NEVER),
             .rounding = TN_MOVES_VALUES, .workload = &unary_workload},
    .define = define_signed_infinity_test,
    PARAMS(unary_params),
    APPLIES(eq),
};

tn_status tn_isposinf(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_isposinf, context, &out, &(UnaryArgs){input});
}

const Op op_isneginf = {
    .info = {"isneginf", "whether it is -infinity", 1, .aten = "isneginf", AUTOCAST(NEVER, NEVER),
             .rounding = TN_MOVES_VALUES, .workload = &unary_workload},
    .define = define_signed_infinity_test,
    PARAMS(unary_params),
    APPLIES(eq),
};

tn_status tn_isneginf(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_isneginf, context, &out, &(UnaryArgs){input});
}

/* The infinities' replacements are operands, since NaN is a valid one and so cannot mean "none". */
typedef struct NanToNumArgs {
    const tn_tensor *input;
    double nan;
    const tn_tensor *posinf, *neginf;
} NanToNumArgs;

static const Param nan_to_num_params[] = {
    PARAM(NanToNumArgs, input, TENSOR, REQUIRED),
    PARAM(NanToNumArgs, nan, FLOAT, "0"),
    PARAM(NanToNumArgs, posinf, OPERAND, "none"),
    PARAM(NanToNumArgs, neginf, OPERAND, "none"),
};

static tn_status read_if_given(double *value, const tn_tensor *given, const char *name) {
    if (!given) return TN_OK;
    if (!is_host_scalar(&given->view))
        return FAIL(TN_ERROR_ARGUMENT, "'%s' is %s, not a number", name,
                    view_text(&given->view).chars);
    *value = read_scalar(&given->view).real;
    return TN_OK;
}

static tn_status define_nan_to_num(Call *call, const void *arguments) {
    const NanToNumArgs *args = arguments;
    const tn_dtype dtype = args->input->view.dtype;
    const tn_dtype_info *range = tn_dtype_describe(dtype);
    Elementwise work = {is_floating(dtype) ? FUNCTION_nan_to_num : FUNCTION_convert,
                        TENSOR_LIST(args->input),
                        dtype,
                        {args->nan, range->highest, range->lowest}};
    TRY(read_if_given(&work.scalars[1], args->posinf, "posinf"));
    TRY(read_if_given(&work.scalars[2], args->neginf, "neginf"));
    return run_elementwise(call, &work);
}

static void draw_nan_to_num(const Sampler *s) {
    put_input(s, 0, sample_dtype(s));
    put_halves(s, "nan", -4, 4);
    if (sample_one_in(s, 2)) put_halves(s, "posinf", 0, 8);
    if (sample_one_in(s, 2)) put_halves(s, "neginf", -8, 0);
}

const Op op_nan_to_num = {
    .info = {"nan_to_num", "replaces NaN, and the infinities, by default with the dtype's extremes",
             1, .aten = "nan_to_num", AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_VALUES,
             .workload = &unary_workload},
    .define = define_nan_to_num,
    PARAMS(nan_to_num_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_nan_to_num,
    .keeps_dtypes = true,
};

tn_status tn_nan_to_num(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                        double nan, const tn_tensor *posinf, const tn_tensor *neginf) {
    return dispatch(&op_nan_to_num, context, &out, &(NanToNumArgs){input, nan, posinf, neginf});
}
#endif
