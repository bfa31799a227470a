#include "tools/harness/stopwatch.h"

#include "tools/harness/plain_work.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

enum { FEWEST_ALONE = 5, MOST_SAMPLES_IN_TURN = 20000, MOST_CALLS = 1 << 16, MOST_NAPS = 50 };
static const double SHORTEST_WARM_SAMPLE = 1e-4, CLOCK_TICK = 1e-9;
/* A warm turn's first call wakes threads and fills caches, which does not show in one this long. */
static const double NEEDS_NO_WARM_UP = 0.05;
/* One outlasts the spinning of Tenon's threads, and the other a tick of the scheduler, which is
 * when the time of a thread that still runs is booked. */
static const double SHORT_NAP = 5e-4, LONG_NAP = 5e-3;

typedef struct Stopwatch {
    struct Stopwatch *next;
    tn_device device;
    const tn_device_info *info;
    tn_timer *timer;
    tn_tensor *flush_from, *flush_to; /* NULL until the first copy */
    int64_t copied_until;
} Stopwatch;

static Stopwatch *stopwatch_of(Harness *harness, tn_device device) {
    for (Stopwatch *known = harness->stopwatches; known; known = known->next)
        if (same_device(known->device, device)) return known;
    Stopwatch made = {harness->stopwatches, .device = device};
    if (!went_well(harness, tn_device_describe(&made.info, device)) ||
        !went_well(harness, tn_timer_create(&made.timer, device)))
        return NULL;
    Stopwatch *added = malloc(sizeof *added);
    if (!added) {
        tn_timer_release(made.timer);
        give_up(harness, "out of memory");
        return NULL;
    }
    *added = made;
    return harness->stopwatches = added;
}

void release_stopwatches(Harness *harness) {
    for (Stopwatch *stopwatch; (stopwatch = harness->stopwatches); free(stopwatch)) {
        harness->stopwatches = stopwatch->next;
        tn_timer_release(stopwatch->timer);
        tn_tensor_release(stopwatch->flush_from);
        tn_tensor_release(stopwatch->flush_to);
    }
}

int64_t floats_beyond_caches(const tn_device_info *device) {
    const double bytes = (device->compute_capability ? 4 : 2) * (double)device->cache_bytes;
    return (int64_t)(fmin(fmax(bytes, 64 << 20), (double)device->memory_bytes / 16) /
                     sizeof(float));
}

/* Each copy goes on from where the last one ended, so it finds none of its memory in a cache. */
bool copy_uncached(Harness *harness, Hardware hardware, int64_t most_floats) {
    Stopwatch *own = stopwatch_of(harness, hardware.device);
    if (!own) return false;
    const int64_t all = floats_beyond_caches(own->info);
    tn_tensor **const buffers[] = {&own->flush_from, &own->flush_to};
    for (int i = 0; i < COUNT_OF(buffers); i++)
        if (!*buffers[i] && !went_well(harness, tn_full(NULL, buffers[i], TN_INTS(all), 1,
                                                        TN_FLOAT32, own->device)))
            return false;
    if (is_gpu(hardware)) return went_well(harness, tn_copy(NULL, own->flush_to, own->flush_from));
    const int64_t count = most_floats < all ? most_floats : all;
    const int64_t start = own->copied_until + count <= all ? own->copied_until : 0;
    own->copied_until = start + count;
    return plain_copy(harness, hardware.threads, (float *)tn_tensor_data(own->flush_to) + start,
                      (const float *)tn_tensor_data(own->flush_from) + start,
                      (size_t)count * sizeof(float));
}

bool add_sample(Harness *harness, Samples *samples, double seconds) {
    if (samples->count == samples->capacity) {
        const int capacity = 2 * samples->capacity + 64;
        double *grown = realloc(samples->seconds, (size_t)capacity * sizeof *grown);
        if (!grown) return give_up(harness, "out of memory");
        *samples = (Samples){grown, samples->count, capacity};
    }
    samples->seconds[samples->count++] = seconds;
    return true;
}

static int ascending(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double quantile(Samples samples, double share) {
    if (samples.count == 0) return (double)NAN;
    qsort(samples.seconds, (size_t)samples.count, sizeof *samples.seconds, ascending);
    const double place = share * (samples.count - 1);
    const double below = samples.seconds[(int)place], above = samples.seconds[(int)ceil(place)];
    return below + (place - floor(place)) * (above - below);
}

static double read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + CLOCK_TICK * (double)now.tv_nsec;
}

