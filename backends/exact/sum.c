#include "backends/exact/sum.h"

enum {
    /* Products stay below 2^112, so this many leave a bin a bit to spare. */
    TERMS_BETWEEN_CARRIES = 1 << 14,
    BINS_PER_LIMB = GMP_NUMB_BITS / 4,
    LIMBS_PER_BIN = 2,
    MAX_LIMBS = SUM_BINS / BINS_PER_LIMB + 1 + LIMBS_PER_BIN,
};

void sum_start(Sum *sum) {
    sum->first = sum->last = 2 * PLACE_OF_ONE;
    sum->bins[sum->first] = 0;
    sum->terms = 0;
    sum->nonfinite = 0;
}

static Bin *open_bin(Sum *sum, int place) {
    while (sum->first > place)
        sum->bins[--sum->first] = 0;
    while (sum->last < place)
        sum->bins[++sum->last] = 0;
    return &sum->bins[place];
}

/* Leaves less than a limb in each bin. */
static __attribute__((noinline)) void carry_bins(Sum *sum) {
    const Bin base = (Bin)1 << GMP_NUMB_BITS;
    for (int place = sum->first; place <= sum->last; place++) {
        const Bin carry = sum->bins[place] / base;
        sum->bins[place] %= base;
        if (carry != 0) *open_bin(sum, place + BINS_PER_LIMB) += carry;
    }
    sum->terms = 0;
}

/* Beside an infinity, all that matters of a finite factor is its sign. */
static double roughly(Factor x) {
    return (double)x.digits * (x.place == SUM_BINS ? (double)INFINITY : 1);
}

/* For a term that misses the bins in use. Inlined, it would slow the others. */
static __attribute__((noinline)) void add_unusual_term(Sum *sum, Factor a, Factor b) {
    if (a.place + b.place < SUM_BINS)
        *open_bin(sum, a.place + b.place) += (Bin)a.digits * b.digits;
    else if (!a.is_absent && !b.is_absent)
        sum->nonfinite += roughly(a) * roughly(b);
}

static inline void add_term(Sum *sum, Factor a, Factor b) {
    const int place = a.place + b.place;
    if (place >= sum->first && place <= sum->last)
        sum->bins[place] += (Bin)a.digits * b.digits;
    else
        add_unusual_term(sum, a, b);
}

static inline void reserve(Sum *sum, int64_t terms) {
    if (sum->terms + terms > TERMS_BETWEEN_CARRIES) carry_bins(sum);
    sum->terms += terms;
}

void sum_add_product(Sum *sum, double a, double b) {
    reserve(sum, 1);
    add_term(sum, factor_of(a), factor_of(b));
}

void sum_add(Sum *sum, double x) {
    reserve(sum, 1);
    add_term(sum, factor_of(x), factor_of(1));
}

static bool can_move(Factor x, int place) {
    return x.digits == 0 || 4 * (place - x.place) <= __builtin_ctzll((uint64_t)x.digits);
}

void level_factors(Factors *line) {
    int top = 0;
    for (int64_t i = 0; i < line->count; i++) {
        const Factor x = line->at[i];
        top = (int)max_i64(top, x.digits != 0 || x.place == SUM_BINS ? x.place : 0);
    }
    line->is_level = top < SUM_BINS;
    for (int64_t i = 0; i < line->count; i++)
        line->is_level &= can_move(line->at[i], top);
    for (int64_t i = 0; line->is_level && i < line->count; i++) {
        Factor *x = &line->at[i];
        x->digits >>= clamp_i64(4 * (int64_t)(top - x->place), 0, 63);
        x->place = top;
    }
}

void sum_add_dot(Sum *sum, const Factors *a, const Factors *b) {
    reserve(sum, a->count);
    if (!a->is_level || !b->is_level) {
        for (int64_t i = 0; i < a->count; i++)
            add_term(sum, a->at[i], b->at[i]);
        return;
    }
    Bin dot = 0;
    for (int64_t i = 0; i < a->count; i++)
        dot += (Bin)a->at[i].digits * b->at[i].digits;
    if (dot != 0) *open_bin(sum, a->at[0].place + b->at[0].place) += dot;
}

/* Writes the bins, or their negatives, as one integer. Returns false if that is below zero. */
static bool carry_into_limbs(mp_limb_t *limbs, int count, const Sum *sum, bool negated) {
    Bin carry = 0;
    for (int i = 0, place = sum->first; i < count; i++) {
        mp_limb_t limb = 0;
        int shift = 0;
        for (; shift < GMP_NUMB_BITS && place <= sum->last; shift += 4, place++) {
            carry += negated ? -sum->bins[place] : sum->bins[place];
            limb |= (mp_limb_t)(carry & 15) << shift;
            carry >>= 4;
        }
        limbs[i] = shift < GMP_NUMB_BITS ? limb | (mp_limb_t)carry << shift : limb;
        carry >>= GMP_NUMB_BITS - shift;
    }
    return carry == 0;
}

Real sum_total(const Sum *sum) {
    if (sum->nonfinite != 0) return real(sum->nonfinite);
    mp_limb_t limbs[MAX_LIMBS];
    int count = (sum->last - sum->first) / BINS_PER_LIMB + 1 + LIMBS_PER_BIN;
    const bool is_negative = !carry_into_limbs(limbs, count, sum, false);
    if (is_negative) carry_into_limbs(limbs, count, sum, true);
    while (count > 0 && limbs[count - 1] == 0)
        count--;
    const mpz_t integer = MPZ_ROINIT_N(limbs, is_negative ? -count : count);
    return scaled_integer(integer, 4 * (int64_t)(sum->first - 2 * UNIT_PLACE));
}
