#include "tests/harness.h"

START_TEST(floating_metadata_agrees_with_the_bit_fields) {
    const tn_dtype_info *info = tn_dtype_describe(_i < FLOAT_DTYPES ? dtypes[_i] : TN_TF32);
    const int bias = (1 << (info->exponent_bits - 1)) - 1;
    ck_assert_double_eq(info->epsilon, ldexp(1, -info->mantissa_bits));
    ck_assert_double_eq(info->smallest_normal, ldexp(1, 1 - bias));
    ck_assert_double_eq(info->highest, ldexp(2 - info->epsilon, bias));
    ck_assert_double_eq(info->lowest, -info->highest);
    ck_assert_int_eq(1 + info->exponent_bits + info->mantissa_bits,
                     _i < FLOAT_DTYPES ? 8 * info->size : 19);
}
END_TEST

START_TEST(accumulators_follow_atens_table) {
    static const tn_dtype on_cpu[] = {TN_FLOAT64, TN_FLOAT64, TN_FLOAT32, TN_FLOAT32, TN_INT64,
                                      TN_INT64,   TN_INT64,   TN_INT64,   TN_BOOL};
    ck_assert_int_eq(tn_acc_type(dtypes[_i], TN_DEVICE_CPU), on_cpu[_i]);
    ck_assert_int_eq(tn_acc_type(dtypes[_i], TN_DEVICE_CUDA),
                     dtypes[_i] == TN_FLOAT32 ? TN_FLOAT32 : on_cpu[_i]);
}
END_TEST

START_TEST(promotion_follows_pytorchs_table) {
    /* A digit is an index into dtypes; a dash is int16. */
    static const char *const table[] = {"000000000", "011111111", "012122222",
                                        "011333333", "012344444", "012345555",
                                        "0123456-6", "012345-77", "012345678"};
    for (int other = 0; other < ALL_DTYPES; other++) {
        tn_dtype result;
        OK(tn_promote_types(&result, dtypes[_i], dtypes[other]));
        ck_assert_int_eq(result,
                         table[_i][other] == '-' ? TN_INT16 : dtypes[table[_i][other] - '0']);
    }
}
END_TEST

START_TEST(names_and_aliases_parse) {
    tn_dtype dtype;
    for (int i = 0; i < ALL_DTYPES; i++) {
        OK(tn_dtype_parse(&dtype, tn_dtype_name(dtypes[i])));
        ck_assert_int_eq(dtype, dtypes[i]);
    }
    static const char *const halves[] = {"fp16", "half", "torch.float16", "F16"};
    for (int i = 0; i < COUNT_OF(halves); i++) {
        OK(tn_dtype_parse(&dtype, halves[i]));
        ck_assert_int_eq(dtype, TN_FLOAT16);
    }
    FAILS(tn_dtype_parse(&dtype, "flaot32"), TN_ERROR_ARGUMENT, "did you mean 'float32'?");
    ck_assert_ptr_null(tn_dtype_describe((tn_dtype)99));
}
END_TEST

void add_dtype_tests(TCase *tests) {
    tcase_add_loop_test(tests, floating_metadata_agrees_with_the_bit_fields, 0, FLOAT_DTYPES + 1);
    tcase_add_loop_test(tests, accumulators_follow_atens_table, 0, ALL_DTYPES);
    tcase_add_loop_test(tests, promotion_follows_pytorchs_table, 0, ALL_DTYPES);
    tcase_add_test(tests, names_and_aliases_parse);
}
