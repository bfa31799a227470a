/* From a benchmark to its row. */
#pragma once

#include "tools/bench/ceilings.h"
#include "tools/bench/request.h"
#include "tools/bench/row.h"

/* False, with `refusal`, if the op does not take the benchmark's shape, dtype or settings. */
bool measure(Row *row, Label *refusal, Ceilings *ceilings, const Benchmark *benchmark);
