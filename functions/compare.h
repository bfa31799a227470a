/* The six comparisons. */
#pragma once

#include "functions/function.h"

FORMULA Value eq_formula(Evaluation *e) {
    return (Value)(e->x[0] == e->x[1]);
}

FORMULA Value ne_formula(Evaluation *e) {
    return (Value)(e->x[0] != e->x[1]);
}

FORMULA Value lt_formula(Evaluation *e) {
    return (Value)(e->x[0] < e->x[1]);
}

FORMULA Value le_formula(Evaluation *e) {
    return (Value)(e->x[0] <= e->x[1]);
}

FORMULA Value gt_formula(Evaluation *e) {
    return (Value)(e->x[0] > e->x[1]);
}

FORMULA Value ge_formula(Evaluation *e) {
    return (Value)(e->x[0] >= e->x[1]);
}

#if BUILDING(DEFINITIONS)
const FunctionTraits eq_traits = {.never_rounds = true};
const FunctionTraits ne_traits = {.never_rounds = true};
const FunctionTraits lt_traits = {.never_rounds = true};
const FunctionTraits le_traits = {.never_rounds = true};
const FunctionTraits gt_traits = {.never_rounds = true};
const FunctionTraits ge_traits = {.never_rounds = true};

const Op op_eq = {
    .info = {"eq", "input == other", 1, .aten = "eq", AUTOCAST(NEVER, NEVER),
             .rounding = TN_MOVES_VALUES, .workload = &binary_workload},
    .define = define_binary,
    PARAMS(binary_params),
    .function = FUNCTION_eq,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
    .keeps_dtypes = true,
    .takes_storage_only = true,
};

tn_status tn_eq(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                const tn_tensor *other) {
    return dispatch(&op_eq, context, &out, &(BinaryArgs){.input = input, .other = other});
}

const Op op_ne = {
    .info = {"ne", "input != other", 1, .aten = "ne", AUTOCAST(NEVER, NEVER),
             .rounding = TN_MOVES_VALUES, .workload = &binary_workload},
    .define = define_binary,
    PARAMS(binary_params),
    .function = FUNCTION_ne,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
    .keeps_dtypes = true,
    .takes_storage_only = true,
};

tn_status tn_ne(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                const tn_tensor *other) {
    return dispatch(&op_ne, context, &out, &(BinaryArgs){.input = input, .other = other});
}

const Op op_lt = {
    .info = {"lt", "input < other", 1, .aten = "lt", AUTOCAST(NEVER, NEVER),
             .rounding = TN_MOVES_VALUES, .workload = &binary_workload},
    .define = define_binary,
    PARAMS(binary_params),
    .function = FUNCTION_lt,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
    .keeps_dtypes = true,
};

tn_status tn_lt(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                const tn_tensor *other) {
    return dispatch(&op_lt, context, &out, &(BinaryArgs){.input = input, .other = other});
}

const Op op_le = {
    .info = {"le", "input <= other", 1, .aten = "le", AUTOCAST(NEVER, NEVER),
             .rounding = TN_MOVES_VALUES, .workload = &binary_workload},
    .define = define_binary,
    PARAMS(binary_params),
    .function = FUNCTION_le,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
    .keeps_dtypes = true,
};

tn_status tn_le(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                const tn_tensor *other) {
    return dispatch(&op_le, context, &out, &(BinaryArgs){.input = input, .other = other});
}

const Op op_gt = {
    .info = {"gt", "input > other", 1, .aten = "gt", AUTOCAST(NEVER, NEVER),
             .rounding = TN_MOVES_VALUES, .workload = &binary_workload},
    .define = define_binary,
    PARAMS(binary_params),
    .function = FUNCTION_gt,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
    .keeps_dtypes = true,
};

tn_status tn_gt(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                const tn_tensor *other) {
    return dispatch(&op_gt, context, &out, &(BinaryArgs){.input = input, .other = other});
}

const Op op_ge = {
    .info = {"ge", "input >= other", 1, .aten = "ge", AUTOCAST(NEVER, NEVER),
             .rounding = TN_MOVES_VALUES, .workload = &binary_workload},
    .define = define_binary,
    PARAMS(binary_params),
    .function = FUNCTION_ge,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
    .keeps_dtypes = true,
};

tn_status tn_ge(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                const tn_tensor *other) {
    return dispatch(&op_ge, context, &out, &(BinaryArgs){.input = input, .other = other});
}
#endif
