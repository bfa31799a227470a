/* Memory that a GPU uses after the call has returned: in queued work, and in graphs. */
#include "tests/harness.h"

#include <dlfcn.h>
#include <sched.h>
#include <time.h>

enum { LENGTH = 1 << 22, SIDE = 4096, CAPTURE_MODE_GLOBAL = 0 };

/* What a caller uses to capture a graph itself, from NVIDIA's driver. Zero is success. */
static struct {
    int (*begin_capture)(void *stream, int mode);
    int (*end_capture)(void *stream, void **graph);
    int (*instantiate)(void **instance, void *graph, unsigned long long flags);
    int (*launch)(void *instance, void *stream);
    int (*destroy_graph)(void *graph);
    int (*destroy_instance)(void *instance);
} cuda;

static void bind_function(void *pointer, const char *name) {
    void *symbol = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    ck_assert_msg(symbol, "the driver lacks %s", name);
    memcpy(pointer, &symbol, sizeof symbol);
}

static void begin_callers_capture(const tn_stream *stream) {
    bind_function(&cuda.begin_capture, "cuStreamBeginCapture_v2");
    bind_function(&cuda.end_capture, "cuStreamEndCapture");
    bind_function(&cuda.instantiate, "cuGraphInstantiateWithFlags");
    bind_function(&cuda.launch, "cuGraphLaunch");
    bind_function(&cuda.destroy_graph, "cuGraphDestroy");
    bind_function(&cuda.destroy_instance, "cuGraphExecDestroy");
    ck_assert_int_eq(cuda.begin_capture(tn_stream_native(stream), CAPTURE_MODE_GLOBAL), 0);
}

/* Returns an instance of the graph. */
static void *end_callers_capture(const tn_stream *stream) {
    void *graph, *instance;
    ck_assert_int_eq(cuda.end_capture(tn_stream_native(stream), &graph), 0);
    ck_assert_int_eq(cuda.instantiate(&instance, graph, 0), 0);
    ck_assert_int_eq(cuda.destroy_graph(graph), 0);
    return instance;
}

/* It lasts as long as the test's context. */
static tn_stream *use_new_stream(void) {
    tn_stream *stream;
    OK(tn_stream_create(&stream, device));
    OK(tn_context_set_stream(context, stream));
    tn_stream_release(stream);
    return stream;
}

static tn_tensor *full_of(double value, tn_ints shape) {
    tn_tensor **tensor = slot();
    OK(tn_full(context, tensor, shape, value, TN_FLOAT32, device));
    OK(tn_synchronize(context, device));
    return *tensor;
}

static void add_up(tn_tensor **total, const tn_tensor *x) {
    OK(tn_sum(context, total, x, TN_NO_INTS, false, TN_NO_DTYPE));
}

/* Queues far more work than the host needs time for. */
static void keep_gpu_busy(void) {
    const tn_tensor *square = full_of(0, TN_INTS(SIDE, SIDE));
    tn_tensor **product = slot();
    for (int i = 0; i < 16; i++)
        OK(tn_matmul(context, product, square, square));
}

/* Memory that its owner overwrites, on a stream of its own, as soon as it comes back. */
typedef struct Lender {
    tn_tensor *memory;
    tn_context *context;
    bool repaid;
} Lender;

static void overwrite(void *owner) {
    Lender *lender = owner;
    OK(tn_full(lender->context, &lender->memory, TN_INTS(LENGTH), 3, TN_FLOAT32, device));
    OK(tn_synchronize(lender->context, device));
    tn_context_release(lender->context);
    lender->repaid = true;
}

static tn_tensor *borrow_ones(Lender *lender) {
    tn_stream *stream;
    tn_tensor *borrowed;
    *lender = (Lender){.memory = full_of(1, TN_INTS(LENGTH))};
    OK(tn_context_create(&lender->context));
    OK(tn_stream_create(&stream, device));
    OK(tn_context_set_stream(lender->context, stream));
    tn_stream_release(stream);
    OK(tn_wrap(&borrowed, tn_tensor_data(lender->memory), TN_INTS(LENGTH), TN_NO_INTS, TN_FLOAT32,
               device, overwrite, lender));
    return borrowed;
}

/* The first of the suite, so that cuBLAS starts up inside the capture. */
START_TEST(a_callers_graph_keeps_its_memory_to_itself) {
    const tn_stream *stream = use_new_stream();
    const tn_tensor *x = full_of(1, TN_INTS(SIDE, 16)), *y = full_of(2, TN_INTS(16, 128));
    tn_tensor *product = NULL, **total = slot(), **bystander = slot();
    begin_callers_capture(stream);
    OK(tn_matmul(context, &product, x, y));
    add_up(total, product);
    tn_tensor_release(product);
    FAILS(tn_synchronize(context, device), TN_ERROR_UNSUPPORTED, "being recorded");
    FAILS(tn_to_device(context, slot(), x, tn_cpu()), TN_ERROR_UNSUPPORTED, "being recorded");
    void *graph = end_callers_capture(stream);

    const tn_tensor *like_product = full_of(0, TN_INTS(SIDE, 128));
    ck_assert_int_eq(cuda.launch(graph, tn_stream_native(stream)), 0);
    add_up(bystander, like_product);
    OK(tn_synchronize(context, device));
    HOLDS(*total, 32.0 * SIDE * 128);
    HOLDS(*bystander, 0);
    ck_assert_int_eq(cuda.destroy_instance(graph), 0);
}
END_TEST

