/* Comparisons, maximum and minimum. */
#include "dispatch/op_table.h"
#include "ops/pointwise/elementwise.h"

#include <tenon/ops.h>

static tn_status compare(Call *call, const BinaryArgs *args, PointwiseFunction function) {
    return run_elementwise(call,
                           &(Elementwise){function, {args->input, args->other}, .compares = true});
}

static tn_status define_eq(Call *call, const void *arguments) {
    return compare(call, arguments, POINTWISE_EQ);
}

static tn_status define_ne(Call *call, const void *arguments) {
    return compare(call, arguments, POINTWISE_NE);
}

static tn_status define_lt(Call *call, const void *arguments) {
    return compare(call, arguments, POINTWISE_LT);
}

static tn_status define_le(Call *call, const void *arguments) {
    return compare(call, arguments, POINTWISE_LE);
}

static tn_status define_gt(Call *call, const void *arguments) {
    return compare(call, arguments, POINTWISE_GT);
}

static tn_status define_ge(Call *call, const void *arguments) {
    return compare(call, arguments, POINTWISE_GE);
}

static tn_status define_maximum(Call *call, const void *arguments) {
    return run_binary(call, arguments, POINTWISE_MAXIMUM);
}

static tn_status define_minimum(Call *call, const void *arguments) {
    return run_binary(call, arguments, POINTWISE_MINIMUM);
}

const Op op_eq = {{"eq", "input == other", 1}, define_eq, PARAMS(binary_params)};
const Op op_ne = {{"ne", "input != other", 1}, define_ne, PARAMS(binary_params)};
const Op op_lt = {{"lt", "input < other", 1}, define_lt, PARAMS(binary_params)};
const Op op_le = {{"le", "input <= other", 1}, define_le, PARAMS(binary_params)};
const Op op_gt = {{"gt", "input > other", 1}, define_gt, PARAMS(binary_params)};
const Op op_ge = {{"ge", "input >= other", 1}, define_ge, PARAMS(binary_params)};
const Op op_maximum = {
    {"maximum", "the larger of two; NaN wins", 1}, define_maximum, PARAMS(binary_params)};
const Op op_minimum = {
    {"minimum", "the smaller of two; NaN wins", 1}, define_minimum, PARAMS(binary_params)};

tn_status tn_eq(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                const tn_tensor *other) {
    return dispatch(&op_eq, context, &out, &(BinaryArgs){.input = input, .other = other});
}

tn_status tn_ne(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                const tn_tensor *other) {
    return dispatch(&op_ne, context, &out, &(BinaryArgs){.input = input, .other = other});
}

tn_status tn_lt(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                const tn_tensor *other) {
    return dispatch(&op_lt, context, &out, &(BinaryArgs){.input = input, .other = other});
}

tn_status tn_le(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                const tn_tensor *other) {
    return dispatch(&op_le, context, &out, &(BinaryArgs){.input = input, .other = other});
}

tn_status tn_gt(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                const tn_tensor *other) {
    return dispatch(&op_gt, context, &out, &(BinaryArgs){.input = input, .other = other});
}

tn_status tn_ge(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                const tn_tensor *other) {
    return dispatch(&op_ge, context, &out, &(BinaryArgs){.input = input, .other = other});
}

tn_status tn_maximum(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                     const tn_tensor *other) {
    return dispatch(&op_maximum, context, &out, &(BinaryArgs){.input = input, .other = other});
}

tn_status tn_minimum(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                     const tn_tensor *other) {
    return dispatch(&op_minimum, context, &out, &(BinaryArgs){.input = input, .other = other});
}
