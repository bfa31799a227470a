/* Rows as elements, and the procedures for each kind of work on them. */
#pragma once

#include "backends/replay/replay.h"
#include "ops/rowwise/plan.h"
#include "ops/rowwise/problem.h"

static inline const RowwisePlan *rowwise_plan(Replay r) {
    return r.launch->plan;
}

static inline bool has_gpu_rows(Replay r) {
    return rowwise_plan(r)->variant == ROWWISE_GPU ||
           rowwise_plan(r)->variant == ROWWISE_GPU_PACKED;
}

static inline bool has_portable_rows(Replay r) {
    return rowwise_plan(r)->variant == ROWWISE_PORTABLE;
}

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
    return reduced(r, row_reduction(r, sum_reducer, terms, rows->length)).first;
}

/* The sums of a * b over rows of `length`. Both are dense, and of one dtype. */
static inline Elements row_dots(Replay r, Elements a, Elements b, int64_t length) {
    PlannedReduction planned = row_reduction(r, pair_reducer, a, length);
    planned.gradient = b.data;
    return reduced(r, planned).second;
}

/* A weight or a bias, with an entry for each plane. */
static inline Elements affine(const Rowwise *rows, const char *data, double absent) {
    return or_else(dense(data, rows->affine_dtype, affine_count(rows)), absent);
}

typedef void RowProcedure(Replay r, const Rowwise *rows);

RowProcedure replay_softmax, replay_log_softmax, replay_logsumexp, replay_softmax_backward,
    replay_log_softmax_backward, replay_layer_norm, replay_rms_norm, replay_norm_backward,
    replay_affine_gradients, replay_weight_norm, replay_weight_norm_backward;

/* Runs the procedure for the problem, pass after pass over all the rows. */
Kernel replay_rows_in_passes;
