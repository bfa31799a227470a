/* The portable profile: that nothing but values matters, and that docs/portable.md tells the truth.
 * Its bits are pinned in test_recorded.c. */
#include "tests/draw.h"
#include "tests/sample_call.h"

#include <stdio.h>

static void use_portable(void) {
    OK(tn_context_set(context, "profile", "portable"));
}

START_TEST(no_device_layout_or_setting_changes_an_op) {
    static const char *const ignored[][2] = {
        {"accumulator", "float64"}, {"matmul_tf32", "true"}, {"conv_tf32", "false"},
        {"batch_norm", "cudnn"},    {"gemm", "wmma"},        {"threads", "7"},
    };
    tn_context *plain;
    use_portable();
    OK(tn_context_clone(&plain, context));
    OK(tn_context_set(plain, "isa", "scalar"));
    OK(tn_context_set(plain, "threads", "1"));
    for (int i = 0; i < COUNT_OF(ignored); i++)
        OK(tn_context_set(context, ignored[i][0], ignored[i][1]));

    for (int draw = 0; draw < draws_per_op(32); draw++, release_kept()) {
        SampleCall sample = draw_call(tn_op_at(_i), (uint64_t)_i << 32 | (uint64_t)draw);
        roughen(&sample, draw % 3 == 2);
        const SampleCall dense = copy_sample(&sample, tn_cpu());
        tn_tensor *expected[TN_MAX_RESULTS] = {NULL}, *found[TN_MAX_RESULTS] = {NULL};
        bool same = run_sample(plain, expected, &dense, tn_cpu()) ==
                    run_sample(context, found, &sample, device);
        for (int i = 0; i < TN_MAX_RESULTS; i++)
            same = same && (!expected[i] || same_bits(found[i], expected[i]));
        for (int i = 0; i < sample.count; i++)
            same = same && (!dense.arguments[i].tensor ||
                            same_bits(sample.arguments[i].tensor, dense.arguments[i].tensor));
        ck_assert_msg(same, "draw %d: %s", draw, describe_sample(&sample));
    }
    tn_context_release(plain);
}
END_TEST

static const int64_t widths[] = {24, 776, 5000, 32768, 70008};

static const char *const row_ops[] = {"softmax", "log_softmax", "layer_norm", "rms_norm", "var",
                                      "cumsum",  "gelu",        "logsumexp",  "mean"};

/* Along the last dim of a matrix. */
static SampleCall call_on_rows(const char *name, tn_tensor *x, tn_tensor *weight) {
    SampleCall sample = {tn_op_find(name), {{"input", x}, {"dim", .text = "1"}}, .count = 2};
    if (strstr(name, "norm")) {
        strcpy(sample.arguments[1].name, "normalized_shape");
        snprintf(sample.arguments[1].text, sizeof sample.arguments[1].text, "%ld",
                 tn_tensor_shape(x).values[1]);
        sample.arguments[sample.count++] = (SampleArgument){"weight", .tensor = weight};
    }
    if (strcmp(name, "gelu") == 0) sample.count = 1;
    return sample;
}

/* The scalar kernels follow the procedures pass by pass, and the formulas of functions/ as written.
 */
static void check_rows_against_scalar(tn_tensor *x, tn_tensor *weight) {
    tn_context *plain;
    use_portable();
    OK(tn_context_clone(&plain, context));
    OK(tn_context_set(plain, "isa", "scalar"));
    for (int i = 0; i < COUNT_OF(row_ops); i++) {
        const SampleCall sample = call_on_rows(row_ops[i], x, weight),
                         on_cpu = copy_sample(&sample, tn_cpu());
        tn_tensor *expected[TN_MAX_RESULTS] = {NULL}, *found[TN_MAX_RESULTS] = {NULL};
        OK(run_sample(plain, expected, &on_cpu, tn_cpu()));
        OK(run_sample(context, found, &sample, device));
        ck_assert_msg(same_bits(found[0], expected[0]), "%s", describe_sample(&sample));
    }
    tn_context_release(plain);
}

