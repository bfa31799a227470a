/* Softmax, the norms over rows, cumsum, and attention. */
#include "tests/harness.h"

#include <float.h>

/* Each is worked along its middle dim. The last two are too long for the exact device. */
static const Dims shapes[] = {
    {3, {1, 1, 1}},   {3, {70, 5, 1}},    {3, {9, 64, 1}},   {3, {3, 1031, 1}}, {3, {2, 9001, 1}},
    {3, {3, 17, 5}},  {3, {1, 300, 8}},   {3, {2, 3, 1100}}, {3, {3, 768, 1}},  {3, {21, 127, 1}},
    {3, {9, 255, 1}}, {3, {2, 2500, 24}}, {3, {1, 40000, 1}}};

typedef struct Lines {
    tn_ints shape;
    tn_dtype dtype;
    int64_t count, length, step;
    double error;
} Lines;

static Lines lines_for(int index) {
    const Dims *dims = &shapes[index / FLOAT_DTYPES];
    const tn_dtype dtype = dtypes[index % FLOAT_DTYPES];
    return (Lines){ints_of(dims),  dtype,          dims->sizes[0] * dims->sizes[2],
                   dims->sizes[1], dims->sizes[2], 32 * accumulator_epsilon(dtype)};
}

static int64_t at(const Lines *lines, int64_t line, int64_t i) {
    return (line / lines->step * lines->length + i) * lines->step + line % lines->step;
}
static Truth *new_truths(tn_ints shape) {
    return zeroed(count_of(shape), sizeof(Truth));
}

START_TEST(softmax_and_its_kin_match_a_naive_reference) {
    const Lines lines = lines_for(_i);
    for (Layout layout = 0; layout < CHANNELS_LAST; layout++) {
        const tn_tensor *x = random_tensor(lines.shape, lines.dtype, layout, 96, 104);
        const double *xs = values_of(x);
        Truth *softmax = new_truths(lines.shape), *logs = new_truths(lines.shape),
              *totals = new_truths(lines.shape);
        for (int64_t line = 0; line < lines.count; line++) {
            long double sum = 0;
            for (int64_t i = 0; i < lines.length; i++)
                sum += expl(xs[at(&lines, line, i)] - 100);
            totals[line] = (Truth){100 + logl(sum), 100};
            for (int64_t i = 0; i < lines.length; i++) {
                const long double logarithm = xs[at(&lines, line, i)] - 100 - logl(sum);
                softmax[at(&lines, line, i)] = (Truth){expl(logarithm), expl(logarithm)};
                logs[at(&lines, line, i)] = (Truth){logarithm, 1 - logarithm};
            }
        }
        tn_tensor *y = guarded(lines.shape, lines.dtype, layout), **reduced = slot();
        OK(tn_softmax(context, &y, x, 1, TN_NO_DTYPE));
        check_truths(y, softmax, lines.error, "softmax");
        OK(tn_log_softmax(context, &y, x, -2, TN_NO_DTYPE));
        check_truths(y, logs, lines.error, "log_softmax");
        OK(tn_logsumexp(context, reduced, x, TN_INTS(1), false));
        check_truths(*reduced, totals, lines.error, "logsumexp");
    }
}
END_TEST

/* From the row's maximum down past underflow, where two subnormal steps are allowed. */
START_TEST(softmax_is_accurate_over_the_range_of_doubles) {
    enum { LENGTH = 2003 };
    double *xs = zeroed(LENGTH, sizeof *xs);
    long double sum = 0;
    for (int i = 0; i < LENGTH; i++) {
        xs[i] = -0.375 * i;
        sum += expl(xs[i]);
    }
    Truth *truths = new_truths(TN_INTS(LENGTH));
    for (int i = 0; i < LENGTH; i++)
        truths[i] = (Truth){expl(xs[i]) / sum, expl(xs[i]) / sum + DBL_MIN / 4};
    tn_tensor **y = slot();
    OK(tn_softmax(context, y, tensor_of(TN_INTS(LENGTH), TN_FLOAT64, xs), 0, TN_NO_DTYPE));
    check_truths(*y, truths, 16 * accumulator_epsilon(TN_FLOAT64), "softmax");
}
END_TEST

