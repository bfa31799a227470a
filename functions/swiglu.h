/* The gated activation of Llama's feed-forward layers (Shazeer, "GLU Variants Improve
 * Transformer").
 */
#pragma once

#include "functions/sigmoid.h"

FORMULA Value swiglu_formula(Evaluation *e) {
    const Value gate = e->x[0], up = e->x[1];
    return gate * gate_of(e, gate) * up;
}

#if BUILDING(DEFINITIONS)
#include <tenon/transformer.h>

static Real exact_swiglu(const Real *x) {
    return mul(mul(x[0], logistic(x[0])), x[1]);
}

const FunctionTraits swiglu_traits = {.exact = exact_swiglu};

static const Param swiglu_params[] = {
    INPUT_PARAM(0, "gate", TENSOR),
    INPUT_PARAM(1, "up", TENSOR),
};

static const tn_workload_info swiglu_workload = {
    &matrix_shape, ARGUMENTS(SIZED("gate", "*", NORMAL), SIZED("up", "*", NORMAL))};

const Op op_swiglu = {
    .info = {"swiglu", "silu(gate) * up", 1, .aten = "", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &swiglu_workload},
    .define = define_in_floats,
    PARAMS(swiglu_params),
    APPLIES(swiglu),
};

tn_status tn_swiglu(const tn_context *context, tn_tensor **out, const tn_tensor *gate,
                    const tn_tensor *up) {
    return dispatch(&op_swiglu, context, &out, &(FunctionArgs){.inputs = {gate, up}});
}
#endif
