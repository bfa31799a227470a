#include "backends/exact/real.h"

#include <float.h>

/* Wide enough that nothing which leaves it could matter to a double, and narrow enough that
 * exponents can be subtracted. */
static const mpfr_exp_t EXPONENT_LIMIT = (mpfr_exp_t)1 << 60;

static _Thread_local RealSlot *next_slot;

void reals_enter(RealStack *stack) {
    stack->hosts_emin = mpfr_get_emin();
    stack->hosts_emax = mpfr_get_emax();
    stack->hosts_flags = mpfr_flags_save();
    mpfr_set_emin(-EXPONENT_LIMIT);
    mpfr_set_emax(EXPONENT_LIMIT);
    stack->outer_slot = next_slot;
    next_slot = stack->slots;
}

/* MPFR caches constants per thread, and nothing frees them when a thread ends. */
void reals_leave(const RealStack *stack) {
    next_slot = stack->outer_slot;
    mpfr_free_cache2(MPFR_FREE_LOCAL_CACHE);
    mpfr_set_emin(stack->hosts_emin);
    mpfr_set_emax(stack->hosts_emax);
    mpfr_flags_restore(stack->hosts_flags, MPFR_FLAGS_ALL);
}

RealSlot *reals_mark(void) {
    return next_slot;
}

void reals_release(RealSlot *mark) {
    next_slot = mark;
}

static mpfr_ptr fresh(int64_t bits) {
    RealSlot *slot = next_slot++;
    mpfr_custom_init_set(slot->number, MPFR_ZERO_KIND, 0,
                         clamp_i64(bits, MPFR_PREC_MIN, EXACT_BITS), slot->limbs);
    return slot->number;
}

/* From the first 1 bit to the last; 0 for zeros, infinities and NaN. */
static int64_t width(Real x) {
    return mpfr_min_prec(x);
}

/* `error` is what MPFR returned when it truncated `x`: the sign of x minus the true value. */
static Real to_odd(mpfr_ptr x, int error) {
    if (error == 0 || width(x) == mpfr_get_prec(x)) return x;
    if (error < 0)
        mpfr_nextabove(x);
    else
        mpfr_nextbelow(x);
    return x;
}

static Real narrowed(Real x, int64_t bits) {
    mpfr_ptr result = fresh(bits);
    return to_odd(result, mpfr_set(result, x, MPFR_RNDZ));
}

Real replace(Real old, Real successor) {
    reals_release((RealSlot *)old);
    return narrowed(successor, width(successor));
}

Real real(double x) {
    mpfr_ptr result = fresh(DBL_MANT_DIG);
    mpfr_set_d(result, x, MPFR_RNDZ);
    return result;
}

Real whole(int64_t n) {
    mpfr_ptr result = fresh(64);
    mpfr_set_si(result, n, MPFR_RNDZ);
    return result;
}

Real scaled_integer(mpz_srcptr integer, int64_t exponent) {
    mpfr_ptr result = fresh((int64_t)mpz_size(integer) * GMP_NUMB_BITS);
    mpfr_set_z_2exp(result, integer, exponent, MPFR_RNDZ);
    return result;
}

Real pi(void) {
    mpfr_ptr result = fresh(WORKING_BITS);
    return to_odd(result, mpfr_const_pi(result, MPFR_RNDZ));
}

static int64_t width_of_sum(Real a, Real b) {
    if (!mpfr_regular_p(a) || !mpfr_regular_p(b)) return width(a) + width(b);
    const int64_t a_top = mpfr_get_exp(a), b_top = mpfr_get_exp(b);
    return max_i64(a_top, b_top) + 1 - min_i64(a_top - width(a), b_top - width(b));
}

Real add(Real a, Real b) {
    mpfr_ptr result = fresh(width_of_sum(a, b));
    return to_odd(result, mpfr_add(result, a, b, MPFR_RNDZ));
}

Real sub(Real a, Real b) {
    mpfr_ptr result = fresh(width_of_sum(a, b));
    return to_odd(result, mpfr_sub(result, a, b, MPFR_RNDZ));
}

Real mul(Real a, Real b) {
    mpfr_ptr result = fresh(width(a) + width(b));
    return to_odd(result, mpfr_mul(result, a, b, MPFR_RNDZ));
}

Real square(Real x) {
    return mul(x, x);
}

Real negative(Real x) {
    mpfr_ptr result = fresh(width(x));
    mpfr_neg(result, x, MPFR_RNDZ);
    return result;
}

Real quotient(Real a, Real b) {
    mpfr_ptr result = fresh(WORKING_BITS);
    return to_odd(result, mpfr_div(result, a, b, MPFR_RNDZ));
}

Real power(Real base, Real exponent) {
    mpfr_ptr result = fresh(WORKING_BITS);
    return to_odd(result, mpfr_pow(result, base, exponent, MPFR_RNDZ));
}

Real logistic(Real x) {
    return quotient(whole(1), add(whole(1), exponential(negative(x))));
}

Real evaluate(int (*function)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t), Real x) {
    mpfr_ptr result = fresh(WORKING_BITS);
    return to_odd(result, function(result, x, MPFR_RNDZ));
}

Real evaluate_binary(int (*function)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t), Real a,
                     Real b) {
    mpfr_ptr result = fresh(WORKING_BITS);
    return to_odd(result, function(result, a, b, MPFR_RNDZ));
}

Real square_root(Real x) {
    return evaluate(mpfr_sqrt, x);
}

Real exponential(Real x) {
    const bool is_tiny = mpfr_regular_p(x) && mpfr_get_exp(x) < -16;
    return is_tiny ? add(whole(1), evaluate(mpfr_expm1, x)) : evaluate(mpfr_exp, x);
}

double nearest_double(Real x) {
    return mpfr_get_d(x, MPFR_RNDN);
}

double odd_double(Real x) {
    return nearest_double(narrowed(x, DBL_MANT_DIG));
}
