/* The plan of a running sum or product. */
#pragma once

#include "runtime/plan.h"

typedef struct ScanPlan {
    tn_dtype accumulator;
    Order order; /* ORDER_CHUNKS, or for sums ORDER_PAIRWISE; any other order means a serial one */
    bool is_portable;
} ScanPlan;

extern const struct Planner scan_planner;
