#include "tools/explain/measures.h"

static double ratio(long double part, long double whole) {
    return whole > 0 ? (double)(part / whole) : part > 0;
}

RelativeError relative_to(const Difference *difference, const Norms *reference) {
    if (difference->non_finite > 0) return (RelativeError){(double)INFINITY, (double)INFINITY};
    return (RelativeError){ratio(sqrtl(difference->norms.squares), sqrtl(reference->squares)),
                           ratio(difference->norms.largest.value, reference->largest.value)};
}

long double relative_distance(long double x, long double y) {
    return fabsl(x - y) / fmaxl(fabsl(x), fabsl(y));
}

static long double ulps_from_zero(long double x, const tn_dtype_info *format) {
    if (format->kind != TN_KIND_FLOAT) return x;
    const int lowest = ilogb(format->smallest_normal);
    const int exponent = fabsl(x) < (long double)format->smallest_normal ? lowest : ilogbl(x);
    return copysignl(
        scalbnl(scalbnl(fabsl(x), -exponent) + (exponent - lowest), format->mantissa_bits), x);
}

long double ulps_between(long double x, long double y, const tn_dtype_info *format) {
    return fabsl(ulps_from_zero(x, format) - ulps_from_zero(y, format));
}

bool equal_shapes(tn_ints a, tn_ints b) {
    bool same = a.count == b.count;
    for (int d = 0; same && d < a.count; d++)
        same = a.values[d] == b.values[d];
    return same;
}
