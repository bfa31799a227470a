/* neg and abs. */
#pragma once

#include "functions/function.h"

FORMULA Value neg_formula(Evaluation *e) {
    return times(e->x[0], -1);
}

FORMULA Value abs_formula(Evaluation *e) {
#ifdef VALUE_INT64
    return e->x[0] < 0 ? times(e->x[0], -1) : e->x[0];
#else
    return fabs(e->x[0]);
#endif
}

#if BUILDING(DEFINITIONS)
const FunctionTraits neg_traits = {.never_rounds = true}, abs_traits = {.never_rounds = true};

static tn_status define_neg(Call *call, const void *arguments) {
    TRY(require_signed(((const UnaryArgs *)arguments)->input));
    return define_unary(call, arguments);
}

const Op op_neg = {
    .info = {"neg", "-input", 1, .aten = "neg", AUTOCAST(NEVER, NEVER),
             .rounding = TN_SELECTS_VALUES, .workload = &unary_workload},
    .define = define_neg,
    PARAMS(unary_params),
    .function = FUNCTION_neg,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_neg(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_neg, context, &out, &(UnaryArgs){.input = input});
}

const Op op_abs = {
    .info = {"abs", "the magnitude", 1, .aten = "abs", AUTOCAST(NEVER, NEVER),
             .rounding = TN_SELECTS_VALUES, .workload = &unary_workload},
    .define = define_unary,
    PARAMS(unary_params),
    .function = FUNCTION_abs,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_abs(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_abs, context, &out, &(UnaryArgs){.input = input});
}
#endif
