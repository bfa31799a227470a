/* Interpolation, weight norm, cdist, and the backward ops of those, of the row norms and of
 * attention. The suite `properties` compares them all with `exact`. */
#include "tests/harness.h"

#define TENSOR(shape, ...) tensor_of(shape, TN_FLOAT32, (double[]){__VA_ARGS__})

static tn_tensor *resized(const tn_tensor *x, tn_ints size, tn_interpolation mode,
                          bool align_corners, bool antialias) {
    tn_tensor **y = slot();
    OK(tn_interpolate(context, y, x, size, NULL, mode, align_corners, antialias));
    return *y;
}

static tn_tensor *doubles(tn_ints shape, Layout layout) {
    return random_tensor(shape, TN_FLOAT64, layout, -1, 1);
}

static double dot(const tn_tensor *a, const tn_tensor *b) {
    const double *left = values_of(a), *right = values_of(b);
    double total = 0;
    for (int64_t i = 0; i < tn_tensor_numel(a); i++)
        total += left[i] * right[i];
    return total;
}

START_TEST(interpolation_has_known_values) {
    const tn_tensor *line = TENSOR(TN_INTS(1, 1, 3), 0, 8, 32),
                    *row = TENSOR(TN_INTS(1, 1, 1, 4), 0, 64, 128, 256);
    HOLDS(resized(line, TN_INTS(2), TN_INTERPOLATE_NEAREST, false, false), 0, 8);
    HOLDS(resized(line, TN_INTS(2), TN_INTERPOLATE_NEAREST_EXACT, false, false), 0, 32);
    HOLDS(resized(line, TN_INTS(6), TN_INTERPOLATE_LINEAR, false, false), 0, 2, 6, 14, 26, 32);
    HOLDS(resized(line, TN_INTS(5), TN_INTERPOLATE_LINEAR, true, false), 0, 4, 8, 20, 32);
    HOLDS(resized(row, TN_INTS(1, 2), TN_INTERPOLATE_BICUBIC, false, false), 26, 198);
    HOLDS(resized(TENSOR(TN_INTS(1, 1, 1, 4), 24, 0, 0, 0), TN_INTS(1, 1), TN_INTERPOLATE_BILINEAR,
                  false, true),
          5);
    HOLDS(resized(tensor_of(TN_INTS(1, 1, 2), TN_UINT8, (double[]){7, 255}), TN_INTS(4),
                  TN_INTERPOLATE_NEAREST, false, false),
          7, 7, 255, 255);
}
END_TEST

START_TEST(a_scale_factor_says_where_the_outputs_lie) {
    tn_tensor **y = slot();
    OK(tn_interpolate(context, y, TENSOR(TN_INTS(1, 1, 5), 0, 2, 4, 6, 8), TN_NO_INTS,
                      (double[]){0.5}, TN_INTERPOLATE_LINEAR, false, false));
    HOLDS(*y, 1, 5);
}
END_TEST

/* <interpolate(x), g> = <x, interpolate_backward(g)>, with steps that no float holds. */
START_TEST(the_backward_op_of_interpolation_is_its_transpose) {
    const bool antialias = _i & 1, aligns = _i & 2;
    const tn_interpolation mode = _i & 4 ? TN_INTERPOLATE_BICUBIC : TN_INTERPOLATE_BILINEAR;
    const Layout layout = _i & 8 ? CHANNELS_LAST : DENSE;
    const tn_tensor *x = doubles(TN_INTS(2, 9, 23, 5), layout),
                    *g = doubles(TN_INTS(2, 9, 7, 18), layout);
    tn_tensor **dx = slot();
    OK(tn_interpolate_backward(context, dx, g, tn_tensor_shape(x), NULL, mode, aligns, antialias));
    ck_assert_double_eq_tol(dot(resized(x, TN_INTS(7, 18), mode, aligns, antialias), g),
                            dot(x, *dx), 1e-11);
}
END_TEST

