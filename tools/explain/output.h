/* One result's values on the host, and how a floating format holds them. */
#pragma once

#include "tools/label.h"

#include <math.h>
#include <string.h>

/* Row-major values, as floats where those hold them. */
typedef struct Output {
    Label name;
    tn_dtype dtype;
    tn_ints shape;
    int64_t count;
    const float *floats;
    const double *doubles;
} Output;

static inline double value_at(const Output *output, int64_t i) {
    return output->floats ? (double)output->floats[i] : output->doubles[i];
}

/* NaN is the same as NaN, and -0 is not 0. */
static inline bool same_value(double x, double y) {
    return x == y ? signbit(x) == signbit(y) : isnan(x) && isnan(y);
}

/* The largest relative error of one rounding, which numerical analysis calls u. */
static inline double unit_roundoff(const tn_dtype_info *format) {
    return format->epsilon / 2;
}

static inline double ulp_at(double x, const tn_dtype_info *format) {
    if (format->kind != TN_KIND_FLOAT) return 1;
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits &= UINT64_C(0x7ff) << 52;
    memcpy(&x, &bits, sizeof x);
    return (x > format->smallest_normal ? x : format->smallest_normal) * format->epsilon;
}

/* `x`, or the infinity that the format would make of it. */
static inline double as_held(double x, const tn_dtype_info *format) {
    const bool overflows = fabs(x) > format->highest && format->kind == TN_KIND_FLOAT &&
                           fabs(x) - format->highest >= ulp_at(format->highest, format) / 2;
    return overflows ? copysign((double)INFINITY, x) : x;
}
