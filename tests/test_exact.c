/* The referee, on results that no accumulator of fixed width gets. */
#include "tests/harness.h"

#include <float.h>
#include <mpfr.h>

#define INF ((double)INFINITY)
#define NOT_A_NUMBER ((double)NAN)
#define SHAPED(shape, dtype, ...) tensor_of(shape, dtype, (double[]){__VA_ARGS__})

typedef tn_status Unary(const tn_context *, tn_tensor **, const tn_tensor *);

/* A floating dtype's landmarks. `tie` is what takes 1 halfway to `above_one`. */
typedef struct Format {
    tn_dtype dtype;
    double tie, above_one, tiniest, huge;
} Format;

static Format format_at(int index) {
    const tn_dtype_info *info = tn_dtype_describe(dtypes[index]);
    return (Format){dtypes[index], info->epsilon / 2, 1 + info->epsilon,
                    info->smallest_normal * info->epsilon, info->highest};
}

static double element(const tn_tensor *tensor, int64_t index) {
    return values_of(tensor)[index];
}

static bool is_minus_zero(double x) {
    return x == 0 && signbit(x);
}

static tn_tensor *mapped(Unary *function, const tn_tensor *x) {
    tn_tensor **y = slot();
    OK(function(context, y, x));
    return *y;
}

static tn_tensor *gelu_of(const tn_tensor *x, tn_gelu_form form) {
    tn_tensor **y = slot();
    OK(tn_gelu(context, y, x, form));
    return *y;
}

static tn_tensor *sum_of(const tn_tensor *x) {
    tn_tensor **y = slot();
    OK(tn_sum(context, y, x, TN_NO_INTS, false, TN_NO_DTYPE));
    return *y;
}

static tn_tensor *norm_of(const tn_tensor *x, double order) {
    tn_tensor **y = slot();
    OK(tn_vector_norm(context, y, x, order, TN_NO_INTS, false, TN_NO_DTYPE));
    return *y;
}

static tn_tensor *product_of(const tn_tensor *a, const tn_tensor *b) {
    tn_tensor **y = slot();
    OK(tn_matmul(context, y, a, b));
    return *y;
}

static tn_tensor *ones(tn_ints shape, tn_dtype dtype) {
    return random_tensor(shape, dtype, DENSE, 1, 1);
}

/* Five terms whose sum is a hair above a tie, and so rounds to `above_one`. */
static tn_tensor *trap(tn_ints shape, Format f) {
    return SHAPED(shape, f.dtype, f.huge, 1, f.tie, f.tiniest, -f.huge);
}

START_TEST(sums_round_once) {
    const Format f = format_at(_i);
    HOLDS(sum_of(trap(TN_INTS(5), f)), f.above_one);
    HOLDS(sum_of(VECTOR(f.dtype, 1, f.tie)), 1);
    HOLDS(sum_of(VECTOR(f.dtype, f.above_one, f.tie)), 1 + 4 * f.tie);
    HOLDS(sum_of(VECTOR(f.dtype, -f.above_one, -f.tie, f.tiniest)), -f.above_one);
    HOLDS(sum_of(VECTOR(f.dtype, f.huge, f.huge, f.tiniest, -f.huge, -f.huge)), f.tiniest);
    ck_assert_str_eq(last_kernel.math, "exact");
    ck_assert_int_eq(last_kernel.accumulator, TN_NO_DTYPE);
}
END_TEST

START_TEST(sums_overflow_at_the_right_place) {
    const Format f = format_at(_i);
    const double half_step = ldexp(f.tie, ilogb(f.huge));
    HOLDS(sum_of(VECTOR(f.dtype, f.huge, half_step)), INF);
    HOLDS(sum_of(VECTOR(f.dtype, f.huge, half_step, -f.tiniest)), f.huge);
    HOLDS(sum_of(VECTOR(f.dtype, f.huge, f.huge, -INF)), -INF);
    HOLDS(sum_of(VECTOR(f.dtype, INF, 1, -INF)), NOT_A_NUMBER);
    HOLDS(sum_of(VECTOR(f.dtype, 1, NOT_A_NUMBER)), NOT_A_NUMBER);
}
END_TEST

/* These digits are the largest that a term can have, so the sums must carry many times. */
START_TEST(long_sums_carry) {
    const int64_t count = 1 << 17;
    const double values[] = {DBL_MAX, -DBL_MAX, 0x1.fffffffffffffp-1, -0x1.fffffffffffffp-1};
    const double x = values[_i];
    const tn_tensor *terms = random_tensor(TN_INTS(count), TN_FLOAT64, DENSE, x, x);
    tn_tensor **mean = slot(), **variance = slot();
    OK(tn_mean(context, mean, terms, TN_NO_INTS, false, TN_NO_DTYPE));
    OK(tn_var(context, variance, terms, TN_NO_INTS, 1, false));
    HOLDS(*mean, x);
    HOLDS(*variance, 0);
    HOLDS(product_of(terms, terms), x * x * (double)count);
}
END_TEST

