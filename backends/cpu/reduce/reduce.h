#pragma once

#include "backends/cpu/variant.h"
#include "ops/reduce/formulas.h"

#define run_reduction VARIANT(run_reduction)

/* A reduction, with the extras that norms need. */
typedef struct ReduceRequest {
    const Reduction *reduction;
    Partial *totals;      /* if not NULL, receives the results in place of the output */
    const char *gradient; /* for REDUCE_SUM_PAIR: laid out as the input is */
    const Value *centres; /* for REDUCE_SUM_PAIR: one per output */
} ReduceRequest;

/* The order of additions depends on shapes and strides alone, never on the number of threads. */
tn_status run_reduction(Launch *launch, ReduceRequest request);