/* The CPU subtracts no maximum from a row of floats whose exponentials fit a double. Such rows take
 * turns here with those that need it, and all have some masked elements. */
START_TEST(softmax_of_floats_holds_at_any_offset) {
    static const double offsets[] = {0, 470, 500, -3, 720, -480, -740, 0x1p100, -0x1p40, 7},
                        masks[] = {-(double)INFINITY, -FLT_MAX, -1e15};
    enum { ROWS = COUNT_OF(offsets), LENGTH = 173 };
    const tn_ints shape = TN_INTS(ROWS, LENGTH);
    double *xs = values_of(random_tensor(shape, TN_FLOAT32, DENSE, -4, 4));
    Truth *truths = new_truths(shape);
    for (int64_t row = 0; row < ROWS; row++) {
        double *x = xs + row * LENGTH;
        long double sum = 0;
        for (int64_t i = 0; i < LENGTH; i++) {
            x[i] = (double)(float)(i % 43 ? x[i] + offsets[row] : masks[i % 3]);
            sum += expl(x[i] - offsets[row]);
        }
        for (int64_t i = 0; i < LENGTH; i++)
            truths[row * LENGTH + i] =
                (Truth){expl(x[i] - offsets[row]) / sum, expl(x[i] - offsets[row]) / sum};
    }
    tn_tensor *x = filled(guarded(shape, TN_FLOAT32, DENSE), xs), **y = slot();
    OK(tn_softmax(context, y, x, 1, TN_NO_DTYPE));
    check_truths(*y, truths, 32 * accumulator_epsilon(TN_FLOAT32), "softmax");
    OK(tn_softmax(context, &x, x, 1, TN_NO_DTYPE));
    ck_assert(same_bits(x, *y));
}
END_TEST

START_TEST(softmax_gradients_match_a_naive_reference) {
    const Lines lines = lines_for(_i);
    const tn_tensor *y = random_tensor(lines.shape, lines.dtype, (Layout)(_i % 3), -1, 0),
                    *dy = random_tensor(lines.shape, lines.dtype, DENSE, -1, 1);
    const double *ys = values_of(y), *dys = values_of(dy);
    Truth *plain = new_truths(lines.shape), *logarithmic = new_truths(lines.shape);
    for (int64_t line = 0; line < lines.count; line++) {
        long double dot = 0, sum = 0, scale = 0;
        for (int64_t i = 0; i < lines.length; i++) {
            dot += (long double)ys[at(&lines, line, i)] * dys[at(&lines, line, i)];
            sum += dys[at(&lines, line, i)];
            scale += fabs(dys[at(&lines, line, i)]);
        }
        for (int64_t i = 0; i < lines.length; i++) {
            const int64_t p = at(&lines, line, i);
            plain[p] = (Truth){ys[p] * (dys[p] - dot), scale};
            logarithmic[p] = (Truth){dys[p] - expl(ys[p]) * sum, scale};
        }
    }
    tn_tensor *dx = guarded(lines.shape, lines.dtype, DENSE);
    OK(tn_softmax_backward_data(context, &dx, dy, y, 1, TN_NO_DTYPE));
    check_truths(dx, plain, lines.error, "softmax backward");
    OK(tn_log_softmax_backward_data(context, &dx, dy, y, 1, lines.dtype));
    check_truths(dx, logarithmic, lines.error, "log_softmax backward");
}
END_TEST

