/* A convolution that follows a plan is a matmul whose terms are in the plan's order. */
#include "tests/harness.h"

#include <stdio.h>

enum { CHANNELS = 20, FILTERS = 5, ROWS = 2, COLUMNS = 3, TAPS = ROWS * COLUMNS, SAMPLES = 7 };
enum { MOST_TERMS = 512, ZERO = -1 };

static void give_plan(const char *gemm_fields, const char *conv_fields) {
    char text[300];
    tn_plan *plan;
    snprintf(text, sizeof text, "%s %s", gemm_fields, conv_fields);
    OK(tn_plan_from_text(&plan, text));
    OK(tn_context_set_plan(context, plan));
    tn_plan_release(plan);
}

static const struct TermOrder {
    const char *fields;
    int tile;         /* the channels in the innermost loop, with their padding */
    const char *taps; /* their numbers, row-major, with a dot for padding */
    bool is_shuffled;
} orders[] = {
    {"terms=by_channel channel_tile=1", 1, "012345", false},
    {"terms=by_channel channel_tile=16", 16, "012345", false},
    {"terms=by_channel channel_tile=64 taps=reversed", 64, "543210", false},
    {"terms=by_tap channel_tile=1", CHANNELS, "012345", false},
    {"terms=by_tap channel_tile=8 taps=columns", 24, "031425", false},
    {"terms=by_tap channel_tile=4 taps=pairs", CHANNELS, "012.345.", false},
    {"terms=by_tap channel_tile=1 k_vector=8", CHANNELS, "012345", true},
};

/* Each is a position in a row-major [channel][tap], or ZERO. */
static int list_terms(int terms[MOST_TERMS], const struct TermOrder *order) {
    static const int shuffled_fours[] = {0, 2, 4, 6, 1, 3, 5, 7};
    int plain[MOST_TERMS], count = 0;
    for (int first = 0; first < CHANNELS; first += order->tile)
        for (const char *tap = order->taps; *tap; tap++)
            for (int channel = first; channel < first + order->tile; channel++)
                plain[count++] =
                    channel < CHANNELS && *tap != '.' ? channel * TAPS + *tap - '0' : ZERO;
    while (order->is_shuffled && count % 32 != 0)
        plain[count++] = ZERO;
    for (int k = 0; k < count; k++)
        terms[k] =
            plain[order->is_shuffled ? k / 32 * 32 + shuffled_fours[k / 4 % 8] * 4 + k % 4 : k];
    return count;
}

static const tn_tensor *as_matrix(const tn_tensor *map, const int *terms, int count) {
    const int64_t rows = tn_tensor_shape(map).values[0];
    const double *values = values_of(map);
    double *matrix = zeroed(rows * count, sizeof(double));
    for (int64_t i = 0; i < rows * count; i++)
        if (terms[i % count] != ZERO)
            matrix[i] = values[i / count * CHANNELS * TAPS + terms[i % count]];
    return tensor_of(TN_INTS(rows, count), TN_FLOAT32, matrix);
}

