#include "runtime/interrupt.h"

#include "runtime/system.h"

/* A check may be slow: Python's waits for the GIL. */
enum { MILLISECONDS_PER_CHECK = 100 };

static _Thread_local Interrupt *current;

Interrupt *current_interrupt(void) {
    return current;
}

void set_current_interrupt(Interrupt *interrupt) {
    current = interrupt;
}

bool poll_interrupt(void) {
    Interrupt *interrupt = current;
    if (!interrupt) return false;
    if (interrupt->raised || !pthread_equal(interrupt->caller, pthread_self()))
        return interrupt->raised;
    const int64_t now = system_coarse_milliseconds();
    if (now < interrupt->next_check) return false;
    if (interrupt->next_check != 0) {
        current = NULL; /* the check may make calls of its own */
        interrupt->raised = interrupt->check(interrupt->user);
        current = interrupt;
    }
    interrupt->next_check = now + MILLISECONDS_PER_CHECK;
    return interrupt->raised;
}

tn_status interrupt_status(void) {
    return current && current->raised ? FAIL(TN_ERROR_INTERRUPTED, "interrupted") : TN_OK;
}
