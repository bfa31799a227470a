#include "tests/harness.h"

/* The last two are for kernels that split their work, and too slow on the exact device. */
static const Dims shapes[] = {
    {2, {2, 1}},        {2, {37, 5}},          {3, {3, 4, 1031}},    {3, {1, 3, 9}},
    {4, {5, 16, 8, 8}}, {4, {33, 8, 7, 7}},    {4, {3, 1030, 1, 2}}, {5, {2, 3, 4, 5, 6}},
    {2, {1100, 24}},    {4, {2, 1, 150, 152}},
};

/* Only such large ones reach all of a GPU's kernels for training. */
static const struct {
    Dims shape;
    Layout layout;
} large_inputs[] = {
    {{4, {8, 16, 66, 66}}, DENSE},          /* in a cluster's registers */
    {{3, {5, 601, 361}}, MISALIGNED},       /* in a block's, many to a thread */
    {{4, {230, 192, 7, 7}}, DENSE},         /* in a cluster's shared memory */
    {{2, {2052, 2048}}, DENSE},             /* the same, channels last */
    {{4, {3, 2, 600, 600}}, DENSE},         /* reduced along planes */
    {{2, {262200, 16}}, DENSE},             /* reduced across rows */
    {{2, {301, 333}}, MISALIGNED},          /* a tile to a strip */
    {{4, {2, 3, 101, 201}}, CHANNELS_LAST}, /* narrow tiles */
    {{2, {26001, 77}}, GAPPED},             /* tiles that take several turns */
};

static const double MOMENTUM = 0.25, EPS = 1e-3;

typedef struct Problem {
    tn_ints shape;
    int64_t channels, plane, count; /* count is per channel */
    bool training;
    tn_tensor *x, *weight, *bias, *running_mean, *running_var;
    const double *xs, *weights, *biases, *running_means, *running_vars;
    Truth *mean, *variance, *invstd; /* what it normalises by */
    double error;
} Problem;

static int64_t channel_of(const Problem *p, int64_t i) {
    return i / p->plane % p->channels;
}

static void find_statistics(Problem *p) {
    p->mean = zeroed(p->channels, sizeof(Truth));
    p->variance = zeroed(p->channels, sizeof(Truth));
    p->invstd = zeroed(p->channels, sizeof(Truth));
    for (int64_t i = 0; i < count_of(p->shape); i++) {
        p->mean[channel_of(p, i)].value += (long double)p->xs[i] / p->count;
        p->mean[channel_of(p, i)].scale += fabsl(p->xs[i]) / p->count;
    }
    for (int64_t i = 0; i < count_of(p->shape); i++) {
        const Truth mean = p->mean[channel_of(p, i)];
        p->variance[channel_of(p, i)].value +=
            (p->xs[i] - mean.value) * (p->xs[i] - mean.value) / p->count;
        p->variance[channel_of(p, i)].scale +=
            fabsl(p->xs[i] - mean.value) * (fabs(p->xs[i]) + mean.scale) / p->count;
    }
    for (int64_t c = 0; c < p->channels; c++) {
        if (!p->training) {
            p->mean[c] = (Truth){p->running_means[c], fabs(p->running_means[c])};
            p->variance[c] = (Truth){p->running_vars[c], p->running_vars[c]};
        }
        const long double invstd = 1 / sqrtl(p->variance[c].value + EPS);
        p->invstd[c] = (Truth){invstd, invstd * (1 + p->variance[c].scale * invstd * invstd)};
    }
}

