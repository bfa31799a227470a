/* Known values and refusals of the activations, and of the functions that round, divide and test.
 * The suite `properties` compares them all with `exact`, but draws no NaN, infinity or huge value.
 */
#include "tests/harness.h"

#define FLOATS(...) VECTOR(TN_FLOAT32, __VA_ARGS__)

static const double inf = (double)INFINITY, not_a_number = (double)NAN;

static tn_tensor *integer(int64_t value) {
    tn_tensor **result = slot();
    OK(tn_number_int(result, value));
    return *result;
}

/* Runs a function into a new tensor, which must hold the values in the second brackets. */
#define GIVES(function, arguments, values)                                                         \
    do {                                                                                           \
        tn_tensor **result = slot();                                                               \
        OK(function(context, result, UNBRACKETED arguments));                                      \
        HOLDS(*result, UNBRACKETED values);                                                        \
    } while (0)
#define UNBRACKETED(...) __VA_ARGS__
#define REFUSES(function, arguments, status, words)                                                \
    FAILS(function(context, slot(), UNBRACKETED arguments), status, words)

START_TEST(rounding_takes_ties_to_even_and_leaves_integers) {
    tn_tensor *x = FLOATS(-2.5, -0.75, 0.5, 1.5, 0x1p30, inf);
    GIVES(tn_floor, (x), (-3, -1, 0, 1, 0x1p30, inf));
    GIVES(tn_ceil, (x), (-2, -0.0, 1, 2, 0x1p30, inf));
    GIVES(tn_trunc, (x), (-2, -0.0, 0, 1, 0x1p30, inf));
    GIVES(tn_round, (x, 0), (-2, -1, 0, 2, 0x1p30, inf));
    GIVES(tn_frac, (x), (-0.5, -0.75, 0.5, 0.5, 0, not_a_number));
    GIVES(tn_round, (FLOATS(1.52, -0.47), 1), (1.5, -0.5));
    GIVES(tn_round, (FLOATS(250, 351), -2), (200, 400));
    GIVES(tn_floor, (VECTOR(TN_INT32, 16777217, -3)), (16777217, -3));
    REFUSES(tn_floor, (VECTOR(TN_BOOL, 1)), TN_ERROR_DTYPE, "bool");
    REFUSES(tn_round, (VECTOR(TN_INT32, 1), 1), TN_ERROR_DTYPE, "floating");
}
END_TEST

START_TEST(signs_and_tests_see_zeros_infinities_and_nan) {
    tn_tensor *x = VECTOR(dtypes[_i], -inf, -2, -0.0, 0, 3, inf, not_a_number, 1, -1);
    GIVES(tn_sign, (x), (-1, -1, 0, 0, 1, 1, 0, 1, -1));
    GIVES(tn_isnan, (x), (0, 0, 0, 0, 0, 0, 1, 0, 0));
    GIVES(tn_isinf, (x), (1, 0, 0, 0, 0, 1, 0, 0, 0));
    GIVES(tn_isfinite, (x), (0, 1, 1, 1, 1, 0, 0, 1, 1));
    GIVES(tn_isposinf, (x), (0, 0, 0, 0, 0, 1, 0, 0, 0));
    GIVES(tn_isneginf, (x), (1, 0, 0, 0, 0, 0, 0, 0, 0));
    GIVES(tn_logical_not, (x), (0, 0, 1, 1, 0, 0, 0, 0, 0));
    GIVES(tn_signbit, (VECTOR(dtypes[_i], -0.0, 0, -inf)), (1, 0, 1));
    GIVES(tn_copysign, (VECTOR(dtypes[_i], 2, -3), number(-0.0)), (-2, -3));
    const double highest = tn_dtype_describe(dtypes[_i])->highest;
    GIVES(tn_nan_to_num, (x, 7, NULL, number(-8)), (-8, -2, -0.0, 0, 3, highest, 7, 1, -1));
}
END_TEST

START_TEST(quotients_and_remainders_have_pythons_signs) {
    const tn_dtype dtype = _i ? TN_INT32 : TN_FLOAT32;
    tn_tensor *a = VECTOR(dtype, 7, -7, 7, -7), *b = VECTOR(dtype, 3, 3, -3, -3);
    GIVES(tn_fmod, (a, b), (1, -1, 1, -1));
    GIVES(tn_remainder, (a, b), (1, 2, -2, -1));
    GIVES(tn_floor_divide, (a, b), (2, -3, -3, 2));
    GIVES(tn_div_rounded, (a, b, TN_DIV_FLOOR), (2, -3, -3, 2));
    GIVES(tn_div_rounded, (a, b, TN_DIV_TRUNC), (2, -2, -2, 2));
}
END_TEST

