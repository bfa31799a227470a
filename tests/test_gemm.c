#include "tests/harness.h"

static const struct {
    Dims a, b, result;
} problems[] = {
    {{1, {1}}, {1, {1}}, {0, {0}}},
    {{1, {2500}}, {1, {2500}}, {0, {0}}},
    {{1, {300}}, {2, {300, 1100}}, {1, {1100}}},
    {{2, {131, 70}}, {1, {70}}, {1, {131}}},
    {{2, {3, 520}}, {2, {520, 140}}, {2, {3, 140}}},
    {{2, {7, 1061}}, {2, {1061, 53}}, {2, {7, 53}}},
    {{2, {19, 2070}}, {2, {2070, 18}}, {2, {19, 18}}},
    {{2, {5, 1}}, {2, {1, 7}}, {2, {5, 7}}},
    {{2, {17, 33}}, {2, {33, 19}}, {2, {17, 19}}},
    {{2, {101, 531}}, {2, {531, 37}}, {2, {101, 37}}},
    {{2, {136, 200}}, {2, {200, 264}}, {2, {136, 264}}},
    {{2, {1160, 8}}, {2, {8, 136}}, {2, {1160, 136}}},
    {{2, {9, 12}}, {2, {12, 1100}}, {2, {9, 1100}}},
    {{3, {5, 7, 9}}, {2, {9, 11}}, {3, {5, 7, 11}}},
    {{2, {7, 9}}, {3, {5, 9, 11}}, {3, {5, 7, 11}}},
    {{3, {3, 20, 24}}, {3, {3, 24, 16}}, {3, {3, 20, 16}}},
    {{3, {2, 5, 300}}, {3, {2, 300, 70}}, {3, {2, 5, 70}}},
    {{4, {2, 1, 4, 5}}, {3, {3, 5, 6}}, {4, {2, 3, 4, 6}}},
    {{1, {6}}, {3, {4, 6, 5}}, {2, {4, 5}}},
    {{2, {3, 0}}, {2, {0, 4}}, {2, {3, 4}}},
    {{2, {0, 3}}, {2, {3, 4}}, {2, {0, 4}}},
};

static const Layout layout_pairs[][2] = {{DENSE, DENSE},
                                         {DENSE, REVERSED},
                                         {REVERSED, DENSE},
                                         {REVERSED, REVERSED},
                                         {MISALIGNED, GAPPED}};

static double keep_as_is(double x) {
    return x;
}
static double truncated_to_tf32(double x) {
    return x == 0 ? 0 : ldexp(trunc(ldexp(x, 10 - ilogb(x))), ilogb(x) - 10);
}
static double rounded_to_tf32(double x) {
    return x == 0 ? 0 : ldexp(nearbyint(ldexp(x, 10 - ilogb(x))), ilogb(x) - 10);
}

static double *inputs_of(const tn_tensor *tensor, double (*prepare)(double)) {
    double *values = values_of(tensor);
    for (int64_t i = 0; i < tn_tensor_numel(tensor); i++)
        values[i] = prepare(values[i]);
    return values;
}

static tn_ints leading(tn_ints shape, int dropped) {
    return (tn_ints){shape.values, shape.count > dropped ? shape.count - dropped : 0};
}

static Truth *true_product(const tn_tensor *a, const tn_tensor *b, tn_ints shape,
                           double (*prepare)(double)) {
    const tn_ints a_shape = tn_tensor_shape(a), b_shape = tn_tensor_shape(b);
    const int64_t m = a_shape.count > 1 ? a_shape.values[a_shape.count - 2] : 1,
                  k = a_shape.values[a_shape.count - 1];
    const int64_t n = b_shape.count > 1 ? b_shape.values[b_shape.count - 1] : 1;
    const tn_ints batch = leading(shape, (a_shape.count > 1) + (b_shape.count > 1));
    const double *as = inputs_of(a, prepare), *bs = inputs_of(b, prepare);
    Truth *truths = zeroed(count_of(shape), sizeof *truths);
    for (int64_t i = 0; i < count_of(shape); i++) {
        const double *row =
            as + (broadcast_position(i / (m * n), batch, leading(a_shape, 2)) * m + i / n % m) * k;
        const double *column =
            bs + broadcast_position(i / (m * n), batch, leading(b_shape, 2)) * k * n + i % n;
        long double sum = 0, scale = 0;
        for (int64_t p = 0; p < k; p++) {
            sum += (long double)row[p] * column[p * n];
            scale += fabs(row[p] * column[p * n]);
        }
        truths[i] = (Truth){sum, scale};
    }
    return truths;
}