/* Drawn calls are seldom long and aligned, as a GPU's quickest kernels want them. */
START_TEST(long_rows_have_the_scalar_kernels_bits) {
    const int64_t width = widths[_i / FLOAT_DTYPES];
    tn_tensor *x = random_tensor(TN_INTS(3, width), dtypes[_i % FLOAT_DTYPES], DENSE, -9, 7),
              **row = slot(), **element = slot();
    OK(tn_select(row, x, 0, 2));
    OK(tn_select(element, *row, 0, width - 3));
    OK(tn_copy(NULL, *element, number(INFINITY)));
    check_rows_against_scalar(x, *row);
}
END_TEST

/* A GPU holds these channels in a warp, a block or a cluster, in packs or singly, or reads them
 * several times. */
static const Dims images[] = {{3, {3, 5, 8}},     {3, {9, 3, 49}},   {3, {11, 2, 196}},
                              {3, {170, 1, 200}}, {3, {700, 1, 49}}, {3, {2, 1, 131080}}};

START_TEST(a_training_batch_norm_takes_pairwise_moments) {
    const tn_ints shape = ints_of(&images[_i / 2]), channels = TN_INTS(shape.values[1]);
    const tn_tensor *x = random_tensor(shape, _i % 2 ? TN_BFLOAT16 : TN_FLOAT32, DENSE, -1, 3),
                    *weight = random_tensor(channels, TN_FLOAT32, DENSE, -2, 2);
    tn_tensor *running_var = random_tensor(channels, TN_FLOAT32, DENSE, 1, 2),
              *running_mean = random_tensor(channels, TN_FLOAT32, DENSE, 1, 2);
    tn_tensor **wide = slot(), **mean = slot(), **variance = slot(), **unbiased = slot(),
              **y = slot(), **saved_mean = slot(), **expected = slot();
    const double *before = values_of(running_var);
    use_portable();
    OK(tn_native_batch_norm(context, y, saved_mean, slot(), x, weight, weight, running_mean,
                            running_var, true, 0.3, 1e-5));
    OK(tn_to(context, wide, x, TN_FLOAT32));
    OK(tn_mean(context, mean, *wide, TN_INTS(0, 2), false, TN_NO_DTYPE));
    OK(tn_var(context, variance, *wide, TN_INTS(0, 2), 0, false));
    OK(tn_var(context, unbiased, *wide, TN_INTS(0, 2), 1, false));
    OK(tn_batch_norm(context, expected, x, *mean, *variance, weight, weight, false, 0, 1e-5));
    ck_assert(same_bits(*y, *expected));
    ck_assert(same_bits(*saved_mean, *mean));
    for (int64_t c = 0; c < shape.values[1]; c++)
        ck_assert((float)values_of(running_var)[c] ==
                  fmaf(0.3F, (float)values_of(*unbiased)[c], (float)before[c] * (float)(1 - 0.3)));
}
END_TEST

static const int64_t odd_widths[] = {1, 17, 139, 531};

/* The first rows have one special value each, and then come three that are special throughout. */
static tn_tensor *odd_rows(int64_t width, tn_dtype dtype) {
    tn_tensor *x = random_tensor(TN_INTS(19, width), dtype, DENSE, -3, 4);
    double *values = values_of(x), *row = values;
    for (int i = 0; i < COUNT_OF(specials); i++, row += width)
        row[draw_between(0, width - 1)] = specials[i];
    for (int64_t i = 0; i < width; i++) {
        row[i] = -0.0;
        row[width + i] = -INFINITY;
        row[2 * width + i] *= 200; /* beyond the limits of exp */
    }
    return filled(x, values);
}

START_TEST(odd_rows_have_the_scalar_kernels_bits) {
    const int64_t width = odd_widths[_i / FLOAT_DTYPES];
    const tn_dtype dtype = dtypes[_i % FLOAT_DTYPES];
    check_rows_against_scalar(odd_rows(width, dtype),
                              random_tensor(TN_INTS(width), dtype, DENSE, -2, 2));
}
END_TEST

