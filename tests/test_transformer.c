/* The ops of language models, and scopes. */
#include "tests/harness.h"

START_TEST(a_rotation_takes_halves_or_neighbours_and_keeps_the_rest) {
    const tn_dtype dtype = dtypes[_i];
    tn_tensor *x = VECTOR(dtype, 1, 2, 3, 4, 5), **halves = slot();
    const tn_tensor *cos = VECTOR(dtype, 0, 0.5), *sin = VECTOR(dtype, 1, 2);
    OK(tn_rotary_embedding(context, halves, x, cos, sin, false));
    HOLDS(*halves, -3, -7, 1, 6, 5);
    OK(tn_rotary_embedding(context, &x, x, cos, sin, true));
    HOLDS(x, -2, 1, -6.5, 8, 5);
    FAILS(tn_rotary_embedding(context, slot(), x, x, x, false), TN_ERROR_SHAPE, "pairs");
    FAILS(tn_rotary_embedding(context, slot(), x, cos, x, false), TN_ERROR_SHAPE, "'sin'");
}
END_TEST

START_TEST(a_residual_is_added_in_place_and_then_normalised) {
    const tn_dtype dtype = dtypes[_i];
    tn_tensor *x = VECTOR(dtype, 1, -3), **y = slot();
    OK(tn_add_rms_norm(context, y, &x, x, VECTOR(dtype, 1, 1), VECTOR(dtype, 3, 5), 12));
    HOLDS(x, 2, -2);
    HOLDS(*y, 1.5, -2.5);
    FAILS(tn_add_rms_norm(context, y, &x, x, x, VECTOR(dtype, 1), 0), TN_ERROR_SHAPE, "'weight'");
    HOLDS(x, 2, -2);
}
END_TEST

static const int64_t widths[] = {40, 577, 2048, 8192, 8200};

START_TEST(add_rms_norm_has_the_bits_of_its_two_ops) {
    const int64_t width = widths[_i / FLOAT_DTYPES];
    const tn_dtype dtype = dtypes[_i % FLOAT_DTYPES];
    const tn_tensor *x = random_tensor(TN_INTS(3, width), dtype, DENSE, -2, 2),
                    *weight = random_tensor(TN_INTS(width), dtype, DENSE, -2, 2);
    tn_tensor *stream = random_tensor(TN_INTS(3, width), dtype, DENSE, -2, 2),
              *y = guarded(TN_INTS(3, width), dtype, DENSE), **sum = slot(), **normed = slot();
    OK(tn_add(context, sum, x, stream, 1));
    OK(tn_rms_norm(context, normed, *sum, TN_INTS(width), weight, 1e-5));
    OK(tn_add_rms_norm(context, &y, &stream, x, stream, weight, 1e-5));
    ck_assert(same_bits(stream, *sum));
    ck_assert(same_bits(y, *normed));
}
END_TEST

/* As a Llama turns its queries and keys, which lie beside its values. */
START_TEST(some_heads_rotate_in_place) {
    enum { TOKENS = 3, HEADS = 5, TURNED = 4, PAIRS = 16, WIDTH = 2 * PAIRS };
    const tn_dtype dtype = dtypes[_i], wide = tn_dtype_describe(dtype)->opmath;
    tn_tensor *heads = random_tensor(TN_INTS(TOKENS, HEADS, WIDTH), dtype, DENSE, -2, 2),
              **some = slot();
    const tn_tensor *cos = random_tensor(TN_INTS(TOKENS, 1, PAIRS), wide, DENSE, -1, 1),
                    *sin = random_tensor(TN_INTS(TOKENS, 1, PAIRS), wide, DENSE, -1, 1);
    const double *x = values_of(heads), *c = values_of(cos), *s = values_of(sin);
    Truth *truths = zeroed(tn_tensor_numel(heads), sizeof *truths);
    for (int i = 0; i < TOKENS * HEADS * WIDTH; i++) {
        const int angle = i / (HEADS * WIDTH) * PAIRS + i % PAIRS;
        const double partner = i % WIDTH < PAIRS ? -x[i + PAIRS] : x[i - PAIRS];
        truths[i] = i / WIDTH % HEADS < TURNED ? (Truth){x[i] * c[angle] + partner * s[angle], 4}
                                               : (Truth){x[i], 0};
    }
    OK(tn_slice(some, heads, 1, 0, TURNED, 1));
    OK(tn_rotary_embedding(context, some, *some, cos, sin, false));
    check_truths(heads, truths, tn_dtype_describe(wide)->epsilon, "rotary_embedding");
}
END_TEST

