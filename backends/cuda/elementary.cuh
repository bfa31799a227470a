#pragma once

#include "ops/pointwise/steps.h"

namespace {

// `exponent` is for ELEMENTARY_POW.
__device__ __forceinline__ Value evaluate(Elementary function, Value x, Value exponent) {
    switch (function) {
#ifndef VALUE_INT64
    case ELEMENTARY_EXP: return exp(x);
    case ELEMENTARY_LOG: return log(x);
    case ELEMENTARY_TANH: return tanh(x);
    case ELEMENTARY_ERF: return erf(x);
    case ELEMENTARY_POW: return pow(x, exponent);
    case ELEMENTARY_RSQRT: return rsqrt(x);
#endif
    default: return x;
    }
}

} // namespace