static tn_tensor *dense_copy(const tn_tensor *x) {
    return filled(guarded(tn_tensor_shape(x), tn_tensor_dtype(x), DENSE), values_of(x));
}

static const tn_tensor *transposed(const tn_tensor *x) {
    tn_tensor **view = slot();
    OK(tn_transpose(view, x, 0, 1));
    return *view;
}

START_TEST(rows_and_columns_are_summed_alike) {
    const tn_tensor *x = odd_rows(odd_widths[_i / FLOAT_DTYPES], dtypes[_i % FLOAT_DTYPES]);
    const tn_tensor *const along[] = {dense_copy(transposed(x)), x};
    tn_tensor **sums[2], **variances[2], **running[2];
    use_portable();
    for (int dim = 0; dim < 2; dim++) {
        OK(tn_sum(context, sums[dim] = slot(), along[dim], TN_INTS(dim), false, TN_NO_DTYPE));
        OK(tn_var(context, variances[dim] = slot(), along[dim], TN_INTS(dim), 0, false));
        OK(tn_cumsum(context, running[dim] = slot(), along[dim], dim, TN_NO_DTYPE));
    }
    ck_assert(same_bits(*sums[0], *sums[1]));
    ck_assert(same_bits(*variances[0], *variances[1]));
    ck_assert(same_bits(transposed(*running[0]), *running[1]));
}
END_TEST

START_TEST(a_broadcast_operand_acts_as_its_copies) {
    const int64_t width = odd_widths[_i / FLOAT_DTYPES];
    const tn_tensor *x = odd_rows(width, dtypes[_i % FLOAT_DTYPES]);
    use_portable();
    for (int dim = 0; dim < 2; dim++) {
        tn_tensor **line = slot(), **copies = slot(), **found = slot(), **expected = slot();
        OK(tn_slice(line, x, dim, -1, INT64_MAX, 1));
        OK(tn_expand(copies, *line, tn_tensor_shape(x)));
        OK(tn_pow(context, found, x, *line));
        OK(tn_pow(context, expected, x, dense_copy(*copies)));
        ck_assert(same_bits(*found, *expected));
        OK(tn_add(context, found, x, *line, 0.3));
        OK(tn_add(context, expected, x, dense_copy(*copies), 0.3));
        ck_assert(same_bits(*found, *expected));
    }
}
END_TEST

static const tn_tensor *row_of(const tn_tensor *x, int64_t row) {
    tn_tensor **view = slot();
    OK(tn_slice(view, x, 0, row, row + 1, 1));
    return *view;
}

static const tn_tensor *through_layers(const tn_tensor *x, const tn_tensor *filters,
                                       const tn_tensor *weight) {
    enum { STEPS = 6 };
    tn_tensor **y[STEPS];
    for (int i = 0; i < STEPS; i++)
        y[i] = slot();
    OK(tn_conv2d(context, y[0], x, filters, NULL, TN_NO_INTS, TN_INTS(1), TN_NO_INTS, 1));
    OK(tn_group_norm(context, y[1], *y[0], 2, NULL, NULL, 1e-5));
    OK(tn_scaled_dot_product_attention(context, y[2], *y[1], *y[0], *y[1], NULL, true, 1, false));
    OK(tn_reshape(context, y[3], *y[2], TN_INTS(-1, tn_tensor_shape(weight).values[1])));
    OK(tn_linear(context, y[4], *y[3], weight, NULL));
    OK(tn_var(context, y[5], *y[4], TN_INTS(1), 1, false));
    return *y[5];
}

START_TEST(a_sample_does_not_depend_on_its_batch) {
    use_portable();
    const tn_tensor *x = random_tensor(TN_INTS(19, 30, 9, 9), dtypes[_i], CHANNELS_LAST, -1, 1),
                    *filters = random_tensor(TN_INTS(8, 30, 3, 3), dtypes[_i], DENSE, -0.1, 0.1),
                    *weight = random_tensor(TN_INTS(70, 8L * 9 * 9), dtypes[_i], DENSE, -1, 1);
    const tn_tensor *together = through_layers(x, filters, weight);
    for (int64_t row = 0; row < 19; row += 6)
        ck_assert(
            same_bits(row_of(together, row), through_layers(row_of(x, row), filters, weight)));
}
END_TEST

