/* The gradients of 16-bit attention under the invariant profile, which are also a GPU's native
 * ones. */
#include "tests/draw.h"

enum { OF_QUERY, OF_KEY, OF_VALUE, OF_MASK, GRADIENTS, GRAD_OUT = GRADIENTS, OPERANDS };

typedef struct Operands {
    const tn_tensor *tensors[OPERANDS];
    bool is_causal, wants_mask_gradient;
} Operands;

typedef struct Gradients {
    const tn_tensor *of[GRADIENTS];
} Gradients;

static Gradients differentiate_on(tn_device on, Operands given) {
    const tn_tensor **x = given.tensors;
    for (int i = 0; i < OPERANDS; i++)
        if (x[i] && on.type != device.type) x[i] = moved_to(on, x[i]);
    tn_tensor **found[] = {slot(), slot(), slot(), slot()};
    const bool is_grouped = tn_tensor_shape(x[OF_KEY]).count > 2;
    OK(tn_scaled_dot_product_attention_backward(
        context, found[OF_QUERY], found[OF_KEY], found[OF_VALUE],
        given.wants_mask_gradient ? found[OF_MASK] : NULL, x[GRAD_OUT], x[OF_QUERY], x[OF_KEY],
        x[OF_VALUE], x[OF_MASK], given.is_causal, NAN, is_grouped));
    return (Gradients){{*found[0], *found[1], *found[2], *found[3]}};
}

static void check_same(Gradients a, Gradients b, const char *what) {
    for (int i = 0; i < GRADIENTS; i++)
        ck_assert_msg(!a.of[i] || same_bits(a.of[i], b.of[i]), "gradient %d: %s", i, what);
}

typedef enum MaskKind { NO_MASK, CAUSAL, WINDOW, HOLES, BIAS, LOWEST } MaskKind;

typedef struct Case {
    int64_t queries, keys, head_size, value_size;
    MaskKind mask;
    Layout layout;
} Case;

static const Case cases[] = {
    {70, 140, 8, 16, NO_MASK, DENSE},     {140, 135, 16, 8, CAUSAL, GAPPED},
    {200, 200, 8, 8, WINDOW, MISALIGNED}, {67, 75, 5, 19, HOLES, REVERSED},
    {66, 70, 8, 8, BIAS, DENSE},          {20, 90, 8, 8, LOWEST, DENSE},
    {1, 70, 64, 64, NO_MASK, DENSE},      {9, 20, 128, 72, CAUSAL, DENSE},
    {10, 7, 24, 256, BIAS, DENSE},        {5, 12, 200, 3, HOLES, DENSE},
};

/* With LOWEST, the first rows hide every key, so that they attend to all of them alike. */
static const tn_tensor *mask_for(const Case *c, tn_dtype dtype) {
    if (c->mask <= CAUSAL) return NULL;
    double *entries = zeroed(c->queries * c->keys, sizeof *entries);
    for (int64_t i = 0; i < c->queries; i++)
        for (int64_t j = 0; j < c->keys; j++)
            entries[i * c->keys + j] =
                c->mask == WINDOW  ? j <= i - 3 && j > i - 40
                : c->mask == HOLES ? i != 2 && !one_in(3)
                : c->mask == BIAS  ? (one_in(9) ? -INFINITY : (double)draw_between(-8, 8) / 4)
                                   : (j < 5 || j > 4 * i - 4 ? -3e38 : 0);
    const tn_dtype own = c->mask == BIAS ? dtype : c->mask == LOWEST ? TN_FLOAT32 : TN_BOOL;
    return filled(guarded(TN_INTS(c->queries, c->keys), own, c->layout), entries);
}

static Operands operands_for(const Case *c, tn_dtype dtype) {
    const Layout layout = c->layout;
    return (Operands){
        {random_tensor(TN_INTS(1, 2, c->queries, c->head_size), dtype, layout, -2, 2),
         random_tensor(TN_INTS(1, 1, c->keys, c->head_size), dtype, layout, -2, 2),
         random_tensor(TN_INTS(1, 1, c->keys, c->value_size), dtype, layout, -2, 2),
         mask_for(c, dtype),
         random_tensor(TN_INTS(1, 2, c->queries, c->value_size), dtype, layout, -2, 2)},
        c->mask == CAUSAL,
        c->mask == BIAS};
}

