/* Ops that pick, join and make values. */
#include "tests/harness.h"

START_TEST(index_select_matches_a_naive_reference) {
    const int64_t sizes[] = {5, 33, 16};
    for (int dim = 0; dim < 3; dim++) {
        const tn_tensor *x = random_tensor((tn_ints){sizes, 3}, dtypes[_i], (Layout)dim, 0, 100);
        const tn_tensor *index =
            random_tensor(TN_INTS(41), dim ? TN_INT64 : TN_INT32, GAPPED, 0, (double)sizes[dim]);
        tn_tensor **y = slot();
        OK(tn_index_select(context, y, x, dim, index));
        const int64_t inner = count_of((tn_ints){sizes + dim + 1, 2 - dim});
        const double *xs = values_of(x), *indices = values_of(index);
        Truth *truths = zeroed(tn_tensor_numel(*y), sizeof *truths);
        for (int64_t i = 0; i < tn_tensor_numel(*y); i++)
            truths[i].value =
                xs[(i / inner / 41 * sizes[dim] + (int64_t)indices[i / inner % 41]) * inner +
                   i % inner];
        ck_assert_int_eq(tn_tensor_shape(*y).values[dim], 41);
        check_truths(*y, truths, 0, "index_select");
    }
}
END_TEST

START_TEST(a_bad_index_is_an_error_and_writes_nothing) {
    const tn_tensor *table = tensor_of(TN_INTS(3, 2), TN_FLOAT16, (double[]){0, 1, 10, 11, 20, 21});
    tn_tensor **y = slot();
    OK(tn_embedding(context, y, tensor_of(TN_INTS(2, 1), TN_INT64, (double[]){2, 0}), table));
    SAME_INTS(tn_tensor_shape(*y), 2, 1, 2);
    FAILS(tn_embedding(context, y, tensor_of(TN_INTS(2, 1), TN_INT64, (double[]){1, 3}), table),
          TN_ERROR_ARGUMENT, "index 3 is out of range for a dim of size 3");
    FAILS(tn_index_select(context, slot(), table, 1, VECTOR(TN_INT32, -1)), TN_ERROR_ARGUMENT,
          "index -1");
    FAILS(tn_embedding(context, y, table, table), TN_ERROR_DTYPE, "int64 or int32");
    HOLDS(*y, 20, 21, 0, 1);
}
END_TEST

START_TEST(cat_joins_and_promotes) {
    const tn_tensor *parts[] = {tensor_of(TN_INTS(2, 1), TN_INT32, (double[]){1, 4}),
                                guarded(TN_INTS(0), TN_INT8, DENSE),
                                tensor_of(TN_INTS(2, 2), TN_FLOAT16, (double[]){2, 3, 5, 6})};
    tn_tensor *y = guarded(TN_INTS(2, 3), TN_FLOAT16, REVERSED);
    OK(tn_cat(context, &y, (tn_tensors){parts, 3}, -1));
    HOLDS(y, 1, 2, 3, 4, 5, 6);
    FAILS(tn_cat(context, slot(), (tn_tensors){parts, 3}, 0), TN_ERROR_SHAPE,
          "int32[2, 1] and float16[2, 2] differ outside dim 0");
    FAILS(tn_cat(context, slot(), (tn_tensors){parts, 0}, 0), TN_ERROR_ARGUMENT,
          "'tensors' is empty");
}
END_TEST

START_TEST(tril_zeroes_above_the_diagonal) {
    const tn_tensor *x = tensor_of(TN_INTS(2, 3), dtypes[_i], (double[]){1, 2, 3, 4, 5, 6});
    tn_tensor **y = slot();
    OK(tn_tril(context, y, x, 0));
    HOLDS(*y, 1, 0, 0, 4, 5, 0);
    OK(tn_tril(context, y, x, -1));
    HOLDS(*y, 0, 0, 0, 4, 0, 0);
    OK(tn_tril(context, y, x, INT64_MAX));
    HOLDS(*y, 1, 2, 3, 4, 5, 6);
}
END_TEST

