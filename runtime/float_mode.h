/* Our arithmetic and our reading of numbers need round-to-nearest, subnormals, the x87's full
 * precision and no traps, whatever the caller has set. */
#pragma once

#include "runtime/base.h"

TN_BEGIN_DECLS

/* Returns the caller's modes and exception flags, for float_mode_leave to put back. */
unsigned float_mode_enter(void);
void float_mode_leave(unsigned saved);

TN_END_DECLS
