/* Convolution and pooling. */
#include "tests/harness.h"

typedef struct Geometry {
    int64_t batch, channels, size[2], filters, kernel[2], stride[2], padding[2], dilation[2],
        groups;
} Geometry;

static const Geometry geometries[] = {
    {1, 1, {1, 1}, 1, {1, 1}, {1, 1}, {0, 0}, {1, 1}, 1},
    {2, 3, {17, 19}, 5, {3, 3}, {1, 1}, {1, 1}, {1, 1}, 1},
    {3, 3, {23, 21}, 8, {7, 7}, {2, 2}, {3, 3}, {1, 1}, 1},
    {2, 40, {6, 7}, 16, {3, 3}, {1, 1}, {1, 1}, {1, 1}, 1},
    {2, 16, {9, 8}, 24, {1, 1}, {2, 2}, {0, 0}, {1, 1}, 1},
    {2, 6, {11, 13}, 9, {2, 3}, {3, 2}, {0, 4}, {2, 3}, 3},
    {3, 2, {5, 3}, 4, {2, 3}, {1, 1}, {3, 4}, {2, 4}, 1},   /* taps a whole row to the side */
    {1, 100, {4, 6}, 5, {2, 5}, {1, 2}, {0, 2}, {2, 1}, 1}, /* a row of taps is cut in two */
    {1, 8, {8, 8}, 8, {3, 3}, {1, 1}, {1, 1}, {1, 1}, 8},
    {2, 51, {9, 7}, 51, {5, 3}, {2, 1}, {2, 1}, {1, 2}, 51},  /* channels end within a vector */
    {2, 5, {6, 6}, 10, {3, 3}, {1, 1}, {1, 1}, {1, 1}, 5},    /* two filters for each channel */
    {2, 20, {5, 6}, 20, {3, 3}, {1, 2}, {1, 1}, {1, 1}, 5},   /* groups narrower than a vector */
    {1, 3, {5, 4}, 115, {3, 2}, {1, 1}, {1, 0}, {1, 1}, 1},   /* several blocks of filters */
    {1, 270, {3, 3}, 3, {1, 2}, {1, 1}, {0, 1}, {1, 1}, 1},   /* one tap spans blocks of K */
    {1, 2, {18, 18}, 2, {17, 16}, {1, 1}, {1, 1}, {1, 1}, 1}, /* and so does one channel */
    {1, 2, {2, 1100}, 3, {2, 2}, {1, 1}, {1, 1}, {1, 1}, 1},  /* a row spans tiles */
};

static tn_ints pair(const int64_t values[2]) {
    return (tn_ints){values, 2};
}

static int64_t output_size(const Geometry *g, int axis) {
    return (g->size[axis] + 2 * g->padding[axis] - g->dilation[axis] * (g->kernel[axis] - 1) - 1) /
               g->stride[axis] +
           1;
}

static void add_term(Truth *truth, long double term) {
    *truth = (Truth){truth->value + term, truth->scale + fabsl(term)};
}

typedef struct Truths {
    Truth *y, *dx, *dw, *db;
} Truths;

/* Visits every product of an input and a weight once, for the output and for each gradient. */
static Truths convolve(const Geometry *g, const tn_tensor *x, const tn_tensor *w,
                       const tn_tensor *b, const tn_tensor *dy) {
    const double *xs = values_of(x), *ws = values_of(w), *bs = values_of(b), *dys = values_of(dy);
    const Truths t = {zeroed(tn_tensor_numel(dy), sizeof(Truth)),
                      zeroed(tn_tensor_numel(x), sizeof(Truth)),
                      zeroed(tn_tensor_numel(w), sizeof(Truth)), zeroed(g->filters, sizeof(Truth))};
    const int64_t height = output_size(g, 0), width = output_size(g, 1),
                  taps = tn_tensor_numel(w) / g->filters;
    for (int64_t o = 0; o < tn_tensor_numel(dy); o++) {
        const int64_t filter = o / width / height % g->filters,
                      image = o / width / height / g->filters;
        add_term(&t.y[o], bs[filter]);
        add_term(&t.db[filter], dys[o]);
        for (int64_t tap = 0; tap < taps; tap++) {
            const int64_t channel = filter / (g->filters / g->groups) * (g->channels / g->groups) +
                                    tap / g->kernel[1] / g->kernel[0];
            const int64_t row = o / width % height * g->stride[0] +
                                tap / g->kernel[1] % g->kernel[0] * g->dilation[0] - g->padding[0];
            const int64_t column =
                o % width * g->stride[1] + tap % g->kernel[1] * g->dilation[1] - g->padding[1];
            if (row < 0 || row >= g->size[0] || column < 0 || column >= g->size[1]) continue;
            const int64_t i = ((image * g->channels + channel) * g->size[0] + row) * g->size[1] +
                              column,
                          j = filter * taps + tap;
            add_term(&t.y[o], (long double)xs[i] * ws[j]);
            add_term(&t.dx[i], (long double)dys[o] * ws[j]);
            add_term(&t.dw[j], (long double)dys[o] * xs[i]);
        }
    }
    return t;
}

