#include "tests/harness.h"

enum { MEBIBYTE = 1 << 20 };

static size_t cached_bytes(void) {
    size_t cached;
    OK(tn_memory_usage(NULL, &cached, device));
    return cached;
}

/* The address that a fresh mebibyte had, before it went to the cache. */
static void *allocate_and_release(const tn_context *under) {
    tn_tensor *tensor;
    OK(tn_empty(under, &tensor, TN_INTS(MEBIBYTE), TN_UINT8, device));
    void *address = tn_tensor_data(tensor);
    tn_tensor_release(tensor);
    return address;
}

START_TEST(released_memory_is_reused_until_the_cache_is_emptied) {
    OK(tn_memory_release_cache(device));
    const void *first = allocate_and_release(context);
    ck_assert_uint_eq(cached_bytes(), MEBIBYTE);
    ck_assert_ptr_eq(allocate_and_release(context), first);
    OK(tn_memory_release_cache(device));
    ck_assert_uint_eq(cached_bytes(), 0);
}
END_TEST

START_TEST(calls_give_back_all_that_they_borrow) {
    const tn_tensor *x = random_tensor(TN_INTS(90, 90), TN_FLOAT32, GAPPED, 0, 1);
    size_t before, after;
    OK(tn_memory_usage(&before, NULL, device));
    tn_tensor *y = NULL;
    OK(tn_matmul(context, &y, x, x));
    OK(tn_batch_norm(context, &y, y, NULL, NULL, NULL, NULL, true, 0.1, 1e-5));
    tn_tensor_release(y);
    OK(tn_memory_usage(&after, NULL, device));
    ck_assert_uint_eq(after, before);
}
END_TEST

START_TEST(running_out_of_memory_is_an_error_and_the_next_call_works) {
    tn_tensor **tall = slot(), **wide = slot(), **y = slot();
    const tn_tensor *one = VECTOR(TN_FLOAT32, 1);
    OK(tn_expand(tall, one, TN_INTS(1 << 24, 1)));
    OK(tn_expand(wide, one, TN_INTS(1 << 24)));
    FAILS(tn_add(context, y, *tall, *wide, 1), TN_ERROR_MEMORY, "add: out of memory on");
    OK(tn_add(context, y, one, one, 1));
    HOLDS(*y, 2);
}
END_TEST

/* A caller's allocator, which gets its own memory from the library's. */
static struct { int given, outstanding, most; } lender;

static tn_status lend(void **data, void **owner, tn_ints shape, tn_ints strides, tn_dtype dtype,
                      void *user) {
    ck_assert_ptr_eq(user, &lender);
    if (lender.given == lender.most) return tn_fail(TN_ERROR_MEMORY, "the lender has no more");
    tn_tensor *memory;
    OK(tn_empty_strided(NULL, &memory, shape, strides, dtype, device));
    *data = tn_tensor_data(memory);
    *owner = memory;
    lender.given++;
    lender.outstanding++;
    return TN_OK;
}

static void take_back(void *memory) {
    tn_tensor_release(memory);
    lender.outstanding--;
}

/* The op has temporaries, and on a GPU scratch memory. The lender fails at each request in turn. */
START_TEST(a_callers_allocator_provides_the_memory_and_gets_all_of_it_back) {
    const tn_tensor *x = random_tensor(TN_INTS(30, 30), TN_FLOAT32, GAPPED, 0, 1);
    tn_tensor **expected = slot(), *y = NULL;
    OK(tn_cdist(context, expected, x, x, 2, TN_CDIST_MATMUL));
    tn_context *lent;
    OK(tn_context_clone(&lent, context));
    FAILS(tn_context_set_allocator(lent, device, lend, NULL, NULL), TN_ERROR_ARGUMENT, "release");
    OK(tn_context_set_allocator(lent, device, lend, take_back, &lender));
    for (lender.most = 0;; lender.most++) {
        lender.given = 0;
        if (tn_cdist(lent, &y, x, x, 2, TN_CDIST_MATMUL) == TN_OK) break;
        ck_assert_ptr_nonnull(strstr(tn_last_error(), "the lender has no more"));
        ck_assert_int_eq(lender.outstanding, 0);
    }
    ck_assert_int_gt(lender.given, 1);
    ck_assert_int_eq(lender.outstanding, 1);
    ck_assert_ptr_eq(tn_tensor_data(tn_tensor_owner(y)), tn_tensor_data(y));
    ck_assert_ptr_null(tn_tensor_owner(*expected));
    ck_assert(same_bits(y, *expected));
    tn_tensor_release(y);
    ck_assert_int_eq(lender.outstanding, 0);
    tn_context_release(lent);
}
END_TEST

