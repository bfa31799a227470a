/* Run by mpirun, with a device as the argument. Every rank draws the same whole tensors, gives the
 * library its rows, and compares with what one process gets. */
#include "tests/harness.h"

#include <stdio.h>
#include <tenon/distributed.h>

enum { EXIT_SKIPPED = 77, SPLITS = 3 };

static tn_group *group;
static int rank, ranks;

/* Splits are even, uneven, or leave some ranks nothing. */
static int64_t first_row(int of_rank, int64_t rows, int split) {
    if (split == 0) return rows * of_rank / ranks;
    if (split == 1) return rows * of_rank * of_rank / ranks / ranks;
    return of_rank == ranks ? rows : of_rank < 2 ? 0 : rows - 1;
}

static tn_tensor *shard_of(const tn_tensor *whole, int split) {
    const int64_t rows = tn_tensor_shape(whole).values[0];
    tn_tensor **shard = slot();
    OK(tn_slice(shard, whole, 0, first_row(rank, rows, split), first_row(rank + 1, rows, split),
                1));
    return *shard;
}

/* A loop's index counts through the profiles, the splits and the floating dtypes. */
enum { VARIANTS = 2 * SPLITS * FLOAT_DTYPES };

typedef struct Variant {
    bool is_portable;
    int split;
    tn_dtype dtype;
} Variant;

static Variant use_variant(int index) {
    const Variant variant = {index % 2, index / 2 % SPLITS, dtypes[index / 2 / SPLITS]};
    OK(tn_context_set(context, "profile", variant.is_portable ? "portable" : "native"));
    return variant;
}

/* Under the native profile the order of additions differs, and some steps round to float. */
static void check_same(Variant variant, const tn_tensor *found, const tn_tensor *expected) {
    ck_assert(same_ints(tn_tensor_shape(found), tn_tensor_shape(expected)));
    ck_assert_int_eq(tn_tensor_dtype(found), tn_tensor_dtype(expected));
    ck_assert(!variant.is_portable || same_bits(found, expected));
    const tn_dtype_info *format = tn_dtype_describe(tn_tensor_dtype(found));
    const double *a = values_of(found), *b = values_of(expected),
                 error = format->epsilon + 16 * tn_dtype_describe(format->opmath)->epsilon;
    double scale = 1, largest_difference = 0;
    for (int64_t i = 0; i < tn_tensor_numel(found); i++) {
        if (isnan(a[i]) != isnan(b[i])) ck_abort_msg("element %ld is %g, not %g", i, a[i], b[i]);
        scale = fmax(scale, fabs(b[i]));
        largest_difference = fmax(largest_difference, fabs(a[i] - b[i]));
    }
    ck_assert_double_le(largest_difference, error * scale);
}

static const struct {
    Dims shape, dims;
} reductions[] = {
    {{1, {10007}}, {0}},           {{2, {37, 5}}, {1, {0}}},   {{3, {21, 3, 11}}, {2, {-1, 0}}},
    {{3, {6, 7, 9}}, {0}},         {{2, {13, 300}}, {1, {1}}}, {{2, {0, 4}}, {1, {0}}},
    {{3, {5, 0, 2}}, {2, {0, 2}}}, {{2, {1, 3}}, {1, {0}}},
};

START_TEST(reductions_give_what_one_process_gets) {
    const Variant variant = use_variant(_i);
    for (int i = 0; i < COUNT_OF(reductions); i++) {
        const tn_ints shape = ints_of(&reductions[i].shape), dims = ints_of(&reductions[i].dims);
        const tn_tensor *whole = random_tensor(shape, variant.dtype, i % 2 ? DENSE : GAPPED, 0, 1),
                        *shard = shard_of(whole, variant.split);
        const bool keepdim = i % 3 == 0, stays_sharded = dims.count == 1 && dims.values[0] == 1;
        const tn_dtype dtype = i == 1 ? TN_FLOAT16 : TN_NO_DTYPE;
        tn_tensor **found[] = {slot(), slot(), slot()}, **expected[] = {slot(), slot(), slot()};
        OK(tn_sharded_sum(context, found[0], group, shard, dims, keepdim, dtype));
        OK(tn_sharded_mean(context, found[1], group, shard, dims, keepdim, dtype));
        OK(tn_sharded_var(context, found[2], group, shard, dims, i % 2, keepdim));
        OK(tn_sum(context, expected[0], whole, dims, keepdim, dtype));
        OK(tn_mean(context, expected[1], whole, dims, keepdim, dtype));
        OK(tn_var(context, expected[2], whole, dims, i % 2, keepdim));
        for (int k = 0; k < COUNT_OF(found); k++)
            check_same(variant, *found[k],
                       stays_sharded ? shard_of(*expected[k], variant.split) : *expected[k]);
    }
}
END_TEST

