/* The row functions' formulas, for every backend. */
#pragma once

#include "ops/reduce/formulas.h"
#include "ops/rowwise/problem.h"

/* What to subtract before exp. An infinite maximum would turn a row into NaN, which softmax wants.
 */
FORMULA Value exponent_shift(const Rowwise *rows, Value largest) {
    const bool tames_infinity =
        rows->function == ROW_LOGSUMEXP || (rows->masked_rows_are_zero && largest < 0);
    return tames_infinity && isinf(largest) ? 0 : largest;
}

FORMULA Value softmax_scale(Value total) {
    return total == 0 ? 0 : 1 / total;
}

FORMULA Value inverse_deviation(const Rowwise *rows, Value squares) {
    return 1 / sqrt(squares / (Value)rows->length + (Value)rows->eps);
}

FORMULA Value normalise_element(Value x, Value mean, Value rstd, Value weight, Value bias) {
    return fma((x - mean) * rstd, weight, bias);
}

/* With g = dy * weight, `sums` pairs the row's sum of g with that of g * (x - mean). */
FORMULA Value layer_norm_gradient(Value x, Value g, Value mean, Value rstd, Partial sums,
                                  Value share) {
    return rstd * (g - sums.value * share - (x - mean) * (sums.second * share * rstd * rstd));
}

FORMULA Value load_statistic(const Rowwise *rows, const char *statistics, int64_t row) {
    return load_value(statistics + row * dtype_size(rows->statistic_dtype), rows->statistic_dtype);
}

FORMULA void store_statistic(const Rowwise *rows, char *statistics, int64_t row, Value x) {
    if (statistics)
        store_value(statistics + row * dtype_size(rows->statistic_dtype), rows->statistic_dtype, x);
}

/* An RMS norm has none. */
FORMULA Value load_centre(const Rowwise *rows, int64_t row) {
    return rows->centre ? load_statistic(rows, rows->centre, row) : 0;
}

/* The weight of a weight norm's row, which it calls g. */
FORMULA Value load_gain(const Rowwise *rows, int64_t row) {
    return load_value(rows->weight + row * dtype_size(rows->affine_dtype), rows->affine_dtype);
}

/* The gradient of a weight or a bias, if it is wanted. */
FORMULA void store_affine(const Rowwise *rows, char *gradients, int64_t entry, Value x) {
    if (gradients)
        store_value(gradients + entry * dtype_size(rows->affine_dtype), rows->affine_dtype, x);
}

/* `dot` is the row's sum of v * dw, and `inverse` is 1 / norm. */
FORMULA Value weight_norm_gradient(Value v, Value dw, Value gain, Value inverse, Value dot) {
    return gain * inverse * (dw - v * (dot * inverse * inverse));
}
