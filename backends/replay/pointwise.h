/* What the procedures of single functions, in functions/, are written with. */
#pragma once

#include "backends/replay/replay.h"
#include "ops/pointwise/plan.h"

static inline const PointwisePlan *pointwise_plan(Replay r) {
    return r.launch->plan;
}

/* map_into, with the C library's functions in the plan's scalar tails. */
void map_with_tails(Replay r, Elements output, Function function, const Elements *inputs);
