#include "ops/recurrent/cells.h"

#include "dispatch/promotion.h"
#include "functions/traits.h"
#include "ops/pointwise/function_ops.h"
#include "ops/pointwise/launch.h"

/* As launch_function, for a cell whose scalar parameter is its style. */
static tn_status launch_cell(const Call *call, const CellStep *step, Function function,
                             const View *output, const View *const *inputs) {
    const int count = function_table[function].inputs;
    Pointwise problem;
    pointwise_init(&problem, function, count);
    problem.scalars[0] = scalar_of_double(step->style);
    return launch_pointwise(call, &problem, value_type(output->dtype), output, inputs, count);
}

/* Launches a function of some gates, each as its two parts, and then of a state. */
static tn_status launch_gates(const Call *call, Function function, const View *output,
                              const CellStep *step, int first_gate, const View *state) {
    const int64_t width = size_from_end(&step->output, 1);
    const int count = function_table[function].inputs - 1;
    View parts[MAX_INPUTS];
    const View *inputs[MAX_INPUTS];
    for (int i = 0; i < count; i++) {
        parts[i] = i % 2 ? step->from_input : step->from_hidden;
        view_narrow(&parts[i], 1, (first_gate + i / 2) * width, width);
        inputs[i] = &parts[i];
    }
    inputs[count] = state;
    return launch_cell(call, step, function, output, inputs);
}

/* The four terms of some gates. A cell's formula adds the first two. */
typedef struct GateTerms {
    View hidden, input, input_bias, hidden_bias;
} GateTerms;

static GateTerms terms_of(const CellStep *step, int first_gate, int count) {
    const int64_t width = size_from_end(&step->output, 1);
    GateTerms terms = {step->from_hidden, step->from_input, step->input_bias->view,
                       step->hidden_bias->view};
    View *views[] = {&terms.hidden, &terms.input, &terms.input_bias, &terms.hidden_bias};
    for (int i = 0; i < COUNT_OF(views); i++)
        view_narrow(views[i], views[i]->shape.rank - 1, first_gate * width, count * width);
    return terms;
}

static tn_status add_to(const Call *call, const View *sums, const View *terms) {
    return launch_function(call, FUNCTION_add, sums, (const View *[]){sums, terms});
}

/* Folds the biases into the other two terms. cuDNN's kernel for one step adds all four in turn. Its
 * persistent LSTM adds the biases to each other, and its persistent GRU to the input's term. */
static tn_status add_biases(const Call *call, const CellStep *step, GateTerms t, bool is_lstm) {
    if (step->style == CELL_CUDNN_PERSISTENT && !is_lstm) {
        TRY(add_to(call, &t.input, &t.input_bias));
        return add_to(call, &t.input, &t.hidden_bias);
    }
    TRY(add_to(call, &t.hidden, &t.input));
    TRY(call_copy(call, &t.input, &t.hidden_bias));
    return add_to(call, step->style == CELL_CUDNN_PERSISTENT ? &t.input : &t.hidden, &t.input_bias);
}

static tn_status step_lstm(const Call *call, const CellStep *step) {
    enum { OUTPUT_GATE = 3, GATES };
    const View *state = &step->cell_state;
    if (step->input_bias) TRY(add_biases(call, step, terms_of(step, 0, GATES), true));
    TRY(launch_gates(call, FUNCTION_lstm_state, state, step, 0, state));
    return launch_gates(call, FUNCTION_lstm_output, &step->output, step, OUTPUT_GATE, state);
}

static tn_status step_gru(const Call *call, const CellStep *step) {
    enum { NEW_GATE = 2 };
    if (step->input_bias) {
        const GateTerms fresh = terms_of(step, NEW_GATE, 1);
        TRY(add_biases(call, step, terms_of(step, 0, NEW_GATE), false));
        TRY(add_to(call, &fresh.hidden, &fresh.hidden_bias));
        TRY(add_to(call, &fresh.input, &fresh.input_bias));
    }
    return launch_gates(call, FUNCTION_gru_cell, &step->output, step, 0, &step->hidden);
}

static tn_status step_tanh(const Call *call, const CellStep *step) {
    return launch_cell(call, step, FUNCTION_tanh_cell, &step->output,
                       (const View *[]){&step->from_hidden, &step->from_input});
}

static tn_status step_relu(const Call *call, const CellStep *step) {
    return launch_function(call, FUNCTION_relu_cell, &step->output,
                           (const View *[]){&step->from_hidden, &step->from_input});
}

const Cell lstm_cell = {4, true, step_lstm}, gru_cell = {3, false, step_gru},
           tanh_cell = {1, false, step_tanh}, relu_cell = {1, false, step_relu};
