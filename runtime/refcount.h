#pragma once

#include <stdatomic.h>
#include <stdbool.h>

typedef atomic_long RefCount;

static inline void ref_acquire(RefCount *count) {
    atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
}

/* Returns true if that was the last reference. A sole owner cannot race with anyone, and so skips
 * the atomic decrement. */
static inline bool ref_drop(RefCount *count) {
    return atomic_load_explicit(count, memory_order_acquire) == 1 ||
           atomic_fetch_sub_explicit(count, 1, memory_order_acq_rel) == 1;
}
