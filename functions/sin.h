/* sin and cos, as CUDA 13.0's libdevice computes them. It needs no approximate instruction for
 * these, so one version serves both the simulator and the portable profile. It errs by at most
 * 1.52 ULP in float32, and 1.50 in float64. */
#pragma once

#include "functions/function.h"
#include "functions/support/float_bits.h"

/* The angle is `rest` plus so many quarter turns, of which only the lowest two bits matter. */
typedef struct Angle {
    Value rest;
    Bits quarters;
} Angle;

#ifdef VALUE_FLOAT32
#define LARGE_ANGLE 105615.0F
#else
#define LARGE_ANGLE 0x1p31
#endif

/* Cody and Waite's reduction, with pi / 2 in three parts. It serves below LARGE_ANGLE. */
FORMULA Angle reduce_small_angle(Value x) {
#ifdef VALUE_FLOAT32
    const Value quarter[] = {0x1.921fb4p0F, 0x1.4442dp-24F, 0x1.84698ap-48F};
#else
    const Value quarter[] = {0x1.921fb54442d18p0, 0x1.1a62633145cp-54, 0x1.b839a252049cp-104};
#endif
    const Value shifted = x * (Value)M_2_PI + ROUNDER, n = shifted - ROUNDER;
    const Angle angle = {fma(-n, quarter[2], fma(-n, quarter[1], fma(-n, quarter[0], x))),
                         bits_of(shifted)};
    return angle;
}

__extension__ typedef unsigned __int128 Wide;

/* Payne and Hanek's reduction: |x| * 2 / pi modulo 4, in fixed point with two whole bits. Only the
 * four words of 2 / pi that meet x's exponent matter. */
FORMULA Wide quarter_turns_in(Value x) {
    static const uint64_t two_over_pi[] = {0,
                                           0xa2f9836e4e441529,
                                           0xfc2757d1f534ddc0,
                                           0xdb6295993c439041,
                                           0xfe5163abdebbc561,
                                           0xb7246e3a424dd2e0,
                                           0x06492eea09d1921c,
                                           0xfe1deb1cb129a73e,
                                           0xe88235f52ebb4484,
                                           0xe99c7026b45f7e41,
                                           0x3991d639835339f4,
                                           0x9c845f8bbdf9283b,
                                           0x1ff897ffde05980f,
                                           0xef2f118b5a0a6d1f,
                                           0x6d367ecf27cb09b7,
                                           0x4f463f669e5fea2d,
                                           0x7527bac7ebe5f17b,
                                           0x3d0739f78a5292ea,
                                           0x6bfb5fb11f8d5d08};
    const int exponent = (int)(bits_of(fabs(x)) >> FRACTION_BITS) - EXPONENT_BIAS - 1;
    const uint64_t significand = (uint64_t)bits_of(x) << (63 - FRACTION_BITS) | UINT64_C(1) << 63;
    uint64_t product[4];
    Wide sum = 0;
    for (int i = 0; i < 4; i++) {
        sum = (sum >> 64) + (Wide)significand * two_over_pi[exponent / 64 + 3 - i];
        product[i] = (uint64_t)sum;
    }
    const int shift = exponent % 64;
    return ((Wide)product[3] << 64 | product[2]) << shift | (Wide)product[1] >> (64 - shift);
}

/* The radians in the magnitude of a signed fixed-point fraction of a quarter turn. */
FORMULA Value radians_in(Wide fraction, bool is_negative) {
#ifdef VALUE_FLOAT32
    const uint64_t bits = (uint64_t)(fraction >> 64), size = is_negative ? ~bits : bits;
    return (float)((double)size * 0x1.921fb54442d19p-64); /* audit: deliberate */
#else
    Wide size = is_negative ? -fraction : fraction;
    int shift = 0;
    for (; shift < 64 && !(size >> 127); shift++)
        size <<= 1;
    size = (size >> 64) * 0xc90fdaa22168c235; /* pi / 4 */
    const int short_by = !(size >> 127);
    const uint64_t significand = ((((uint64_t)(size << short_by >> 64) + 1) >> 10) + 1) >> 1;
    return (double)significand * two_to_the(-FRACTION_BITS - shift - short_by);
#endif
}

