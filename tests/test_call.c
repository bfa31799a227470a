#include "tests/sample_call.h"

START_TEST(every_op_in_the_table_names_its_missing_argument) {
    const tn_op_info *op = tn_op_at(_i);
    tn_call *call;
    OK(tn_call_create(&call, op->name));
    ck_assert_ptr_eq(tn_call_op(call), op);
    int required = 0;
    while (tn_op_param(op, required)->default_value)
        required++;
    FAILS(tn_call_run(context, zeroed(op->result_count, sizeof(void *)), call), TN_ERROR_ARGUMENT,
          tn_op_param(op, required)->name);
    tn_call_release(call);
}
END_TEST

START_TEST(lists_parse_in_their_usual_spellings) {
    static const char *const spellings[] = {"0,2", "[0, 2]", "(0, -1,)", " 2 , 0"};
    tn_call *call;
    tn_tensor **y = slot();
    OK(tn_call_create(&call, "sum"));
    OK(tn_call_set_tensor(
        call, "input",
        tensor_of(TN_INTS(2, 2, 2), TN_FLOAT32, (double[]){1, 2, 3, 4, 5, 6, 7, 8})));
    OK(tn_call_set(call, "dim", spellings[_i]));
    OK(tn_call_set(call, "keepdim", "True"));
    OK(tn_call_set(call, "dtype", "torch.double"));
    OK(tn_call_run(context, y, call));
    tn_call_release(call);
    HOLDS(*y, 14, 22);
    SAME_INTS(tn_tensor_shape(*y), 1, 2, 1);
    ck_assert_int_eq(tn_tensor_dtype(*y), TN_FLOAT64);
}
END_TEST

START_TEST(numbers_in_text_keep_their_kind) {
    static const char *const numbers[] = {"2", "2.0", "true"};
    static const tn_dtype expected[] = {TN_INT64, TN_FLOAT32, TN_BOOL};
    tn_call *call;
    tn_tensor **y = slot();
    OK(tn_call_create(&call, "mul"));
    OK(tn_call_set_tensor(call, "input", VECTOR(TN_BOOL, 1)));
    OK(tn_call_set(call, "other", numbers[_i]));
    OK(tn_call_run(context, y, call));
    tn_call_release(call);
    ck_assert_int_eq(tn_tensor_dtype(*y), expected[_i]);
}
END_TEST

START_TEST(a_clone_has_the_arguments_and_changes_by_itself) {
    tn_call *original, *clone;
    tn_tensor **shorter = slot(), **longer = slot();
    OK(tn_call_create(&original, "cat"));
    OK(tn_call_set_tensor(original, "tensors.0", VECTOR(TN_FLOAT32, 1)));
    OK(tn_call_clone(&clone, original));
    OK(tn_call_set_tensor(clone, "tensors.1", VECTOR(TN_FLOAT32, 2)));
    OK(tn_call_run(context, shorter, original));
    tn_call_release(original);
    OK(tn_call_run(context, longer, clone));
    tn_call_release(clone);
    HOLDS(*shorter, 1);
    HOLDS(*longer, 1, 2);
}
END_TEST

START_TEST(only_training_updates_the_running_statistics) {
    tn_call *call;
    OK(tn_call_create(&call, "batch_norm"));
    OK(tn_call_set_tensor(call, "input", VECTOR(TN_FLOAT32, 1)));
    OK(tn_call_set_tensor(call, "running_mean", VECTOR(TN_FLOAT32, 1)));
    ck_assert(!tn_call_updates(call, "running_mean"));
    OK(tn_call_set(call, "training", "true"));
    ck_assert(tn_call_updates(call, "running_mean") && !tn_call_updates(call, "input") &&
              !tn_call_updates(call, "running_var"));
    tn_call_release(call);
}
END_TEST

START_TEST(mistakes_get_suggestions) {
    tn_call *call;
    FAILS(tn_call_create(&call, "batchnorm"), TN_ERROR_ARGUMENT, "did you mean 'batch_norm'?");
    OK(tn_call_create(&call, "var"));
    FAILS(tn_call_set(call, "dims", "1"), TN_ERROR_ARGUMENT, "did you mean 'dim'?");
    FAILS(tn_call_set(call, "dim", "1.5"), TN_ERROR_ARGUMENT,
          "var: dim: expected a list of integers");
    FAILS(tn_call_set(call, "dim", "[1"), TN_ERROR_ARGUMENT, "expected a list");
    FAILS(tn_call_set(call, "correction", "one"), TN_ERROR_ARGUMENT, "expected a number");
    FAILS(tn_call_set(call, "input", "1"), TN_ERROR_ARGUMENT, "expected a tensor");
    FAILS(tn_call_set_tensor(call, "dim", number(1)), TN_ERROR_ARGUMENT, "does not take a tensor");
    tn_call_release(call);
}
END_TEST

static const char *setting(const tn_context *of, const char *name) {
    char *value = zeroed(32, 1);
    OK(tn_context_get(of, value, 32, name));
    return value;
}

START_TEST(settings_have_pytorchs_defaults_and_belong_to_their_context) {
    OK(tn_context_set(context, "matmul_tf32", "on"));
    OK(tn_context_set(context, "accumulator", "double"));
    FAILS(tn_context_set(context, "accumulator", "int8"), TN_ERROR_ARGUMENT,
          "auto|float16|float32|float64|float80");
    FAILS(tn_context_set(context, "threads", "-1"), TN_ERROR_ARGUMENT, "threads: expected 0 to");
    FAILS(tn_context_set(context, "thread", "1"), TN_ERROR_ARGUMENT, "did you mean 'threads'?");
    ck_assert_str_eq(setting(context, "matmul_tf32"), "true");
    ck_assert_str_eq(setting(context, "accumulator"), "float64");
    ck_assert_str_eq(setting(NULL, "matmul_tf32"), "false");
    ck_assert_str_eq(setting(NULL, "conv_tf32"), "true");
    ck_assert_str_eq(setting(NULL, "cudnn"), "true");
    ck_assert_str_eq(setting(NULL, "reduced_precision_reduction"), "true");
}
END_TEST

START_TEST(the_trace_describes_each_kernel) {
    OK(tn_context_set(context, "isa", "scalar"));
    OK(tn_mean(context, slot(), VECTOR(TN_BFLOAT16, 1, 2), TN_NO_INTS, false, TN_NO_DTYPE));
    ck_assert_str_eq(last_kernel.op, "mean");
    ck_assert_str_eq(last_kernel.kernel, "reduce_along");
    ck_assert_str_eq(last_kernel.target, BASELINE_ISA);
    ck_assert_str_eq(last_kernel.math, "ieee");
    ck_assert_int_eq(last_kernel.accumulator, TN_FLOAT32);
}
END_TEST

void add_call_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_op_in_the_table_names_its_missing_argument, 0, op_count());
    tcase_add_loop_test(tests, lists_parse_in_their_usual_spellings, 0, 4);
    tcase_add_loop_test(tests, numbers_in_text_keep_their_kind, 0, 3);
    tcase_add_test(tests, a_clone_has_the_arguments_and_changes_by_itself);
    tcase_add_test(tests, only_training_updates_the_running_statistics);
    tcase_add_test(tests, mistakes_get_suggestions);
    tcase_add_test(tests, settings_have_pytorchs_defaults_and_belong_to_their_context);
    tcase_add_test(tests, the_trace_describes_each_kernel);
}