START_TEST(infinities_follow_pytorch) {
    const int64_t length = _i ? 300 : 2;
    double *values = zeroed(3 * length, sizeof *values);
    for (int64_t i = 0; i < 3 * length; i++)
        values[i] = -INFINITY;
    values[1] = 1000;
    values[2 * length] = INFINITY;
    values[2 * length + 1] = 0;
    const tn_tensor *x = tensor_of(TN_INTS(3, length), TN_FLOAT32, values);
    tn_tensor **y = slot(), **start = slot(), **totals = slot();
    OK(tn_softmax(context, y, x, 1, TN_NO_DTYPE));
    OK(tn_slice(start, *y, 1, 0, 2, 1));
    HOLDS(*start, 0, 1, NAN, NAN, NAN, NAN);
    OK(tn_logsumexp(context, totals, x, TN_INTS(1), false));
    HOLDS(*totals, 1000, -INFINITY, INFINITY);
    OK(tn_logsumexp(context, totals, guarded(TN_INTS(3, 0), TN_FLOAT32, DENSE), TN_INTS(1), false));
    HOLDS(*totals, -INFINITY, -INFINITY, -INFINITY);
}
END_TEST

START_TEST(cumsum_matches_a_naive_reference) {
    const Lines lines = lines_for(_i);
    const tn_dtype input_dtypes[] = {lines.dtype,
                                     dtypes[FLOAT_DTYPES + _i % (ALL_DTYPES - FLOAT_DTYPES)]};
    for (int d = 0; d < COUNT_OF(input_dtypes); d++) {
        const tn_tensor *x = random_tensor(lines.shape, input_dtypes[d], (Layout)(_i % 3), -3, 4);
        const double *xs = values_of(x);
        Truth *truths = new_truths(lines.shape);
        for (int64_t line = 0; line < lines.count; line++) {
            Truth sum = {0, 0};
            for (int64_t i = 0; i < lines.length; i++)
                truths[at(&lines, line, i)] = sum = (Truth){
                    sum.value + xs[at(&lines, line, i)], sum.scale + fabs(xs[at(&lines, line, i)])};
        }
        tn_tensor *y = guarded(lines.shape, d ? TN_INT64 : lines.dtype, DENSE);
        OK(tn_cumsum(context, &y, x, 1, TN_NO_DTYPE));
        check_truths(y, truths, d ? 0 : lines.error, "cumsum");
    }
}
END_TEST

static const double EPS = 0.01;

/* Element i takes weight and bias (i / plane) % their count. */
static Truth *true_norm(const tn_tensor *x, int64_t length, bool centres, const tn_tensor *weight,
                        const tn_tensor *bias, int64_t plane) {
    const double *xs = values_of(x), *weights = weight ? values_of(weight) : NULL,
                 *biases = bias ? values_of(bias) : NULL;
    Truth *truths = new_truths(tn_tensor_shape(x));
    for (int64_t first = 0; first < tn_tensor_numel(x); first += length) {
        long double mean = 0, variance = 0;
        for (int64_t i = first; centres && i < first + length; i++)
            mean += (long double)xs[i] / length;
        for (int64_t i = first; i < first + length; i++)
            variance += (xs[i] - mean) * (xs[i] - mean) / length;
        for (int64_t i = first; i < first + length; i++) {
            const long double gain = (weights ? weights[i / plane % tn_tensor_numel(weight)] : 1) /
                                     sqrtl(variance + EPS);
            const long double shift = biases ? biases[i / plane % tn_tensor_numel(bias)] : 0;
            truths[i] = (Truth){(xs[i] - mean) * gain + shift,
                                (fabs(xs[i]) + fabsl(mean)) * fabsl(gain) + fabsl(shift)};
        }
    }
    return truths;
}

