/* What the rounding errors of a sound kernel are proportional to, for each element of a result. */
#pragma once

#include "tests/sample_call.h"

typedef struct ErrorScales {
    double *results[TN_MAX_RESULTS];
    double *updated[MOST_ARGUMENTS]; /* of the arguments that the call writes to */
} ErrorScales;

/* For a valid call, whose tensors stay as they are. An element's scale is its own magnitude or,
 * where terms cancel, how far it moves in proportion when each input is changed by a small
 * fraction. */
ErrorScales error_scales(const SampleCall *sample);
