/* Rows as elements, and the procedures for each kind of work on them. */
#pragma once

#include "backends/replay/replay.h"
#include "ops/rowwise/problem.h"

static inline Elements all_rows(const Rowwise *rows, const char *data) {
    return dense(data, rows->dtype, rows->rows * rows->length);
}

static inline Elements row_statistic(const Rowwise *rows, const char *data) {
    return dense(data, rows->statistic_dtype, rows->rows);
}

/* A value per row, lined up with all rows. */
static inline Elements along(const Rowwise *rows, Elements values) {
    return repeated(values, rows->length);
}

static inline Elements row_sums(Replay r, const Rowwise *rows, Elements terms) {
    return folded(r, folding_of_rows(r, sum_rule, terms, rows->length)).first;
}

Elements row_maxima(Replay r, const Rowwise *rows);

/* A weight or a bias, with an entry for each plane. */
static inline Elements affine(const Rowwise *rows, const char *data, double absent) {
    return or_else(dense(data, rows->affine_dtype, rows->groups * rows->length / rows->plane),
                   absent);
}

typedef void RowProcedure(Replay r, const Rowwise *rows);

RowProcedure replay_softmax, replay_log_softmax, replay_logsumexp, replay_softmax_backward,
    replay_log_softmax_backward, replay_layer_norm, replay_rms_norm, replay_layer_norm_backward;
