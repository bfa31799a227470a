/* A map's formulas, for every executor. As in ops/pointwise/steps.h, each is an argument for at
 * most one elementary function, and a finish. */
#pragma once

#include "backends/replay/map.h"
#include "ops/pointwise/steps.h"

FORMULA Elementary map_elementary(MapFunction function) {
    switch (function) {
    case MAP_EXP_OF_DIFFERENCE:
    case MAP_SIGMOID:
    case MAP_SILU: return ELEMENTARY_EXP;
    case MAP_TANH:
    case MAP_GELU_TANH: return ELEMENTARY_TANH;
    case MAP_ERF:
    case MAP_GELU: return ELEMENTARY_ERF;
    case MAP_LOG: return ELEMENTARY_LOG;
    case MAP_POW: return ELEMENTARY_POW;
    case MAP_RSQRT: return ELEMENTARY_RSQRT;
    default: return ELEMENTARY_NONE;
    }
}

FORMULA Value map_argument(MapFunction function, bool fused, Value x, Value shift) {
    switch (function) {
    case MAP_EXP_OF_DIFFERENCE: return x - shift;
    case MAP_SIGMOID:
    case MAP_SILU: return -x;
    case MAP_GELU: return x * (Value)M_SQRT1_2;
    case MAP_GELU_TANH:
        return (Value)(M_SQRT2 * M_2_SQRTPI / 2) *
               multiply_add(fused, (Value)0.044715, x * x * x, x);
    default: return x;
    }
}

FORMULA Value replace_outlier(Value x, Value limit, Value below, Value above, Value if_nan) {
    return x >= limit ? above : x < -limit ? below : is_nan(x) ? if_nan : x;
}

FORMULA Value normalise_as(bool fused, Value x, Value mean, Value first, Value second, Value bias) {
    return multiply_add(fused, (x - mean) * first, second, bias);
}

/* A norm's input gradient takes two things from dy: its mean, and its part along x - mean. */
FORMULA Value project(bool fused, Value dy, Value x, Value mean, Value slope) {
    return multiply_add(fused, -(x - mean), slope, dy);
}

/* `e` is the elementary function's result, or x[0] where there is none. */
FORMULA Value map_finish(MapFunction function, bool fused, const Value *x, Value e) {
    switch (function) {
    case MAP_ADD: return x[0] + x[1];
    case MAP_SUBTRACT: return x[0] - x[1];
    case MAP_MULTIPLY: return x[0] * x[1];
    case MAP_DIVIDE: return x[0] / x[1];
    case MAP_MULTIPLY_ADD: return multiply_add(fused, x[0], x[1], x[2]);
    case MAP_ADD_SCALED_PRODUCT: return multiply_add(fused, x[1] * x[2], x[3], x[0]);
    case MAP_CLAMP: return minimum(maximum(x[0], x[1]), x[2]);
    case MAP_REPLACE_OUTLIERS: return replace_outlier(x[0], x[1], x[2], x[3], x[4]);
    case MAP_MAGNITUDE: return fabs(x[0]);
    case MAP_SELECT: return x[0] != 0 ? x[1] : x[2];
    case MAP_MAXIMUM: return maximum(x[0], x[1]);
    case MAP_MINIMUM: return minimum(x[0], x[1]);
    case MAP_SQRT: return sqrt(x[0]);
    case MAP_SIGMOID: return 1 / (1 + e);
    case MAP_SILU: return x[0] / (1 + e);
    case MAP_GELU:
    case MAP_GELU_TANH: return x[0] / 2 * (1 + e);
    case MAP_SUBTRACT_TWICE: return x[0] - x[1] - x[2];
    case MAP_MULTIPLY_ADD_TWICE:
        return multiply_add(fused, multiply_add(fused, x[0], x[1], x[2]), x[3], x[4]);
    case MAP_NORMALISE: return normalise_as(fused, x[0], x[1], x[2], x[3], x[4]);
    /* dy, x, mean, slope; then dy's mean, or its sum and -1/n; then the scales. */
    case MAP_PROJECT_THEN_CENTRE: return (project(fused, x[0], x[1], x[2], x[3]) - x[4]) * x[5];
    case MAP_CENTRE_THEN_PROJECT:
        return project(fused, multiply_add(fused, x[4], x[5], x[0]), x[1], x[2], x[3]) * x[6] *
               x[7];
    default: return e;
    }
}
