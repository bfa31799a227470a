/* softmax, log_softmax, their backward ops, and logsumexp. */
#include "backends/replay/rows.h"
#include "dispatch/promotion.h"

#include <math.h>

static Elements row_maxima(Replay r, const Rowwise *rows) {
    const Elements maxima = temporary(r, rows->rows);
    const int64_t size = dtype_size(rows->dtype);
    const Operand output = {maxima.data, maxima.dtype, {maxima.strides[0]}};
    const Reduction reduction = {
        {REDUCE_MAX, .divisor = 1, .root = 1},
        {1,
         2,
         rows->rows,
         {rows->rows},
         {output, {(char *)rows->input, rows->dtype, {rows->length * size}}}},
        {1, 1, rows->length, {rows->length}, {{(char *)rows->input, rows->dtype, {size}}}},
    };
    reduce_natively(r, value_type(rows->dtype), &reduction);
    return maxima;
}

/* Along an earlier dim, each of a CPU's lanes holds a row, so its scalar tails are whole rows. */
static int64_t tail_unit(Replay r, const Rowwise *rows) {
    return rowwise_plan(r)->variant == ROWWISE_CPU_COLUMNS ? rows->length : 1;
}

static Elements exponentials(Replay r, const Rowwise *rows, Elements shifts) {
    const int64_t count = rows->rows * rows->length, unit = tail_unit(r, rows);
    const Elements result = temporary(r, count);
    for (Segment s = {0}; next_segment(&s, rowwise_plan(r)->tails, count / unit);)
        map_into(within(r, s, unit), result, FUNCTION_exp_of_difference,
                 INPUTS(all_rows(rows, rows->input), along(rows, shifts)));
    return result;
}

void replay_softmax(Replay r, const Rowwise *rows) {
    const tn_dtype_info *range = tn_dtype_describe(r.dtype);
    const Elements y = all_rows(rows, rows->output);
    Elements shifts = row_maxima(r, rows);
    const double highest_shift = has_portable_rows(r) ? range->highest : (double)INFINITY;
    if (rows->masked_rows_are_zero) shifts = clamped(r, shifts, range->lowest, highest_shift);
    const Elements terms = exponentials(r, rows, shifts);
    Elements totals = row_sums(r, rows, terms);
    /* A row's total is at least 1, unless all of the row is masked. */
    if (rows->masked_rows_are_zero) totals = clamped(r, totals, 1, (double)INFINITY);

    if (rowwise_plan(r)->reciprocal || has_portable_rows(r)) {
        map_into(r, y, FUNCTION_mul, INPUTS(terms, along(rows, divided(r, number(1), totals))));
        return;
    }
    const int64_t unit = tail_unit(r, rows);
    for (Segment s = {0};
         next_segment(&s, rowwise_plan(r)->tails, rows->rows * rows->length / unit);) {
        /* Scalar code keeps its terms in the output meanwhile, which rounds them. */
        if (s.is_tail) store(within(r, s, unit), y, terms);
        map_into(within(r, s, unit), y, FUNCTION_div,
                 INPUTS(s.is_tail ? y : terms, along(rows, totals)));
    }
}

/* A CPU takes the logarithms in vectors, also for the rows of a tail. Along the last dim it stores
 * the totals and their logarithms in the input's dtype. */
static Elements logarithms(Replay r, const Rowwise *rows, Elements totals) {
    const Replay stored = rowwise_plan(r)->variant == ROWWISE_CPU ? in_dtype(r, rows->dtype) : r;
    return mapped(stored, FUNCTION_log, INPUTS(rounded(r, stored.dtype, totals)));
}

void replay_log_softmax(Replay r, const Rowwise *rows) {
    const Elements shifts = row_maxima(r, rows);
    const Elements logs = logarithms(r, rows, row_sums(r, rows, exponentials(r, rows, shifts)));
    map_into(r, all_rows(rows, rows->output), FUNCTION_subtract_twice,
             INPUTS(all_rows(rows, rows->input), along(rows, shifts), along(rows, logs)));
}

/* PyTorch composes this from ops, each of which rounds. */
void replay_logsumexp(Replay r, const Rowwise *rows) {
    const bool is_composed = !has_portable_rows(r);
    const Replay stored =
        is_composed && is_16_bit_float(rows->dtype) ? in_dtype(r, rows->dtype) : r;
    const tn_dtype_info *range = tn_dtype_describe(is_composed ? rows->dtype : r.dtype);
    const Elements shifts = clamped(r, row_maxima(r, rows), range->lowest, range->highest);
    const Elements terms =
        is_composed ? subtracted(stored, all_rows(rows, rows->input), along(rows, shifts))
                    : exponentials(r, rows, shifts);
    if (is_composed) map_into(r, terms, FUNCTION_exp_of_difference, INPUTS(terms, number(0)));
    const Elements logs =
        mapped(stored, FUNCTION_log, INPUTS(rounded(r, stored.dtype, row_sums(r, rows, terms))));
    map_into(r, row_statistic(rows, rows->centre), FUNCTION_add, INPUTS(logs, shifts));
}

void replay_softmax_backward(Replay r, const Rowwise *rows) {
    const Elements y = all_rows(rows, rows->input), dy = all_rows(rows, rows->gradient),
                   dx = all_rows(rows, rows->output);
    if (has_gpu_rows(r)) {
        const Elements products =
            multiplied(is_16_bit_float(rows->dtype) ? in_dtype(r, rows->dtype) : r, dy, y);
        map_into(r, dx, FUNCTION_multiply_add,
                 INPUTS(y, along(rows, negated(r, row_sums(r, rows, products))), products));
        return;
    }
    PlannedReduction planned = row_reduction(r, pair_reducer, y, rows->length);
    planned.gradient = dy.data;
    const Elements dots =
        has_portable_rows(r) ? row_sums(r, rows, multiplied(r, dy, y)) : reduced(r, planned).second;
    map_into(unfused(r), dx, FUNCTION_normalise,
             INPUTS(dy, along(rows, dots), y, number(1), number(-0.0)));
}

void replay_log_softmax_backward(Replay r, const Rowwise *rows) {
    const Elements dy = all_rows(rows, rows->gradient);
    const Elements totals = along(rows, negated(r, row_sums(r, rows, dy)));
    map_into(r, all_rows(rows, rows->output), FUNCTION_multiply_add,
             INPUTS(exponentials(r, rows, number(0)), totals, dy));
}