static bool time_calls(Harness *harness, double *seconds, tn_device device, Task task, int calls) {
    const Stopwatch *stopwatch = stopwatch_of(harness, device);
    if (!stopwatch || !went_well(harness, tn_timer_start(NULL, stopwatch->timer))) return false;
    for (int i = 0; i < calls; i++)
        if (!task.run(harness, task.job)) return false;
    if (!went_well(harness, tn_timer_stop(NULL, seconds, stopwatch->timer))) return false;
    *seconds = fmax(*seconds, CLOCK_TICK);
    return true;
}

bool time_once(Harness *harness, double *seconds, double *cpu_seconds, tn_device device,
               Task task) {
    const double used = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    const bool fine = time_calls(harness, seconds, device, task, 1);
    *cpu_seconds = read_clock(CLOCK_PROCESS_CPUTIME_ID) - used;
    return fine;
}

static void nap(double seconds) {
    nanosleep(&(struct timespec){.tv_nsec = (long)(seconds / CLOCK_TICK)}, NULL);
}

/* The calls that a turn made, and the processor time of its flushes, which is not theirs. */
typedef struct Tally {
    double calls, flush_seconds;
} Tally;

/* The flush also keeps a GPU busy while the host queues the work, so the launch is not timed. On a
 * CPU, the last call's threads first get to fall asleep, which books the time that they used. */
static bool flush(Harness *harness, Tally *tally, tn_device device) {
    Hardware whole;
    if (!find_hardware(harness, &whole, device, 0)) return false;
    if (!is_gpu(whole) && tally->calls > 0) nap(SHORT_NAP);
    const double used = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    const bool fine = copy_uncached(harness, whole, INT64_MAX);
    tally->flush_seconds += read_clock(CLOCK_PROCESS_CPUTIME_ID) - used;
    return fine;
}

static bool take_samples(Harness *harness, Samples *samples, Tally *tally, Sampling sampling,
                         Task task, int fewest) {
    const double end = read_clock(CLOCK_MONOTONIC) + sampling.seconds;
    for (int calls = 1, taken = 0; taken < MOST_SAMPLES_IN_TURN;) {
        const bool is_warm_up = !sampling.cold && tally->calls == 0;
        double seconds;
        if (sampling.cold && !flush(harness, tally, sampling.device)) return false;
        if (!time_calls(harness, &seconds, sampling.device, task, calls)) return false;
        tally->calls += calls;
        if (!sampling.cold && seconds < SHORTEST_WARM_SAMPLE && calls < MOST_CALLS) {
            calls *= 2;
        } else if (!is_warm_up || seconds >= NEEDS_NO_WARM_UP) {
            if (!add_sample(harness, samples, seconds / calls)) return false;
            if (++taken >= fewest && read_clock(CLOCK_MONOTONIC) >= end) break;
        }
    }
    return true;
}

void wait_until_idle(void) {
    for (int i = 0; i < MOST_NAPS; i++) {
        const double used = read_clock(CLOCK_PROCESS_CPUTIME_ID);
        nap(LONG_NAP);
        if (read_clock(CLOCK_PROCESS_CPUTIME_ID) - used < LONG_NAP / 5) return;
    }
}

bool take_turn(Harness *harness, Samples *samples, double *cpu_seconds, Sampling sampling,
               Task task) {
    const double used = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    Tally tally = {0};
    *cpu_seconds = (double)NAN;
    if (!take_samples(harness, samples, &tally, sampling, task, 1)) return false;
    if (sampling.seconds == 0 || sampling.device.type == TN_DEVICE_CUDA) return true;
    wait_until_idle();
    const double spent = read_clock(CLOCK_PROCESS_CPUTIME_ID) - used - tally.flush_seconds;
    *cpu_seconds = fmax(spent / tally.calls, CLOCK_TICK);
    return true;
}

bool time_alone(Harness *harness, double *median, Sampling sampling, Task task) {
    Samples samples = {0};
    const bool fine = take_samples(harness, &samples, &(Tally){0}, sampling, task, FEWEST_ALONE);
    *median = quantile(samples, 0.5);
    free(samples.seconds);
    return fine;
}