START_TEST(statistics_neither_cancel_nor_overflow) {
    const Format f = format_at(_i);
    tn_tensor **mean = slot(), **deviation = slot(), **variance = slot(), **product = slot();
    OK(tn_mean(context, mean, VECTOR(f.dtype, 3, 3 * f.tie, f.tiniest), TN_NO_INTS, false,
               TN_NO_DTYPE));
    HOLDS(*mean, f.above_one);
    OK(tn_std(context, deviation, VECTOR(f.dtype, f.huge, -f.huge), TN_NO_INTS, 0, false));
    HOLDS(*deviation, f.huge);
    OK(tn_var(context, variance, VECTOR(f.dtype, 1 / f.tie - 1, 1 / f.tie), TN_NO_INTS, 1, false));
    HOLDS(*variance, 0.5);

    const double t = f.tiniest, big = ldexp(1, ilogb(f.huge));
    OK(tn_prod(context, product, VECTOR(f.dtype, t, t, big, big, big), TN_NO_INTS, false,
               TN_NO_DTYPE));
    HOLDS(*product, ldexp(1, 2 * ilogb(t) + 3 * ilogb(big)));
    HOLDS(norm_of(VECTOR(f.dtype, 3 * t, -4 * t), 2), 5 * t);
    HOLDS(norm_of(VECTOR(f.dtype, 3 * t, -4 * t, 5 * t), 3), 6 * t);
    HOLDS(norm_of(VECTOR(f.dtype, 2, -f.huge), 1e300), f.huge);
    HOLDS(norm_of(VECTOR(f.dtype, 2, -f.huge), -1e300), 2);
}
END_TEST

START_TEST(running_sums_and_averages_round_once) {
    const Format f = format_at(_i);
    tn_tensor **sums = slot(), **average = slot(), **adaptive = slot();
    OK(tn_cumsum(context, sums, trap(TN_INTS(5), f), 0, TN_NO_DTYPE));
    HOLDS(*sums, f.huge, f.huge, f.huge, f.huge, f.above_one);
    OK(tn_avg_pool2d(context, average, trap(TN_INTS(1, 1, 5), f), TN_INTS(1, 5), TN_NO_INTS,
                     TN_NO_INTS, false, true, 2));
    HOLDS(*average, f.above_one / 2);
    OK(tn_adaptive_avg_pool2d(
        context, adaptive, SHAPED(TN_INTS(1, 3, 1), f.dtype, 3, 3 * f.tie, f.tiniest), TN_INTS(1)));
    HOLDS(*adaptive, f.above_one);
}
END_TEST

/* Three steps make a tie in every dtype, which would round down but for the start. */
START_TEST(counting_rounds_once) {
    const Format f = format_at(_i);
    tn_tensor **counted = slot();
    OK(tn_arange(context, counted, 0x1p-1074, 4, 1 + 6 * f.tie, f.dtype, device));
    ck_assert(element(*counted, 3) == 3 + 20 * f.tie);
}
END_TEST

START_TEST(products_round_once) {
    const Format f = format_at(_i);
    const double t = f.tiniest;
    HOLDS(product_of(trap(TN_INTS(5), f), ones(TN_INTS(5), f.dtype)), f.above_one);
    HOLDS(
        product_of(VECTOR(f.dtype, f.huge, t, t, f.huge), VECTOR(f.dtype, f.huge, 0.5, t, -f.huge)),
        t);
    HOLDS(product_of(VECTOR(f.dtype, t), VECTOR(f.dtype, 0.5)), 0);
    ck_assert(is_minus_zero(element(product_of(VECTOR(f.dtype, t), VECTOR(f.dtype, -t)), 0)));
    HOLDS(product_of(VECTOR(f.dtype, f.huge, INF), VECTOR(f.dtype, f.huge, -t)), -INF);
    HOLDS(product_of(VECTOR(f.dtype, 1, INF), VECTOR(f.dtype, 1, 0)), NOT_A_NUMBER);

    tn_tensor **scaled = slot();
    OK(tn_addmm(context, scaled, VECTOR(f.dtype, t), SHAPED(TN_INTS(1, 2), f.dtype, 1, f.tie),
                ones(TN_INTS(2, 1), f.dtype), 0x1p-1074, 2));
    HOLDS(*scaled, 2 * f.above_one);
}
END_TEST

