/* pow. The portable one is computed in float64, where it errs by at most 1.44 ULP. */
#pragma once

#include "functions/function.h"

#ifdef VALUE_INT64
FORMULA Value pow_formula(Evaluation *e) {
    Value base = e->x[0], exponent = e->x[1], power = 1;
    if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 ? base : 1) : 0;
    for (; exponent > 0; exponent /= 2, base = times(base, base))
        if (exponent % 2) power = times(power, base);
    return power;
}
#else
#include "functions/exp.h"
#include "functions/log.h"

#ifdef VALUE_FLOAT64
/* A number with about twice a double's digits. */
typedef struct Pair {
    double high, low;
} Pair;

/* Knuth's error-free sum, for the high parts. */
FORMULA Pair pair_sum(Pair a, Pair b) {
    const double sum = a.high + b.high, taken = sum - a.high;
    const Pair pair = {sum, (a.high - (sum - taken)) + (b.high - taken) + (a.low + b.low)};
    return pair;
}

FORMULA Pair pair_product(Pair a, Pair b) {
    const double product = a.high * b.high;
    const Pair pair = {product, fma(a.high, b.high, -product) + fma(a.high, b.low, a.low * b.high)};
    return pair;
}

/* A power multiplies the logarithm's error by up to 700, so its two leading terms are pairs. */
FORMULA Pair precise_log(double x) {
    const Exponential split = split_number(x);
    const double f = split.excess, divisor = 2 + f, quotient = f / divisor;
    const Pair s = {quotient,
                    fma(-quotient, f - (divisor - 2), fma(-quotient, divisor, f)) / divisor};
    const Pair z = pair_product(s, s), cube = pair_product(z, s),
               two_thirds = {2.0 / 3, 0x1.5555555555555p-55};
    const Pair first = {2 * s.high, 2 * s.low},
               rest = {cube.high * z.high * atanh_series(z.high, 2, LOG_TERMS + 2), 0},
               whole = {split.exponent * LN2_HIGH, split.exponent * LN2_LOW};
    return pair_sum(whole, pair_sum(first, pair_sum(pair_product(cube, two_thirds), rest)));
}

/* With C's special cases. */
FORMULA double portable_pow(double x, double y) {
    const double base = fabs(x);
    const Pair exponent = {y, 0}, product = pair_product(precise_log(base), exponent);
    const double limit = (base > 1) == (y > 0) ? VALUE_HIGHEST : 0;
    const bool is_extreme = (base == 0) | (base == VALUE_HIGHEST) | (fabs(y) == VALUE_HIGHEST);
    const double size = base == 1 ? 1 : is_extreme ? limit : exp_of_sum(product.high, product.low);
    const bool is_whole = floor(y) == y, is_odd = is_whole & (floor(y / 2) != y / 2);
    const bool is_undefined = (x != x) | (y != y) | ((x < 0) & (x > VALUE_LOWEST) & !is_whole);
    const bool is_one = (x == 1) | (y == 0);
    return is_one ? 1 : is_undefined ? (double)NAN : is_odd ? copysign(size, x) : size;
}
#else
/* No plan comes here: see is_portable_in_double below. */
FORMULA float portable_pow(float x, float y) {
    return x + y + NAN;
}
#endif

BINARY_MATH_FUNCTION(pow)

FORMULA Value pow_formula(Evaluation *e) {
    return math_pow(e, e->x[0], e->x[1]);
}
#endif

#if BUILDING(HOST_KERNELS) && !defined(VALUE_INT64)
#include "functions/support/cuda_math.h"
#include "functions/support/host_math.h"

SPECIALISED Vector sleef_pow(Vector x, Vector y) {
    Vector power = SLEEF(pow)(x, y);
    for (unsigned lanes = doubtful_overflows(power); lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        power[lane] = pow(x[lane], y[lane]);
    }
    return power;
}

/* Applies pow's rules for signs, zeros, infinities and NaN. `power` is |x|^y where x is finite and
 * not zero, and `invalid` is the NaN for a negative base with a fractional exponent. */
SPECIALISED Value gpu_pow_finish(Value x, Value y, Value power, Value invalid) {
    const bool whole = rint(y) == y;
    const bool odd = whole & (2 * rint(y / 2) != y);
    const bool extreme = (x == 0) | (fabs(x) == VALUE_HIGHEST);
    const Value limit = (x == 0) == (y < 0) ? VALUE_HIGHEST : 0;
    Value result = extreme ? limit : power;
    result = x == -1 ? 1 : result;
    result = odd ? copysign(result, x) : result;
    result = ((x < 0) & !extreme & !whole) ? invalid : result;
    result = is_nan(y) ? y + y : result;
    result = is_nan(x) ? x + x : result;
    return ((x == 1) | (y == 0)) ? 1 : result;
}