static tn_tensor *copy_of(const tn_tensor *tensor) {
    tn_tensor **copy = slot();
    OK(tn_to(NULL, copy, tensor, tn_tensor_dtype(tensor)));
    return *copy;
}

static void check_batch_norm(Variant variant, tn_ints shape, Layout layout, bool is_affine) {
    enum { Y, MEAN, INVSTD, DX, DWEIGHT, DBIAS, RUNNING_MEAN, RUNNING_VAR, RESULTS };
    const tn_ints channels = TN_INTS(shape.values[1]);
    const tn_tensor *x = random_tensor(shape, variant.dtype, layout, 1, 4),
                    *dy = random_tensor(shape, variant.dtype, DENSE, -1, 2),
                    *weight =
                        is_affine ? random_tensor(channels, variant.dtype, DENSE, 1, 2) : NULL,
                    *bias = is_affine ? random_tensor(channels, variant.dtype, DENSE, -1, 1) : NULL;
    tn_tensor *one[RESULTS] = {NULL}, *all[RESULTS] = {NULL};
    for (int k = RUNNING_MEAN; k <= RUNNING_VAR; k++) {
        one[k] = random_tensor(channels, variant.dtype, GAPPED, 1, 2);
        all[k] = copy_of(one[k]);
    }
    OK(tn_native_batch_norm(context, &one[Y], &one[MEAN], &one[INVSTD], x, weight, bias,
                            one[RUNNING_MEAN], one[RUNNING_VAR], true, 0.3, 1e-3));
    OK(tn_native_batch_norm_backward(context, &one[DX], &one[DWEIGHT], &one[DBIAS], dy, x, weight,
                                     NULL, NULL, one[MEAN], one[INVSTD], true, 1e-3));
    const tn_tensor *shard = shard_of(x, variant.split);
    OK(tn_sync_batch_norm(context, &all[Y], &all[MEAN], &all[INVSTD], group, shard, weight, bias,
                          all[RUNNING_MEAN], all[RUNNING_VAR], 0.3, 1e-3));
    OK(tn_sync_batch_norm_backward(context, &all[DX], &all[DWEIGHT], &all[DBIAS], group,
                                   shard_of(dy, variant.split), shard, weight, one[MEAN],
                                   one[INVSTD]));
    for (int k = 0; k < RESULTS; k++) {
        if (k < RUNNING_MEAN) *slot() = one[k], *slot() = all[k];
        check_same(variant, all[k], k == Y || k == DX ? shard_of(one[k], variant.split) : one[k]);
    }
}

START_TEST(batch_norm_gives_what_one_process_gets) {
    const Variant variant = use_variant(_i);
    check_batch_norm(variant, TN_INTS(11, 3, 5, 7), DENSE, true);
    check_batch_norm(variant, TN_INTS(6, 4, 3, 3), CHANNELS_LAST, false);
    check_batch_norm(variant, TN_INTS(50, 9), DENSE, true);
}
END_TEST

