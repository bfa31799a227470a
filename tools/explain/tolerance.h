/* The rtol and atol that a test of this call should use. */
#pragma once

#include "tools/explain/side.h"
#include "tools/explain/spread.h"

/* It passes the usual sound runs, and the sides that are not faulty. */
Tolerance find_tolerance(Study *study, const Explanation *explanation, const Truth *truth,
                         const SoundRuns *sound, const ComparedSide sides[2]);
