#include "tools/bench/stopwatch.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

enum { FEWEST_SAMPLES = 5, MOST_SAMPLES = 100000, MOST_CALLS = 1 << 16 };
static const double WARM_UP_SHARE = 0.2, SHORTEST_WARM_SAMPLE = 1e-4, CLOCK_TICK = 1e-9;

typedef struct Stopwatch {
    tn_timer *timer;
    tn_tensor *flush_from, *flush_to; /* copied before each sample, unless NULL */
} Stopwatch;

int64_t floats_beyond_caches(tn_device device) {
    const tn_device_info *info;
    check(tn_device_describe(&info, device));
    const double bytes = (device.type == TN_DEVICE_CUDA ? 4 : 2) * (double)info->cache_bytes;
    return (int64_t)(fmin(fmax(bytes, 64 << 20), (double)info->memory_bytes / 16) / sizeof(float));
}

static Stopwatch stopwatch_create(Sampling sampling) {
    Stopwatch stopwatch = {0};
    check(tn_timer_create(&stopwatch.timer, sampling.device));
    if (!sampling.cold) return stopwatch;
    const tn_ints shape = TN_INTS(floats_beyond_caches(sampling.device));
    check(tn_full(NULL, &stopwatch.flush_from, shape, 1, TN_FLOAT32, sampling.device));
    check(tn_empty(NULL, &stopwatch.flush_to, shape, TN_FLOAT32, sampling.device));
    return stopwatch;
}

static void stopwatch_release(Stopwatch *stopwatch) {
    tn_timer_release(stopwatch->timer);
    tn_tensor_release(stopwatch->flush_from);
    tn_tensor_release(stopwatch->flush_to);
}

static double wall_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + CLOCK_TICK * (double)now.tv_nsec;
}

/* The flush also keeps a GPU busy while the host queues the work, so the launch is not timed. */
static double take_sample(const Stopwatch *stopwatch, int calls, Task *task, const void *job) {
    double seconds;
    if (stopwatch->flush_to) check(tn_copy(NULL, stopwatch->flush_to, stopwatch->flush_from));
    check(tn_timer_start(NULL, stopwatch->timer));
    for (int i = 0; i < calls; i++)
        task(job);
    check(tn_timer_stop(NULL, &seconds, stopwatch->timer));
    return fmax(seconds, CLOCK_TICK) / calls;
}

static int ascending(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

Timing time_task(Sampling sampling, Task *task, const void *job) {
    Stopwatch stopwatch = stopwatch_create(sampling);
    int calls = 1;
    double end = wall_clock() + WARM_UP_SHARE * sampling.seconds;
    for (bool is_brief = true; is_brief || wall_clock() < end;) {
        const double seconds = calls * take_sample(&stopwatch, calls, task, job);
        is_brief = !sampling.cold && seconds < SHORTEST_WARM_SAMPLE && calls < MOST_CALLS;
        if (is_brief) calls *= 2;
    }
    double *samples = allocate(MOST_SAMPLES, sizeof *samples);
    int count = 0;
    end = wall_clock() + sampling.seconds;
    while (count < FEWEST_SAMPLES || (count < MOST_SAMPLES && wall_clock() < end))
        samples[count++] = take_sample(&stopwatch, calls, task, job);
    qsort(samples, (size_t)count, sizeof *samples, ascending);
    const double median = (samples[(count - 1) / 2] + samples[count / 2]) / 2;
    const Timing timing = {median, (samples[count - 1 - count / 4] - samples[count / 4]) / median,
                           count};
    free(samples);
    stopwatch_release(&stopwatch);
    return timing;
}
