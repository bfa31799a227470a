/* Pooling with indices, in other ranks than 2-D, its backward ops, and folding. */
#include "tests/harness.h"

#define SHAPED(shape, dtype, ...) tensor_of(shape, dtype, (double[]){__VA_ARGS__})

static tn_tensor *blank(tn_ints shape, tn_dtype dtype) {
    return random_tensor(shape, dtype, DENSE, 0, 1);
}

START_TEST(the_first_maximum_wins_but_the_last_nan) {
    const double inf = (double)INFINITY, nan = (double)NAN;
    const tn_tensor *x =
        SHAPED(TN_INTS(1, 12), dtypes[_i], 1, 5, 5, -inf, -inf, -inf, nan, 9, nan, 3, 2, 4);
    tn_tensor **values = slot(), **indices = slot(), **adaptive = slot();
    OK(tn_max_pool1d_with_indices(context, values, indices, x, TN_INTS(3), TN_NO_INTS, TN_NO_INTS,
                                  TN_NO_INTS, false));
    HOLDS(*indices, 1, 3, 8, 11);
    const double *maxima = values_of(*values);
    ck_assert(maxima[0] == 5 && maxima[1] == -inf && isnan(maxima[2]) && maxima[3] == 4);
    OK(tn_adaptive_max_pool1d(context, slot(), adaptive, x, TN_INTS(4)));
    HOLDS(*adaptive, 1, 3, 8, 11);
    tn_tensor **kept = slot();
    OK(tn_adaptive_max_pool1d(context, slot(), kept, x, TN_INTS(TN_INPUT_SIZE)));
    SAME_INTS(tn_tensor_shape(*kept), 1, 12);
}
END_TEST

START_TEST(an_index_counts_through_all_spatial_dims_of_a_channel) {
    const tn_ints shape = TN_INTS(1, 2, 2, 2, 2);
    const tn_tensor *x = filled(guarded(shape, TN_FLOAT32, (Layout)_i),
                                (double[]){0, 1, 2, 3, 4, 9, 6, 7, 0, 1, 8, 3, 4, 5, 6, 7});
    tn_tensor **values = slot(), **indices = slot(), **gradient = slot();
    OK(tn_max_pool3d_with_indices(context, values, indices, x, TN_INTS(2, 2, 1), TN_NO_INTS,
                                  TN_NO_INTS, TN_NO_INTS, false));
    HOLDS(*values, 6, 9, 8, 7);
    HOLDS(*indices, 6, 5, 2, 7);
    OK(tn_max_pool3d_with_indices_backward(context, gradient, *values, x, TN_INTS(2, 2, 1),
                                           TN_NO_INTS, TN_NO_INTS, TN_NO_INTS, false, *indices));
    HOLDS(*gradient, 0, 0, 0, 0, 0, 9, 6, 0, 0, 0, 8, 0, 0, 0, 0, 7);
}
END_TEST

START_TEST(windows_add_their_gradients_and_stray_indices_are_ignored) {
    const tn_ints shape = TN_INTS(1, 1, 5);
    const tn_tensor *dy = SHAPED(shape, dtypes[_i], 1, 2, 4, 8, 16),
                    *indices = SHAPED(shape, TN_INT64, 1, 1, 1, 0, 1e15);
    tn_tensor **dx = slot();
    OK(tn_max_pool2d_with_indices_backward(context, dx, dy, dy, TN_INTS(1, 3), TN_INTS(1),
                                           TN_INTS(0, 1), TN_NO_INTS, false, indices));
    HOLDS(*dx, 0, 7, 0, 0, 0);
}
END_TEST

START_TEST(an_average_shares_its_gradient_by_the_count_that_it_divided_by) {
    const tn_dtype dtype = dtypes[_i];
    const tn_tensor *x = blank(TN_INTS(1, 1, 3), dtype),
                    *dy = SHAPED(TN_INTS(1, 1, 4), dtype, 2, 4, 8, 16);
    tn_tensor **dx = slot(), **volume = slot();
    OK(tn_avg_pool2d_backward(context, dx, dy, x, TN_INTS(1, 2), TN_INTS(1), TN_INTS(0, 1), false,
                              true, 0));
    HOLDS(*dx, 3, 6, 12);
    OK(tn_avg_pool2d_backward(context, dx, dy, x, TN_INTS(1, 2), TN_INTS(1), TN_INTS(0, 1), false,
                              false, 0));
    HOLDS(*dx, 4, 6, 20);
    OK(tn_adaptive_avg_pool2d_backward(context, dx, dy, x));
    HOLDS(*dx, 4, 6, 20);
    OK(tn_adaptive_avg_pool3d_backward(context, volume, SHAPED(TN_INTS(1, 2, 1, 1), dtype, 4, 8),
                                       blank(TN_INTS(1, 3, 1, 2), dtype)));
    HOLDS(*volume, 1, 1, 3, 3, 2, 2);
}
END_TEST