START_TEST(swiglu_gates_its_second_operand) {
    tn_tensor **y = slot();
    OK(tn_swiglu(context, y, VECTOR(TN_BFLOAT16, 0, 1, 64, -200),
                 VECTOR(TN_BFLOAT16, 5, 4, -2, 3)));
    HOLDS(*y, 0, 2.921875, -128, 0);
}
END_TEST

static int64_t sampled(const tn_tensor *logits, double uniform, double temperature, int64_t k,
                       double p) {
    tn_tensor **token = slot();
    OK(tn_sample_logits(context, token, logits, tensor_of(TN_NO_INTS, TN_FLOAT32, &uniform),
                        temperature, k, p));
    return (int64_t)values_of(*token)[0];
}

START_TEST(sampling_follows_the_probabilities_that_are_kept) {
    const tn_tensor *logits = VECTOR(TN_FLOAT32, log(0.1), -(double)INFINITY, log(0.6), log(0.3));
    const struct {
        double uniform, temperature;
        int64_t k;
        double p;
        int64_t token;
    } draws[] = {{0, 1, 0, 1, 2},    {0.59, 1, 0, 1, 2},   {0.61, 1, 0, 1, 3},
                 {0.91, 1, 0, 1, 0}, {1, 1, 9, 1, 0},      {0.66, 1, 2, 1, 2},
                 {0.99, 1, 2, 1, 3}, {0.66, 1, 0, 0.8, 2}, {0.99, 1, 0, 0.8, 3},
                 {0.99, 1, 0, 0, 2}, {0.78, 0.5, 0, 1, 2}, {0.79, 0.5, 0, 1, 3},
                 {0.99, 0, 0, 1, 2}};
    for (int i = 0; i < COUNT_OF(draws); i++)
        ck_assert_int_eq(
            sampled(logits, draws[i].uniform, draws[i].temperature, draws[i].k, draws[i].p),
            draws[i].token);
    FAILS(tn_sample_logits(context, slot(), logits, NULL, 1, 0, 1), TN_ERROR_ARGUMENT, "'uniform'");
    FAILS(tn_sample_logits(context, slot(), logits, logits, 1, 0, 1), TN_ERROR_SHAPE, "'uniform'");
    FAILS(tn_sample_logits(context, slot(), logits, NULL, -1, 0, 1), TN_ERROR_ARGUMENT, "-1");
}
END_TEST

START_TEST(a_narrow_weight_does_not_round_the_input) {
    const double input[] = {1 + 0x1p-20, 2}, weight[] = {2, -1};
    tn_tensor *x = tensor_of(TN_INTS(1, 2), TN_FLOAT32, input), **y = slot();
    const tn_tensor *narrow = tensor_of(TN_INTS(1, 2), _i ? TN_FLOAT16 : TN_BFLOAT16, weight);
    OK(tn_mixed_linear(context, y, x, narrow, NULL, VECTOR(TN_FLOAT32, 1)));
    HOLDS(*y, 1 + 0x1p-19);
    FAILS(tn_mixed_linear(context, slot(), narrow, x, NULL, NULL), TN_ERROR_DTYPE, "narrower");
    FAILS(tn_linear(context, slot(), x, narrow, NULL), TN_ERROR_DTYPE, "one floating dtype");
}
END_TEST

START_TEST(int8_sums_are_scaled_before_they_round_to_float16) {
    const tn_tensor *x = tensor_of(TN_INTS(1, 2), TN_FLOAT16, (double[]){1024, 512}),
                    *weight = tensor_of(TN_INTS(2, 2), TN_INT8, (double[]){127, 2, -128, -128}),
                    *scales = VECTOR(TN_FLOAT16, 0x1p-10, 0x1p-4);
    tn_tensor **y = slot();
    OK(tn_weight_int8pack_mm(context, y, x, weight, scales));
    HOLDS(*y, 128, -12288);
    ck_assert(last_kernel.fidelity < TN_ASSUMED); /* PyTorch's kernels are not imitated */
    FAILS(tn_weight_int8pack_mm(context, y, x, x, scales), TN_ERROR_DTYPE, "not int8");
    FAILS(tn_weight_int8pack_mm(context, y, x, weight, x), TN_ERROR_SHAPE, "'scales'");
}
END_TEST

