/* Sharing a kernel's work among threads that can make Reals. */
#pragma once

#include "dispatch/kernel.h"
#include "runtime/interrupt.h"
#include "runtime/parallel.h"

typedef struct Work {
    const char *kernel; /* its name, for the trace */
    int64_t items;
    int64_t elements_per_item; /* roughly, to size the tasks */
    Task *do_item;             /* starts with an empty stack of Reals; long loops use keep_going */
    const void *job;
} Work;

/* It can fail only before the first item. No more threads take part than there are items. */
tn_status run_work(Launch *launch, Work work);
