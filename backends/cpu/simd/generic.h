/* The vector types, and the operations that the compiler's vector extension gives on every
 * architecture. Arithmetic and comparisons are C's operators. Kernels include vector.h. */
#pragma once

#include "backends/cpu/simd/processor.h"
#include "backends/cpu/variant.h"

enum { VECTOR_LANES = VECTOR_BYTES / sizeof(Value) };

/* Every architecture has 128-bit vectors. Longer ones are made of such segments, and a shuffle is
 * quickest if it stays within segments or moves whole ones. */
enum { SEGMENT_BYTES = 16 };
typedef long long Segment __attribute__((vector_size(SEGMENT_BYTES), may_alias));
typedef Segment UnalignedSegment __attribute__((aligned(1)));

#ifndef VALUE_FLOAT80
#ifdef VALUE_FLOAT32
typedef int32_t LaneMask;
typedef uint32_t LaneBits;
#else
typedef int64_t LaneMask;
typedef uint64_t LaneBits;
#endif

typedef Value Vector __attribute__((vector_size(VECTOR_BYTES)));
typedef Value UnalignedVector __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
typedef LaneBits VectorBits __attribute__((vector_size(VECTOR_BYTES)));

/* The result of comparing Vectors: all ones or all zeros in each lane. */
typedef LaneMask Mask __attribute__((vector_size(VECTOR_BYTES)));

/* A register full of floats, whatever the Value is. */
typedef float FloatVector __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

/* A Vector's lanes in a dtype of half the Value's size. Where no vector is that short, they fill
 * only the first half of this one. */
enum { NARROW_BYTES = VECTOR_BYTES / 2 < SHORTEST_VECTOR ? SHORTEST_VECTOR : VECTOR_BYTES / 2 };
typedef long long NarrowVector __attribute__((vector_size(NARROW_BYTES), may_alias));

SPECIALISED Vector vector_load(const Value *values) {
    return *(const UnalignedVector *)values;
}

SPECIALISED void vector_store(Value *values, Vector vector) {
    *(UnalignedVector *)values = vector;
}

SPECIALISED Vector vector_broadcast(Value x) {
    return x - (Vector){0};
}

SPECIALISED Mask lane_indices(void) {
    static const LaneMask indices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Mask lanes;
    memcpy(&lanes, indices, sizeof lanes);
    return lanes;
}

SPECIALISED Mask first_lanes(int64_t count) {
    return lane_indices() < (LaneMask)count;
}

/* Lane i of the result is lane `from[i]` of `a` followed by `b`. This is quick only if `from` is a
 * constant. */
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
#endif
