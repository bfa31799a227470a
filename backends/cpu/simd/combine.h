/* A reduction's combining step on vectors, and across a vector's lanes. */
#pragma once

#include "backends/cpu/simd/vector.h"
#include "ops/reduce/formulas.h"

/* Applies `combine` in each lane. */
SPECIALISED Vector vector_combine(ReduceOp reduce_op, Vector a, Vector b) {
#ifdef VALUE_INT64
    if (reduce_op == REDUCE_MAX) return vector_select(b > a, b, a);
    if (reduce_op == REDUCE_MIN) return vector_select(b < a, b, a);
    return (Vector)(reduce_op == REDUCE_PRODUCT ? (VectorBits)a * (VectorBits)b
                                                : (VectorBits)a + (VectorBits)b);
#else
    /* A NaN in `a` is kept as it is. A NaN in `b` sets every bit, which gives a NaN too. */
    if (reduce_op == REDUCE_MAX)
        return (Vector)((Mask)vector_max_second_if_nan(b, a) | lanes_with_nan(b));
    if (reduce_op == REDUCE_MIN)
        return (Vector)((Mask)vector_min_second_if_nan(b, a) | lanes_with_nan(b));
    return reduce_op == REDUCE_PRODUCT ? a * b : a + b;
#endif
}

/* Combines the upper half with the lower until one lane is left. */
SPECIALISED Value vector_reduce(ReduceOp reduce_op, Vector x) {
#pragma GCC unroll 4
    for (int half = VECTOR_LANES / 2; half > 0; half /= 2)
        x = vector_combine(reduce_op, x, vector_shuffle(x, x, lane_indices() ^ half));
    return x[0];
}
