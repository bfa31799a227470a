/* An item is a row, or for the gradients of a weight and a bias, one of their entries. */
#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "backends/exact/moments.h"
#include "backends/exact/work.h"
#include "ops/rowwise/problem.h"

static double input(const Rowwise *rows, int64_t row, int64_t i) {
    return load(rows->input, rows->dtype, row * rows->length + i);
}

static double gradient(const Rowwise *rows, int64_t row, int64_t i) {
    return load(rows->gradient, rows->dtype, row * rows->length + i);
}

static double affine(const Rowwise *rows, const char *values, int64_t row, int64_t i,
                     double absent) {
    if (!values) return absent;
    return load(values, rows->affine_dtype, (row % rows->groups * rows->length + i) / rows->plane);
}

/* Also frees what was made for this element. */
static void write_output(const Rowwise *rows, int64_t row, int64_t i, Real y, RealSlot *mark) {
    store(rows->output, rows->dtype, row * rows->length + i, y);
    reals_release(mark);
}

static void write_statistic(const Rowwise *rows, char *statistics, int64_t row, Real x) {
    if (statistics) store(statistics, rows->statistic_dtype, row, x);
}

static double largest_input(const Rowwise *rows, int64_t row) {
    double largest = -(double)INFINITY;
    for (int64_t i = 0; keep_going(i, rows->length); i++)
        largest = maximum(largest, input(rows, row, i));
    return largest;
}

static Real shifted(const Rowwise *rows, int64_t row, int64_t i, Real shift) {
    return sub(real(input(rows, row, i)), shift);
}

static Real sum_exponentials(const Rowwise *rows, int64_t row, Real shift) {
    Real total = whole(0);
    for (int64_t i = 0; keep_going(i, rows->length); i++)
        total = replace(total, add(total, exponential(shifted(rows, row, i, shift))));
    return total;
}

/* The largest input's term is exactly 1, and the others may be far smaller. */
static Real log_sum_exponentials(const Rowwise *rows, int64_t row, Real largest) {
    return evaluate(mpfr_log1p, sub(sum_exponentials(rows, row, largest), whole(1)));
}

static void softmax(const Rowwise *rows, int64_t row) {
    const double largest = largest_input(rows, row);
    const bool is_masked = rows->masked_rows_are_zero && largest == -(double)INFINITY;
    Real shift = real(largest), total = sum_exponentials(rows, row, shift);
    RealSlot *mark = reals_mark();
    for (int64_t i = 0; keep_going(i, rows->length); i++) {
        Real y = is_masked ? whole(0) : quotient(exponential(shifted(rows, row, i, shift)), total);
        write_output(rows, row, i, y, mark);
    }
}

static void log_softmax(const Rowwise *rows, int64_t row) {
    Real shift = real(largest_input(rows, row)), logarithm = log_sum_exponentials(rows, row, shift);
    RealSlot *mark = reals_mark();
    for (int64_t i = 0; keep_going(i, rows->length); i++)
        write_output(rows, row, i, sub(shifted(rows, row, i, shift), logarithm), mark);
}

static void logsumexp(const Rowwise *rows, int64_t row) {
    Real largest = real(largest_input(rows, row));
    write_statistic(rows, rows->centre, row,
                    mpfr_inf_p(largest) ? largest
                                        : add(largest, log_sum_exponentials(rows, row, largest)));
}

static void normalise(const Rowwise *rows, int64_t row) {
    PowerSums sums;
    power_sums_start(&sums);
    for (int64_t i = 0; keep_going(i, rows->length); i++)
        power_sums_add(&sums, input(rows, row, i));
    const Moments moments =
        rows->function == ROW_LAYER_NORM ? moments_about_mean(&sums) : moments_about_zero(&sums);
    const Deviation deviation = deviation_of(moments, rows->eps);
    write_statistic(rows, rows->centre, row, quotient(moments.total, moments.count));
    write_statistic(rows, rows->rstd, row, quotient(moments.count, deviation.value));

    RealSlot *mark = reals_mark();
    for (int64_t i = 0; keep_going(i, rows->length); i++) {
        Real y = normalised(moments, deviation, input(rows, row, i),
                            affine(rows, rows->weight, row, i, 1),
                            affine(rows, rows->bias, row, i, -0.0));
        write_output(rows, row, i, y, mark);
    }
}

/* Of the input's row, and that of another tensor like it. */
static Real dot_with(const Rowwise *rows, const char *other, int64_t row) {
    Sum sum;
    sum_start(&sum);
    for (int64_t i = 0; keep_going(i, rows->length); i++)
        sum_add_product(&sum, input(rows, row, i),
                        load(other, rows->dtype, row * rows->length + i));
    return sum_total(&sum);
}

static void softmax_backward(const Rowwise *rows, int64_t row) {
    Real dot = dot_with(rows, rows->gradient, row);
    RealSlot *mark = reals_mark();
    for (int64_t i = 0; keep_going(i, rows->length); i++) {
        Real y = real(input(rows, row, i)), dy = real(gradient(rows, row, i));
        write_output(rows, row, i, mul(y, sub(dy, dot)), mark);
    }
}

static void log_softmax_backward(const Rowwise *rows, int64_t row) {
    Sum sum;
    sum_start(&sum);
    for (int64_t i = 0; keep_going(i, rows->length); i++)
        sum_add(&sum, gradient(rows, row, i));
    Real total = sum_total(&sum);
    RealSlot *mark = reals_mark();
    for (int64_t i = 0; keep_going(i, rows->length); i++) {
        Real y = real(input(rows, row, i)), dy = real(gradient(rows, row, i));
        write_output(rows, row, i, sub(dy, mul(exponential(y), total)), mark);
    }
}

