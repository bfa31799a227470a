/* PyTorch's backends for attention, and their plans. The suite `recorded` has their bits. */
#include "tests/harness.h"

typedef struct Inputs {
    tn_tensor *query, *key, *value;
} Inputs;

static Inputs draw_heads(tn_dtype dtype, int64_t heads, int64_t queries, int64_t keys) {
    return (Inputs){random_tensor(TN_INTS(1, heads, queries, 24), dtype, DENSE, -2, 2),
                    random_tensor(TN_INTS(1, 2, keys, 24), dtype, DENSE, -2, 2),
                    random_tensor(TN_INTS(1, 2, keys, 24), dtype, DENSE, -2, 2)};
}

static const tn_tensor *seen_on(tn_device other, const tn_tensor *tensor) {
    tn_tensor **view = slot();
    if (tensor) OK(tn_view_on(view, tensor, other));
    return *view;
}

static tn_status choose(const char **name, tn_sim_gpu gpu, Inputs x, bool is_causal) {
    return tn_attention_backend(context, name, seen_on(tn_sim(gpu), x.query),
                                seen_on(tn_sim(gpu), x.key), seen_on(tn_sim(gpu), x.value), NULL,
                                is_causal, true);
}

static const struct {
    tn_sim_gpu gpu;
    const char *setting;
    tn_dtype dtype;
    int heads, keys;
    bool is_causal;
    const char *expected;
} choices[] = {
    {TN_SIM_H100, "auto", TN_BFLOAT16, 4, 5, true, "cudnn"},
    {TN_SIM_H100, "auto", TN_FLOAT16, 4, 1, false, "flash"},
    {TN_SIM_H100, "auto", TN_FLOAT32, 2, 5, false, "efficient"},
    {TN_SIM_H100, "auto", TN_FLOAT32, 4, 5, false, "math"},
    {TN_SIM_H100, "math+flash", TN_FLOAT16, 2, 5, false, "flash"},
    {TN_SIM_H100, "math>flash", TN_FLOAT16, 2, 5, false, "math"},
    {TN_SIM_A100, "auto", TN_FLOAT16, 2, 5, false, "flash"},
    {TN_SIM_A100, "auto", TN_FLOAT16, 2, 5, true, "efficient"},
    {TN_SIM_V100, "auto", TN_BFLOAT16, 2, 5, false, "math"},
};

START_TEST(the_backend_is_the_first_that_suits_the_call) {
    const char *name;
    char setting[40];
    OK(tn_context_set(context, "attention", choices[_i].setting));
    OK(tn_context_get(context, setting, sizeof setting, "attention"));
    ck_assert_str_eq(setting, choices[_i].setting);
    OK(choose(&name, choices[_i].gpu,
              draw_heads(choices[_i].dtype, choices[_i].heads, 3, choices[_i].keys),
              choices[_i].is_causal));
    ck_assert_str_eq(name, choices[_i].expected);
}
END_TEST

START_TEST(bad_lists_of_backends_are_refused) {
    static const char *const lists[] = {"",          "flash+",    "flash+flash",
                                        "auto+math", "math+auto", "flash+math>cudnn"};
    for (int i = 0; i < COUNT_OF(lists); i++)
        FAILS(tn_context_set(context, "attention", lists[i]), TN_ERROR_ARGUMENT, "attention");
    const char *name;
    OK(tn_context_set(context, "attention", "flash+cudnn"));
    FAILS(choose(&name, TN_SIM_H100, draw_heads(TN_FLOAT32, 2, 3, 5), false), TN_ERROR_UNSUPPORTED,
          "no kernel");
}
END_TEST

static void attend(const double **results, tn_device on, Inputs x, const tn_tensor *mask) {
    tn_tensor **output = slot(), **logsumexp = slot();
    OK(tn_scaled_dot_product_attention_with_lse(context, output, logsumexp, seen_on(on, x.query),
                                                seen_on(on, x.key), seen_on(on, x.value),
                                                seen_on(on, mask), !mask, TN_DEFAULT, true));
    results[0] = values_of(*output);
    results[1] = values_of(*logsumexp);
}

