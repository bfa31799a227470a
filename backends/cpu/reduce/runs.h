/* Reduces runs: along one run to a single output, or across many runs with an output per lane. */
#pragma once

#include "backends/cpu/direct.h"

#define reduce_along VARIANT(reduce_along)
#define reduce_short_rows VARIANT(reduce_short_rows)
#define lanes_reset VARIANT(lanes_reset)
#define lanes_add VARIANT(lanes_add)
#define lanes_merge VARIANT(lanes_merge)

/* Dense terms. They keep their own dtype if reduces_directly says so, and are otherwise Values. */
typedef struct TermRun {
    tn_dtype dtype;
    const char *x;
    int64_t count;
    int64_t index;        /* of x[0] among its output's elements */
    const char *gradient; /* REDUCE_SUM_PAIR sums this, and this * (x - centre) */
    const Value *centres; /* one per output */
} TermRun;

static inline bool reduces_directly(ReduceOp reduce_op, tn_dtype dtype) {
    if (reduce_op == REDUCE_SUM || reduce_op == REDUCE_MOMENTS) return is_direct(dtype);
    return dtype == VALUE_DTYPE || (reduce_op == REDUCE_SUM_PAIR && widens_floats(dtype));
}

/* The Partials of up to RUN outputs, each of which has taken `rows` elements so far. */
typedef struct LanePartials {
    RunBuffer value, second;
    int64_t index[RUN];
    int64_t rows;
} LanePartials;

SPECIALISED bool has_second(ReduceOp reduce_op) {
    return reduce_op == REDUCE_MOMENTS || reduce_op == REDUCE_SUM_PAIR;
}

SPECIALISED Partial lane_at(const LanePartials *lanes, ReduceOp reduce_op, int64_t i) {
    return (Partial){lanes->value.values[i], has_second(reduce_op) ? lanes->second.values[i] : 0,
                     reduce_op == REDUCE_ARGMAX ? lanes->index[i] : lanes->rows};
}

/* The caller counts the rows. */
SPECIALISED void set_lane(LanePartials *lanes, ReduceOp reduce_op, int64_t i, Partial partial) {
    lanes->value.values[i] = partial.value;
    if (has_second(reduce_op)) lanes->second.values[i] = partial.second;
    if (reduce_op == REDUCE_ARGMAX) lanes->index[i] = partial.n;
}

Partial reduce_along(ReduceOp reduce_op, Partial so_far, const TermRun *run);

/* Whether reduce_short_rows gives the shortest rows a lane each. */
SPECIALISED bool gathers_rows(ReduceOp reduce_op) {
    return reduce_op == REDUCE_SUM || reduce_op == REDUCE_MOMENTS;
}

/* The run holds whole rows of `length`, which go to the lanes from `first` on. */
void reduce_short_rows(LanePartials *lanes, ReduceOp reduce_op, int64_t first, const TermRun *run,
                       int64_t length);

void lanes_reset(LanePartials *lanes, ReduceOp reduce_op, int64_t count);

/* Reading several rows in step keeps more of memory busy, and the lanes in registers. */
enum { ROWS_IN_STEP = 8 };

/* Adds up to ROWS_IN_STEP runs, which lie `stride` bytes apart from `first` on. Lanes that have no
 * rows yet need no reset. */
void lanes_add(LanePartials *lanes, ReduceOp reduce_op, const TermRun *first, int64_t rows,
               int64_t stride);

/* Merges `count` of the `later` lanes, from `first` on. */
void lanes_merge(LanePartials *lanes, ReduceOp reduce_op, const LanePartials *later, int64_t first,
                 int64_t count);
