/* erf. The portable one errs by at most 1.17 ULP in float32, and 1.05 in float64. */
#pragma once

#include "functions/exp.h"

#ifdef VALUE_FLOAT32
enum { ERF_TERMS = 11, ERFC_TERMS = 7, ERF_LIMIT = 4 };
#else
enum { ERF_TERMS = 18, ERFC_TERMS = 16, ERF_LIMIT = 6 };
#endif

/* Of t^k in scaled_erfc, as scripts/fit_erfc.py fits it. */
FORMULA Value erfc_coefficient(int k) {
#ifdef VALUE_FLOAT32
    const Value fit[] = {0.255395681F,   -0.427185982F,  0.241658196F,    -0.0789683089F,
                         0.00373237184F, 0.00681114011F, -0.000837975414F};
#else
    const Value fit[] = {0.2553956763105057,      -0.4271858474139585,    0.24165819424248763,
                         -0.07897858101571269,    0.0037328924016564484,  0.006997461739200575,
                         -0.0008471431229415333,  -0.0009819771114740715, 4.355265359817883e-05,
                         0.00017436477257256738,  2.7560352756678313e-05, -2.7640727821912852e-05,
                         -1.4166339069117108e-05, 1.859427387429402e-06,  4.146302183268488e-06,
                         -2.22812957637235e-07};
#endif
    return fit[k];
}

/* erfc(x) exp(x^2) for x from 1 to ERF_LIMIT. */
FORMULA Value scaled_erfc(Value x) {
    const Value t = (x - 2) / (x + 2);
    Value sum = 0;
    UNROLLED
    for (int k = ERFC_TERMS - 1; k >= 0; k--)
        sum = fma(sum, t, erfc_coefficient(k));
    return sum;
}

/* Of (-x^2)^k in erf(x) / x - 1. */
FORMULA Value erf_coefficient(int k) {
    return (Value)(k == 0 ? 0.1283791670955125739 : M_2_SQRTPI / (factorial(k) * (2 * k + 1)));
}

/* Below 1 it is Taylor's series, less the leading x. */
FORMULA Value portable_erf(Value x) {
    const Value a = within_limit(fabs(x), ERF_LIMIT), square = a * a;
    Value series = 0;
    UNROLLED
    for (int k = ERF_TERMS - 1; k >= 0; k--)
        series = fma(series, -square, erf_coefficient(k));
    const Value near = fma(a, series, a);
    const Value far = fma(-portable_exp(-square), scaled_erfc(a), (Value)1);
    return copysign(a < 1 ? near : far, x);
}

MATH_FUNCTION(erf)

FORMULA Value erf_formula(Evaluation *e) {
    return math_erf(e, e->x[0]);
}

#if BUILDING(HOST_KERNELS)
#include "functions/support/cuda_math.h"
#include "functions/support/host_math.h"

SPECIALISED void scaled_erfc_in_step(int count, Vector *y, const Vector *x) {
    Vector t[INTERLEAVED];
    for (int v = 0; v < count; v++) {
        t[v] = (x[v] - 2) / (x[v] + 2);
        y[v] = vector_broadcast(erfc_coefficient(ERFC_TERMS - 1));
    }
    UNROLLED
    for (int k = ERFC_TERMS - 2; k >= 0; k--)
        extend_series(count, y, t, erfc_coefficient(k));
}

/* portable_erf on several vectors at once, with the same bits where the processor fuses. */
SPECIALISED void portable_erf_in_step(int count, Vector *x) {
    const Mask sign = (Mask)vector_broadcast((Value)-0.0);
    Vector a[INTERLEAVED], powers[INTERLEAVED], near[INTERLEAVED], ratios[INTERLEAVED],
        rounded[INTERLEAVED];
    for (int v = 0; v < count; v++) {
        a[v] = vector_min_second_if_nan(vector_broadcast(ERF_LIMIT), (Vector)((Mask)x[v] & ~sign));
        powers[v] = -a[v] * a[v];
        near[v] = vector_broadcast(erf_coefficient(ERF_TERMS - 1));
    }
    UNROLLED
    for (int k = ERF_TERMS - 2; k >= 0; k--)
        extend_series(count, near, powers, erf_coefficient(k));
    scaled_erfc_in_step(count, ratios, a);
    split_exp_in_step(count, powers, rounded);
    for (int v = 0; v < count; v++) {
        /* It is a normal number, so its exponent can be added to. A NaN lives on in the ratio. */
        const Vector bell =
            (Vector)((VectorBits)powers[v] + ((VectorBits)rounded[v] << FRACTION_BITS));
        const Vector size =
            vector_select(a[v] < 1, vector_multiply_add(a[v], near[v], a[v]),
                          vector_multiply_add(-bell, ratios[v], vector_broadcast(1)));
        x[v] = (Vector)((Mask)size | ((Mask)x[v] & sign));
    }
}

