#include "tools/explain/gap.h"

#include "tools/explain/measures.h"

#include <float.h>

static double largest_finite(const Output *output) {
    Norms norms = {0};
    for (int64_t i = 0; i < output->count; i++)
        norms_add(&norms, (long double)value_at(output, i), i);
    return (double)norms.largest.value;
}

Truth find_truth(Study *study, const Outcome *model) {
    const Setup unrounded = with_setting(exact_setup, "exact_float64=true");
    Truth truth;
    /* `exact` too keeps these ops' intermediates in float64, and takes far longer over them. */
    const bool float64_serves = is_composite(study) && model->outputs[0].dtype != TN_FLOAT64;
    if (!try_setup(study, &truth.outcome, float64_serves ? &wide_setup : &unrounded))
        truth.outcome = run_setup(study, &exact_setup);
    for (int o = 0; o < truth.outcome.count; o++) {
        const double largest = largest_finite(&truth.outcome.outputs[o]);
        truth.formats[o] = tn_dtype_describe(model->outputs[o].dtype);
        truth.scales[o] = largest > 0 ? fmin(largest, truth.formats[o]->highest) : 1;
    }
    return truth;
}

bool same_bits(const Outcome *a, const Outcome *b) {
    for (const Output *x = a->outputs; x < a->outputs + a->count; x++) {
        const Output *y = output_named(b, &x->name);
        for (int64_t i = 0; y && i < x->count; i++)
            if (!same_value(value_at(x, i), value_at(y, i))) return false;
    }
    return true;
}

static int bin_of(double ulps) {
    int bin = 0;
    while (bin + 1 < ULP_BINS && ulps > (double)(1 << bin) / 2)
        bin++;
    return bin;
}

/* A NaN or an infinity counts as much as the largest value. The sign of a zero counts just enough
 * that only equal bits have no distance. */
static double squared_difference(double x, double y, double scale) {
    const double difference = (x - y) / scale;
    if (fabs(difference) <= 1) return difference * difference + 1e-60;
    return 1;
}

static void add_to_gap(OutcomeGap *gap, const Output *a, const Output *b,
                       const tn_dtype_info *format, double scale) {
    Difference difference = {0};
    double squares = 0;
    for (int64_t i = 0; i < a->count; i++) {
        const double x = as_held(value_at(a, i), format), y = as_held(value_at(b, i), format);
        const PairKind kind = difference_add(&difference, (long double)x, (long double)y);
        if (kind == PAIR_SAME) {
            gap->histogram[0]++;
            continue;
        }
        squares += squared_difference(x, y, scale);
        if (kind == PAIR_NON_FINITE) {
            gap->histogram[ULP_BINS - 1]++;
            continue;
        }
        const double ulps = fabs(x - y) / ulp_at(y, format);
        if (ulps > gap->largest_ulps) gap->largest_ulps = ulps;
        gap->mean_ulps += ulps;
        gap->histogram[bin_of(ulps)]++;
    }
    gap->count += difference.count;
    gap->differing += difference.differing;
    gap->non_finite += difference.non_finite;
    gap->relative = fmax(gap->relative, (double)difference.norms.largest.value / scale);
    if (a->count > 0) gap->distance = hypot(gap->distance, sqrt(squares / (double)a->count));
}

OutcomeGap gap_between(const Truth *truth, const Outcome *a, const Outcome *b) {
    OutcomeGap gap = {0};
    for (int o = 0; o < truth->outcome.count; o++) {
        const Label *name = &truth->outcome.outputs[o].name;
        const Output *x = output_named(a, name), *y = output_named(b, name);
        if (x && y) add_to_gap(&gap, x, y, truth->formats[o], truth->scales[o]);
    }
    if (gap.count > 0) gap.mean_ulps /= (double)gap.count;
    return gap;
}

double distance_between(const Truth *truth, const Outcome *a, const Outcome *b) {
    double distance = 0;
    for (int o = 0; o < truth->outcome.count; o++) {
        const Label *name = &truth->outcome.outputs[o].name;
        const Output *x = output_named(a, name), *y = output_named(b, name);
        if (!x || !y) continue;
        double squares = 0;
        for (int64_t i = 0; i < x->count; i++)
            if (!same_value(value_at(x, i), value_at(y, i)))
                squares += squared_difference(value_at(x, i), value_at(y, i), truth->scales[o]);
        if (squares > 0) distance = hypot(distance, sqrt(squares / (double)x->count));
    }
    return distance;
}

void map_gap(ErrorMap *map, const Outcome *a, const Outcome *b) {
    const Output *x = a->outputs, *y = NULL;
    while (x < a->outputs + a->count && !(y = output_named(b, &x->name)))
        x++;
    if (!y || x->count == 0) return;
    const int64_t columns = x->shape.count ? x->shape.values[x->shape.count - 1] : 1,
                  rows = x->count / columns;
    double cells[MAP_SIDE][MAP_SIDE] = {{0}}, largest = DBL_MIN;
    map->rows = rows < MAP_SIDE ? (int)rows : MAP_SIDE;
    map->columns = columns < MAP_SIDE ? (int)columns : MAP_SIDE;
    for (int64_t i = 0; i < x->count; i++) {
        if (same_value(value_at(x, i), value_at(y, i))) continue;
        const double difference = fabs(value_at(x, i) - value_at(y, i));
        double *cell = &cells[i / columns * map->rows / rows][i % columns * map->columns / columns];
        *cell = fmax(*cell, isfinite(difference) ? difference : (double)INFINITY);
        if (isfinite(difference)) largest = fmax(largest, difference);
    }
    for (int row = 0; row < map->rows; row++)
        for (int column = 0; column < map->columns; column++)
            map->cells[row][column] = (float)fmin(cells[row][column] / largest, 1);
}