RARELY_CALLED Angle reduce_large_angle(Value x) {
    /* A float keeps 64 of the bits. */
    const Wide kept = sizeof(Value) == sizeof(float) ? ~(Wide)UINT64_MAX : ~(Wide)0;
    const Wide turns = quarter_turns_in(x) & kept, fraction = turns << 2;
    const bool rounds_up = fraction >> 127;
    const Value size = radians_in(fraction, rounds_up);
    const Bits quarters = (Bits)(turns >> 126) + rounds_up;
    const Angle angle = {(x < 0) != rounds_up ? -size : size, x < 0 ? 0 - quarters : quarters};
    return angle;
}

/* The sine of the angle, moved on by `quarters` more quarter turns. */
FORMULA Value sine_of(Angle angle, Bits quarters) {
    const Value x = angle.rest, square = x * x;
#ifdef VALUE_FLOAT32
    const Value sines[] = {0, -0x1.9a82a6p-13F, 0x1.110bc8p-7F, -0x1.55555p-3F};
    const Value cosines[] = {0x1.9758p-16F, -0x1.6c0fdap-10F, 0x1.555576p-5F, -0x1.fffffep-2F};
    const Value odd_factor = fma(square, x, (Value)0);
#else
    const Value sines[] = {0x1.5db65f9785ebap-33,
                           -0x1.ae5f12cb0d246p-26,
                           0x1.71de369ace392p-19,
                           -0x1.a01a019db62a1p-13,
                           0x1.1111111110818p-7,
                           -0x1.5555555555554p-3,
                           0};
    const Value cosines[] = {-0x1.8ff8320fd8164p-37,
                             0x1.1eea7c1ef8528p-29,
                             -0x1.27e4f8e06e6d9p-22,
                             0x1.a01a019ddbce9p-16,
                             -0x1.6c16c16c15d47p-10,
                             0x1.5555555555551p-5,
                             -0x1p-1};
    const Value odd_factor = x;
#endif
    const Bits quadrant = angle.quarters + quarters;
    const bool is_cosine = quadrant & 1;
    Value series = is_cosine ? cosines[0] : sines[0];
    UNROLLED
    for (int k = 1; k < COUNT_OF(sines); k++)
        series = fma(series, square, is_cosine ? cosines[k] : sines[k]);
    const Value y = fma(series, is_cosine ? square : odd_factor, is_cosine ? 1 : x);
    return quadrant & 2 ? 0 - y : y;
}

FORMULA bool is_large_angle(Value x) {
    const Value size = fabs(x);
    return (size >= LARGE_ANGLE) & (size < VALUE_HIGHEST);
}

/* A batch with no large angle needs no branch, and so its loop vectorises. */
FORMULA bool has_large_angle(MathBatch batch) {
    int large = 0;
    for (int64_t i = 0; i < batch.count; i++)
        large |= is_large_angle(batch.x[i]);
    return large;
}

FORMULA Angle reduce_angle(Value x) {
    return is_large_angle(x) ? reduce_large_angle(x) : reduce_small_angle(x);
}

FORMULA Value portable_sin(Value x) {
    return sine_of(reduce_angle(x), 0);
}

FORMULA Value portable_cos(Value x) {
    return sine_of(reduce_angle(x), 1);
}

MATH_FUNCTION(sin)
MATH_FUNCTION(cos)

#if FUNCTION_PART == HOST_KERNELS
/* The native sines of floats, moved on by 0 or 1 quarter turns. They are computed in double, so the
 * float64 build has them. One reduction and one polynomial then err by at most 0.61 ULP. */
#define sines_of_floats JOIN(JOIN(sines_of_floats, ISA_NAME), float64)
void sines_of_floats(float *results, const float *x, int64_t count, bool streams, int quarters);
#endif

