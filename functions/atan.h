/* atan and atan2. The portable ones err by at most 1.19 and 1.84 ULP in float32, and 1.93 and 1.59
 * in float64. */
#pragma once

#include "functions/function.h"
#include "functions/support/float_bits.h"

#define FLOAT_ATAN_SERIES                                                                          \
    0x1.66e216p-9F, -0x1.00ee9p-6F, 0x1.59b564p-5F, -0x1.325a2p-4F, 0x1.b3d4d8p-4F,                \
        -0x1.22f962p-3F, 0x1.9979cp-3F, -0x1.5554fap-2F

/* For |x| <= 1. */
FORMULA Value atan_near_zero(Value x) {
#ifdef VALUE_FLOAT32
    static const Value series[] = {FLOAT_ATAN_SERIES};
#else
    static const Value series[] = {
        -0x1.53e1d2a25ff7ep-16, 0x1.d3b63dbb65b49p-13, -0x1.312788dde082ep-10, 0x1.f9690c8249315p-9,
        -0x1.2cf5aabc7cf0dp-7,  0x1.162b0b2a3bfdep-6,  -0x1.a7256feb6fc6bp-6,  0x1.171560ce4a489p-5,
        -0x1.4f44d841450e4p-5,  0x1.7ee3d3f36bb95p-5,  -0x1.ad32ae04a9fd1p-5,  0x1.e17813d66954fp-5,
        -0x1.11089ca9a5bcdp-4,  0x1.3b12b2db51738p-4,  -0x1.745d022f8dc5cp-4,  0x1.c71c709dfe927p-4,
        -0x1.2492491fa1744p-3,  0x1.99999999840d2p-3,  -0x1.555555555544cp-2};
#endif
    return fma(x * x * POLYNOMIAL(series, x * x), x, x);
}

FORMULA Value portable_atan(Value x) {
    const Value a = fabs(x), inverse = 1 / a, angle = atan_near_zero(a > 1 ? inverse : a);
    return copysign(a > 1 ? plus_quarter_turns(-angle, 1) : angle, x);
}

/* As CUDA 13.0's libdevice computes it, which needs no approximate instruction for this. */
FORMULA Value portable_atan2(Value y, Value x) {
    const Value rise = fabs(y), run = fabs(x), side = copysign((Value)1, x);
    const bool is_steep = rise > run;
    const Value larger = is_steep ? rise : run;
    const Value from_axis =
        atan_near_zero((is_steep ? run : rise) / larger) * (is_steep ? -side : side);
    const Value axis = is_steep ? 1 : 1 - side; /* in quarter turns */
#ifdef VALUE_FLOAT32
    const Value angle = plus_quarter_turns(from_axis, axis);
#else
    const Value angle = from_axis + axis * M_PI_2;
#endif
    /* These include the quotients 0 / 0 and infinity / infinity. */
    const Value diagonal = side < 0 ? (Value)(3 * M_PI_4) : (Value)M_PI_4;
    const Value tied = larger == 0 ? axis * (Value)M_PI_2 : diagonal;
    return copysign(rise == run ? tied : angle, y);
}

MATH_FUNCTION(atan)
BINARY_MATH_FUNCTION(atan2)

FORMULA Value atan_formula(Evaluation *e) {
    return math_atan(e, e->x[0]);
}

FORMULA Value atan2_formula(Evaluation *e) {
    return math_atan2(e, e->x[0], e->x[1]);
}

#if BUILDING(HOST_KERNELS)
#include "functions/support/cuda_math.h"
#include "functions/support/host_math.h"

/* In both, the reciprocal of a large number is too small to matter. */
#ifdef VALUE_FLOAT32
SPECIALISED float simulated_atan(float x) {
    static const float series[] = {0x1.412154p-9F,  -0x1.d7c29ep-7F, 0x1.4672fcp-5F,
                                   -0x1.2914f4p-4F, 0x1.aed642p-4F,  -0x1.223d1p-3F,
                                   0x1.995ecp-3F,   -0x1.55544ep-2F};
    const float a = fabsf(x), inverse = special_reciprocal(saturate(a, 1, 0x1p60F));
    const float t = a > 1 ? inverse : a, angle = fmaf(t * t * POLYNOMIAL(series, t * t), t, t);
    return copysignf(a > 1 ? plus_quarter_turns(-angle, 1) : angle, x);
}
#else
SPECIALISED double simulated_atan(double x) {
    const double a = fabs(x), inverse = gpu_reciprocal(a < 0x1p60 ? a : 0x1p60);
    const double angle = atan_near_zero(a > 1 ? inverse : a);
    return copysign(a > 1 ? M_PI_2 - angle : angle, x);
}
#endif

