/* Times plain C on one core of this machine. */
#pragma once

#include "tools/support.h"

/* The arrays fit in the L1 cache, so that the loops are compute-bound. */
enum { HOST_LOOP_LENGTH = 1024 };

/* `loop` handles HOST_LOOP_LENGTH elements of the arrays at `data`. */
double nanoseconds_per_element(void (*loop)(void *data), void *data);
