/* Hopper's large matmuls, bit for bit against the simulator, in shapes that reach every tiling. */
#include "tests/harness.h"

static const tn_dtype formats[] = {TN_BFLOAT16, TN_FLOAT16, TN_FLOAT32};

static tn_tensor *normal(tn_ints shape, tn_dtype dtype, Layout layout) {
    return random_tensor(shape, dtype, layout, -2, 2);
}

static const tn_tensor *simulated(const tn_tensor *tensor) {
    return tensor ? moved_to(simulator(), tensor) : NULL;
}

/* The last two dims lie transposed if it is to be column-major. */
static const tn_tensor *matrices(int64_t batch, int64_t rows, int64_t columns, tn_dtype dtype,
                                 bool is_column_major) {
    if (!is_column_major) return normal(TN_INTS(batch, rows, columns), dtype, DENSE);
    tn_tensor **transposed = slot();
    OK(tn_transpose(transposed, normal(TN_INTS(batch, columns, rows), dtype, DENSE), 1, 2));
    return *transposed;
}

static void ran(const char *kernel) {
    ck_assert_str_eq(last_kernel.kernel, kernel);
}

static const struct {
    int64_t batch, m, k, n;
} shapes[] = {
    {1, 264, 1000, 72},   /* more stages than the ring has */
    {3, 301, 77, 131},    /* no row starts on 16 bytes */
    {1, 1400, 200, 1400}, /* one wave of each wider tile */
    {1, 1400, 72, 2104},  {1, 1400, 72, 2808},
    {40, 264, 24, 520}, /* several tiles for each block */
};

START_TEST(every_layout_has_the_simulators_bits) {
    const int which = _i / COUNT_OF(formats);
    const tn_dtype dtype = formats[_i % COUNT_OF(formats)];
    const int64_t batch = shapes[which].batch, m = shapes[which].m, k = shapes[which].k,
                  n = shapes[which].n;
    OK(tn_context_set(context, "matmul_tf32", "true"));
    const tn_tensor *a = matrices(batch, m, k, dtype, true),
                    *b = matrices(batch, k, n, dtype, true);
    tn_tensor **expected = slot();
    OK(tn_bmm(context, expected, simulated(a), simulated(b)));
    const tn_tensor *row_major_a = tensor_of(TN_INTS(batch, m, k), dtype, values_of(a)),
                    *row_major_b = tensor_of(TN_INTS(batch, k, n), dtype, values_of(b));
    for (int layouts = 0; layouts < 4; layouts++) {
        tn_tensor *found = guarded(TN_INTS(batch, m, n), dtype, DENSE);
        OK(tn_bmm(context, &found, layouts & 1 ? row_major_a : a, layouts & 2 ? row_major_b : b));
        ran("gemm_wgmma");
        ck_assert_msg(same_bits(found, *expected), "layouts %d", layouts);
    }
}
END_TEST

START_TEST(addends_broadcast_and_lie_in_any_layout) {
    enum { BATCH = 2, M = 270, K = 40 };
    const tn_dtype dtype = formats[_i % COUNT_OF(formats)];
    const int64_t n = _i / COUNT_OF(formats) ? 136 : 75;
    const Dims addends[] = {{0}, {1, {n}}, {2, {M, 1}}, {3, {BATCH, 1, n}}, {3, {BATCH, M, n}}};
    OK(tn_context_set(context, "matmul_tf32", "true"));
    const tn_tensor *a = matrices(BATCH, M, K, dtype, false),
                    *b = matrices(BATCH, K, n, dtype, true);
    for (int i = 0; i < COUNT_OF(addends) * CHANNELS_LAST; i++) {
        const Layout layout = (Layout)(i % CHANNELS_LAST);
        const tn_tensor *addend = normal(ints_of(&addends[i / CHANNELS_LAST]), dtype, layout);
        tn_tensor *found = guarded(TN_INTS(BATCH, M, n), dtype, layout), **expected = slot();
        OK(tn_baddbmm(context, expected, simulated(addend), simulated(a), simulated(b), -0.7, 1.3));
        OK(tn_baddbmm(context, &found, addend, a, b, -0.7, 1.3));
        ck_assert_msg(same_bits(found, *expected), "addend %d", i);
    }
}
END_TEST

