/* The portable profile's procedures. They share no formula with the imitations of PyTorch, which
 * may be corrected: these bits are promised, as docs/portable.md specifies them.
 *
 * Every floating result passes through a map last, since maps write the one canonical NaN. */
#pragma once

#include "backends/replay/replay.h"

Kernel *portable_procedure(Family family);

Kernel portable_reduction, portable_batch_norm, portable_batch_norm_backward;
/* Pass after pass over all the rows. */
Kernel portable_rows;

/* For what a kernel has written: zeros lose their sign, and NaNs become the canonical one. */
static inline void settle(Replay r, Elements results) {
    map_into(r, results, FUNCTION_add, INPUTS(results, number(0)));
}

/* The mean of each output, and the sum of the squared deviations from it. */
Folded moments_of(Replay r, Folding sums);