SPECIALISED Vector sleef_atan(Vector x) {
    return SLEEF(atan)(x);
}

#if defined(VALUE_FLOAT32) && VECTOR_FUSES
#include "backends/cpu/simd/exp.h"

/* portable_atan, with its bits. */
SPECIALISED void atan_in_step(int count, Vector *x) {
    static const Value series[] = {FLOAT_ATAN_SERIES};
    Vector t[IN_STEP], squares[IN_STEP], sums[IN_STEP];
    for (int v = 0; v < count; v++) {
        const Vector a = (Vector)((Mask)x[v] & INT32_MAX);
        t[v] = vector_min_second_if_nan(1 / a, a);
        squares[v] = t[v] * t[v];
    }
    evaluate_polynomial(count, sums, squares, series, COUNT_OF(series), 1);
    for (int v = 0; v < count; v++) {
        const Vector angle = vector_multiply_add(squares[v] * sums[v], t[v], t[v]);
        const Vector complement = vector_multiply_add(vector_broadcast(0x1.ddcb02p-1F),
                                                      vector_broadcast(0x1.aee9d6p0F), -angle);
        const Mask is_steep = (Vector)((Mask)x[v] & INT32_MAX) > 1;
        x[v] =
            (Vector)((Mask)vector_select(is_steep, complement, angle) | ((Mask)x[v] & INT32_MIN));
    }
}
#endif

void MATH_ROUTINE(atan)(MathLibrary library, MathBatch batch) {
#if defined(VALUE_FLOAT32) && VECTOR_FUSES
    if (batch.is_native) batch = run_interleaved(atan_in_step, VECTOR_REGISTERS / 8, batch);
#endif
    run_version(library, batch,
                (MathVersions){sleef_atan, LIBM(atan), portable_atan, simulated_atan});
}

SPECIALISED Vector sleef_atan2(Vector y, Vector x) {
    return SLEEF(atan2)(y, x);
}

void MATH_ROUTINE(atan2)(MathLibrary library, MathBatch batch) {
    switch (batch.is_native ? MATH_PORTABLE : library) {
    case MATH_SLEEF:
    case MATH_ROUNDED: run_vector_pairs(sleef_atan2, batch); break;
    case MATH_LIBM: run_scalar_pairs(LIBM(atan2), batch); break;
    case MATH_CUDA:
    case MATH_PORTABLE: run_scalar_pairs(portable_atan2, batch); break;
    }
}
#endif

#if BUILDING(DEFINITIONS)
static Real exact_atan(const Real *x) {
    return evaluate(mpfr_atan, x[0]);
}

const FunctionTraits atan_traits = {
    .exact = exact_atan,
    .rules = {{"atan", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_closed_on_cpu,
};

const Op op_atan = {
    .info = {"atan", "the inverse tangent", 1, .aten = "atan", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &unary_workload},
    REAL_UNARY(atan),
};

tn_status tn_atan(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_atan, context, &out, &(UnaryArgs){.input = input});
}

static Real exact_atan2(const Real *x) {
    return evaluate_binary(mpfr_atan2, x[0], x[1]);
}

/* Unlike mul, ATen's atan2_kernel_cuda rounds a scalar operand to the dtype of the result. */
static void replay_atan2(Replay r, Elements y, const Elements *x) {
    map_with_tails(r, y, FUNCTION_atan2,
                   INPUTS(x[0].data ? x[0] : rounded(r, y.dtype, x[0]),
                          x[1].data ? x[1] : rounded(r, y.dtype, x[1])));
}

const FunctionTraits atan2_traits = {
    .exact = exact_atan2,
    .rules = {{"atan2", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_NONE,
    .plan = plan_sleef_on_cpu,
    .replay = replay_atan2,
};

static tn_status define_atan2(Call *call, const void *arguments) {
    const BinaryArgs *args = arguments;
    Elementwise work = {FUNCTION_atan2, .inputs = TENSOR_LIST(args->input, args->other)};
    TRY(promote_inputs(&work));
    if (!is_floating(work.dtype)) work.dtype = TN_FLOAT32;
    return run_elementwise(call, &work);
}

const Op op_atan2 = {
    .info = {"atan2", "the angle of the point (other, input)", 1, .aten = "atan2",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &binary_workload},
    .define = define_atan2,
    PARAMS(binary_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_atan2(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                   const tn_tensor *other) {
    return dispatch(&op_atan2, context, &out, &(BinaryArgs){.input = input, .other = other});
}
#endif
