/* Padding counts as zeros. A kernel may skip it, except where it meets an infinite or NaN weight.
 */
#pragma once

#include "ops/conv/problem.h"

/* Whether this is a forward pass in which a window reaches into the padding. */
bool reads_padding(const Conv *conv);

/* Writes a NaN to each output that has a weight which is not finite over its padding. */
void add_padding_nans(const Conv *conv);
