/* The invariant profile: that a GPU and its simulator agree, and that docs/invariant.md tells the
 * truth. Its bits are pinned in test_recorded.c. */
#include "tests/draw.h"
#include "tests/sample_call.h"

static bool same_results(tn_tensor *const *a, tn_tensor *const *b) {
    for (int i = 0; i < TN_MAX_RESULTS; i++)
        if (a[i] && !same_bits(a[i], b[i])) return false;
    return true;
}

/* The CPU runs what needs no tensor core, so it tells which calls must have the portable bits. */
START_TEST(an_op_has_the_simulators_bits_or_else_the_portable_ones) {
    if (compute_capability() < 80) return;
    tn_context *reference;
    OK(tn_context_create(&reference));
    OK(tn_context_set(context, "accumulator", "float64"));
    int draws = draws_per_op(6);
    for (int draw = 0; draw < draws; draw++, release_kept()) {
        SampleCall sample = draw_call(tn_op_at(_i), (uint64_t)(_i + 1000) << 32 | (uint64_t)draw);
        roughen(&sample, draw % 3 == 2);
        const SampleCall for_cpu = copy_sample(&sample, tn_cpu());
        tn_tensor *found[TN_MAX_RESULTS] = {NULL}, *on_cpu[TN_MAX_RESULTS] = {NULL},
                  *expected[TN_MAX_RESULTS] = {NULL};
        OK(tn_context_set(context, "matmul_tf32", draw % 2 ? "true" : "false"));
        OK(tn_context_set(reference, "matmul_tf32", draw % 2 ? "true" : "false"));
        const bool needs_cores = run_sample(context, on_cpu, &for_cpu, tn_cpu()) != TN_OK &&
                                 strstr(tn_last_error(), "sim:h100");
        if (needs_cores) draws = draws_per_op(32);
        OK(tn_context_set(reference, "profile", needs_cores ? "invariant" : "portable"));
        const tn_device referee = needs_cores ? simulator() : tn_cpu();
        const SampleCall dense = copy_sample(&sample, referee);
        const tn_status status = run_sample(reference, expected, &dense, referee);
        const bool same =
            run_sample(context, found, &sample, device) == status && same_results(expected, found);
        ck_assert_msg(same, "draw %d: %s", draw, describe_sample(&sample));
    }
    tn_context_release(reference);
}
END_TEST

static const tn_dtype formats[] = {TN_FLOAT16, TN_BFLOAT16, TN_FLOAT32};

/* Returns false if the GPU has no tensor cores for it. */
static bool use_format(tn_dtype dtype) {
    OK(tn_context_set(context, "matmul_tf32", "true"));
    return dtype == TN_FLOAT16 || compute_capability() >= 80;
}

static const tn_tensor *rows_of(const tn_tensor *matrix, int64_t first, int64_t count) {
    tn_tensor **rows = slot();
    OK(tn_slice(rows, matrix, 0, first, first + count, 1));
    return *rows;
}

/* On a GPU, these numbers of rows and layouts reach different kernels. */
START_TEST(a_row_does_not_depend_on_the_others) {
    enum { ROWS = 300, K = 328, N = 24 };
    static const int64_t counts[] = {1, 2, 8, 9, 16, 33, 64, 129, 257};
    const tn_dtype dtype = formats[_i % COUNT_OF(formats)];
    const Layout layout = (Layout)(_i / COUNT_OF(formats));
    if (!use_format(dtype)) return;
    const tn_tensor *input = random_tensor(TN_INTS(ROWS, K), dtype, DENSE, -2, 2),
                    *weight = random_tensor(TN_INTS(N, K), dtype, DENSE, -2, 2),
                    *bias = random_tensor(TN_INTS(N), dtype, DENSE, -2, 2);
    const tn_tensor *moved_input =
                        filled(guarded(TN_INTS(ROWS, K), dtype, layout), values_of(input)),
                    *moved_weight =
                        filled(guarded(TN_INTS(N, K), dtype, layout), values_of(weight));
    tn_tensor **all = slot();
    OK(tn_linear(context, all, input, weight, bias));
    for (int i = 0; i < COUNT_OF(counts); i++) {
        tn_tensor **some = slot();
        OK(tn_linear(context, some, rows_of(moved_input, 7, counts[i]), moved_weight, bias));
        ck_assert_msg(same_bits(*some, rows_of(*all, 7, counts[i])), "%d rows", (int)counts[i]);
    }
}
END_TEST

