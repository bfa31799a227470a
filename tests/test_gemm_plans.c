/* A matmul's plan: how it cuts and rounds its sums, and the tensor cores' arithmetic. */
#include "tests/planning.h"

START_TEST(a_products_plan_cuts_and_rounds_as_it_says) {
    device = tn_sim(TN_SIM_H100);
    const tn_tensor *x = VECTOR(TN_FLOAT32, 0x1p24, 1, 1, 1, 1, -0x1p24),
                    *ones = VECTOR(TN_FLOAT32, 1, 1, 1, 1, 1, 1);
    GIVE_PLAN("slices", "1");
    HOLDS(dot(x, ones), 0);
    GIVE_PLAN("slices", "2");
    HOLDS(dot(x, ones), 2);
    GIVE_PLAN("slices", "2", "slice_multiple", "4");
    HOLDS(dot(x, ones), 1);
    GIVE_PLAN("slices", "5", "dealt", "1");
    HOLDS(dot(x, ones), 4);
    GIVE_PLAN("lanes", "5", "lane_run", "1");
    HOLDS(dot(x, ones), 4);
    GIVE_PLAN("chain", "3");
    HOLDS(dot(x, ones), 2);
    GIVE_PLAN("lanes", "2", "lane_run", "2", "chain", "2");
    HOLDS(dot(x, ones), 3);
    GIVE_PLAN("slices", "6", "slice_merge", "halves");
    HOLDS(dot(x, ones), 2);
    GIVE_PLAN("tf32", "ties_away");
    HOLDS(dot(VECTOR(TN_FLOAT32, 1 + 0x1p-11), VECTOR(TN_FLOAT32, 1)), 1 + 0x1p-10);
    GIVE_PLAN("tf32", "nearest");
    HOLDS(dot(VECTOR(TN_FLOAT32, 1 + 0x3p-12), VECTOR(TN_FLOAT32, 1)), 1 + 0x1p-10);

    /* Two small terms survive in the large one's block, and are truncated in the next. */
    x = VECTOR(TN_BFLOAT16, 0x1p24, 1, 1, -0x1p24, 0, 0),
    ones = VECTOR(TN_BFLOAT16, 1, 1, 1, 1, 1, 1);
    GIVE_PLAN("slices", "1", "tensor_core", "2");
    HOLDS(dot(x, ones), 1);
    GIVE_PLAN("slices", "1", "tensor_core", "4");
    HOLDS(dot(x, ones), 2);
    GIVE_PLAN("slices", "1", "tensor_core", "4", "short_tile", "4");
    HOLDS(dot(x, ones), 1);

    x = VECTOR(TN_BFLOAT16, 256, 1, -256, 0), ones = VECTOR(TN_BFLOAT16, 1, 1, 1, 1);
    GIVE_PLAN("slices", "2");
    HOLDS(dot(x, ones), 1);
    GIVE_PLAN("slices", "2", "partial_sums", "rounded");
    HOLDS(dot(x, ones), 0);
}
END_TEST

static const char *one_of(const char *const *values, int count) {
    return values[draw_between(0, count - 1)];
}
#define ONE_OF(...) one_of((const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__})))
#define ANY_MERGE                                                                                  \
    ONE_OF("in_turn", "reversed", "last_first", "folded", "halves", "last_pairs", "fours")

static const tn_tensor *whole_numbers(tn_ints shape) {
    tn_tensor **rounded = slot();
    OK(tn_floor(NULL, rounded,
                random_tensor(shape, TN_FLOAT32, one_in(2) ? DENSE : REVERSED, -3, 4)));
    return *rounded;
}

/* Small whole numbers have the same sum in any order. */
START_TEST(any_mixture_of_cuts_takes_each_term_once) {
    seed_draws((uint64_t)_i);
    const int64_t m = draw_between(1, _i % 2 ? 3 : 30), n = draw_between(1, _i % 3 ? 40 : 3),
                  k = draw_between(1, 700);
    const tn_tensor *a = whole_numbers(TN_INTS(2, m, k)), *b = whole_numbers(TN_INTS(2, k, n)),
                    *addend = whole_numbers(TN_INTS(m, n));
    tn_tensor **expected = slot(), **planned = slot();
    OK(tn_baddbmm(context, expected, addend, a, b, 3, 2));
    GIVE_PLAN("slices", ONE_OF("1", "2", "7", "200"), "slice_multiple", ONE_OF("1", "8", "64"),
              "slice_lengths", ONE_OF("equal", "balanced"), "dealt", ONE_OF("0", "0", "1", "24"),
              "short_tile", ONE_OF("0", "32"), "slice_merge", ANY_MERGE, "partial_sums",
              ONE_OF("wide", "running"), "lanes", ONE_OF("1", "3", "32"), "lane_run",
              ONE_OF("0", "1", "4"), "lane_merge", ANY_MERGE, "chain", ONE_OF("0", "5"), "chains",
              ONE_OF("0", "2"), "tf32", ONE_OF("off", "nearest"), "tensor_core", ONE_OF("0", "8"),
              "alpha", ONE_OF("fused", "apart", "left", "right"), "bias",
              ONE_OF("before_rounding", "after_rounding", "first"));
    OK(tn_baddbmm(context, planned, addend, a, b, 3, 2));
    ck_assert(same_bits(*planned, *expected));
}
END_TEST

