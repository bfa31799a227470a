/* tan. The portable one errs by at most 2.43 ULP in float32, and 1.89 in float64. */
#pragma once

#include "functions/sin.h"

/* (tan(x) - x) / x^3, from x^2, for |x| <= pi / 4. */
FORMULA Value tangent_series(Value square) {
#ifdef VALUE_FLOAT32
    static const Value series[] = {0x1.32p-7F, 0x1.acp-9F,    0x1.8ep-6F,
                                   0x1.b6p-5F, 0x1.11287p-3F, 0x1.55551p-2F};
#else
    static const Value series[] = {
        0x1.48dac2799bcb9p-17,  -0x1.9757c5b27ebb1p-16, 0x1.980e90fd91e04p-15,
        -0x1.ae2b0417d7e1dp-16, 0x1.19f5341bfba57p-14,  0x1.5e791a00f6919p-14,
        0x1.ff2e7fadec73ap-13,  0x1.34bc1b206da62p-11,  0x1.7db18ef2f83f9p-10,
        0x1.d6d2e7ae49fbcp-9,   0x1.226e3a816a776p-7,   0x1.664f485d2566p-6,
        0x1.ba1ba1babf31dp-5,   0x1.11111111105d2p-3,   0x1.555555555555ep-2};
#endif
    return POLYNOMIAL(series, square);
}

FORMULA Value rounded_reciprocal(Value x) {
    return 1 / x;
}

/* After an odd number of quarter turns it is -1 / tan(rest). One of Newton's steps then makes up
 * for the roundings of both tan(rest) and its reciprocal. */
FORMULA Value tangent_of(Angle angle, Value reciprocal(Value)) {
    const Value x = angle.rest, curve = x * x * tangent_series(x * x);
    const Value y = fma(curve, x, x), y_low = fma(curve, x, x - y);
    const Value q = -copysign(reciprocal(fabs(y)), y);
    const Value turned = fma(fma(q, y_low, fma(y, q, (Value)1)), q, q);
    return angle.quarters & 1 ? turned : y;
}

FORMULA Value portable_tan(Value x) {
    return tangent_of(reduce_angle(x), rounded_reciprocal);
}

MATH_FUNCTION(tan)

FORMULA Value tan_formula(Evaluation *e) {
    return math_tan(e, e->x[0]);
}

#if BUILDING(HOST_KERNELS)
#include "functions/support/cuda_math.h"
#include "functions/support/host_math.h"

#ifdef VALUE_FLOAT32
SPECIALISED float simulated_tangent_of(Angle angle) {
    const float x = angle.rest, curved = fmaf(tangent_series(x * x), x * x * x, x);
    const float y = fabsf(x) == 0x1.016878p-11F ? x : curved; /* libdevice singles this one out */
    const float turned = -copysignf(special_reciprocal(fabsf(y)), y);
    return ((angle.quarters & 1) & !is_nan(y)) ? turned : y;
}
#else
SPECIALISED double simulated_tangent_of(Angle angle) {
    return tangent_of(angle, gpu_reciprocal);
}
#endif

SPECIALISED Value simulated_tan(Value x) {
    return simulated_tangent_of(reduce_angle(x));
}

SPECIALISED Value simulated_small_tan(Value x) {
    return simulated_tangent_of(reduce_small_angle(x));
}

SPECIALISED Value portable_small_tan(Value x) {
    return tangent_of(reduce_small_angle(x), rounded_reciprocal);
}

SPECIALISED Vector sleef_tan(Vector x) {
    return SLEEF(tan)(x);
}

void MATH_ROUTINE(tan)(MathLibrary library, MathBatch batch) {
    if (has_large_angle(batch))
        run_version(library, batch,
                    (MathVersions){sleef_tan, LIBM(tan), portable_tan, simulated_tan});
    else
        run_version(library, batch,
                    (MathVersions){sleef_tan, LIBM(tan), portable_small_tan, simulated_small_tan});
}
#endif

#if BUILDING(DEFINITIONS)
static Real exact_tan(const Real *x) {
    return evaluate(mpfr_tan, x[0]);
}

const FunctionTraits tan_traits = {
    .exact = exact_tan,
    .rules = {{"tan", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_closed_on_cpu,
};

const Op op_tan = {
    .info = {"tan", "the tangent", 1, .aten = "tan", AUTOCAST(NEVER, TO_FLOAT32),
             .rounding = TN_ROUNDS, .workload = &unary_workload},
    REAL_UNARY(tan),
};

tn_status tn_tan(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_tan, context, &out, &(UnaryArgs){.input = input});
}
#endif
