/* erfc, by Shepherd and Laframboise's method, with the polynomials of CUDA 13.0's libdevice. The
 * portable one errs by at most 3.94 ULP in float32, and 3.51 in float64. */
#pragma once

#include "functions/exp.h"

/* Beyond this, it rounds to zero. */
#ifdef VALUE_FLOAT32
#define ERFC_LIMIT 0x1.41c29p3F
#else
#define ERFC_LIMIT 27.25
#endif

/* erfc(a) exp(a^2) (2a + 1) is nearly a polynomial in (a - 4) / (a + 4). Both quotients are
 * corrected by their remainders, so the reciprocals of a + 4 and 2a + 1 may be rough. */
FORMULA Value erfcx_of(Value a, Value over_a_plus_4, Value over_2a_plus_1) {
#ifdef VALUE_FLOAT32
    static const Value series[] = {0x1.d34122p-11F, 0x1.cdc0b6p-8F,  -0x1.03f696p-6F,
                                   0x1.2a6e76p-5F,  -0x1.10f8b4p-4F, 0x1.8043aap-4F,
                                   -0x1.9da848p-4F, 0x1.16e9bcp-4F,  0x1.f7e2ep-7F,
                                   -0x1.1df1a8p-3F, 0x1.3ba592p0F};
#else
    static const Value series[] = {
        -0x1.8774ad4e0bfd7p-32, -0x1.4e1c6fd03d328p-27, -0x1.330149f7a56b6p-27,
        0x1.bedded8376273p-24,  0x1.f9254c3abf22bp-25,  -0x1.b9068c2148cfp-21,
        0x1.4c6454db34009p-22,  0x1.7f1c378f2311dp-18,  -0x1.78e051c6d5c58p-17,
        -0x1.995b4ead14a9p-16,  0x1.3be27cf0a29b2p-13,  -0x1.a1def3e81672ep-13,
        -0x1.8d4abe68c1713p-11, 0x1.49c67210dd6b4p-8,   -0x1.096238568e357p-6,
        0x1.3079edf8c2dc9p-5,   -0x1.0fb06dff601fcp-4,  0x1.7fee004dfbcdcp-4,
        -0x1.9ddb23c3db8c6p-4,  0x1.16ecefcfa5fdap-4,   0x1.f7f5df66fb6d6p-7,
        -0x1.1df1ad154a29dp-3,  0x1.3ba5916e9fd7fp0};
#endif
    const Value rough_t = (a - 4) * over_a_plus_4;
    const Value t = fma(over_a_plus_4, fma(-rough_t, a, fma((Value)-4, rough_t + 1, a)), rough_t);
    const Value scaled = POLYNOMIAL(series, t), rough = scaled * over_2a_plus_1;
    return fma(fma(a, -2 * rough, scaled) - rough, over_2a_plus_1, rough);
}

FORMULA Value erfc_argument(Value x) {
    return fabs(x) > ERFC_LIMIT ? 0 : fabs(x);
}

/* `bell` is the exponential of the rounded -a^2, and is corrected here for that rounding. */
FORMULA Value finish_erfc(Value x, Value erfcx, Value bell) {
    const Value product = erfcx * fma(bell, fma(-x, x, x * x), bell);
    const Value tail = fabs(x) > ERFC_LIMIT ? 0 : product;
    return x < 0 ? 2 - tail : tail;
}

/* One division gives both reciprocals. */
FORMULA Value portable_erfc(Value x) {
    const Value a = erfc_argument(x), first = a + 4, second = 2 * a + 1,
                both = 1 / (first * second);
    return finish_erfc(x, erfcx_of(a, second * both, first * both), portable_exp(-(a * a)));
}

MATH_FUNCTION(erfc)

FORMULA Value erfc_formula(Evaluation *e) {
    return math_erfc(e, e->x[0]);
}

#if BUILDING(HOST_KERNELS)
#include "functions/support/cuda_math.h"
#include "functions/support/host_math.h"

#ifdef VALUE_FLOAT32
SPECIALISED float simulated_erfc(float x) {
    const float a = erfc_argument(x);
    const float erfcx = erfcx_of(a, special_reciprocal(a + 4), special_reciprocal(2 * a + 1));
    return finish_erfc(x, erfcx, gpu_shifted_exp(-(a * a), 0));
}
#else
SPECIALISED double simulated_erfc(double x) {
    const double a = erfc_argument(x);
    const double erfcx = erfcx_of(a, gpu_reciprocal(a + 4), gpu_reciprocal(2 * a + 1));
    return finish_erfc(x, erfcx, simulated_exp(-(a * a)));
}
#endif

void MATH_ROUTINE(erfc)(MathLibrary library, MathBatch batch) {
    switch (batch.is_native ? MATH_PORTABLE : library) {
    case MATH_SLEEF: /* SLEEF has no erfc that is accurate to 1 ULP */
    case MATH_ROUNDED:
    case MATH_LIBM: run_scalars(LIBM(erfc), batch); break;
    case MATH_CUDA: run_lanes(simulated_erfc, batch); break;
    case MATH_PORTABLE: run_lanes(portable_erfc, batch); break;
    }
}
#endif

#if BUILDING(DEFINITIONS)
static Real exact_erfc(const Real *x) {
    return evaluate(mpfr_erfc, x[0]);
}

const FunctionTraits erfc_traits = {
    .exact = exact_erfc,
    .rules = {{"erfc", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_closed_on_cpu,
};

const Op op_erfc = {
    .info = {"erfc", "1 - erf(input), accurate for large inputs", 1, .aten = "erfc",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &unary_workload},
    REAL_UNARY(erfc),
};

tn_status tn_erfc(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_erfc, context, &out, &(UnaryArgs){.input = input});
}
#endif