/* The layout varies the parameters too. */
static Problem make_problem(const Dims *shape, tn_dtype dtype, Layout layout, bool training) {
    const tn_dtype parameter_dtype =
        layout == MISALIGNED ? dtype : tn_dtype_describe(dtype)->opmath;
    Problem p = {
        .shape = ints_of(shape), .training = training, .error = 32 * accumulator_epsilon(dtype)};
    p.channels = p.shape.values[1];
    p.count = count_of(p.shape) / p.channels;
    p.plane = p.count / p.shape.values[0];
    p.xs = values_of(p.x = random_tensor(p.shape, dtype, layout, -1, 3));
    p.running_means = values_of(
        p.running_mean = random_tensor(TN_INTS(p.channels), parameter_dtype, layout, -1, 1));
    p.running_vars = values_of(
        p.running_var = random_tensor(TN_INTS(p.channels), parameter_dtype, layout, 0.5, 2));
    if (layout != REVERSED) {
        p.weights = values_of(
            p.weight = random_tensor(TN_INTS(p.channels), parameter_dtype, layout, -2, 2));
        p.biases =
            values_of(p.bias = random_tensor(TN_INTS(p.channels), parameter_dtype, layout, -1, 1));
    }
    find_statistics(&p);
    return p;
}

/* Cases run through shapes, dtypes and modes. */
static Problem nth_problem(int index, Layout layout) {
    return make_problem(&shapes[index / 2 / FLOAT_DTYPES], dtypes[index / 2 % FLOAT_DTYPES], layout,
                        index % 2);
}

static void check_running(const Problem *p, const tn_tensor *updated, const double *before,
                          const Truth *batch, long double factor) {
    const double momentum = p->training ? MOMENTUM : 0;
    Truth *truths = zeroed(p->channels, sizeof *truths);
    for (int64_t c = 0; c < p->channels; c++)
        truths[c] = (Truth){momentum * factor * batch[c].value + (1.0L - momentum) * before[c],
                            momentum * (factor * batch[c].scale + fabs(before[c]))};
    check_truths(updated, truths, p->error, "running statistic");
}

static void check_forward(Problem p, Layout layout) {
    tn_tensor *y = guarded(p.shape, tn_tensor_dtype(p.x), layout), **mean = slot(),
              **invstd = slot();
    OK(tn_native_batch_norm(context, &y, mean, invstd, p.x, p.weight, p.bias, p.running_mean,
                            p.running_var, p.training, MOMENTUM, EPS));
    Truth *truths = zeroed(count_of(p.shape), sizeof *truths);
    for (int64_t i = 0; i < count_of(p.shape); i++) {
        const int64_t c = channel_of(&p, i);
        const long double weight = p.weights ? p.weights[c] : 1, bias = p.biases ? p.biases[c] : 0;
        truths[i] = (Truth){(p.xs[i] - p.mean[c].value) * p.invstd[c].value * weight + bias,
                            (fabs(p.xs[i]) + p.mean[c].scale) * p.invstd[c].scale * fabsl(weight) +
                                fabsl(bias)};
    }
    check_truths(y, truths, p.error, "output");
    check_truths(*mean, p.mean, p.error, "save_mean");
    check_truths(*invstd, p.invstd, p.error, "save_invstd");
    check_running(&p, p.running_mean, p.running_means, p.mean, 1);
    check_running(&p, p.running_var, p.running_vars, p.variance,
                  (long double)p.count / (p.count - 1));
}

START_TEST(forward_matches_a_naive_reference) {
    for (Layout layout = 0; layout < LAYOUTS; layout++)
        check_forward(nth_problem(_i, layout), layout);
}
END_TEST

START_TEST(large_inputs_match_it_too) {
    const Dims *shape = &large_inputs[_i / FLOAT_DTYPES].shape;
    const Layout layout = large_inputs[_i / FLOAT_DTYPES].layout;
    check_forward(make_problem(shape, dtypes[_i % FLOAT_DTYPES], layout, true), layout);
}
END_TEST

