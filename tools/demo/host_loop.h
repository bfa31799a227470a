/* Times plain C on one core of this machine. */
#pragma once

#include "tools/support.h"

/* So few that they stay in the first cache, and arithmetic sets the pace. */
enum { HOST_LOOP_LENGTH = 1024 };

/* `loop` handles HOST_LOOP_LENGTH elements of the arrays at `data`. */
double nanoseconds_per_element(void (*loop)(void *data), void *data);