static Truth *with_addend(Truth *truths, double alpha, const tn_tensor *addend, double beta,
                          tn_ints shape) {
    const double *values = values_of(addend);
    for (int64_t i = 0; i < count_of(shape); i++) {
        const long double term =
            (long double)beta * values[broadcast_position(i, shape, tn_tensor_shape(addend))];
        truths[i] =
            (Truth){alpha * truths[i].value + term, fabs(alpha) * truths[i].scale + fabsl(term)};
    }
    return truths;
}

/* The terms' signs are random, so their errors do not pile up with k. */
static void check_product(const tn_tensor *result, const Truth *truths, tn_dtype dtype,
                          const char *what) {
    check_truths(result, truths, 16 * accumulator_epsilon(dtype), what);
}

static void round_partial_sums_once(void) {
    OK(tn_context_set(context, "reduced_precision_reduction", "false"));
}

START_TEST(matmul_matches_a_naive_reference) {
    const tn_dtype dtype = dtypes[_i % FLOAT_DTYPES];
    const tn_ints shape = ints_of(&problems[_i / FLOAT_DTYPES].result);
    round_partial_sums_once();
    for (int i = 0; i < COUNT_OF(layout_pairs); i++) {
        const tn_tensor *a = random_tensor(ints_of(&problems[_i / FLOAT_DTYPES].a), dtype,
                                           layout_pairs[i][0], -1, 1);
        const tn_tensor *b = random_tensor(ints_of(&problems[_i / FLOAT_DTYPES].b), dtype,
                                           layout_pairs[i][1], -1, 1);
        tn_tensor *y = guarded(shape, dtype, layout_pairs[i][0]);
        OK(tn_matmul(context, &y, a, b));
        check_product(y, true_product(a, b, shape, keep_as_is), dtype, "matmul");
    }
}
END_TEST

START_TEST(mma_matches_a_naive_reference) {
    const tn_dtype dtype = dtypes[1 + _i % 3];
    const tn_ints shape = ints_of(&problems[_i / 3].result);
    for (int i = 0; i < COUNT_OF(layout_pairs); i++) {
        const tn_tensor *a =
            random_tensor(ints_of(&problems[_i / 3].a), dtype, layout_pairs[i][0], -1, 1);
        const tn_tensor *b =
            random_tensor(ints_of(&problems[_i / 3].b), dtype, layout_pairs[i][1], -1, 1);
        const tn_tensor *c = random_tensor(shape, TN_FLOAT32, layout_pairs[i][1], -1, 1);
        tn_tensor *y = guarded(shape, TN_FLOAT32, DENSE);
        OK(tn_mma(context, &y, a, b, c));
        if (on_gpu()) {
            tn_tensor **simulated = slot();
            OK(tn_mma(context, simulated, moved_to(simulator(), a), moved_to(simulator(), b),
                      moved_to(simulator(), c)));
            ck_assert(same_bits(y, *simulated));
            /* A tensor core truncates, so its errors do pile up with k. */
            if (problems[_i / 3].a.sizes[problems[_i / 3].a.rank - 1] > 2048) continue;
        }
        check_product(y, with_addend(true_product(a, b, shape, truncated_to_tf32), 1, c, 1, shape),
                      dtype, "mma");
    }
}
END_TEST

