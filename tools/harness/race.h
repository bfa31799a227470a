/* Contenders take turns, so that a slow spell of the machine meets them all. */
#pragma once

#include "tools/harness/row.h"
#include "tools/harness/stopwatch.h"

typedef struct Contender {
    Row *row;
    Hardware hardware;
    Task task;
    /* NULL, except where the task's job takes its turns itself, as in another process. */
    bool (*take_own_turn)(Harness *harness, Samples *samples, const void *job);
} Contender;

/* How one of a race's turns is sampled. */
Sampling turn_on(const Harness *harness, Hardware hardware);

/* Fills in each row's hardware, cache, times and gauges. */
bool race(Harness *harness, const Contender *contenders, int count);
