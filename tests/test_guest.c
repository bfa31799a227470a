/* The library in someone else's process: their threads, their forks, their floating-point mode. */
#include "tests/harness.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xmmintrin.h>

enum { LENGTH = 1 << 19, CALLERS = 4 };

static tn_tensor *repeated(double value) {
    tn_tensor **view = slot(), **dense = slot();
    OK(tn_expand(view, VECTOR(TN_FLOAT32, value), TN_INTS(LENGTH)));
    OK(tn_contiguous(context, dense, *view, TN_CONTIGUOUS));
    OK(tn_context_set_tracer(context, NULL, NULL));
    return *dense;
}

/* Returns its argument if every sum was right, and NULL otherwise. */
static void *sum_ones_often(void *ones) {
    for (int i = 0; i < 50; i++) {
        tn_tensor *doubled = NULL, *total = NULL;
        const bool right =
            tn_add(context, &doubled, ones, ones, 1) == TN_OK &&
            tn_sum(context, &total, doubled, TN_NO_INTS, false, TN_NO_DTYPE) == TN_OK &&
            *(float *)tn_tensor_data(total) == 2 * LENGTH;
        tn_tensor_release(doubled);
        tn_tensor_release(total);
        if (!right) return NULL;
    }
    return ones;
}

START_TEST(threads_may_call_at_once) {
    tn_tensor *ones = repeated(1);
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        ck_assert_int_eq(pthread_create(&callers[i], NULL, sum_ones_often, ones), 0);
    for (int i = 0; i < CALLERS; i++) {
        void *verdict;
        pthread_join(callers[i], &verdict);
        ck_assert_ptr_nonnull(verdict);
    }
}
END_TEST

START_TEST(a_forked_child_can_compute) {
    tn_tensor *ones = repeated(1);
    ck_assert_ptr_nonnull(sum_ones_often(ones));
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(sum_ones_often(ones) ? 0 : 1);
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}
END_TEST

START_TEST(the_callers_float_mode_is_neither_used_nor_changed) {
    const tn_tensor *tiny = repeated(0x1p-140), *one = repeated(1);
    tn_tensor **doubled = slot(), **rounded = slot();
    const unsigned saved = _mm_getcsr(), hostile = _MM_MASK_MASK | _MM_FLUSH_ZERO_ON |
                                                   _MM_ROUND_UP | 0x40; /* denormals are zero */
    _mm_setcsr(hostile);
    const bool computed = tn_add(context, doubled, tiny, tiny, 1) == TN_OK &&
                          tn_add(context, rounded, one, tiny, 1) == TN_OK;
    const unsigned after = _mm_getcsr();
    _mm_setcsr(saved);
    ck_assert(computed);
    ck_assert_uint_eq(after, hostile);
    ck_assert(same_bits(*doubled, repeated(0x1p-139)) && same_bits(*rounded, one));
}
END_TEST

static void *fail_differently(void *unused) {
    tn_device parsed;
    return tn_device_parse(&parsed, "other") == TN_OK ? unused : strstr(tn_last_error(), "other");
}

START_TEST(each_thread_has_its_own_message) {
    tn_device parsed;
    FAILS(tn_device_parse(&parsed, "mine"), TN_ERROR_DEVICE, "mine");
    pthread_t thread;
    void *found;
    ck_assert_int_eq(pthread_create(&thread, NULL, fail_differently, NULL), 0);
    pthread_join(thread, &found);
    ck_assert(found && strstr(tn_last_error(), "mine"));
}
END_TEST

void add_guest_tests(TCase *tests) {
    tcase_add_test(tests, threads_may_call_at_once);
    tcase_add_test(tests, a_forked_child_can_compute);
    tcase_add_test(tests, the_callers_float_mode_is_neither_used_nor_changed);
    tcase_add_test(tests, each_thread_has_its_own_message);
}
