/* Vector operations on narrow weights: 16-bit floats and int8. As in vector.h, the comments are the
 * contract. */
#pragma once

#include "backends/cpu/simd/extensions.h"
#include "backends/cpu/simd/vector.h"

#if VECTOR_HAS_HALVES && !defined(VALUE_INT64)
/* Reads VECTOR_LANES elements of float16, bfloat16 or int8. */
SPECIALISED Vector vector_widen(tn_dtype dtype, const void *at);
#endif

#if VECTOR_HAS_PAIRS && defined(VALUE_FLOAT32)
/* Each lane of a vector of pairs holds two bfloat16, the first in its lower half. */

/* fma(a's first, b's first, fma(a's second, b's second, c)), except that subnormal operands and
 * results are taken as zeros. */
SPECIALISED Vector pairs_multiply_add(VectorBits a, VectorBits b, Vector c);

/* Reads `count` elements of bfloat16 or int8, from 0 to 2 * VECTOR_LANES, and then zeros. */
SPECIALISED VectorBits pairs_load(tn_dtype dtype, const void *at, int64_t count);

/* For each half of a lane, the lesser of `least` and of x's magnitude minus 1, as unsigned 16-bit
 * integers. So a zero changes nothing. */
SPECIALISED VectorBits pairs_least_nonzero(VectorBits least, VectorBits x);

/* Reads 2 * VECTOR_LANES elements of int8, as pairs of int16. */
SPECIALISED VectorBits shorts_from_int8(const void *at);

/* Adds to each int32 of c the products of both its int16 in a and in b. The sum wraps. */
SPECIALISED Mask shorts_multiply_add(VectorBits a, VectorBits b, Mask c);
#endif

#ifdef __x86_64__
#include "backends/cpu/simd/x86/narrow.h"
#elif defined(__aarch64__)
#include "backends/cpu/simd/aarch64/narrow.h"
#endif
