/* The library in someone else's process: their threads, their forks, their floating-point mode. */
#include "tests/sample_call.h"
#include "tests/scratch_files.h"
#include "tests/shell.h"

#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LENGTH = 1 << 18, CALLERS = 4 };

static tn_tensor *repeated(double value) {
    tn_tensor **view = slot(), **dense = slot();
    OK(tn_expand(view, VECTOR(TN_FLOAT32, value), TN_INTS(LENGTH)));
    OK(tn_contiguous(context, dense, *view, TN_CONTIGUOUS));
    OK(tn_context_set_tracer(context, NULL, NULL));
    return *dense;
}

/* Returns its argument if every sum was right, and NULL otherwise. */
static void *sum_ones_often(void *ones) {
    for (int i = 0; i < 10; i++) {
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

/* Calls of every op, with the results that they give when run alone. */
typedef struct Repertoire {
    int count;
    tn_call **calls;
    tn_tensor *(*results)[TN_MAX_RESULTS];
} Repertoire;

static bool updates_an_argument(const SampleCall *sample, const tn_call *call) {
    for (int i = 0; i < sample->count; i++)
        if (tn_call_updates(call, sample->arguments[i].name)) return true;
    return false;
}

static Repertoire rehearse(tn_device on) {
    Repertoire all = {op_count(), zeroed(op_count(), sizeof(void *)),
                      zeroed(op_count(), sizeof *all.results)};
    OK(tn_context_set_tracer(context, NULL, NULL));
    for (int i = 0; i < all.count; i++) {
        for (uint64_t seed = (uint64_t)i << 32; !all.calls[i]; seed++) {
            if ((uint32_t)seed == 100) ck_abort_msg("no valid call: %s", tn_last_error());
            const SampleCall drawn = draw_call(tn_op_at(i), seed), sample = copy_sample(&drawn, on);
            tn_call *call = make_call(&sample, on);
            if (!updates_an_argument(&sample, call) &&
                tn_call_run(context, all.results[i], call) == TN_OK)
                all.calls[i] = tn_call_retain(call);
            tn_call_release(call);
        }
        for (int r = 0; r < TN_MAX_RESULTS; r++)
            *slot() = all.results[i][r];
    }
    return all;
}

static void release_repertoire(const Repertoire *all) {
    for (int i = 0; i < all->count; i++)
        tn_call_release(all->calls[i]);
}

/* New results are dense, and laid out alike each time. */
static bool same_memory(const tn_tensor *a, const tn_tensor *b) {
    if (!a || !b) return a == b;
    const int64_t bytes = tn_tensor_numel(a) * tn_dtype_describe(tn_tensor_dtype(a))->size;
    return memcmp(tn_tensor_data(a), tn_tensor_data(b), (size_t)bytes) == 0;
}

/* Returns the name of an op that gave other bits this time, or NULL. It uses none of the harness,
 * which is for one thread. */
static void *perform(void *repertoire) {
    const Repertoire *all = repertoire;
    for (int i = 0; i < all->count; i++) {
        tn_tensor *results[TN_MAX_RESULTS] = {NULL};
        bool same = tn_call_run(context, results, all->calls[i]) == TN_OK;
        for (int r = 0; r < TN_MAX_RESULTS; r++) {
            same &= same_memory(results[r], all->results[i][r]);
            tn_tensor_release(results[r]);
        }
        if (!same) return (void *)tn_op_at(i)->name;
    }
    return NULL;
}

static const tn_device host_devices[] = {
    {TN_DEVICE_CPU, 0}, {TN_DEVICE_SIM, TN_SIM_H100}, {TN_DEVICE_EXACT, 0}};

START_TEST(threads_may_share_calls_tensors_and_a_context) {
    Repertoire all = rehearse(host_devices[_i]);
    pthread_t callers[CALLERS];
    void *culprits[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        ck_assert_int_eq(pthread_create(&callers[i], NULL, perform, &all), 0);
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], &culprits[i]);
    release_repertoire(&all);
    for (int i = 0; i < CALLERS; i++)
        ck_assert_pstr_eq(culprits[i], NULL);
}
END_TEST

static atomic_bool forking;

static void *sum_while_forking(void *ones) {
    while (forking && sum_ones_often(ones))
        continue;
    return forking ? NULL : ones;
}

/* The other thread may hold the pool or the allocator's lock at that moment. */
START_TEST(a_child_forked_amid_another_threads_calls_can_compute) {
    tn_tensor *ones = repeated(1);
    ck_assert_ptr_nonnull(sum_ones_often(ones));
    pthread_t other;
    forking = true;
    ck_assert_int_eq(pthread_create(&other, NULL, sum_while_forking, ones), 0);
    int status = 0;
    for (int i = 0; i < 3 && status == 0; i++) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(60);
            _exit(sum_ones_often(ones) ? 0 : 1);
        }
        if (waitpid(child, &status, 0) != child) status = -1;
    }
    forking = false;
    void *verdict;
    pthread_join(other, &verdict);
    ck_assert_int_eq(status, 0);
    ck_assert_ptr_nonnull(verdict);
}
END_TEST

