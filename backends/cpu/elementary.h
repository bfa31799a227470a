#pragma once

#include "backends/cpu/variant.h"
#include "ops/pointwise/steps.h"

#define elementary_run VARIANT(elementary_run)

/* y = f(x), or x to the power of `exponents`, within 1 ULP (erf: 1.2). `y` may be `x`. */
void elementary_run(Elementary function, Value *y, const Value *x, const Value *exponents,
                    int64_t count);