START_TEST(all_reduce_is_a_reduction_of_the_ranks_tensors) {
    const Variant variant = use_variant(_i);
    const tn_tensor *stacked = random_tensor(TN_INTS(ranks, 4, 50), variant.dtype, REVERSED, -1, 2);
    tn_tensor **own = slot(), **found[] = {slot(), slot(), slot()},
              **expected[] = {slot(), slot(), slot()};
    OK(tn_select(own, stacked, 0, rank));
    OK(tn_sum(context, expected[TN_REDUCE_SUM], stacked, TN_INTS(0), false, TN_NO_DTYPE));
    OK(tn_amax(context, expected[TN_REDUCE_MAX], stacked, TN_INTS(0), false));
    OK(tn_amin(context, expected[TN_REDUCE_MIN], stacked, TN_INTS(0), false));
    *found[TN_REDUCE_MIN] = tn_tensor_retain(*own); /* the last is in place */
    for (tn_reducer reducer = TN_REDUCE_SUM; reducer <= TN_REDUCE_MIN; reducer++) {
        OK(tn_all_reduce(context, found[reducer], group, *own, reducer));
        check_same(variant, *found[reducer], *expected[reducer]);
    }
}
END_TEST

START_TEST(every_dtype_is_gathered_broadcast_and_summed) {
    const tn_tensor *whole = random_tensor(TN_INTS(10, 3), dtypes[_i], GAPPED, 0, 100);
    tn_tensor **gathered = slot(), **counted = slot(), **expected = slot(),
              *copy = rank == ranks - 1 ? copy_of(whole)
                                        : guarded(TN_INTS(10, 3), dtypes[_i], REVERSED);
    OK(tn_all_gather(context, gathered, group, shard_of(whole, _i % SPLITS)));
    ck_assert(same_bits(*gathered, whole));
    OK(tn_broadcast(context, copy, group, ranks - 1));
    ck_assert(same_bits(copy, whole));
    OK(tn_sharded_sum(context, counted, group, shard_of(whole, 1), TN_NO_INTS, false, TN_INT64));
    OK(tn_sum(context, expected, whole, TN_NO_INTS, false, TN_INT64));
    ck_assert(same_bits(*counted, *expected));
}
END_TEST

START_TEST(ranks_that_disagree_all_get_an_error) {
    const bool is_odd = rank == ranks - 1;
    tn_tensor *x = random_tensor(TN_INTS(2, 3), TN_FLOAT32, DENSE, 0, 1), **y = slot();
    const tn_tensor *wider = is_odd ? guarded(TN_INTS(2, 4), TN_FLOAT32, DENSE) : x,
                    *longer = is_odd ? guarded(TN_INTS(3, 3), TN_FLOAT32, DENSE) : x,
                    *halves = is_odd ? guarded(TN_INTS(2, 3), TN_FLOAT16, DENSE) : x;
    FAILS(tn_all_gather(context, y, group, wider), TN_ERROR_ARGUMENT, "float32[*, 4]");
    FAILS(tn_all_reduce(context, y, group, longer, TN_REDUCE_SUM), TN_ERROR_ARGUMENT, "[3, 3]");
    FAILS(tn_sharded_var(context, y, group, halves, TN_INTS(0), 1, false), TN_ERROR_ARGUMENT,
          "float16");
    FAILS(tn_sharded_sum(context, y, group, x, TN_INTS(is_odd), false, TN_NO_DTYPE),
          TN_ERROR_ARGUMENT, "dim=[1]");
    FAILS(is_odd ? tn_broadcast(context, x, group, 0) : tn_all_gather(context, y, group, x),
          TN_ERROR_ARGUMENT, "ranks disagree");
    OK(tn_context_set(context, "profile", is_odd ? "portable" : "native"));
    FAILS(tn_all_gather(context, y, group, x), TN_ERROR_ARGUMENT, "portable");
    ck_assert_ptr_null(*y);
}
END_TEST

