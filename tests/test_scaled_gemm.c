/* _scaled_mm and _grouped_mm. */
#include "tests/harness.h"

static tn_tensor *matrix(int64_t rows, int64_t columns, tn_dtype dtype, double value) {
    tn_tensor **x = slot();
    OK(tn_full(context, x, TN_INTS(rows, columns), value, dtype, device));
    return *x;
}

static tn_tensor *scale(double value) {
    return VECTOR(TN_FLOAT32, value);
}

START_TEST(scales_and_the_bias_apply_to_rows_and_columns) {
    enum { N = 16 };
    double columns[N];
    for (int j = 0; j < N; j++)
        columns[j] = j;
    tn_tensor **y = slot();
    OK(tn_scaled_mm(context, y, matrix(2, 32, TN_FLOAT8_E5M2, 0.5),
                    matrix(32, N, TN_FLOAT8_E4M3FN, -0.25),
                    tensor_of(TN_INTS(2, 1), TN_FLOAT32, (double[]){1, 3}),
                    tensor_of(TN_INTS(1, N), TN_FLOAT32, columns),
                    tensor_of(TN_INTS(N), TN_BFLOAT16, columns), NULL, TN_BFLOAT16, false));
    const double *values = values_of(*y);
    for (int j = 0; j < N; j++)
        ck_assert(values[j] == -4 * j + j && values[N + j] == -12 * j + j);
}
END_TEST

START_TEST(a_float8_result_saturates_except_on_pytorchs_cpu) {
    const tn_tensor *a = matrix(1, 16, TN_FLOAT8_E4M3FN, 8),
                    *b = matrix(16, 16, TN_FLOAT8_E4M3FN, 8);
    tn_tensor **y = slot();
    OK(tn_scaled_mm(context, y, a, b, scale(1), scale(1), NULL, NULL, TN_NO_DTYPE, false));
    ck_assert_int_eq(tn_tensor_dtype(*y), TN_FLOAT8_E4M3FN);
    ck_assert(is_backend("torch") ? isnan(values_of(*y)[0]) : values_of(*y)[0] == 448);
}
END_TEST

/* After a product of 2^16, the H100's accumulator has no bit left for products of 1. */
START_TEST(the_h100_loses_small_products_until_it_promotes_its_sum) {
    enum { K = 256 };
    tn_tensor *a = matrix(1, K, TN_FLOAT8_E4M3FN, 1), *b = matrix(K, 16, TN_FLOAT8_E4M3FN, 1);
    tn_tensor **first_of_a = slot(), **first_of_b = slot(), **y = slot();
    OK(tn_slice(first_of_a, a, 1, 0, 1, 1));
    OK(tn_slice(first_of_b, b, 0, 0, 1, 1));
    OK(tn_copy(context, *first_of_a, scale(256)));
    OK(tn_copy(context, *first_of_b, scale(256)));
    const bool is_fast = _i;
    OK(tn_scaled_mm(context, y, a, b, scale(1), scale(1), NULL, NULL, TN_FLOAT32, is_fast));
    const double kept = device.type != TN_DEVICE_SIM ? K - 1 : is_fast ? 0 : 128;
    ck_assert_double_eq(values_of(*y)[0], 0x1p16 + kept);
}
END_TEST

START_TEST(scaled_mm_refuses_bad_arguments) {
    const tn_tensor *x = matrix(16, 16, TN_FLOAT8_E4M3FN, 1), *wide = matrix(16, 16, TN_FLOAT32, 1),
                    *one = scale(1);
    FAILS(tn_scaled_mm(context, slot(), wide, x, one, one, NULL, NULL, TN_FLOAT32, false),
          TN_ERROR_DTYPE, "float8 operands");
    FAILS(tn_scaled_mm(context, slot(), x, x, wide, one, NULL, NULL, TN_FLOAT32, false),
          TN_ERROR_SHAPE, "[M, 1] and [1, N]");
    FAILS(tn_scaled_mm(context, slot(), x, x, one, VECTOR(TN_FLOAT16, 1), NULL, NULL, TN_FLOAT32,
                       false),
          TN_ERROR_DTYPE, "float32 scales");
    FAILS(tn_scaled_mm(context, slot(), x, x, one, one, one, NULL, TN_FLOAT32, false),
          TN_ERROR_SHAPE, "'bias'");
    FAILS(tn_scaled_mm(context, slot(), x, x, one, one, NULL, NULL, TN_UINT16, false),
          TN_ERROR_DTYPE, "uint16");
}
END_TEST

