/* Losses and optimizers: known values, and refusals. */
#include "tests/harness.h"

static tn_tensor *scalar_of(tn_dtype dtype, double value) {
    return tensor_of(TN_NO_INTS, dtype, &value);
}

static tn_tensor *three_samples(tn_dtype dtype) {
    return tensor_of(TN_INTS(3, 2), dtype, (double[]){-1, -2, NAN, NAN, -5, -6});
}

START_TEST(nll_loss_weighs_the_targets_that_count) {
    const tn_dtype dtype = dtypes[_i];
    const tn_tensor *x = three_samples(dtype), *target = VECTOR(TN_INT64, 1, 7, 0),
                    *weight = VECTOR(dtype, 3, 1);
    tn_tensor **terms = slot(), **loss = slot(), **total = slot(), **gradient = slot();
    OK(tn_nll_loss(context, terms, x, target, weight, 7, TN_LOSS_NONE));
    HOLDS(*terms, 2, 0, 15);
    OK(tn_nll_loss_forward(context, loss, total, x, target, weight, 7, TN_LOSS_MEAN));
    HOLDS(*loss, 4.25);
    HOLDS(*total, 4);
    OK(tn_nll_loss_backward(context, gradient, scalar_of(dtype, 2), x, target, *total, weight, 7,
                            TN_LOSS_MEAN));
    HOLDS(*gradient, 0, -0.5, 0, 0, -1.5, 0);
    OK(tn_nll_loss(context, loss, x, VECTOR(TN_INT64, 7, 7, 7), weight, 7, TN_LOSS_MEAN));
    ck_assert(isnan(*values_of(*loss)));
}
END_TEST

START_TEST(an_images_classes_lie_along_dim_1) {
    const tn_tensor *x = filled(guarded(TN_INTS(1, 2, 1, 3), TN_FLOAT32, CHANNELS_LAST),
                                (double[]){-1, -2, -3, -10, -20, -30});
    const tn_tensor *target = tensor_of(TN_INTS(1, 1, 3), TN_INT64, (double[]){1, 0, 1});
    tn_tensor **terms = slot(), **gradient = slot();
    OK(tn_nll_loss(context, terms, x, target, NULL, -100, TN_LOSS_NONE));
    HOLDS(*terms, 10, 2, 30);
    OK(tn_nll_loss_backward(context, gradient, *terms, x, target, scalar_of(TN_FLOAT32, 0), NULL,
                            -100, TN_LOSS_NONE));
    HOLDS(*gradient, 0, -2, 0, -10, 0, -30);
}
END_TEST

START_TEST(bad_targets_are_refused_before_anything_is_written) {
    const tn_tensor *x = three_samples(TN_FLOAT32), *bad = VECTOR(TN_INT64, 0, 2, -1),
                    *one = scalar_of(TN_FLOAT32, 1);
    tn_tensor *loss = scalar_of(TN_FLOAT32, 9), *gradient = three_samples(TN_FLOAT32);
    FAILS(tn_nll_loss(context, &loss, x, bad, NULL, -100, TN_LOSS_SUM), TN_ERROR_ARGUMENT,
          "target 2 is none of the 2 classes");
    FAILS(tn_nll_loss_backward(context, &gradient, one, x, bad, one, NULL, 2, TN_LOSS_SUM),
          TN_ERROR_ARGUMENT, "target -1");
    ck_assert(same_bits(gradient, x));
    FAILS(tn_nll_loss(context, &loss, x, VECTOR(TN_INT64, 0, 1), NULL, -100, TN_LOSS_SUM),
          TN_ERROR_SHAPE, "'target' must be [3]");
    FAILS(tn_cross_entropy(context, &loss, x, x, NULL, 0, TN_LOSS_SUM, 0), TN_ERROR_ARGUMENT,
          "ignore_index");
    FAILS(tn_binary_cross_entropy(context, &loss, VECTOR(TN_FLOAT32, 0.5, 1.5),
                                  VECTOR(TN_FLOAT32, 0, 1), NULL, TN_LOSS_MEAN),
          TN_ERROR_ARGUMENT, "'input' holds 1.5");
    FAILS(tn_binary_cross_entropy(context, &loss, VECTOR(TN_FLOAT32, 0.5), VECTOR(TN_FLOAT32, -1),
                                  NULL, TN_LOSS_MEAN),
          TN_ERROR_ARGUMENT, "'target' holds -1");
    FAILS(tn_huber_loss(context, &loss, x, x, TN_LOSS_SUM, 0), TN_ERROR_ARGUMENT, "delta");
    FAILS(tn_mse_loss(context, &loss, x, x, TN_LOSS_BATCH_MEAN), TN_ERROR_ARGUMENT, "reduction");
    HOLDS(loss, 9);
}
END_TEST

