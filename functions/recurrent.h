/* The cells of recurrent layers, from their gates' sums. A GPU runs cuDNN's closed kernels for
 * them, and a CPU oneDNN's, so no rule claims PyTorch's bits. */
#pragma once

#include "functions/exp.h"
#include "functions/tanh.h"

/* cuDNN's tanh errs by up to 7e-6, as if it were interpolated along straight segments. This is the
 * error of such segments, 1/128 long, where t = tanh(x). It has that size, but not those bits. */
FORMULA Value segment_error(Value x, Value t) {
    const Value position = within_limit(x, 16) * 128, offset = position - rint(position);
    return t * (1 - t * t) * offset * offset / (128 * 128);
}

/* Each cell's last argument, `is_coarse`, asks for that error. */
FORMULA Value squash(Evaluation *e, Value x, Value is_coarse) {
    const Value t = math_tanh(e, x);
    return is_coarse != 0 ? t + segment_error(x, t) : t;
}

FORMULA Value gate(Evaluation *e, Value x, Value is_coarse) {
    const Value s = 1 / (1 + math_exp(e, -x));
    return is_coarse != 0 ? s + segment_error(x / 2, 2 * s - 1) / 2 : s;
}

/* A gate's sum comes as two arguments: the hidden state's part and the input's. */
FORMULA Value sum_at(const Evaluation *e, int first) {
    return e->x[first] + e->x[first + 1];
}

/* From the input, forget and cell gates, and the last cell state. */
FORMULA Value lstm_state_formula(Evaluation *e) {
    const Value admitted = gate(e, sum_at(e, 0), e->x[7]), kept = gate(e, sum_at(e, 2), e->x[7]);
    return kept * e->x[6] + admitted * squash(e, sum_at(e, 4), e->x[7]);
}

/* From the output gate, and the new cell state. */
FORMULA Value lstm_output_formula(Evaluation *e) {
    const Value emitted = gate(e, sum_at(e, 0), e->x[3]);
    return emitted * squash(e, e->x[2], e->x[3]);
}

/* From the reset, update and new gates, and the last state. */
FORMULA Value gru_cell_formula(Evaluation *e) {
    const Value reset = gate(e, sum_at(e, 0), e->x[7]), kept = gate(e, sum_at(e, 2), e->x[7]);
    const Value candidate = squash(e, e->x[5] + e->x[4] * reset, e->x[7]);
    return (e->x[6] - candidate) * kept + candidate;
}

FORMULA Value tanh_cell_formula(Evaluation *e) {
    return squash(e, e->x[0] + e->x[1], e->x[2]);
}

FORMULA Value relu_cell_formula(Evaluation *e) {
    return maximum(e->x[0] + e->x[1], 0);
}

#if BUILDING(DEFINITIONS)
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

const FunctionTraits lstm_state_traits = {.exact = exact_lstm_state},
                     lstm_output_traits = {.exact = exact_lstm_output},
                     gru_cell_traits = {.exact = exact_gru_cell},
                     tanh_cell_traits = {.exact = exact_tanh_cell},
                     relu_cell_traits = {.exact = exact_relu_cell};
#endif