static void check_backward(Problem p, Layout gradient_layout) {
    const tn_dtype dtype = tn_tensor_dtype(p.x);
    const tn_tensor *dy = random_tensor(p.shape, dtype, gradient_layout, -1, 1);
    const tn_tensor *saved_mean =
        random_tensor(TN_INTS(p.channels), tn_dtype_describe(dtype)->opmath, DENSE, 0, 2);
    const tn_tensor *saved_invstd =
        random_tensor(TN_INTS(p.channels), tn_dtype_describe(dtype)->opmath, GAPPED, 0.5, 2);
    const double *dys = values_of(dy),
                 *means = p.training ? values_of(saved_mean) : p.running_means,
                 *invstds = values_of(saved_invstd);
    for (int64_t c = 0; p.training && c < p.channels; c++)
        p.invstd[c].value = invstds[c];

    Truth *dw = zeroed(p.channels, sizeof *dw), *db = zeroed(p.channels, sizeof *db),
          *dx = zeroed(count_of(p.shape), sizeof *dx);
    for (int64_t i = 0; i < count_of(p.shape); i++) {
        const int64_t c = channel_of(&p, i);
        const long double term = dys[i] * ((long double)p.xs[i] - means[c]) * p.invstd[c].value;
        dw[c] = (Truth){dw[c].value + term, dw[c].scale + fabsl(term)};
        db[c] = (Truth){db[c].value + dys[i], db[c].scale + fabs(dys[i])};
    }
    for (int64_t i = 0; i < count_of(p.shape); i++) {
        const int64_t c = channel_of(&p, i);
        const long double normalised = ((long double)p.xs[i] - means[c]) * p.invstd[c].value,
                          share = p.training ? 1.0L / p.count : 0;
        const long double gain = p.invstd[c].value * (p.weights ? p.weights[c] : 1);
        dx[i] = (Truth){(dys[i] - share * (db[c].value + normalised * dw[c].value)) * gain,
                        (fabs(dys[i]) + share * (db[c].scale + fabsl(normalised) * dw[c].scale)) *
                            fabsl(gain)};
    }
    tn_tensor *grad_input = guarded(p.shape, dtype, DENSE), **grad_weight = slot(),
              **grad_bias = slot();
    OK(tn_native_batch_norm_backward(context, &grad_input, grad_weight, grad_bias, dy, p.x,
                                     p.weight, p.running_mean, p.running_var, saved_mean,
                                     saved_invstd, p.training, EPS));
    check_truths(grad_input, dx, p.error, "grad_input");
    check_truths(*grad_weight, dw, p.error, "grad_weight");
    check_truths(*grad_bias, db, p.error, "grad_bias");
}

START_TEST(backward_matches_a_naive_reference) {
    for (Layout layout = 0; layout < LAYOUTS; layout++)
        check_backward(nth_problem(_i, layout), layout == GAPPED ? MISALIGNED : DENSE);
}
END_TEST

START_TEST(unwanted_gradients_are_left_out) {
    const tn_tensor *x = tensor_of(TN_INTS(2, 1), TN_FLOAT32, (double[]){1, 3}),
                    *one = VECTOR(TN_FLOAT32, 1);
    tn_tensor **grad_bias = slot();
    OK(tn_native_batch_norm_backward(context, NULL, NULL, grad_bias, x, x, NULL, NULL, NULL, one,
                                     one, true, 0));
    HOLDS(*grad_bias, 4);
}
END_TEST

START_TEST(the_output_keeps_channels_last) {
    tn_tensor **y = slot();
    OK(tn_batch_norm(context, y,
                     random_tensor(TN_INTS(2, 3, 4, 5), TN_FLOAT32, CHANNELS_LAST, 0, 1), NULL,
                     NULL, NULL, NULL, true, 0.1, 1e-5));
    SAME_INTS(tn_tensor_strides(*y), 60, 1, 15, 3);
}
END_TEST

START_TEST(the_trace_names_engine_and_accumulator) {
    const tn_tensor *x = random_tensor(TN_INTS(4, 1, 8), TN_FLOAT16, DENSE, 0, 1);
    OK(tn_batch_norm(context, slot(), x, NULL, NULL, NULL, NULL, true, 0.1, 1e-5));
    const char *own = on_gpu() ? "batch_norm_small" : "batch_norm";
    ck_assert_str_eq(last_kernel.kernel, is_backend("cudnn") ? "batch_norm_cudnn" : own);
    ck_assert_int_eq(last_kernel.accumulator, TN_FLOAT32);

    OK(tn_context_set(context, "cudnn", "false"));
    OK(tn_batch_norm(context, slot(), x, VECTOR(TN_FLOAT32, 0), VECTOR(TN_FLOAT32, 1), NULL, NULL,
                     true, 0.1, 1e-5));
    ck_assert_str_eq(last_kernel.kernel, own);
    ck_assert_int_eq(last_kernel.accumulator, tn_acc_type(TN_FLOAT32, device.type));
}
END_TEST