START_TEST(every_op_ignores_the_callers_rounding_and_traps) {
    OK(tn_context_set(context, "accumulator", _i == COUNT_OF(host_devices) ? "float80" : "auto"));
    Repertoire all = rehearse(host_devices[_i % COUNT_OF(host_devices)]);
    fenv_t saved;
    feholdexcept(&saved);
    fesetround(FE_UPWARD);
    const int enabled =
        feenableexcept(FE_ALL_EXCEPT) < 0 ? 0 : FE_ALL_EXCEPT; /* few Arm cores trap */
    const char *culprit = perform(&all);
    const int rounding = fegetround(), traps = fegetexcept(), raised = fetestexcept(FE_ALL_EXCEPT);
    fesetenv(&saved);
    release_repertoire(&all);
    ck_assert_pstr_eq(culprit, NULL);
    ck_assert(rounding == FE_UPWARD && traps == enabled && raised == 0);
}
END_TEST

/* The case's 0.3 is parsed as JSON, written as text, and parsed again. */
static tn_status load_three_tenths(tn_call **call) {
    write_safetensors(
        "case",
        "{`__metadata__`:{`tenon_case`:`1`,`op`:`full`,"
        "`args`:`{\\`size\\`: 1, \\`fill_value\\`: 0.3, \\`dtype\\`: \\`double\\`}`}}",
        "", 0);
    return tn_case_load(context, call, "case", device);
}

static void check_three_tenths(tn_call *call) {
    tn_tensor **y = slot();
    OK(tn_call_run(context, y, call));
    tn_call_release(call);
    HOLDS(*y, 0.3);
}

START_TEST(numbers_are_read_to_nearest_whatever_the_rounding) {
    enter_scratch_directory();
    tn_call *call;
    fesetround(FE_UPWARD);
    const tn_status status = load_three_tenths(&call);
    fesetround(FE_TONEAREST);
    OK(status);
    check_three_tenths(call);
}
END_TEST

/* Few machines have such a locale installed, so one is made. localedef complains of all that it
 * lacks, and writes it all the same. */
static void choose_decimal_comma(void) {
    shell(0, "printf 'CHARMAP\\n<U002C> \\\\x2c\\nEND CHARMAP\\n' > map;"
             "printf 'LC_NUMERIC\\ndecimal_point \"<U002C>\"\\nthousands_sep \"\"\\ngrouping "
             "-1\\nEND LC_NUMERIC\\n' |"
             "localedef -c -f ./map ./comma; test -f comma/LC_NUMERIC");
    setenv("LOCPATH", ".", true);
    const bool chosen = setlocale(LC_NUMERIC, "comma");
    unsetenv("LOCPATH");
    shell(0, "rm -r comma");
    ck_assert(chosen && strtod("0,5", NULL) == 0.5);
}

