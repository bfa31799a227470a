/* Plans: their fields and text, their mixtures, and the accumulators that only they have. */
#include "tests/planning.h"

#include <stdio.h>

START_TEST(plans_check_their_fields) {
    tn_plan *plan;
    char value[20];
    OK(tn_plan_create(&plan));
    FAILS(tn_plan_set(plan, "slice", "2"), TN_ERROR_ARGUMENT, "'slices'");
    FAILS(tn_plan_set(plan, "slices", "0"), TN_ERROR_ARGUMENT, "expected 1 to");
    FAILS(tn_plan_set(plan, "tensor_core", "12"), TN_ERROR_ARGUMENT, "power of two");
    FAILS(tn_plan_set(plan, "accumulator", "int8"), TN_ERROR_ARGUMENT, "float80");
    FAILS(tn_plan_get(plan, value, sizeof value, "slices"), TN_ERROR_ARGUMENT, "holds no");
    OK(tn_plan_set(plan, "accumulator", "half"));
    OK(tn_plan_get(plan, value, sizeof value, "accumulator"));
    ck_assert_str_eq(value, "float16");
    ck_assert(tn_plan_has(plan, "accumulator") && !tn_plan_has(plan, "slices"));
    tn_plan_release(plan);
}
END_TEST

START_TEST(a_plans_text_keeps_every_detail) {
    static const char text[] = "accumulator=float64 order=tree/slots:64/vector_width:4/"
                               "in_turn:2x32/halves:32/piece:4096+cascade/lanes:8 "
                               "formula=cpu_columns/tail_group:16/row:100 slices=3";
    char printed[TN_PLAN_TEXT_CAPACITY];
    tn_plan *plan, *refused = NULL;
    OK(tn_plan_from_text(&plan, text));
    OK(tn_plan_to_text(plan, printed, sizeof text));
    ck_assert_str_eq(printed, text);
    FAILS(tn_plan_to_text(plan, printed, sizeof text - 1), TN_ERROR_ARGUMENT, "needs");
    FAILS(tn_plan_from_text(&refused, "slices"), TN_ERROR_ARGUMENT, "FIELD=VALUE");
    FAILS(tn_plan_set(plan, "order", "tree/slots:0"), TN_ERROR_ARGUMENT, "slots: expected 1");
    FAILS(tn_plan_set(plan, "order", "tree/halves:3"), TN_ERROR_ARGUMENT, "power of two");
    FAILS(tn_plan_set(plan, "order", "cascade/slots:2"), TN_ERROR_ARGUMENT, "no part of cascade");
    FAILS(tn_plan_set(plan, "order", "halves:4/row:2"), TN_ERROR_ARGUMENT, "unexpected");
    FAILS(tn_plan_set(plan, "formula", "cpu/tails:2"), TN_ERROR_ARGUMENT, "has no 'tails'");
    OK(tn_plan_to_text(plan, printed, sizeof printed));
    ck_assert_str_eq(printed, text);
    ck_assert_ptr_null(refused);
    tn_plan_release(plan);
}
END_TEST

