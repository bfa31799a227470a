/* Folding runs: along one, for a single output, or across many, with an output per lane. */
#pragma once

#include "backends/cpu/run.h"
#include "ops/reduce/steps.h"

#define fold_along VARIANT(fold_along)
#define fold_short_rows VARIANT(fold_short_rows)
#define lanes_reset VARIANT(lanes_reset)
#define lanes_add VARIANT(lanes_add)
#define lanes_merge_into VARIANT(lanes_merge_into)

typedef struct Run {
    const Value *x;
    int64_t count;
    int64_t index;         /* of x[0] among its output's elements */
    const Value *gradient; /* FOLD_SUM_PAIR sums this, and this * (x - centre) */
    const Value *centres;  /* one per output */
} Run;

Partial fold_along(const Formula *formula, Partial so_far, const Run *run);

/* Folds each of `rows` whole rows that lie one after another in `x`. Not for FOLD_SUM_PAIR. */
void fold_short_rows(Partial *totals, const Formula *formula, const Value *x, int64_t rows,
                     int64_t length);

typedef struct Lanes {
    RunBuffer value, second;
    int64_t index[RUN];
    int64_t rows;
} Lanes;

void lanes_reset(Lanes *lanes, Fold fold, int64_t count);
void lanes_add(Lanes *lanes, const Formula *formula, const Run *run);
void lanes_merge_into(Partial *totals, const Lanes *lanes, Fold fold, int64_t count);
