/* A stack of recurrent layers, run step by step with `linear` and a cell. */
#pragma once

#include "ops/recurrent/cells.h"

/* Its tensors' shapes have been checked. */
typedef struct Recurrence {
    const Cell *cell;
    View input; /* [steps, batch, features] */
    /* [layers * directions, batch, size]. An LSTM may project its output to a smaller size. */
    const tn_tensor *hidden, *cell_state;
    tn_tensors params;
    int64_t layers, directions;
    bool has_biases, projects;
} Recurrence;

/* The parameters of one direction of one layer. Those that it lacks are NULL. */
typedef struct LayerParams {
    const tn_tensor *w_ih, *w_hh, *b_ih, *b_hh, *w_hr;
} LayerParams;

static inline int params_per_layer(const Recurrence *recurrence) {
    return 2 + 2 * recurrence->has_biases + recurrence->projects;
}

LayerParams params_at(const Recurrence *recurrence, int64_t index);

/* Temporaries, which may be wider than the input. */
typedef struct RecurrentResults {
    View output, hidden, cell_state;
} RecurrentResults;

tn_status run_layers(Call *call, RecurrentResults *results, const Recurrence *recurrence);
