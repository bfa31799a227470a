/* Choosing among a vector's lanes, and folding them. */
#pragma once

#include "backends/cpu/simd/vector.h"
#include "ops/reduce/steps.h"

#ifdef VALUE_FLOAT32
typedef int32_t LaneMask;
typedef uint32_t LaneBits;
#else
typedef int64_t LaneMask;
typedef uint64_t LaneBits;
#endif

/* What a comparison of Vectors gives: all ones or all zeros in each lane. */
typedef LaneMask Mask __attribute__((vector_size(VECTOR_BYTES)));
typedef LaneBits VectorBits __attribute__((vector_size(VECTOR_BYTES)));
/* Some intrinsics serve integers only under this type. */
typedef double Doubles __attribute__((vector_size(VECTOR_BYTES)));

SPECIALISED Mask lane_indices(void) {
    static const LaneMask indices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Mask lanes;
    memcpy(&lanes, indices, sizeof lanes);
    return lanes;
}

SPECIALISED Mask first_lanes(int64_t count) {
    return lane_indices() < (LaneMask)count;
}

/* Each lane takes the one that `from` names, counting through `a` and then `b`. It is quick where
 * `from` is a constant. */
SPECIALISED Vector vector_shuffle(Vector a, Vector b, Mask from) {
#ifdef __clang__
    Vector shuffled;
#pragma GCC unroll 16
    for (int lane = 0; lane < VECTOR_LANES; lane++)
        shuffled[lane] = (from[lane] < VECTOR_LANES ? a : b)[from[lane] % VECTOR_LANES];
    return shuffled;
#else
    return __builtin_shuffle(a, b, from);
#endif
}

SPECIALISED Vector vector_select(Mask mask, Vector where_set, Vector elsewhere) {
    return (Vector)((mask & (Mask)where_set) | (~mask & (Mask)elsewhere));
}

/* A bit for each lane, with the first lowest. */
SPECIALISED unsigned mask_bits(Mask mask) {
#if defined(__AVX512F__) && defined(VALUE_FLOAT32)
    return _mm512_movepi32_mask((__m512i)mask);
#elif defined(__AVX512F__)
    return _mm512_movepi64_mask((__m512i)mask);
#elif defined(VALUE_FLOAT32)
    return (unsigned)INTRINSIC(movemask)((Vector)mask);
#else
    return (unsigned)INTRINSIC(movemask)((Doubles)mask);
#endif
}

SPECIALISED Mask lanes_with_nan(Vector x) {
#ifdef VALUE_INT64
    return x & 0;
#else
    return x != x; // NOLINT(misc-redundant-expression)
#endif
}

#ifndef VALUE_INT64
SPECIALISED Vector vector_with_canonical_nan(Vector x) {
    return vector_select(lanes_with_nan(x), vector_broadcast((Value)NAN), x);
}
#endif

/* `combine`, in each lane. */
SPECIALISED Vector vector_combine(Fold fold, Vector a, Vector b) {
#ifdef VALUE_INT64
    if (fold == FOLD_MAX) return vector_select(b > a, b, a);
    if (fold == FOLD_MIN) return vector_select(b < a, b, a);
    return (Vector)(fold == FOLD_PRODUCT ? (VectorBits)a * (VectorBits)b
                                         : (VectorBits)a + (VectorBits)b);
#else
    /* The instructions keep a NaN in `a`, and a lane of all ones is a NaN too. */
    if (fold == FOLD_MAX) return (Vector)((Mask)INTRINSIC(max)(b, a) | lanes_with_nan(b));
    if (fold == FOLD_MIN) return (Vector)((Mask)INTRINSIC(min)(b, a) | lanes_with_nan(b));
    return fold == FOLD_PRODUCT ? a * b : a + b;
#endif
}

/* Combines the upper half with the lower until one lane is left. */
SPECIALISED Value vector_fold(Fold fold, Vector x) {
#pragma GCC unroll 4
    for (int half = VECTOR_LANES / 2; half > 0; half /= 2)
        x = vector_combine(fold, x, vector_shuffle(x, x, lane_indices() ^ half));
    return x[0];
}