START_TEST(wmma_rounds_float32_to_nearest_tf32) {
    const tn_ints shape = ints_of(&problems[_i].result);
    OK(tn_context_set(context, "matmul_tf32", "true"));
    for (int i = 0; i < COUNT_OF(layout_pairs); i++) {
        const tn_tensor *a =
            random_tensor(ints_of(&problems[_i].a), TN_FLOAT32, layout_pairs[i][0], -1, 1);
        const tn_tensor *b =
            random_tensor(ints_of(&problems[_i].b), TN_FLOAT32, layout_pairs[i][1], -1, 1);
        tn_tensor **y = slot();
        OK(tn_matmul(context, y, a, b));
        check_product(*y, true_product(a, b, shape, rounded_to_tf32), TN_FLOAT32, "tf32");
    }
}
END_TEST

START_TEST(addmm_matches_a_naive_reference) {
    static const Dims sizes[] = {
        {3, {19, 160, 24}}, {3, {2, 31, 150}}, {3, {150, 31, 2}}, {3, {4, 0, 5}}};
    const tn_dtype dtype = dtypes[_i % FLOAT_DTYPES];
    const int64_t m = sizes[_i / FLOAT_DTYPES].sizes[0], k = sizes[_i / FLOAT_DTYPES].sizes[1],
                  n = sizes[_i / FLOAT_DTYPES].sizes[2];
    const Dims addends[] = {{1, {n}}, {1, {n}}, {2, {m, n}}, {2, {m, 1}}, {0, {0}}};
    const tn_ints shape = TN_INTS(m, n);
    round_partial_sums_once();
    for (int i = 0; i < COUNT_OF(addends); i++) {
        const tn_tensor *a = random_tensor(TN_INTS(m, k), dtype, DENSE, -1, 1),
                        *b = random_tensor(TN_INTS(k, n), dtype, i % 2 ? REVERSED : DENSE, -1, 1);
        const tn_tensor *c = random_tensor(ints_of(&addends[i]), dtype, (Layout)i, -1, 1);
        const double beta = i < 2 ? 1 : -0.5, alpha = i == 0 ? 1 : 1.5;
        tn_tensor **y = slot();
        OK(tn_addmm(context, y, c, a, b, beta, alpha));
        check_product(*y, with_addend(true_product(a, b, shape, keep_as_is), alpha, c, beta, shape),
                      dtype, "addmm");
    }
}
END_TEST

START_TEST(linear_matches_a_naive_reference) {
    const tn_dtype dtype = dtypes[_i];
    const tn_ints shape = TN_INTS(3, 11, 40);
    round_partial_sums_once();
    for (Layout layout = 0; layout < LAYOUTS; layout++) {
        const tn_tensor *x = random_tensor(TN_INTS(3, 11, 24), dtype, layout, -1, 1),
                        *weight = random_tensor(TN_INTS(40, 24), dtype, layout, -1, 1);
        const tn_tensor *bias = random_tensor(TN_INTS(40), dtype, layout, -1, 1);
        tn_tensor **transposed = slot(), **y = slot();
        OK(tn_transpose(transposed, weight, 0, 1));
        Truth *truths = true_product(x, *transposed, shape, keep_as_is);
        OK(tn_linear(context, y, x, weight, NULL));
        check_product(*y, truths, dtype, "linear");
        OK(tn_linear(context, y, x, weight, bias));
        check_product(*y, with_addend(truths, 1, bias, 1, shape), dtype, "linear with a bias");
    }
}
END_TEST

START_TEST(batched_products_match_a_naive_reference) {
    const tn_ints shape = TN_INTS(3, 9, 10);
    const tn_tensor *a = random_tensor(TN_INTS(3, 9, 21), dtypes[_i], DENSE, -1, 1),
                    *b = random_tensor(TN_INTS(3, 21, 10), dtypes[_i], REVERSED, -1, 1);
    const tn_tensor *c = random_tensor(TN_INTS(3, 1, 10), dtypes[_i], GAPPED, -1, 1);
    Truth *truths = true_product(a, b, shape, keep_as_is);
    tn_tensor **y = slot();
    round_partial_sums_once();
    OK(tn_bmm(context, y, a, b));
    check_product(*y, truths, dtypes[_i], "bmm");
    OK(tn_baddbmm(context, y, c, a, b, 2, 0.5));
    check_product(*y, with_addend(truths, 0.5, c, 2, shape), dtypes[_i], "baddbmm");
    FAILS(tn_bmm(context, y, a, guarded(TN_INTS(1, 21, 10), dtypes[_i], DENSE)), TN_ERROR_SHAPE,
          "equal batches");
}
END_TEST

