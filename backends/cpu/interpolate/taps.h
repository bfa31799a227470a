/* The parts of an interpolation that vectors do not help, which only the baseline build has. */
#pragma once

#include "backends/cpu/variant.h"
#include "ops/interpolate/formulas.h"

#define make_tap_tables VARIANT_FOR(scalar, make_tap_tables)
#define interpolate_plainly VARIANT_FOR(scalar, interpolate_plainly)

/* Fills a table for each axis, in scratch memory, and gives the length of its longest list. */
tn_status make_tap_tables(Launch *launch, TapTable *tables, int64_t *longest,
                          const Interpolation *problem);

/* Writes the target's elements from `begin` to `end`, one by one. */
void interpolate_plainly(const Interpolation *problem, const TapTable *tables, int64_t begin,
                         int64_t end);