START_TEST(a_failure_on_one_rank_reaches_all_and_changes_nothing) {
    const bool is_odd = rank == ranks - 1;
    use_variant(_i);
    tn_tensor *x = random_tensor(TN_INTS(2, 3), TN_FLOAT32, DENSE, 0, 1), **y = slot(),
              *mean = VECTOR(TN_FLOAT32, 1, 2, 3), *var = VECTOR(TN_FLOAT32, 1, 1, 1),
              *misfit = is_odd ? VECTOR(TN_FLOAT32, 1, 2) : NULL;
    FAILS(tn_all_gather(context, y, group, is_odd ? NULL : x), TN_ERROR_ARGUMENT, "NULL");
    FAILS(tn_all_gather(context, is_odd ? NULL : y, group, x), TN_ERROR_ARGUMENT, "'out'");
    FAILS(tn_sharded_sum(context, y, group, x, is_odd ? TN_INTS(0, 7) : TN_INTS(0), false,
                         TN_NO_DTYPE),
          TN_ERROR_SHAPE, "7");
    FAILS(tn_sync_batch_norm(context, y, NULL, NULL, group, x, misfit, NULL, mean, var, 0.1, 0),
          TN_ERROR_SHAPE, "'weight'");
    FAILS(tn_sync_batch_norm(context, &misfit, NULL, NULL, group, x, NULL, NULL, mean, var, 0.1, 0),
          TN_ERROR_SHAPE, "another shape");
    FAILS(tn_sync_batch_norm_backward(context, y, NULL, NULL, group, is_odd ? NULL : x, x, NULL,
                                      mean, var),
          TN_ERROR_ARGUMENT, "NULL");
    FAILS(tn_broadcast(context, x, group, ranks), TN_ERROR_ARGUMENT, "root");
    FAILS(tn_all_reduce(context, y, group, x, (tn_reducer)3), TN_ERROR_ARGUMENT, "reducer");
    FAILS(tn_all_gather(context, y, NULL, x), TN_ERROR_ARGUMENT, "'group'");
    HOLDS(mean, 1, 2, 3);
    ck_assert_ptr_null(*y);
    OK(tn_all_reduce(context, y, group, VECTOR(TN_INT32, 1, rank), TN_REDUCE_SUM));
    HOLDS(*y, ranks, ranks * (ranks - 1) / 2.0);
}
END_TEST

START_TEST(a_group_is_its_communicators_ranks) {
    MPI_Comm alternate;
    tn_group *half = NULL;
    tn_tensor **count = slot();
    FAILS(tn_group_create(&half, MPI_COMM_NULL), TN_ERROR_ARGUMENT, "intracommunicator");
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &alternate);
    OK(tn_group_create(&half, alternate));
    MPI_Comm_free(&alternate);
    OK(tn_all_reduce(NULL, count, half, VECTOR(TN_INT64, 1), TN_REDUCE_SUM));
    const int alike = (ranks + 1 - rank % 2) / 2;
    HOLDS(*count, alike);
    tn_group_release(half);
}
END_TEST

static int run_tests(void) {
    Suite *suite = suite_create("distributed");
    TCase *tests = tcase_create(backend->name);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, reductions_give_what_one_process_gets, 0, VARIANTS);
    tcase_add_loop_test(tests, batch_norm_gives_what_one_process_gets, 0, VARIANTS);
    tcase_add_loop_test(tests, all_reduce_is_a_reduction_of_the_ranks_tensors, 0, VARIANTS);
    tcase_add_loop_test(tests, every_dtype_is_gathered_broadcast_and_summed, 0, ALL_DTYPES);
    if (ranks > 1) tcase_add_test(tests, ranks_that_disagree_all_get_an_error);
    tcase_add_loop_test(tests, a_failure_on_one_rank_reaches_all_and_changes_nothing, 0, 2);
    tcase_add_test(tests, a_group_is_its_communicators_ranks);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_NOFORK);
    srunner_run_all(runner, CK_ENV);
    const int failures = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int count, char **arguments) {
    static Backend chosen = {.setting = "isa", .value = "auto"};
    const tn_device_info *info;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    chosen.name = chosen.device = count > 1 ? arguments[1] : "cpu";
    backend = &chosen;
    int status = EXIT_SKIPPED;
    if (tn_device_parse(&device, chosen.device) == TN_OK &&
        tn_device_describe(&info, device) == TN_OK)
        status = tn_group_create(&group, MPI_COMM_WORLD) == TN_OK ? run_tests() : EXIT_FAILURE;
    if (status != EXIT_SUCCESS) puts(tn_last_error());
    tn_group_release(group);
    MPI_Finalize();
    return status;
}