/* From here on, the specification in plain C. */

// NOLINTNEXTLINE(misc-no-recursion): as it is specified
static float pairwise(const float *x, int64_t count) {
    if (count == 1) return x[0];
    int64_t half = 1;
    while (2 * half < count)
        half *= 2;
    return pairwise(x, half) + pairwise(x + half, count - half);
}

static float chains(const float *a, const float *b, int64_t count) {
    float sum = 0;
    for (int64_t start = 0; start < count; start += 256) {
        float chain = 0;
        for (int64_t k = start; k < count && k < start + 256; k++)
            chain = fmaf(a[k], b[k], chain);
        sum += chain;
    }
    return sum;
}

static float *floats_of(const tn_tensor *tensor) {
    const int64_t count = tn_tensor_numel(tensor);
    float *values = zeroed(count, sizeof *values);
    OK(tn_to_host(NULL, values, (size_t)count * sizeof *values, tensor, TN_FLOAT32));
    return values;
}

static float squared_deviations(const float *x, int64_t count, float mean) {
    float *squares = zeroed(count, sizeof *squares);
    for (int64_t i = 0; i < count; i++)
        squares[i] = (x[i] - mean) * (x[i] - mean);
    return pairwise(squares, count);
}

static const int64_t lengths[] = {2, 7, 64, 255, 257, 1000, 4099, 150001};

START_TEST(sums_are_pairwise) {
    const int64_t n = lengths[_i], rows = 3;
    use_portable();
    for (Layout layout = DENSE; layout <= REVERSED; layout++) {
        const tn_tensor *x = random_tensor(TN_INTS(rows, n), TN_FLOAT32, layout, -1, 2);
        tn_tensor **total = slot(), **sums = slot(), **variances = slot(), **running = slot();
        OK(tn_sum(context, total, x, TN_NO_INTS, false, TN_NO_DTYPE));
        OK(tn_sum(context, sums, x, TN_INTS(1), false, TN_NO_DTYPE));
        OK(tn_var(context, variances, x, TN_INTS(1), 1, false));
        OK(tn_cumsum(context, running, x, 1, TN_NO_DTYPE));
        const float *all = floats_of(x), *prefixes = floats_of(*running);
        ck_assert(floats_of(*total)[0] == pairwise(all, rows * n));
        for (int64_t r = 0; r < rows; r++) {
            const float *row = all + r * n, sum = pairwise(row, n);
            ck_assert(floats_of(*sums)[r] == sum);
            ck_assert(floats_of(*variances)[r] ==
                      squared_deviations(row, n, sum / (float)n) / (float)(n - 1));
            for (int64_t i = 0; i < n; i += 1 + n / 23)
                ck_assert(prefixes[r * n + i] == pairwise(row, i + 1));
        }
    }
}
END_TEST

START_TEST(products_add_chains_in_order) {
    const int64_t k = lengths[_i], m = k < 5000 ? 9 : 1, n = k < 5000 ? 35 : 2;
    const tn_tensor *a = random_tensor(TN_INTS(m, k), TN_FLOAT32, DENSE, -1, 1),
                    *b = random_tensor(TN_INTS(n, k), TN_FLOAT32, _i % 2 ? DENSE : REVERSED, -1, 1),
                    *c = random_tensor(TN_INTS(n), TN_FLOAT32, DENSE, -1, 1);
    tn_tensor **y = slot();
    use_portable();
    OK(tn_addmm(context, y, c, a, transposed(b), 0.7, 1.3));
    const float *rows = floats_of(a), *columns = floats_of(b), *addends = floats_of(c),
                *found = floats_of(*y);
    for (int64_t i = 0; i < m * n; i++) {
        const float sum = chains(rows + i / n * k, columns + i % n * k, k);
        ck_assert(found[i] == fmaf(1.3F, sum, 0.7F * addends[i % n]));
    }
}
END_TEST

