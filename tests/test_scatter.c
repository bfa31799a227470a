/* Gathering, scattering and padding: known values, refusals, and the orders that plans state. */
#include "tests/harness.h"

#define MATRIX(dtype, rows, columns, ...)                                                          \
    tensor_of(TN_INTS(rows, columns), dtype, (double[]){__VA_ARGS__})
#define INDICES(...)                                                                               \
    ((tn_tensors){(const tn_tensor *const[]){__VA_ARGS__},                                         \
                  COUNT_OF(((const tn_tensor *const[]){__VA_ARGS__}))})

static tn_tensor *one_to_six(tn_dtype dtype) {
    return MATRIX(dtype, 2, 3, 1, 2, 3, 4, 5, 6);
}

START_TEST(gather_and_scatter_move_single_elements) {
    const tn_tensor *x = one_to_six(dtypes[_i]), *index = MATRIX(TN_INT64, 2, 2, 2, 0, 1, 1);
    const tn_tensor *src = MATRIX(dtypes[_i], 2, 3, 10, 20, 99, 30, 40, 99);
    tn_tensor **picked = slot(), **y = slot();
    OK(tn_gather(context, picked, x, 1, index));
    HOLDS(*picked, 3, 1, 5, 5);
    OK(tn_scatter(context, y, x, 1, index, src));
    HOLDS(*y, 20, 2, 10, 4, 40, 6);
    OK(tn_scatter(context, y, x, -1, index, number(7)));
    HOLDS(*y, 7, 2, 7, 4, 7, 6);
    OK(tn_scatter_add(context, y, x, 1, index, src));
    HOLDS(*y, 21, 2, 13, 4, 75, 6);
}
END_TEST

START_TEST(scatter_reduce_leaves_alone_what_no_index_names) {
    const tn_dtype dtype = _i ? TN_INT32 : TN_FLOAT32;
    const tn_tensor *x = VECTOR(dtype, 4, 9, 1), *index = VECTOR(TN_INT32, 0, 0, 2),
                    *src = VECTOR(dtype, -2, -5, 3);
    tn_tensor **y = slot();
    OK(tn_scatter_reduce(context, y, x, 0, index, src, TN_SCATTER_PROD, true));
    HOLDS(*y, 40, 9, 3);
    OK(tn_scatter_reduce(context, y, x, 0, index, src, TN_SCATTER_MEAN, false));
    HOLDS(*y, _i ? -4 : -3.5, 9, 3);
    OK(tn_scatter_reduce(context, y, x, 0, index, src, TN_SCATTER_AMAX, false));
    HOLDS(*y, -2, 9, 3);
    OK(tn_scatter_reduce(context, y, x, 0, index, src, TN_SCATTER_AMIN, true));
    HOLDS(*y, -5, 9, 1);
}
END_TEST

START_TEST(embeddings_gradient_skips_padding_and_scales_by_frequency) {
    const tn_tensor *gradient = MATRIX(dtypes[_i], 4, 2, 1, 2, 3, 4, 5, 6, 7, 8);
    const tn_tensor *tokens = VECTOR(TN_INT64, 2, 0, 2, 1);
    tn_tensor **y = slot();
    OK(tn_embedding_dense_backward(context, y, gradient, tokens, 4, -1, false));
    HOLDS(*y, 3, 4, 7, 8, 6, 8, 0, 0);
    OK(tn_embedding_dense_backward(context, y, gradient, tokens, 4, 0, true));
    HOLDS(*y, 0, 0, 7, 8, 3, 4, 0, 0);
}
END_TEST

/* More rows than one digit of a radix sort tells apart, and more columns than a run holds. */
START_TEST(index_add_matches_a_naive_reference) {
    enum { ROWS = 300, COUNT = 400 };
    const int64_t width = (int64_t[]){1, 3, 1100}[_i];
    const tn_tensor *x = random_tensor(TN_INTS(ROWS, width), TN_FLOAT32, DENSE, -1, 1),
                    *source = random_tensor(TN_INTS(COUNT, width), TN_FLOAT32, GAPPED, -1, 1),
                    *index = random_tensor(TN_INTS(COUNT), TN_INT64, DENSE, 0, ROWS);
    const double *xs = values_of(x), *terms = values_of(source), *rows = values_of(index);
    Truth *truths = zeroed(ROWS * width, sizeof *truths);
    for (int64_t i = 0; i < ROWS * width; i++)
        truths[i] = (Truth){xs[i], 8};
    for (int64_t i = 0; i < COUNT * width; i++)
        truths[(int64_t)rows[i / width] * width + i % width].value += terms[i];
    tn_tensor **y = slot();
    OK(tn_index_add(context, y, x, 0, index, source, 1));
    check_truths(*y, truths, 4 * accumulator_epsilon(TN_FLOAT32), "index_add");
}
END_TEST