/* TMA does this rounding. The values are ties, subnormals, overflows and NaNs with only low bits.
 */
START_TEST(tf32_inputs_round_to_nearest_even) {
    enum { ROWS = 300 };
    static const uint32_t codes[] = {0x3f801000, 0x3f803000, 0xbf801001, 0x3f800fff, 0x00001000,
                                     0x00003000, 0x80401001, 0x007fffff, 0x7f7fffff, 0x7f7fefff,
                                     0x7f800001, 0xffffffff, 0x7fffffff, 0xff800000};
    uint32_t rows[ROWS][4] = {{0}};
    for (int i = 0; i < COUNT_OF(codes); i++)
        rows[i][i % 4] = codes[i];
    tn_tensor **a = slot(), **found = slot(), **expected = slot();
    OK(tn_context_set(context, "matmul_tf32", "true"));
    OK(tn_from_host(context, a, rows, TN_INTS(ROWS, 4), TN_FLOAT32, device));
    const tn_tensor *ones = VECTOR(TN_FLOAT32, 1, 1, 1, 1);
    OK(tn_matmul(context, expected, simulated(*a), simulated(ones)));
    OK(tn_matmul(context, found, *a, ones));
    const double *values = values_of(*found), *truths = values_of(*expected);
    for (int i = 0; i < COUNT_OF(codes); i++)
        ck_assert_msg(values[i] == truths[i] || (isnan(values[i]) && isnan(truths[i])),
                      "%#x became %a, not %a", codes[i], values[i], truths[i]);
}
END_TEST

static const tn_dtype outputs[] = {TN_BFLOAT16, TN_FLOAT16, TN_FLOAT32, TN_FLOAT8_E4M3FN,
                                   TN_FLOAT8_E5M2};

START_TEST(float8_has_the_simulators_bits) {
    const bool is_fast = _i & 1, is_rowwise = _i & 2, is_large = _i % 3 == 0;
    const int64_t m = is_large ? 1400 : 141, k = is_large ? 144 : 1200,
                  n = is_large ? (_i & 4 ? 1408 : 2800) : 75;
    const tn_dtype output = outputs[_i % COUNT_OF(outputs)];
    const tn_tensor *a = normal(TN_INTS(m, k), _i & 4 ? TN_FLOAT8_E5M2 : TN_FLOAT8_E4M3FN, DENSE),
                    *b =
                        normal(TN_INTS(k, n), _i & 8 ? TN_FLOAT8_E5M2 : TN_FLOAT8_E4M3FN, REVERSED),
                    *scale_a = normal(TN_INTS(is_rowwise ? m : 1, 1), TN_FLOAT32, DENSE),
                    *scale_b = normal(TN_INTS(1, is_rowwise ? n : 1), TN_FLOAT32, DENSE),
                    *bias = _i % 4 < 3 ? normal(TN_INTS(n), formats[_i % 4], DENSE) : NULL;
    tn_tensor *found = guarded(TN_INTS(m, n), output, DENSE), **expected = slot();
    OK(tn_scaled_mm(context, expected, simulated(a), simulated(b), simulated(scale_a),
                    simulated(scale_b), simulated(bias), NULL, output, is_fast));
    OK(tn_scaled_mm(context, &found, a, b, scale_a, scale_b, bias, NULL, output, is_fast));
    ran("scaled_gemm_wgmma");
    ck_assert(same_bits(found, *expected));
}
END_TEST

enum { GROUPS = 6, GROUPED_LENGTH = 700 };

/* The second list does not ascend, so later groups overwrite earlier ones. */
static const double group_ends[][GROUPS] = {{3, 3, 131, 400, 401, 650}, {600, 420, 500, 7, 7, 250}};