START_TEST(a_matmul_is_one_chain_of_blocks) {
    const tn_dtype dtype = formats[_i];
    if (!use_format(dtype)) return;
    const tn_tensor *a = random_tensor(TN_INTS(20, 3001), dtype, DENSE, -2, 2),
                    *b = random_tensor(TN_INTS(3001, 30), dtype, DENSE, -2, 2);
    tn_tensor **found = slot(), **sums = slot(), **expected = slot();
    OK(tn_matmul(context, found, a, b));
    OK(tn_context_set(context, "profile", "torch"));
    OK(tn_mma(context, sums, a, b, VECTOR(TN_FLOAT32, 0)));
    OK(tn_to(context, expected, *sums, dtype));
    ck_assert(same_bits(*found, *expected));
}
END_TEST

static uint32_t bits_of(const tn_tensor *tensor) {
    tn_tensor **on_host = slot();
    OK(tn_to_device(context, on_host, tensor, tn_cpu()));
    const void *data = tn_tensor_data(*on_host);
    return tn_tensor_dtype(tensor) == TN_FLOAT32 ? *(const uint32_t *)data
                                                 : *(const uint16_t *)data;
}

START_TEST(nans_and_zeros_are_defined) {
    const tn_dtype dtype = formats[_i];
    if (!use_format(dtype)) return;
    const tn_tensor *tiny = tensor_of(TN_INTS(1, 2), dtype, (double[]){1e-30, 1e-30});
    tn_tensor **nan = slot(), **zero = slot(), **biased = slot();
    OK(tn_linear(context, nan, VECTOR(dtype, -NAN, 1), tiny, NULL));
    ck_assert_uint_eq(bits_of(*nan), dtype == TN_FLOAT32 ? 0x7fffffff : 0x7fff);
    OK(tn_linear(context, zero, VECTOR(dtype, -1e-30, -0.0), tiny, NULL));
    ck_assert_uint_eq(bits_of(*zero), 0);
    OK(tn_linear(context, biased, VECTOR(dtype, -1e-30, -0.0), tiny, VECTOR(dtype, -0.0)));
    ck_assert_uint_eq(bits_of(*biased), 0);
}
END_TEST

START_TEST(tf32_leaves_positions_whole) {
    use_format(TN_FLOAT32);
    tn_tensor **angles = slot();
    OK(tn_matmul(context, angles, tensor_of(TN_INTS(2, 1), TN_FLOAT32, (double[]){2049, 100001}),
                 VECTOR(TN_FLOAT32, 0.5)));
    HOLDS(*angles, 1024.5, 50000.5);
}
END_TEST

START_TEST(the_cpu_names_the_simulator) {
    tn_tensor **x = slot();
    OK(tn_to_device(context, x, VECTOR(TN_BFLOAT16, 1, 2), tn_cpu()));
    FAILS(tn_matmul(context, slot(), *x, *x), TN_ERROR_UNSUPPORTED, "sim:h100");
}
END_TEST

void add_invariant_tests(TCase *tests) {
    tcase_add_loop_test(tests, an_op_has_the_simulators_bits_or_else_the_portable_ones, 0,
                        op_count());
    tcase_add_loop_test(tests, a_row_does_not_depend_on_the_others, 0,
                        COUNT_OF(formats) * CHANNELS_LAST);
    tcase_add_loop_test(tests, a_matmul_is_one_chain_of_blocks, 0, 2);
    tcase_add_loop_test(tests, nans_and_zeros_are_defined, 0, COUNT_OF(formats));
    tcase_add_test(tests, tf32_leaves_positions_whole);
    tcase_add_test(tests, the_cpu_names_the_simulator);
}
