/* The vector operations that each architecture implements with its own instructions. The comments
 * here are the contract: kernels rely on them, and on nothing else about an instruction.
 *
 * The architecture also defines SLEEF(name), which names SLEEF's function on a Vector that is
 * accurate to 1 ULP. */
#pragma once

#include "backends/cpu/simd/generic.h"

/* Alternates the elements of a and b, which have `size` bytes, starting with a's. It takes them
 * from the lower half of each, or from the `upper`. */
SPECIALISED Segment segment_interleave(int64_t size, bool upper, Segment a, Segment b);

#ifndef VALUE_FLOAT80
/* a * b + c, rounded once if VECTOR_FUSES, and otherwise twice. */
SPECIALISED Vector vector_multiply_add(Vector a, Vector b, Vector c);

/* values[index] in every lane, for a micro-kernel that takes the indices in turn. Where a vector
 * has 16 bytes, it may read all of the one that holds this element, counting vectors from `values`.
 */
SPECIALISED Vector vector_broadcast_element(const Value *values, int64_t index);

/* A bit for each lane, with the first lane's lowest. */
SPECIALISED unsigned mask_bits(Mask mask);

/* Stores that may bypass the caches. The address is a multiple of the vector's size, and other
 * threads see the data only after fence_streaming_stores. */
SPECIALISED void vector_stream(void *at, Vector x);
SPECIALISED void narrow_stream(void *at, NarrowVector x);

#if VECTOR_MASKS_LOADS
/* The first `count` lanes, where 0 < count < VECTOR_LANES, and then zeros. These touch no memory
 * beyond those lanes. */
SPECIALISED Vector vector_load_first(const void *at, int64_t count);
SPECIALISED NarrowVector narrow_load_first(const void *at, int64_t count);
#endif
#endif

#if defined(VALUE_FLOAT32) || defined(VALUE_FLOAT64)
/* Exactly `a > b ? a : b` and `a < b ? a : b`. So the result is `b` if either is a NaN, and also if
 * both are zeros. These are x86's rules, which Arm's FMAX and FMAXNM do not follow. */
SPECIALISED Vector vector_max_second_if_nan(Vector a, Vector b);
SPECIALISED Vector vector_min_second_if_nan(Vector a, Vector b);
SPECIALISED FloatVector floats_max_second_if_nan(FloatVector a, FloatVector b);

/* The larger of the two, or `b` where `a` is a quiet NaN. `b` is not a NaN, and of two zeros either
 * may be the result. */
SPECIALISED Vector vector_max_of_numbers(Vector a, Vector b);

#if VECTOR_SCALES
/* x * 2^floor(exponent), rounded once, also where the result is subnormal. */
SPECIALISED Vector vector_scale(Vector x, Vector exponent);
#endif

#if VECTOR_HAS_HALVES
/* Conversions of eight float16 in memory, whatever the vector's length. Every conversion here
 * rounds to the nearest even value, keeps subnormals, and makes a NaN quiet. */
SPECIALISED void widen_float16_vec8(Value *values, const void *halves);
SPECIALISED void narrow_to_float16_vec8(void *halves, const float *floats);
#endif
#endif

#if defined(VALUE_FLOAT32) && VECTOR_HAS_HALVES
/* Segments that lie `stride` bytes apart. */
SPECIALISED Vector vector_of_segments(const char *first, int64_t stride);

SPECIALISED Vector vector_from_float16(NarrowVector halves);
SPECIALISED NarrowVector vector_to_float16(Vector x);

/* Between lanes of 16 and of 32 bits, for unsigned integers that fit both. */
SPECIALISED VectorBits bits_from_uint16(NarrowVector shorts);
SPECIALISED NarrowVector bits_to_uint16(VectorBits bits);
#endif

#ifdef VALUE_FLOAT64
SPECIALISED Vector vector_from_float32(NarrowVector floats);
SPECIALISED NarrowVector vector_to_float32(Vector x);

#if VECTOR_SCALES
/* Each lane takes the entry, of 16, that the lowest four bits of its index name. */
SPECIALISED Vector vector_lookup16(const Value *table, VectorBits indices);
#endif
#endif

#ifdef __x86_64__
#include "backends/cpu/simd/x86/vector.h"
#elif defined(__aarch64__)
#include "backends/cpu/simd/aarch64/vector.h"
#endif