START_TEST(regression_losses_turn_from_a_parabola_into_a_line) {
    const tn_dtype dtype = dtypes[_i];
    const tn_tensor *x = VECTOR(dtype, 2, -3), *target = VECTOR(dtype, 1, 1),
                    *dy = scalar_of(dtype, 3);
    tn_tensor **y = slot();
    OK(tn_l1_loss(context, y, x, target, TN_LOSS_NONE));
    HOLDS(*y, 1, 4);
    OK(tn_mse_loss(context, y, x, target, TN_LOSS_NONE));
    HOLDS(*y, 1, 16);
    OK(tn_huber_loss(context, y, x, target, TN_LOSS_NONE, 2));
    HOLDS(*y, 0.5, 6);
    OK(tn_smooth_l1_loss(context, y, x, target, TN_LOSS_NONE, 2));
    HOLDS(*y, 0.25, 3);
    OK(tn_mse_loss_backward(context, y, dy, x, target, TN_LOSS_MEAN));
    HOLDS(*y, 3, -12);
    OK(tn_huber_loss_backward(context, y, dy, x, target, TN_LOSS_SUM, 2));
    HOLDS(*y, 3, -6);
    OK(tn_smooth_l1_loss_backward(context, y, dy, x, target, TN_LOSS_SUM, 2));
    HOLDS(*y, 1.5, -3);
}
END_TEST

START_TEST(certainty_has_a_finite_loss) {
    tn_tensor **y = slot();
    const tn_tensor *target = VECTOR(TN_FLOAT32, 0, 1, 1);
    OK(tn_binary_cross_entropy(context, y, VECTOR(TN_FLOAT32, 1, 1, 0), target, NULL,
                               TN_LOSS_NONE));
    HOLDS(*y, 100, 0, 100);
    OK(tn_binary_cross_entropy_with_logits(context, y, VECTOR(TN_FLOAT32, 500, 500, -500), target,
                                           NULL, VECTOR(TN_FLOAT32, 2), TN_LOSS_NONE));
    HOLDS(*y, 500, 0, 1000);
    OK(tn_kl_div(context, y, VECTOR(TN_FLOAT32, -9, -2, 0), target, TN_LOSS_NONE, false));
    HOLDS(*y, 0, 2, 0);
}
END_TEST

START_TEST(the_text_none_is_a_reduction_and_not_the_default) {
    tn_call *call;
    tn_tensor **terms = slot(), **mean = slot();
    OK(tn_call_create(&call, "l1_loss"));
    OK(tn_call_set_tensor(call, "input", VECTOR(TN_FLOAT32, 1, 3)));
    OK(tn_call_set_tensor(call, "target", VECTOR(TN_FLOAT32, 0, 0)));
    OK(tn_call_set(call, "reduction", "none"));
    OK(tn_call_run(context, terms, call));
    OK(tn_call_set(call, "reduction", "None"));
    OK(tn_call_run(context, mean, call));
    tn_call_release(call);
    HOLDS(*terms, 1, 3);
    HOLDS(*mean, 2);
}
END_TEST