START_TEST(float_division_is_right_where_the_quotient_rounds_up_or_is_huge) {
    GIVES(tn_floor_divide, (FLOATS(1, 1, -1, 0), FLOATS(0.1, 0, inf, 0)),
          (9, inf, -1, not_a_number));
    GIVES(tn_fmod, (FLOATS(1), FLOATS(0.1)), (1 - 9 * (double)0.1F));
    GIVES(tn_fmod, (FLOATS(0x1p100, 5, inf), FLOATS(3, inf, 2)), (1, 5, not_a_number));
    GIVES(tn_reciprocal, (VECTOR(TN_INT64, 4, 0)), (0.25, inf));
}
END_TEST

START_TEST(integer_division_refuses_zero_and_wraps_at_the_lowest) {
    tn_tensor *lowest = VECTOR(TN_INT64, -0x1p63);
    GIVES(tn_floor_divide, (lowest, integer(-1)), (-0x1p63));
    GIVES(tn_remainder, (lowest, integer(-1)), (0));
    GIVES(tn_remainder, (VECTOR(TN_UINT8, 254), integer(-3)), (1));
    REFUSES(tn_remainder, (lowest, integer(0)), TN_ERROR_ARGUMENT, "zero");
    REFUSES(tn_floor_divide, (lowest, VECTOR(TN_INT64, 2, 0)), TN_ERROR_ARGUMENT, "zero");
    REFUSES(tn_fmod, (VECTOR(TN_BOOL, 1), VECTOR(TN_BOOL, 1)), TN_ERROR_DTYPE, "bool");
}
END_TEST

/* Eight bytes fill a word, and so take another way than three do. */
START_TEST(bitwise_ops_agree_by_word_and_by_element) {
    tn_tensor *p = VECTOR(TN_BOOL, 0, 0, 1, 1, 1, 0, 1, 0),
              *q = VECTOR(TN_BOOL, 0, 1, 0, 1, 1, 1, 0, 0);
    GIVES(tn_logical_and, (p, q), (0, 0, 0, 1, 1, 0, 0, 0));
    GIVES(tn_logical_or, (p, q), (0, 1, 1, 1, 1, 1, 1, 0));
    GIVES(tn_logical_xor, (p, q), (0, 1, 1, 0, 0, 1, 1, 0));
    GIVES(tn_bitwise_not, (p), (1, 1, 0, 0, 0, 1, 0, 1));
    GIVES(tn_bitwise_not, (VECTOR(TN_BOOL, 0, 1, 1)), (1, 0, 0));
    GIVES(tn_bitwise_not, (VECTOR(TN_INT32, 5, -1)), (-6, 0));
    GIVES(tn_bitwise_not, (VECTOR(TN_UINT8, 5, 0, 255)), (250, 255, 0));
    GIVES(tn_bitwise_and, (VECTOR(TN_INT32, 12, -1), VECTOR(TN_INT32, 10, -7)), (8, -7));
    GIVES(tn_logical_and, (FLOATS(0.5, not_a_number, 0), VECTOR(TN_INT8, 2, 4, 1)), (1, 1, 0));
    REFUSES(tn_bitwise_or, (p, FLOATS(1)), TN_ERROR_DTYPE, "integers");
}
END_TEST

START_TEST(long_and_negative_shifts_lose_every_bit) {
    tn_tensor *x = VECTOR(TN_INT8, 3, 3, -5, -5, 5), *by = VECTOR(TN_INT8, 6, 8, 1, -1, 100);
    GIVES(tn_bitwise_left_shift, (x, by), (-64, 0, -10, 0, 0));
    GIVES(tn_bitwise_right_shift, (x, by), (0, 0, -3, -1, 0));
    REFUSES(tn_bitwise_left_shift, (VECTOR(TN_BOOL, 1), VECTOR(TN_BOOL, 1)), TN_ERROR_DTYPE,
            "bool");
}
END_TEST

START_TEST(lerp_reaches_both_ends_and_addcdiv_needs_floats) {
    GIVES(tn_lerp, (FLOATS(0x1p40, 0x1p40, 2), FLOATS(1, 1, 6), FLOATS(0, 1, 0.75)),
          (0x1p40, 1, 5));
    GIVES(tn_addcdiv, (FLOATS(1), FLOATS(3), FLOATS(4), -2), (-0.5));
    tn_tensor *integers = VECTOR(TN_INT32, 2);
    REFUSES(tn_lerp, (FLOATS(1), VECTOR(TN_FLOAT16, 1), number(0.5)), TN_ERROR_DTYPE, "'end'");
    REFUSES(tn_addcdiv, (FLOATS(1), integers, integers, 1), TN_ERROR_DTYPE, "integers");
}
END_TEST

