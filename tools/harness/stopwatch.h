/* Timing work on a device's own clock. */
#pragma once

#include "tools/harness/harness.h"

typedef struct Task {
    bool (*run)(Harness *harness, const void *job);
    const void *job;
} Task;

typedef struct Sampling {
    tn_device device; /* a GPU, or the CPU */
    bool cold;        /* whether the caches are emptied before each sample */
    double seconds;   /* how long to go on */
} Sampling;

/* The times of single calls. The owner frees `seconds`. */
typedef struct Samples {
    double *seconds;
    int count, capacity;
} Samples;

bool add_sample(Harness *harness, Samples *samples, double seconds);
/* The time that this share of the samples stay under. It sorts them. */
double quantile(Samples samples, double share);

/* Adds one sample or more, and then waits for the task's threads to fall asleep.
 * `cpu_seconds` is the processor time of a call, over all threads; or NaN, as on a GPU. */
bool take_turn(Harness *harness, Samples *samples, double *cpu_seconds, Sampling sampling,
               Task task);
/* Thread pools spin for a while after their work, on cores that the next turn needs. */
void wait_until_idle(void);
/* For a task that has no rival to take turns with. */
bool time_alone(Harness *harness, double *median, Sampling sampling, Task task);
/* One sample, with no warm-up and no flush. */
bool time_once(Harness *harness, double *seconds, double *cpu_seconds, tn_device device, Task task);

/* How many floats must be copied to leave nothing else in the device's caches. */
int64_t floats_beyond_caches(const tn_device_info *device);
/* Copies that many, or on a CPU `most_floats` if that is fewer. */
bool copy_uncached(Harness *harness, Hardware hardware, int64_t most_floats);

void release_stopwatches(Harness *harness);