START_TEST(adams_first_step_has_the_length_of_its_rate) {
    const tn_dtype dtype = dtypes[_i];
    tn_adam_tensors x = {VECTOR(dtype, 4, 8), VECTOR(dtype, 0, 0), VECTOR(dtype, 0, 0),
                         .grad = VECTOR(dtype, 16, -32)};
    const tn_adam_options options = {.lr = 0.5, .beta1 = 0.5, .beta2 = 0.75, .weight_decay = 0.5};
    const tn_tensor *step = scalar_of(TN_FLOAT32, 1), *scale = scalar_of(TN_FLOAT32, 8);
    OK(tn_fused_adamw(context, &x, &x, step, options, (tn_grad_scaling){scale, step}));
    HOLDS(x.param, 4, 8);
    HOLDS(x.grad, 16, -32);
    OK(tn_fused_adamw(context, &x, &x, step, options, (tn_grad_scaling){scale, NULL}));
    HOLDS(x.param, 2.5, 6.5);
    HOLDS(x.grad, 2, -4);
    HOLDS(x.exp_avg, 1, -2);
    HOLDS(x.exp_avg_sq, 1, 4);
    x.exp_avg = VECTOR(dtype, 0);
    FAILS(tn_fused_adam(context, &x, &x, step, options, (tn_grad_scaling){0}), TN_ERROR_SHAPE,
          "exp_avg");
}
END_TEST

START_TEST(sgd_gathers_momentum) {
    tn_sgd_tensors x = {VECTOR(TN_FLOAT32, 8), VECTOR(TN_FLOAT32, NAN), VECTOR(TN_FLOAT32, 2)};
    tn_sgd_options options = {.lr = 1, .momentum = 0.5, .is_first_step = true};
    OK(tn_fused_sgd(context, &x, &x, options, (tn_grad_scaling){0}));
    HOLDS(x.param, 6);
    options.is_first_step = false;
    options.nesterov = true;
    OK(tn_fused_sgd(context, &x, &x, options, (tn_grad_scaling){0}));
    HOLDS(x.momentum_buffer, 3);
    HOLDS(x.param, 2.5);
}
END_TEST

START_TEST(the_scale_backs_off_at_an_overflow_and_then_grows) {
    tn_tensor *found = scalar_of(TN_FLOAT32, 0), *scale = scalar_of(TN_FLOAT32, 0x1p127),
              *tracker = scalar_of(TN_INT32, 1), *gradient = VECTOR(TN_FLOAT16, 2, 4);
    const tn_tensor *half = scalar_of(TN_FLOAT32, 0.5), *clear = scalar_of(TN_FLOAT32, 0);
    OK(tn_amp_non_finite_check_and_unscale(context, &gradient, &found, gradient, found, half));
    HOLDS(gradient, 1, 2);
    HOLDS(found, 0);
    OK(tn_amp_update_scale(context, &scale, &tracker, scale, tracker, found, 2, 0.25, 2));
    HOLDS(scale, 0x1p127);
    filled(gradient, (double[]){1, -INFINITY});
    OK(tn_amp_non_finite_check_and_unscale(context, &gradient, &found, gradient, found, half));
    HOLDS(found, 1);
    const double expected[] = {0x1p125, 0x1p125, 0x1p126};
    for (int i = 0; i < COUNT_OF(expected); i++) {
        OK(tn_amp_update_scale(context, &scale, &tracker, scale, tracker, i ? clear : found, 2,
                               0.25, 2));
        HOLDS(scale, expected[i]);
        HOLDS(tracker, i % 2);
    }
}
END_TEST

void add_training_tests(TCase *tests) {
    tcase_add_loop_test(tests, nll_loss_weighs_the_targets_that_count, 0, FLOAT_DTYPES);
    tcase_add_test(tests, an_images_classes_lie_along_dim_1);
    tcase_add_test(tests, bad_targets_are_refused_before_anything_is_written);
    tcase_add_loop_test(tests, regression_losses_turn_from_a_parabola_into_a_line, 0, FLOAT_DTYPES);
    tcase_add_test(tests, certainty_has_a_finite_loss);
    tcase_add_test(tests, the_text_none_is_a_reduction_and_not_the_default);
    tcase_add_loop_test(tests, adams_first_step_has_the_length_of_its_rate, 0, FLOAT_DTYPES);
    tcase_add_test(tests, sgd_gathers_momentum);
    tcase_add_test(tests, the_scale_backs_off_at_an_overflow_and_then_grows);
}
