/* Functions that choose one of their arguments, and the ops that are made of them. */
#pragma once

#include "functions/function.h"

FORMULA Value maximum_formula(Evaluation *e) {
    return maximum(e->x[0], e->x[1]);
}

FORMULA Value minimum_formula(Evaluation *e) {
    return minimum(e->x[0], e->x[1]);
}

FORMULA Value clamp_formula(Evaluation *e) {
    return minimum(maximum(e->x[0], e->x[1]), e->x[2]);
}

FORMULA Value where_formula(Evaluation *e) {
    return e->x[0] != 0 ? e->x[1] : e->x[2];
}

#if BUILDING(DEFINITIONS)
const FunctionTraits maximum_traits = {.never_rounds = true};
const FunctionTraits minimum_traits = {.never_rounds = true};
const FunctionTraits clamp_traits = {.never_rounds = true};
const FunctionTraits where_traits = {.never_rounds = true};

const Op op_maximum = {
    .info = {"maximum", "the larger of two; NaN wins", 1, .aten = "maximum", AUTOCAST(NEVER, NEVER),
             .rounding = TN_SELECTS_VALUES, .workload = &binary_workload},
    .define = define_binary,
    PARAMS(binary_params),
    .function = FUNCTION_maximum,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_maximum(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                     const tn_tensor *other) {
    return dispatch(&op_maximum, context, &out, &(BinaryArgs){.input = input, .other = other});
}

const Op op_minimum = {
    .info = {"minimum", "the smaller of two; NaN wins", 1, .aten = "minimum",
             AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_VALUES, .workload = &binary_workload},
    .define = define_binary,
    PARAMS(binary_params),
    .function = FUNCTION_minimum,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_minimum(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                     const tn_tensor *other) {
    return dispatch(&op_minimum, context, &out, &(BinaryArgs){.input = input, .other = other});
}

static tn_status define_relu(Call *call, const void *arguments) {
    const tn_tensor *input = ((const UnaryArgs *)arguments)->input;
    tn_tensor **zero = call_slot(call);
    TRY(require_signed(input));
    TRY(tn_number_int(zero, 0));
    return run_elementwise(call, &(Elementwise){FUNCTION_maximum, TENSOR_LIST(input, *zero),
                                                .dtype = input->view.dtype});
}

const Op op_relu = {
    .info = {"relu", "max(input, 0)", 1, .aten = "relu", AUTOCAST(NEVER, NEVER),
             .rounding = TN_SELECTS_VALUES, .workload = &unary_workload},
    .define = define_relu,
    PARAMS(unary_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_relu(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_relu, context, &out, &(UnaryArgs){.input = input});
}

typedef struct ClampArgs {
    const tn_tensor *input, *min, *max;
} ClampArgs;

static const Param clamp_params[] = {
    PARAM(ClampArgs, input, TENSOR, REQUIRED),
    PARAM(ClampArgs, min, OPERAND, "none"),
    PARAM(ClampArgs, max, OPERAND, "none"),
};

static tn_status define_clamp(Call *call, const void *arguments) {
    const ClampArgs *args = arguments;
    if (!args->min && !args->max) return FAIL(TN_ERROR_ARGUMENT, "give 'min', 'max' or both");
    if (!args->max)
        return run_elementwise(
            call, &(Elementwise){FUNCTION_maximum, .inputs = TENSOR_LIST(args->input, args->min)});
    if (!args->min)
        return run_elementwise(
            call, &(Elementwise){FUNCTION_minimum, .inputs = TENSOR_LIST(args->input, args->max)});
    return run_elementwise(
        call,
        &(Elementwise){FUNCTION_clamp, .inputs = TENSOR_LIST(args->input, args->min, args->max)});
}

static const tn_workload_info clamp_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), FIXED("min", "-1"), FIXED("max", "1"))};

const Op op_clamp = {
    .info = {"clamp", "input, kept between min and max", 1, .aten = "clamp|clamp_min|clamp_max",
             AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_VALUES, .workload = &clamp_workload},
    .define = define_clamp,
    PARAMS(clamp_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_clamp(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                   const tn_tensor *min, const tn_tensor *max) {
    return dispatch(&op_clamp, context, &out, &(ClampArgs){input, min, max});
}

static tn_status require_bool(const tn_tensor *tensor, const char *name) {
    return tensor->view.dtype == TN_BOOL
               ? TN_OK
               : FAIL(TN_ERROR_DTYPE, "'%s' is %s, not bool", name, view_text(&tensor->view).chars);
}

typedef struct WhereArgs {
    const tn_tensor *condition, *input, *other;
} WhereArgs;

static const Param where_params[] = {
    PARAM(WhereArgs, condition, OPERAND, REQUIRED),
    PARAM(WhereArgs, input, OPERAND, REQUIRED),
    PARAM(WhereArgs, other, OPERAND, REQUIRED),
};

static tn_status define_where(Call *call, const void *arguments) {
    const WhereArgs *args = arguments;
    TRY(require_bool(args->condition, "condition"));
    return run_elementwise(
        call, &(Elementwise){FUNCTION_where,
                             .inputs = TENSOR_LIST(args->condition, args->input, args->other)});
}

static const tn_workload_info where_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("other", "*", NORMAL),
                             SIZED("condition", "*", MASK))};

const Op op_where = {
    .info = {"where", "input where condition holds, and other elsewhere", 1, .aten = "where",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES, .workload = &where_workload},
    .define = define_where,
    PARAMS(where_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
    .takes_storage_only = true,
};

tn_status tn_where(const tn_context *context, tn_tensor **out, const tn_tensor *condition,
                   const tn_tensor *input, const tn_tensor *other) {
    return dispatch(&op_where, context, &out, &(WhereArgs){condition, input, other});
}

typedef struct FillArgs {
    const tn_tensor *input, *mask, *value;
} FillArgs;

static const Param fill_params[] = {
    PARAM(FillArgs, input, TENSOR, REQUIRED),
    PARAM(FillArgs, mask, TENSOR, REQUIRED),
    PARAM(FillArgs, value, OPERAND, REQUIRED),
};

static tn_status define_masked_fill(Call *call, const void *arguments) {
    const FillArgs *args = arguments;
    const tn_dtype dtype = args->input->view.dtype;
    TRY(require_bool(args->mask, "mask"));
    if (args->value->view.shape.rank != 0)
        return FAIL(TN_ERROR_SHAPE, "'value' is %s, not one number",
                    view_text(&args->value->view).chars);
    TRY(check_fits(&args->value->view, dtype));
    tn_tensor **value = call_slot(call);
    TRY(tn_to(call->context, value, args->value, dtype));
    return run_elementwise(call, &(Elementwise){FUNCTION_where,
                                                TENSOR_LIST(args->mask, *value, args->input),
                                                .dtype = dtype});
}

static const tn_workload_info masked_fill_workload = {
    &matrix_shape,
    ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("mask", "*", MASK), FIXED("value", "0"))};

const Op op_masked_fill = {
    .info = {"masked_fill", "input, with value where mask holds", 1, .aten = "masked_fill",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES,
             .workload = &masked_fill_workload},
    .define = define_masked_fill,
    PARAMS(fill_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_masked_fill(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                         const tn_tensor *mask, const tn_tensor *value) {
    return dispatch(&op_masked_fill, context, &out, &(FillArgs){input, mask, value});
}
#endif