START_TEST(layer_and_rms_norm_match_a_naive_reference) {
    const Lines lines = lines_for(_i);
    const tn_ints row = {lines.shape.values + 1, 2};
    for (Layout layout = 0; layout < CHANNELS_LAST; layout++) {
        const tn_dtype affine =
            layout == MISALIGNED ? tn_dtype_describe(lines.dtype)->opmath : lines.dtype;
        const tn_tensor *x = random_tensor(lines.shape, lines.dtype, layout, -1, 3);
        const tn_tensor *weight =
            layout == REVERSED ? NULL : random_tensor(row, affine, layout, -2, 2);
        const tn_tensor *bias = layout == GAPPED ? NULL : random_tensor(row, affine, layout, -1, 1);
        tn_tensor *y = guarded(lines.shape, lines.dtype, layout);
        OK(tn_layer_norm(context, &y, x, row, weight, bias, EPS));
        check_truths(y, true_norm(x, count_of(row), true, weight, bias, 1), lines.error,
                     "layer_norm");
        OK(tn_rms_norm(context, &y, x, row, weight, EPS));
        check_truths(y, true_norm(x, count_of(row), false, weight, NULL, 1), lines.error,
                     "rms_norm");
    }
}
END_TEST

START_TEST(group_norm_matches_a_naive_reference) {
    static const Dims images[] = {{2, {5, 24}}, {3, {2, 6, 7}}, {4, {3, 12, 4, 8}}};
    const tn_ints shape = ints_of(&images[_i / FLOAT_DTYPES]);
    const tn_dtype dtype = dtypes[_i % FLOAT_DTYPES];
    const int64_t channels = shape.values[1], sample = count_of(shape) / shape.values[0];
    for (Layout layout = 0; layout < LAYOUTS; layout++) {
        const tn_tensor *x = random_tensor(shape, dtype, layout, -1, 3);
        const tn_tensor *weight = random_tensor(TN_INTS(channels), dtype, layout, -2, 2),
                        *bias = random_tensor(TN_INTS(channels), dtype, DENSE, -1, 1);
        tn_tensor **y = slot();
        OK(tn_group_norm(context, y, x, 3, weight, bias, EPS));
        check_truths(*y, true_norm(x, sample / 3, true, weight, bias, sample / channels),
                     32 * accumulator_epsilon(dtype), "group_norm");
    }
}
END_TEST

/* No tensor can hold that type, so the op's temporaries must not take it. */
START_TEST(layer_norm_gradients_accumulate_in_float80) {
    OK(tn_context_set(context, "accumulator", "float80"));
    const tn_tensor *x = tensor_of(TN_INTS(1, 2), TN_FLOAT32, (double[]){1, 3}),
                    *mean = tensor_of(TN_INTS(1, 1), TN_FLOAT32, (double[]){2}),
                    *rstd = tensor_of(TN_INTS(1, 1), TN_FLOAT32, (double[]){1});
    tn_tensor **dw = slot();
    OK(tn_native_layer_norm_backward(context, NULL, dw, NULL, x, x, TN_INTS(2), mean, rstd,
                                     VECTOR(TN_FLOAT32, 1, 1)));
    HOLDS(*dw, -1, 3);
}
END_TEST

