/* A device's own attention kernels, against the CPU's composite, which the accumulator float80 or
 * the portable profile selects. */
#include "tests/harness.h"

typedef enum Masking { UNMASKED, CAUSAL, RANDOM_BOOL, WINDOW, ADDED, PADDING } Masking;

typedef struct Problem {
    Dims query, key, value;
    Masking masking;
    Layout layout;
} Problem;

typedef struct Inputs {
    tn_tensor *query, *key, *value, *mask;
    bool is_causal;
} Inputs;

typedef struct Results {
    tn_tensor *output, *logsumexp;
} Results;

/* They cross the edges of chunks, blocks, panels, tiles and splits. */
static const Problem problems[] = {
    {{3, {6, 1, 16}}, {3, {2, 530, 16}}, {3, {2, 530, 32}}, UNMASKED, DENSE},
    {{4, {2, 2, 3, 5}}, {4, {2, 1, 270, 5}}, {4, {2, 1, 270, 3}}, RANDOM_BOOL, REVERSED},
    {{3, {1, 7, 24}}, {3, {1, 19, 24}}, {3, {1, 19, 8}}, CAUSAL, GAPPED},
    {{3, {4, 2, 3}}, {3, {1, 33, 3}}, {3, {2, 33, 17}}, ADDED, MISALIGNED},
    {{3, {2, 100, 4}}, {3, {1, 140, 4}}, {3, {1, 140, 3}}, CAUSAL, DENSE},
    {{3, {1, 150, 2}}, {3, {1, 130, 2}}, {3, {1, 130, 2}}, CAUSAL, REVERSED},
    {{3, {1, 60, 3}}, {3, {1, 400, 3}}, {3, {1, 400, 1}}, WINDOW, DENSE},
    {{3, {3, 7, 16}}, {3, {1, 144, 16}}, {3, {1, 144, 16}}, RANDOM_BOOL, DENSE},
    {{3, {1, 13, 131}}, {3, {1, 9, 131}}, {3, {1, 9, 21}}, ADDED, GAPPED},
    {{4, {2, 2, 9, 3}}, {4, {1, 2, 131, 3}}, {4, {2, 1, 131, 2}}, PADDING, MISALIGNED},
    {{5, {2, 3, 2, 5, 1}}, {5, {2, 1, 1, 4, 1}}, {4, {3, 2, 4, 2}}, PADDING, DENSE},
};

/* A GPU's kernels have more edges: slabs of a wide value, panels of a wide head, and high tiles. */
static const Problem wide_problems[] = {
    {{3, {2, 40, 64}}, {3, {1, 70, 64}}, {3, {1, 70, 96}}, CAUSAL, DENSE},
    {{3, {1, 20, 600}}, {3, {1, 70, 600}}, {3, {1, 70, 300}}, ADDED, DENSE},
    {{3, {6, 2, 80}}, {3, {2, 1100, 80}}, {3, {3, 1100, 136}}, RANDOM_BOOL, DENSE},
    {{3, {16, 140, 8}}, {3, {1, 600, 8}}, {3, {1, 600, 128}}, WINDOW, DENSE},
};

static const Problem *problem_at(int index) {
    return index < COUNT_OF(problems) ? &problems[index]
                                      : &wide_problems[index - COUNT_OF(problems)];
}

static tn_tensor *draw_mask(const Problem *problem, tn_dtype dtype) {
    const int64_t queries = problem->query.sizes[problem->query.rank - 2],
                  keys = problem->key.sizes[problem->key.rank - 2];
    const Masking masking = problem->masking;
    if (masking == UNMASKED || masking == CAUSAL) return NULL;
    const tn_ints shape = masking == PADDING ? TN_INTS(keys) : TN_INTS(queries, keys);
    const tn_dtype own = masking == ADDED || masking == PADDING ? dtype : TN_BOOL;
    double *values = values_of(random_tensor(shape, own, DENSE, -2, 2));
    for (int64_t i = 0; i < count_of(shape); i++) {
        const int64_t query = i / keys, key = i % keys;
        const bool is_hidden = masking == PADDING ? key < keys - 3 : query == 1;
        if (masking == WINDOW) values[i] = key >= 120 + query && key < 330 + query;
        if (is_hidden) values[i] = own == TN_BOOL ? 0 : -(double)INFINITY;
    }
    return filled(guarded(shape, own, problem->layout), values);
}

static Inputs draw_inputs(const Problem *problem, tn_dtype dtype) {
    return (Inputs){random_tensor(ints_of(&problem->query), dtype, problem->layout, -1, 1),
                    random_tensor(ints_of(&problem->key), dtype, problem->layout, -3, 3),
                    random_tensor(ints_of(&problem->value), dtype, problem->layout, -1, 1),
                    draw_mask(problem, dtype), problem->masking == CAUSAL};
}