START_TEST(mma_truncates_only_its_operands) {
    tn_tensor **y = slot();
    OK(tn_mma(context, y, SHAPED(TN_INTS(1, 2), TN_FLOAT32, 0x1.007p0, 0x1p-100),
              SHAPED(TN_INTS(2, 1), TN_FLOAT32, 1, 0x1p-100), VECTOR(TN_FLOAT32, 0x1p-24)));
    HOLDS(*y, 0x1.004002p0);
}
END_TEST

START_TEST(convolutions_round_once) {
    const Format f = format_at(_i);
    const tn_ints one = TN_INTS(1, 1, 1, 1), row = TN_INTS(1, 1, 1, 5), deep = TN_INTS(1, 5, 1, 1);
    tn_tensor **output = slot(), **input = slot(), **weight = slot(), **bias = slot();
    OK(tn_conv2d(context, output, SHAPED(row, f.dtype, f.huge, 1, 0, f.tiniest, -f.huge),
                 ones(row, f.dtype), VECTOR(f.dtype, f.tie), TN_NO_INTS, TN_NO_INTS, TN_NO_INTS,
                 1));
    HOLDS(*output, f.above_one);
    OK(tn_convolution_backward(context, input, NULL, NULL, trap(deep, f), ones(one, f.dtype),
                               ones(TN_INTS(5, 1, 1, 1), f.dtype), TN_NO_INTS, TN_NO_INTS,
                               TN_NO_INTS, 1));
    HOLDS(*input, f.above_one);
    OK(tn_convolution_backward(context, NULL, weight, bias, trap(row, f), ones(row, f.dtype),
                               ones(one, f.dtype), TN_NO_INTS, TN_NO_INTS, TN_NO_INTS, 1));
    HOLDS(*weight, f.above_one);
    HOLDS(*bias, f.above_one);
}
END_TEST

START_TEST(an_input_that_no_output_read_has_no_gradient) {
    tn_tensor **gradient = slot();
    OK(tn_convolution_backward(context, gradient, NULL, NULL, ones(TN_INTS(1, 1, 1, 2), TN_FLOAT32),
                               ones(TN_INTS(1, 1, 1, 3), TN_FLOAT32),
                               SHAPED(TN_INTS(1, 1, 1, 1), TN_FLOAT32, INF), TN_INTS(2), TN_NO_INTS,
                               TN_NO_INTS, 1));
    HOLDS(*gradient, INF, 0, INF);
}
END_TEST

START_TEST(arithmetic_rounds_once) {
    const Format f = format_at(_i);
    const double hair_above_tie = f.tie * (1 + DBL_EPSILON);
    const tn_tensor *one = VECTOR(f.dtype, 1), *huge = VECTOR(f.dtype, f.huge);
    tn_tensor **y = slot();
    OK(tn_add(context, y, one, number(hair_above_tie), 1));
    HOLDS(*y, f.above_one);
    OK(tn_sub(context, y, one, one, -hair_above_tie));
    HOLDS(*y, f.above_one);
    OK(tn_addcmul(context, y, huge, huge, VECTOR(f.dtype, 4), -0.5));
    HOLDS(*y, -f.huge);
    OK(tn_mul(context, y, VECTOR(f.dtype, f.tiniest), number(0.5 + DBL_EPSILON / 2)));
    HOLDS(*y, f.tiniest);
    OK(tn_div(context, y, VECTOR(f.dtype, 3 * f.tiniest), number(2 + 2 * DBL_EPSILON)));
    HOLDS(*y, f.tiniest);
    OK(tn_pow(context, y, VECTOR(f.dtype, 0.5), number(1 - log2(f.tiniest))));
    HOLDS(*y, 0);
}
END_TEST

/* Near 0 each is x / 2 and a little more, which decides a tie. */
START_TEST(activations_break_ties) {
    const Format f = format_at(_i);
    const double t = f.tiniest;
    const tn_tensor *x = VECTOR(f.dtype, t, -3 * t, f.huge, -f.huge);
    HOLDS(mapped(tn_silu, x), t, -t, f.huge, 0);
    HOLDS(gelu_of(x, TN_GELU_EXACT), t, -t, f.huge, 0);
    HOLDS(gelu_of(x, TN_GELU_TANH), t, -t, f.huge, 0);
    ck_assert(is_minus_zero(element(gelu_of(x, TN_GELU_EXACT), 3)));
}
END_TEST

