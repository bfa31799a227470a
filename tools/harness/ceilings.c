#include "tools/harness/ceilings.h"

#include "tools/harness/plain_work.h"
#include "tools/harness/random_tensor.h"
#include "tools/harness/stopwatch.h"

#include <math.h>
#include <stdlib.h>

typedef enum Kind { COPY, REGISTERS, CUBLAS } Kind;

typedef struct KnownRate {
    struct KnownRate *next;
    Kind kind;
    Hardware hardware;
    int variant;
    double rate;
} KnownRate;

void forget_ceilings(Harness *harness) {
    for (KnownRate *known; (known = harness->ceilings); free(known))
        harness->ceilings = known->next;
}

static bool recall(const Harness *harness, KnownRate *wanted) {
    for (const KnownRate *known = harness->ceilings; known; known = known->next)
        if (known->kind == wanted->kind && known->variant == wanted->variant &&
            same_device(known->hardware.device, wanted->hardware.device) &&
            known->hardware.threads == wanted->hardware.threads) {
            wanted->rate = known->rate;
            return true;
        }
    return false;
}

/* `amount` is the work of one run of the task. On a GPU a flush hides the launch, as it does for
 * the rows. */
static bool measure_rate(Harness *harness, KnownRate *ceiling, double amount, Task task) {
    const Sampling sampling = {ceiling->hardware.device, is_gpu(ceiling->hardware),
                               harness->seconds};
    double seconds;
    if (!time_alone(harness, &seconds, sampling, task)) return false;
    KnownRate *added = malloc(sizeof *added);
    if (!added) return give_up(harness, "out of memory");
    ceiling->rate = amount / seconds;
    ceiling->next = harness->ceilings;
    *added = *ceiling;
    harness->ceilings = added;
    return true;
}

typedef struct Copy {
    tn_context *context;
    tn_tensor *to, *from;
} Copy;

static bool run_copy(Harness *harness, const void *job) {
    const Copy *copy = job;
    return went_well(harness, tn_copy(copy->context, copy->to, copy->from));
}

static bool measure_copy(Harness *harness, KnownRate *ceiling) {
    const tn_device device = ceiling->hardware.device;
    const tn_device_info *info;
    if (!went_well(harness, tn_device_describe(&info, device))) return false;
    /* A GPU needs longer to reach its rate. */
    const int64_t count = (is_gpu(ceiling->hardware) ? 4 : 1) * floats_beyond_caches(info);
    Label threads = {""};
    label_append(&threads, "%d", ceiling->hardware.threads);
    Copy copy = {0};
    tn_status status =
        random_tensor(&copy.from, TN_INTS(count), TN_FLOAT32, device, (Draw){.fill = POSITIVE});
    if (status == TN_OK) status = tn_full(NULL, &copy.to, TN_INTS(count), 0, TN_FLOAT32, device);
    if (status == TN_OK) status = tn_context_create(&copy.context);
    if (status == TN_OK) status = tn_context_set(copy.context, "threads", threads.chars);
    const bool fine = went_well(harness, status) &&
                      measure_rate(harness, ceiling, 2.0 * sizeof(float) * (double)count,
                                   (Task){run_copy, &copy});
    tn_context_release(copy.context);
    tn_tensor_release(copy.to);
    tn_tensor_release(copy.from);
    return fine;
}

bool copy_rate(Harness *harness, double *rate, Hardware hardware) {
    KnownRate ceiling = {.kind = COPY, hardware};
    const bool fine = recall(harness, &ceiling) || measure_copy(harness, &ceiling);
    *rate = ceiling.rate;
    return fine;
}

typedef struct Matmul {
    tn_context *context;
    tn_call *call;
} Matmul;

static bool run_matmul(Harness *harness, const void *job) {
    const Matmul *matmul = job;
    tn_tensor *result = NULL;
    const tn_status status = tn_call_run(matmul->context, &result, matmul->call);
    tn_tensor_release(result);
    return went_well(harness, status);
}

static tn_status give_operand(tn_call *call, int index, tn_ints shape, tn_dtype dtype,
                              tn_device device, Fill fill) {
    tn_tensor *tensor;
    tn_status status = random_tensor(&tensor, shape, dtype, device, (Draw){fill, .seed = index});
    if (status == TN_OK)
        status = tn_call_set_tensor(call, tn_op_param(tn_call_op(call), index)->name, tensor);
    tn_tensor_release(tensor);
    return status;
}