START_TEST(int8_products_are_exact) {
    static const int64_t sizes[][3] = {{1, 1, 1}, {2, 3000, 5}, {33, 130, 47}, {32, 64, 16}};
    const int64_t m = sizes[_i][0], k = sizes[_i][1], n = sizes[_i][2];
    for (int i = 0; i < COUNT_OF(layout_pairs); i++) {
        const tn_tensor *a = random_tensor(TN_INTS(m, k), TN_INT8, layout_pairs[i][0], -128, -100),
                        *b = random_tensor(TN_INTS(k, n), TN_INT8, layout_pairs[i][1], -20, 128);
        tn_tensor *y = guarded(TN_INTS(m, n), TN_INT32, DENSE);
        OK(tn_int_mm(context, &y, a, b));
        check_truths(y, true_product(a, b, TN_INTS(m, n), keep_as_is), 0, "_int_mm");
    }
}
END_TEST

START_TEST(a_beta_of_zero_ignores_nan) {
    const tn_tensor *two = tensor_of(TN_INTS(1, 1), dtypes[_i], (double[]){2});
    tn_tensor **y = slot();
    OK(tn_addmm(context, y, VECTOR(dtypes[_i], NAN), two, two, 0, 3));
    HOLDS(*y, 12);
}
END_TEST

START_TEST(the_output_may_be_an_operand) {
    tn_tensor *x = tensor_of(TN_INTS(2, 2), TN_FLOAT32, (double[]){1, 2, 3, 4});
    OK(tn_addmm(context, &x, x, x, x, 1, 1));
    HOLDS(x, 8, 12, 18, 26);
}
END_TEST

START_TEST(the_cpu_accumulates_in_double_unless_told_otherwise) {
    const int64_t size = _i ? 8 : 1; /* packed, and thin */
    tn_tensor **a = slot(), **b = slot(), **y = slot();
    OK(tn_expand(a, VECTOR(TN_FLOAT32, 0x1p24, 1, 0x1p-26), TN_INTS(size, 3)));
    OK(tn_expand(b, VECTOR(TN_FLOAT32, 1), TN_INTS(3, size)));
    OK(tn_matmul(context, y, *a, *b));
    ck_assert_double_eq(values_of(*y)[0], 16777218);
    OK(tn_context_set(context, "accumulator", "float32"));
    OK(tn_matmul(context, y, *a, *b));
    ck_assert_double_eq(values_of(*y)[0], 16777216);
}
END_TEST

START_TEST(tf32_is_off_until_permitted) {
    enum { SIZE = 256 };
    double *diagonal = zeroed((int64_t)SIZE * SIZE, sizeof *diagonal);
    for (int i = 0; i < SIZE * SIZE; i += SIZE + 1)
        diagonal[i] = 1 + 0x1p-12;
    const tn_tensor *x = tensor_of(TN_INTS(SIZE, SIZE), TN_FLOAT32, diagonal);
    tn_tensor **y = slot();
    OK(tn_matmul(context, y, x, x));
    ck_assert_str_eq(last_kernel.math, "ieee");
    ck_assert_double_gt(values_of(*y)[0], 1);

    OK(tn_context_set(context, "matmul_tf32", "true"));
    OK(tn_matmul(context, y, x, x));
    ck_assert_str_eq(last_kernel.math, on_gpu() ? "tf32" : "ieee");
    ck_assert((values_of(*y)[0] == 1) == on_gpu());
}
END_TEST