/* Rows, K and columns, around the edges of the kernels' tiles, blocks and cache lines. */
static const int64_t layers[][3] = {{1, 64, 1},  {1, 97, 70}, {1, 1100, 9},  {1, 256, 261},
                                    {3, 70, 33}, {16, 2, 32}, {19, 290, 70}, {290, 34, 33}};

START_TEST(narrow_weights_match_a_naive_reference) {
    static const tn_dtype pairs[][2] = {{TN_BFLOAT16, TN_BFLOAT16}, {TN_BFLOAT16, TN_INT8},
                                        {TN_FLOAT16, TN_FLOAT16},   {TN_FLOAT32, TN_BFLOAT16},
                                        {TN_FLOAT32, TN_FLOAT16},   {TN_FLOAT32, TN_INT8}};
    const int64_t m = layers[_i][0], k = layers[_i][1], n = layers[_i][2];
    for (int pair = 0; pair < COUNT_OF(pairs); pair++, release_kept()) {
        const tn_dtype dtype = pairs[pair][0], stored = pairs[pair][1];
        const double most = stored == TN_INT8 ? 128 : 1;
        const tn_tensor *x = random_tensor(TN_INTS(m, k), dtype, MISALIGNED, -1, 1),
                        *weight = random_tensor(TN_INTS(n, k), stored, MISALIGNED, -most, most);
        const double *xs = values_of(x), *weights = values_of(weight);
        Truth *truths = zeroed(m * n, sizeof *truths);
        for (int64_t i = 0; i < m * n; i++)
            for (int64_t p = 0; p < k; p++) {
                const long double term = xs[i / n * k + p] * weights[i % n * k + p];
                truths[i] = (Truth){truths[i].value + term, truths[i].scale + fabsl(term)};
            }
        tn_tensor *y = guarded(TN_INTS(m, n), dtype, DENSE);
        OK(tn_mixed_linear(context, &y, x, weight, NULL, NULL));
        check_truths(y, truths, 16 * accumulator_epsilon(dtype), "mixed_linear");
    }
}
END_TEST

/* With VNNI, a row is multiplied in fixed point. Its large elements meet zero weights here, so the
 * result is all in what that format cannot hold: a few tiny elements, or too many of them. */
START_TEST(int8_weights_meet_every_bit_of_a_row) {
    enum { K = 4224, N = 11 };
    static const struct {
        double large, small;
        int spacing;
    } cases[] = {{0x1.fep20, 0x1.aap-5, 500},   {0x1.fep20, -0x1.aap-40, 500},
                 {0x1.fep20, 0x1.aap-5, 3},     {0x1.fep20, -0x1.aap2, 3},
                 {0x1.fep127, 0x1.aap100, 500}, {0x1p-120, 0x1.aap-125, 500},
                 {1, (double)INFINITY, K}};
    double *xs = zeroed(K, sizeof *xs), *weights = zeroed((int64_t)N * K, sizeof *weights);
    for (int p = 0; p < K; p++) {
        const bool is_small = p % cases[_i].spacing == 1;
        xs[p] = is_small ? cases[_i].small : cases[_i].large;
        for (int j = 0; j < N; j++)
            weights[j * K + p] = is_small ? (p + 37 * j) % 16 * 17 - 128 : 0;
    }
    const tn_tensor *x = tensor_of(TN_INTS(1, K), TN_BFLOAT16, xs),
                    *weight = tensor_of(TN_INTS(N, K), TN_INT8, weights);
    tn_tensor **y = slot(), **exact_x = slot(), **exact_weight = slot(), **truth = slot();
    OK(tn_mixed_linear(context, y, x, weight, NULL, NULL));
    OK(tn_to_device(NULL, exact_x, x, tn_exact()));
    OK(tn_to_device(NULL, exact_weight, weight, tn_exact()));
    OK(tn_mixed_linear(NULL, truth, *exact_x, *exact_weight, NULL, NULL));
    const double *values = values_of(*y), *truths = values_of(*truth);
    for (int j = 0; j < N; j++)
        ck_assert_double_eq(values[j], truths[j]);
}
END_TEST

