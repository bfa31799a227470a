/* Taking floats apart, for the portable profile's math functions. Those use only correctly rounded
 * operations, so every device gets the same bits, and the bits are promised: see docs/portable.md.
 * They avoid branches, so that loops over them vectorise. */
#pragma once

#include "ops/value.h"

#ifdef VALUE_FLOAT32
typedef uint32_t Bits;
enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127 };
#define LN2_HIGH 0x1.62e43p-1F
#define LN2_LOW (-0x1.05c61p-29F)
#else
typedef uint64_t Bits;
enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023 };
#define LN2_HIGH 0x1.62e42fefa38p-1 /* short, so that its products with exponents are exact */
#define LN2_LOW 0x1.ef35793c7673p-45
#endif

/* Adding this leaves a whole number in the low bits, rounded to nearest. */
#define ROUNDER ((Value)((Bits)3 << (FRACTION_BITS - 1)))

#if defined(__CUDA_ARCH__)
#define UNROLLED _Pragma("unroll")
#elif defined(__CUDACC__)
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

/* A formula that is kept out of line. */
#ifdef __CUDACC__
#define RARELY_CALLED [[maybe_unused]] static __host__ __device__ __noinline__
#else
#define RARELY_CALLED static __attribute__((noinline, unused))
#endif

FORMULA Bits bits_of(Value x) {
    Bits bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

FORMULA Value value_of(Bits bits) {
    Value x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

FORMULA Value nearest_whole(Value x) {
    return x + ROUNDER - ROUNDER;
}

FORMULA Value two_to_the(Value whole) {
    return value_of((bits_of(whole + ROUNDER) + EXPONENT_BIAS) << FRACTION_BITS);
}

/* Scaling in two halves reaches both the subnormals and the largest numbers. */
FORMULA Value times_two_to_the(Value x, Value whole) {
    const Value half = nearest_whole(whole / 2);
    return x * two_to_the(half) * two_to_the(whole - half);
}

/* x + count * pi / 2, for a count of 0, 1 or 2. The product of these two factors is nearer to
 * pi / 2 than any one Value is. */
FORMULA Value plus_quarter_turns(Value x, Value count) {
#ifdef VALUE_FLOAT32
    return fma(count * 0x1.ddcb02p-1F, 0x1.aee9d6p0F, x);
#else
    return fma(count * 0x1.dd9ad336a05p-1, 0x1.af154eeb562d6p0, x);
#endif
}

/* Horner's rule over an array of coefficients, the highest first. */
#define POLYNOMIAL(coefficients, x) horner(coefficients, COUNT_OF(coefficients), x)

FORMULA Value horner(const Value *coefficients, int count, Value x) {
    Value sum = coefficients[0];
    UNROLLED
    for (int i = 1; i < count; i++)
        sum = fma(sum, x, coefficients[i]);
    return sum;
}

/* NaN stays. */
FORMULA Value within_limit(Value x, Value limit) {
    return x > limit ? limit : x < -limit ? -limit : x;
}

/* A table, since CUDA's compiler would leave a loop for run time. All are exact. */
FORMULA double factorial(int n) {
    const double table[] = {1,
                            1,
                            2,
                            6,
                            24,
                            120,
                            720,
                            5040,
                            40320,
                            362880,
                            3628800,
                            39916800,
                            479001600,
                            6227020800.0,
                            87178291200.0,
                            1307674368000.0,
                            20922789888000.0,
                            355687428096000.0,
                            6402373705728000.0,
                            121645100408832000.0,
                            2432902008176640000.0,
                            51090942171709440000.0};
    return table[n];
}

/* The number 2^exponent * (1 + excess). */
typedef struct Exponential {
    Value exponent, excess;
} Exponential;
