/* The elementwise formulas, for every backend. */
#pragma once

#include "ops/pointwise/problem.h"
#include "ops/value.h"

FORMULA Value scalar_value(Scalar scalar) {
#ifdef VALUE_INT64
    return scalar.integer;
#else
    return (Value)scalar.real;
#endif
}

/* A function needs one elementary function at most, which is the backend's to provide. So each is
 * an argument for that, and a finish. */
typedef enum Elementary {
    ELEMENTARY_NONE,
    ELEMENTARY_EXP,
    ELEMENTARY_LOG,
    ELEMENTARY_TANH,
    ELEMENTARY_ERF,
    ELEMENTARY_POW,
    ELEMENTARY_RSQRT,
} Elementary;

#ifdef VALUE_INT64
FORMULA Elementary elementary_of(PointwiseFunction function) {
    (void)function;
    return ELEMENTARY_NONE;
}

FORMULA Value integer_power(Value base, Value exponent) {
    if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 ? base : 1) : 0;
    Value power = 1;
    for (; exponent > 0; exponent /= 2, base = times(base, base))
        if (exponent % 2) power = times(power, base);
    return power;
}
#else
FORMULA Elementary elementary_of(PointwiseFunction function) {
    switch (function) {
    case POINTWISE_EXP:
    case POINTWISE_SIGMOID:
    case POINTWISE_SILU:
    case POINTWISE_GELU_TANH: return ELEMENTARY_EXP;
    case POINTWISE_ERF:
    case POINTWISE_GELU: return ELEMENTARY_ERF;
    case POINTWISE_LOG: return ELEMENTARY_LOG;
    case POINTWISE_TANH: return ELEMENTARY_TANH;
    case POINTWISE_POW: return ELEMENTARY_POW;
    default: return ELEMENTARY_NONE;
    }
}
#endif

FORMULA Value elementary_argument(PointwiseFunction function, Value x) {
    switch (function) {
#ifndef VALUE_INT64
    case POINTWISE_SIGMOID:
    case POINTWISE_SILU: return -x;
    case POINTWISE_GELU: return x * (Value)M_SQRT1_2;
    /* (1 + tanh u) / 2 is the sigmoid of 2u, which does not cancel. */
    case POINTWISE_GELU_TANH:
        return (Value)(-M_SQRT2 * M_2_SQRTPI) * x * fma((Value)0.044715 * x, x, (Value)1);
#endif
    default: return x;
    }
}

/* `e` is the elementary function's result, or x[0] where there is none. */
FORMULA Value pointwise_finish(PointwiseFunction function, const Value *x, Value e, Value alpha) {
    switch (function) {
    case POINTWISE_ADD: return plus(x[0], x[1]);
    case POINTWISE_ADD_SCALED: return times_plus(alpha, x[1], x[0]);
    case POINTWISE_MUL: return times(x[0], x[1]);
    case POINTWISE_ADDCMUL: return times_plus(times(alpha, x[1]), x[2], x[0]);
    case POINTWISE_NEG: return times(x[0], -1);
    case POINTWISE_MAXIMUM: return maximum(x[0], x[1]);
    case POINTWISE_MINIMUM: return minimum(x[0], x[1]);
    case POINTWISE_CLAMP: return minimum(maximum(x[0], x[1]), x[2]);
    case POINTWISE_EQ: return (Value)(x[0] == x[1]);
    case POINTWISE_NE: return (Value)(x[0] != x[1]);
    case POINTWISE_LT: return (Value)(x[0] < x[1]);
    case POINTWISE_LE: return (Value)(x[0] <= x[1]);
    case POINTWISE_GT: return (Value)(x[0] > x[1]);
    case POINTWISE_GE: return (Value)(x[0] >= x[1]);
    case POINTWISE_WHERE: return x[0] != 0 ? x[1] : x[2];
#ifdef VALUE_INT64
    case POINTWISE_ABS: return x[0] < 0 ? times(x[0], -1) : x[0];
    case POINTWISE_POW: return integer_power(x[0], x[1]);
#else
    case POINTWISE_ABS: return fabs(x[0]);
    case POINTWISE_DIV: return x[0] / x[1];
    case POINTWISE_SQRT: return sqrt(x[0]);
    case POINTWISE_RSQRT: return 1 / sqrt(x[0]);
    case POINTWISE_SIGMOID: return 1 / (1 + e);
    case POINTWISE_SILU:
    case POINTWISE_GELU_TANH: return x[0] / (1 + e);
    case POINTWISE_GELU: return x[0] / 2 * (1 + e);
#endif
    default: return e;
    }
}