START_TEST(numbers_are_read_alike_in_every_locale) {
    enter_scratch_directory();
    tn_call *call;
    choose_decimal_comma();
    const tn_status status = load_three_tenths(&call);
    setlocale(LC_NUMERIC, "C");
    OK(status);
    check_three_tenths(call);
}
END_TEST

/* A hostile mode rounds up, and takes subnormal operands and results as zeros. */
#ifdef __x86_64__
enum { HOSTILE_MODE = 0x1f80 | 0x4000 | 0x8000 | 0x40 };

static unsigned swap_mode(unsigned mode) {
    const unsigned before = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(mode);
    return before;
}
#else
enum { HOSTILE_MODE = 1 << 22 | 1 << 24 | 1 << 25 | 1 << 26 }; /* and changes NaNs and float16 */

static unsigned swap_mode(unsigned mode) {
    uint64_t before;
    __asm__ volatile("mrs %0, fpcr; msr fpcr, %1" : "=&r"(before) : "r"((uint64_t)mode) : "memory");
    return (unsigned)before;
}
#endif

START_TEST(the_callers_float_mode_is_neither_used_nor_changed) {
    const tn_tensor *tiny = repeated(0x1p-140), *one = repeated(1);
    tn_tensor **doubled = slot(), **rounded = slot();
    const unsigned saved = swap_mode(HOSTILE_MODE);
    const bool computed = tn_add(context, doubled, tiny, tiny, 1) == TN_OK &&
                          tn_add(context, rounded, one, tiny, 1) == TN_OK;
    const unsigned after = swap_mode(saved);
    ck_assert(computed);
    ck_assert_uint_eq(after, HOSTILE_MODE);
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

static bool stop_at_the_second_check(void *checks) {
    return ++*(int *)checks == 2;
}

/* The sums would take hours. With two threads, the caller polls on behalf of the other. */
START_TEST(an_interrupt_check_stops_a_call_and_nothing_changes) {
    tn_device exact;
    OK(tn_device_parse(&exact, "exact"));
    tn_tensor **one = slot(), **rows = slot(), **sums = slot();
    OK(tn_view_on(one, VECTOR(TN_FLOAT32, 1), exact));
    OK(tn_expand(rows, *one, TN_INTS(2, INT64_C(1) << 44)));
    const tn_tensor *given = VECTOR(TN_FLOAT32, 7, 8);
    OK(tn_view_on(sums, given, exact));
    int checks = 0;
    OK(tn_context_set(context, "threads", _i ? "2" : "1"));
    OK(tn_context_set_interrupt_check(context, stop_at_the_second_check, &checks));
    FAILS(tn_sum(context, sums, *rows, TN_INTS(1), false, TN_NO_DTYPE), TN_ERROR_INTERRUPTED,
          "sum: interrupted");
    ck_assert_int_eq(checks, 2);
    HOLDS(given, 7, 8);
    OK(tn_add(context, sums, *sums, *one, 1));
    HOLDS(given, 8, 9);
}
END_TEST

void add_embedding_tests(TCase *tests) {
    tcase_add_loop_test(tests, an_interrupt_check_stops_a_call_and_nothing_changes, 0, 2);
    tcase_add_test(tests, threads_may_call_at_once);
    tcase_add_loop_test(tests, threads_may_share_calls_tensors_and_a_context, 0,
                        COUNT_OF(host_devices));
    /* QEMU 7.2 crashes when the forked child of any threaded program starts a thread. */
    if (!getenv("TENON_EMULATED"))
        tcase_add_test(tests, a_child_forked_amid_another_threads_calls_can_compute);
    tcase_add_loop_test(tests, every_op_ignores_the_callers_rounding_and_traps, 0,
                        COUNT_OF(host_devices) + 1);
    tcase_add_test(tests, numbers_are_read_to_nearest_whatever_the_rounding);
    tcase_add_test(tests, numbers_are_read_alike_in_every_locale);
    tcase_add_test(tests, the_callers_float_mode_is_neither_used_nor_changed);
    tcase_add_test(tests, each_thread_has_its_own_message);
}