/* The window covers the whole input, so a sample is one patch. */
START_TEST(terms_are_added_in_the_plans_order_in_either_layout) {
    static const char *const cores[] = {
        "tf32=nearest tensor_core=16 slices=1 bias=after_rounding",
        "tf32=nearest tensor_core=16 slices=3 slice_multiple=32 bias=first",
    };
    const struct TermOrder *order = &orders[_i / 2];
    const Layout layout = _i % 2 ? CHANNELS_LAST : DENSE;
    const tn_tensor *x = random_tensor(TN_INTS(SAMPLES, CHANNELS, ROWS, COLUMNS), TN_FLOAT32,
                                       layout, -1, 1),
                    *w = random_tensor(TN_INTS(FILTERS, CHANNELS, ROWS, COLUMNS), TN_FLOAT32,
                                       layout, -1, 1),
                    *bias = random_tensor(TN_INTS(FILTERS), TN_FLOAT32, DENSE, -1, 1);
    int terms[MOST_TERMS];
    const int count = list_terms(terms, order);
    for (int i = 0; i < COUNT_OF(cores); i++) {
        tn_tensor **y = slot(), **flat = slot(), **expected = slot();
        give_plan(cores[i], "slice_merge=in_turn lanes=1 chain=0 dealt=0 short_tile=0");
        OK(tn_linear(context, expected, as_matrix(x, terms, count), as_matrix(w, terms, count),
                     bias));
        give_plan(cores[i], order->fields);
        OK(tn_conv2d(context, y, x, w, bias, TN_NO_INTS, TN_NO_INTS, TN_NO_INTS, 1));
        OK(tn_reshape(context, flat, *y, TN_INTS(SAMPLES, FILTERS)));
        ck_assert_msg(same_bits(*flat, *expected), "%s %s", cores[i], order->fields);
    }
}
END_TEST

START_TEST(a_depthwise_plan_can_start_from_the_bias_and_skip_the_padding) {
    const tn_tensor *x = tensor_of(TN_INTS(1, 2, 2), TN_FLOAT32, (double[]){1, 1, 1, 1}),
                    *w = tensor_of(TN_INTS(2, 1, 3), TN_FLOAT32,
                                   (double[]){INFINITY, 1, 1, 1, 1, 1}),
                    *bias = VECTOR(TN_FLOAT32, 0, 0x1p24);
    tn_tensor **own = slot(), **as_gemm = slot();
    OK(tn_conv1d(context, own, x, w, bias, TN_NO_INTS, TN_INTS(1), TN_NO_INTS, 2));
    HOLDS(*own, 2, INFINITY, 0x1p24, 0x1p24);
    give_plan("bias=after_rounding", "padding=multiplied");
    OK(tn_conv1d(context, as_gemm, x, w, bias, TN_NO_INTS, TN_INTS(1), TN_NO_INTS, 2));
    HOLDS(*as_gemm, NAN, INFINITY, 0x1p24 + 2, 0x1p24 + 2);
}
END_TEST

START_TEST(an_epilogue_changes_unusual_sums_before_the_bias) {
    const tn_tensor *x = tensor_of(TN_INTS(1, 3), TN_FLOAT32,
                                   (double[]){-0x1p-100, -0x1p-30, -INFINITY}),
                    *w = tensor_of(TN_INTS(1, 1, 1), TN_FLOAT32, (double[]){0x1p-100}),
                    *bias = VECTOR(TN_FLOAT32, -0.0);
    static const struct {
        const char *field;
        double sums[3];
    } epilogues[] = {
        {"epilogue=plain", {-0.0, -0x1p-130, -INFINITY}},
        {"epilogue=adds_zero", {0, -0x1p-130, -INFINITY}},
        {"epilogue=flushes", {0, 0, -INFINITY}},
        {"epilogue=zeroes_minus_infinity", {-0.0, -0x1p-130, 0}},
    };
    for (int i = 0; i < COUNT_OF(epilogues); i++) {
        tn_tensor **y = slot();
        give_plan("tf32=off tensor_core=0", epilogues[i].field);
        OK(tn_conv1d(context, y, x, w, bias, TN_NO_INTS, TN_NO_INTS, TN_NO_INTS, 1));
        ck_assert(same_bits(*y, tensor_of(TN_INTS(1, 3), TN_FLOAT32, epilogues[i].sums)));
    }
}
END_TEST

void add_conv_plans_tests(TCase *tests) {
    tcase_add_loop_test(tests, terms_are_added_in_the_plans_order_in_either_layout, 0,
                        2 * COUNT_OF(orders));
    tcase_add_test(tests, an_epilogue_changes_unusual_sums_before_the_bias);
    tcase_add_test(tests, a_depthwise_plan_can_start_from_the_bias_and_skip_the_padding);
}
