/* The functions of transcendental.h, against the C library's long doubles. */
#include "tests/harness.h"

typedef tn_status Unary(const tn_context *, tn_tensor **, const tn_tensor *);

/* By bisection. Near 1, erfc keeps the digits that erf loses. */
static long double true_erfinv(long double x) {
    const long double a = fabsl(x);
    if (!(a < 1)) return a == 1 ? x * HUGE_VALL : (long double)NAN;
    long double low = 0, high = 8 * a;
    for (int step = 0; step < 64; step++) {
        const long double middle = (low + high) / 2;
        const bool is_short = a < 0.5L ? erfl(middle) < a : erfcl(middle) > 1 - a;
        *(is_short ? &low : &high) = middle;
    }
    return copysignl(low, x);
}

/* The bounds are those that CUDA documents for float or double, whichever is larger. */
static const struct {
    const char *name;
    Unary *op;
    long double (*truth)(long double);
    double ulps, low, high;
} functions[] = {
    {"expm1", tn_expm1, expm1l, 1, -20, 20}, {"exp2", tn_exp2, exp2l, 2, -160, 130},
    {"log1p", tn_log1p, log1pl, 1, -1, 2},   {"log2", tn_log2, log2l, 1, 0, 4},
    {"log10", tn_log10, log10l, 2, 0, 4},    {"tan", tn_tan, tanl, 4, -9, 9},
    {"asin", tn_asin, asinl, 2, -1, 1},      {"acos", tn_acos, acosl, 2, -1, 1},
    {"atan", tn_atan, atanl, 2, -4, 4},      {"sinh", tn_sinh, sinhl, 3, -4, 4},
    {"cosh", tn_cosh, coshl, 2, -90, 90},    {"asinh", tn_asinh, asinhl, 3, -4, 4},
    {"acosh", tn_acosh, acoshl, 4, 1, 3},    {"atanh", tn_atanh, atanhl, 3, -1, 1},
    {"erfc", tn_erfc, erfcl, 5, -3, 11},     {"erfinv", tn_erfinv, true_erfinv, 5, -1, 1},
};

static double error_of(double ulps, tn_dtype dtype) {
    return ulps * tn_dtype_describe(tn_dtype_describe(dtype)->opmath)->epsilon;
}

static void check_function(int row, const tn_tensor *x) {
    const int64_t count = tn_tensor_numel(x);
    tn_tensor *y = guarded(tn_tensor_shape(x), tn_tensor_dtype(x), DENSE);
    OK(functions[row].op(context, &y, x));
    const double *arguments = values_of(x), *results = values_of(y);
    const double least = tn_dtype_describe(tn_tensor_dtype(x))->smallest_normal;
    Truth *truths = zeroed(count, sizeof *truths);
    for (int64_t i = 0; i < count; i++) {
        const long double truth = functions[row].truth(arguments[i]);
        truths[i] = (Truth){truth, fmaxl(fabsl(truth), least)};
        if (truth == 0 || isinf(truth))
            ck_assert_msg(results[i] == truth && !signbit(results[i]) == !signbit(truth),
                          "%s(%g) is %g", functions[row].name, arguments[i], results[i]);
    }
    check_truths(y, truths, error_of(functions[row].ulps, tn_tensor_dtype(x)), functions[row].name);
}

START_TEST(functions_keep_their_bounds) {
    const int row = _i / FLOAT_DTYPES;
    check_function(row, random_tensor(TN_INTS(7, 43), dtypes[_i % FLOAT_DTYPES], GAPPED,
                                      functions[row].low, functions[row].high));
}
END_TEST

/* Also the edges of domains and of overflow, and both sides of 1 at every distance. */
START_TEST(functions_hold_at_every_magnitude) {
    const tn_dtype dtype = _i % 2 ? TN_FLOAT32 : TN_FLOAT64;
    const tn_dtype_info *format = tn_dtype_describe(dtype);
    const double overflow = log(format->highest);
    const double edges[] = {0,
                            1,
                            2,
                            INFINITY,
                            NAN,
                            format->highest,
                            overflow - 0.01,
                            overflow + 0.69,
                            format->smallest_normal / 8};
    enum { STEPS = 53, COUNT = COUNT_OF(edges) + 3 * STEPS };
    double values[2 * COUNT];
    memcpy(values, edges, sizeof edges);
    for (int i = 0, at = COUNT_OF(edges); i < STEPS; i++) {
        values[at++] = exp(overflow * (2.0 * i / STEPS - 1));
        values[at++] = 1 - ldexp(0.7, -i);
        values[at++] = 1 + ldexp(0.7, -i);
    }
    for (int i = 0; i < COUNT; i++)
        values[COUNT + i] = -values[i];
    check_function(_i / 2, tensor_of(TN_INTS(COUNT_OF(values)), dtype, values));
}
END_TEST

START_TEST(atan2_knows_every_quadrant_and_axis) {
    const double places[] = {-INFINITY, -700, -1.5, -0.01, -0.0, 0, 0.3, 1.5, 9, INFINITY, NAN};
    enum { COUNT = COUNT_OF(places) };
    const tn_tensor *y = tensor_of(TN_INTS(COUNT, 1), dtypes[_i], places),
                    *x = tensor_of(TN_INTS(COUNT), dtypes[_i], places);
    tn_tensor **angles = slot();
    OK(tn_atan2(context, angles, y, x));
    const double *held = values_of(x), *results = values_of(*angles);
    Truth truths[COUNT * COUNT];
    for (int i = 0; i < COUNT_OF(truths); i++) {
        const long double truth = atan2l(held[i / COUNT], held[i % COUNT]);
        truths[i] = (Truth){truth, fabsl(truth)};
        ck_assert(isnan(truth) || !signbit(results[i]) == !signbit(truth));
    }
    check_truths(*angles, truths, error_of(3, dtypes[_i]), "atan2");
}
END_TEST

START_TEST(integers_give_float32) {
    tn_tensor **y = slot();
    OK(tn_exp2(context, y, VECTOR(TN_INT32, -140, -1, 0, 127, 128)));
    HOLDS(*y, 0x1p-140, 0.5, 1, 0x1p127, INFINITY);
    ck_assert_int_eq(tn_tensor_dtype(*y), TN_FLOAT32);
    OK(tn_log2(context, y, VECTOR(TN_INT64, -1, 0, 1, 8, 0x1p40)));
    HOLDS(*y, NAN, -INFINITY, 0, 3, 40);
    OK(tn_atan2(context, y, VECTOR(TN_BOOL, 0), VECTOR(TN_INT8, 1, 2, 3, 4, 5)));
    HOLDS(*y, 0, 0, 0, 0, 0);
    FAILS(tn_atan2(context, slot(), *y, VECTOR(TN_FLOAT32, 1, 2)), TN_ERROR_SHAPE, "broadcast");
}
END_TEST

void add_transcendental_tests(TCase *tests) {
    tcase_add_loop_test(tests, functions_keep_their_bounds, 0, COUNT_OF(functions) * FLOAT_DTYPES);
    tcase_add_loop_test(tests, functions_hold_at_every_magnitude, 0, 2 * COUNT_OF(functions));
    tcase_add_loop_test(tests, atan2_knows_every_quadrant_and_axis, 0, FLOAT_DTYPES);
    tcase_add_test(tests, integers_give_float32);
}