static void check_convolution(const Geometry *g, tn_dtype dtype, Layout layout) {
    const tn_ints out_shape = TN_INTS(g->batch, g->filters, output_size(g, 0), output_size(g, 1));
    const tn_tensor *x =
        random_tensor(TN_INTS(g->batch, g->channels, g->size[0], g->size[1]), dtype, layout, -1, 1);
    const tn_tensor *w =
        random_tensor(TN_INTS(g->filters, g->channels / g->groups, g->kernel[0], g->kernel[1]),
                      dtype, DENSE, -1, 1);
    const tn_tensor *b = random_tensor(TN_INTS(g->filters), dtype, layout, -1, 1),
                    *dy = random_tensor(out_shape, dtype, DENSE, -1, 1);
    const Truths truths = convolve(g, x, w, b, dy);
    tn_tensor *y = guarded(out_shape, dtype, layout),
              *dx = guarded(tn_tensor_shape(x), dtype, layout), **dw = slot(), **db = slot();
    OK(tn_conv2d(context, &y, x, w, b, pair(g->stride), pair(g->padding), pair(g->dilation),
                 g->groups));
    OK(tn_convolution_backward(context, &dx, dw, db, dy, x, w, pair(g->stride), pair(g->padding),
                               pair(g->dilation), g->groups));
    const double error = 32 * accumulator_epsilon(dtype);
    /* cuDNN's output is rounded before the bias is added. */
    check_truths(y, truths.y,
                 error + (is_backend("cudnn") ? tn_dtype_describe(dtype)->epsilon / 2 : 0),
                 "conv2d");
    check_truths(dx, truths.dx, error, "grad_input");
    check_truths(*dw, truths.dw, error, "grad_weight");
    check_truths(*db, truths.db, error, "grad_bias");
}

START_TEST(convolution_and_its_gradients_match_a_naive_reference) {
    OK(tn_context_set(context, "conv_tf32", "false"));
    OK(tn_context_set(context, "cudnn", is_backend("cudnn") ? "true" : "false"));
    static const Layout layouts[] = {DENSE, CHANNELS_LAST, MISALIGNED, GAPPED};
    for (int i = 0; i < COUNT_OF(layouts); i++)
        check_convolution(&geometries[_i / FLOAT_DTYPES], dtypes[_i % FLOAT_DTYPES], layouts[i]);
}
END_TEST

START_TEST(convolution_keeps_channels_last_and_permits_tf32) {
    OK(tn_context_set(context, "cudnn", is_backend("cudnn") ? "true" : "false"));
    const tn_tensor *x = random_tensor(TN_INTS(2, 4, 5, 5), TN_FLOAT32, CHANNELS_LAST, 0, 1),
                    *w = random_tensor(TN_INTS(8, 4, 3, 3), TN_FLOAT32, DENSE, 0, 1);
    tn_tensor **y = slot(), **one = slot(), **unbatched = slot();
    OK(tn_conv2d(context, y, x, w, NULL, TN_NO_INTS, TN_NO_INTS, TN_NO_INTS, 1));
    SAME_INTS(tn_tensor_strides(*y), 72, 1, 24, 8);
    if (!is_backend("exact"))
        ck_assert_str_eq(last_kernel.math, is_backend("cudnn") ? "tf32" : "ieee");
    OK(tn_select(one, x, 0, 1));
    OK(tn_conv2d(context, unbatched, *one, w, NULL, TN_INTS(2), TN_INTS(1), TN_NO_INTS, 1));
    SAME_INTS(tn_tensor_shape(*unbatched), 8, 3, 3);
}
END_TEST