#if FUNCTION_PART == HOST_KERNELS && defined(VALUE_FLOAT32)
static inline void run_native_sin(MathLibrary library, MathBatch batch) {
    (void)library;
    sines_of_floats(batch.results, batch.x, batch.count, batch.streams, 0);
}

static inline void run_native_cos(MathLibrary library, MathBatch batch) {
    (void)library;
    sines_of_floats(batch.results, batch.x, batch.count, batch.streams, 1);
}
#endif

FORMULA Value sin_formula(Evaluation *e) {
#if FUNCTION_PART == HOST_KERNELS && defined(VALUE_FLOAT32)
    if (e->is_native) return whole_routine(e, run_native_sin);
#endif
    return math_sin(e, e->x[0]);
}

FORMULA Value cos_formula(Evaluation *e) {
#if FUNCTION_PART == HOST_KERNELS && defined(VALUE_FLOAT32)
    if (e->is_native) return whole_routine(e, run_native_cos);
#endif
    return math_cos(e, e->x[0]);
}

#if BUILDING(HOST_KERNELS)
#include "functions/support/host_math.h"

static void run_sine(MathBatch batch, Bits quarters) {
    if (has_large_angle(batch)) {
        for (int64_t i = 0; i < batch.count; i++)
            batch.results[i] = sine_of(reduce_angle(batch.x[i]), quarters);
        return;
    }
#pragma omp simd
    for (int64_t i = 0; i < batch.count; i++)
        batch.results[i] = sine_of(reduce_small_angle(batch.x[i]), quarters);
}

#ifdef VALUE_FLOAT64
#include "backends/cpu/simd/exp.h"

/* For `count` vectors of angles that are not large. */
SPECIALISED void sines_in_step(int count, Vector *x, int quarters) {
    static const double series[] = {0x1.5dab9525228p-19, -0x1.9f6ec47c541bp-13,
                                    0x1.110ecd3892f7cp-7, -0x1.55554ba425ea1p-3, 1};
    const Vector short_pi = vector_broadcast(0x1.921fb544p1),
                 pi_rest = vector_broadcast(0x1.0b4611a626331p-33),
                 lead = vector_broadcast(0.5 * quarters);
    Vector squares[IN_STEP], ratios[IN_STEP];
    for (int v = 0; v < count; v++) {
        const Vector inverse = vector_broadcast(M_1_PI), rounder = vector_broadcast(ROUNDER);
        const Vector shifted = quarters ? vector_multiply_add(x[v], inverse, lead) + rounder
                                        : vector_multiply_add(x[v], inverse, rounder);
        const Vector halves = shifted - ROUNDER - lead;
        const Vector rest =
            vector_multiply_add(-halves, pi_rest, vector_multiply_add(-halves, short_pi, x[v]));
        squares[v] = rest * rest;
        x[v] = (Vector)((VectorBits)rest ^ (VectorBits)shifted << 63);
    }
    evaluate_polynomial(count, ratios, squares, series, COUNT_OF(series), 1);
    for (int v = 0; v < count; v++)
        x[v] *= ratios[v];
}

/* Below this, a multiple of short_pi is exact. */
#define LARGE_FLOAT_ANGLE 0x1p20F

/* Whether any of `count` floats, which fill whole vectors, is large or NaN. */
SPECIALISED bool has_large_float(const float *x, int64_t count) {
    const uint64_t both = 0x100000001, signs = both << 31;
    VectorBits carries = {0};
    for (int64_t i = 0; i < count; i += 2 * (int64_t)VECTOR_LANES)
        carries |= ((VectorBits) * (const FloatVector *)(x + i) & ~signs) +
                   (signs - both * bits_of_float(LARGE_FLOAT_ANGLE));
    return mask_bits((Mask)(carries | carries << 32) < 0);
}

/* Any angles, a vector at a time. */
SPECIALISED void take_any_sines(float *results, const float *x, int64_t count, int quarters) {
    for (int64_t i = 0; i < count; i += VECTOR_LANES) {
        Vector y = vector_read(TN_FLOAT32, x, i, count - i);
        sines_in_step(1, &y, quarters);
        for (int64_t lane = 0; lane < min_i64(VECTOR_LANES, count - i); lane++)
            if (fabsf(x[i + lane]) >= LARGE_FLOAT_ANGLE)
                y[lane] = (quarters ? cos : sin)((double)x[i + lane]);
        vector_write(TN_FLOAT32, results, i, count - i, y);
    }
}

