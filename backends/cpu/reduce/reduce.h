#pragma once

#include "backends/cpu/variant.h"
#include "ops/reduce/steps.h"

#define run_folding VARIANT(run_folding)

/* A reduction, with the extras that norms need. */
typedef struct Folding {
    const Reduction *reduction;
    Partial *totals;      /* if given, receives each output's fold in place of the output */
    const char *gradient; /* for FOLD_SUM_PAIR: laid out as the input is */
    const Value *centres; /* for FOLD_SUM_PAIR: one per output */
} Folding;

/* The order of additions depends on shapes and strides alone, never on the number of threads. */
tn_status run_folding(Launch *launch, Folding folding);
