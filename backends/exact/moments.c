#include "backends/exact/moments.h"

void power_sums_start(PowerSums *sums) {
    sums->count = 0;
    sum_start(&sums->values);
    sum_start(&sums->squares);
}

void power_sums_add(PowerSums *sums, double x) {
    sums->count++;
    sum_add(&sums->values, x);
    sum_add_product(&sums->squares, x, x);
}

Moments moments_about_zero(const PowerSums *sums) {
    Real count = whole(sums->count);
    return (Moments){count, whole(0), mul(count, sum_total(&sums->squares))};
}

Moments moments_about_mean(const PowerSums *sums) {
    Moments moments = moments_about_zero(sums);
    moments.total = sum_total(&sums->values);
    moments.spread = sub(moments.spread, square(moments.total));
    return moments;
}

Deviation deviation_of(Moments moments, double eps) {
    Real padded = add(moments.spread, mul(square(moments.count), real(eps)));
    return (Deviation){square_root(padded), padded};
}

/* a / d + b where the two cancel: as (a^2 - b^2 d^2) / ((a - b d) d), whose numerator is exact. */
static Real sum_by_conjugate(Real a, Deviation d, Real b) {
    Real numerator = sub(square(a), mul(square(b), d.square));
    if (mpfr_zero_p(numerator)) return numerator;
    return quotient(numerator, mul(sub(a, mul(b, d.value)), d.value));
}

Real normalised(Moments moments, Deviation deviation, double x, double weight, double bias) {
    Real weighted = mul(sub(mul(moments.count, real(x)), moments.total), real(weight));
    Real y = add(quotient(weighted, deviation.value), real(bias));
    const bool cancelled = fabs(nearest_double(y)) < 0x1p-16 * fabs(bias);
    return cancelled ? sum_by_conjugate(weighted, deviation, real(bias)) : y;
}

Real gradient_before_norm(const Gradients *gradients, double x, Real g, double weight) {
    Real through_variance =
        mul(mul(sub(real(x), gradients->mean), gradients->dot), square(gradients->rstd));
    Real through_all = sub(sub(mul(gradients->count, g), gradients->total), through_variance);
    return quotient(mul(through_all, mul(gradients->rstd, real(weight))), gradients->count);
}