START_TEST(advanced_indices_broadcast_wrap_and_mask) {
    tn_tensor *x = one_to_six(TN_FLOAT32), **cube = slot();
    tn_tensor **columns = slot(), **masked = slot(), **apart = slot(), **put = slot();
    OK(tn_index(context, columns, x, INDICES(NULL, VECTOR(TN_INT32, -1, 0))));
    HOLDS(*columns, 3, 1, 6, 4);
    const tn_tensor *mask = MATRIX(TN_BOOL, 2, 3, 0, 1, 0, 1, 0, 1);
    OK(tn_index(context, masked, x, INDICES(mask)));
    HOLDS(*masked, 2, 4, 6);
    OK(tn_index_put(context, put, x, INDICES(mask), VECTOR(TN_FLOAT32, 0), false));
    HOLDS(*put, 1, 0, 3, 0, 5, 0);

    /* Indices that a whole dim separates come first in the result. */
    OK(tn_view(cube, tensor_of(TN_INTS(8), TN_FLOAT32, (double[]){0, 1, 2, 3, 4, 5, 6, 7}),
               TN_INTS(2, 2, 2)));
    const tn_tensor *first = VECTOR(TN_INT64, 1, 0, 1), *last = VECTOR(TN_INT64, 1);
    OK(tn_index(context, apart, *cube, INDICES(first, NULL, last)));
    SAME_INTS(tn_tensor_shape(*apart), 3, 2);
    HOLDS(*apart, 5, 7, 1, 3, 5, 7);
    OK(tn_index_put(context, cube, *cube, INDICES(first, NULL, last), *apart, true));
    HOLDS(*cube, 0, 2, 2, 6, 4, 15, 6, 21);
}
END_TEST

START_TEST(each_mode_pads_and_has_its_gradient) {
    const tn_tensor *x = MATRIX(TN_FLOAT32, 1, 3, 1, 2, 3);
    const tn_tensor *gradient = MATRIX(TN_FLOAT32, 1, 6, 1, 2, 4, 8, 16, 32);
    tn_tensor **y = slot(), **cropped = slot(), **back = slot();
    OK(tn_pad(context, y, x, TN_INTS(2, 1), TN_PAD_CONSTANT, 9));
    HOLDS(*y, 9, 9, 1, 2, 3, 9);
    OK(tn_pad(context, y, x, TN_INTS(2, 1), TN_PAD_REFLECT, 0));
    HOLDS(*y, 3, 2, 1, 2, 3, 2);
    OK(tn_pad(context, y, x, TN_INTS(2, 1), TN_PAD_REPLICATE, 0));
    HOLDS(*y, 1, 1, 1, 2, 3, 3);
    OK(tn_pad(context, y, x, TN_INTS(2, 1), TN_PAD_CIRCULAR, 0));
    HOLDS(*y, 2, 3, 1, 2, 3, 1);
    OK(tn_pad(context, cropped, x, TN_INTS(-1, 0, 0, 1), TN_PAD_CONSTANT, 0));
    HOLDS(*cropped, 2, 3, 0, 0);
    OK(tn_reflection_pad_backward(context, back, gradient, x, TN_INTS(2, 1)));
    HOLDS(*back, 4, 42, 17);
    OK(tn_replication_pad_backward(context, back, gradient, x, TN_INTS(2, 1)));
    HOLDS(*back, 7, 8, 48);
}
END_TEST

START_TEST(a_bad_index_changes_nothing) {
    tn_tensor *x = one_to_six(TN_FLOAT32), *index = MATRIX(TN_INT64, 2, 3, 0, 1, 2, 0, 1, 3);
    const tn_tensor *ones = MATRIX(TN_FLOAT32, 2, 3, 1, 1, 1, 1, 1, 1),
                    *rows = VECTOR(TN_INT64, 0, -1);
    FAILS(tn_gather(context, &x, ones, 1, index), TN_ERROR_ARGUMENT,
          "index 3 is out of range for a dim of size 3");
    FAILS(tn_scatter_add(context, &x, x, 1, index, ones), TN_ERROR_ARGUMENT, "index 3");
    FAILS(tn_index_add(context, &x, ones, 0, rows, ones, 1), TN_ERROR_ARGUMENT, "index -1");
    FAILS(tn_embedding_dense_backward(context, &x, ones, rows, 2, -1, false), TN_ERROR_ARGUMENT,
          "index -1");
    FAILS(tn_index_put(context, &x, x, INDICES(VECTOR(TN_INT64, -2, -3)), ones, false),
          TN_ERROR_ARGUMENT, "index -3");
    HOLDS(x, 1, 2, 3, 4, 5, 6);
}
END_TEST

