/* Elementwise ops beyond arithmetic. */
#include "tests/harness.h"

typedef tn_status Unary(const tn_context *, tn_tensor **, const tn_tensor *);
typedef tn_status Binary(const tn_context *, tn_tensor **, const tn_tensor *, const tn_tensor *);

static tn_status gelu_exact(const tn_context *under, tn_tensor **out, const tn_tensor *x) {
    return tn_gelu(under, out, x, TN_GELU_EXACT);
}
static tn_status gelu_tanh(const tn_context *under, tn_tensor **out, const tn_tensor *x) {
    return tn_gelu(under, out, x, TN_GELU_TANH);
}

static long double true_rsqrt(long double x) {
    return 1 / sqrtl(x);
}
static long double true_sigmoid(long double x) {
    return 1 / (1 + expl(-x));
}
static long double true_neg(long double x) {
    return -x;
}
static long double true_relu(long double x) {
    return x < 0 ? 0 : x;
}
static long double true_silu(long double x) {
    return x * true_sigmoid(x);
}
static long double true_gelu(long double x) {
    return x * erfcl(-x / sqrtl(2)) / 2;
}
static long double true_gelu_tanh(long double x) {
    return x * (1 + tanhl(sqrtl(2 / M_PIl) * (x + 0.044715L * x * x * x))) / 2;
}

static const struct {
    const char *name;
    Unary *op;
    long double (*truth)(long double);
    bool error_scales_with_input; /* gelu's tail is a difference of nearly equal numbers */
} functions[] = {
    {"exp", tn_exp, expl, false},
    {"log", tn_log, logl, false},
    {"sqrt", tn_sqrt, sqrtl, false},
    {"rsqrt", tn_rsqrt, true_rsqrt, false},
    {"tanh", tn_tanh, tanhl, false},
    {"sigmoid", tn_sigmoid, true_sigmoid, false},
    {"erf", tn_erf, erfl, false},
    {"sin", tn_sin, sinl, false},
    {"cos", tn_cos, cosl, false},
    {"neg", tn_neg, true_neg, false},
    {"abs", tn_abs, fabsl, false},
    {"relu", tn_relu, true_relu, false},
    {"silu", tn_silu, true_silu, false},
    {"gelu", gelu_exact, true_gelu, true},
    {"gelu tanh", gelu_tanh, true_gelu_tanh, true},
};

/* CUDA's functions promise 2 ULPs, and a formula around one adds two roundings. */
static double function_error(tn_dtype dtype) {
    return 3 * tn_dtype_describe(tn_dtype_describe(dtype)->opmath)->epsilon;
}

START_TEST(functions_match_long_double) {
    const int f = _i / FLOAT_DTYPES;
    const tn_dtype dtype = dtypes[_i % FLOAT_DTYPES];
    const tn_ints shape = TN_INTS(37, 83);
    for (Layout layout = 0; layout < CHANNELS_LAST; layout++) {
        const tn_tensor *x = random_tensor(shape, dtype, layout, -9, 9);
        tn_tensor *y = guarded(shape, dtype, DENSE);
        OK(functions[f].op(context, &y, x));
        const double *values = values_of(x);
        Truth *truths = zeroed(count_of(shape), sizeof *truths);
        for (int64_t i = 0; i < count_of(shape); i++) {
            truths[i].value = functions[f].truth(values[i]);
            truths[i].scale =
                fabsl(functions[f].error_scales_with_input ? values[i] : truths[i].value);
        }
        check_truths(y, truths, function_error(dtype), functions[f].name);
    }
}
END_TEST

START_TEST(special_values_follow_ieee) {
    const tn_tensor *x = VECTOR(TN_FLOAT32, NAN, INFINITY, -INFINITY, 0);
    tn_tensor **y = slot();
    OK(tn_exp(context, y, x));
    HOLDS(*y, NAN, INFINITY, 0, 1);
    OK(tn_log(context, y, x));
    HOLDS(*y, NAN, INFINITY, NAN, -INFINITY);
    OK(tn_sigmoid(context, y, x));
    HOLDS(*y, NAN, 1, 0, 0.5);
    OK(tn_tanh(context, y, x));
    HOLDS(*y, NAN, 1, -1, 0);
    OK(tn_erf(context, y, x));
    HOLDS(*y, NAN, 1, -1, 0);
    OK(tn_sin(context, y, x));
    HOLDS(*y, NAN, NAN, NAN, 0);
    OK(tn_cos(context, y, x));
    HOLDS(*y, NAN, NAN, NAN, 1);
    OK(tn_relu(context, y, x));
    HOLDS(*y, NAN, INFINITY, 0, 0);
    OK(tn_clamp(context, y, x, number(-1), number(2)));
    HOLDS(*y, NAN, 2, -1, 0);
}
END_TEST

