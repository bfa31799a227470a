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
