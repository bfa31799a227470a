/* An item is an output. */
#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "backends/exact/moments.h"
#include "backends/exact/work.h"
#include "ops/reduce/problem.h"

/* Reads one output's inputs in turn. */
typedef struct Reader {
    const Loop *loop;
    const char *origin;
    int64_t position, row_end; /* a row runs along the innermost dim */
    int64_t offset;
} Reader;

static inline bool read_next(Reader *reader, double *x) {
    const Loop *loop = reader->loop;
    if (!keep_going(reader->position, loop->count)) return false;
    if (reader->position == reader->row_end) {
        reader->offset = loop_offset(loop, 0, reader->position);
        reader->row_end += loop->sizes[0];
    }
    *x = load(reader->origin + reader->offset, loop->operands[0].dtype, 0);
    reader->offset += loop->operands[0].strides[0];
    reader->position++;
    return true;
}

static Real sum_of_terms(Reader inputs, Term term) {
    Sum sum;
    sum_start(&sum);
    for (double x; read_next(&inputs, &x);) {
        switch (term) {
        case TERM_SQUARE: sum_add_product(&sum, x, x); break;
        case TERM_MAGNITUDE: sum_add(&sum, fabs(x)); break;
        case TERM_ALL_BYTES: /* only integers have it */
        case TERM_NONZERO: sum_add(&sum, x != 0); break;
        case TERM_ITSELF: sum_add(&sum, x); break;
        case TERM_OPPOSITE: sum_add(&sum, -x); break;
        case TERM_POWER: break; /* its terms are not doubles, so it has a sum of its own */
        }
    }
    return sum_total(&sum);
}

static Real product(Reader inputs) {
    Real result = whole(1);
    for (double x; read_next(&inputs, &x);)
        result = replace(result, mul(result, real(x)));
    return result;
}

static Real variance(Reader inputs, double divisor) {
    PowerSums sums;
    power_sums_start(&sums);
    for (double x; read_next(&inputs, &x);)
        power_sums_add(&sums, x);
    const Moments moments = moments_about_mean(&sums);
    return quotient(moments.spread, mul(moments.count, real(divisor)));
}

/* The magnitude whose power is largest. */
static double dominant_magnitude(Reader inputs, double order) {
    double dominant = order > 0 ? 0 : (double)INFINITY;
    for (double x; read_next(&inputs, &x);)
        dominant = order > 0 ? maximum(dominant, fabs(x)) : minimum(dominant, fabs(x));
    return dominant;
}

/* In units of the dominant magnitude, no order can make the sum overflow or vanish. */
static Real norm(Reader inputs, double order) {
    Real unit = real(dominant_magnitude(inputs, order));
    if (!mpfr_regular_p(unit)) return unit;
    Real total = whole(0);
    for (double x; read_next(&inputs, &x);)
        total = replace(total, add(total, power(quotient(real(fabs(x)), unit), real(order))));
    return mul(unit, power(total, quotient(whole(1), real(order))));
}

static Real reduced_value(const Formula *formula, Reader inputs) {
    if (formula->reduce_op == REDUCE_PRODUCT) return product(inputs);
    if (formula->term == TERM_POWER) return norm(inputs, formula->power);
    Real result = formula->reduce_op == REDUCE_MOMENTS
                      ? variance(inputs, formula->divisor)
                      : quotient(sum_of_terms(inputs, formula->term), real(formula->divisor));
    return formula->root == 2 ? square_root(result) : result;
}

static void compute_output(const void *problem, int64_t index, int worker) {
    (void)worker;
    const Reduction *reduction = problem;
    const Loop *kept = &reduction->kept;
    const Reader inputs = {&reduction->reduced, .origin = loop_element(kept, 1, index)};
    store(loop_element(kept, 0, index), kept->operands[0].dtype, 0,
          reduced_value(&reduction->formula, inputs));
}

tn_status exact_reduce(Launch *launch, const void *problem) {
    const Reduction *reduction = problem;
    const ReduceOp reduce_op = reduction->formula.reduce_op;
    if (reduce_op == REDUCE_MAX || reduce_op == REDUCE_MIN || reduce_op == REDUCE_ARGMAX)
        return borrow_cpu_kernel(launch, FAMILY_REDUCE, TN_FLOAT64, problem);
    return run_work(launch, (Work){"reduce", reduction->kept.count, reduction->reduced.count,
                                   compute_output, reduction});
}
