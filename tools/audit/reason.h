/* Guesses why a float became a double. */
#pragma once

#include "tools/audit/listing.h"
#include "tools/support.h"

/* `source` is the finding's line, or empty. The text may hold any bytes of the file's. */
Label likely_reason(const Finding *finding, Span source);
