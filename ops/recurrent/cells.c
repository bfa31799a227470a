#include "ops/recurrent/cells.h"

#include "dispatch/promotion.h"
#include "functions/traits.h"
#include "ops/pointwise/function_ops.h"
#include "ops/pointwise/launch.h"
#include "ops/recurrent/plan.h"

/* As launch_function, for a cell whose scalar parameter asks for cuDNN's coarse tanh. */
static tn_status launch_cell(const Call *call, Function function, const View *output,
                             const View *const *inputs) {
    const int count = function_table[function].inputs;
    Pointwise problem;
    pointwise_init(&problem, function, count);
    problem.scalars[0] = scalar_of_double(imitates_cudnn_rnn(call));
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
    return launch_cell(call, function, output, inputs);
}

static tn_status step_lstm(const Call *call, const CellStep *step) {
    enum { OUTPUT_GATE = 3 };
    const View *state = &step->cell_state;
    TRY(launch_gates(call, FUNCTION_lstm_state, state, step, 0, state));
    return launch_gates(call, FUNCTION_lstm_output, &step->output, step, OUTPUT_GATE, state);
}

static tn_status step_gru(const Call *call, const CellStep *step) {
    return launch_gates(call, FUNCTION_gru_cell, &step->output, step, 0, &step->hidden);
}

static tn_status step_tanh(const Call *call, const CellStep *step) {
    return launch_cell(call, FUNCTION_tanh_cell, &step->output,
                       (const View *[]){&step->from_hidden, &step->from_input});
}

static tn_status step_relu(const Call *call, const CellStep *step) {
    return launch_function(call, FUNCTION_relu_cell, &step->output,
                           (const View *[]){&step->from_hidden, &step->from_input});
}

const Cell lstm_cell = {4, true, step_lstm}, gru_cell = {3, false, step_gru},
           tanh_cell = {1, false, step_tanh}, relu_cell = {1, false, step_relu};
