/* Timing work on a device's own clock. */
#pragma once

#include "tools/support.h"

typedef struct Sampling {
    tn_device device; /* a GPU, or the CPU */
    bool cold;        /* whether the caches are emptied before each sample */
    double seconds;   /* how long to go on */
} Sampling;

typedef struct Timing {
    double median;
    double spread; /* between the quartiles, over the median */
    int samples;
} Timing;

typedef void Task(const void *job);

/* After warming up. */
Timing time_task(Sampling sampling, Task *task, const void *job);

/* How many floats must be copied to leave nothing else in the device's caches. */
int64_t floats_beyond_caches(tn_device device);
