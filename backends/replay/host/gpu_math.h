/* Elementary functions with the bits that CUDA 13.0 gives them on an H100. */
#pragma once

#include "backends/cpu/variant.h"
#include "ops/pointwise/steps.h"

#define gpu_elementary_run VARIANT(gpu_elementary_run)

/* `y` may be `x`. Only ELEMENTARY_POW reads `exponents`. */
void gpu_elementary_run(Elementary function, Value *y, const Value *x, const Value *exponents,
                        int64_t count);

/* The rest is what the float and the double functions share. */

/* Horner's rule over an array of coefficients, the highest first. */
#define GPU_POLYNOMIAL(coefficients, x)                                                            \
    gpu_polynomial(coefficients, sizeof(coefficients) / sizeof *(coefficients), x)

SPECIALISED Value gpu_polynomial(const Value *coefficients, size_t count, Value x) {
    Value sum = coefficients[0];
#pragma GCC unroll 32
    for (size_t i = 1; i < count; i++)
        sum = fma(sum, x, coefficients[i]);
    return sum;
}

/* A number held as a sum, for twice the precision. */
typedef struct GpuPair {
    Value high, low;
} GpuPair;

/* Exact if `larger` is the larger in magnitude. */
SPECIALISED GpuPair gpu_pair_sum(Value larger, Value smaller) {
    const Value high = larger + smaller;
    return (GpuPair){high, smaller + (larger - high)};
}

SPECIALISED GpuPair gpu_pair_scale(GpuPair a, Value factor) {
    const Value high = a.high * factor;
    return (GpuPair){high, fma(a.low, factor, fma(a.high, factor, -high))};
}

/* Applies pow's rules for signs, zeros, infinities and NaN. `power` is |x|^y where x is finite and
 * not zero, and `invalid` is the NaN for a negative base with a fractional exponent. */
SPECIALISED Value gpu_pow_finish(Value x, Value y, Value power, Value invalid) {
    const bool whole = rint(y) == y;
    const bool odd = whole & (2 * rint(y / 2) != y);
    const bool extreme = (x == 0) | (fabs(x) == VALUE_HIGHEST);
    const Value limit = (x == 0) == (y < 0) ? VALUE_HIGHEST : 0;
    Value result = extreme ? limit : power;
    result = x == -1 ? 1 : result;
    result = odd ? copysign(result, x) : result;
    result = ((x < 0) & !extreme & !whole) ? invalid : result;
    result = is_nan(y) ? y + y : result;
    result = is_nan(x) ? x + x : result;
    return ((x == 1) | (y == 0)) ? 1 : result;
}
