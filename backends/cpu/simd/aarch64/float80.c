/* The x87's arithmetic, for the accumulator float80.
 *
 * On aarch64 Linux a long double is IEEE binary128. It has the x87's exponents and 49 more bits,
 * and compilers turn its operators into calls of their support library. This file defines those
 * routines so that they round as the x87 does. They are hidden, so they serve only this library,
 * whose only long doubles are those of the float80 kernels. */
#include "runtime/base.h"

#include <float.h>
#include <math.h>
#include <string.h>

#if LDBL_MANT_DIG == 113
__extension__ typedef unsigned __int128 Wide;

enum { BIAS = 16383, INFINITE = 0x7fff, FRACTION_BITS = 112, UNUSED_BITS = FRACTION_BITS - 63 };

/* The number significand * 2^exponent. */
typedef struct Number {
    bool is_negative;
    int exponent;
    Wide significand;
} Number;

static int leading_zeros(Wide x) {
    const uint64_t high = (uint64_t)(x >> 64);
    return high ? __builtin_clzll(high) : 64 + __builtin_clzll((uint64_t)x);
}

/* The last bit of the result is sticky: it is set if any bit that was shifted out is. */
static Wide shift_right(Wide x, int count) {
    return count >= 128 ? x != 0 : x >> count | (x >> count << count != x);
}

static Wide bits_of(long double x) {
    Wide bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static int biased_exponent(long double x) {
    return (int)(bits_of(x) >> FRACTION_BITS) & INFINITE;
}

static bool is_ordinary(long double x) {
    return biased_exponent(x) != INFINITE && bits_of(x) << 1 != 0;
}

/* Gives an ordinary number a significand of exactly 64 bits. Only a result of powl has more. */
static Number unpack(long double x) {
    const int biased = biased_exponent(x);
    const Wide one = (Wide)1 << FRACTION_BITS, all = bits_of(x) % one + (biased ? one : 0);
    const int shift = leading_zeros(all);
    return (Number){bits_of(x) >> 127, (biased ? biased : 1) - BIAS - FRACTION_BITS - shift + 64,
                    all << shift >> 64};
}

/* Rounds to 64 bits, to nearest with ties to even. A subnormal result keeps fewer. */
static long double pack(Number x) {
    if (x.significand == 0) return 0;
    const int shift = leading_zeros(x.significand), biased = x.exponent + 127 - shift + BIAS;
    if (biased >= INFINITE) return x.is_negative ? -HUGE_VALL : HUGE_VALL;
    const Wide all = shift_right(x.significand << shift, biased < 1 ? 1 - biased : 0),
               odd = all >> 64 & 1, kept = (all >> 64) + ((uint64_t)all + odd > (Wide)1 << 63);
    /* The significand's leading bit, and any carry from rounding, add to the exponent. */
    const Wide bits =
        (Wide)x.is_negative << 127 |
        (((Wide)(biased < 1 ? 0 : biased - 1) << FRACTION_BITS) + (kept << UNUSED_BITS));
    long double result;
    memcpy(&result, &bits, sizeof result);
    return result;
}

/* Where an operand is zero, infinite or NaN, the other matters only by its sign and its kind. */
static double kind_of(long double x) {
    return is_ordinary(x) ? (signbit(x) ? -1 : 1) : (double)x;
}

static long double add(long double x, long double y) {
    if (!is_ordinary(x) || !is_ordinary(y)) {
        const double kind = kind_of(x) + kind_of(y);
        return fabs(kind) != 1 ? (long double)kind : is_ordinary(x) ? x : y;
    }
    const bool x_is_larger = bits_of(x) << 1 >= bits_of(y) << 1;
    const Number large = unpack(x_is_larger ? x : y), small = unpack(x_is_larger ? y : x);
    const Wide a = large.significand << 63,
               b = shift_right(small.significand << 63, large.exponent - small.exponent);
    return pack((Number){large.is_negative, large.exponent - 63,
                         large.is_negative == small.is_negative ? a + b : a - b});
}

/* The names are those of libgcc and compiler-rt. NOLINTBEGIN(bugprone-reserved-identifier) */
long double __addtf3(long double x, long double y), __subtf3(long double x, long double y),
    __multf3(long double x, long double y), __divtf3(long double x, long double y);

long double __addtf3(long double x, long double y) {
    return add(x, y);
}

long double __subtf3(long double x, long double y) {
    return add(x, -y);
}

long double __multf3(long double x, long double y) {
    if (!is_ordinary(x) || !is_ordinary(y)) return (long double)(kind_of(x) * kind_of(y));
    const Number a = unpack(x), b = unpack(y);
    return pack((Number){a.is_negative != b.is_negative, a.exponent + b.exponent,
                         a.significand * b.significand});
}

/* Long division in two steps, for enough bits to round by. */
long double __divtf3(long double x, long double y) {
    if (!is_ordinary(x) || !is_ordinary(y)) return (long double)(kind_of(x) / kind_of(y));
    const Number a = unpack(x), b = unpack(y);
    const Wide dividend = a.significand << 64, rest = dividend % b.significand << 8;
    return pack((Number){a.is_negative != b.is_negative, a.exponent - b.exponent - 72,
                         dividend / b.significand << 8 | rest / b.significand |
                             (rest % b.significand != 0)});
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Finds the root's 64 bits one by one. What remains says on which side of a tie the true root is,
 * and it is never on one. */
__attribute__((visibility("hidden"))) long double sqrtl(long double x) {
    if (!is_ordinary(x) || signbit(x)) return (long double)sqrt(kind_of(x));
    const Number a = unpack(x);
    const int shift = a.exponent % 2 ? 63 : 64;
    const Wide square = a.significand << shift;
    Wide root = 0;
    for (Wide bit = (Wide)1 << 63; bit; bit >>= 1)
        if ((root | bit) * (root | bit) <= square) root |= bit;
    return pack((Number){false, (a.exponent - shift) / 2, root + (square - root * root > root)});
}
#endif