START_TEST(interpolation_refuses_what_pytorch_does) {
    const tn_tensor *x = doubles(TN_INTS(1, 2, 4), DENSE);
    const tn_interpolation nearest = TN_INTERPOLATE_NEAREST, linear = TN_INTERPOLATE_LINEAR;
    FAILS(tn_interpolate(context, slot(), x, TN_NO_INTS, NULL, nearest, false, false),
          TN_ERROR_ARGUMENT, "'size' or 'scale_factor'");
    FAILS(tn_interpolate(context, slot(), x, TN_INTS(0), NULL, nearest, false, false),
          TN_ERROR_ARGUMENT, "'size'");
    FAILS(tn_interpolate(context, slot(), x, TN_NO_INTS, (double[]){0.1}, nearest, false, false),
          TN_ERROR_ARGUMENT, "scale factor of 0.1");
    FAILS(tn_interpolate(context, slot(), x, TN_INTS(3), NULL, nearest, true, false),
          TN_ERROR_ARGUMENT, "align_corners");
    FAILS(tn_interpolate(context, slot(), x, TN_INTS(3), NULL, linear, false, true),
          TN_ERROR_ARGUMENT, "antialias");
    FAILS(
        tn_interpolate(context, slot(), x, TN_INTS(3), NULL, TN_INTERPOLATE_BICUBIC, false, false),
        TN_ERROR_SHAPE, "height, width");
    FAILS(tn_interpolate_backward(context, slot(), x, TN_INTS(1, 3, 2), NULL, linear, false, false),
          TN_ERROR_SHAPE, "does not come from");
}
END_TEST

START_TEST(the_norms_give_their_statistics_and_gradients) {
    const tn_tensor *x = TENSOR(TN_INTS(1, 2, 2), 1, 5, 1, 5), *weight = VECTOR(TN_FLOAT32, 2, 4),
                    *dy = TENSOR(TN_INTS(1, 2, 2), 4, 0, 0, 0);
    tn_tensor **y = slot(), **mean = slot(), **rstd = slot(), **dx = slot(), **dw = slot(),
              **db = slot();
    OK(tn_native_group_norm(context, y, mean, rstd, x, 1, weight, NULL, 0));
    HOLDS(*y, -2, 2, -4, 4);
    HOLDS(*mean, 3);
    HOLDS(*rstd, 0.5);
    OK(tn_native_group_norm_backward(context, dx, dw, db, dy, x, *mean, *rstd, weight, 1));
    HOLDS(*dx, 2, 0, -2, 0);
    HOLDS(*dw, -4, 0);
    HOLDS(*db, 4, 0);

    x = TENSOR(TN_INTS(1, 2, 2), 2, -2, 4, 4);
    OK(tn_fused_rms_norm(context, y, rstd = slot(), x, TN_INTS(2), weight, 0));
    HOLDS(*y, 2, -4, 2, 4);
    HOLDS(*rstd, 0.5, 0.25);
    OK(tn_fused_rms_norm_backward(context, dx, dw, dy, x, TN_INTS(2), *rstd, weight));
    HOLDS(*dx, 2, 2, 0, 0);
    HOLDS(*dw, 4, 0);
    FAILS(tn_fused_rms_norm_backward(context, dx, dw, dy, x, TN_INTS(2), *mean, weight),
          TN_ERROR_SHAPE, "2 rows");
}
END_TEST

START_TEST(weight_norm_scales_slices_along_the_first_dim_or_the_last) {
    const tn_dtype dtype = _i ? TN_FLOAT64 : TN_FLOAT32;
    const tn_tensor *v = tensor_of(TN_INTS(4, 2), dtype, (double[]){1, 0, 1, 4, 1, 0, -1, 0}),
                    *g = tensor_of(TN_INTS(1, 2), dtype, (double[]){6, 2});
    tn_tensor **w = slot(), **norms = slot(), **dv = slot(), **dg = slot();
    OK(tn_weight_norm_interface(context, w, norms, v, g, 1));
    HOLDS(*w, 3, 0, 3, 2, 3, 0, -3, 0);
    HOLDS(*norms, 2, 4);
    const tn_tensor *dw = tensor_of(TN_INTS(4, 2), dtype, (double[]){4, 2, 0, 1, 0, 0, 0, 0});
    OK(tn_weight_norm_interface_backward(context, dv, dg, dw, v, g, *norms, 1));
    HOLDS(*dv, 9, 1, -3, 0, -3, 0, 3, 0);
    HOLDS(*dg, 2, 1);
    FAILS(tn_weight_norm_interface(context, w, norms, v, g, 0), TN_ERROR_SHAPE, "each slice");
    FAILS(tn_weight_norm_interface(context, w, norms, v, g, -1), TN_ERROR_ARGUMENT, "neither");
}
END_TEST

