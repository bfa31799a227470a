/* Allocation fault injection. Makes the library's allocations fail: on the host, in Jansson, and on
 * a GPU. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Lets `successes` allocations through and fails the next; if `lasting`, all later ones too. */
void begin_allocation_faults(int successes, bool lasting);
/* Returns whether any allocation was refused. */
bool end_allocation_faults(void);

/* How many allocations have not been freed, once the caches are emptied. */
int64_t allocations_held(void);
void empty_caches(void);
