/* The instruction set's vector of Values. Arithmetic on it is the compiler's. */
#pragma once

#include "backends/cpu/variant.h"

#ifdef __AVX2__
#include <immintrin.h>
#else
#include <emmintrin.h> /* far quicker to compile */
#endif

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64, VECTOR_REGISTERS = 32 };
#define INTRINSIC_PREFIX _mm512
#elif defined(__AVX2__)
enum { VECTOR_BYTES = 32, VECTOR_REGISTERS = 16 };
#define INTRINSIC_PREFIX _mm256
#else
enum { VECTOR_BYTES = 16, VECTOR_REGISTERS = 16 };
#define INTRINSIC_PREFIX _mm
#endif

#ifdef VALUE_FLOAT32
#define INTRINSIC(name) JOIN(JOIN(INTRINSIC_PREFIX, name), ps)
#else
#define INTRINSIC(name) JOIN(JOIN(INTRINSIC_PREFIX, name), pd)
#endif

enum { VECTOR_LANES = VECTOR_BYTES / sizeof(Value) };

#ifndef VALUE_FLOAT80
typedef Value Vector __attribute__((vector_size(VECTOR_BYTES)));
typedef Value UnalignedVector __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

SPECIALISED Vector vector_load(const Value *values) {
    return *(const UnalignedVector *)values;
}
SPECIALISED void vector_store(Value *values, Vector vector) {
    *(UnalignedVector *)values = vector;
}
SPECIALISED Vector vector_broadcast(Value x) {
    return x - (Vector){0};
}

#ifdef __FMA__
enum { VECTOR_FUSES = 1 };
#else
enum { VECTOR_FUSES = 0 };
#endif

/* Fused where the processor can. */
SPECIALISED Vector vector_multiply_add(Vector a, Vector b, Vector c) {
#if defined(__FMA__) && !defined(VALUE_INT64)
    return INTRINSIC(fmadd)(a, b, c);
#else
    return a * b + c;
#endif
}
#endif
