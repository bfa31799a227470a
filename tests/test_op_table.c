/* The facts that each op states about itself, and what the public API makes of them. */
#include "tests/sample_call.h"

static bool has_argument(const tn_op_info *op, const char *name) {
    const tn_param_info *param;
    const size_t length = strcspn(name, ".");
    for (int i = 0; (param = tn_op_param(op, i)); i++)
        if (strlen(param->name) == length && strncmp(param->name, name, length) == 0) return true;
    return false;
}

START_TEST(every_op_states_its_facts) {
    const tn_op_info *op = tn_op_at(_i);
    ck_assert_ptr_eq(tn_op_find(op->name), op);
    ck_assert_msg(op->summary && *op->summary, "%s has no summary", op->name);
    ck_assert_msg(op->aten, "%s does not state its ATen names", op->name);
    ck_assert_msg(op->autocast_on_cpu && op->autocast_on_cuda, "%s has no AUTOCAST", op->name);
    ck_assert_msg(op->rounding, "%s does not state its rounding", op->name);
    ck_assert_msg(op->workload, "%s has no workload", op->name);
    for (int i = 0; i < op->workload->argument_count; i++)
        ck_assert_msg(has_argument(op, op->workload->arguments[i].name),
                      "%s's workload has an unknown argument", op->name);

    int outputs = op->result_count;
    for (int i = 0; tn_op_param(op, i); i++)
        outputs += tn_op_param(op, i)->type == TN_PARAM_UPDATED_TENSOR;
    ck_assert_int_le(outputs, TN_MAX_RESULTS);

    /* These fail for an op with no draw_sample or no cost. The cost must cope with no results. */
    const SampleCall sample = draw_call(op, 0);
    tn_call *call = make_call(&sample, tn_cpu());
    tn_cost cost;
    OK(tn_call_cost(&cost, call, (tn_tensor *[TN_MAX_RESULTS]){NULL}));
    tn_call_release(call);
}
END_TEST

static tn_tensor *ones(tn_ints shape, tn_dtype dtype) {
    tn_tensor **result = slot();
    OK(tn_full(context, result, shape, 1, dtype, tn_cpu()));
    return *result;
}

#define FLOATS(...) ones(TN_INTS(__VA_ARGS__), TN_FLOAT32)

static void check_cost(SampleCall sample, double bytes, double flops, double elements) {
    while (*sample.arguments[sample.count].name)
        sample.count++;
    tn_call *call = make_call(&sample, tn_cpu());
    tn_tensor *results[TN_MAX_RESULTS] = {NULL};
    OK(tn_call_run(context, results, call));
    tn_cost cost;
    OK(tn_call_cost(&cost, call, results));
    for (int i = 0; i < sample.op->result_count; i++)
        tn_tensor_release(results[i]);
    tn_call_release(call);
    ck_assert_double_eq(cost.bytes, bytes);
    ck_assert_double_eq(cost.flops, flops);
    ck_assert_double_eq(cost.elements, elements);
}

#define CALL_OF(name, ...) ((SampleCall){tn_op_find(name), .arguments = {__VA_ARGS__}})
#define TENSOR_ARGUMENT(name, value)                                                               \
    { name, .tensor = (value) }

START_TEST(costs_count_what_must_be_read_written_and_multiplied) {
    tn_tensor **expanded = slot();
    OK(tn_expand(expanded, FLOATS(5), TN_INTS(3, 5)));
    check_cost(CALL_OF("add", TENSOR_ARGUMENT("input", *expanded), {"other", .text = "2"}),
               4 * (5 + 15), 0, 15);
    check_cost(CALL_OF("addmm", TENSOR_ARGUMENT("input", FLOATS(7)),
                       TENSOR_ARGUMENT("mat1", FLOATS(2, 3)),
                       TENSOR_ARGUMENT("mat2", FLOATS(3, 7))),
               4 * (7 + 6 + 21 + 14), 2 * 2 * 3 * 7, 21);
    check_cost(CALL_OF("embedding", TENSOR_ARGUMENT("weight", FLOATS(100, 4)),
                       TENSOR_ARGUMENT("input", ones(TN_INTS(2), TN_INT64))),
               8 * 2 + 4 * (8 + 8), 0, 8);
    /* Training reads the input twice, and reads and writes the running statistics. */
    check_cost(CALL_OF("batch_norm", TENSOR_ARGUMENT("input", FLOATS(6, 2)),
                       TENSOR_ARGUMENT("running_mean", FLOATS(2)),
                       TENSOR_ARGUMENT("running_var", FLOATS(2)), {"training", .text = "true"}),
               4 * (3 * 12 + 4 * 2), 0, 12);
}
END_TEST

static int64_t draw_too_high(void *count, int64_t low, int64_t high) {
    (void)count, (void)low;
    return high + 1;
}

static void count_text(void *count, const char *name, const char *value) {
    (void)name, (void)value;
    ++*(int *)count;
}

static void count_tensor(void *count, const char *name, const tn_sample_tensor *tensor) {
    (void)name, (void)tensor;
    ++*(int *)count;
}

START_TEST(a_sampler_need_not_be_random_but_must_be_whole) {
    int count = 0;
    tn_sampler sampler = {TN_FLOAT32, NULL, 0, 1, draw_too_high, count_text, count_tensor, &count};
    const tn_op_info *op = tn_op_at(_i);
    OK(tn_op_draw_sample(op, &sampler));
    ck_assert_int_gt(count, 0);
    sampler.other_dtype_count = 1;
    FAILS(tn_op_draw_sample(op, &sampler), TN_ERROR_ARGUMENT, "other_dtypes");
    sampler.scale = 0;
    FAILS(tn_op_draw_sample(op, &sampler), TN_ERROR_ARGUMENT, "scale");
    sampler.draw = NULL;
    FAILS(tn_op_draw_sample(op, &sampler), TN_ERROR_ARGUMENT, "draw");
}
END_TEST

void add_op_table_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_op_states_its_facts, 0, op_count());
    tcase_add_test(tests, costs_count_what_must_be_read_written_and_multiplied);
    tcase_add_loop_test(tests, a_sampler_need_not_be_random_but_must_be_whole, 0, op_count());
}
