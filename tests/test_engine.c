/* Autocast, DLPack and graphs. */
#include "runtime/dlpack_abi.h"
#include "tests/harness.h"

START_TEST(autocast_follows_pytorchs_lists) {
    const tn_dtype low = dtypes[_i], listed_for_cuda = on_gpu() ? TN_FLOAT32 : low;
    const tn_tensor *x = tensor_of(TN_INTS(1, 2), TN_FLOAT32, (double[]){1 + 0x1p-12, 2}),
                    *doubles = VECTOR(TN_FLOAT64, 1);
    tn_tensor **y = slot(), **total = slot(), **chosen = slot(), **product = slot(),
              **activated = slot(), **mixed = slot(), **wide = slot(), **attended = slot();
    OK(tn_context_set(context, "autocast", tn_dtype_name(low)));
    OK(tn_linear(context, y, x, x, VECTOR(TN_FLOAT32, 1)));
    HOLDS(*y, 6);
    OK(tn_sum(context, total, *y, TN_NO_INTS, false, TN_NO_DTYPE));
    OK(tn_sum(context, chosen, *y, TN_NO_INTS, false, low));
    OK(tn_prod(context, product, *y, TN_NO_INTS, false, TN_NO_DTYPE));
    OK(tn_relu(context, activated, *y));
    OK(tn_add(context, mixed, *y, x, 1));
    OK(tn_matmul(context, wide, doubles, doubles));
    OK(tn_scaled_dot_product_attention(context, attended, x, x, x, NULL, false, TN_DEFAULT, false));
    const tn_tensor *results[] = {*y,         *total, *chosen, *product,
                                  *activated, *mixed, *wide,   *attended};
    const tn_dtype expected[] = {low, listed_for_cuda, low,        TN_FLOAT32,
                                 low, TN_FLOAT32,      TN_FLOAT64, low};
    for (int i = 0; i < COUNT_OF(results); i++)
        ck_assert_msg(tn_tensor_dtype(results[i]) == expected[i], "result %d", i);
}
END_TEST

START_TEST(dlpack_shares_memory_both_ways) {
    const tn_tensor *x = random_tensor(TN_INTS(3, 4), dtypes[_i], GAPPED, 0, 9);
    DLManagedTensorVersioned *versioned;
    DLManagedTensor *legacy;
    tn_tensor **first = slot(), **second = slot();
    OK(tn_to_dlpack(&versioned, x));
    ck_assert(versioned->major == 1 && versioned->dl_tensor.device_type == (on_gpu() ? 2 : 1));
    ck_assert_int_eq(versioned->dl_tensor.code, ((int[]){2, 2, 2, 4, 0, 0, 0, 1, 6})[_i]);
    OK(tn_from_dlpack(first, versioned));
    OK(tn_to_dlpack_legacy(&legacy, *first));
    OK(tn_from_dlpack_legacy(second, legacy));
    ck_assert(tn_tensor_data(*second) == tn_tensor_data(x) &&
              same_ints(tn_tensor_strides(*second), tn_tensor_strides(x)) && same_bits(*second, x));
}
END_TEST

static void count_deletion(DLManagedTensorVersioned *managed) {
    ++*(int *)managed->manager_ctx;
}

START_TEST(a_foreign_tensor_is_deleted_once_and_only_if_taken) {
    int deletions = 0;
    float values[] = {0, 1, 2};
    DLManagedTensorVersioned managed = {
        2,
        0,
        &deletions,
        count_deletion,
        DL_FLAG_READ_ONLY,
        {values, DL_CPU, 0, 1, DL_FLOAT, 32, 4, (int64_t[]){2}, NULL, sizeof(float)}};
    tn_tensor *tensor;
    FAILS(tn_from_dlpack(&tensor, &managed), TN_ERROR_UNSUPPORTED, "version 2");
    managed.major = 1;
    FAILS(tn_from_dlpack(&tensor, &managed), TN_ERROR_DTYPE, "4 lanes");
    managed.dl_tensor.lanes = 1;
    OK(tn_from_dlpack(&tensor, &managed));
    HOLDS(tensor, 1, 2);
    FAILS(tn_relu(context, &tensor, tensor), TN_ERROR_ARGUMENT, "read-only");
    FAILS(tn_copy(context, tensor, VECTOR(TN_FLOAT32, 1)), TN_ERROR_ARGUMENT, "read-only");
    ck_assert_int_eq(deletions, 0);
    tn_tensor_release(tensor);
    ck_assert_int_eq(deletions, 1);
}
END_TEST

START_TEST(the_cpu_has_no_graphs) {
    tn_graph *graph;
    FAILS(tn_graph_begin(context, device), TN_ERROR_DEVICE, "need a CUDA device");
    FAILS(tn_graph_end(context, &graph), TN_ERROR_ARGUMENT, "not recording");
}
END_TEST

/* Uses cuBLAS, scratch memory, and temporaries that it releases. */
static void run_network(tn_tensor **out, const tn_tensor *ids, const tn_tensor *table) {
    tn_tensor *x = NULL, *scores = NULL;
    OK(tn_embedding(context, &x, ids, table));
    OK(tn_linear(context, &scores, x, table, NULL));
    tn_tensor_release(x);
    OK(tn_softmax(context, &scores, scores, 0, TN_NO_DTYPE));
    OK(tn_var(context, out, scores, TN_INTS(1), 1, false));
    tn_tensor_release(scores);
}

START_TEST(a_graph_replays_on_new_inputs) {
    tn_tensor *ids = VECTOR(TN_INT64, 0, 1, 2), *table = NULL, **replayed = slot(),
              **direct = slot();
    tn_graph *graph;
    OK(tn_normal(context, &table, TN_INTS(5000, 16), 0, 1, 3, TN_FLOAT32, device));
    OK(tn_graph_begin(context, device));
    FAILS(tn_synchronize(context, device), TN_ERROR_UNSUPPORTED, "being recorded");
    FAILS(tn_to_device(context, slot(), ids, tn_cpu()), TN_ERROR_UNSUPPORTED, "being recorded");
    run_network(replayed, ids, table);
    OK(tn_graph_end(context, &graph));

    OK(tn_copy(context, ids, VECTOR(TN_INT64, 4999, 7, 7)));
    run_network(direct, ids, table);
    /* Neither may take memory that the graph still needs. */
    tn_tensor_release(table);
    OK(tn_memory_release_cache(device));
    OK(tn_full(context, slot(), TN_INTS(5000, 16), NAN, TN_FLOAT32, device));
    for (int launch = 0; launch < 2; launch++) {
        OK(tn_graph_launch(context, graph));
        ck_assert(same_bits(*replayed, *direct));
    }
    tn_graph_release(graph);
    ck_assert(same_bits(*replayed, *direct));
}
END_TEST

void add_engine_tests(TCase *tests) {
    tcase_add_loop_test(tests, autocast_follows_pytorchs_lists, 2, FLOAT_DTYPES);
    tcase_add_loop_test(tests, dlpack_shares_memory_both_ways, 0, ALL_DTYPES);
    tcase_add_test(tests, a_foreign_tensor_is_deleted_once_and_only_if_taken);
    if (on_gpu())
        tcase_add_test(tests, a_graph_replays_on_new_inputs);
    else
        tcase_add_test(tests, the_cpu_has_no_graphs);
}