START_TEST(a_convolution_is_a_product_with_patches) {
    enum { CHANNELS = 40, SIDE = 4, TAPS = 9, DEPTH = CHANNELS * TAPS, FILTERS = 5 };
    const tn_tensor *x = random_tensor(TN_INTS(1, CHANNELS, SIDE, SIDE), TN_FLOAT32, _i, -1, 1),
                    *w = random_tensor(TN_INTS(FILTERS, CHANNELS, 3, 3), TN_FLOAT32, _i, -1, 1);
    tn_tensor **y = slot();
    use_portable();
    OK(tn_conv2d(context, y, x, w, NULL, TN_NO_INTS, TN_INTS(1), TN_NO_INTS, 1));
    const float *image = floats_of(x), *filters = floats_of(w), *found = floats_of(*y);
    for (int64_t i = 0; i < tn_tensor_numel(*y); i++) {
        float patch[DEPTH] = {0};
        for (int64_t k = 0; k < DEPTH; k++) {
            const int64_t row = i / SIDE % SIDE + k / 3 % 3 - 1, column = i % SIDE + k % 3 - 1;
            if (row >= 0 && row < SIDE && column >= 0 && column < SIDE)
                patch[k] = image[(k / TAPS * SIDE + row) * SIDE + column];
        }
        ck_assert(found[i] == chains(patch, filters + i / SIDE / SIDE * DEPTH, DEPTH));
    }
}
END_TEST

START_TEST(norms_take_two_passes) {
    const int64_t n = lengths[_i];
    const tn_tensor *x = random_tensor(TN_INTS(n, 1), TN_FLOAT32, DENSE, 3, 4),
                    *weight = VECTOR(TN_FLOAT32, 1.7), *bias = VECTOR(TN_FLOAT32, 0.3);
    tn_tensor **batch = slot(), **layer = slot();
    use_portable();
    OK(tn_batch_norm(context, batch, x, NULL, NULL, weight, bias, true, 0, 1e-5));
    OK(tn_layer_norm(context, layer, x, TN_INTS(n, 1), NULL, NULL, 1e-5));
    const float *values = floats_of(x), *by_batch = floats_of(*batch),
                *by_layer = floats_of(*layer);
    const float mean = pairwise(values, n) / (float)n,
                invstd = 1 / sqrtf(squared_deviations(values, n, mean) / (float)n + 1e-5F);
    for (int64_t i = 0; i < n; i += 1 + n / 100) {
        ck_assert(by_batch[i] == fmaf(values[i] - mean, invstd * 1.7F, 0.3F));
        ck_assert(by_layer[i] == (values[i] - mean) * invstd);
    }
}
END_TEST

START_TEST(nans_zeros_and_casts_are_defined) {
    const uint32_t odd_nan = 0xffc12345, canonical = 0x7fc00000;
    tn_tensor **x = slot(), **y = slot(), **zero = slot(), **whole = slot();
    uint32_t bits;
    use_portable();
    OK(tn_from_host(context, x, &odd_nan, TN_INTS(1), TN_FLOAT32, device));
    OK(tn_neg(context, y, *x));
    OK(tn_to_host(context, &bits, sizeof bits, *y, TN_FLOAT32));
    ck_assert_uint_eq(bits, canonical);
    OK(tn_amin(context, zero, VECTOR(TN_FLOAT32, -0.0, -0.0), TN_NO_INTS, false));
    ck_assert(!signbit(floats_of(*zero)[0]));
    OK(tn_to(context, whole, VECTOR(TN_FLOAT32, (double)NAN, 1e30, -1e30, -1.9), TN_INT32));
    HOLDS(*whole, 0, INT32_MAX, INT32_MIN, -1);
}
END_TEST

