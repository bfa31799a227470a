/* Stopping a call early. Once a call is interrupted, parallel_for skips its tasks and long loops
 * end, so kernels return soon and leave garbage in their results. The dispatcher then fails the
 * call. */
#pragma once

#include "runtime/base.h"

#include <pthread.h>
#include <stdatomic.h>
#include <tenon/context.h>

/* One call's state, which all the threads that work on it share. */
typedef struct Interrupt {
    tn_interrupt_check *check;
    void *user;
    pthread_t caller;   /* the only thread that runs the check */
    int64_t next_check; /* in milliseconds; 0 until the first poll */
    atomic_bool raised;
} Interrupt;

/* Returns the state of the call that this thread is working on, or NULL. */
Interrupt *current_interrupt(void);
void set_current_interrupt(Interrupt *interrupt);

/* Returns whether the call should stop. This runs the check if it is due, and otherwise costs a few
 * nanoseconds. */
bool poll_interrupt(void);

/* The condition `i < end`, for a loop that may take seconds and can be left unfinished. */
static inline bool keep_going(int64_t i, int64_t end) {
    enum { TURNS_PER_POLL = 1024 };
    return i < end && ((i + 1) % TURNS_PER_POLL != 0 || !poll_interrupt());
}

/* Returns TN_ERROR_INTERRUPTED if a poll has said to stop. */
tn_status interrupt_status(void);