/* Only the H100's simulator has been held to its GPU. */
static void check_kernels_against_simulator(Operands x, const Case *c) {
    if (!on_gpu() || compute_capability() != 90) return;
    const Gradients expected = differentiate_on(tn_sim(TN_SIM_H100), x);
    static const char *const kernels[] = {"attention_backward_wgmma", "attention_backward_mma"};
    for (int i = 0; i < (c->head_size <= 128 && c->value_size <= 128 ? 2 : 1); i++) {
        OK(tn_context_set(context, "kernel", kernels[i]));
        check_same(expected, differentiate_on(device, x), kernels[i]);
    }
    OK(tn_context_set(context, "kernel", "auto"));
}

/* A gradient is rounded as a factor, for a head and for its group, and its truth is rounded too. */
static void check_against_exact(Operands x) {
    const Gradients found = differentiate_on(device, x), truth = differentiate_on(tn_exact(), x);
    const double epsilon = tn_dtype_describe(tn_tensor_dtype(x.tensors[OF_QUERY]))->epsilon;
    for (int i = 0; i < GRADIENTS && truth.of[i]; i++) {
        ck_assert(same_ints(tn_tensor_shape(found.of[i]), tn_tensor_shape(x.tensors[i])));
        const double *values = values_of(found.of[i]), *truths = values_of(truth.of[i]);
        double error = 0, size = 0;
        for (int64_t k = 0; k < tn_tensor_numel(truth.of[i]); k++) {
            error = hypot(error, values[k] - truths[k]);
            size = hypot(size, truths[k]);
        }
        ck_assert_msg(error <= epsilon * size, "gradient %d is off by %g", i, error / size);
    }
}

START_TEST(gradients_are_accurate_and_the_simulators) {
    if (compute_capability() < 80) return;
    const Case *c = &cases[_i];
    seed_draws((uint64_t)_i);
    for (int k = 0; k < (on_gpu() ? 2 : 1); k++) {
        const Operands x = operands_for(c, (_i + k) % 2 ? TN_FLOAT16 : TN_BFLOAT16);
        check_against_exact(x);
        check_kernels_against_simulator(x, c);
    }
}
END_TEST

START_TEST(the_simulator_follows_what_is_not_finite) {
    static const double specials[] = {INFINITY, -INFINITY, NAN, 6e4, 1e-7};
    const Case *c = &cases[_i];
    seed_draws((uint64_t)_i);
    for (int draw = 0; draw < 20 && on_gpu(); draw++, release_kept()) {
        Operands x = operands_for(c, draw % 2 ? TN_FLOAT16 : TN_BFLOAT16);
        const tn_tensor **victim = &x.tensors[draw % OPERANDS];
        if (!*victim) continue;
        double *values = values_of(*victim);
        values[draw_between(0, tn_tensor_numel(*victim) - 1)] = specials[draw_between(0, 4)];
        *victim = tensor_of(tn_tensor_shape(*victim), tn_tensor_dtype(*victim), values);
        check_kernels_against_simulator(x, c);
    }
}
END_TEST

START_TEST(broadcast_operands_get_the_sums_of_their_gradients) {
    static const Dims shapes[][OPERANDS] = {
        {{2, {5, 8}}, {2, {7, 8}}, {2, {7, 4}}, {1, {7}}, {2, {5, 4}}},
        {{3, {4, 5, 8}}, {4, {3, 2, 7, 8}}, {3, {1, 7, 4}}, {3, {4, 1, 7}}, {4, {3, 4, 5, 4}}},
        {{5, {2, 1, 2, 5, 8}},
         {4, {3, 1, 7, 8}},
         {5, {2, 3, 2, 7, 4}},
         {4, {3, 1, 5, 7}},
         {5, {2, 3, 2, 5, 4}}},
    };
    Operands x = {.wants_mask_gradient = true};
    for (int i = 0; i < OPERANDS; i++)
        x.tensors[i] = random_tensor(ints_of(&shapes[_i][i]), TN_FLOAT16, DENSE, -2, 2);
    check_against_exact(x);
}
END_TEST

