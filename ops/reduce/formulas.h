/* The steps of a reduction, for every backend. Kernels choose only their order. */
#pragma once

#include "ops/reduce/problem.h"
#include "ops/value.h"

/* The reduction of some of the elements. */
typedef struct Partial {
    Value value;  /* the sum, the extreme or the mean */
    Value second; /* the squared deviations, or a pair's other sum */
    int64_t n;    /* the count behind the moments, or the extreme's index */
} Partial;

FORMULA Partial reduce_identity(ReduceOp reduce_op) {
    Partial partial = {0, 0, 0};
    if (reduce_op == REDUCE_MAX || reduce_op == REDUCE_ARGMAX) partial.value = VALUE_LOWEST;
    if (reduce_op == REDUCE_MIN) partial.value = VALUE_HIGHEST;
    if (reduce_op == REDUCE_PRODUCT) partial.value = 1;
    if (reduce_op == REDUCE_ARGMAX) partial.n = INT64_MAX;
    return partial;
}

FORMULA Value term_of(Term term, Value x, Value power) {
#ifdef VALUE_INT64
    (void)power;
    const uint64_t ones = UINT64_MAX / 255, bits = (uint64_t)x;
    if (term == TERM_NONZERO) return x != 0;
    if (term == TERM_ALL_BYTES) return !((bits - ones) & ~bits & ones << 7);
    return term == TERM_OPPOSITE ? ~x : x; /* -x could overflow */
#else
    switch (term) {
    case TERM_SQUARE: return x * x;
    case TERM_MAGNITUDE: return fabs(x);
    case TERM_OPPOSITE: return -x;
    case TERM_NONZERO: return (Value)(x != 0);
    case TERM_POWER: return pow(fabs(x), power);
    case TERM_ALL_BYTES:
    case TERM_ITSELF: break;
    }
    return x;
#endif
}

/* The operations that need only `value`. */
FORMULA Value combine(ReduceOp reduce_op, Value a, Value b) {
    if (reduce_op == REDUCE_MAX) return maximum(a, b);
    if (reduce_op == REDUCE_MIN) return minimum(a, b);
    return reduce_op == REDUCE_PRODUCT ? times(a, b) : plus(a, b);
}

/* For argmax: whether `later` displaces `earlier`. */
FORMULA bool beats(Value later, Value earlier) {
    return !(later <= earlier) & !is_nan(earlier);
}

/* Welford's update. `weight` is 1 over the count with `x`, which lanes in step can share. */
FORMULA void moments_add(Value *mean, Value *deviations, Value x, Value weight) {
    const Value delta = x - *mean;
    *mean = times_plus(delta, weight, *mean);
    *deviations = times_plus(delta, x - *mean, *deviations);
}

/* Chan, Golub and LeVeque's merge. */
FORMULA Partial moments_merge(Partial a, Partial b) {
    if (a.n == 0) return b;
    if (b.n == 0) return a;
    const Value delta = b.value - a.value;
    const Value share = (Value)b.n / (Value)(a.n + b.n);
    const Partial merged = {a.value + delta * share,
                            a.second + b.second + delta * delta * (Value)a.n * share, a.n + b.n};
    return merged;
}

FORMULA Partial reduce_merge(ReduceOp reduce_op, Partial a, Partial b) {
    if (reduce_op == REDUCE_MOMENTS) return moments_merge(a, b);
    if (reduce_op == REDUCE_ARGMAX)
        return (a.n < b.n ? beats(b.value, a.value) : !beats(a.value, b.value)) ? b : a;
    a.value = combine(reduce_op, a.value, b.value);
    if (reduce_op == REDUCE_SUM_PAIR) a.second += b.second;
    return a;
}

FORMULA void reduce_store(void *output, tn_dtype dtype, const Formula *formula, Partial partial) {
    if (formula->reduce_op == REDUCE_ARGMAX) {
        *(int64_t *)output = partial.n;
        return;
    }
    Value result = formula->reduce_op == REDUCE_MOMENTS ? partial.second : partial.value;
#ifndef VALUE_INT64
    if (formula->divisor != 1) result /= (Value)formula->divisor;
    if (formula->root == 2)
        result = sqrt(result);
    else if (formula->root != 1)
        result = pow(result, 1 / (Value)formula->root);
#endif
    store_value(output, dtype, result);
}
