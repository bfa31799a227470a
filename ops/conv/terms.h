/* The terms of a convolution's sums, in the order of a plan. */
#pragma once

#include "ops/conv/plan.h"
#include "ops/conv/problem.h"

enum { ZERO_TERM = -1 };

/* Whether the plan takes the terms just as the memory format has them. */
bool takes_terms_as_stored(const ConvPlan *plan, const Conv *conv);

/* The room that list_terms needs. */
int64_t most_terms(const ConvPlan *plan, const Conv *conv);

/* For each place along the plan's K, writes that term's place in the memory format's order, or
 * ZERO_TERM. Returns their number. */
int64_t list_terms(int64_t *terms, const ConvPlan *plan, const Conv *conv);