START_TEST(layer_norm_gradients_match_a_naive_reference) {
    const Lines lines = lines_for(_i);
    const tn_ints row = {lines.shape.values + 1, 2};
    const int64_t n = count_of(row);
    const tn_tensor *x = random_tensor(lines.shape, lines.dtype, (Layout)(_i % 3), -1, 3),
                    *dy = random_tensor(lines.shape, lines.dtype, DENSE, -1, 1);
    const tn_tensor *weight = random_tensor(row, lines.dtype, DENSE, -2, 2);
    tn_tensor **y = slot(), **mean = slot(), **rstd = slot(), **dx = slot(), **dw = slot(),
              **db = slot();
    OK(tn_native_layer_norm(context, y, mean, rstd, x, row, NULL, NULL, EPS));
    OK(tn_native_layer_norm_backward(context, dx, dw, db, dy, x, row, *mean, *rstd, weight));
    SAME_INTS(tn_tensor_shape(*rstd), lines.shape.values[0], 1, 1);

    const double *xs = values_of(x), *dys = values_of(dy), *ws = values_of(weight),
                 *means = values_of(*mean), *rstds = values_of(*rstd);
    Truth *normalised = new_truths(lines.shape), *true_dx = new_truths(lines.shape),
          *true_dw = new_truths(row), *true_db = new_truths(row);
    for (int64_t r = 0; r < lines.shape.values[0]; r++) {
        long double sum = 0, dot = 0;
        for (int64_t j = 0, i = r * n; j < n; j++, i++) {
            const long double hat = ((long double)xs[i] - means[r]) * rstds[r];
            normalised[i] = (Truth){hat, 4 * rstds[r]};
            sum += (long double)dys[i] * ws[j] / n;
            dot += (long double)dys[i] * ws[j] * hat / n;
            true_dw[j] =
                (Truth){true_dw[j].value + dys[i] * hat, true_dw[j].scale + fabsl(dys[i] * hat)};
            true_db[j] = (Truth){true_db[j].value + dys[i], true_db[j].scale + fabs(dys[i])};
        }
        for (int64_t j = 0, i = r * n; j < n; j++, i++)
            true_dx[i] =
                (Truth){rstds[r] * ((long double)dys[i] * ws[j] - sum - normalised[i].value * dot),
                        2 * rstds[r]};
    }
    check_truths(*y, normalised, 0x1p-22, "the saved statistics");
    check_truths(*dx, true_dx, lines.error, "grad_input");
    check_truths(*dw, true_dw, lines.error, "grad_weight");
    check_truths(*db, true_db, lines.error, "grad_bias");
}
END_TEST

enum { HEADS = 4, QUERIES = 5, KEYS = 7, WIDTH = 8 };
typedef enum Masking { UNMASKED, CAUSAL, BY_BOOL, BY_ADDING, MASKINGS } Masking;

START_TEST(attention_matches_a_naive_reference) {
    const tn_dtype dtype = dtypes[_i % FLOAT_DTYPES];
    const Masking masking = (Masking)(_i / FLOAT_DTYPES);
    const int64_t sharing = masking == CAUSAL ? 2 : 1;
    const tn_tensor *q = random_tensor(TN_INTS(HEADS, QUERIES, WIDTH), dtype, REVERSED, -1, 1);
    const tn_tensor *k = random_tensor(TN_INTS(HEADS / sharing, KEYS, WIDTH), dtype, DENSE, -1, 1),
                    *v = random_tensor(TN_INTS(HEADS / sharing, KEYS, WIDTH), dtype, GAPPED, -1, 1);
    const tn_tensor *mask =
        random_tensor(TN_INTS(QUERIES, KEYS), masking == BY_BOOL ? TN_BOOL : dtype, DENSE, -1, 1);
    tn_tensor **y = slot(), **first_row = slot();
    OK(tn_select(first_row, mask, 0, 0));
    OK(tn_copy(context, *first_row, number(0))); /* as bool, a query that sees nothing */
    OK(tn_scaled_dot_product_attention(context, y, q, k, v, masking >= BY_BOOL ? mask : NULL,
                                       masking == CAUSAL, masking == BY_ADDING ? 0.5 : TN_DEFAULT,
                                       sharing > 1));

    const double *qs = values_of(q), *ks = values_of(k), *vs = values_of(v),
                 *masks = values_of(mask);
    Truth *truths = new_truths(tn_tensor_shape(q));
    for (int64_t row = 0; row < (int64_t)HEADS * QUERIES; row++) {
        const int64_t first_key = row / QUERIES / sharing * KEYS, query = row % QUERIES;
        long double total = 0;
        for (int64_t key = 0; key < KEYS; key++) {
            if ((masking == CAUSAL && key > query) ||
                (masking == BY_BOOL && masks[query * KEYS + key] == 0))
                continue;
            long double score = 0;
            for (int64_t e = 0; e < WIDTH; e++)
                score += (long double)qs[row * WIDTH + e] * ks[(first_key + key) * WIDTH + e];
            const long double share =
                expl(masking == BY_ADDING ? score / 2 + masks[query * KEYS + key]
                                          : score / sqrtl(WIDTH));
            total += share;
            for (int64_t e = 0; e < WIDTH; e++)
                truths[row * WIDTH + e].value += share * vs[(first_key + key) * WIDTH + e];
        }
        for (int64_t e = 0; total > 0 && e < WIDTH; e++)
            truths[row * WIDTH + e] = (Truth){truths[row * WIDTH + e].value / total, 1};
    }
    /* Its steps round to opmath between them, and a 16-bit tensor core takes rounded weights. */
    const tn_dtype_info *format = tn_dtype_describe(dtype);
    const double of_weights =
        strcmp(last_kernel.math, "tensor_core") == 0 ? format->epsilon / 2 : 0;
    check_truths(*y, truths, 8 * tn_dtype_describe(format->opmath)->epsilon + of_weights,
                 "attention");
}
END_TEST

