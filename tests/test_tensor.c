#include "runtime/dlpack_abi.h"
#include "tests/harness.h"

static tn_tensor *counting(tn_ints shape) {
    int32_t *values = zeroed(count_of(shape), sizeof *values);
    for (int32_t i = 0; i < count_of(shape); i++)
        values[i] = i;
    tn_tensor **tensor = slot();
    OK(tn_wrap(tensor, values, shape, TN_NO_INTS, TN_INT32, device, NULL, NULL));
    return *tensor;
}

START_TEST(views_rearrange_without_copying) {
    const tn_tensor *x = counting(TN_INTS(2, 3));
    tn_tensor **permuted = slot(), **sliced = slot(), **selected = slot(), **expanded = slot(),
              **strided = slot();
    OK(tn_permute(permuted, x, TN_INTS(-1, 0)));
    HOLDS(*permuted, 0, 3, 1, 4, 2, 5);
    OK(tn_slice(sliced, x, 1, -3, 100, 2));
    HOLDS(*sliced, 0, 2, 3, 5);
    OK(tn_select(selected, x, 1, -1));
    HOLDS(*selected, 2, 5);
    OK(tn_expand(expanded, *selected, TN_INTS(2, -1)));
    SAME_INTS(tn_tensor_strides(*expanded), 0, 3);
    OK(tn_as_strided(strided, x, TN_INTS(2, 2), TN_INTS(1, 1), 3));
    HOLDS(*strided, 3, 4, 4, 5);

    OK(tn_copy(context, *sliced, number(9)));
    HOLDS(x, 9, 1, 9, 9, 4, 9);
}
END_TEST

START_TEST(reshape_copies_only_when_it_must) {
    const tn_tensor *x = counting(TN_INTS(4, 6));
    tn_tensor **part = slot(), **split = slot(), **flat = slot();
    OK(tn_slice(part, x, 1, 0, 4, 1));
    OK(tn_reshape(context, split, *part, TN_INTS(2, 2, 1, -1, 2)));
    ck_assert_ptr_eq(tn_tensor_data(*split), tn_tensor_data(x));
    ck_assert_double_eq(values_of(*split)[15], 21);

    FAILS(tn_view(flat, *part, TN_INTS(-1)), TN_ERROR_SHAPE, "use reshape");
    OK(tn_reshape(context, flat, *part, TN_INTS(-1)));
    HOLDS(*flat, 0, 1, 2, 3, 6, 7, 8, 9, 12, 13, 14, 15, 18, 19, 20, 21);
}
END_TEST

START_TEST(every_reshape_keeps_row_major_order) {
    static const Dims shapes[] = {{1, {24}},      {2, {4, 6}},    {2, {6, 4}},
                                  {3, {2, 3, 4}}, {3, {3, 1, 8}}, {4, {2, 2, 3, 2}}};
    for (int from = 0; from < COUNT_OF(shapes); from++) {
        const tn_tensor *x = random_tensor(ints_of(&shapes[from]), TN_FLOAT64, (Layout)_i, 0, 1);
        for (int to = 0; to < COUNT_OF(shapes); to++) {
            tn_tensor **y = slot();
            OK(tn_reshape(context, y, x, ints_of(&shapes[to])));
            ck_assert_mem_eq(values_of(*y), values_of(x), 24 * sizeof(double));
        }
    }
}
END_TEST

static void count_call(void *calls) {
    ++*(int *)calls;
}

START_TEST(wrapped_memory_is_let_go_with_its_last_view) {
    float values[4] = {0};
    int calls = 0;
    tn_tensor *tensor, *view;
    FAILS(tn_wrap(&tensor, (char *)values + 1, TN_INTS(2), TN_NO_INTS, TN_FLOAT32, device,
                  count_call, &calls),
          TN_ERROR_ARGUMENT, "not aligned");
    OK(tn_wrap(&tensor, values, TN_INTS(4), TN_NO_INTS, TN_FLOAT32, device, count_call, &calls));
    OK(tn_slice(&view, tensor, 0, 1, 3, 1));
    tn_tensor_release(tensor);
    ck_assert_int_eq(calls, 0);
    tn_tensor_release(view);
    ck_assert_int_eq(calls, 1);
}
END_TEST

