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

FORMULA Value pointwise_apply(PointwiseFunction function, const Value *x, Value alpha) {
    switch (function) {
    case POINTWISE_ADD: return plus(x[0], x[1]);
    case POINTWISE_ADD_SCALED: return times_plus(alpha, x[1], x[0]);
    case POINTWISE_MUL: return times(x[0], x[1]);
#ifndef VALUE_INT64
    case POINTWISE_DIV: return x[0] / x[1];
#endif
    default: return x[0];
    }
}