static void draw_order(char *text, size_t capacity, unsigned *seed) {
    static const char *const kinds[] = {"tree", "tree", "tree", "cascade", "carries"};
    static const char *const of_trees[] = {"slots:4",
                                           "slots:7",
                                           "slots:32",
                                           "slots:4096",
                                           "row_groups:3",
                                           "turn:2",
                                           "turns:2",
                                           "last_turn:3",
                                           "vector_width:2",
                                           "vector_width:8",
                                           "pack:2",
                                           "pack:8",
                                           "pack:5",
                                           "misalignment:1",
                                           "unfused_group:2",
                                           "in_turn:3",
                                           "in_turn:2x5",
                                           "onto_empty:4x2",
                                           "halves:8",
                                           "halves:64x3",
                                           "pairs:4",
                                           "edges:to_threads",
                                           "edges:tail_last",
                                           "edges:tail_beside",
                                           "edges:singly",
                                           "slots:32/row:32/lead:5",
                                           "slots:4/row:4/lead:64",
                                           "slots:32/edges:singly/pack:4/vector_width:4",
                                           "piece:100",
                                           "row:9",
                                           "rows_apart:true",
                                           "join:in_double"};
    static const char *const of_cascades[] = {
        "lanes:2",
        "lanes:4",
        "lanes:8",
        "adds_halves:true",
        "piece:100",
        "piece:3",
        "row:9",
        "rows_apart:true",
        "join:in_double",
        "join:as_tensor/piece_slots:40/piece_dtype:float32",
        "columns:37/column_repeat:1/thread_columns:5/cut_multiple:32/group_lanes:8",
        "columns:5/column_repeat:3/thread_columns:9/cut_multiple:1/group_lanes:1"};
    const char *kind = kinds[rand_r(seed) % COUNT_OF(kinds)];
    size_t length = (size_t)snprintf(text, capacity, "%s", kind);
    for (int left = 1 + rand_r(seed) % 6; left > 0; left--)
        length += (size_t)snprintf(text + length, capacity - length, "/%s",
                                   strcmp(kind, "tree") == 0
                                       ? of_trees[rand_r(seed) % COUNT_OF(of_trees)]
                                       : of_cascades[rand_r(seed) % COUNT_OF(of_cascades)]);
}

/* Small whole numbers have the same sum in any order that takes each of them once. */
START_TEST(every_order_that_can_be_written_takes_each_element_once) {
    enum { ROWS = 70, COLUMNS = 301 };
    double *values = zeroed((int64_t)ROWS * COLUMNS, sizeof *values);
    unsigned seed = (unsigned)_i;
    for (int i = 0; i < ROWS * COLUMNS; i++)
        values[i] = 1 + rand_r(&seed) % 100;
    const tn_tensor *x = tensor_of(TN_INTS(ROWS, COLUMNS), TN_FLOAT32, values);
    const tn_ints dims = _i == 2 ? TN_INTS(0, 1) : TN_INTS(_i);
    tn_tensor **expected = slot(), **sums = slot(), **variances = slot();
    OK(tn_sum(NULL, expected, x, dims, false, TN_NO_DTYPE));
    tn_plan *plan;
    OK(tn_plan_create(&plan));
    for (int accepted = 0; accepted < 500;) {
        char order[500];
        draw_order(order, sizeof order, &seed);
        if (tn_plan_set(plan, "order", order) != TN_OK) continue;
        accepted++;
        OK(tn_context_set_plan(context, plan));
        OK(tn_sum(context, sums, x, dims, false, TN_NO_DTYPE));
        ck_assert_msg(same_bits(*sums, *expected), "%s", order);
        OK(tn_var(context, variances, x, dims, 1, false));
    }
    tn_plan_release(plan);
}
END_TEST

START_TEST(a_variant_of_another_family_becomes_the_plain_one_of_its_device) {
    static const char *const given[] = {"cpu_columns", "cudnn_large", "cpu_two_pass"};
    static const char *const taken[] = {"cpu", "gpu", "cpu_two_pass"};
    char formula[20];
    OK(tn_context_set_tracer(context, keep_plan, NULL));
    GIVE_PLAN("formula", given[_i]);
    sum_of(VECTOR(TN_FLOAT32, 1, 2));
    tn_plan *plan = take_last_plan();
    OK(tn_plan_get(plan, formula, sizeof formula, "formula"));
    ck_assert_str_eq(formula, taken[_i]);
    tn_plan_release(plan);
}
END_TEST

