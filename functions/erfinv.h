/* erfinv, by Giles's method, with the polynomials of CUDA 13.0's libdevice: erfinv(x) / x is a
 * smooth function of w = -log(1 - x^2), and in the tails of its square root. The portable one errs
 * by at most 2.78 ULP in float32, and 4.54 in float64. */
#pragma once

#include "functions/log1p.h"

FORMULA Value finish_erfinv(Value x, Value y) {
    return fabs(x) < 1 ? y : fabs(x) == 1 ? x * VALUE_HIGHEST : (Value)NAN;
}

#ifdef VALUE_FLOAT32
/* Here w is a logarithm to base 2. */
#define TAIL_OF_ERFINV 0x1.066666p3F

FORMULA float central_erfinv(float x, float w) {
    static const float centre[] = {
        -0x1.14c6ep-32F,  0x1.43ec8ap-27F,  -0x1.02dfb4p-23F, 0x1.d1f08cp-23F, 0x1.0e8554p-17F,
        -0x1.09b69ap-15F, -0x1.95fd42p-11F, 0x1.6b804ep-8F,   0x1.495c1ep-3F,  0x1.c5bf88p-1F};
    return x * POLYNOMIAL(centre, w);
}

FORMULA float erfinv_of(float x, float w, float inverse_root) {
    static const float tail[] = {-0x1.2e0942p-1F, -0x1.53754ap-1F, 0x1.98d5b8p0F,
                                 -0x1.59b5dap-1F, -0x1.860a6ep-4F, 0x1.abb372p-1F};
    const float near = central_erfinv(x, w);
    const float far = inverse_root * w * POLYNOMIAL(tail, inverse_root);
    return finish_erfinv(x, w > TAIL_OF_ERFINV ? copysignf(far, x) : near);
}

FORMULA float portable_erfinv(float x) {
    const float w = -portable_log2(fmaf(-x, x, 1));
    return erfinv_of(x, w, 1 / sqrtf(w));
}
#else
FORMULA double erfinv_of(double x, double w) {
    static const double centre[] = {
        -0x1.135d2e746e627p-68, -0x1.8ddf93324d327p-63, 0x1.7b83eef0b7c9fp-60,
        0x1.9ba72cd589b91p-57,  -0x1.33689090a6b96p-53, 0x1.82e11898132ep-56,
        0x1.de4acfd9e26bap-48,  -0x1.6d33eed66c487p-45, -0x1.6f2167040d8e2p-44,
        0x1.72a22c2d77e2p-39,   -0x1.c8859c4e5c0afp-37, -0x1.dc583d118a561p-35,
        0x1.20f47ccf46b3cp-30,  -0x1.1a9e38dc84d6p-28,  -0x1.f36cd6d3d46a9p-26,
        0x1.c6b4f5d03b787p-22,  -0x1.6e8a5434ae8a2p-20, -0x1.d1d1f7b8736f6p-17,
        0x1.879c2a212f024p-13,  -0x1.845769484fca8p-11, -0x1.8b6c33114f909p-8,
        0x1.ebd80d9b13e28p-3,   0x1.a755e7c99ae86p0};
    static const double shoulder[] = {
        0x1.3040f87dbd932p-29, 0x1.85cbe52878635p-24,  -0x1.2777453dd3955p-22,
        0x1.395abcd554c6cp-26, 0x1.936388a3790adp-20,  -0x1.0d5db812b5083p-18,
        0x1.8860cd5d652f6p-19, 0x1.a29a0cacdfb23p-17,  -0x1.8cef1f80281f2p-15,
        0x1.1e684d0b9188ap-14, 0x1.932cd54c8a222p-16,  -0x1.7448a89ef8aa3p-12,
        0x1.f3cc55ad40c25p-11, -0x1.ba924132f38b1p-10, 0x1.468eeca533cf8p-9,
        -0x1.ebadabb891bbdp-9, 0x1.5ffcfe5b76afcp-8,   0x1.0158a6d641d39p0,
        0x1.8abcc380d5a48p1};
    static const double tail[] = {
        -0x1.dcec3a7785389p-36, -0x1.18feec0e38727p-32, 0x1.9e6bf2dda45e3p-30,
        -0x1.0468fb24e2f5fp-28, 0x1.05ac6a8fba182p-27,  -0x1.0102e495fb9cp-26,
        0x1.f4c20e1334af8p-26,  -0x1.22d220fdf9c3ep-24, 0x1.ebc8bb824cb54p-23,
        -0x1.0a8d40ea372ccp-20, 0x1.2fbd29d093d2bp-18,  -0x1.4a3497e1e0facp-16,
        0x1.3ebf4eb00938fp-14,  -0x1.c2f36a8fc5d53p-13, -0x1.22ea5df04047cp-13,
        0x1.02a30d1fba0dcp0,    0x1.3664ddd1ad7fbp2};
    const double root = sqrt(w), near = POLYNOMIAL(centre, w - 3.125);
    const double far = POLYNOMIAL(shoulder, root - 3.25), farthest = POLYNOMIAL(tail, root - 5);
    return finish_erfinv(x, x * (w < 6.25 ? near : root < 4 ? far : farthest));
}