static bool measure_cublas(Harness *harness, KnownRate *ceiling, tn_dtype format) {
    enum { SIDE = 8192 };
    const tn_device device = ceiling->hardware.device;
    const tn_dtype dtype = format == TN_TF32 ? TN_FLOAT32 : format;
    const bool is_float8 = is_floating(dtype) && tn_dtype_describe(dtype)->size == 1;
    const char *op = is_float8 ? "_scaled_mm" : is_floating(dtype) ? "matmul" : "_int_mm";
    Matmul matmul = {0};
    tn_status status = tn_context_create(&matmul.context);
    if (status == TN_OK)
        status =
            tn_context_set(matmul.context, "matmul_tf32", format == TN_TF32 ? "true" : "false");
    if (status == TN_OK) status = tn_call_create(&matmul.call, op);
    for (int i = 0; status == TN_OK && i < 2; i++)
        status = give_operand(matmul.call, i, TN_INTS(SIDE, SIDE),
                              is_float8 ? TN_FLOAT8_E4M3FN : dtype, device, NORMAL);
    for (int i = 2; status == TN_OK && is_float8 && i < 4; i++)
        status = give_operand(matmul.call, i, TN_INTS(1), TN_FLOAT32, device, POSITIVE);
    const bool fine =
        went_well(harness, status) &&
        measure_rate(harness, ceiling, 2.0 * SIDE * SIDE * SIDE, (Task){run_matmul, &matmul});
    tn_call_release(matmul.call);
    tn_context_release(matmul.context);
    return fine;
}

static void note_target(const tn_trace_event *event, void *isa) {
    *(const char **)isa = event->target;
}

/* The library names its choice in the trace of any kernel. */
static tn_status find_best_isa(const char **isa) {
    tn_context *context = NULL;
    tn_tensor *x = NULL;
    tn_status status = tn_full(NULL, &x, TN_INTS(1), 0, TN_FLOAT32, tn_cpu());
    if (status == TN_OK) status = tn_context_create(&context);
    if (status == TN_OK) status = tn_context_set_tracer(context, note_target, (void *)isa);
    if (status == TN_OK) status = tn_neg(context, &x, x);
    tn_context_release(context);
    tn_tensor_release(x);
    return status;
}

typedef struct Spin {
    PeakLoop loop;
    int threads, rounds;
} Spin;

static bool run_spin(Harness *harness, const void *job) {
    const Spin *spin = job;
    return plain_arithmetic(harness, spin->threads, spin->loop, spin->rounds);
}

/* A vector instruction takes as long on floats as on doubles, so one loop serves both. */
static bool register_rate(Harness *harness, double *rate, Hardware hardware,
                          Arithmetic arithmetic) {
    if (!arithmetic.isa && !went_well(harness, find_best_isa(&arithmetic.isa))) return false;
    /* Where there is time, enough that starting the threads does not count. */
    const int rounds = (int)fmin(2e5 + 4e7 * harness->seconds, 1e7);
    const Spin spin = {peak_loop(arithmetic.isa), hardware.threads, rounds};
    KnownRate vectors = {.kind = REGISTERS, hardware, spin.loop.vector_bytes};
    if (!recall(harness, &vectors) &&
        !measure_rate(harness, &vectors, (double)PEAK_CHAINS * rounds * hardware.threads,
                      (Task){run_spin, &spin}))
        return false;
    const bool is_narrow =
        arithmetic.accumulator == TN_FLOAT32 || arithmetic.accumulator == TN_FLOAT16;
    *rate = 2.0 * spin.loop.vector_bytes /
            tn_dtype_describe(is_narrow ? TN_FLOAT32 : TN_FLOAT64)->size * vectors.rate;
    return true;
}

bool peak_rate(Harness *harness, double *rate, Hardware hardware, Arithmetic arithmetic) {
    if (!is_gpu(hardware)) return register_rate(harness, rate, hardware, arithmetic);
    KnownRate ceiling = {.kind = CUBLAS, hardware, (int)arithmetic.format};
    const bool fine =
        recall(harness, &ceiling) || measure_cublas(harness, &ceiling, arithmetic.format);
    *rate = ceiling.rate;
    return fine;
}
