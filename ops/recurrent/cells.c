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

/* The columns of `count` gates, from the gate `first` on. */
static View gates_of(const CellStep *step, View sums, int first, int count) {
    const int64_t width = size_from_end(&step->output, 1);
    view_narrow(&sums, 1, first * width, count * width);
    return sums;
}

/* Adds the input's terms of the first `count` gates to the hidden state's, and points at each. */
static tn_status sum_gates(const Call *call, View *gates, const CellStep *step, int count) {
    const View sums = gates_of(step, step->from_hidden, 0, count),
               terms = gates_of(step, step->from_input, 0, count);
    for (int i = 0; i < count; i++)
        gates[i] = gates_of(step, sums, i, 1);
    return launch_function(call, FUNCTION_add, &sums, (const View *[]){&sums, &terms});
}

static tn_status step_lstm(const Call *call, const CellStep *step) {
    enum { INPUT, FORGET, CELL, OUTPUT, GATES };
    const View *state = &step->cell_state;
    View gates[GATES];
    TRY(sum_gates(call, gates, step, GATES));
    TRY(launch_cell(call, FUNCTION_lstm_state, state,
                    (const View *[]){&gates[INPUT], &gates[FORGET], &gates[CELL], state}));
    return launch_cell(call, FUNCTION_lstm_output, &step->output,
                       (const View *[]){&gates[OUTPUT], state});
}

static tn_status step_gru(const Call *call, const CellStep *step) {
    enum { RESET, UPDATE, NEW };
    const View from_input = gates_of(step, step->from_input, NEW, 1),
               from_hidden = gates_of(step, step->from_hidden, NEW, 1);
    View gates[NEW];
    TRY(sum_gates(call, gates, step, NEW));
    return launch_cell(
        call, FUNCTION_gru_cell, &step->output,
        (const View *[]){&gates[RESET], &gates[UPDATE], &from_input, &from_hidden, &step->hidden});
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
