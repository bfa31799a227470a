#pragma once

#include "tools/support.h"

typedef struct Stopwatch {
    tn_timer *timer;
    tn_tensor *flush_from, *flush_to; /* on a GPU, copied before each sample */
} Stopwatch;

Stopwatch stopwatch_create(tn_device device);
void stopwatch_release(Stopwatch *stopwatch);

/* The median time of `work`, after warming up. */
double median_seconds(const Stopwatch *stopwatch, void (*work)(const void *job), const void *job);