START_TEST(bad_arguments_are_named) {
    const tn_tensor *x = guarded(TN_INTS(2, 3), TN_FLOAT32, DENSE),
                    *pair = VECTOR(TN_FLOAT32, 1, 1);
    FAILS(tn_softmax(context, slot(), x, 2, TN_NO_DTYPE), TN_ERROR_SHAPE, "dim 2");
    FAILS(tn_softmax(context, slot(), VECTOR(TN_INT32, 1), 0, TN_NO_DTYPE), TN_ERROR_DTYPE,
          "int32");
    FAILS(tn_layer_norm(context, slot(), x, TN_INTS(2), NULL, NULL, EPS), TN_ERROR_SHAPE,
          "[2] is not how float32[2, 3] ends");
    FAILS(tn_layer_norm(context, slot(), x, TN_INTS(3), pair, NULL, EPS), TN_ERROR_SHAPE,
          "'weight' is float32[2]");
    FAILS(tn_group_norm(context, slot(), x, 2, NULL, NULL, EPS), TN_ERROR_SHAPE, "2 groups");
    FAILS(tn_scaled_dot_product_attention(context, slot(), x, x, x, x, false, TN_DEFAULT, false),
          TN_ERROR_SHAPE, "'attn_mask'");
}
END_TEST

void add_rowwise_tests(TCase *tests) {
    /* The last two are for kernels that split long rows, and would take `exact` half a minute. */
    const int cases = (COUNT_OF(shapes) - (is_backend("exact") ? 2 : 0)) * FLOAT_DTYPES;
    tcase_add_loop_test(tests, softmax_and_its_kin_match_a_naive_reference, 0, cases);
    tcase_add_test(tests, softmax_is_accurate_over_the_range_of_doubles);
    if (!is_backend("cuda")) tcase_add_test(tests, softmax_of_floats_holds_at_any_offset);
    tcase_add_loop_test(tests, softmax_gradients_match_a_naive_reference, 0, cases);
    tcase_add_loop_test(tests, infinities_follow_pytorch, 0, 2);
    tcase_add_loop_test(tests, cumsum_matches_a_naive_reference, 0, cases);
    tcase_add_loop_test(tests, layer_and_rms_norm_match_a_naive_reference, 0, cases);
    tcase_add_loop_test(tests, group_norm_matches_a_naive_reference, 0, 3 * FLOAT_DTYPES);
    tcase_add_loop_test(tests, layer_norm_gradients_match_a_naive_reference, 0, cases);
    if (!on_gpu()) tcase_add_test(tests, layer_norm_gradients_accumulate_in_float80);
    tcase_add_loop_test(tests, attention_matches_a_naive_reference, 0, MASKINGS * FLOAT_DTYPES);
    tcase_add_test(tests, bad_arguments_are_named);
}