static Results attend(Inputs x, tn_tensor *output) {
    tn_tensor **into = output ? &output : slot(), **logsumexp = slot();
    OK(tn_scaled_dot_product_attention_with_lse(context, into, logsumexp, x.query, x.key, x.value,
                                                x.mask, x.is_causal, TN_DEFAULT, true));
    return (Results){*into, *logsumexp};
}

/* A bool stays as it is. */
static tn_tensor *on_cpu(const tn_tensor *tensor, tn_dtype dtype) {
    if (!tensor) return NULL;
    tn_tensor **converted = slot();
    OK(tn_to(NULL, converted, moved_to(tn_cpu(), tensor),
             tn_tensor_dtype(tensor) == TN_BOOL ? TN_BOOL : dtype));
    return *converted;
}

static Results attend_on_cpu(Inputs x, tn_dtype dtype) {
    return attend((Inputs){on_cpu(x.query, dtype), on_cpu(x.key, dtype), on_cpu(x.value, dtype),
                           on_cpu(x.mask, dtype), x.is_causal},
                  NULL);
}

static void check_against(const tn_tensor *found, const tn_tensor *reference, double error,
                          const char *what) {
    const int64_t count = tn_tensor_numel(reference);
    ck_assert(same_ints(tn_tensor_shape(found), tn_tensor_shape(reference)));
    const double *values = values_of(found), *expected = values_of(reference);
    Truth *truths = zeroed(count, sizeof *truths);
    for (int64_t i = 0; i < count; i++) {
        if (isinf(expected[i]) && values[i] != expected[i])
            ck_abort_msg("%s: element %ld is %g, not %g", what, i, values[i], expected[i]);
        truths[i] = (Truth){expected[i], isinf(expected[i]) ? 0 : fmax(1, fabs(expected[i]))};
    }
    check_truths(found, truths, error, what);
}

static Results find_truths(Inputs x) {
    OK(tn_context_set(context, "accumulator", "float80"));
    const Results truths = attend_on_cpu(x, TN_FLOAT64);
    OK(tn_context_set(context, "accumulator", "auto"));
    return truths;
}

/* The results may be off by a few roundings in the accumulator, and are then rounded once. A 16-bit
 * tensor core also takes the weights rounded to its dtype, and no value is above 1. */
static void check_attention(Inputs x, Results truths, Layout layout, const char *setting,
                            const char *value) {
    const tn_dtype dtype = tn_tensor_dtype(x.query);
    OK(tn_context_set(context, setting, value));
    const Results found = attend(x, guarded(tn_tensor_shape(truths.output), dtype, layout));
    OK(tn_context_set(context, setting, "auto"));
    const double error = 16 * tn_dtype_describe(last_kernel.accumulator)->epsilon / 2;
    const bool rounds_weights = strcmp(last_kernel.math, "tensor_core") == 0;
    check_against(found.output, truths.output,
                  error + (rounds_weights ? tn_dtype_describe(dtype)->epsilon / 2 : 0),
                  "the output");
    check_against(found.logsumexp, truths.logsumexp, error, "the log-sum-exp");
}

START_TEST(kernels_round_once_from_their_accumulator) {
    const Problem *problem = problem_at(_i / FLOAT_DTYPES);
    const tn_dtype dtype = dtypes[_i % FLOAT_DTYPES];
    const Inputs x = draw_inputs(problem, dtype);
    const Results truths = find_truths(x);
    check_attention(x, truths, problem->layout, "accumulator", "auto");
    if (dtype == TN_FLOAT32)
        check_attention(x, truths, problem->layout, "accumulator",
                        on_gpu() ? "float64" : "float32");
    if (on_gpu()) check_attention(x, truths, problem->layout, "kernel", "attention_fma");
}
END_TEST

enum { SPOILT_CASES = 20 };

/* The infinities or NaNs lie in keys or values that only some queries see, and in blocks that are
 * skipped. */
static Inputs draw_spoilt_inputs(int index, tn_dtype dtype) {
    static const int chosen[SPOILT_CASES / 4] = {1, 2, 4, 6, 9};
    const Problem *problem = &problems[chosen[index / 4]];
    const Inputs x = draw_inputs(problem, dtype);
    tn_tensor *spoilt = index % 2 ? x.key : x.value;
    double *values = values_of(spoilt);
    const int64_t size = tn_tensor_shape(spoilt).values[problem->key.rank - 1],
                  keys = problem->key.sizes[problem->key.rank - 2];
    values[5 * size] = index % 4 < 2 ? (double)NAN : (double)INFINITY;
    values[keys * size - 1] = -values[5 * size];
    filled(spoilt, values);
    return x;
}