static Real weighted_gradient(const Rowwise *rows, int64_t row, int64_t i) {
    return mul(real(gradient(rows, row, i)), real(affine(rows, rows->weight, row, i, 1)));
}

/* 0 if there is none, as an RMS norm has no mean. */
static Real statistic(const Rowwise *rows, const char *statistics, int64_t row) {
    return real(statistics ? load(statistics, rows->statistic_dtype, row) : 0);
}

static Gradients sum_gradients(const Rowwise *rows, int64_t row) {
    Real mean = statistic(rows, rows->centre, row), rstd = statistic(rows, rows->rstd, row);
    Sum total;
    sum_start(&total);
    Real dot = whole(0);
    for (int64_t i = 0; keep_going(i, rows->length); i++) {
        sum_add_product(&total, gradient(rows, row, i), affine(rows, rows->weight, row, i, 1));
        dot = replace(dot,
                      add(dot, mul(weighted_gradient(rows, row, i), shifted(rows, row, i, mean))));
    }
    return (Gradients){whole(rows->length), mean, rstd,
                       rows->function == ROW_RMS_NORM_BACKWARD ? whole(0) : sum_total(&total), dot};
}

static void norm_backward(const Rowwise *rows, int64_t row) {
    const Gradients sums = sum_gradients(rows, row);
    RealSlot *mark = reals_mark();
    for (int64_t i = 0; keep_going(i, rows->length); i++) {
        Real g = weighted_gradient(rows, row, i);
        write_output(rows, row, i, gradient_before_norm(&sums, input(rows, row, i), g, 1), mark);
    }
}

static void weight_norm(const Rowwise *rows, int64_t row) {
    Real norm = square_root(dot_with(rows, rows->input, row)),
         gain = real(affine(rows, rows->weight, row, 0, 1));
    write_statistic(rows, rows->norm, row, norm);
    RealSlot *mark = reals_mark();
    for (int64_t i = 0; keep_going(i, rows->length); i++)
        write_output(rows, row, i, quotient(mul(gain, real(input(rows, row, i))), norm), mark);
}

static void weight_norm_backward(const Rowwise *rows, int64_t row) {
    Real dot = dot_with(rows, rows->gradient, row), norm = statistic(rows, rows->norm, row);
    Real gain = real(affine(rows, rows->weight, row, 0, 1)), squared = square(norm);
    store(rows->grad_weight, rows->affine_dtype, row, quotient(dot, norm));
    RealSlot *mark = reals_mark();
    for (int64_t i = 0; keep_going(i, rows->length); i++) {
        Real across =
            sub(mul(real(gradient(rows, row, i)), squared), mul(real(input(rows, row, i)), dot));
        write_output(rows, row, i, quotient(mul(gain, across), mul(squared, norm)), mark);
    }
}

static void compute_row(const void *problem, int64_t row, int worker) {
    (void)worker;
    const Rowwise *rows = problem;
    switch (rows->function) {
    case ROW_SOFTMAX: softmax(rows, row); break;
    case ROW_LOG_SOFTMAX: log_softmax(rows, row); break;
    case ROW_LOGSUMEXP: logsumexp(rows, row); break;
    case ROW_LAYER_NORM:
    case ROW_RMS_NORM: normalise(rows, row); break;
    case ROW_SOFTMAX_BACKWARD: softmax_backward(rows, row); break;
    case ROW_LOG_SOFTMAX_BACKWARD: log_softmax_backward(rows, row); break;
    case ROW_LAYER_NORM_BACKWARD:
    case ROW_RMS_NORM_BACKWARD: norm_backward(rows, row); break;
    case ROW_WEIGHT_NORM: weight_norm(rows, row); break;
    case ROW_WEIGHT_NORM_BACKWARD: weight_norm_backward(rows, row); break;
    }
}

tn_status exact_rowwise(Launch *launch, const void *problem) {
    const Rowwise *rows = problem;
    return run_work(launch, (Work){"rowwise", rows->rows, rows->length, compute_row, rows});
}

static void compute_affine_entry(const void *problem, int64_t entry, int worker) {
    (void)worker;
    const Rowwise *rows = problem;
    const int64_t planes = rows->length / rows->plane, first = entry % planes * rows->plane,
                  count = rows->rows / rows->groups * rows->plane;
    Sum for_bias;
    sum_start(&for_bias);
    Real for_weight = whole(0);
    for (int64_t term = 0; keep_going(term, count); term++) {
        const int64_t row = term / rows->plane * rows->groups + entry / planes,
                      i = first + term % rows->plane;
        Real normalised_input = mul(shifted(rows, row, i, statistic(rows, rows->centre, row)),
                                    statistic(rows, rows->rstd, row));
        for_weight = replace(for_weight,
                             add(for_weight, mul(normalised_input, real(gradient(rows, row, i)))));
        sum_add(&for_bias, gradient(rows, row, i));
    }
    if (rows->grad_weight) store(rows->grad_weight, rows->affine_dtype, entry, for_weight);
    if (rows->grad_bias) store(rows->grad_bias, rows->affine_dtype, entry, sum_total(&for_bias));
}

tn_status exact_affine_gradients(Launch *launch, const void *problem) {
    const Rowwise *rows = problem;
    return run_work(launch,
                    (Work){"affine_gradients", affine_count(rows),
                           rows->rows / rows->groups * rows->plane, compute_affine_entry, rows});
}