#ifdef VALUE_FLOAT32
/* log m = 2 atanh(u / 2), where u = 2 (m - 1) / (m + 1). */
SPECIALISED GpuPair gpu_precise_log2(float x) {
    static const float series[] = {0x1.5865c8p-11F, 0x1.a5cfb6p-9F, 0x1.2776e6p-6F, 0x1.ec709ep-4F};
    const GpuSplit parts = gpu_split(x, (float)M_SQRT1_2);
    const float f = parts.significand - 1;
    const float gpu_reciprocal = special_reciprocal(parts.significand + 1);
    const float u = 2 * f * gpu_reciprocal;
    const float u_low = gpu_reciprocal * fmaf(-u, f, 2 * (f - u));
    const float curve = POLYNOMIAL(series, u * u) * (u * u);

    const float high = fmaf(u, log2_e, parts.exponent);
    float low = fmaf(u, log2_e, parts.exponent - high);
    low = fmaf(u_low, log2_e, low);
    low = fmaf(u, 0x1.4abc68p-26F, low);
    low = fmaf(3 * curve, u_low, low);
    return gpu_pair_sum(high, fmaf(curve, u, low));
}

SPECIALISED float gpu_precise_exp2(GpuPair x) {
    static const float series[] = {0x1.3f971cp-13F,
                                   0x1.5f0bdap-10F,
                                   0x1.3b30acp-7F,
                                   0x1.c6af76p-5F,
                                   0x1.ebfbd8p-3F,
                                   0x1.62e43p-1F,
                                   1};
    const float whole = rintf(saturate(x.high, -152, 152));
    const float significand = POLYNOMIAL(series, x.low + (x.high - whole));
    /* 2^n may not be a float. Of these two steps only the second can round. */
    const int32_t n = (int32_t)whole;
    const float result = significand * power_of_two(n / 2) * power_of_two(n - n / 2);
    const float limit = x.high < 0 ? 0 : INFINITY;
    return fabsf(x.high) > 152 ? limit : result;
}

SPECIALISED float simulated_pow(float x, float y) {
    return gpu_pow_finish(x, y, gpu_precise_exp2(gpu_pair_scale(gpu_precise_log2(fabsf(x)), y)),
                          NAN);
}
#else
SPECIALISED GpuPair gpu_pair_cube(GpuPair a) {
    const double square = a.high * a.high, cube = square * a.high;
    const double square_low = fma(a.high, 2 * a.low, fma(a.high, a.high, -square));
    return (GpuPair){cube, fma(square_low, a.high, fma(square, a.low, fma(square, a.high, -cube)))};
}

SPECIALISED GpuPair gpu_pair_product(GpuPair a, GpuPair b) {
    const double high = a.high * b.high;
    return gpu_pair_sum(high, fma(a.low, b.high, fma(a.high, b.low, fma(a.high, b.high, -high))));
}

/* (2 atanh(u / 2) - u) / u^3, which starts at 1/12. */
SPECIALISED GpuPair cubic_coefficient(double u) {
    static const double series[] = {
        0x1.0f5ff7d2cafe2p-20, 0x1.0f5d241ad3b5ap-18, 0x1.3b20a75488a3fp-16, 0x1.745cde4faecd5p-14,
        0x1.c71c7258a578bp-12, 0x1.249249242b91p-9,   0x1.9999999999dfbp-7};
    const double square = u * u, factor = POLYNOMIAL(series, square);
    const double high = fma(square, factor, 1.0 / 12);
    return gpu_pair_sum(high, fma(square, factor, 1.0 / 12 - high) - 0x1.6a4cb00b9e7bp-59);
}

SPECIALISED GpuPair gpu_precise_log(double x) {
    const LogArgument argument = log_argument(x);
    const GpuPair u = argument.u;
    const GpuPair curve = gpu_pair_product(cubic_coefficient(u.high), gpu_pair_cube(u));
    GpuPair sum = gpu_pair_sum(u.high, curve.high);
    sum = gpu_pair_sum(sum.high, sum.low + curve.low + u.low);
    sum = add_octaves(sum, argument.exponent);
    return gpu_pair_sum(sum.high, sum.low);
}

SPECIALISED double simulated_pow(double x, double y) {
    /* A larger exponent gives the same 0 or infinity, but could overflow the product. */
    const double bounded = fabs(y) < 0x1p100 ? y : copysign(0x1p100, y);
    const GpuPair product = gpu_pair_scale(gpu_precise_log(fabs(x)), bounded);
    const GpuPair logarithm = gpu_pair_sum(product.high, product.low);
    const double power = simulated_exp(logarithm.high);
    const double corrected = power == HUGE_VAL ? power : fma(power, logarithm.low, power);
    return gpu_pow_finish(x, y, corrected, gpu_invalid);
}
#endif