START_TEST(each_accumulator_loses_what_it_cannot_hold) {
    static const struct {
        const char *name;
        double big;
    } accumulators[] = {
        {"float16", 0x1p11}, {"float32", 0x1p24}, {"float64", 0x1p53}, {"float80", 0x1p64}};
    OK(tn_context_set(context, "accumulator", accumulators[_i].name));
    GIVE_PLAN("order", "serial", "slices", "1");
    for (int kept = 0; kept < 2; kept++) {
        const double big = accumulators[_i].big / (1 + kept);
        const tn_tensor *x = VECTOR(TN_FLOAT32, big, 1, -big);
        tn_tensor **sums = slot();
        HOLDS(sum_of(x), kept);
        HOLDS(dot(x, VECTOR(TN_FLOAT32, 1, 1, 1)), kept);
        OK(tn_cumsum(context, sums, x, 0, TN_NO_DTYPE));
        ck_assert_double_eq(values_of(*sums)[2], kept);
        ck_assert_str_eq(tn_dtype_name(last_kernel.accumulator), accumulators[_i].name);
    }
}
END_TEST

static const char *const mixed_ops[] = {
    "sum dim=0,2",
    "mean dim=0",
    "var",
    "std dim=3",
    "vector_norm dim=2,3",
    "cumsum dim=3",
    "cumsum dim=1",
    "softmax dim=3",
    "log_softmax dim=1",
    "logsumexp dim=3",
    "layer_norm normalized_shape=17,70",
    "rms_norm normalized_shape=70",
    "group_norm num_groups=2",
    "batch_norm training=true",
    "gelu",
};

/* Runs "op name=value" on a copy of `x`, with a weight and a bias if that brings cuDNN in. */
static const tn_tensor *run_on(tn_device where, const char *words, const tn_tensor *x) {
    char op[20] = "", name[20] = "", value[20] = "";
    tn_call *call;
    tn_tensor **input = slot(), **ones = slot(), **result = slot();
    const int found = sscanf(words, "%19s %19[^=]=%19s", op, name, value);
    OK(tn_call_create(&call, op));
    if (found > 1) OK(tn_call_set(call, name, value));
    OK(tn_to_device(context, input, x, where));
    OK(tn_call_set_tensor(call, "input", *input));
    if (strcmp(op, "batch_norm") == 0) {
        OK(tn_full(NULL, ones, TN_INTS(tn_tensor_shape(x).values[1]), 1, TN_FLOAT32, where));
        OK(tn_call_set_tensor(call, "weight", *ones));
        OK(tn_call_set_tensor(call, "bias", *ones));
    }
    OK(tn_call_run(context, result, call));
    tn_call_release(call);
    return *result;
}

static void check_near(const tn_tensor *result, const tn_tensor *truth, double tolerance,
                       const char *what) {
    const double *ours = values_of(result), *wanted = values_of(truth);
    double largest = 0, error = 0;
    for (int64_t i = 0; i < count_of(tn_tensor_shape(truth)); i++) {
        largest = fmax(largest, fabs(wanted[i]));
        error = isnan(ours[i]) ? (double)INFINITY : fmax(error, fabs(ours[i] - wanted[i]));
    }
    ck_assert_msg(error <= tolerance * largest, "%s is off by %g of %g", what, error, largest);
}

/* Every step of the way is a sound result, and the last has the other side's very bits. */
static void walk(tn_device from, tn_device to, const char *words, const tn_tensor *x,
                 bool backwards) {
    const tn_tensor *goal = run_on(to, words, x);
    tn_plan *theirs = take_last_plan(), *mixed;
    const tn_tensor *result = NULL;
    int fields = 0;
    while (tn_plan_field_at(fields))
        fields++;
    OK(tn_plan_create(&mixed));
    for (int i = 0; i < fields; i++) {
        const char *field = tn_plan_field_at(backwards ? fields - 1 - i : i)->name;
        if (!tn_plan_has(theirs, field)) continue;
        OK(tn_plan_take(mixed, theirs, field));
        OK(tn_context_set_plan(context, mixed));
        result = run_on(from, words, x);
        check_near(result, goal, tn_tensor_dtype(x) == TN_FLOAT32 ? 1e-4 : 2e-2, field);
    }
    ck_assert_msg(result && same_bits(result, goal), "%s does not end on the other side's bits",
                  words);
    OK(tn_context_set_plan(context, NULL));
    tn_plan_release(take_last_plan());
    tn_plan_release(theirs);
    tn_plan_release(mixed);
}