START_TEST(exp_and_pow_reach_the_largest_double) {
    const double last = 0x1.62e42fefa39efp9; /* whose exponential is finite */
    const tn_tensor *x = VECTOR(TN_FLOAT64, 709.7827112, 1, 709.782712, last, 709.7827128),
                    *base = VECTOR(TN_FLOAT64, 2, 0.5, 10, -0x1.fffffp340, 0x1.ffffffp255),
                    *exponent = VECTOR(TN_FLOAT64, 1023.9999999, -1023.999999, 308.2547155, 3, 4);
    Truth exponentials[5], powers[5];
    for (int i = 0; i < 5; i++) {
        const long double e = expl(values_of(x)[i]),
                          p = powl(values_of(base)[i], values_of(exponent)[i]);
        exponentials[i] = (Truth){e, e};
        powers[i] = (Truth){p, fabsl(p)};
    }
    tn_tensor **y = slot();
    OK(tn_exp(context, y, x));
    check_truths(*y, exponentials, function_error(TN_FLOAT64), "exp");
    OK(tn_pow(context, y, base, exponent));
    check_truths(*y, powers, function_error(TN_FLOAT64), "pow");

    y = slot();
    OK(tn_exp(context, y, VECTOR(TN_FLOAT64, nextafter(last, 710))));
    HOLDS(*y, INFINITY);
    OK(tn_pow(context, y, VECTOR(TN_FLOAT64, -2), VECTOR(TN_FLOAT64, 1025)));
    HOLDS(*y, -INFINITY);
    OK(tn_sigmoid(context, y, VECTOR(TN_FLOAT64, -709.782712)));
    ck_assert(values_of(*y)[0] > 0);
}
END_TEST

/* An angle of every magnitude, since each exponent meets other bits of pi. */
START_TEST(huge_angles_are_reduced_exactly) {
    const tn_dtype dtype = dtypes[_i];
    const int count = ilogb(tn_dtype_describe(dtype)->highest);
    double *angles = zeroed(count, sizeof *angles);
    for (int i = 0; i < count; i++)
        angles[i] = ldexp(i % 2 ? M_SQRT2 : -M_LOG2E, i);
    const tn_tensor *x = tensor_of(TN_INTS(count), dtype, angles);
    const double *values = values_of(x);
    Truth *sines = zeroed(count, sizeof *sines), *cosines = zeroed(count, sizeof *cosines);
    for (int i = 0; i < count; i++) {
        sines[i] = (Truth){sinl(values[i]), fabsl(sinl(values[i]))};
        cosines[i] = (Truth){cosl(values[i]), fabsl(cosl(values[i]))};
    }
    tn_tensor **y = slot();
    OK(tn_sin(context, y, x));
    check_truths(*y, sines, function_error(dtype), "sin");
    OK(tn_cos(context, y, x));
    check_truths(*y, cosines, function_error(dtype), "cos");
}
END_TEST

START_TEST(pow_and_addcmul_match_long_double) {
    const tn_ints shape = TN_INTS(45, 67);
    const tn_tensor *a = random_tensor(shape, dtypes[_i], DENSE, 0.25, 4),
                    *b = random_tensor(shape, dtypes[_i], DENSE, -3, 3);
    const tn_tensor *row = random_tensor(TN_INTS(67), dtypes[_i], GAPPED, -1, 1);
    const double *as = values_of(a), *bs = values_of(b), *cs = values_of(row);
    Truth *powers = zeroed(count_of(shape), sizeof(Truth)),
          *sums = zeroed(count_of(shape), sizeof(Truth));
    for (int64_t i = 0; i < count_of(shape); i++) {
        const long double term = 0.75L * bs[i] * cs[i % 67];
        powers[i] = (Truth){powl(as[i], bs[i]), powl(as[i], bs[i])};
        sums[i] = (Truth){as[i] + term, as[i] + fabsl(term)};
    }
    tn_tensor **y = slot();
    OK(tn_pow(context, y, a, b));
    check_truths(*y, powers, 4 * function_error(dtypes[_i]) / 3, "pow"); /* CUDA's powf: 4 ULPs */
    OK(tn_addcmul(context, y, a, b, row, 0.75));
    check_truths(*y, sums, function_error(dtypes[_i]) / 3, "addcmul");
}
END_TEST

