/* Native kernels take shortcuts for common layouts. Each is compared with the plain way. */
#include "tests/harness.h"

/* Sums of these are exact in any order. */
static tn_tensor *whole_numbers(tn_ints shape, tn_dtype dtype, Layout layout, double low,
                                double high) {
    const double *values = values_of(random_tensor(shape, TN_INT64, DENSE, low, high));
    return filled(guarded(shape, dtype, layout), values);
}

static tn_tensor *laid_out(const tn_tensor *x, Layout layout) {
    return filled(guarded(tn_tensor_shape(x), tn_tensor_dtype(x), layout), values_of(x));
}

/* For a test that makes its call twice. Plans take none of the shortcuts. */
static tn_tensor **under_profile(tn_tensor **results[2], int turn) {
    OK(tn_context_set(context, "profile", turn ? "portable" : "native"));
    return results[turn] = slot();
}

static void check_close(tn_tensor **results[2], double roundings) {
    const double *ours = values_of(*results[0]), *plain = values_of(*results[1]);
    const double error = roundings * tn_dtype_describe(tn_tensor_dtype(*results[0]))->epsilon;
    for (int64_t i = 0; i < tn_tensor_numel(*results[0]); i++)
        if (!(fabs(ours[i] - plain[i]) <= error * fmax(fabs(plain[i]), 1)))
            ck_abort_msg("element %ld is %.17g, not %.17g", i, ours[i], plain[i]);
}

START_TEST(a_line_adds_its_terms_in_the_sources_order) {
    const tn_ints entries = TN_INTS(3, 700);
    const tn_tensor *x = random_tensor(TN_INTS(3, 1100), dtypes[_i], DENSE, -1, 1),
                    *source = random_tensor(entries, dtypes[_i], DENSE, -1, 1);
    for (int places = 4; places <= 1100; places += 1096) {
        const tn_tensor *index = random_tensor(entries, TN_INT64, DENSE, 0, places);
        tn_tensor **by_lines = slot(), **sorted = slot();
        OK(tn_context_set(context, "kernel", on_gpu() ? "scatter_lines" : "scatter_elements"));
        OK(tn_scatter_add(context, by_lines, x, 1, index, source));
        OK(tn_context_set(context, "kernel", "scatter"));
        OK(tn_scatter_add(context, sorted, x, 1, laid_out(index, GAPPED), source));
        ck_assert(same_bits(*by_lines, *sorted));
    }
}
END_TEST

START_TEST(indices_are_checked_on_the_way_to_a_new_result) {
    const tn_tensor *x = random_tensor(TN_INTS(2, 4), TN_FLOAT32, DENSE, 0, 1),
                    *index = tensor_of(TN_INTS(2, 2), TN_INT64, (double[]){0, 1, 4, -1}),
                    *rows = VECTOR(TN_INT64, 1, -3);
    FAILS(tn_gather(context, slot(), x, 1, index), TN_ERROR_ARGUMENT, "index 4");
    FAILS(tn_scatter_add(context, slot(), x, 1, index, x), TN_ERROR_ARGUMENT, "index 4");
    FAILS(tn_index_add(context, slot(), x, 0, rows, x, 1), TN_ERROR_ARGUMENT, "index -3");
    FAILS(tn_index(context, slot(), x, (tn_tensors){&rows, 1}), TN_ERROR_ARGUMENT, "index -3");
    FAILS(tn_cross_entropy(context, slot(), x, rows, NULL, -100, TN_LOSS_MEAN, 0),
          TN_ERROR_ARGUMENT, "target -3");
    OK(tn_gather(context, slot(), x, 1, tensor_of(TN_INTS(1, 1), TN_INT64, (double[]){3})));
}
END_TEST

START_TEST(a_scatter_can_write_over_its_indices) {
    tn_tensor *index = VECTOR(TN_INT64, 2, 0, 0);
    OK(tn_scatter_add(context, &index, VECTOR(TN_INT64, 10, 20, 30), 0, index,
                      VECTOR(TN_INT64, 1, 2, 3)));
    HOLDS(index, 15, 20, 31);
}
END_TEST

START_TEST(rows_that_fill_packs_are_added_to_a_copy) {
    const tn_tensor *x = whole_numbers(TN_INTS(2, 9, 24), dtypes[_i], DENSE, -4, 5),
                    *source = whole_numbers(TN_INTS(2, 13, 24), dtypes[_i], DENSE, -4, 5),
                    *index = random_tensor(TN_INTS(13), TN_INT64, DENSE, 0, 9),
                    *words = random_tensor(TN_INTS(2, 13), TN_INT64, DENSE, 0, 9);
    tn_tensor **sums[2], **gradients[2];
    for (int turn = 0; turn < 2; turn++) {
        OK(tn_index_add(context, under_profile(sums, turn), x, 1, index, source, 2));
        OK(tn_embedding_dense_backward(context, under_profile(gradients, turn), source, words, 10,
                                       3, false));
    }
    check_close(sums, 0);
    check_close(gradients, 0);
}
END_TEST

