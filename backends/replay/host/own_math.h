#pragma once

#include "backends/cpu/variant.h"
#include "ops/pointwise/steps.h"

#define own_elementary_run VARIANT(own_elementary_run)

/* The functions of ops/elementary.h, in place. */
void own_elementary_run(Elementary function, Value *x, const Value *exponents, int64_t count);
