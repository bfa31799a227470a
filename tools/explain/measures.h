/* The error measures of the explainer, of `tenon diff` and of Python's reports.
 *
 * They work in long double. On x86-64 that holds every int64 and the square of every double. */
#pragma once

#include <math.h>
#include <tenon/tenon.h>

/* The largest of a series of values, and its index in the series. */
typedef struct Maximum {
    long double value;
    int64_t index;
} Maximum;

static inline void maximum_add(Maximum *maximum, long double value, int64_t index) {
    if (value > maximum->value) *maximum = (Maximum){value, index};
}

/* The 2-norm and the max-norm of the finite values of a series. */
typedef struct Norms {
    long double squares;
    Maximum largest;
} Norms;

static inline void norms_add(Norms *norms, long double x, int64_t index) {
    if (!isfinite(x)) return;
    norms->squares += x * x;
    maximum_add(&norms->largest, fabsl(x), index);
}

/* How two series differ, element by element. NaN equals NaN, and -0 differs from 0. */
typedef struct Difference {
    int64_t count, differing;
    int64_t zeros;                        /* differing pairs of -0 and 0 */
    int64_t non_finite, first_non_finite; /* differing pairs with a NaN or an infinity */
    Norms norms;                          /* of x - y, where both are finite */
} Difference;

typedef enum PairKind { PAIR_SAME, PAIR_ZEROS, PAIR_FINITE, PAIR_NON_FINITE } PairKind;

static inline PairKind difference_add(Difference *difference, long double x, long double y) {
    const int64_t index = difference->count++;
    if (x == y ? x != 0 || signbit(x) == signbit(y) : isnan(x) && isnan(y)) return PAIR_SAME;
    difference->differing++;
    if (x == y) {
        difference->zeros++;
        return PAIR_ZEROS;
    }
    if (!isfinite(x) || !isfinite(y)) {
        if (difference->non_finite++ == 0) difference->first_non_finite = index;
        return PAIR_NON_FINITE;
    }
    norms_add(&difference->norms, x - y, index);
    return PAIR_FINITE;
}

/* A difference's norms over those of a reference. Both are infinite if a differing pair is not
 * finite, and 1 if the reference is all zeros. */
typedef struct RelativeError {
    double norm, largest;
} RelativeError;

RelativeError relative_to(const Difference *difference, const Norms *reference);

/* Of two finite values that differ: their distance over the larger magnitude. */
long double relative_distance(long double x, long double y);

/* How many of the format's values lie between two finite ones. Finer values give a fraction. */
long double ulps_between(long double x, long double y, const tn_dtype_info *format);

bool equal_shapes(tn_ints a, tn_ints b);
