/* What the procedures of single functions, in functions/, are written with. */
#pragma once

#include "backends/replay/replay.h"
#include "ops/pointwise/plan.h"

static inline const PointwisePlan *pointwise_plan(Replay r) {
    return r.launch->plan;
}

/* For a function whose CUDA kernel computes in the tensors' own dtype, and not in float32. */
static inline bool rounds_each_step(Replay r, tn_dtype dtype) {
    return pointwise_plan(r)->variant == POINTWISE_GPU && is_16_bit_float(dtype);
}

/* map_into, with the C library's functions in the plan's scalar tails. */
void map_with_tails(Replay r, Elements output, Function function, const Elements *inputs);