static const char *const formulas[] = {"cudnn", "cudnn_decoding", "cudnn_sliced",
                                       "flash", "efficient",      "cpu"};
static const char *const orders[] = {
    "key_block=512 weights=wide math_function=rounded reciprocal=false",
    "key_block=7 key_order=falling slices=3 tensor_core=32",
    "key_block=40 slices=1000 dealt=50 tensor_core=0",
};

/* Causal, or with a mask that hides whole blocks. */
START_TEST(any_mixture_of_fields_is_still_attention) {
    enum { HEADS = 4, QUERIES = 9, KEYS = 150 };
    const Inputs x = draw_heads(TN_FLOAT16, HEADS, QUERIES, KEYS);
    double biases[KEYS];
    for (int j = 0; j < KEYS; j++)
        biases[j] = j < 50 || j > 120 ? -(double)INFINITY : j % 3;
    const tn_tensor *mask = _i % 2 ? tensor_of(TN_INTS(1, KEYS), TN_FLOAT16, biases) : NULL;
    const double *truths[2], *found[2];
    attend(truths, tn_exact(), x, mask);
    for (int i = 0; i < COUNT_OF(orders); i++) {
        tn_plan *plan;
        OK(tn_plan_from_text(&plan, orders[i]));
        OK(tn_plan_set(plan, "formula", formulas[_i / 2]));
        OK(tn_context_set_plan(context, plan));
        tn_plan_release(plan);
        attend(found, tn_sim(TN_SIM_H100), x, mask);
        for (int j = 0; j < HEADS * QUERIES * 24; j++)
            ck_assert_double_eq_tol(found[0][j], truths[0][j], 0x1p-9);
        for (int j = 0; j < HEADS * QUERIES; j++)
            ck_assert_double_eq_tol(found[1][j], truths[1][j], 1e-4);
    }
}
END_TEST

static char summary[200];

static void note_summary(const tn_trace_event *event, void *user) {
    *(tn_fidelity *)user = event->fidelity;
    if (event->library_call) strncpy(summary, event->library_call->summary, sizeof summary - 1);
}

static const struct {
    int heads, keys;
    tn_fidelity label;
    const char *words;
} steps[] = {
    {2, 32, TN_VERIFIED,
     "cuDNN runs its attention kernel for one query and few keys, in blocks of 32"},
    {132, 200, TN_VERIFIED, "blocks of 64"},
    {134, 200, TN_ASSUMED, "blocks of 128"},
    {2, 996, TN_ASSUMED, "split 4 ways"},
    {2, 1018, TN_ASSUMED, "split 8 ways"},
};

START_TEST(decoding_names_cudnns_kernel) {
    const Inputs x = draw_heads(TN_BFLOAT16, steps[_i].heads, 1, steps[_i].keys);
    const tn_device h100 = tn_sim(TN_SIM_H100);
    tn_fidelity label = TN_IMITATES_NOTHING;
    OK(tn_context_set_tracer(context, note_summary, &label));
    OK(tn_scaled_dot_product_attention(context, slot(), seen_on(h100, x.query),
                                       seen_on(h100, x.key), seen_on(h100, x.value), NULL, false,
                                       TN_DEFAULT, true));
    OK(tn_context_set_tracer(context, NULL, NULL));
    ck_assert_int_eq(label, steps[_i].label);
    ck_assert_msg(strstr(summary, steps[_i].words), "%s", summary);
}
END_TEST

void add_attention_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_backend_is_the_first_that_suits_the_call, 0, COUNT_OF(choices));
    tcase_add_test(tests, bad_lists_of_backends_are_refused);
    tcase_add_loop_test(tests, any_mixture_of_fields_is_still_attention, 0, 2 * COUNT_OF(formulas));
    tcase_add_loop_test(tests, decoding_names_cudnns_kernel, 0, COUNT_OF(steps));
}
