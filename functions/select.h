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

const Op op_maximum = {{"maximum", "the larger of two; NaN wins", 1},
                       define_binary,
                       PARAMS(binary_params),
                       .function = FUNCTION_maximum};

tn_status tn_maximum(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                     const tn_tensor *other) {
    return dispatch(&op_maximum, context, &out, &(BinaryArgs){.input = input, .other = other});
}

const Op op_minimum = {{"minimum", "the smaller of two; NaN wins", 1},
                       define_binary,
                       PARAMS(binary_params),
                       .function = FUNCTION_minimum};

tn_status tn_minimum(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                     const tn_tensor *other) {
    return dispatch(&op_minimum, context, &out, &(BinaryArgs){.input = input, .other = other});
}

static tn_status define_relu(Call *call, const void *arguments) {
    const tn_tensor *input = ((const UnaryArgs *)arguments)->input;
    tn_tensor **zero = call_slot(call);
    TRY(require_signed(input));
    TRY(tn_number_int(zero, 0));
    return run_elementwise(
        call, &(Elementwise){FUNCTION_maximum, {input, *zero}, .dtype = input->view.dtype});
}

const Op op_relu = {{"relu", "max(input, 0)", 1}, define_relu, PARAMS(unary_params)};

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
            call, &(Elementwise){FUNCTION_maximum, .inputs = {args->input, args->min}});
    if (!args->min)
        return run_elementwise(
            call, &(Elementwise){FUNCTION_minimum, .inputs = {args->input, args->max}});
    return run_elementwise(
        call, &(Elementwise){FUNCTION_clamp, .inputs = {args->input, args->min, args->max}});
}

const Op op_clamp = {
    {"clamp", "input, kept between min and max", 1}, define_clamp, PARAMS(clamp_params)};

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
        call,
        &(Elementwise){FUNCTION_where, .inputs = {args->condition, args->input, args->other}});
}

const Op op_where = {{"where", "input where condition holds, and other elsewhere", 1},
                     define_where,
                     PARAMS(where_params)};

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
    return run_elementwise(
        call, &(Elementwise){FUNCTION_where, {args->mask, *value, args->input}, .dtype = dtype});
}

const Op op_masked_fill = {{"masked_fill", "input, with value where mask holds", 1},
                           define_masked_fill,
                           PARAMS(fill_params)};

tn_status tn_masked_fill(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                         const tn_tensor *mask, const tn_tensor *value) {
    return dispatch(&op_masked_fill, context, &out, &(FillArgs){input, mask, value});
}
#endif