START_TEST(a_callers_graph_holds_its_inputs_until_it_is_destroyed) {
    static Lender lender; /* which a failure must not leave dangling */
    const tn_stream *stream = use_new_stream();
    tn_tensor *borrowed = borrow_ones(&lender), **total = slot();
    begin_callers_capture(stream);
    add_up(total, borrowed);
    tn_tensor_release(borrowed);
    void *graph = end_callers_capture(stream);
    OK(tn_memory_release_cache(device));
    ck_assert_int_eq(cuda.launch(graph, tn_stream_native(stream)), 0);
    OK(tn_synchronize(context, device));
    HOLDS(*total, LENGTH);
    ck_assert(!lender.repaid);

    /* CUDA reports the end of a graph from another thread, in its own time. */
    ck_assert_int_eq(cuda.destroy_instance(graph), 0);
    for (const time_t patience = time(NULL) + 60; !lender.repaid && time(NULL) < patience;) {
        sched_yield();
        OK(tn_memory_release_cache(device));
    }
    ck_assert(lender.repaid);
}
END_TEST

START_TEST(borrowed_memory_goes_back_only_after_the_work_on_it) {
    const bool is_written = _i & 1, on_own_stream = _i & 2;
    if (on_own_stream) use_new_stream();
    Lender lender;
    tn_tensor *borrowed = borrow_ones(&lender), **total = slot();
    const tn_tensor *zeros = full_of(0, TN_INTS(LENGTH));
    add_up(total, zeros); /* loading a kernel would wait for the GPU */
    OK(tn_copy(context, full_of(0, TN_INTS(LENGTH)), zeros));
    keep_gpu_busy();
    if (is_written)
        OK(tn_copy(context, borrowed, zeros));
    else
        add_up(total, borrowed);
    tn_tensor_release(borrowed);
    ck_assert(lender.repaid);
    if (is_written) add_up(total, lender.memory);
    OK(tn_synchronize(context, device));
    HOLDS(*total, is_written ? 3 * LENGTH : LENGTH);
}
END_TEST

static tn_graph *graph_of_sum(tn_tensor **total, const tn_tensor *x) {
    tn_graph *graph;
    OK(tn_graph_begin(context, device));
    add_up(total, x);
    OK(tn_graph_end(context, &graph));
    return graph;
}

START_TEST(releasing_a_graph_waits_for_its_launches) {
    use_new_stream();
    Lender lender;
    tn_tensor *borrowed = borrow_ones(&lender), *total = full_of(0, TN_NO_INTS);
    tn_graph *graph = graph_of_sum(&total, borrowed);
    tn_tensor_release(borrowed);
    keep_gpu_busy();
    OK(tn_graph_launch(context, graph));
    tn_graph_release(graph);
    ck_assert(lender.repaid);
    OK(tn_synchronize(context, device));
    HOLDS(total, LENGTH);
}
END_TEST

START_TEST(giving_memory_back_leaves_a_capture_intact) {
    const bool is_callers = _i;
    const tn_stream *stream = use_new_stream();
    Lender lender;
    tn_tensor *borrowed = borrow_ones(&lender), *x = full_of(2, TN_INTS(LENGTH)), **total = slot();
    tn_graph *old = graph_of_sum(slot(), x), *graph = NULL;
    OK(tn_graph_launch(context, old));
    add_up(slot(), borrowed);

    if (is_callers)
        begin_callers_capture(stream);
    else
        OK(tn_graph_begin(context, device));
    add_up(slot(), x);
    tn_graph_release(old);
    tn_tensor_release(borrowed);
    OK(tn_memory_release_cache(device));
    add_up(total, x);
    void *callers_graph = is_callers ? end_callers_capture(stream) : NULL;
    if (is_callers) {
        ck_assert_int_eq(cuda.launch(callers_graph, tn_stream_native(stream)), 0);
        ck_assert_int_eq(cuda.destroy_instance(callers_graph), 0);
    } else {
        OK(tn_graph_end(context, &graph));
        OK(tn_graph_launch(context, graph));
        tn_graph_release(graph);
    }
    OK(tn_synchronize(context, device));
    HOLDS(*total, 2 * LENGTH);
}
END_TEST

void add_streams_tests(TCase *tests) {
    tcase_add_test(tests, a_callers_graph_keeps_its_memory_to_itself);
    tcase_add_test(tests, a_callers_graph_holds_its_inputs_until_it_is_destroyed);
    tcase_add_loop_test(tests, borrowed_memory_goes_back_only_after_the_work_on_it, 0, 4);
    tcase_add_test(tests, releasing_a_graph_waits_for_its_launches);
    tcase_add_loop_test(tests, giving_memory_back_leaves_a_capture_intact, 0, 2);
}
