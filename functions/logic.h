/* Logical and bitwise ops, and shifts. */
#pragma once

#include "functions/function.h"

FORMULA Value logical_and_formula(Evaluation *e) {
    return (Value)((e->x[0] != 0) & (e->x[1] != 0));
}

FORMULA Value logical_or_formula(Evaluation *e) {
    return (Value)((e->x[0] != 0) | (e->x[1] != 0));
}

FORMULA Value logical_xor_formula(Evaluation *e) {
    return (Value)((e->x[0] != 0) ^ (e->x[1] != 0));
}

FORMULA int64_t word(const Evaluation *e, int input) {
    return value_to_int64(e->x[input]);
}

FORMULA Value bitwise_and_formula(Evaluation *e) {
    return (Value)(word(e, 0) & word(e, 1));
}

FORMULA Value bitwise_or_formula(Evaluation *e) {
    return (Value)(word(e, 0) | word(e, 1));
}

FORMULA Value bitwise_xor_formula(Evaluation *e) {
    return (Value)(word(e, 0) ^ word(e, 1));
}

/* A distance that is negative, or at least the dtype's width, shifts every bit out. A narrower
 * dtype keeps the low bits of the result, so these two need not know the width. */
FORMULA Value bitwise_left_shift_formula(Evaluation *e) {
    const uint64_t distance = (uint64_t)word(e, 1);
    return (Value)(distance < 64 ? (int64_t)((uint64_t)word(e, 0) << distance) : 0);
}

FORMULA Value bitwise_right_shift_formula(Evaluation *e) {
    const uint64_t distance = (uint64_t)word(e, 1);
    return (Value)(word(e, 0) >> (distance < 64 ? distance : 63));
}

#if BUILDING(DEFINITIONS)
#include "ops/pointwise/bitwise.h"

const FunctionTraits logical_and_traits = {.never_rounds = true};
const FunctionTraits logical_or_traits = {.never_rounds = true};
const FunctionTraits logical_xor_traits = {.never_rounds = true};
const FunctionTraits bitwise_and_traits = {.never_rounds = true};
const FunctionTraits bitwise_or_traits = {.never_rounds = true};
const FunctionTraits bitwise_xor_traits = {.never_rounds = true};
const FunctionTraits bitwise_left_shift_traits = {.never_rounds = true};
const FunctionTraits bitwise_right_shift_traits = {.never_rounds = true};

const Op op_logical_and = {
    .info = {"logical_and", "whether both are nonzero", 1, .aten = "logical_and",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES, .workload = &masks_workload},
    .define = define_logical,
    PARAMS(binary_params),
    APPLIES(logical_and),
    .keeps_dtypes = true,
};

tn_status tn_logical_and(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                         const tn_tensor *other) {
    return dispatch(&op_logical_and, context, &out, &(BinaryArgs){.input = input, .other = other});
}

const Op op_logical_or = {
    .info = {"logical_or", "whether either is nonzero", 1, .aten = "logical_or",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES, .workload = &masks_workload},
    .define = define_logical,
    PARAMS(binary_params),
    APPLIES(logical_or),
    .keeps_dtypes = true,
};

tn_status tn_logical_or(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                        const tn_tensor *other) {
    return dispatch(&op_logical_or, context, &out, &(BinaryArgs){.input = input, .other = other});
}

const Op op_logical_xor = {
    .info = {"logical_xor", "whether exactly one is nonzero", 1, .aten = "logical_xor",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES, .workload = &masks_workload},
    .define = define_logical,
    PARAMS(binary_params),
    APPLIES(logical_xor),
    .keeps_dtypes = true,
};

tn_status tn_logical_xor(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                         const tn_tensor *other) {
    return dispatch(&op_logical_xor, context, &out, &(BinaryArgs){.input = input, .other = other});
}

const Op op_logical_not = {
    .info = {"logical_not", "whether it is zero", 1, .aten = "logical_not", AUTOCAST(NEVER, NEVER),
             .rounding = TN_MOVES_VALUES, .workload = &mask_workload},
    .define = define_logical_not,
    PARAMS(unary_params),
    APPLIES(eq),
};

tn_status tn_logical_not(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_logical_not, context, &out, &(UnaryArgs){input});
}

const Op op_bitwise_and = {
    .info = {"bitwise_and", "the bits that both have", 1, .aten = "bitwise_and",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES, .workload = &masks_workload},
    .define = define_bitwise,
    PARAMS(binary_params),
    .function = FUNCTION_bitwise_and,
    .cost = cost_of_one_pass,
    .draw_sample = draw_integers,
};

tn_status tn_bitwise_and(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                         const tn_tensor *other) {
    return dispatch(&op_bitwise_and, context, &out, &(BinaryArgs){.input = input, .other = other});
}

const Op op_bitwise_or = {
    .info = {"bitwise_or", "the bits that either has", 1, .aten = "bitwise_or",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES, .workload = &masks_workload},
    .define = define_bitwise,
    PARAMS(binary_params),
    .function = FUNCTION_bitwise_or,
    .cost = cost_of_one_pass,
    .draw_sample = draw_integers,
};

tn_status tn_bitwise_or(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                        const tn_tensor *other) {
    return dispatch(&op_bitwise_or, context, &out, &(BinaryArgs){.input = input, .other = other});
}

const Op op_bitwise_xor = {
    .info = {"bitwise_xor", "the bits that exactly one has", 1, .aten = "bitwise_xor",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES, .workload = &masks_workload},
    .define = define_bitwise,
    PARAMS(binary_params),
    .function = FUNCTION_bitwise_xor,
    .cost = cost_of_one_pass,
    .draw_sample = draw_integers,
};

tn_status tn_bitwise_xor(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                         const tn_tensor *other) {
    return dispatch(&op_bitwise_xor, context, &out, &(BinaryArgs){.input = input, .other = other});
}

const Op op_bitwise_not = {
    .info = {"bitwise_not", "flips every bit, or negates a bool", 1, .aten = "bitwise_not",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES, .workload = &mask_workload},
    .define = define_bitwise_not,
    PARAMS(unary_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_integers,
};

tn_status tn_bitwise_not(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_bitwise_not, context, &out, &(UnaryArgs){input});
}

const Op op_bitwise_left_shift = {
    .info = {"bitwise_left_shift", "input << other", 1, .aten = "bitwise_left_shift|__lshift__",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES, .workload = &shift_workload},
    .define = define_shift,
    PARAMS(binary_params),
    .function = FUNCTION_bitwise_left_shift,
    .cost = cost_of_one_pass,
    .draw_sample = draw_integers,
};

tn_status tn_bitwise_left_shift(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                const tn_tensor *other) {
    return dispatch(&op_bitwise_left_shift, context, &out,
                    &(BinaryArgs){.input = input, .other = other});
}

const Op op_bitwise_right_shift = {
    .info = {"bitwise_right_shift", "input >> other, which keeps the sign", 1,
             .aten = "bitwise_right_shift|__rshift__", AUTOCAST(NEVER, NEVER),
             .rounding = TN_MOVES_VALUES, .workload = &shift_workload},
    .define = define_shift,
    PARAMS(binary_params),
    .function = FUNCTION_bitwise_right_shift,
    .cost = cost_of_one_pass,
    .draw_sample = draw_integers,
};

tn_status tn_bitwise_right_shift(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                 const tn_tensor *other) {
    return dispatch(&op_bitwise_right_shift, context, &out,
                    &(BinaryArgs){.input = input, .other = other});
}
#endif