static const struct Pooling {
    int64_t kernel[2], stride[2], padding[2], dilation[2], output[2];
    bool ceil_mode;
} poolings[] = {
    {{3, 3}, {2, 2}, {1, 1}, {1, 1}, {6, 7}, false},
    {{2, 3}, {2, 3}, {0, 0}, {1, 1}, {6, 5}, true},
    {{2, 2}, {2, 2}, {1, 1}, {1, 1}, {6, 8}, true},
    {{3, 2}, {1, 2}, {1, 0}, {2, 3}, {9, 6}, false},
};

enum { POOL_HEIGHT = 11, POOL_WIDTH = 14, SIGNED_DTYPES = 7 };

START_TEST(sliding_pools_match_a_naive_reference) {
    const tn_dtype dtype = dtypes[_i % SIGNED_DTYPES];
    const struct Pooling *p = &poolings[_i / SIGNED_DTYPES];
    for (Layout layout = 0; layout < LAYOUTS; layout++) {
        const int64_t channels = layout == CHANNELS_LAST ? 19 : 3; /* more than a vector's */
        const tn_ints shape = TN_INTS(2, channels, p->output[0], p->output[1]);
        const tn_tensor *x =
            random_tensor(TN_INTS(2, channels, POOL_HEIGHT, POOL_WIDTH), dtype, layout, -100, 30);
        const double *xs = values_of(x);
        const bool counts_padding = layout % 2;
        Truth *maxima = zeroed(count_of(shape), sizeof(Truth)),
              *means = zeroed(count_of(shape), sizeof(Truth));
        for (int64_t o = 0; o < count_of(shape); o++) {
            long double counted = 0;
            maxima[o].value = -INFINITY;
            for (int64_t tap = 0; tap < p->kernel[0] * p->kernel[1]; tap++) {
                const int64_t row = o / p->output[1] % p->output[0] * p->stride[0] +
                                    tap / p->kernel[1] * p->dilation[0] - p->padding[0];
                const int64_t column = o % p->output[1] * p->stride[1] +
                                       tap % p->kernel[1] * p->dilation[1] - p->padding[1];
                const bool inside =
                    row >= 0 && row < POOL_HEIGHT && column >= 0 && column < POOL_WIDTH;
                counted += counts_padding ? row < POOL_HEIGHT + p->padding[0] &&
                                                column < POOL_WIDTH + p->padding[1]
                                          : inside;
                if (!inside) continue;
                const double value =
                    xs[(o / p->output[1] / p->output[0] * POOL_HEIGHT + row) * POOL_WIDTH + column];
                maxima[o].value = fmaxl(maxima[o].value, value);
                add_term(&means[o], value);
            }
            means[o].value /= counted;
        }
        tn_tensor *y = guarded(shape, dtype, layout);
        OK(tn_max_pool2d(context, &y, x, pair(p->kernel), pair(p->stride), pair(p->padding),
                         pair(p->dilation), p->ceil_mode));
        check_truths(y, maxima, 0, "max_pool2d");
        if (p->dilation[0] > 1 || _i % SIGNED_DTYPES >= FLOAT_DTYPES) continue;
        OK(tn_avg_pool2d(context, &y, x, pair(p->kernel), pair(p->stride), pair(p->padding),
                         p->ceil_mode, counts_padding, 0));
        check_truths(y, means, 4 * accumulator_epsilon(dtype), "avg_pool2d");
    }
}
END_TEST

