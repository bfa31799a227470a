/* The CPU's own attention kernels, against the composite, which the accumulator float80 selects. */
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

static tn_tensor *widened(tn_tensor *tensor) {
    if (!tensor || tn_tensor_dtype(tensor) == TN_BOOL) return tensor;
    tn_tensor **wide = slot();
    OK(tn_to(context, wide, tensor, TN_FLOAT64));
    return *wide;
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

/* The results may be off by a few roundings in the accumulator, and are then rounded once. */
static void check_attention(Inputs x, Layout layout, const char *accumulator) {
    const bool sums_in_float = strcmp(accumulator, "float32") == 0;
    const double error =
        16 * accumulator_epsilon(sums_in_float ? TN_FLOAT16 : tn_tensor_dtype(x.query));
    OK(tn_context_set(context, "accumulator", "float80"));
    const Results truths = attend(
        (Inputs){widened(x.query), widened(x.key), widened(x.value), widened(x.mask), x.is_causal},
        NULL);
    OK(tn_context_set(context, "accumulator", accumulator));
    const Results found =
        attend(x, guarded(tn_tensor_shape(truths.output), tn_tensor_dtype(x.query), layout));
    check_against(found.output, truths.output, error, "the output");
    check_against(found.logsumexp, truths.logsumexp, error, "the log-sum-exp");
}

START_TEST(kernels_round_once_from_their_accumulator) {
    const Problem *problem = &problems[_i / FLOAT_DTYPES];
    const tn_dtype dtype = dtypes[_i % FLOAT_DTYPES];
    const Inputs x = draw_inputs(problem, dtype);
    check_attention(x, problem->layout, "auto");
    if (dtype == TN_FLOAT32) check_attention(x, problem->layout, "float32");
}
END_TEST

/* They lie in keys or values that only some queries see, and in blocks that are skipped. */
START_TEST(infinities_and_nans_spread_as_in_the_composite) {
    static const int chosen[] = {1, 2, 4, 6, 9};
    const Problem *problem = &problems[chosen[_i / 4]];
    const Inputs x = draw_inputs(problem, TN_FLOAT64);
    tn_tensor *spoilt = _i % 2 ? x.key : x.value;
    double *values = values_of(spoilt);
    const int64_t size = tn_tensor_shape(spoilt).values[problem->key.rank - 1],
                  keys = problem->key.sizes[problem->key.rank - 2];
    values[5 * size] = _i % 4 < 2 ? (double)NAN : (double)INFINITY;
    values[keys * size - 1] = -values[5 * size];
    filled(spoilt, values);
    check_attention(x, DENSE, "auto");
}
END_TEST

START_TEST(the_bits_do_not_depend_on_the_threads) {
    static const Problem large[] = {
        {{3, {4, 1, 32}}, {3, {1, 900, 32}}, {3, {1, 900, 32}}, UNMASKED, DENSE},
        {{3, {1, 210, 4}}, {3, {1, 210, 4}}, {3, {1, 210, 4}}, CAUSAL, DENSE}};
    const Inputs x = draw_inputs(&large[_i], TN_FLOAT64);
    OK(tn_context_set(context, "threads", "1"));
    const Results alone = attend(x, NULL);
    OK(tn_context_set(context, "threads", "5"));
    const Results shared = attend(x, NULL);
    ck_assert(same_bits(alone.output, shared.output));
    ck_assert(same_bits(alone.logsumexp, shared.logsumexp));
}
END_TEST

void add_tiled_attention_tests(TCase *tests) {
    tcase_add_loop_test(tests, kernels_round_once_from_their_accumulator, 0,
                        COUNT_OF(problems) * FLOAT_DTYPES);
    tcase_add_loop_test(tests, infinities_and_nans_spread_as_in_the_composite, 0, 20);
    tcase_add_loop_test(tests, the_bits_do_not_depend_on_the_threads, 0, 2);
}