START_TEST(the_trace_names_engine_and_math_mode) {
    const tn_tensor *x = random_tensor(TN_INTS(16, 16), TN_FLOAT16, DENSE, -1, 1);
    if (is_backend("cuda")) OK(tn_context_set(context, "gemm", "cublas"));
    OK(tn_matmul(context, slot(), x, x));
    if (is_backend("wmma"))
        ck_assert(strstr(last_kernel.kernel, "gemm_wmma")); /* with four stages or two */
    else
        ck_assert_str_eq(last_kernel.kernel, "gemm_cublas");
    ck_assert_str_eq(last_kernel.math, is_backend("wmma") ? "tensor_core" : "tensor_core_reduced");
    round_partial_sums_once();
    OK(tn_matmul(context, slot(), x, x));
    ck_assert_str_eq(last_kernel.math, "tensor_core");
    OK(tn_context_set(context, "accumulator", "float64"));
    FAILS(tn_matmul(context, slot(), x, x), TN_ERROR_UNSUPPORTED,
          "cannot accumulate float16 in float64");
}
END_TEST

START_TEST(bad_arguments_are_named) {
    const tn_tensor *a = guarded(TN_INTS(2, 3), TN_FLOAT32, DENSE),
                    *b = guarded(TN_INTS(3, 2), TN_FLOAT32, DENSE);
    const tn_tensor *integers = VECTOR(TN_INT32, 1), *doubles = VECTOR(TN_FLOAT64, 1, 2, 3);
    tn_tensor **y = slot();
    FAILS(tn_matmul(context, y, a, a), TN_ERROR_SHAPE,
          "matmul: float32[2, 3] and float32[2, 3] cannot be multiplied");
    FAILS(tn_matmul(context, y, guarded(TN_INTS(2, 1, 1), TN_FLOAT32, DENSE),
                    guarded(TN_INTS(3, 1, 1), TN_FLOAT32, DENSE)),
          TN_ERROR_SHAPE, "cannot be multiplied");
    FAILS(tn_matmul(context, y, a, doubles), TN_ERROR_DTYPE, "one floating dtype");
    FAILS(tn_matmul(context, y, integers, integers), TN_ERROR_DTYPE, "int32");
    FAILS(tn_addmm(context, y, a, a, b, 1, 1), TN_ERROR_SHAPE,
          "cannot add float32[2, 3] to a product of shape [2, 2]");
    FAILS(tn_linear(context, y, a, b, NULL), TN_ERROR_SHAPE, "weight [out, in]");
    FAILS(tn_mma(context, y, doubles, doubles, doubles), TN_ERROR_DTYPE, "not float64");
    ck_assert_ptr_null(*y);
}
END_TEST

void add_gemm_tests(TCase *tests) {
    tcase_add_loop_test(tests, matmul_matches_a_naive_reference, 0,
                        COUNT_OF(problems) * FLOAT_DTYPES);
    if (is_backend("wmma"))
        tcase_add_loop_test(tests, wmma_rounds_float32_to_nearest_tf32, 0, COUNT_OF(problems));
    else
        tcase_add_loop_test(tests, mma_matches_a_naive_reference, 0, COUNT_OF(problems) * 3);
    tcase_add_loop_test(tests, addmm_matches_a_naive_reference, 0, 4 * FLOAT_DTYPES);
    tcase_add_loop_test(tests, linear_matches_a_naive_reference, 0, FLOAT_DTYPES);
    tcase_add_loop_test(tests, batched_products_match_a_naive_reference, 0, FLOAT_DTYPES);
    tcase_add_loop_test(tests, int8_products_are_exact, 0, 4);
    tcase_add_loop_test(tests, a_beta_of_zero_ignores_nan, 0, FLOAT_DTYPES);
    tcase_add_test(tests, the_output_may_be_an_operand);
    if (!is_backend("exact")) tcase_add_test(tests, tf32_is_off_until_permitted);
    if (on_gpu())
        tcase_add_test(tests, the_trace_names_engine_and_math_mode);
    else if (!is_backend("exact"))
        tcase_add_loop_test(tests, the_cpu_accumulates_in_double_unless_told_otherwise, 0, 2);
    tcase_add_test(tests, bad_arguments_are_named);
}