START_TEST(groups_have_the_bits_of_a_matmul_each) {
    const bool shares_out_k = _i & 1, is_column_major = _i & 2;
    const tn_dtype dtype = formats[_i / 4 % 2];
    const int64_t n = _i & 4 ? 77 : 392, k = shares_out_k ? GROUPED_LENGTH : 200,
                  m = shares_out_k ? 200 : GROUPED_LENGTH;
    const Layout layout = is_column_major ? REVERSED : DENSE;
    const tn_tensor *a = normal(TN_INTS(m, k), dtype, layout),
                    *b = shares_out_k ? normal(TN_INTS(k, n), dtype, DENSE)
                                      : matrices(GROUPS, k, n, dtype, !is_column_major),
                    *ends = tensor_of(TN_INTS(GROUPS), TN_INT32, group_ends[_i / 8]);
    tn_tensor **expected = slot();
    OK(tn_grouped_mm(context, expected, simulated(a), simulated(b), simulated(ends), TN_NO_DTYPE));
    tn_tensor *found = guarded(tn_tensor_shape(*expected), dtype, DENSE);
    OK(tn_grouped_mm(context, &found, a, b, ends, TN_NO_DTYPE));
    ran("grouped_gemm_wgmma");
    ck_assert(same_bits(found, *expected));
}
END_TEST

START_TEST(a_group_does_not_see_the_next_ones_nans) {
    tn_tensor **y = slot();
    OK(tn_grouped_mm(context, y, tensor_of(TN_INTS(1, 4), TN_BFLOAT16, (double[]){1, 2, NAN, 3}),
                     tensor_of(TN_INTS(4, 1), TN_BFLOAT16, (double[]){5, 6, 7, INFINITY}),
                     VECTOR(TN_INT32, 2), TN_NO_DTYPE));
    HOLDS(*y, 17);
}
END_TEST

START_TEST(an_end_out_of_range_makes_every_result_nan) {
    const tn_tensor *a = normal(TN_INTS(4, 4), TN_BFLOAT16, DENSE),
                    *b = _i & 1 ? a : matrices(2, 4, 4, TN_BFLOAT16, false);
    tn_tensor **y = slot();
    OK(tn_grouped_mm(context, y, a, b, VECTOR(TN_INT32, 2, _i & 2 ? -1 : 5), TN_NO_DTYPE));
    const double *values = values_of(*y);
    for (int64_t i = 0; i < tn_tensor_numel(*y); i++)
        ck_assert(isnan(values[i]));
}
END_TEST

START_TEST(the_native_profile_can_ask_for_it) {
    const tn_tensor *x = normal(TN_INTS(304, 304), TN_BFLOAT16, DENSE);
    tn_tensor **invariant = slot(), **native = slot();
    OK(tn_matmul(context, invariant, x, x));
    OK(tn_context_set(context, "profile", "native"));
    OK(tn_context_set(context, "gemm", "wgmma"));
    OK(tn_matmul(context, native, x, x));
    ran("gemm_wgmma");
    ck_assert(same_bits(*native, *invariant));
}
END_TEST

START_TEST(another_gpu_says_that_it_has_none) {
    const tn_tensor *x = normal(TN_INTS(304, 304), TN_FLOAT16, DENSE);
    OK(tn_context_set(context, "profile", "native"));
    OK(tn_context_set(context, "gemm", "wgmma"));
    FAILS(tn_matmul(context, slot(), x, x), TN_ERROR_UNSUPPORTED, "compute capability 9.0");
}
END_TEST

void add_wgmma_tests(TCase *tests) {
    if (compute_capability() != 90) {
        tcase_add_test(tests, another_gpu_says_that_it_has_none);
        return;
    }
    tcase_add_loop_test(tests, every_layout_has_the_simulators_bits, 0,
                        COUNT_OF(shapes) * COUNT_OF(formats));
    tcase_add_loop_test(tests, addends_broadcast_and_lie_in_any_layout, 0, 2 * COUNT_OF(formats));
    tcase_add_test(tests, tf32_inputs_round_to_nearest_even);
    tcase_add_loop_test(tests, float8_has_the_simulators_bits, 0, 16);
    tcase_add_loop_test(tests, groups_have_the_bits_of_a_matmul_each, 0, 8 * COUNT_OF(group_ends));
    tcase_add_test(tests, a_group_does_not_see_the_next_ones_nans);
    tcase_add_loop_test(tests, an_end_out_of_range_makes_every_result_nan, 0, 4);
    tcase_add_test(tests, the_native_profile_can_ask_for_it);
}