START_TEST(infinities_and_nans_spread_as_in_the_composite) {
    const Inputs x = draw_spoilt_inputs(_i, TN_FLOAT64);
    check_attention(x, find_truths(x), DENSE, "accumulator", "auto");
}
END_TEST

static void check_same_bits(Results a, Results b) {
    ck_assert(same_bits(a.output, b.output));
    ck_assert(same_bits(a.logsumexp, b.logsumexp));
}

START_TEST(the_bits_do_not_depend_on_the_threads) {
    static const Problem large[] = {
        {{3, {4, 1, 32}}, {3, {1, 900, 32}}, {3, {1, 900, 32}}, UNMASKED, DENSE},
        {{3, {1, 210, 4}}, {3, {1, 210, 4}}, {3, {1, 210, 4}}, CAUSAL, DENSE}};
    const Inputs x = draw_inputs(&large[_i], TN_FLOAT64);
    OK(tn_context_set(context, "threads", "1"));
    const Results alone = attend(x, NULL);
    OK(tn_context_set(context, "threads", "5"));
    check_same_bits(alone, attend(x, NULL));
}
END_TEST

static void check_portable_bits(Inputs x) {
    OK(tn_context_set(context, "profile", "portable"));
    const Results found = attend(x, NULL);
    ck_assert_str_eq(last_kernel.kernel, "attention_portable");
    check_same_bits(found, attend_on_cpu(x, tn_tensor_dtype(x.query)));
}

START_TEST(the_portable_kernel_has_the_composites_bits) {
    check_portable_bits(draw_inputs(problem_at(_i / FLOAT_DTYPES), dtypes[_i % FLOAT_DTYPES]));
}
END_TEST

START_TEST(the_portable_kernel_spreads_infinities_and_nans_alike) {
    check_portable_bits(draw_spoilt_inputs(_i, TN_FLOAT32));
}
END_TEST

/* The mask changes between the recording and the launch. */
START_TEST(a_graph_records_masked_attention) {
    static const Problem problem = {
        {3, {4, 2, 64}}, {3, {2, 700, 64}}, {3, {2, 700, 64}}, RANDOM_BOOL, DENSE};
    const Inputs x = draw_inputs(&problem, _i % 2 ? TN_BFLOAT16 : TN_FLOAT32);
    OK(tn_context_set(context, "profile", _i / 2 ? "portable" : "native"));
    tn_graph *graph;
    OK(tn_graph_begin(context, device));
    const Results replayed = attend(x, NULL);
    OK(tn_graph_end(context, &graph));
    tn_tensor **padding = slot();
    OK(tn_slice(padding, x.mask, 1, 0, 77, 1));
    OK(tn_copy(context, *padding, number(0)));
    OK(tn_graph_launch(context, graph));
    check_same_bits(replayed, attend(x, NULL));
    tn_graph_release(graph);
}
END_TEST

START_TEST(the_output_lies_as_the_query_does) {
    tn_tensor **x = slot(), **y = slot();
    OK(tn_transpose(x, random_tensor(TN_INTS(2, 5, 3, 8), TN_FLOAT32, DENSE, -1, 1), 1, 2));
    OK(tn_scaled_dot_product_attention(context, y, *x, *x, *x, NULL, true, TN_DEFAULT, false));
    SAME_INTS(tn_tensor_strides(*y), 120, 8, 24, 1);
}
END_TEST

static void add_gpu_tests(TCase *tests) {
    const int cases = (COUNT_OF(problems) + COUNT_OF(wide_problems)) * FLOAT_DTYPES;
    tcase_add_loop_test(tests, kernels_round_once_from_their_accumulator, 0, cases);
    tcase_add_loop_test(tests, the_portable_kernel_has_the_composites_bits, 0, cases);
    tcase_add_loop_test(tests, the_portable_kernel_spreads_infinities_and_nans_alike, 0,
                        SPOILT_CASES);
    tcase_add_loop_test(tests, a_graph_records_masked_attention, 0, 4);
    tcase_add_test(tests, the_output_lies_as_the_query_does);
}

void add_tiled_attention_tests(TCase *tests) {
    if (on_gpu()) {
        add_gpu_tests(tests);
        return;
    }
    tcase_add_loop_test(tests, kernels_round_once_from_their_accumulator, 0,
                        COUNT_OF(problems) * FLOAT_DTYPES);
    tcase_add_loop_test(tests, infinities_and_nans_spread_as_in_the_composite, 0, SPOILT_CASES);
    tcase_add_loop_test(tests, the_bits_do_not_depend_on_the_threads, 0, 2);
}