START_TEST(bad_arguments_are_refused) {
    const tn_tensor *x = one_to_six(TN_FLOAT32), *index = one_to_six(TN_INT64),
                    *row = VECTOR(TN_INT64, 0);
    FAILS(tn_gather(context, slot(), x, 0, row), TN_ERROR_SHAPE, "does not fit within 'input'");
    FAILS(tn_scatter(context, slot(), x, 0, index, index), TN_ERROR_DTYPE, "'src' is int64");
    FAILS(tn_index_add(context, slot(), x, 0, row, x, 1), TN_ERROR_SHAPE, "not the slices");
    FAILS(tn_index(context, slot(), x, INDICES(row, row, row)), TN_ERROR_SHAPE, "too many indices");
    FAILS(tn_index(context, slot(), x, INDICES(NULL)), TN_ERROR_ARGUMENT, "holds no tensor");
    FAILS(tn_index(context, slot(), x, INDICES(VECTOR(TN_BOOL, 1))), TN_ERROR_SHAPE, "the mask");
    FAILS(tn_index_put(context, slot(), x, INDICES(row), x, false), TN_ERROR_SHAPE,
          "does not broadcast");
    FAILS(tn_pad(context, slot(), x, TN_INTS(1), TN_PAD_CONSTANT, 0), TN_ERROR_ARGUMENT, "a pair");
    FAILS(tn_pad(context, slot(), x, TN_INTS(3, 0), TN_PAD_REFLECT, 0), TN_ERROR_SHAPE,
          "too short");
    FAILS(tn_pad(context, slot(), x, TN_INTS(1, 0), TN_PAD_REFLECT, 1), TN_ERROR_ARGUMENT,
          "only constant");
    FAILS(tn_pad(context, slot(), x, TN_INTS(INT64_MAX, 1), TN_PAD_CONSTANT, 0), TN_ERROR_SHAPE,
          "cannot be padded");
}
END_TEST

START_TEST(a_gather_that_pytorchs_cpu_gets_wrong_is_not_verified) {
    OK(tn_context_set(context, "profile", "torch"));
    const tn_tensor *x = tensor_of(TN_INTS(2, 2), TN_FLOAT32, (double[]){1, 2, 3, 4});
    tn_tensor **rows = slot(), **y = slot();
    OK(tn_expand(rows, tensor_of(TN_INTS(1, 1), _i ? TN_INT32 : TN_INT64, (double[]){1}),
                 TN_INTS(1, 2)));
    OK(tn_gather(context, y, x, 0, *rows));
    ck_assert_int_eq(last_kernel.fidelity == TN_APPROXIMATE, _i);
    HOLDS(*y, 3, 4);
}
END_TEST

START_TEST(atomics_are_approximate_only_where_terms_collide) {
    if (device.type == TN_DEVICE_CPU) device = tn_sim(TN_SIM_H100);
    OK(tn_context_set(context, "profile", "torch"));
    const tn_tensor *x = VECTOR(TN_FLOAT32, 1, 2, 3), *apart = VECTOR(TN_INT64, 2, 0, 1),
                    *colliding = VECTOR(TN_INT64, 2, 0, 2);
    OK(tn_scatter_add(context, slot(), x, 0, apart, x));
    ck_assert_int_eq(last_kernel.claim->basis, TN_RESTS_ON_PYTORCH);
    OK(tn_scatter_add(context, slot(), x, 0, colliding, x));
    ck_assert_int_eq(last_kernel.claim->basis, TN_RESTS_ON_ATOMICS);
    ck_assert_int_eq(last_kernel.fidelity, TN_APPROXIMATE);
    OK(tn_context_set(context, "atomics", "false"));
    OK(tn_scatter_add(context, slot(), x, 0, colliding, x));
    ck_assert_int_eq(last_kernel.claim->basis, TN_RESTS_ON_PYTORCH);
}
END_TEST

void add_scatter_tests(TCase *tests) {
    tcase_add_loop_test(tests, gather_and_scatter_move_single_elements, 0, ALL_DTYPES - 1);
    tcase_add_loop_test(tests, scatter_reduce_leaves_alone_what_no_index_names, 0, 2);
    tcase_add_loop_test(tests, embeddings_gradient_skips_padding_and_scales_by_frequency, 0,
                        FLOAT_DTYPES);
    tcase_add_loop_test(tests, index_add_matches_a_naive_reference, 0, 3);
    tcase_add_test(tests, advanced_indices_broadcast_wrap_and_mask);
    tcase_add_test(tests, each_mode_pads_and_has_its_gradient);
    tcase_add_test(tests, a_bad_index_changes_nothing);
    tcase_add_test(tests, bad_arguments_are_refused);
    if (!on_gpu())
        tcase_add_loop_test(tests, a_gather_that_pytorchs_cpu_gets_wrong_is_not_verified, 0, 2);
    tcase_add_test(tests, atomics_are_approximate_only_where_terms_collide);
}
