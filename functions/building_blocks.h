/* Formulas that replay procedures build softmax, norms and conversions from. */
#pragma once

#include "functions/exp.h"

FORMULA Value subtract_formula(Evaluation *e) {
    return e->x[0] - e->x[1];
}

FORMULA Value subtract_twice_formula(Evaluation *e) {
    return e->x[0] - e->x[1] - e->x[2];
}

FORMULA Value multiply_add_formula(Evaluation *e) {
    return maybe_fused(e, e->x[0], e->x[1], e->x[2]);
}

FORMULA Value multiply_add_twice_formula(Evaluation *e) {
    return maybe_fused(e, multiply_add_formula(e), e->x[3], e->x[4]);
}

FORMULA Value exp_of_difference_formula(Evaluation *e) {
    return math_exp(e, e->x[0] - e->x[1]);
}

FORMULA Value replace_outliers_formula(Evaluation *e) {
    const Value x = e->x[0], limit = e->x[1], below = e->x[2], above = e->x[3], if_nan = e->x[4];
    return x >= limit ? above : x < -limit ? below : is_nan(x) ? if_nan : x;
}

FORMULA Value normalise_formula(Evaluation *e) {
    const Value x = e->x[0], mean = e->x[1], first = e->x[2], second = e->x[3], bias = e->x[4];
    return maybe_fused(e, (x - mean) * first, second, bias);
}

/* A norm's input gradient takes two things from dy: its mean, and its part along x - mean. The two
 * formulas below start with dy, x, the mean and that part's slope. */
FORMULA Value project(Evaluation *e, Value dy) {
    const Value x = e->x[1], mean = e->x[2], slope = e->x[3];
    return maybe_fused(e, -(x - mean), slope, dy);
}

FORMULA Value project_then_centre_formula(Evaluation *e) {
    const Value dy = e->x[0], mean_of_dy = e->x[4], scale = e->x[5];
    return (project(e, dy) - mean_of_dy) * scale;
}

FORMULA Value centre_then_project_formula(Evaluation *e) {
    const Value dy = e->x[0], sum_of_dy = e->x[4], minus_one_over_n = e->x[5];
    return project(e, maybe_fused(e, sum_of_dy, minus_one_over_n, dy)) * e->x[6] * e->x[7];
}
