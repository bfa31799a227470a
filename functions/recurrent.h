/* The cells of recurrent layers, from their gates' sums. A CPU runs oneDNN's closed kernels for
 * them, which are not modelled. cuDNN's formulas for float32 were fitted to an H100's results. */
#pragma once

#include "backends/replay/special_activations.h"
#include "functions/exp.h"
#include "functions/tanh.h"
#include "ops/recurrent/cell_style.h"

/* Each cell's last argument is a CellStyle. */
FORMULA bool is_cudnns(const Evaluation *e, Value style) {
    return !e->is_native && style != CELL_PLAIN;
}

FORMULA Value squash(Evaluation *e, Value x, Value style) {
    const Value t = math_tanh(e, x);
    return is_cudnns(e, style) && style == CELL_CUDNN_PERSISTENT ? (Value)special_tanh((float)x)
                                                                 : t;
}

FORMULA Value gate(Evaluation *e, Value x, Value style) {
    const Value s = 1 / (1 + math_exp(e, -x));
    return is_cudnns(e, style) ? (Value)special_sigmoid((float)x) : s;
}

/* A gate's sum comes as two arguments: the hidden state's part and the input's. */
FORMULA Value sum_at(const Evaluation *e, int first) {
    return e->x[first] + e->x[first + 1];
}

/* From the input, forget and cell gates, and the last cell state. */
FORMULA Value lstm_state_formula(Evaluation *e) {
    const Value admitted = gate(e, sum_at(e, 0), e->x[7]), kept = gate(e, sum_at(e, 2), e->x[7]);
    return multiply_add(is_cudnns(e, e->x[7]), admitted, squash(e, sum_at(e, 4), e->x[7]),
                        kept * e->x[6]);
}

/* From the output gate, and the new cell state. */
FORMULA Value lstm_output_formula(Evaluation *e) {
    const Value emitted = gate(e, sum_at(e, 0), e->x[3]);
    return emitted * squash(e, e->x[2], e->x[3]);
}

/* From the reset, update and new gates, and the last state. */
FORMULA Value gru_cell_formula(Evaluation *e) {
    const Value reset = gate(e, sum_at(e, 0), e->x[7]), kept = gate(e, sum_at(e, 2), e->x[7]);
    const bool as_cudnn = is_cudnns(e, e->x[7]);
    const Value candidate = squash(e, multiply_add(as_cudnn, e->x[4], reset, e->x[5]), e->x[7]);
    return as_cudnn ? multiply_add(true, kept, e->x[6], (1 - kept) * candidate)
                    : (e->x[6] - candidate) * kept + candidate;
}

FORMULA Value tanh_cell_formula(Evaluation *e) {
    return squash(e, e->x[0] + e->x[1], e->x[2]);
}

FORMULA Value relu_cell_formula(Evaluation *e) {
    return maximum(e->x[0] + e->x[1], 0);
}

#if BUILDING(DEFINITIONS)
#include "ops/pointwise/function_planners.h"

static Real exact_gate(const Real *parts) {
    return logistic(add(parts[0], parts[1]));
}

static Real exact_lstm_state(const Real *x) {
    return add(mul(exact_gate(x + 2), x[6]),
               mul(exact_gate(x), evaluate(mpfr_tanh, add(x[4], x[5]))));
}

static Real exact_lstm_output(const Real *x) {
    return mul(exact_gate(x), evaluate(mpfr_tanh, x[2]));
}

static Real exact_gru_cell(const Real *x) {
    const Real candidate = evaluate(mpfr_tanh, add(x[5], mul(x[4], exact_gate(x))));
    return add(mul(sub(x[6], candidate), exact_gate(x + 2)), candidate);
}

static Real exact_tanh_cell(const Real *x) {
    return evaluate(mpfr_tanh, add(x[0], x[1]));
}

static Real exact_relu_cell(const Real *x) {
    const Real sum = add(x[0], x[1]);
    return mpfr_nan_p(sum) || mpfr_sgn(sum) > 0 ? sum : real(0);
}

/* cuDNN chooses the matmuls around a cell itself, so a layer's bits are at best assumed. */
static const FidelityRule *plan_gated_cell(PointwisePlan *plan, const EmulationTarget *target,
                                           const Pointwise *problem) {
    (void)plan, (void)target;
    const bool is_modelled =
        problem->scalars[0].real != CELL_PLAIN && result_dtype(problem) == TN_FLOAT32;
    return is_modelled ? function_table[FUNCTION_lstm_state].traits->rules : NULL;
}

const FunctionTraits lstm_state_traits = {
    .exact = exact_lstm_state,
    .rules = {{"cuDNN's LSTM and GRU in float32", TN_IMITATES_NOTHING, TN_ASSUMED, TN_APPROXIMATE,
               TN_RESTS_ON_CUDNN}},
    .plan = plan_gated_cell,
};

const FunctionTraits lstm_output_traits = {.exact = exact_lstm_output, .plan = plan_gated_cell},
                     gru_cell_traits = {.exact = exact_gru_cell, .plan = plan_gated_cell},
                     tanh_cell_traits = {.exact = exact_tanh_cell},
                     relu_cell_traits = {.exact = exact_relu_cell};
#endif