/* In ULPs, as docs/portable.md gives them. */
static const struct {
    const char *op, *exponent;
    double low, high, most_error;
} functions[] = {
    {"exp", NULL, -104, 88, 1.06},   {"log", NULL, 0, 3, 0.9},      {"log", NULL, 0, 1e38, 0.9},
    {"tanh", NULL, -5, 5, 2.55},     {"erf", NULL, -4, 4, 1.17},    {"rsqrt", NULL, 0, 8, 1.5},
    {"pow", "-17.3", 0.01, 9, 1.44}, {"pow", "0.37", 0, 1e9, 1.44}, {"sin", NULL, -9, 9, 1.5},
    {"sin", NULL, 0, 1e12, 1.5},     {"cos", NULL, -1e5, 1e5, 1.5},
};

static tn_tensor *function_of(const tn_tensor *x, int row) {
    SampleCall sample = {tn_op_find(functions[row].op), {{"input", (tn_tensor *)x}}, .count = 1};
    tn_tensor *results[TN_MAX_RESULTS] = {NULL};
    if (functions[row].exponent) /* a float's, so that both dtypes have the same */
        sample.arguments[sample.count++] =
            (SampleArgument){"exponent", number((double)strtof(functions[row].exponent, NULL))};
    OK(run_sample(context, results, &sample, tn_tensor_device(x)));
    return results[0];
}

/* Against a result that is rounded itself, the distance is a whole number of ULPs. */
START_TEST(functions_keep_their_bounds) {
    const int row = _i / 2, count = 4000;
    const tn_dtype dtype = _i % 2 ? TN_FLOAT32 : TN_FLOAT64;
    const tn_dtype_info *format = tn_dtype_describe(dtype);
    const tn_tensor *x =
        random_tensor(TN_INTS(count), dtype, DENSE, functions[row].low, functions[row].high);
    tn_tensor **exactly = slot();
    use_portable();
    OK(tn_to_device(context, exactly, x, tn_exact()));
    const double *found = values_of(function_of(x, row)),
                 *truths = values_of(function_of(*exactly, row));
    for (int i = 0; i < count; i++) {
        const double ulp =
            ldexp(format->epsilon, ilogb(fmax(fabs(truths[i]), format->smallest_normal)));
        ck_assert_double_le(fabs(found[i] - truths[i]), ulp * round(functions[row].most_error));
    }
}
END_TEST

void add_portable_tests(TCase *tests) {
    tcase_add_loop_test(tests, no_device_layout_or_setting_changes_an_op, 0, op_count());
    tcase_add_loop_test(tests, long_rows_have_the_scalar_kernels_bits, 0,
                        COUNT_OF(widths) * FLOAT_DTYPES);
    tcase_add_loop_test(tests, a_training_batch_norm_takes_pairwise_moments, 0,
                        2 * COUNT_OF(images));
    const int odd_cases = COUNT_OF(odd_widths) * FLOAT_DTYPES;
    tcase_add_loop_test(tests, odd_rows_have_the_scalar_kernels_bits, 0, odd_cases);
    tcase_add_loop_test(tests, rows_and_columns_are_summed_alike, 0, odd_cases);
    tcase_add_loop_test(tests, a_broadcast_operand_acts_as_its_copies, 0, odd_cases);
    tcase_add_loop_test(tests, a_sample_does_not_depend_on_its_batch, 0, FLOAT_DTYPES);
    tcase_add_loop_test(tests, sums_are_pairwise, 0, COUNT_OF(lengths));
    tcase_add_loop_test(tests, products_add_chains_in_order, 0, COUNT_OF(lengths));
    tcase_add_loop_test(tests, a_convolution_is_a_product_with_patches, 0, LAYOUTS);
    tcase_add_loop_test(tests, norms_take_two_passes, 0, COUNT_OF(lengths));
    tcase_add_test(tests, nans_zeros_and_casts_are_defined);
    tcase_add_loop_test(tests, functions_keep_their_bounds, 0, 2 * COUNT_OF(functions));
}