SPECIALISED void take_sines(float *results, const float *x, int64_t count, bool streams,
                            int quarters) {
    enum { WIDTH = VECTOR_REGISTERS / 4, STEP = WIDTH * VECTOR_LANES };
    for (; count > 0; count -= STEP, x += STEP, results += STEP) {
        if (count < STEP || has_large_float(x, STEP)) {
            take_any_sines(results, x, min_i64(count, STEP), quarters);
            continue;
        }
        for (int64_t line = 0; line < STEP; line += line_length(TN_FLOAT32)) {
            __builtin_prefetch((const char *)(x + line) + PREFETCH_BYTES);
            if (!streams) __builtin_prefetch((char *)(results + line) + PREFETCH_BYTES / 2, 1);
        }
        Vector angles[WIDTH];
        for (int64_t v = 0; v < WIDTH; v++)
            angles[v] = vector_read(TN_FLOAT32, x, v * VECTOR_LANES, VECTOR_LANES);
        sines_in_step(WIDTH, angles, quarters);
        for (int64_t v = 0; v < WIDTH; v++)
            vector_send(TN_FLOAT32, results, v * VECTOR_LANES, streams, angles[v]);
    }
}

void sines_of_floats(float *results, const float *x, int64_t count, bool streams, int quarters) {
    if (quarters)
        take_sines(results, x, count, streams, 1);
    else
        take_sines(results, x, count, streams, 0);
}
#endif

SPECIALISED Vector sleef_sin(Vector x) {
    return SLEEF(sin)(x);
}

void MATH_ROUTINE(sin)(MathLibrary library, MathBatch batch) {
    switch (library) {
    case MATH_SLEEF:
    case MATH_ROUNDED: run_vectors(sleef_sin, batch); break;
    case MATH_LIBM: run_scalars(LIBM(sin), batch); break;
    case MATH_CUDA:
    case MATH_PORTABLE: run_sine(batch, 0); break;
    }
}

SPECIALISED Vector sleef_cos(Vector x) {
    return SLEEF(cos)(x);
}

void MATH_ROUTINE(cos)(MathLibrary library, MathBatch batch) {
    switch (library) {
    case MATH_SLEEF:
    case MATH_ROUNDED: run_vectors(sleef_cos, batch); break;
    case MATH_LIBM: run_scalars(LIBM(cos), batch); break;
    case MATH_CUDA:
    case MATH_PORTABLE: run_sine(batch, 1); break;
    }
}
#endif

#if BUILDING(DEFINITIONS)
static Real exact_sin(const Real *x) {
    return evaluate(mpfr_sin, x[0]);
}

const FunctionTraits sin_traits = {
    .exact = exact_sin,
    .rules = {{"sin", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_closed_on_cpu,
};

const Op op_sin = {
    .info = {"sin", "the sine", 1, .aten = "sin", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &unary_workload},
    .define = define_real_unary,
    PARAMS(unary_params),
    .function = FUNCTION_sin,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_sin(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_sin, context, &out, &(UnaryArgs){.input = input});
}

static Real exact_cos(const Real *x) {
    return evaluate(mpfr_cos, x[0]);
}

const FunctionTraits cos_traits = {
    .exact = exact_cos,
    .rules = {{"cos", TN_APPROXIMATE, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .plan = plan_closed_on_cpu,
};

const Op op_cos = {
    .info = {"cos", "the cosine", 1, .aten = "cos", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &unary_workload},
    .define = define_real_unary,
    PARAMS(unary_params),
    .function = FUNCTION_cos,
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_cos(const tn_context *context, tn_tensor **out, const tn_tensor *input) {
    return dispatch(&op_cos, context, &out, &(UnaryArgs){.input = input});
}
#endif