START_TEST(kinks_belong_to_the_side_that_pytorch_gives_them) {
    tn_tensor *x = FLOATS(-3, -1, 0, 1, 3), *dy = FLOATS(6, 6, 6, 6, 6);
    GIVES(tn_threshold, (x, 0, 9), (9, 9, 9, 1, 3));
    GIVES(tn_threshold_backward, (dy, x, 0), (0, 0, 0, 6, 6));
    GIVES(tn_threshold_backward, (dy, FLOATS(0.1), 0.1), (0, 0, 0, 0, 0));
    GIVES(tn_hardtanh_backward, (dy, x, -1, 1), (0, 0, 6, 0, 0));
    GIVES(tn_leaky_relu_backward, (dy, x, 0.5, false), (3, 3, 3, 6, 6));
    GIVES(tn_hardsigmoid_backward, (dy, x), (0, 1, 1, 1, 0));
    GIVES(tn_hardswish_backward, (FLOATS(6), FLOATS(-3, 0, 3)), (0, 3, 6));
    GIVES(tn_hardtanh, (VECTOR(TN_INT8, -5, 0, 5), -1.5, 2.5), (-1, 0, 2));
}
END_TEST

START_TEST(activations_do_not_overflow_far_from_zero) {
    tn_tensor *x = FLOATS(-1000, 1000), *dy = FLOATS(2, 2);
    GIVES(tn_softplus, (x, 1, 20), (0, 1000));
    GIVES(tn_mish, (x), (-0.0, 1000));
    GIVES(tn_log_sigmoid, (x), (-1000, 0));
    GIVES(tn_elu, (x, 3, 1, 1), (-3, 1000));
    GIVES(tn_softplus_backward, (dy, x, 1, 20), (0, 2));
    GIVES(tn_mish_backward, (dy, x), (0, 2));
    GIVES(tn_log_sigmoid_backward, (dy, x), (2, 0));
    GIVES(tn_elu_backward, (dy, x, 3, 1, 1, false), (0, 2));
    GIVES(tn_silu_backward, (dy, x), (0, 2));
    GIVES(tn_gelu_backward, (dy, x, TN_GELU_EXACT), (0, 2));
    GIVES(tn_gelu_backward, (dy, x, TN_GELU_TANH), (0, 2));
}
END_TEST

START_TEST(glu_and_prelu_find_their_dims) {
    tn_tensor *x = tensor_of(TN_INTS(2, 2), TN_FLOAT32, (double[]){4, -8, 0, 0});
    GIVES(tn_glu, (x, 0), (2, -4));
    GIVES(tn_glu_backward, (tensor_of(TN_INTS(1, 2), TN_FLOAT32, (double[]){2, 6}), x, 0),
          (1, 3, 2, -12));
    tn_tensor *image = tensor_of(TN_INTS(1, 2, 2), TN_FLOAT32, (double[]){-1, 1, -1, -2});
    GIVES(tn_prelu, (image, FLOATS(2, 3)), (-2, 1, -3, -6));
    REFUSES(tn_prelu, (image, FLOATS(1, 2, 3)), TN_ERROR_SHAPE, "channel");
    REFUSES(tn_glu, (image, 0), TN_ERROR_SHAPE, "halved");
}
END_TEST

START_TEST(activations_refuse_what_pytorch_does) {
    tn_tensor *x = FLOATS(1);
    REFUSES(tn_celu, (x, 0), TN_ERROR_ARGUMENT, "alpha");
    REFUSES(tn_elu_backward, (x, x, -1, 1, 1, true), TN_ERROR_ARGUMENT, "sign");
    REFUSES(tn_leaky_relu_backward, (x, x, -1, true), TN_ERROR_ARGUMENT, "sign");
    REFUSES(tn_hardswish, (VECTOR(TN_INT32, 1)), TN_ERROR_DTYPE, "floating");
    REFUSES(tn_hardtanh, (VECTOR(TN_UINT8, 1), -1, 1), TN_ERROR_ARGUMENT, "range");
}
END_TEST

void add_activations_tests(TCase *tests) {
    tcase_add_test(tests, rounding_takes_ties_to_even_and_leaves_integers);
    tcase_add_loop_test(tests, signs_and_tests_see_zeros_infinities_and_nan, 0, FLOAT_DTYPES);
    tcase_add_loop_test(tests, quotients_and_remainders_have_pythons_signs, 0, 2);
    tcase_add_test(tests, float_division_is_right_where_the_quotient_rounds_up_or_is_huge);
    tcase_add_test(tests, integer_division_refuses_zero_and_wraps_at_the_lowest);
    tcase_add_test(tests, bitwise_ops_agree_by_word_and_by_element);
    tcase_add_test(tests, long_and_negative_shifts_lose_every_bit);
    tcase_add_test(tests, lerp_reaches_both_ends_and_addcdiv_needs_floats);
    tcase_add_test(tests, kinks_belong_to_the_side_that_pytorch_gives_them);
    tcase_add_test(tests, activations_do_not_overflow_far_from_zero);
    tcase_add_test(tests, glu_and_prelu_find_their_dims);
    tcase_add_test(tests, activations_refuse_what_pytorch_does);
}
