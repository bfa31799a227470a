/* Real numbers, as values that formulas can nest.
 *
 * Sums, differences and products are exact, up to EXACT_BITS. Everything else is rounded to
 * WORKING_BITS. Any rounding is to odd: an inexact result ends in a 1 bit, and so is never taken
 * for a tie, a zero or an infinity by the rounding that follows. */
#pragma once

#include "runtime/base.h"

#include <mpfr.h>

enum {
    WORKING_BITS = 256,
    EXACT_BITS = 16384, /* enough for sums of products of seven doubles */
    MAX_REALS = 64,
};

typedef mpfr_srcptr Real;

typedef struct RealSlot {
    mpfr_t number;
    mp_limb_t limbs[EXACT_BITS / GMP_NUMB_BITS];
} RealSlot;

/* Each result takes the next slot of its thread's stack. No formula needs MAX_REALS of them, but
 * a loop must give back what each turn took, with reals_release or `replace`. */
typedef struct RealStack {
    RealSlot slots[MAX_REALS];
    RealSlot *outer_slot; /* an interrupt check may run an op in the middle of another */
    mpfr_exp_t hosts_emin, hosts_emax;
    mpfr_flags_t hosts_flags;
} RealStack;

/* A thread makes Reals only between these two, which leave MPFR's settings as they were. */
void reals_enter(RealStack *stack);
void reals_leave(const RealStack *stack);

RealSlot *reals_mark(void);
/* Frees every Real made since the mark. */
void reals_release(RealSlot *mark);
/* Frees `old` and every Real made since, but for `successor`, which moves into its slot. */
Real replace(Real old, Real successor);

Real real(double x);
Real whole(int64_t n);
/* integer * 2^exponent */
Real scaled_integer(mpz_srcptr integer, int64_t exponent);
Real pi(void);

Real add(Real a, Real b);
Real sub(Real a, Real b);
Real mul(Real a, Real b);
Real square(Real x);
Real negative(Real x);

Real quotient(Real a, Real b);
Real power(Real base, Real exponent);
Real square_root(Real x);
/* Also keeps the digits of exp(x) - 1, however small that is. */
Real exponential(Real x);
/* 1 / (1 + exp(-x)) */
Real logistic(Real x);
/* For MPFR's other functions: evaluate(mpfr_tanh, x). */
Real evaluate(int (*function)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t), Real x);
Real evaluate_binary(int (*function)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t), Real a,
                     Real b);

double nearest_double(Real x);
/* A double that rounds to any narrower type as `x` itself would. */
double odd_double(Real x);