START_TEST(pooling_gradients_heed_the_edges) {
    const tn_ints kernel = TN_INTS(3, 2 + _i % 3), stride = TN_INTS(2, 1 + _i % 4),
                  padding = TN_INTS(_i % 2, 1), dilation = TN_INTS(1, 1 + _i / 4);
    const bool ceil_mode = _i % 3 == 1, counts_padding = _i < 3;
    const int64_t divisor = _i == 6 ? -3 : 0;
    const Layout layout = _i % 2 ? CHANNELS_LAST : DENSE;
    const tn_tensor *x = random_tensor(TN_INTS(2, 11, 8, 13), dtypes[_i / 2], layout, 0, 1);
    tn_tensor **maxima = slot(), **indices = slot(), **means = slot(), **of_maxima[2],
              **of_means[2];
    OK(tn_max_pool2d_with_indices(context, maxima, indices, x, kernel, stride, padding, dilation,
                                  ceil_mode));
    OK(tn_avg_pool2d(context, means, x, kernel, stride, padding, ceil_mode, counts_padding,
                     divisor));
    for (int turn = 0; turn < 2; turn++) {
        OK(tn_max_pool2d_with_indices_backward(context, under_profile(of_maxima, turn), *maxima, x,
                                               kernel, stride, padding, dilation, ceil_mode,
                                               *indices));
        OK(tn_avg_pool2d_backward(context, under_profile(of_means, turn), *means, x, kernel, stride,
                                  padding, ceil_mode, counts_padding, divisor));
    }
    check_close(of_maxima, 2);
    check_close(of_means, 3);
}
END_TEST

START_TEST(a_plan_adds_an_averages_shares_in_order) {
    const tn_tensor *x = random_tensor(TN_INTS(1, 2, 6, 7), TN_FLOAT64, DENSE, -1, 1);
    tn_tensor **gradients[2];
    OK(tn_context_set(context, "profile", "portable"));
    for (int turn = 0; turn < 2; turn++) {
        const tn_tensor *laid = laid_out(x, turn ? CHANNELS_LAST : DENSE);
        OK(tn_avg_pool2d_backward(context, gradients[turn] = slot(), laid, laid, TN_INTS(3),
                                  TN_INTS(1), TN_INTS(1), false, true, 0));
    }
    check_close(gradients, 0);
}
END_TEST

START_TEST(losses_are_summed_as_their_terms_are_made) {
    const int64_t classes = _i < FLOAT_DTYPES ? 2104 : 37;
    const tn_dtype dtype = dtypes[_i % FLOAT_DTYPES];
    const tn_tensor *x = random_tensor(TN_INTS(5, classes), dtype, DENSE, -6, 6),
                    *unit = random_tensor(TN_INTS(5, classes), dtype, DENSE, 0, 1),
                    *targets = VECTOR(TN_INT64, 36, -100, 0, 5, 5);
    tn_tensor **squares[2], **binary[2], **entropies[2];
    for (int turn = 0; turn < 2; turn++) {
        OK(tn_mse_loss(context, under_profile(squares, turn), x, unit, TN_LOSS_MEAN));
        OK(tn_binary_cross_entropy_with_logits(context, under_profile(binary, turn), x, unit, NULL,
                                               NULL, TN_LOSS_SUM));
        OK(tn_cross_entropy(context, under_profile(entropies, turn), x, targets, NULL, -100,
                            TN_LOSS_NONE, 0));
    }
    check_close(squares, 4);
    check_close(binary, 4);
    check_close(entropies, 4);
}
END_TEST

START_TEST(a_groups_gradients_come_from_sums_over_its_planes) {
    const tn_dtype dtype = dtypes[_i];
    const tn_ints shape = TN_INTS(2, 6, on_gpu() ? 12000 : 72), groups = TN_INTS(2, 2);
    const tn_tensor *x = random_tensor(shape, dtype, DENSE, -1, 1),
                    *dy = random_tensor(shape, dtype, DENSE, -0.1, 0.1),
                    *mean = random_tensor(groups, dtype, DENSE, -1, 1),
                    *rstd = random_tensor(groups, dtype, DENSE, 1, 2),
                    *weight = random_tensor(TN_INTS(6), dtype, DENSE, -1, 1);
    tn_tensor **of_input[2], **of_weight[2], **of_bias[2];
    for (int turn = 0; turn < 2; turn++)
        OK(tn_native_group_norm_backward(context, under_profile(of_input, turn),
                                         of_weight[turn] = slot(), of_bias[turn] = slot(), dy, x,
                                         mean, rstd, weight, 2));
    check_close(of_input, 4);
    check_close(of_weight, 64);
    check_close(of_bias, 64);
}
END_TEST