START_TEST(integers_keep_their_dtype_where_they_can) {
    const tn_tensor *x = VECTOR(TN_INT8, -128, -3, 0, 4);
    tn_tensor **y = slot(), **real = slot(), **minus_one = slot();
    OK(tn_abs(context, y, x));
    HOLDS(*y, -128, 3, 0, 4);
    OK(tn_neg(context, y, x));
    HOLDS(*y, -128, 3, 0, -4);
    OK(tn_relu(context, y, x));
    HOLDS(*y, 0, 0, 0, 4);
    OK(tn_pow(context, y, VECTOR(TN_INT8, -1, -3, 0, 2), VECTOR(TN_INT8, -3, 3, 0, -1)));
    HOLDS(*y, -1, -27, 1, 0);
    OK(tn_sqrt(context, real, x));
    HOLDS(*real, NAN, NAN, 0, 2);
    OK(tn_pow(context, real, x, number(2)));
    HOLDS(*real, 16384, 9, 0, 16);
    OK(tn_number_int(minus_one, -1));
    FAILS(tn_pow(context, y, x, *minus_one), TN_ERROR_ARGUMENT, "negative powers");
    FAILS(tn_silu(context, y, x), TN_ERROR_DTYPE, "int8");
    FAILS(tn_gelu(context, real, *real, (tn_gelu_form)7), TN_ERROR_ARGUMENT, "none|tanh");
}
END_TEST

START_TEST(comparisons_and_selections_match_c) {
    static Binary *const ops[] = {tn_eq, tn_ne, tn_lt, tn_le, tn_gt, tn_ge, tn_maximum, tn_minimum};
    const tn_ints shape = TN_INTS(29, 40);
    const tn_tensor *a = random_tensor(shape, dtypes[_i], REVERSED, 0, 5),
                    *b = random_tensor(TN_INTS(40), dtypes[_i], DENSE, 0, 5);
    const tn_tensor *mask = random_tensor(shape, TN_BOOL, DENSE, 0, 1);
    tn_tensor **results[COUNT_OF(ops) + 2];
    for (int op = 0; op < COUNT_OF(results); op++)
        results[op] = slot();
    for (int op = 0; op < COUNT_OF(ops); op++)
        OK(ops[op](context, results[op], a, b));
    OK(tn_where(context, results[COUNT_OF(ops)], mask, a, b));
    OK(tn_masked_fill(context, results[COUNT_OF(ops) + 1], a, mask, number(1)));
    const double *as = values_of(a), *bs = values_of(b), *masks = values_of(mask);
    for (int op = 0; op < COUNT_OF(results); op++) {
        Truth *truths = zeroed(count_of(shape), sizeof *truths);
        for (int64_t i = 0; i < count_of(shape); i++) {
            const double x = as[i], y = bs[i % 40];
            truths[i].value = (double[]){x == y,
                                         x != y,
                                         isless(x, y),
                                         x <= y,
                                         isgreater(x, y),
                                         x >= y,
                                         fmax(x, y),
                                         fmin(x, y),
                                         masks[i] != 0 ? x : y,
                                         masks[i] != 0 ? 1 : x}[op];
        }
        ck_assert_int_eq(tn_tensor_dtype(*results[op]), op < 6 ? TN_BOOL : dtypes[_i]);
        check_truths(*results[op], truths, 0, "selection");
    }
}
END_TEST

START_TEST(numbers_compare_as_the_tensor_holds_them) {
    tn_tensor **y = slot();
    OK(tn_eq(context, y, VECTOR(dtypes[_i], 0.1, NAN), number(0.1)));
    HOLDS(*y, 1, 0);
}
END_TEST

START_TEST(bad_arguments_are_named) {
    const tn_tensor *x = VECTOR(TN_FLOAT16, 1), *mask = VECTOR(TN_BOOL, 1);
    FAILS(tn_clamp(context, slot(), x, NULL, NULL), TN_ERROR_ARGUMENT, "'min', 'max'");
    FAILS(tn_where(context, slot(), x, x, x), TN_ERROR_DTYPE,
          "'condition' is float16[1], not bool");
    FAILS(tn_masked_fill(context, slot(), x, mask, number(-1e9)), TN_ERROR_ARGUMENT,
          "beyond the range of float16");
    FAILS(tn_neg(context, slot(), mask), TN_ERROR_DTYPE, "no sign");
}
END_TEST

void add_math_tests(TCase *tests) {
    tcase_add_loop_test(tests, functions_match_long_double, 0, COUNT_OF(functions) * FLOAT_DTYPES);
    tcase_add_test(tests, special_values_follow_ieee);
    tcase_add_test(tests, exp_and_pow_reach_the_largest_double);
    tcase_add_loop_test(tests, huge_angles_are_reduced_exactly, 0, FLOAT_DTYPES);
    tcase_add_loop_test(tests, pow_and_addcmul_match_long_double, 0, FLOAT_DTYPES);
    tcase_add_test(tests, integers_keep_their_dtype_where_they_can);
    tcase_add_loop_test(tests, comparisons_and_selections_match_c, 0, ALL_DTYPES);
    tcase_add_loop_test(tests, numbers_compare_as_the_tensor_holds_them, 0, FLOAT_DTYPES);
    tcase_add_test(tests, bad_arguments_are_named);
}
