/* The plan of a running sum. */
#pragma once

#include "runtime/plan.h"

typedef struct ScanPlan {
    tn_dtype accumulator;
    Order order; /* ORDER_CHUNKS or ORDER_PAIRWISE; any other order means a serial sum */
} ScanPlan;

extern const struct Planner scan_planner;
