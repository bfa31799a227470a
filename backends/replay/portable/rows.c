/* Softmax, layer norm and their kin. */
#include "backends/replay/rows.h"
#include "backends/replay/portable/portable.h"

static Elements inputs_of(const Rowwise *rows) {
    return all_rows(rows, rows->input);
}

static Elements outputs_of(const Rowwise *rows) {
    return all_rows(rows, rows->output);
}

static Elements row_means(Replay r, const Rowwise *rows, Elements totals) {
    return divided(r, totals, number((double)rows->length));
}

static Elements kept_finite(Replay r, Elements x) {
    const tn_dtype_info *range = tn_dtype_describe(r.dtype);
    return mapped(r, FUNCTION_clamp, INPUTS(x, number(range->lowest), number(range->highest)));
}

static Elements exponentials(Replay r, const Rowwise *rows, Elements shifts) {
    return mapped(r, FUNCTION_exp_of_difference, INPUTS(inputs_of(rows), along(rows, shifts)));
}

static Elements log_of_totals(Replay r, const Rowwise *rows, Elements shifts) {
    return mapped(r, FUNCTION_log, INPUTS(row_sums(r, rows, exponentials(r, rows, shifts))));
}

/* A row's total is 1 at least, unless all of it is masked. */
static void softmax(Replay r, const Rowwise *rows) {
    const Elements maxima = row_maxima(r, rows);
    const Elements terms =
        exponentials(r, rows, rows->masked_rows_are_zero ? kept_finite(r, maxima) : maxima);
    Elements totals = row_sums(r, rows, terms);
    if (rows->masked_rows_are_zero) totals = mapped(r, FUNCTION_maximum, INPUTS(totals, number(1)));
    map_into(r, outputs_of(rows), FUNCTION_mul,
             INPUTS(terms, along(rows, divided(r, number(1), totals))));
}

static void log_softmax(Replay r, const Rowwise *rows) {
    const Elements maxima = row_maxima(r, rows);
    map_into(
        r, outputs_of(rows), FUNCTION_subtract_twice,
        INPUTS(inputs_of(rows), along(rows, maxima), along(rows, log_of_totals(r, rows, maxima))));
}

static void logsumexp(Replay r, const Rowwise *rows) {
    const Elements shifts = kept_finite(r, row_maxima(r, rows));
    map_into(r, row_statistic(rows, rows->centre), FUNCTION_add,
             INPUTS(log_of_totals(r, rows, shifts), shifts));
}

static void normalise(Replay r, const Rowwise *rows, Elements means, Elements squares) {
    const Elements rstd = inverse_root(r, added(r, row_means(r, rows, squares), number(rows->eps)));
    map_into(r, outputs_of(rows), FUNCTION_normalise,
             INPUTS(inputs_of(rows), along(rows, means), along(rows, rstd),
                    repeated(affine(rows, rows->weight, 1), rows->plane),
                    repeated(affine(rows, rows->bias, 0), rows->plane)));
    store(r, row_statistic(rows, rows->centre), means);
    store(r, row_statistic(rows, rows->rstd), rstd);
}

static void layer_norm(Replay r, const Rowwise *rows) {
    const Folded moments =
        moments_of(r, folding_of_rows(r, sum_rule, inputs_of(rows), rows->length));
    normalise(r, rows, moments.first, moments.second);
}

static void rms_norm(Replay r, const Rowwise *rows) {
    normalise(r, rows, number(0),
              folded(r, folding_of_rows(r, squares_rule, inputs_of(rows), rows->length)).first);
}

static void softmax_backward(Replay r, const Rowwise *rows) {
    const Elements y = inputs_of(rows), dy = all_rows(rows, rows->gradient);
    const Elements dots = row_sums(r, rows, multiplied(r, dy, y));
    map_into(r, outputs_of(rows), FUNCTION_normalise,
             INPUTS(dy, along(rows, dots), y, number(1), number(-0.0)));
}

static void log_softmax_backward(Replay r, const Rowwise *rows) {
    const Elements dy = all_rows(rows, rows->gradient);
    map_into(r, outputs_of(rows), FUNCTION_multiply_add,
             INPUTS(exponentials(r, rows, number(0)),
                    along(rows, negated(r, row_sums(r, rows, dy))), dy));
}

static void layer_norm_backward(Replay r, const Rowwise *rows) {
    const Elements x = rounded(r, r.dtype, inputs_of(rows));
    const Elements g = multiplied(r, all_rows(rows, rows->gradient), affine(rows, rows->weight, 1));
    const Elements means = row_statistic(rows, rows->centre),
                   rstd = row_statistic(rows, rows->rstd);
    Folding folding = folding_of_rows(r, pair_rule, x, rows->length);
    folding.gradient = g.data;
    folding.centres = means;
    const Folded sums = folded(r, folding);
    const Elements slope =
        multiplied(r, multiplied(r, row_means(r, rows, sums.second), rstd), rstd);
    map_into(unfused(r), outputs_of(rows), FUNCTION_project_then_centre,
             INPUTS(g, x, along(rows, means), along(rows, slope),
                    along(rows, row_means(r, rows, sums.first)), along(rows, rstd)));
}

tn_status portable_rows(Launch *launch, const void *problem) {
    static RowProcedure *const procedures[] = {
        [ROW_SOFTMAX] = softmax,
        [ROW_LOG_SOFTMAX] = log_softmax,
        [ROW_LOGSUMEXP] = logsumexp,
        [ROW_LAYER_NORM] = layer_norm,
        [ROW_RMS_NORM] = rms_norm,
        [ROW_SOFTMAX_BACKWARD] = softmax_backward,
        [ROW_LOG_SOFTMAX_BACKWARD] = log_softmax_backward,
        [ROW_LAYER_NORM_BACKWARD] = layer_norm_backward,
    };
    const Rowwise *rows = problem;
    tn_status status;
    procedures[rows->function](replay_start(launch, &status, rows->dtype), rows);
    launch->kernel = "portable_rows";
    return status;
}