START_TEST(groups_are_slices_of_m_n_or_k) {
    const tn_dtype dtype = dtypes[_i];
    const double counting[] = {1, 2, 3, 4, 5, 6};
    const tn_tensor *column = tensor_of(TN_INTS(4, 1), dtype, counting),
                    *row = tensor_of(TN_INTS(1, 4), dtype, counting),
                    *experts = tensor_of(TN_INTS(3, 1, 1), dtype, (double[]){2, 7, -1}),
                    *ends = VECTOR(TN_INT32, 2, 2, 3);
    tn_tensor **by_m = slot(), **by_n = slot(), **by_k = slot(), **batched = slot();
    OK(tn_grouped_mm(context, by_m, column, experts, ends, TN_NO_DTYPE));
    OK(tn_grouped_mm(context, by_n, experts, row, ends, dtype));
    OK(tn_grouped_mm(context, by_k, row, column, ends, TN_NO_DTYPE));
    OK(tn_grouped_mm(context, batched, experts, experts, NULL, TN_NO_DTYPE));
    HOLDS(*by_m, 2, 4, -3, 0);
    HOLDS(*by_n, 2, 4, -3, 0);
    HOLDS(*by_k, 5, 0, 9);
    HOLDS(*batched, 4, 49, 1);
    SAME_INTS(tn_tensor_shape(*by_n), 1, 4);

    FAILS(tn_grouped_mm(context, slot(), column, experts, NULL, TN_NO_DTYPE), TN_ERROR_ARGUMENT,
          "'offs'");
    FAILS(tn_grouped_mm(context, slot(), column, experts, VECTOR(TN_INT32, 1, 2, 5), TN_NO_DTYPE),
          TN_ERROR_ARGUMENT, "holds 5");
    FAILS(tn_grouped_mm(context, slot(), column, experts, VECTOR(TN_INT32, 4), TN_NO_DTYPE),
          TN_ERROR_SHAPE, "each of 1 groups");
}
END_TEST

static const double *small_integers(tn_ints shape) {
    return values_of(random_tensor(shape, TN_INT64, DENSE, -2, 3));
}

START_TEST(groups_of_rows_need_not_fill_a_gpus_tiles) {
    enum { M = 150, K = 8, N = 16, GROUPS = 5 };
    const double ends[GROUPS] = {3, 3, 67, 140, 145}, *a = small_integers(TN_INTS(M, K)),
                 *b = small_integers(TN_INTS(GROUPS, K, N));
    tn_tensor **y = slot();
    OK(tn_grouped_mm(context, y, tensor_of(TN_INTS(M, K), dtypes[_i], a),
                     tensor_of(TN_INTS(GROUPS, K, N), dtypes[_i], b),
                     tensor_of(TN_INTS(GROUPS), TN_INT32, ends), TN_NO_DTYPE));
    Truth *truths = zeroed((int64_t)M * N, sizeof *truths);
    for (int group = 0, row = 0; group < GROUPS; group++)
        for (; row < ends[group]; row++)
            for (int i = 0; i < K * N; i++)
                truths[row * N + i % N].value += a[row * K + i / N] * b[group * K * N + i];
    check_truths(*y, truths, 0, "_grouped_mm");
}
END_TEST

void add_scaled_gemm_tests(TCase *tests) {
    tcase_add_test(tests, scales_and_the_bias_apply_to_rows_and_columns);
    tcase_add_test(tests, a_float8_result_saturates_except_on_pytorchs_cpu);
    if (!is_backend("cuda"))
        tcase_add_loop_test(tests, the_h100_loses_small_products_until_it_promotes_its_sum, 0, 2);
    tcase_add_test(tests, scaled_mm_refuses_bad_arguments);
    tcase_add_loop_test(tests, groups_of_rows_need_not_fill_a_gpus_tiles, 0, FLOAT_DTYPES);
    tcase_add_loop_test(tests, groups_are_slices_of_m_n_or_k, 0, FLOAT_DTYPES);
}
