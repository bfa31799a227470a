/* Exact sums of doubles and of their products, in integers: far quicker than adding Reals.
 *
 * A double is 56 bits of digits times a power of 16. A sum has a 128-bit bin for each power that a
 * product can have, so a term costs one multiplication and one addition, and carries can wait. */
#pragma once

#include "backends/exact/real.h"

#include <math.h>
#include <string.h>

enum {
    UNIT_PLACE = 269,     /* 16^-269 lies just below the smallest double */
    PLACE_OF_ONE = 256,   /* 1 is 2^52 * 16^-13 */
    SUM_BINS = 1024 + 32, /* for every product, and then for carries */
    MAX_FACTORS = 512,
};

/* A double taken apart: digits * 16^(place - UNIT_PLACE). */
typedef struct Factor {
    int64_t digits; /* the sign of an infinity, and 0 for NaN */
    int place;      /* SUM_BINS unless it is finite */
    bool is_absent; /* a zero that cancels even an infinity, for a term that does not exist */
} Factor;

typedef struct Factors {
    int64_t count;
    bool is_level; /* all have one place */
    Factor at[MAX_FACTORS];
} Factors;

__extension__ typedef __int128 Bin;

typedef struct Sum {
    int first, last;  /* the bins in use; the others are not even cleared */
    int64_t terms;    /* since the bins last carried */
    double nonfinite; /* the sum of the infinite and NaN terms */
    Bin bins[SUM_BINS];
} Sum;

static inline Factor factor_of(double x) {
    if (!isfinite(x)) return (Factor){(x > 0) - (x < 0), .place = SUM_BINS};
    if (x == 0) return (Factor){.place = PLACE_OF_ONE};
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    const uint64_t leading_one = UINT64_C(1) << 52, exponent = bits >> 52 & 0x7ff;
    const uint64_t significand = bits % leading_one + (exponent ? leading_one : 0);
    const uint64_t shift = exponent ? exponent + 1 : 2; /* x is significand * 2^(shift - 1076) */
    const int64_t sign = 1 - 2 * (int64_t)(bits >> 63);
    return (Factor){sign * (int64_t)(significand << shift % 4), .place = (int)(shift / 4)};
}

static inline Factor absent_factor(void) {
    return (Factor){.place = PLACE_OF_ONE, .is_absent = true};
}

/* Moves all to the place of the largest, unless that would lose digits: with float32, seldom.
 * Products of level factors share a bin, and so add up in a register. */
void level_factors(Factors *line);

void sum_start(Sum *sum);
void sum_add(Sum *sum, double x);
void sum_add_product(Sum *sum, double a, double b);
/* The two are of one count, and have been through level_factors. */
void sum_add_dot(Sum *sum, const Factors *a, const Factors *b);
/* A zero is +0, as when adding doubles to 0. */
Real sum_total(const Sum *sum);