FORMULA double portable_erfinv(double x) {
    return erfinv_of(x, -portable_log(fma(-x, x, 1.0)));
}
#endif

MATH_FUNCTION(erfinv)

FORMULA Value erfinv_formula(Evaluation *e) {
    return math_erfinv(e, e->x[0]);
}

#if BUILDING(HOST_KERNELS)
#include "functions/support/cuda_math.h"
#include "functions/support/host_math.h"

#ifdef VALUE_FLOAT32
SPECIALISED float simulated_erfinv(float x) {
    const float w = -special_log2(fmaf(-x, x, 1));
    return erfinv_of(x, w, special_rsqrt(w));
}

/* The tail takes a root and a division, which most vectors can do without. The bits are the same.
 */
SPECIALISED Vector portable_erfinvs(Vector x) {
    const float short_of_tail = 0.998F;
    const bool are_central = !mask_bits(~((Vector)((Mask)x & INT32_MAX) < short_of_tail));
    float lanes[VECTOR_LANES];
    vector_store(lanes, x);
    if (are_central) { // NOLINT(bugprone-branch-clone): it cannot see into OpenMP's loops
#pragma omp simd
        for (int i = 0; i < VECTOR_LANES; i++)
            lanes[i] = central_erfinv(lanes[i],
                                      -log2_of_parts(split_number(fmaf(-lanes[i], lanes[i], 1))));
    } else {
#pragma omp simd
        for (int i = 0; i < VECTOR_LANES; i++)
            lanes[i] = portable_erfinv(lanes[i]);
    }
    return vector_load(lanes);
}
#else
/* It has a logarithm of its own, which takes out an even power of two. */
SPECIALISED double simulated_erfinv(double x) {
    static const double series[] = {
        0x1.5c5c218c775c9p-4, 0x1.55cf59cdc5d89p-5, 0x1.efd18cf6ebb9cp-5, 0x1.10682edcb8d1bp-4,
        0x1.3b1dd3ac7fc96p-4, 0x1.745cb459b54a6p-4, 0x1.c71c741a0669fp-4, 0x1.249249209112ep-3,
        0x1.99999999a06c1p-3, 0x1.5555555555535p-2};
    const uint64_t bits = bits_of(fma(-x, x, 1.0)), exponent = (bits - bits_of(0.5)) >> 53 << 53;
    const double m = value_of(bits - exponent), f = m - 1, r = gpu_reciprocal(m + 1), rough = f * r;
    const double s = fma(fma(-rough, f, fma(-2.0, rough, f)), r, rough);
    const double log_m = 2 * fma(s * s * POLYNOMIAL(series, s * s), s, s);
    return erfinv_of(x, -fma((double)((int32_t)(exponent >> 32) >> 20), M_LN2, log_m));
}
#endif

void MATH_ROUTINE(erfinv)(MathLibrary library, MathBatch batch) {
    switch (library) {
    case MATH_CUDA: run_lanes(simulated_erfinv, batch); break;
    case MATH_SLEEF: /* neither SLEEF nor the C library has it */
    case MATH_ROUNDED:
    case MATH_LIBM:
    case MATH_PORTABLE:
#ifdef VALUE_FLOAT32
        run_vectors(portable_erfinvs, batch);
#else
        run_lanes(portable_erfinv, batch);
#endif
        break;
    }
}
#endif

#if BUILDING(DEFINITIONS)
#include <float.h>

/* To about 40 bits, for 0 <= a < 1. Newton's steps rise to it from 0, since erf is concave. */
static double roughly_erfinv(double a) {
    for (double y = 0;;) {
        const double shortfall = a < 0.5 ? a - erf(y) : erfc(y) - (1 - a);
        const double step = shortfall * exp(y * y) / M_2_SQRTPI;
        y += step;
        if (step <= y * 0x1p-26 + DBL_MIN) return y;
    }
}

/* MPFR lacks it. Each further step doubles the bits that are right. */
static Real exact_erfinv(const Real *x) {
    const double given = nearest_double(x[0]);
    if (given == 0) return x[0];
    if (!(fabs(given) < 1)) return real(fabs(given) == 1 ? given * HUGE_VAL : (double)NAN);
    const Real half_root_pi = quotient(square_root(pi()), whole(2));
    Real y = real(copysign(roughly_erfinv(fabs(given)), given));
    for (int step = 0; step < 3; step++) {
        const Real shortfall = sub(x[0], evaluate(mpfr_erf, y));
        const Real slope = quotient(exponential(negative(square(y))), half_root_pi);
        y = replace(y, evaluate(mpfr_set, add(y, quotient(shortfall, slope))));
    }
    return y;
}

const FunctionTraits erfinv_traits = {
    .exact = exact_erfinv,
    .rules = {{"erfinv", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_closed_on_cpu,
};

const Op op_erfinv = {
    .info = {"erfinv", "the inverse of erf", 1, .aten = "erfinv", AUTOCAST(NEVER, TO_FLOAT32),
             .rounding = TN_ROUNDS, .workload = &small_unary_workload},
    REAL_UNARY(erfinv),
};

tn_status tn_erfinv(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_erfinv, context, &out, &(UnaryArgs){.input = input});
}
#endif