START_TEST(a_sine_does_not_depend_on_its_neighbours) {
    enum { COUNT = 150 };
    double *angles = values_of(random_tensor(TN_INTS(COUNT), TN_FLOAT32, DENSE, -100, 100));
    tn_tensor **calm = slot(), **wild = slot();
    OK((_i ? tn_cos : tn_sin)(context, calm, tensor_of(TN_INTS(COUNT), TN_FLOAT32, angles)));
    angles[2] = -0x1p60, angles[71] = 0x1p20;
    OK((_i ? tn_cos : tn_sin)(context, wild, tensor_of(TN_INTS(COUNT), TN_FLOAT32, angles)));
    const double *before = values_of(*calm), *after = values_of(*wild);
    for (int i = 0; i < COUNT; i++) {
        ck_assert(i == 2 || i == 71 || before[i] == after[i]);
        ck_assert(fabs(after[i] - (_i ? cos : sin)(angles[i])) <= 0x1p-23);
    }
}
END_TEST

START_TEST(any_and_all_see_each_byte_of_a_word) {
    enum { SIDE = 24 };
    double diagonal[SIDE + 1][SIDE] = {{0}};
    for (int i = 0; i < SIDE; i++)
        diagonal[i][i] = 1;
    tn_tensor **others = slot(), **any = slot(), **all = slot();
    const tn_tensor *x = tensor_of(TN_INTS(SIDE + 1, SIDE), TN_BOOL, &diagonal[0][0]);
    OK(tn_logical_not(context, others, x));
    OK(tn_any(context, any, x, TN_INTS(1), false));
    OK(tn_all(context, all, *others, TN_INTS(1), false));
    const double *anys = values_of(*any), *alls = values_of(*all);
    for (int i = 0; i <= SIDE; i++)
        ck_assert(anys[i] == (i < SIDE) && alls[i] == (i == SIDE));
}
END_TEST

START_TEST(dense_bfloat16_has_the_bits_of_strided) {
    const tn_ints shape = TN_INTS(2, 64);
    double *values = values_of(random_tensor(shape, TN_BFLOAT16, DENSE, -3, 3));
    values[4] = values[7] = (double)NAN;
    const tn_tensor *y = random_tensor(shape, TN_BFLOAT16, DENSE, 1, 9);
    tn_tensor **quotients[2], **blends[2];
    for (int turn = 0; turn < 2; turn++) {
        const tn_tensor *x =
            filled(guarded(shape, TN_BFLOAT16, turn ? GAPPED : MISALIGNED), values);
        OK(tn_addcdiv(context, quotients[turn] = slot(), x, x, y, 0.3));
        OK(tn_lerp(context, blends[turn] = slot(), y, x, number(0.123)));
    }
    const size_t bytes = (size_t)count_of(shape) * sizeof(double);
    ck_assert(memcmp(values_of(*quotients[0]), values_of(*quotients[1]), bytes) == 0);
    ck_assert(memcmp(values_of(*blends[0]), values_of(*blends[1]), bytes) == 0);
}
END_TEST

START_TEST(streaks_of_indices_may_wrap_round) {
    double order[20];
    for (int i = 0; i < COUNT_OF(order); i++)
        order[i] = i < 19 ? i - 9 : 3;
    const tn_tensor *x = random_tensor(TN_INTS(70, 10), dtypes[_i], DENSE, 0, 1),
                    *indices[] = {NULL, tensor_of(TN_INTS(20), TN_INT64, order)};
    tn_tensor **y = slot();
    OK(tn_index(context, y, x, (tn_tensors){indices, 2}));
    const double *xs = values_of(x), *ys = values_of(*y);
    for (int i = 0; i < 70 * 20; i++)
        if (ys[i] != xs[i / 20 * 10 + (int)(order[i % 20] + 10) % 10])
            ck_abort_msg("element %d", i);
}
END_TEST

void add_shortcuts_tests(TCase *tests) {
    tcase_add_test(tests, indices_are_checked_on_the_way_to_a_new_result);
    tcase_add_test(tests, a_scatter_can_write_over_its_indices);
    tcase_add_test(tests, any_and_all_see_each_byte_of_a_word);
    if (backend->setting && strcmp(backend->setting, "profile") == 0) return;
    if (device.type != TN_DEVICE_CPU && device.type != TN_DEVICE_CUDA) return;
    tcase_add_loop_test(tests, a_line_adds_its_terms_in_the_sources_order, 0, FLOAT_DTYPES);
    tcase_add_loop_test(tests, rows_that_fill_packs_are_added_to_a_copy, 0, FLOAT_DTYPES);
    tcase_add_loop_test(tests, pooling_gradients_heed_the_edges, 0, 2 * FLOAT_DTYPES);
    tcase_add_test(tests, a_plan_adds_an_averages_shares_in_order);
    tcase_add_loop_test(tests, losses_are_summed_as_their_terms_are_made, 0, 2 * FLOAT_DTYPES);
    tcase_add_loop_test(tests, a_groups_gradients_come_from_sums_over_its_planes, 0, FLOAT_DTYPES);
    tcase_add_loop_test(tests, a_sine_does_not_depend_on_its_neighbours, 0, 2);
    tcase_add_loop_test(tests, streaks_of_indices_may_wrap_round, 0, FLOAT_DTYPES);
    if (!on_gpu()) tcase_add_test(tests, dense_bfloat16_has_the_bits_of_strided);
}