START_TEST(full_and_arange_make_what_pytorch_makes) {
    tn_tensor **filled = slot(), **whole = slot(), **fractions = slot(), **none = slot();
    OK(tn_full(context, filled, TN_INTS(3), 2.9, TN_INT8, device));
    HOLDS(*filled, 2, 2, 2);
    OK(tn_arange(context, whole, 5, -2, -3, TN_NO_DTYPE, device));
    HOLDS(*whole, 5, 2, -1);
    ck_assert(tn_tensor_dtype(*whole) == TN_INT64 && tn_tensor_device(*whole).type == device.type);
    OK(tn_arange(context, fractions, 0, 1, 0.25, TN_NO_DTYPE, device));
    HOLDS(*fractions, 0, 0.25, 0.5, 0.75);
    OK(tn_arange(context, none, 1, 1, 1, TN_NO_DTYPE, device));
    SAME_INTS(tn_tensor_shape(*none), 0);
    FAILS(tn_arange(context, slot(), 0, 1, 0, TN_NO_DTYPE, device), TN_ERROR_ARGUMENT,
          "do not lead");
    FAILS(tn_full(context, slot(), TN_INTS(1), 300, TN_UINT8, device), TN_ERROR_ARGUMENT,
          "beyond the range");
}
END_TEST

enum { DRAWS = 100000 };

static double share_below(const double *values, double bound) {
    int below = 0;
    for (int i = 0; i < DRAWS; i++)
        below += values[i] < bound;
    return (double)below / DRAWS;
}

START_TEST(random_numbers_follow_their_distributions) {
    tn_tensor **flat = slot(), **bell = slot();
    OK(tn_uniform(context, flat, TN_INTS(DRAWS), -1, 3, 7, dtypes[_i], device));
    OK(tn_normal(context, bell, TN_INTS(DRAWS), 1, 2, 7, dtypes[_i], device));
    const double *flats = values_of(*flat), *bells = values_of(*bell);
    ck_assert(share_below(flats, -1) == 0 && share_below(flats, 3) == 1);
    for (int bound = 0; bound <= 2; bound++) { /* within four standard errors */
        ck_assert_double_eq_tol(share_below(flats, bound), (bound + 1) / 4.0, 0.0064);
        ck_assert_double_eq_tol(share_below(bells, 2 * bound), erfc((1 - 2 * bound) / sqrt(8)) / 2,
                                0.0064);
    }
}
END_TEST

START_TEST(the_seed_and_position_alone_decide_a_uniform_number) {
    tn_tensor **here = slot(), **on_host = slot(), **reseeded = slot();
    OK(tn_uniform(context, here, TN_INTS(DRAWS), 0, 1, 0, TN_FLOAT64, device));
    OK(tn_uniform(NULL, on_host, TN_INTS(DRAWS), 0, 1, 0, TN_FLOAT64, tn_cpu()));
    OK(tn_uniform(context, reseeded, TN_INTS(DRAWS), 0, 1, 1, TN_FLOAT64, device));
    ck_assert(same_bits(*here, *on_host) && !same_bits(*here, *reseeded));
    /* Philox4x32-10's published answer for a key and counter of zero starts 6627e8d5 e169c58d. */
    ck_assert_double_eq(values_of(*here)[0], (double)(0x6627e8d5e169c58dU >> 11) * 0x1p-53);
}
END_TEST

void add_index_tests(TCase *tests) {
    tcase_add_loop_test(tests, index_select_matches_a_naive_reference, 0, ALL_DTYPES);
    tcase_add_test(tests, a_bad_index_is_an_error_and_writes_nothing);
    tcase_add_test(tests, cat_joins_and_promotes);
    tcase_add_loop_test(tests, tril_zeroes_above_the_diagonal, 0, ALL_DTYPES - 1);
    tcase_add_test(tests, full_and_arange_make_what_pytorch_makes);
    tcase_add_loop_test(tests, random_numbers_follow_their_distributions, 0, FLOAT_DTYPES);
    tcase_add_test(tests, the_seed_and_position_alone_decide_a_uniform_number);
}