static void run_portable_erf(MathBatch batch) {
    if (VECTOR_FUSES) batch = run_interleaved(portable_erf_in_step, INTERLEAVED, batch);
    run_scalars(portable_erf, batch);
}

#ifdef VALUE_FLOAT32
SPECIALISED float simulated_erf(float x) {
    static const float series[] = {0x1.63d2d4p-14F, -0x1.ae9a4p-11F, 0x1.55abd4p-8F,
                                   -0x1.b837cep-6F, 0x1.ce315ep-4F,  -0x1.812758p-2F,
                                   0x1.06eba6p-3F};
    /* For log2(erfc a). */
    static const float tail_series[] = {0x1.d69874p-14F, -0x1.5c00b6p-10F, 0x1.13233ep-7F,
                                        -0x1.49b334p-5F, 0x1.46aa32p-3F,   0x1.d369f2p-1F,
                                        0x1.421428p-1F};
    const float a = fabsf(x);
    const float near_zero = fmaf(POLYNOMIAL(series, x * x), x, x);
    const float tail = special_exp2(fmaf(POLYNOMIAL(tail_series, a), -a, -a));
    return a >= 0x1.00c1fcp0F ? copysignf(1 - tail, x) : near_zero;
}
#else
/* erf a = 1 - e^-t, where t is a polynomial in a. */
SPECIALISED double simulated_erf(double x) {
    static const double series[] = {
        -0x1.0679afba6f279p-48, 0x1.7088fdb46fa5fp-43,  -0x1.df9f9b976a9b2p-39,
        0x1.7f1f5590cc332p-35,  -0x1.a28a3cd2d56c4p-32, 0x1.485ee67835925p-29,
        -0x1.76db45919f583p-27, 0x1.2d698d98c8d71p-25,  -0x1.20a2c7155d5c6p-24,
        -0x1.1d29b37ca1397p-27, 0x1.2ef6cc0f67a49p-21,  -0x1.102b892333b6fp-19,
        0x1.a30375ba9a84ep-19,  0x1.aad18dedea43ep-19,  -0x1.f05355bc5b225p-16,
        0x1.0e37a3108bc8bp-14,  0x1.b292d828e5cb2p-16,  -0x1.356626ebf9bfap-11,
        0x1.bca68f73d6afcp-10,  -0x1.b6b69ebbc280bp-13, -0x1.396685912a453p-6,
        0x1.a4f4e2a1abef8p-4,   0x1.45f306dc9c8bbp-1,   0x1.06eba8214db69p-3};
    const double a = fabs(x), factor = POLYNOMIAL(series, a);
    const double t = fma(factor, a, a), t_low = fma(factor, a, a - t);
    const GpuExponential e = gpu_exponential(-t);
    const double result = fma(-(e.rest + fma(e.curve, e.rest, -t_low)), e.scale, 1 - e.scale);
    const double saturated = a >= 0x1.7afb48dc96626p2 ? 1 : result;
    /* The NaN that wins on the GPU is the scale's, which has been a float. */
    return copysign(is_nan(x) ? value_of(0x7fffffffe0000000) : saturated, x);
}
#endif

void MATH_ROUTINE(erf)(MathLibrary library, MathBatch batch) {
    switch (library) {
    case MATH_LIBM: run_scalars(LIBM(erf), batch); break;
    case MATH_CUDA: run_scalars(simulated_erf, batch); break;
    case MATH_SLEEF: /* SLEEF's own erf has other bits in 3.5 than in 3.8 */
    case MATH_ROUNDED:
    case MATH_PORTABLE: run_portable_erf(batch); break;
    }
}
#endif

#if BUILDING(DEFINITIONS)
static Real exact_erf(const Real *x) {
    return evaluate(mpfr_erf, x[0]);
}

const FunctionTraits erf_traits = {
    .exact = exact_erf,
    .rules = {{"erf", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_closed_on_cpu,
};

const Op op_erf = {
    .info = {"erf", "the error function", 1, .aten = "erf", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .noise = TN_NOISE_SATURATING, .workload = &unary_workload},
    .define = define_real_unary,
    PARAMS(unary_params),
    .function = FUNCTION_erf,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_erf(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_erf, context, &out, &(UnaryArgs){.input = input});
}
#endif
