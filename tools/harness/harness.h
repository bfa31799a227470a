/* The benchmark harness: timing, statistics and tables, for `tenon bench` and Python alike.
 *
 * It neither prints nor exits. A function that returns false has left a message in the harness. */
#pragma once

#include "tools/label.h"

typedef struct Harness {
    double seconds; /* to sample each contender and each ceiling for */
    bool cold;      /* whether the caches are emptied before each sample */
    int rounds;     /* of turns; with 0 the harness chooses */
    Label error;
    /* These are made when first needed, and last for the run. */
    struct Stopwatch *stopwatches;
    struct KnownRate *ceilings;
} Harness;

void release_harness(Harness *harness);

/* What does the work: a GPU, or so many of the CPU's threads. */
typedef struct Hardware {
    tn_device device;
    int threads; /* 0 on a GPU */
} Hardware;

/* Simulated GPUs and `exact` run on the CPU. There, 0 threads stands for all. */
bool find_hardware(Harness *harness, Hardware *hardware, tn_device device, int threads);

static inline bool is_gpu(Hardware hardware) {
    return hardware.device.type == TN_DEVICE_CUDA;
}

static inline bool same_device(tn_device a, tn_device b) {
    return a.type == b.type && a.index == b.index;
}

/* These two set the harness's message and return false, the first only if `status` is an error. */
bool went_well(Harness *harness, tn_status status);
bool give_up(Harness *harness, const char *reason);
