/* What an op needs if it hands its arguments to one elementwise function, so that its file can
 * state the schema and little else. */
#pragma once

#include "ops/pointwise/elementwise.h"
#include "ops/samples.h"

enum { MOST_OP_INPUTS = 3 };

/* The inputs are in the function's order, which also decides whose strides the result takes. */
typedef struct FunctionArgs {
    const tn_tensor *inputs[MOST_OP_INPUTS + 1]; /* and then NULL */
    double scalars[MAX_SCALARS];
    int form;         /* a choice among functions */
    bool from_result; /* a backward op was given the forward op's result in place of its input */
} FunctionArgs;

// clang-format off
#define INPUT_PARAM(index, name, type) \
    {{name, TN_PARAM_##type, REQUIRED, NULL}, offsetof(FunctionArgs, inputs[index])}
#define SCALAR_PARAM(index, name, default_value) \
    {{name, TN_PARAM_FLOAT, default_value, NULL}, offsetof(FunctionArgs, scalars[index])}
#define FORM_PARAM(name, choices, default_value) \
    {{name, TN_PARAM_CHOICE, default_value, choices}, offsetof(FunctionArgs, form)}
#define FROM_RESULT_PARAM(name) \
    {{name, TN_PARAM_BOOL, "false", NULL}, offsetof(FunctionArgs, from_result)}
// clang-format on

/* The fields of an Op that such ops have in common. */
#define APPLIES(name)                                                                              \
    .function = FUNCTION_##name, .cost = cost_of_one_pass, .draw_sample = draw_elementwise

/* `grad_output` and `input`; `grad_output` and `output`. */
extern const Param backward_params[2], backward_from_output_params[2];
extern const tn_workload_info backward_workload, backward_from_output_workload;

/* Draws as draw_elementwise does, for an op that does not promote. */
void draw_in_one_dtype(const Sampler *s);

tn_status require_dtype_of_input(const tn_tensor *tensor, const char *name, const tn_tensor *input);

/* Promotes the inputs, and fails unless that gives a floating dtype. */
tn_status run_in_floats(Call *call, Function function, const FunctionArgs *args);
/* The same for the op's own `function`. */
Definition define_in_floats;

/* Integers give float32. */
tn_status run_in_reals(Call *call, Function function, const tn_tensor *input,
                       const tn_tensor *other);

/* Converts an operand that is 0-dim, where a kernel would otherwise take it at its own precision.
 */
tn_status convert_if_scalar(Call *call, const tn_tensor **operand, tn_dtype dtype);

/* For a quotient that is rounded to a whole number, or its remainder. Integers stay integers, and
 * it fails if one of their divisors is zero. */
tn_status run_division(Call *call, Function function, const tn_tensor *input,
                       const tn_tensor *other);

/* For an op that makes several passes. The inputs broadcast to the output, and have its dtype. */
tn_status launch_function(const Call *call, Function function, const View *output,
                          const View *const *inputs);