/* The long constants are mpmath's, from 4000 bits. */
START_TEST(functions_are_right_to_the_last_bit) {
    const tn_tensor *x = VECTOR(TN_FLOAT64, -20, 0.75);
    HOLDS(gelu_of(x, TN_GELU_EXACT), -0x1.1876296f504b2p-290, 0x1.28f99fefbe511p-1);
    HOLDS(gelu_of(x, TN_GELU_TANH), -0x1.a927dc6157cb0p-866, 0x1.28f09702d00c3p-1);
    HOLDS(mapped(tn_sigmoid, x), 0x1.1b4865556b5d5p-29, 0x1.5bbd4f7a323ecp-1);
    HOLDS(mapped(tn_erf, x), -1, 0x1.6c1c9759d0e5fp-1);
    HOLDS(mapped(tn_tanh, x), -1, 0x1.45323e552f228p-1);
    HOLDS(mapped(tn_log, x), NOT_A_NUMBER, -0x1.269621134db92p-2);
    HOLDS(mapped(tn_exp, VECTOR(TN_FLOAT64, 0x1p-53, -745, DBL_MAX, -DBL_MAX)), 1 + DBL_EPSILON,
          0x1p-1074, INF, 0);
    HOLDS(mapped(tn_rsqrt, VECTOR(TN_FLOAT64, 1 - DBL_EPSILON, -0.0, INF)), 1 + DBL_EPSILON, -INF,
          0);
}
END_TEST

START_TEST(softmax_keeps_what_is_far_below_the_largest) {
    const tn_tensor *x = VECTOR(TN_FLOAT64, 0, -700, -INF);
    const double small = 0x1.14f2b0fb9307fp-1010; /* exp(-700) */
    tn_tensor **y = slot(), **total = slot();
    OK(tn_softmax(context, y, x, 0, TN_NO_DTYPE));
    HOLDS(*y, 1, small, 0);
    OK(tn_log_softmax(context, y, x, 0, TN_NO_DTYPE));
    HOLDS(*y, -small, -700, -INF);
    OK(tn_logsumexp(context, total, x, TN_NO_INTS, false));
    HOLDS(*total, small);
    OK(tn_log_softmax_backward_data(context, y, VECTOR(TN_FLOAT64, 1, 0, 0), *y, 0, TN_NO_DTYPE));
    HOLDS(*y, small, -small, 0);
    OK(tn_softmax_backward_data(context, y, VECTOR(TN_FLOAT64, 1, 1, 0),
                                VECTOR(TN_FLOAT64, 1, small, 0), 0, TN_NO_DTYPE));
    HOLDS(*y, -small, 0, 0);
}
END_TEST

START_TEST(norms_round_once) {
    const Format f = format_at(_i);
    const tn_tensor *wide = VECTOR(f.dtype, -f.huge, f.huge);
    tn_tensor **y = slot(), **channel = slot();
    OK(tn_rms_norm(context, y, wide, TN_INTS(2), NULL, 0));
    HOLDS(*y, -1, 1);

    /* The second result is a tie, unless eps pulls it down. */
    const tn_tensor *weight = ones(TN_INTS(2), f.dtype), *bias = VECTOR(f.dtype, 0, 3 * f.tie);
    OK(tn_layer_norm(context, y, VECTOR(f.dtype, 1, f.above_one), TN_INTS(2), weight, bias, 0));
    HOLDS(*y, -1, 1 + 4 * f.tie);
    OK(tn_layer_norm(context, y, wide, TN_INTS(2), weight, bias, 0x1p-1074));
    HOLDS(*y, -1, f.above_one);

    tn_tensor *mean = VECTOR(f.dtype, 2), *variance = VECTOR(f.dtype, 0);
    OK(tn_batch_norm(context, channel, SHAPED(TN_INTS(2, 1), f.dtype, 4 * f.tie, f.tiniest), mean,
                     variance, NULL, NULL, true, 0.5, 0));
    HOLDS(*channel, 1, -1);
    HOLDS(mean, f.above_one);
}
END_TEST

/* The normalised values are 1 / sqrt(1 + eps) in size, or 1 - eps / 2. */
START_TEST(a_bias_may_cancel_all_but_eps) {
    const tn_tensor *x = VECTOR(TN_FLOAT64, -1, 1), *bias = VECTOR(TN_FLOAT64, 1, -1);
    tn_tensor **y = slot();
    OK(tn_layer_norm(context, y, x, TN_INTS(2), NULL, bias, 0x1p-1000));
    HOLDS(*y, 0x1p-1001, -0x1p-1001);
    OK(tn_layer_norm(context, y, x, TN_INTS(2), NULL, bias, 0));
    HOLDS(*y, 0, 0);
    ck_assert(!is_minus_zero(element(*y, 0)));
}
END_TEST