START_TEST(twelve_dims_work) {
    tn_tensor **y = slot();
    OK(tn_sum(context, y, counting(TN_INTS(2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2)),
              TN_INTS(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10), false, TN_NO_DTYPE));
    HOLDS(*y, 2047 * 2048, 2048 * 2048);
    FAILS(tn_view(slot(), *y, TN_INTS(2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1)), TN_ERROR_SHAPE,
          "the limit is 12");
}
END_TEST

START_TEST(impossible_tensors_are_refused) {
    const tn_tensor *x = counting(TN_INTS(2, 3));
    tn_tensor **y = slot();
    FAILS(tn_empty(context, y, TN_INTS(2, -1), TN_FLOAT32, device), TN_ERROR_SHAPE, "negative");
    FAILS(tn_empty(context, y, TN_INTS(INT64_MAX, 2), TN_FLOAT32, device), TN_ERROR_SHAPE,
          "too large");
    FAILS(tn_empty(context, y, TN_INTS(1), TN_TF32, device), TN_ERROR_DTYPE, "tf32");
    FAILS(tn_empty_strided(context, y, TN_INTS(3), TN_INTS(INT64_MAX), TN_FLOAT32, device),
          TN_ERROR_SHAPE, "too large");
    FAILS(tn_as_strided(y, x, TN_INTS(2), TN_INTS(-1), 1), TN_ERROR_SHAPE, "negative");
    FAILS(tn_as_strided(y, x, TN_INTS(2), TN_INTS(3), 3), TN_ERROR_SHAPE,
          "needs 28 bytes of a storage of 24");
    FAILS(tn_view(y, x, TN_INTS(4, -1)), TN_ERROR_SHAPE, "does not fit 6 elements");
    FAILS(tn_permute(y, x, TN_INTS(0, 0)), TN_ERROR_SHAPE, "each dim");
    FAILS(tn_slice(y, x, 0, 0, 1, 0), TN_ERROR_ARGUMENT, "step");
    FAILS(tn_select(y, x, 0, 2), TN_ERROR_SHAPE, "index 2");
    FAILS(tn_expand(y, x, TN_INTS(4, 3)), TN_ERROR_SHAPE, "does not broadcast");
    FAILS(tn_contiguous(context, y, x, TN_CHANNELS_LAST), TN_ERROR_SHAPE, "3 dims");
    ck_assert_ptr_null(*y);
}
END_TEST

START_TEST(a_view_on_another_host_device_shares_the_memory) {
    tn_tensor *original, **view = slot();
    OK(tn_from_host(context, &original, (float[]){1, 2}, TN_INTS(2), TN_FLOAT32, device));
    OK(tn_view_on(view, original, tn_exact()));
    ck_assert(tn_tensor_data(*view) == tn_tensor_data(original) &&
              tn_tensor_device(*view).type == TN_DEVICE_EXACT);
    tn_tensor_release(original);
    HOLDS(*view, 1, 2);
    FAILS(tn_view_on(slot(), *view, tn_cuda(0)), TN_ERROR_DEVICE, "do not share their memory");

    static float value;
    static DLManagedTensorVersioned managed = {
        DL_MAJOR_VERSION, .flags = DL_FLAG_READ_ONLY,
        .dl_tensor = {&value, DL_CPU, .code = DL_FLOAT, .bits = 32, .lanes = 1}};
    tn_tensor **read_only = slot(), **simulated = slot();
    OK(tn_from_dlpack(read_only, &managed));
    OK(tn_view_on(simulated, *read_only, tn_sim(TN_SIM_H100)));
    FAILS(tn_neg(context, simulated, *simulated), TN_ERROR_ARGUMENT, "read-only");
}
END_TEST

void add_tensor_tests(TCase *tests) {
    tcase_add_test(tests, a_view_on_another_host_device_shares_the_memory);
    tcase_add_test(tests, views_rearrange_without_copying);
    tcase_add_test(tests, reshape_copies_only_when_it_must);
    tcase_add_loop_test(tests, every_reshape_keeps_row_major_order, 0, LAYOUTS);
    tcase_add_test(tests, wrapped_memory_is_let_go_with_its_last_view);
    tcase_add_test(tests, twelve_dims_work);
    tcase_add_test(tests, impossible_tensors_are_refused);
}