static tn_tensor *narrowed(const tn_tensor *tensor, int dim, int64_t first, int64_t count) {
    tn_tensor **part = slot();
    OK(tn_slice(part, tensor, dim, first, first + count, 1));
    return *part;
}

typedef enum Padding { HIDDEN_ROWS, LOWEST_ROWS, KEYS_ONLY, PADDINGS } Padding;

/* The second sample of a batch has its tokens amid padding. Where the padding's queries are shown
 * keys, the loss ignores them. */
START_TEST(padding_and_the_batch_change_no_bit) {
    enum { TOKENS = 140, LEFT = 21, ALL = 170, SIZE = 32 };
    if (compute_capability() < 80) return;
    const Padding padding = (Padding)_i;
    Operands batch = {0}, alone = {.is_causal = padding != KEYS_ONLY};
    for (int i = 0; i < OPERANDS; i++) {
        if (i == OF_MASK) continue;
        const tn_ints shape = TN_INTS(2, 1, ALL, SIZE);
        /* An offset in the keys cancels, which lets another order of the sums show in 16 bits. */
        const double offset = i == OF_KEY ? 60 : 0;
        double *values = values_of(random_tensor(shape, TN_FLOAT16, DENSE, offset - 2, offset + 2));
        for (int64_t k = 0; k < count_of(shape) && i == GRAD_OUT && padding != HIDDEN_ROWS; k++)
            values[k] *= k / SIZE % ALL >= LEFT && k / SIZE % ALL < LEFT + TOKENS;
        batch.tensors[i] = filled(guarded(shape, TN_FLOAT16, REVERSED), values);
        const tn_tensor *own = narrowed(narrowed(batch.tensors[i], 0, 1, 1), 2, LEFT, TOKENS);
        alone.tensors[i] = tensor_of(tn_tensor_shape(own), TN_FLOAT16, values_of(own));
    }
    double *entries = zeroed((int64_t)ALL * ALL, sizeof *entries);
    for (int i = 0; i < ALL; i++)
        for (int j = 0; j < ALL; j++) {
            const bool is_shown = j >= LEFT && j < LEFT + TOKENS &&
                                  (padding == KEYS_ONLY || (j <= i && i < LEFT + TOKENS));
            entries[i * ALL + j] = padding != LOWEST_ROWS ? is_shown : is_shown ? 0 : -65504;
        }
    batch.tensors[OF_MASK] = tensor_of(TN_INTS(padding == KEYS_ONLY ? 1 : ALL, ALL),
                                       padding == LOWEST_ROWS ? TN_FLOAT16 : TN_BOOL, entries);
    Gradients padded = differentiate_on(device, batch);
    for (int i = 0; i < OF_MASK; i++)
        padded.of[i] = narrowed(narrowed(padded.of[i], 0, 1, 1), 2, LEFT, TOKENS);
    check_same(differentiate_on(device, alone), padded, "padded");
}
END_TEST

START_TEST(a_gpus_native_gradients_take_the_same_kernels) {
    if (!on_gpu() || compute_capability() < 80) return;
    const Operands x = operands_for(&cases[0], TN_BFLOAT16);
    const Gradients invariant = differentiate_on(device, x);
    OK(tn_context_set(context, "profile", "native"));
    const Gradients native = differentiate_on(device, x);
    ck_assert(same_bits(native.of[OF_QUERY], invariant.of[OF_QUERY]));
    for (int i = 0; i < COUNT_OF(cases); i++)
        check_against_exact(operands_for(&cases[i], TN_BFLOAT16));
}
END_TEST

void add_invariant_gradients_tests(TCase *tests) {
    tcase_add_loop_test(tests, gradients_are_accurate_and_the_simulators, 0, COUNT_OF(cases));
    tcase_add_loop_test(tests, the_simulator_follows_what_is_not_finite, 0, COUNT_OF(cases));
    tcase_add_loop_test(tests, broadcast_operands_get_the_sums_of_their_gradients, 0, 3);
    tcase_add_loop_test(tests, padding_and_the_batch_change_no_bit, 0, PADDINGS);
    tcase_add_test(tests, a_gpus_native_gradients_take_the_same_kernels);
}