/* Enough channels for several tasks in a sample, and a last one that is partly filled. */
START_TEST(channels_last_gives_the_same_gradients) {
    const int64_t side = _i ? 5 : 3; /* with the larger, few inputs are maxima */
    const tn_ints shape = TN_INTS(2, 37, 7, 9), window = TN_INTS(side), stride = TN_INTS(side - 1);
    const tn_tensor *x = blank(shape, TN_FLOAT32);
    const tn_tensor *last = filled(guarded(shape, TN_FLOAT32, CHANNELS_LAST), values_of(x));
    tn_tensor **results[2][2];
    for (int i = 0; i < 2; i++) {
        const tn_tensor *input = i ? last : x;
        tn_tensor **y = slot(), **indices = slot();
        OK(tn_max_pool2d_with_indices(context, y, indices, input, window, stride, TN_NO_INTS,
                                      TN_NO_INTS, false));
        OK(tn_max_pool2d_with_indices_backward(context, results[i][0] = slot(), *y, input, window,
                                               stride, TN_NO_INTS, TN_NO_INTS, false, *indices));
        OK(tn_avg_pool2d_backward(context, results[i][1] = slot(), *y, input, window, stride,
                                  TN_NO_INTS, false, true, 0));
    }
    for (int op = 0; op < 2; op++) {
        ck_assert(tn_tensor_is_contiguous(*results[1][op], TN_CHANNELS_LAST));
        ck_assert(same_bits(*results[0][op], *results[1][op]));
    }
}
END_TEST

START_TEST(folding_adds_up_the_windows_that_unfolding_cut_out) {
    const tn_ints window = TN_INTS(2), dilation = TN_INTS(1, 2), padding = TN_INTS(0, 1);
    const tn_tensor *image = SHAPED(TN_INTS(1, 2, 3), dtypes[_i], 1, 2, 3, 4, 5, 6);
    tn_tensor **columns = slot(), **folded = slot();
    OK(tn_im2col(context, columns, image, window, dilation, padding, TN_NO_INTS));
    SAME_INTS(tn_tensor_shape(*columns), 4, 3);
    HOLDS(*columns, 0, 1, 2, 2, 3, 0, 0, 4, 5, 5, 6, 0);
    OK(tn_col2im(context, folded, *columns, TN_INTS(2, 3), window, dilation, padding, TN_NO_INTS));
    HOLDS(*folded, 1, 4, 3, 4, 10, 6);
    FAILS(tn_col2im(context, slot(), *columns, TN_INTS(3), window, dilation, padding, TN_NO_INTS),
          TN_ERROR_SHAPE, "has 2 by 3 windows");
    FAILS(
        tn_col2im(context, slot(), *columns, TN_INTS(3), TN_INTS(3), dilation, padding, TN_NO_INTS),
        TN_ERROR_SHAPE, "channels * 9");
}
END_TEST

START_TEST(bad_pooling_arguments_are_named) {
    const tn_tensor *x = blank(TN_INTS(2, 4, 4), TN_FLOAT32),
                    *dy = blank(TN_INTS(2, 2, 2), TN_FLOAT32);
    FAILS(tn_avg_pool2d_backward(context, slot(), dy, x, TN_INTS(3), TN_NO_INTS, TN_NO_INTS, false,
                                 true, 0),
          TN_ERROR_SHAPE, "grad_output is float32[2, 2, 2]");
    FAILS(tn_adaptive_max_pool2d_backward(context, slot(), dy, x, dy), TN_ERROR_DTYPE, "indices");
    FAILS(tn_adaptive_avg_pool2d_backward(context, slot(), blank(TN_INTS(3, 2, 2), TN_FLOAT32), x),
          TN_ERROR_SHAPE, "grad_output");
    FAILS(tn_max_pool3d(context, slot(), x, TN_INTS(1), TN_NO_INTS, TN_NO_INTS, TN_NO_INTS, false),
          TN_ERROR_SHAPE, "depth, height, width");
    FAILS(tn_avg_pool3d(context, slot(), blank(TN_INTS(1, 2, 4, 4), TN_FLOAT32), TN_INTS(3),
                        TN_NO_INTS, TN_INTS(1), false, true, 0),
          TN_ERROR_SHAPE, "larger than the input");
}
END_TEST

void add_pool_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_first_maximum_wins_but_the_last_nan, 0, FLOAT_DTYPES);
    tcase_add_loop_test(tests, an_index_counts_through_all_spatial_dims_of_a_channel, 0, LAYOUTS);
    tcase_add_loop_test(tests, windows_add_their_gradients_and_stray_indices_are_ignored, 0,
                        FLOAT_DTYPES);
    tcase_add_loop_test(tests, an_average_shares_its_gradient_by_the_count_that_it_divided_by, 0,
                        FLOAT_DTYPES);
    tcase_add_loop_test(tests, channels_last_gives_the_same_gradients, 0, 2);
    tcase_add_loop_test(tests, folding_adds_up_the_windows_that_unfolding_cut_out, 0, FLOAT_DTYPES);
    tcase_add_test(tests, bad_pooling_arguments_are_named);
}
