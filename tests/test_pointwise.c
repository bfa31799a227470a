#include "tests/harness.h"

static const struct {
    Dims a, b, result;
} problems[] = {
    {{0, {0}}, {0, {0}}, {0, {0}}},
    {{1, {3}}, {1, {3}}, {1, {3}}},
    {{1, {70001}}, {1, {70001}}, {1, {70001}}},
    {{1, {2051}}, {1, {1}}, {1, {2051}}},
    {{2, {211, 193}}, {2, {211, 193}}, {2, {211, 193}}},
    {{2, {33, 64}}, {1, {64}}, {2, {33, 64}}},
    {{2, {33, 1}}, {2, {33, 48}}, {2, {33, 48}}},
    {{4, {3, 1, 5, 1}}, {3, {7, 1, 9}}, {4, {3, 7, 5, 9}}},
    {{2, {0, 3}}, {1, {3}}, {2, {0, 3}}},
};

typedef enum Arithmetic { ADD, SUB, MUL, DIV } Arithmetic;

static const double ALPHA = 3;

static tn_status compute(Arithmetic op, tn_tensor **out, const tn_tensor *a, const tn_tensor *b) {
    if (op == ADD) return tn_add(context, out, a, b, 1);
    if (op == SUB) return tn_sub(context, out, a, b, ALPHA);
    return op == MUL ? tn_mul(context, out, a, b) : tn_div(context, out, a, b);
}

static void check_arithmetic(Arithmetic op, const tn_tensor *result, const tn_tensor *a,
                             const tn_tensor *b) {
    const tn_ints shape = tn_tensor_shape(result);
    const double *xs = values_of(a), *ys = values_of(b);
    Truth *truths = zeroed(count_of(shape), sizeof *truths);
    for (int64_t i = 0; i < count_of(shape); i++) {
        const long double x = xs[broadcast_position(i, shape, tn_tensor_shape(a))],
                          y = ys[broadcast_position(i, shape, tn_tensor_shape(b))];
        const long double value = op == ADD   ? x + y
                                  : op == SUB ? x - ALPHA * y
                                  : op == MUL ? x * y
                                              : x / y;
        truths[i] = (Truth){value, fabsl(value)};
    }
    /* 16-bit types round twice, first to float; the others once, as the reference nearly does. */
    const tn_dtype_info *format = tn_dtype_describe(tn_tensor_dtype(result));
    check_truths(result, truths,
                 format->kind != TN_KIND_FLOAT ? 0
                 : format->size == 2           ? 0x1p-24
                                               : 0x1p-60,
                 "arithmetic");
}

START_TEST(whole_outputs_match_a_naive_reference) {
    const int problem = _i / (ALL_DTYPES - 1);
    const tn_dtype dtype = dtypes[_i % (ALL_DTYPES - 1)];
    const bool floating = tn_dtype_describe(dtype)->kind == TN_KIND_FLOAT;
    static const Layout layouts[][3] = {{DENSE, DENSE, DENSE},
                                        {MISALIGNED, DENSE, DENSE},
                                        {REVERSED, DENSE, GAPPED},
                                        {GAPPED, REVERSED, MISALIGNED}};
    for (int i = 0; i < COUNT_OF(layouts); i++) {
        const tn_tensor *a = random_tensor(ints_of(&problems[problem].a), dtype, layouts[i][0],
                                           dtype == TN_UINT8 ? 15 : -20, 25);
        const tn_tensor *b =
            random_tensor(ints_of(&problems[problem].b), dtype, layouts[i][1], 1, 5);
        for (Arithmetic op = ADD; op <= DIV; op++) {
            tn_tensor *out = guarded(ints_of(&problems[problem].result),
                                     op == DIV && !floating ? TN_FLOAT32 : dtype, layouts[i][2]);
            OK(compute(op, &out, a, b));
            check_arithmetic(op, out, a, b);
        }
    }
}
END_TEST

static tn_dtype sum_dtype(const tn_tensor *a, const tn_tensor *b) {
    tn_tensor **y = slot();
    OK(tn_add(context, y, a, b, 1));
    return tn_tensor_dtype(*y);
}

static tn_tensor *zero_dim(tn_dtype dtype) {
    return tensor_of(TN_NO_INTS, dtype, (double[]){1});
}

START_TEST(promotion_follows_pytorch) {
    tn_tensor **integer = slot();
    OK(tn_number_int(integer, 2));
    ck_assert_int_eq(sum_dtype(VECTOR(TN_FLOAT16, 1), VECTOR(TN_BFLOAT16, 1)), TN_FLOAT32);
    ck_assert_int_eq(sum_dtype(VECTOR(TN_INT64, 1), VECTOR(TN_FLOAT16, 1)), TN_FLOAT16);
    ck_assert_int_eq(sum_dtype(VECTOR(TN_FLOAT16, 1), zero_dim(TN_FLOAT64)), TN_FLOAT16);
    ck_assert_int_eq(sum_dtype(VECTOR(TN_INT32, 1), zero_dim(TN_FLOAT64)), TN_FLOAT64);
    ck_assert_int_eq(sum_dtype(VECTOR(TN_INT32, 1), number(1)), TN_FLOAT32);
    ck_assert_int_eq(sum_dtype(zero_dim(TN_BFLOAT16), number(1)), TN_BFLOAT16);
    ck_assert_int_eq(sum_dtype(VECTOR(TN_INT8, 1), *integer), TN_INT8);
    ck_assert_int_eq(sum_dtype(VECTOR(TN_BOOL, 1), *integer), TN_INT64);
}
END_TEST

