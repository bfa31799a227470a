/* For a definition that works a piece at a time, so as not to hold all its temporaries at once. */
#pragma once

#include "dispatch/op.h"

/* Runs `part` with temporaries of its own, and releases them. It must not ask for a result. */
tn_status call_part(const Call *call, Definition *part, const void *arguments);