START_TEST(cdist_has_known_values) {
    const tn_tensor *x1 = TENSOR(TN_INTS(1, 2), 0, 0),
                    *x2 = TENSOR(TN_INTS(3, 2), 3, -4, 0, 0, 0, 2);
    tn_tensor **d = slot(), **dx = slot();
    OK(tn_cdist(context, d, x1, x2, 1, TN_CDIST_MATMUL));
    HOLDS(*d, 7, 0, 2);
    OK(tn_cdist(context, d, x1, x2, (double)INFINITY, TN_CDIST_DIFFERENCES));
    HOLDS(*d, 4, 0, 2);
    OK(tn_cdist(context, d, x1, x2, 2, TN_CDIST_MATMUL));
    HOLDS(*d, 5, 0, 2);
    OK(tn_cdist_backward(context, dx, TENSOR(TN_INTS(1, 3), 5, 9, 1), x1, x2, 2, *d));
    HOLDS(*dx, -3, 3);
    FAILS(tn_cdist(context, d, x1, x2, -1, TN_CDIST_MATMUL), TN_ERROR_ARGUMENT, "'p'");
    FAILS(tn_cdist(context, d, x1, *d, 2, TN_CDIST_MATMUL), TN_ERROR_SHAPE, "[..., R, M]");
}
END_TEST

/* There are more differences than are kept at once. */
START_TEST(cdist_works_through_many_points_in_parts) {
    const tn_tensor *x1 = random_tensor(TN_INTS(2, 9, 1024), TN_FLOAT32, DENSE, 0, 1),
                    *x2 = random_tensor(TN_INTS(512, 1024), TN_FLOAT32, DENSE, 0, 1);
    tn_tensor **direct = slot(), **by_matmul = slot();
    OK(tn_cdist(context, direct, x1, x2, 2, TN_CDIST_DIFFERENCES));
    OK(tn_cdist(context, by_matmul, x1, x2, 2, TN_CDIST_MATMUL));
    const double *found = values_of(*direct), *expected = values_of(*by_matmul);
    double largest = 0;
    for (int64_t i = 0; i < tn_tensor_numel(*direct); i++)
        largest = fmax(largest, fabs(found[i] - expected[i]));
    ck_assert_double_lt(largest, 1e-3);
}
END_TEST

static double attention_loss(tn_tensor *const *inputs, const tn_tensor *dy) {
    tn_tensor **y = slot();
    OK(tn_scaled_dot_product_attention(context, y, inputs[0], inputs[1], inputs[2], inputs[3],
                                       false, TN_DEFAULT, true));
    return dot(*y, dy);
}

/* Heads are shared, and the key and the mask are broadcast. */
START_TEST(attentions_gradients_match_finite_differences) {
    const double step = 1e-5;
    tn_tensor *inputs[] = {doubles(TN_INTS(2, 4, 3, 5), DENSE), doubles(TN_INTS(2, 6, 5), DENSE),
                           doubles(TN_INTS(2, 2, 6, 7), DENSE), doubles(TN_INTS(4, 1, 6), DENSE)};
    const tn_tensor *dy = doubles(TN_INTS(2, 4, 3, 7), DENSE),
                    *direction = doubles(tn_tensor_shape(inputs[_i]), DENSE);
    tn_tensor **found[] = {slot(), slot(), slot(), slot()};
    OK(tn_scaled_dot_product_attention_backward(context, found[0], found[1], found[2], found[3], dy,
                                                inputs[0], inputs[1], inputs[2], inputs[3], false,
                                                TN_DEFAULT, true));
    OK(tn_add(context, &inputs[_i], inputs[_i], direction, step));
    const double above = attention_loss(inputs, dy);
    OK(tn_add(context, &inputs[_i], inputs[_i], direction, -2 * step));
    ck_assert_double_eq_tol((above - attention_loss(inputs, dy)) / (2 * step),
                            dot(*found[_i], direction), 1e-7);
    FAILS(tn_scaled_dot_product_attention_backward(context, slot(), NULL, NULL, slot(), dy,
                                                   inputs[0], inputs[1], inputs[2], NULL, false, 1,
                                                   true),
          TN_ERROR_ARGUMENT, "floating 'attn_mask'");
}
END_TEST

void add_resample_tests(TCase *tests) {
    tcase_add_test(tests, interpolation_has_known_values);
    tcase_add_test(tests, a_scale_factor_says_where_the_outputs_lie);
    tcase_add_loop_test(tests, the_backward_op_of_interpolation_is_its_transpose, 0, 16);
    tcase_add_test(tests, interpolation_refuses_what_pytorch_does);
    tcase_add_test(tests, the_norms_give_their_statistics_and_gradients);
    tcase_add_loop_test(tests, weight_norm_scales_slices_along_the_first_dim_or_the_last, 0, 2);
    tcase_add_test(tests, cdist_has_known_values);
    tcase_add_test(tests, cdist_works_through_many_points_in_parts);
    tcase_add_loop_test(tests, attentions_gradients_match_finite_differences, 0, 4);
}