void MATH_ROUTINE(pow)(MathLibrary library, MathBatch batch) {
    switch (library) {
    case MATH_SLEEF:
    case MATH_ROUNDED: run_vector_pairs(sleef_pow, batch); break;
    case MATH_LIBM: run_scalar_pairs(LIBM(pow), batch); break;
    case MATH_CUDA: run_scalar_pairs(simulated_pow, batch); break;
    case MATH_PORTABLE: run_scalar_pairs(portable_pow, batch); break;
    }
}
#endif

#if BUILDING(DEFINITIONS)
static Real exact_pow(const Real *x) {
    return power(x[0], x[1]);
}

/* A tail's scalar code computes in double, from the exponent as it was given. */
static void power_of_floats(Replay r, Elements y, Elements base, Elements given) {
    const Elements exponent = rounded(r, TN_FLOAT32, given);
    for (Segment s = {0}; next_segment(&s, pointwise_plan(r)->tails, element_count(&y));)
        map_into(within(s.is_tail ? in_dtype(r, TN_FLOAT64) : r, s, 1), y, FUNCTION_pow,
                 INPUTS(base, s.is_tail ? given : exponent));
}

/* pow_tensor_scalar_kernel, in ATen's cpu/PowKernel.cpp and cuda/PowKernel.cu, multiplies and
 * divides for a few exponents. */
static void replay_pow(Replay r, Elements y, const Elements *x) {
    const Elements base = x[0], exponent = x[1];
    const Replay narrow = in_dtype(r, y.dtype);
    const bool has_shortcuts =
        !exponent.data && (pointwise_plan(r)->variant == POINTWISE_GPU || y.dtype != TN_FLOAT16);
    const double constant = has_shortcuts ? exponent.constant : (double)NAN;
    if (constant == 3)
        map_into(r, y, FUNCTION_mul, INPUTS(multiplied(narrow, base, base), base));
    else if (constant == -1 || constant == -2)
        map_into(r, y, FUNCTION_div,
                 INPUTS(number(1), constant == -1 ? base : multiplied(narrow, base, base)));
    else if (!exponent.data && y.dtype == TN_FLOAT32)
        power_of_floats(r, y, base, exponent);
    else
        map_with_tails(r, y, FUNCTION_pow,
                       INPUTS(base, exponent.data ? exponent : rounded(r, y.dtype, exponent)));
}

const FunctionTraits pow_traits = {
    .exact = exact_pow,
    .is_portable_in_double = true,
    .rules = {{"pow", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH}},
    .cpu_scalars = CPU_SCALARS_SECOND_NUMBER,
    .plan = plan_sleef_on_cpu,
    .replay = replay_pow,
};

static const Param pow_params[] = {
    PARAM(BinaryArgs, input, OPERAND, REQUIRED),
    {{"exponent", TN_PARAM_OPERAND, REQUIRED, NULL}, offsetof(BinaryArgs, other)},
};

static tn_status define_pow(Call *call, const void *arguments) {
    const BinaryArgs *args = arguments;
    Elementwise work = {FUNCTION_pow, .inputs = TENSOR_LIST(args->input, args->other)};
    TRY(promote_inputs(&work));
    if (!args->other->view.is_number) return run_elementwise(call, &work);

    const double exponent = read_scalar(&args->other->view).real;
    if (exponent < 0 && !is_floating(work.dtype))
        return FAIL(TN_ERROR_ARGUMENT, "integers have no negative powers");
    if (exponent == 2)
        return run_elementwise(call,
                               &(Elementwise){FUNCTION_mul, TENSOR_LIST(args->input, args->input),
                                              .dtype = work.dtype});
    if (fabs(exponent) == 0.5) {
        const Function root = exponent > 0 ? FUNCTION_sqrt : FUNCTION_rsqrt;
        return run_elementwise(call,
                               &(Elementwise){root, TENSOR_LIST(args->input), .dtype = work.dtype});
    }
    return run_elementwise(call, &work);
}

static const tn_workload_info pow_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", POSITIVE), SIZED("exponent", "*", NORMAL))};

const Op op_pow = {
    .info = {"pow", "input to the power of exponent", 1, .aten = "pow", AUTOCAST(NEVER, TO_FLOAT32),
             .rounding = TN_ROUNDS, .is_exact_on_integers = true, .workload = &pow_workload},
    .define = define_pow,
    PARAMS(pow_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_elementwise,
};

tn_status tn_pow(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                 const tn_tensor *exponent) {
    return dispatch(&op_pow, context, &out, &(BinaryArgs){.input = input, .other = exponent});
}
#endif
