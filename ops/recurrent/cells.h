/* One step of a recurrent layer, once its two matmuls are done. */
#pragma once

#include "dispatch/op.h"
#include "ops/recurrent/cell_style.h"

/* Each view has a row for each sample. */
typedef struct CellStep {
    View from_input, from_hidden; /* the gates' two terms, side by side; both are scratch */
    View hidden;                  /* the last step's output */
    View cell_state;              /* an LSTM's, which the step updates */
    View output;
    CellStyle style;
    /* The biases, or NULL if those two terms have them already. */
    const tn_tensor *input_bias, *hidden_bias;
} CellStep;

typedef struct Cell {
    int gates;
    bool has_cell_state;
    tn_status (*step)(const Call *call, const CellStep *step);
} Cell;

extern const Cell lstm_cell, gru_cell, tanh_cell, relu_cell;