START_TEST(adaptive_windows_overlap_where_sizes_do_not_divide) {
    const tn_tensor *x =
        tensor_of(TN_INTS(1, 2, 5), dtypes[_i], (double[]){0, 3, 6, 9, 12, 2, 5, 8, 11, 14});
    tn_tensor **rows = slot(), **whole = slot(), **summed = slot();
    OK(tn_adaptive_avg_pool2d(context, rows, x, TN_INTS(3, 2)));
    HOLDS(*rows, 3, 9, 4, 10, 5, 11);
    OK(tn_adaptive_avg_pool2d(context, whole, x, TN_INTS(1)));
    HOLDS(*whole, 7);
    OK(tn_avg_pool2d(context, summed, x, TN_INTS(2), TN_NO_INTS, TN_NO_INTS, false, true, 1));
    HOLDS(*summed, 10, 34);
}
END_TEST

#define SHAPED(shape, dtype, ...) tensor_of(shape, dtype, (double[]){__VA_ARGS__})

START_TEST(same_padding_puts_the_odd_zero_at_the_end) {
    const tn_tensor *x = SHAPED(TN_INTS(1, 4), dtypes[_i], 1, 2, 3, 4),
                    *w = SHAPED(TN_INTS(1, 1, 4), dtypes[_i], 1, 2, 4, 8);
    tn_tensor **same = slot(), **valid = slot();
    OK(tn_conv1d(context, same, x, w, NULL, TN_NO_INTS, TN_INTS(TN_PADDING_SAME), TN_NO_INTS, 1));
    HOLDS(*same, 34, 49, 24, 11);
    OK(tn_conv1d(context, valid, x, w, NULL, TN_NO_INTS, TN_INTS(TN_PADDING_VALID), TN_NO_INTS, 1));
    HOLDS(*valid, 49);
    FAILS(
        tn_conv1d(context, slot(), x, w, NULL, TN_INTS(2), TN_INTS(TN_PADDING_SAME), TN_NO_INTS, 1),
        TN_ERROR_ARGUMENT, "needs a stride of 1");
}
END_TEST

START_TEST(a_transposed_convolution_spreads_each_input_over_a_window) {
    const tn_dtype dtype = dtypes[_i];
    const tn_tensor *x = SHAPED(TN_INTS(1, 1, 2), dtype, 1, 10),
                    *w = SHAPED(TN_INTS(1, 2, 3), dtype, 1, 2, 3, 4, 5, 6),
                    *bias = VECTOR(dtype, 0, 100);
    tn_tensor **y = slot(), **dilated = slot(), **dx = slot(), **dw = slot(), **db = slot();
    OK(tn_conv_transpose1d(context, y, x, w, bias, TN_INTS(2), TN_NO_INTS, TN_INTS(1), 1,
                           TN_NO_INTS));
    HOLDS(*y, 1, 2, 13, 20, 30, 0, 104, 105, 146, 150, 160, 100);

    /* Below the dilation, an output_padding may make room for one more window. */
    const tn_ints one = TN_INTS(1), two = TN_INTS(2);
    OK(tn_conv_transpose1d(context, dilated, x, w, NULL, one, one, one, 1, two));
    HOLDS(*dilated, 10, 2, 20, 3, 30, 40, 5, 50, 6, 60);
    OK(tn_conv_transpose_backward(context, dx, dw, db,
                                  SHAPED(TN_INTS(1, 2, 5), dtype, 1, 2, 3, 4, 5, 0, 0, 0, 0, 1), x,
                                  w, one, one, one, 1, two));
    HOLDS(*dx, 16, 28);
    HOLDS(*dw, 10, 32, 54, 0, 0, 10);
    HOLDS(*db, 15, 1);
    FAILS(tn_conv_transpose1d(context, slot(), x, w, NULL, two, TN_NO_INTS, two, 1, one),
          TN_ERROR_ARGUMENT, "output_padding [2] must be below");
    FAILS(tn_conv_transpose1d(context, slot(), x, w, NULL, one, two, TN_NO_INTS, 1, one),
          TN_ERROR_SHAPE, "impossible size");
}
END_TEST

/* Small whole numbers, whose sums are exact in any order, and with TF32. */
static tn_tensor *whole_numbers(tn_ints shape, Layout layout) {
    double *values = values_of(random_tensor(shape, TN_FLOAT64, DENSE, -2, 2));
    for (int64_t i = 0; i < count_of(shape); i++)
        values[i] = round(values[i]);
    return filled(guarded(shape, TN_FLOAT32, layout), values);
}

