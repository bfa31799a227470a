#include "tools/bench/ceilings.h"

#include "backends/cpu/simd/peak.h"
#include "tools/bench/stopwatch.h"
#include "tools/bench/workload.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef enum Kind { COPY, REGISTERS, CUBLAS } Kind;

typedef struct KnownRate {
    struct KnownRate *next;
    Kind kind;
    tn_device device;
    int threads, variant;
    double rate;
} KnownRate;

void forget_ceilings(Ceilings *ceilings) {
    for (KnownRate *next; ceilings->known; ceilings->known = next) {
        next = ceilings->known->next;
        free(ceilings->known);
    }
}

/* It holds 0 until the rate has been measured. */
static double *place_of_rate(Ceilings *ceilings, Kind kind, tn_device device, int threads,
                             int variant) {
    for (KnownRate *known = ceilings->known; known; known = known->next)
        if (known->kind == kind && known->device.type == device.type &&
            known->device.index == device.index && known->threads == threads &&
            known->variant == variant)
            return &known->rate;
    KnownRate *added = allocate(1, sizeof *added);
    *added = (KnownRate){ceilings->known, kind, device, threads, variant, 0};
    ceilings->known = added;
    return &added->rate;
}

/* On a GPU a flush hides the launch, as it does for the rows. */
static double median_seconds(const Ceilings *ceilings, tn_device device, Task *task,
                             const void *job) {
    const Sampling sampling = {device, device.type == TN_DEVICE_CUDA, ceilings->seconds};
    return time_task(sampling, task, job).median;
}

typedef struct Copy {
    tn_context *context;
    tn_tensor *to, *from;
} Copy;

static void run_copy(const void *job) {
    const Copy *copy = job;
    check(tn_copy(copy->context, copy->to, copy->from));
}

double copy_rate(Ceilings *ceilings, tn_device device, int threads) {
    double *rate = place_of_rate(ceilings, COPY, device, threads, 0);
    if (*rate > 0) return *rate;
    /* A GPU needs longer to reach its rate. */
    const int64_t count = (device.type == TN_DEVICE_CUDA ? 4 : 1) * floats_beyond_caches(device);
    Copy copy = {.from =
                     random_tensor(TN_INTS(count), TN_FLOAT32, device, (Draw){.fill = POSITIVE})};
    check(tn_empty(NULL, &copy.to, TN_INTS(count), TN_FLOAT32, device));
    Label setting = {""};
    label_append(&setting, "%d", threads);
    check(tn_context_create(&copy.context));
    check(tn_context_set(copy.context, "threads", setting.chars));
    *rate = 2.0 * sizeof(float) * (double)count / median_seconds(ceilings, device, run_copy, &copy);
    tn_context_release(copy.context);
    tn_tensor_release(copy.to);
    tn_tensor_release(copy.from);
    return *rate;
}

double cublas_rate(Ceilings *ceilings, tn_device device, tn_dtype format) {
    enum { SIDE = 8192 };
    double *rate = place_of_rate(ceilings, CUBLAS, device, 0, (int)format);
    if (*rate > 0) return *rate;
    const tn_dtype dtype = format == TN_TF32 ? TN_FLOAT32 : format;
    PreparedCall product;
    check(tn_context_create(&product.context));
    check(tn_context_set(product.context, "matmul_tf32", format == TN_TF32 ? "true" : "false"));
    const bool is_float8 = is_floating(dtype) && tn_dtype_describe(dtype)->size == 1;
    check(tn_call_create(&product.call, is_float8            ? "_scaled_mm"
                                        : is_floating(dtype) ? "matmul"
                                                             : "_int_mm"));
    for (int i = 0; i < 2; i++)
        give_tensor(product.call, tn_op_param(tn_call_op(product.call), i)->name,
                    random_tensor(TN_INTS(SIDE, SIDE), is_float8 ? TN_FLOAT8_E4M3FN : dtype, device,
                                  (Draw){NORMAL, .seed = i}));
    for (int i = 2; is_float8 && i < 4; i++)
        give_tensor(product.call, tn_op_param(tn_call_op(product.call), i)->name,
                    random_tensor(TN_INTS(1), TN_FLOAT32, device, (Draw){.fill = POSITIVE}));
    *rate = 2.0 * SIDE * SIDE * SIDE / median_seconds(ceilings, device, run_prepared, &product);
    release_prepared(&product);
    return *rate;
}

typedef struct Spin {
    PeakLoop loop;
    int threads, rounds;
} Spin;

static void run_spin(const void *job) {
    const Spin *spin = job;
    int rounds = spin->rounds;
    pthread_t *threads = allocate(spin->threads, sizeof *threads);
    for (int i = 1; i < spin->threads; i++)
        if (pthread_create(&threads[i], NULL, spin->loop.run, &rounds) != 0)
            die("cannot start %d threads", spin->threads);
    spin->loop.run(&rounds);
    for (int i = 1; i < spin->threads; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

/* A vector instruction takes as long on floats as on doubles, so one loop serves both. */
double register_rate(Ceilings *ceilings, int threads, const char *isa, tn_dtype accumulator) {
    /* Where there is time, enough that starting the threads does not count. */
    const int rounds = (int)fmin(2e5 + 4e7 * ceilings->seconds, 1e7);
    const Spin spin = {peak_loop(isa), threads, rounds};
    double *vectors = place_of_rate(ceilings, REGISTERS, tn_cpu(), threads, spin.loop.vector_bytes);
    if (*vectors == 0)
        *vectors = (double)PEAK_CHAINS * rounds * threads /
                   median_seconds(ceilings, tn_cpu(), run_spin, &spin);
    const bool is_narrow = accumulator == TN_FLOAT32 || accumulator == TN_FLOAT16;
    return 2.0 * spin.loop.vector_bytes /
           tn_dtype_describe(is_narrow ? TN_FLOAT32 : TN_FLOAT64)->size * *vectors;
}
