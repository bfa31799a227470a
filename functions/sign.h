/* Functions that read or change a sign. */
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

/* NaN gives 0. */
FORMULA Value sign_formula(Evaluation *e) {
    return e->x[0] > 0 ? (Value)1 : e->x[0] < 0 ? (Value)-1 : 0;
}

#ifdef VALUE_INT64
FORMULA Value signbit_formula(Evaluation *e) {
    return e->x[0] < 0;
}
#else
FORMULA Value signbit_formula(Evaluation *e) {
    return (Value)(copysign((Value)1, e->x[0]) < 0);
}

FORMULA Value copysign_formula(Evaluation *e) {
    return copysign(e->x[0], e->x[1]);
}
#endif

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

const FunctionTraits sign_traits = {.never_rounds = true};
const FunctionTraits signbit_traits = {.never_rounds = true};
const FunctionTraits copysign_traits = {.never_rounds = true};

const Op op_sign = {
    .info = {"sign", "-1, 0 or 1; NaN gives 0", 1, .aten = "sign|sgn", AUTOCAST(NEVER, NEVER),
             .rounding = TN_SELECTS_VALUES, .workload = &unary_workload},
    .define = define_unary,
    PARAMS(unary_params),
    APPLIES(sign),
};

tn_status tn_sign(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_sign, context, &out, &(UnaryArgs){input});
}

const Op op_signbit = {
    .info = {"signbit", "whether the sign bit is set, as it is in -0", 1, .aten = "signbit",
             AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_VALUES, .workload = &unary_workload},
    .define = define_unary,
    PARAMS(unary_params),
    APPLIES(signbit),
};

tn_status tn_signbit(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_signbit, context, &out, &(UnaryArgs){input});
}

static tn_status define_copysign(Call *call, const void *arguments) {
    const BinaryArgs *args = arguments;
    return run_in_reals(call, FUNCTION_copysign, args->input, args->other);
}

const Op op_copysign = {
    .info = {"copysign", "the magnitude of input, with the sign of other", 1, .aten = "copysign",
             AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_VALUES, .workload = &binary_workload},
    .define = define_copysign,
    PARAMS(binary_params),
    APPLIES(copysign),
};

tn_status tn_copysign(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                      const tn_tensor *other) {
    return dispatch(&op_copysign, context, &out, &(BinaryArgs){.input = input, .other = other});
}
#endif