static double dot_of(const tn_tensor *a, const tn_tensor *b) {
    const double *left = values_of(a), *right = values_of(b);
    ck_assert(same_ints(tn_tensor_shape(a), tn_tensor_shape(b)));
    double sum = 0;
    for (int64_t i = 0; i < tn_tensor_numel(a); i++)
        sum += left[i] * right[i];
    return sum;
}

START_TEST(conv3d_has_the_exact_result_and_its_gradients_are_its_adjoints) {
    const Layout layout = _i ? CHANNELS_LAST : DENSE;
    const tn_ints stride = TN_INTS(2, 1, 3), padding = TN_INTS(1, 0, 2),
                  dilation = TN_INTS(1, 2, 1);
    const tn_tensor *x = whole_numbers(TN_INTS(2, 6, 6, 7, 9), layout),
                    *w = whole_numbers(TN_INTS(10, 3, 3, 2, 4), layout);
    tn_tensor **y = slot(), **dx = slot(), **dw = slot(), **transposed = slot();
    tn_tensor **exact_x = slot(), **exact_w = slot(), **truth = slot();
    OK(tn_conv3d(context, y, x, w, NULL, stride, padding, dilation, 2));
    OK(tn_to_device(NULL, exact_x, x, tn_exact()));
    OK(tn_to_device(NULL, exact_w, w, tn_exact()));
    OK(tn_conv3d(NULL, truth, *exact_x, *exact_w, NULL, stride, padding, dilation, 2));
    check_holds(*y, values_of(*truth), (int)tn_tensor_numel(*truth), __FILE__, __LINE__);

    const tn_tensor *dy = whole_numbers(TN_INTS(2, 10, 3, 5, 4), layout);
    OK(tn_convolution_backward(context, dx, dw, NULL, dy, x, w, stride, padding, dilation, 2));
    OK(tn_conv_transpose3d(context, transposed, dy, w, NULL, stride, padding, TN_INTS(1, 0, 0), 2,
                           dilation));
    ck_assert_double_eq(dot_of(*dx, x), dot_of(*y, dy));
    ck_assert_double_eq(dot_of(*dw, w), dot_of(*y, dy));
    ck_assert(same_bits(*transposed, *dx));
}
END_TEST

START_TEST(a_transposed_convolution_is_the_gradient_of_an_input) {
    const Layout layout = _i ? CHANNELS_LAST : DENSE;
    const tn_ints stride = TN_INTS(1, 3, 2), padding = TN_INTS(1, 4, 5);
    const tn_tensor *dy = whole_numbers(TN_INTS(2, 4, 3, 4, 7), layout),
                    *w = whole_numbers(TN_INTS(4, 3, 2, 6, 4), layout),
                    *x = whole_numbers(TN_INTS(2, 6, 2, 9, 7), layout);
    tn_tensor **transposed = slot(), **dx = slot();
    OK(tn_conv_transpose3d(context, transposed, dy, w, NULL, stride, padding, TN_INTS(0, 2, 1), 2,
                           TN_NO_INTS));
    OK(tn_convolution_backward(context, dx, NULL, NULL, dy, x, w, stride, padding, TN_NO_INTS, 2));
    check_holds(*transposed, values_of(*dx), (int)tn_tensor_numel(x), __FILE__, __LINE__);
}
END_TEST

START_TEST(an_infinite_weight_over_the_padding_gives_nan) {
    const tn_tensor *x = SHAPED(TN_INTS(2, 3), dtypes[_i], 1, 2, 3, 4, 5, 6),
                    *w = SHAPED(TN_INTS(2, 1, 3), dtypes[_i], 1, 1, 1, INFINITY, 1, 1);
    tn_tensor **y = slot();
    OK(tn_conv1d(context, y, x, w, NULL, TN_NO_INTS, TN_INTS(1), TN_NO_INTS, 2));
    HOLDS(*y, 3, 6, 5, NAN, INFINITY, INFINITY);
}
END_TEST