START_TEST(an_empty_batch_leaves_the_running_statistics) {
    tn_tensor *mean = VECTOR(TN_FLOAT32, 1, 2), *var = VECTOR(TN_FLOAT32, 3, 4), **y = slot();
    OK(tn_batch_norm(context, y, guarded(TN_INTS(0, 2, 5), TN_FLOAT32, DENSE), mean, var, NULL,
                     NULL, true, 0.1, 1e-5));
    SAME_INTS(tn_tensor_shape(*y), 0, 2, 5);
    HOLDS(mean, 1, 2);
    HOLDS(var, 3, 4);
}
END_TEST

START_TEST(bad_arguments_are_named_and_change_nothing) {
    const tn_tensor *x = random_tensor(TN_INTS(4, 2), TN_FLOAT32, DENSE, 0, 1),
                    *three = VECTOR(TN_FLOAT32, 1, 1, 1);
    tn_tensor *mean = VECTOR(TN_FLOAT32, 1, 2), *var = VECTOR(TN_FLOAT32, 3, 4), **y = slot();
    FAILS(tn_batch_norm(context, y, x, mean, var, NULL, three, true, 0.1, 0), TN_ERROR_SHAPE,
          "'bias' is float32[3], but the input has 2 channels");
    FAILS(tn_batch_norm(context, y, x, mean, var, VECTOR(TN_FLOAT64, 1, 1), NULL, true, 0.1, 0),
          TN_ERROR_DTYPE, "'weight' is float64");
    FAILS(tn_batch_norm(context, y, x, NULL, NULL, NULL, NULL, false, 0.1, 0), TN_ERROR_ARGUMENT,
          "outside training");
    FAILS(tn_batch_norm(context, y, x, mean, NULL, NULL, NULL, true, 0.1, 0), TN_ERROR_ARGUMENT,
          "both");
    FAILS(tn_batch_norm(context, y, x, mean, var, NULL, NULL, true, 0.1, -1), TN_ERROR_ARGUMENT,
          "eps");
    FAILS(tn_batch_norm(context, y, three, NULL, NULL, NULL, NULL, true, 0.1, 0), TN_ERROR_SHAPE,
          "[batch, channels");
    FAILS(tn_batch_norm(context, y, guarded(TN_INTS(1, 2), TN_FLOAT32, DENSE), mean, var, NULL,
                        NULL, true, 0.1, 0),
          TN_ERROR_SHAPE, "more than one value");
    FAILS(tn_native_batch_norm_backward(context, y, NULL, NULL, x, x, NULL, mean, var, NULL, NULL,
                                        true, 0),
          TN_ERROR_ARGUMENT, "save_mean");
    ck_assert_ptr_null(*y);
    HOLDS(mean, 1, 2);
    HOLDS(var, 3, 4);
}
END_TEST

void add_batch_norm_tests(TCase *tests) {
    const int cases = (COUNT_OF(shapes) - (is_backend("exact") ? 2 : 0)) * FLOAT_DTYPES * 2;
    tcase_add_loop_test(tests, forward_matches_a_naive_reference, 0, cases);
    if (is_backend("cuda"))
        tcase_add_loop_test(tests, large_inputs_match_it_too, 0,
                            COUNT_OF(large_inputs) * FLOAT_DTYPES);
    if (!is_backend("cudnn"))
        tcase_add_loop_test(tests, backward_matches_a_naive_reference, 0, cases);
    tcase_add_test(tests, unwanted_gradients_are_left_out);
    tcase_add_test(tests, the_output_keeps_channels_last);
    if (!is_backend("exact")) tcase_add_test(tests, the_trace_names_engine_and_accumulator);
    tcase_add_test(tests, an_empty_batch_leaves_the_running_statistics);
    tcase_add_test(tests, bad_arguments_are_named_and_change_nothing);
}