START_TEST(slices_share_their_scratch_memory) {
    const tn_tensor *x = random_tensor(TN_INTS(64, 2048), TN_FLOAT32, DENSE, -1, 1);
    size_t held[2];
    for (int many = 0; many < 2; many++) {
        GIVE_PLAN("slices", many ? "512" : "2");
        OK(tn_memory_release_cache(device));
        OK(tn_linear(context, slot(), x, x, NULL));
        OK(tn_memory_usage(NULL, &held[many], device));
    }
    ck_assert_uint_le(held[1], held[0]);
}
END_TEST

static double mma_of(tn_dtype dtype, const double a[2], const double b[2], double c) {
    tn_tensor **result = slot();
    OK(tn_mma(context, result, tensor_of(TN_INTS(1, 2), dtype, a),
              tensor_of(TN_INTS(2, 1), dtype, b), VECTOR(TN_FLOAT32, c)));
    return values_of(*result)[0];
}

/* A real H100 must agree. */
START_TEST(tensor_cores_at_the_edges) {
    static const struct {
        tn_dtype dtype;
        double a[2], b[2], c, expected;
    } cases[] = {
        {TN_BFLOAT16, {0, 0x1p-15}, {0x1p127, 0x1p-15}, 0, 0x1p-30},  /* zeros do not align */
        {TN_FLOAT16, {0x1p-24, 0}, {0x1p-24, 0}, 0, 0x1p-48},         /* subnormals go in */
        {TN_BFLOAT16, {0x1p-70, 0}, {0x1p-70, 0}, 0, 0x1p-140},       /* and come out, */
        {TN_FLOAT16, {0x1p-24, 0}, {1, 0}, 0x1p-40, 0x1p-24},         /* but align as 2^-14 */
        {TN_BFLOAT16, {0x1p100, 0x1p100}, {0x1p100, -0x1p100}, 0, 0}, /* no product overflows, */
        {TN_BFLOAT16, {0x1p64, 0}, {0x1p64, 0}, 0, (double)INFINITY}, /* but a sum does */
        {TN_FLOAT16, {0, 1}, {(double)INFINITY, 1}, 0, (double)NAN},
        {TN_FLOAT16, {1, 0}, {(double)INFINITY, 0}, -(double)INFINITY, (double)NAN},
        {TN_FLOAT32, {0x1.003p0, 0}, {1, 0}, 0, 1},                /* TF32 truncates, */
        {TN_FLOAT16, {0x1p-12, 0}, {-0x1p-13, 0}, 1, 1 - 0x1p-24}, /* and so do sums */
    };
    const tn_device_info *info;
    OK(tn_device_describe(&info, device));
    if (info->compute_capability != 90) device = tn_sim(TN_SIM_H100);
    const double result = mma_of(cases[_i].dtype, cases[_i].a, cases[_i].b, cases[_i].c);
    ck_assert_msg(result == cases[_i].expected || (isnan(result) && isnan(cases[_i].expected)),
                  "%a", result);
}
END_TEST

/* A few rows stream the weight, where many pack it. */
START_TEST(a_row_alone_has_its_bits_in_a_batch_under_one_plan) {
    const tn_dtype dtype = _i ? TN_FLOAT16 : TN_BFLOAT16;
    tn_tensor **all = slot(), **row = slot(), **alone = slot(), **expected = slot();
    device = tn_sim(TN_SIM_H100);
    const tn_tensor *x = random_tensor(TN_INTS(20, 352), dtype, DENSE, -1, 1),
                    *weight = random_tensor(TN_INTS(64, 352), dtype, DENSE, -1, 1);
    OK(tn_context_set_tracer(context, keep_plan, NULL));
    OK(tn_linear(context, all, x, weight, NULL));
    tn_plan *plan = take_last_plan();
    OK(tn_context_set_plan(context, plan));
    tn_plan_release(plan);
    OK(tn_slice(row, x, 0, 5, 7, 1));
    OK(tn_slice(expected, *all, 0, 5, 7, 1));
    OK(tn_linear(context, alone, *row, weight, NULL));
    ck_assert(same_bits(*alone, *expected));
}
END_TEST

void add_gemm_plans_tests(TCase *tests) {
    tcase_add_loop_test(tests, tensor_cores_at_the_edges, 0, 10);
    if (strcmp(backend->device, "cuda") == 0) return;
    tcase_add_test(tests, a_products_plan_cuts_and_rounds_as_it_says);
    tcase_add_loop_test(tests, any_mixture_of_cuts_takes_each_term_once, 0, 40);
    tcase_add_test(tests, slices_share_their_scratch_memory);
    tcase_add_loop_test(tests, a_row_alone_has_its_bits_in_a_batch_under_one_plan, 0, 2);
}