/* The greatest products, in a row so long that one int32 could not hold their sum. */
START_TEST(long_int8_sums_do_not_wrap) {
    enum { K = 1 << 15 };
    tn_tensor **x = slot(), **weight = slot(), **y = slot();
    OK(tn_full(context, x, TN_INTS(1, K), -0x1.fep0, TN_BFLOAT16, device));
    OK(tn_full(context, weight, TN_INTS(1, K), -128, TN_INT8, device));
    OK(tn_mixed_linear(context, y, *x, *weight, NULL, NULL));
    ck_assert_double_eq(values_of(*y)[0], 0x1.fep0 * 128 * K);
}
END_TEST

/* AVX512_BF16 flushes a subnormal input, weight or sum to zero. */
START_TEST(bfloat16_matmuls_keep_subnormals) {
    enum { M = 18, N = 64 };
    static const struct {
        double x[2], weight[2], dot;
    } cases[] = {{{0x1p-130, 0}, {0x1p100, 0}, 0x1p-30},
                 {{0, 0x1p100}, {0, 0x1p-130}, 0x1p-30},
                 {{0x1.02p-57, 0x1.04p-57}, {0x1.02p-56, -0x1p-56}, 0x1p-127}};
    double xs[M][2] = {{0}}, weights[N][2] = {{0}};
    memcpy(xs[M - 1], cases[_i].x, sizeof xs[0]);
    memcpy(weights[N - 1], cases[_i].weight, sizeof weights[0]);
    tn_tensor **y = slot();
    OK(tn_linear(context, y, tensor_of(TN_INTS(M, 2), TN_BFLOAT16, xs[0]),
                 tensor_of(TN_INTS(N, 2), TN_BFLOAT16, weights[0]), NULL));
    ck_assert_double_eq(values_of(*y)[M * N - 1], cases[_i].dot);
}
END_TEST

static void count_release(void *count) {
    ++*(int *)count;
}

START_TEST(a_scope_releases_what_was_not_retained) {
    enum { TENSORS = 200 };
    float value = 1;
    int released = 0;
    tn_scope *scope;
    OK(tn_scope_create(&scope));
    tn_tensor **slots[TENSORS];
    for (int i = 0; i < TENSORS; i++) {
        ck_assert_ptr_null(*(slots[i] = tn_scope_slot(scope)));
        OK(tn_wrap(slots[i], &value, TN_INTS(1), TN_NO_INTS, TN_FLOAT32, tn_cpu(), count_release,
                   &released));
    }
    tn_tensor *kept = tn_tensor_retain(*slots[0]);
    tn_scope_clear(scope);
    ck_assert_int_eq(released, TENSORS - 1);
    tn_tensor **again = tn_scope_slot(scope);
    ck_assert_ptr_null(*again);
    *again = kept;
    tn_scope_release(scope);
    ck_assert_int_eq(released, TENSORS);
}
END_TEST

void add_transformer_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_rotation_takes_halves_or_neighbours_and_keeps_the_rest, 0,
                        FLOAT_DTYPES);
    tcase_add_loop_test(tests, a_residual_is_added_in_place_and_then_normalised, 0, FLOAT_DTYPES);
    tcase_add_loop_test(tests, add_rms_norm_has_the_bits_of_its_two_ops, 0,
                        COUNT_OF(widths) * FLOAT_DTYPES);
    tcase_add_loop_test(tests, some_heads_rotate_in_place, 0, FLOAT_DTYPES);
    tcase_add_test(tests, swiglu_gates_its_second_operand);
    tcase_add_test(tests, sampling_follows_the_probabilities_that_are_kept);
    tcase_add_loop_test(tests, a_narrow_weight_does_not_round_the_input, 0, 2);
    tcase_add_test(tests, int8_sums_are_scaled_before_they_round_to_float16);
    if (device.type == TN_DEVICE_CPU && !is_backend("portable")) {
        tcase_add_loop_test(tests, narrow_weights_match_a_naive_reference, 0, COUNT_OF(layers));
        tcase_add_loop_test(tests, bfloat16_matmuls_keep_subnormals, 0, 3);
        tcase_add_loop_test(tests, int8_weights_meet_every_bit_of_a_row, 0, 7);
        tcase_add_test(tests, long_int8_sums_do_not_wrap);
    }
    tcase_add_test(tests, a_scope_releases_what_was_not_retained);
}