START_TEST(an_absent_device_is_named) {
    FAILS(tn_empty(context, slot(), TN_INTS(1), TN_FLOAT32, (tn_device){device.type, 63}),
          TN_ERROR_DEVICE, "there is no device");
}
END_TEST

START_TEST(a_timer_must_be_started) {
    tn_timer *timer;
    double seconds = -1;
    OK(tn_timer_create(&timer, device));
    FAILS(tn_timer_stop(context, &seconds, timer), TN_ERROR_ARGUMENT, "never started");
    OK(tn_timer_start(context, timer));
    OK(tn_timer_stop(context, &seconds, timer));
    ck_assert_double_ge(seconds, 0);
    tn_timer_release(timer);
}
END_TEST

START_TEST(the_cpu_has_no_streams) {
    tn_stream *stream;
    FAILS(tn_stream_create(&stream, device), TN_ERROR_DEVICE, "cpu has no streams");
}
END_TEST

START_TEST(work_runs_in_order_on_a_callers_stream) {
    tn_stream *owned, *borrowed;
    OK(tn_stream_create(&owned, device));
    OK(tn_stream_wrap(&borrowed, device, tn_stream_native(owned)));
    OK(tn_context_set_stream(context, borrowed));
    tn_tensor **one = slot(), **x = slot(), **total = slot();
    OK(tn_expand(one, VECTOR(TN_FLOAT32, 1), TN_INTS(1024, 1024)));
    OK(tn_synchronize(NULL, device));
    OK(tn_to(context, x, *one, TN_FLOAT32));
    for (int i = 0; i < 8; i++) {
        OK(tn_matmul(context, x, *x, *x));
        OK(tn_div(context, x, *x, number(1024)));
    }
    OK(tn_sum(context, total, *x, TN_NO_INTS, false, TN_NO_DTYPE));
    float value;
    OK(tn_to_host(context, &value, sizeof value, *total, TN_FLOAT32));
    ck_assert_float_eq(value, 1024 * 1024);
    OK(tn_context_set_stream(context, NULL));
    tn_stream_release(borrowed);
    tn_stream_release(owned);
}
END_TEST

START_TEST(a_stream_never_gets_memory_that_another_may_be_using) {
    tn_stream *stream;
    OK(tn_stream_create(&stream, device));
    OK(tn_context_set_stream(context, stream));
    OK(tn_memory_release_cache(device));
    ck_assert_ptr_ne(allocate_and_release(context), allocate_and_release(NULL));

    tn_tensor *shared;
    OK(tn_memory_release_cache(device));
    OK(tn_empty(NULL, &shared, TN_INTS(MEBIBYTE), TN_UINT8, device));
    OK(tn_add(context, &shared, shared, shared, 1));
    tn_tensor_release(shared);
    ck_assert_uint_eq(cached_bytes(), 0);
    tn_stream_release(stream);
}
END_TEST

void add_memory_tests(TCase *tests) {
    tcase_add_test(tests, released_memory_is_reused_until_the_cache_is_emptied);
    tcase_add_test(tests, calls_give_back_all_that_they_borrow);
    tcase_add_test(tests, running_out_of_memory_is_an_error_and_the_next_call_works);
    tcase_add_test(tests, a_callers_allocator_provides_the_memory_and_gets_all_of_it_back);
    tcase_add_test(tests, an_absent_device_is_named);
    tcase_add_test(tests, a_timer_must_be_started);
    if (on_gpu()) {
        tcase_add_test(tests, work_runs_in_order_on_a_callers_stream);
        tcase_add_test(tests, a_stream_never_gets_memory_that_another_may_be_using);
    } else {
        tcase_add_test(tests, the_cpu_has_no_streams);
    }
}