START_TEST(a_convolution_has_the_same_bits_on_any_number_of_threads) {
    const Layout layout = _i % 2 ? CHANNELS_LAST : DENSE;
    const int64_t groups = _i / 2 ? 40 : 1;
    const tn_tensor *x = random_tensor(TN_INTS(1, 40, 31, 29), TN_FLOAT32, layout, -1, 1),
                    *w = random_tensor(TN_INTS(40, 40 / groups, 3, 3), TN_FLOAT32, layout, -1, 1);
    tn_tensor **alone = slot(), **shared = slot();
    OK(tn_context_set(context, "accumulator", "float32"));
    OK(tn_context_set(context, "threads", "1"));
    OK(tn_conv2d(context, alone, x, w, NULL, TN_NO_INTS, TN_INTS(1), TN_NO_INTS, groups));
    OK(tn_context_set(context, "threads", "7"));
    OK(tn_conv2d(context, shared, x, w, NULL, TN_NO_INTS, TN_INTS(1), TN_NO_INTS, groups));
    ck_assert(same_bits(*alone, *shared));
}
END_TEST

START_TEST(bad_arguments_are_named) {
    const tn_tensor *x = guarded(TN_INTS(1, 4, 3, 3), TN_FLOAT32, DENSE),
                    *w = guarded(TN_INTS(2, 2, 3, 3), TN_FLOAT32, DENSE);
    FAILS(tn_conv2d(context, slot(), x, w, NULL, TN_NO_INTS, TN_NO_INTS, TN_NO_INTS, 1),
          TN_ERROR_SHAPE, "with groups=1, the weight float32[2, 2, 3, 3] does not fit");
    FAILS(tn_conv2d(context, slot(), x, w, NULL, TN_NO_INTS, TN_NO_INTS, TN_INTS(2), 2),
          TN_ERROR_SHAPE, "reaches over 5");
    FAILS(tn_conv2d(context, slot(), x, w, NULL, TN_INTS(0), TN_NO_INTS, TN_NO_INTS, 2),
          TN_ERROR_ARGUMENT, "'stride' is [0]");
    FAILS(tn_conv2d(context, slot(), x, w, VECTOR(TN_FLOAT32, 1), TN_NO_INTS, TN_NO_INTS,
                    TN_NO_INTS, 2),
          TN_ERROR_SHAPE, "bias is float32[1]");
    FAILS(tn_max_pool2d(context, slot(), x, TN_INTS(2), TN_NO_INTS, TN_INTS(2), TN_NO_INTS, false),
          TN_ERROR_ARGUMENT, "over half");
}
END_TEST

void add_conv_tests(TCase *tests) {
    tcase_add_loop_test(tests, convolution_and_its_gradients_match_a_naive_reference, 0,
                        COUNT_OF(geometries) * FLOAT_DTYPES);
    tcase_add_test(tests, convolution_keeps_channels_last_and_permits_tf32);
    tcase_add_loop_test(tests, same_padding_puts_the_odd_zero_at_the_end, 0, FLOAT_DTYPES);
    tcase_add_loop_test(tests, a_transposed_convolution_spreads_each_input_over_a_window, 0,
                        FLOAT_DTYPES);
    tcase_add_loop_test(tests, conv3d_has_the_exact_result_and_its_gradients_are_its_adjoints, 0,
                        2);
    tcase_add_loop_test(tests, a_transposed_convolution_is_the_gradient_of_an_input, 0, 2);
    if (is_backend("cudnn")) return;
    if (device.type == TN_DEVICE_CPU || is_backend("exact"))
        tcase_add_loop_test(tests, an_infinite_weight_over_the_padding_gives_nan, 0, FLOAT_DTYPES);
    if (device.type == TN_DEVICE_CPU)
        tcase_add_loop_test(tests, a_convolution_has_the_same_bits_on_any_number_of_threads, 0, 4);
    tcase_add_loop_test(tests, sliding_pools_match_a_naive_reference, 0,
                        COUNT_OF(poolings) * SIGNED_DTYPES);
    tcase_add_loop_test(tests, adaptive_windows_overlap_where_sizes_do_not_divide, 0, FLOAT_DTYPES);
    tcase_add_test(tests, bad_arguments_are_named);
}