/* The huge part of the gradient is linear in the input, so the norm removes all of it. */
START_TEST(norm_gradients_cancel_exactly) {
    const Format f = format_at(_i);
    const tn_tensor *zero = VECTOR(f.dtype, 0), *one = VECTOR(f.dtype, 1);
    const double x[] = {1, 1, -1, -1}, dy[] = {f.huge, f.huge, 2 * f.tiniest, 0};
    tn_tensor **row = slot(), **channel = slot(), **weight = slot(), **bias = slot();
    OK(tn_native_layer_norm_backward(context, row, NULL, NULL, tensor_of(TN_INTS(4), f.dtype, dy),
                                     tensor_of(TN_INTS(4), f.dtype, x), TN_INTS(4), zero, one,
                                     NULL));
    HOLDS(*row, 0, 0, f.tiniest, -f.tiniest);
    OK(tn_native_batch_norm_backward(
        context, channel, NULL, NULL, tensor_of(TN_INTS(4, 1), f.dtype, dy),
        tensor_of(TN_INTS(4, 1), f.dtype, x), one, NULL, NULL, zero, one, true, 0));
    HOLDS(*channel, 0, 0, f.tiniest, -f.tiniest);
    OK(tn_native_batch_norm_backward(context, NULL, weight, bias, trap(TN_INTS(5, 1), f),
                                     ones(TN_INTS(5, 1), f.dtype), one, zero, one, NULL, NULL,
                                     false, 0));
    HOLDS(*weight, f.above_one);
    HOLDS(*bias, f.above_one);
}
END_TEST

START_TEST(float64_results_on_request) {
    OK(tn_context_set(context, "exact_float64", "true"));
    const tn_tensor *sum = sum_of(VECTOR(TN_FLOAT32, 0x1p100, 1, 0x1p-53, 0x1p-149, -0x1p100));
    ck_assert_int_eq(tn_tensor_dtype(sum), TN_FLOAT64);
    HOLDS(sum, 1 + DBL_EPSILON);
}
END_TEST

START_TEST(the_hosts_mpfr_settings_are_its_own) {
    const mpfr_exp_t emin = mpfr_get_emin(), emax = mpfr_get_emax();
    mpfr_set_emin(-10);
    mpfr_set_emax(10);
    mpfr_clear_flags();
    mpfr_set_erangeflag();
    HOLDS(mapped(tn_rsqrt, VECTOR(TN_FLOAT64, 0x1p1000, 2)), 0x1p-500, M_SQRT1_2);
    ck_assert(mpfr_get_emin() == -10 && mpfr_get_emax() == 10);
    ck_assert(mpfr_flags_save() == MPFR_FLAGS_ERANGE);
    mpfr_set_emin(emin);
    mpfr_set_emax(emax);
}
END_TEST

void add_exact_tests(TCase *tests) {
    tcase_add_loop_test(tests, sums_round_once, 0, FLOAT_DTYPES);
    tcase_add_loop_test(tests, sums_overflow_at_the_right_place, 0, FLOAT_DTYPES);
    tcase_add_loop_test(tests, long_sums_carry, 0, 4);
    tcase_add_loop_test(tests, statistics_neither_cancel_nor_overflow, 0, FLOAT_DTYPES);
    tcase_add_loop_test(tests, running_sums_and_averages_round_once, 0, FLOAT_DTYPES);
    tcase_add_loop_test(tests, counting_rounds_once, 0, FLOAT_DTYPES);
    tcase_add_loop_test(tests, products_round_once, 0, FLOAT_DTYPES);
    tcase_add_test(tests, mma_truncates_only_its_operands);
    tcase_add_loop_test(tests, convolutions_round_once, 0, FLOAT_DTYPES);
    tcase_add_test(tests, an_input_that_no_output_read_has_no_gradient);
    tcase_add_loop_test(tests, arithmetic_rounds_once, 0, FLOAT_DTYPES);
    tcase_add_loop_test(tests, activations_break_ties, 0, FLOAT_DTYPES);
    tcase_add_test(tests, functions_are_right_to_the_last_bit);
    tcase_add_test(tests, softmax_keeps_what_is_far_below_the_largest);
    tcase_add_loop_test(tests, norms_round_once, 0, FLOAT_DTYPES);
    tcase_add_test(tests, a_bias_may_cancel_all_but_eps);
    tcase_add_loop_test(tests, norm_gradients_cancel_exactly, 0, FLOAT_DTYPES);
    tcase_add_test(tests, float64_results_on_request);
    tcase_add_test(tests, the_hosts_mpfr_settings_are_its_own);
}