START_TEST(every_mixture_of_two_plans_runs) {
    const char *words = mixed_ops[_i / 3];
    const tn_tensor *x = random_tensor(TN_INTS(5, 6, 17, 70), _i % 3 == 2 ? TN_FLOAT16 : TN_FLOAT32,
                                       _i % 3 == 1 ? CHANNELS_LAST : DENSE, -1, 2);
    OK(tn_context_set(context, "profile", "torch"));
    OK(tn_context_set(context, "threads", "3"));
    OK(tn_context_set_tracer(context, keep_plan, NULL));
    for (int backwards = 0; backwards < 2; backwards++) {
        walk(tn_cpu(), tn_sim(TN_SIM_H100), words, x, backwards);
        walk(tn_sim(TN_SIM_H100), tn_cpu(), words, x, backwards);
    }
}
END_TEST

START_TEST(the_x87s_accumulator_serves_every_family) {
    const tn_tensor *x = random_tensor(TN_INTS(2, 4, 17, 70), TN_FLOAT32, DENSE, -1, 2);
    const tn_tensor *native = run_on(device, mixed_ops[_i], x);
    OK(tn_context_set(context, "accumulator", "float80"));
    check_near(run_on(device, mixed_ops[_i], x), native, 0x1p-23, mixed_ops[_i]);
}
END_TEST

/* On an H100, its kernels and the simulator carry out the same plans. */
START_TEST(the_gpu_agrees_with_its_simulation) {
    const tn_tensor *x = random_tensor(TN_INTS(9, 6, 17, 70), dtypes[_i % 2 ? 1 : 2],
                                       _i % 4 < 2 ? DENSE : CHANNELS_LAST, -1, 2);
    const char *words = mixed_ops[_i / 4];
    const tn_tensor *simulated = run_on(tn_sim(TN_SIM_H100), words, x);
    OK(tn_context_set(context, "profile", "torch"));
    const tn_tensor *real = run_on(device, words, x);
    check_near(real, simulated, 2e-2, words);
    if (last_kernel.fidelity == TN_VERIFIED) ck_assert_msg(same_bits(real, simulated), "%s", words);
}
END_TEST

START_TEST(the_gpu_takes_no_plan_but_pytorchs) {
    const tn_tensor *x = VECTOR(TN_FLOAT32, 1);
    GIVE_PLAN("order", "serial");
    FAILS(tn_sum(context, slot(), x, TN_NO_INTS, false, TN_NO_DTYPE), TN_ERROR_UNSUPPORTED,
          "simulated GPU");
}
END_TEST

void add_plans_tests(TCase *tests) {
    if (strcmp(backend->device, "cuda") == 0) {
        tcase_add_loop_test(tests, the_gpu_agrees_with_its_simulation, 0, 4 * COUNT_OF(mixed_ops));
        tcase_add_test(tests, the_gpu_takes_no_plan_but_pytorchs);
        return;
    }
    tcase_add_test(tests, plans_check_their_fields);
    tcase_add_test(tests, a_plans_text_keeps_every_detail);
    tcase_add_loop_test(tests, every_order_that_can_be_written_takes_each_element_once, 0, 3);
    tcase_add_loop_test(tests, a_variant_of_another_family_becomes_the_plain_one_of_its_device, 0,
                        3);
    tcase_add_loop_test(tests, each_accumulator_loses_what_it_cannot_hold, 0, 4);
    tcase_add_loop_test(tests, every_mixture_of_two_plans_runs, 0, 3 * COUNT_OF(mixed_ops));
    tcase_add_loop_test(tests, the_x87s_accumulator_serves_every_family, 0, COUNT_OF(mixed_ops));
}