START_TEST(mixed_dtypes_convert_before_computing) {
    tn_tensor **wide = slot(), **half = slot();
    OK(tn_mul(context, wide, VECTOR(TN_FLOAT32, 0.1, 3), VECTOR(TN_FLOAT64, 1, 0.1)));
    HOLDS(*wide, (double)0.1F, 3 * 0.1);
    OK(tn_add(context, half, VECTOR(TN_INT32, 2049), VECTOR(TN_FLOAT16, -2048), 1));
    HOLDS(*half, 0);
}
END_TEST

START_TEST(numbers_keep_their_precision_beside_halves) {
    tn_tensor **y = slot();
    OK(tn_mul(context, y, VECTOR(TN_FLOAT16, 0x1p-10), number(0x1p20)));
    HOLDS(*y, 1024);
    OK(tn_div(context, y, number(0x1p20), VECTOR(TN_FLOAT16, 1024)));
    HOLDS(*y, 1024);
}
END_TEST

START_TEST(integers_wrap_and_bools_saturate) {
    tn_tensor **small = slot(), **truths = slot(), **large = slot(), **big = slot();
    OK(tn_add(context, small, VECTOR(TN_INT8, 127, -128), VECTOR(TN_INT8, 1, -1), 1));
    HOLDS(*small, -128, 127);
    OK(tn_add(context, truths, VECTOR(TN_BOOL, 0, 1, 1), VECTOR(TN_BOOL, 0, 0, 1), 1));
    HOLDS(*truths, 0, 1, 1);
    OK(tn_number_int(big, (INT64_C(1) << 60) + 1));
    OK(tn_sub(context, large, *big, VECTOR(TN_INT64, 0x1p60), 1));
    HOLDS(*large, 1);
}
END_TEST

START_TEST(results_take_their_inputs_layout) {
    const tn_tensor *x = random_tensor(TN_INTS(2, 3, 4, 5), TN_FLOAT32, CHANNELS_LAST, 0, 1);
    tn_tensor **y = slot();
    OK(tn_add(context, y, random_tensor(TN_INTS(3, 1, 1), TN_FLOAT32, DENSE, 0, 1), x, 1));
    SAME_INTS(tn_tensor_strides(*y), 60, 1, 15, 3);
}
END_TEST

START_TEST(an_output_may_overlap_its_inputs) {
    tn_tensor *x = tensor_of(TN_INTS(2, 2), TN_FLOAT32, (double[]){1, 2, 3, 4});
    tn_tensor **transposed = slot(), **row = slot();
    OK(tn_mul(context, &x, x, x));
    HOLDS(x, 1, 4, 9, 16);
    OK(tn_transpose(transposed, x, 0, 1));
    OK(tn_sub(context, &x, x, *transposed, 1));
    HOLDS(x, 0, -5, 5, 0);
    OK(tn_select(row, x, 0, 0));
    OK(tn_add(context, &x, x, *row, 1));
    HOLDS(x, 0, -10, 5, -5);
}
END_TEST

START_TEST(bad_arguments_are_named_and_change_nothing) {
    const tn_tensor *x = VECTOR(TN_FLOAT32, 1, 2, 3);
    tn_tensor *out = VECTOR(TN_FLOAT32, 7, 8), *wrong_dtype = VECTOR(TN_FLOAT64, 1, 2, 3);
    tn_tensor **y = slot(), **expanded = slot();
    FAILS(tn_add(context, y, x, out, 1), TN_ERROR_SHAPE,
          "add: shapes [3] and [2] do not broadcast");
    FAILS(tn_add(context, &out, x, x, 1), TN_ERROR_SHAPE, "the tensor given for it is float32[2]");
    FAILS(tn_add(context, &wrong_dtype, x, x, 1), TN_ERROR_DTYPE, "float64[3]");
    FAILS(tn_add(context, NULL, x, x, 1), TN_ERROR_ARGUMENT, "NULL");
    FAILS(tn_add(context, y, VECTOR(TN_INT32, 1), VECTOR(TN_INT32, 1), 0.5), TN_ERROR_DTYPE,
          "whole number");
    FAILS(tn_sub(context, y, VECTOR(TN_BOOL, 1), VECTOR(TN_BOOL, 1), 1), TN_ERROR_DTYPE, "bool");
    OK(tn_expand(expanded, VECTOR(TN_FLOAT32, 0), TN_INTS(3)));
    FAILS(tn_add(context, expanded, x, x, 1), TN_ERROR_ARGUMENT, "share memory");
    ck_assert_ptr_null(*y);
    HOLDS(out, 7, 8);
}
END_TEST

START_TEST(devices_do_not_mix) {
    tn_tensor **host = slot();
    OK(tn_from_host(context, host, (float[]){1}, TN_INTS(1), TN_FLOAT32, tn_cpu()));
    FAILS(tn_add(context, slot(), VECTOR(TN_FLOAT32, 1), *host, 1), TN_ERROR_DEVICE,
          "'input' is on cuda:0 but 'other' is on cpu");
}
END_TEST

void add_pointwise_tests(TCase *tests) {
    tcase_add_loop_test(tests, whole_outputs_match_a_naive_reference, 0,
                        COUNT_OF(problems) * (ALL_DTYPES - 1));
    tcase_add_test(tests, promotion_follows_pytorch);
    tcase_add_test(tests, mixed_dtypes_convert_before_computing);
    tcase_add_test(tests, numbers_keep_their_precision_beside_halves);
    tcase_add_test(tests, integers_wrap_and_bools_saturate);
    tcase_add_test(tests, results_take_their_inputs_layout);
    tcase_add_test(tests, an_output_may_overlap_its_inputs);
    tcase_add_test(tests, bad_arguments_are_named_and_change_nothing);
    if (on_gpu()) tcase_add_test(tests, devices_do_not_mix);
}
