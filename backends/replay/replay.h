/* The operations that procedures are written in.
 *
 * A procedure carries out a plan as a few reductions and maps, which the device's executor runs. So
 * one procedure serves a simulated GPU and a real one. Steps return their results in scratch
 * memory, and after a failure they do nothing, which lets a procedure read like its formula. Only
 * steps that are given an output write the caller's tensors; they need no memory, and come last.
 *
 * The portable profile is one more kernel variant in each procedure. Its bits are promised, so a
 * correction to an imitation of PyTorch must leave them alone; tests/recorded pins them. */
#pragma once

#include "backends/replay/map.h"
#include "backends/replay/planned_reduction.h"
#include "dispatch/kernel.h"
#include "functions/names.h"

typedef struct Replay {
    Launch *launch;
    const SumPlan *sums; /* NULL if the procedure takes no sums */
    tn_status *status;
    tn_dtype dtype; /* what maps round their results to */
    bool fused;
    MathLibrary math;
    int64_t begin, end; /* the positions that maps keep to, unless `end` is 0 */
} Replay;

/* The value type of the executor's kernels that can hold the launch's sums. */
static inline tn_dtype value_dtype_of(const Launch *launch) {
    return is_16_bit_float(launch->accumulator) ? TN_FLOAT32 : launch->accumulator;
}

/* Its maps compute in the value type of `dtype`. */
Replay replay_start(Launch *launch, tn_status *status, tn_dtype dtype, Fusion fma,
                    MathLibrary math);

/* A GPU's kernels compute their results in the accumulator's type, if that is the wider one. */
Replay as_wide_as_accumulator(Replay replay);

static inline Replay with_sums(Replay replay, const SumPlan *sums) {
    replay.sums = sums;
    return replay;
}

static inline Replay in_dtype(Replay replay, tn_dtype dtype) {
    replay.dtype = dtype;
    return replay;
}

static inline Replay unfused(Replay replay) {
    replay.fused = false;
    return replay;
}

static inline Elements number(double value) {
    return (Elements){.rank = 1, .sizes = {1}, .constant = value};
}
static inline Elements spaced(const char *data, tn_dtype dtype, int64_t count, int64_t stride) {
    return (Elements){(char *)data, dtype, 1, {count}, {stride}, 0};
}
static inline Elements dense(const char *data, tn_dtype dtype, int64_t count) {
    return spaced(data, dtype, count, dtype_size(dtype));
}
/* `absent` stands in for elements that have no data. */
static inline Elements or_else(Elements elements, double absent) {
    return elements.data ? elements : number(absent);
}
Elements operand_elements(const Loop *loop, int operand);
/* Repeats each element in place, so many times. */
Elements repeated(Elements elements, int64_t times);
Elements temporary(Replay replay, int64_t count);

#define INPUTS(...) ((const Elements[]){__VA_ARGS__})

/* Does nothing if the output has no data. */
void map_into(Replay replay, Elements output, Function function, const Elements *inputs);
/* The result is as long as the longest input. */
Elements mapped(Replay replay, Function function, const Elements *inputs);

static inline void store(Replay replay, Elements output, Elements x) {
    map_into(replay, output, FUNCTION_convert, &x);
}
static inline Elements rounded(Replay replay, tn_dtype dtype, Elements x) {
    return x.data && x.dtype == dtype ? x : mapped(in_dtype(replay, dtype), FUNCTION_convert, &x);
}
static inline Elements added(Replay replay, Elements a, Elements b) {
    return mapped(replay, FUNCTION_add, INPUTS(a, b));
}
static inline Elements subtracted(Replay replay, Elements a, Elements b) {
    return mapped(replay, FUNCTION_subtract, INPUTS(a, b));
}
static inline Elements multiplied(Replay replay, Elements a, Elements b) {
    return mapped(replay, FUNCTION_mul, INPUTS(a, b));
}
static inline Elements divided(Replay replay, Elements a, Elements b) {
    return mapped(replay, FUNCTION_div, INPUTS(a, b));
}
static inline Elements clamped(Replay replay, Elements x, double low, double high) {
    return mapped(replay, FUNCTION_clamp, INPUTS(x, number(low), number(high)));
}
static inline Elements negated(Replay replay, Elements x) {
    return multiplied(replay, x, number(-1));
}
static inline Elements multiplied_and_added(Replay replay, Elements a, Elements b, Elements c) {
    return mapped(replay, FUNCTION_multiply_add, INPUTS(a, b, c));
}
static inline Elements inverse_root(Replay replay, Elements x) {
    return mapped(replay, FUNCTION_rsqrt, &x);
}

/* Cuts `count` positions into segments, each of which a CPU computes in either vector or scalar
 * code: for (Segment s = {0}; next_segment(&s, tails, count);) */
typedef struct Segment {
    int64_t begin, end;
    bool is_tail;
} Segment;

bool next_segment(Segment *segment, Tails tails, int64_t count);

/* Restricts maps to a segment, counted in rows of `length`. In a scalar tail, the C library's
 * functions replace SLEEF's. */
Replay within(Replay replay, Segment segment, int64_t length);

typedef struct Reduced {
    Elements first, second, count;
} Reduced;

extern const Reducer sum_reducer, product_reducer, squares_reducer, pair_reducer, welford_reducer;

/* These have the plan's order, accumulator and fusion. The caller may change any field. */
PlannedReduction planned_reduction(Replay replay, Reducer reducer, const Reduction *reduction);
PlannedReduction row_reduction(Replay replay, Reducer reducer, Elements dense_rows, int64_t length);

Reduced reduced(Replay replay, PlannedReduction planned);

/* Each output's mean, and then the sum of its squared deviations from that mean. */
Reduced two_pass_moments(Replay replay, PlannedReduction sums);

/* The portable profile promises one NaN, which maps write. For results that another kernel wrote,
 * this canonicalises the NaNs, and makes zeros positive. */
static inline void canonicalise_nans(Replay replay, Elements results) {
    map_into(replay, results, FUNCTION_add, INPUTS(results, number(0)));
}

/* No order changes a maximum or minimum, so the device's own kernel can find it. */
void reduce_natively(Replay replay, tn_dtype value_dtype, const Reduction *reduction);

/* The procedures. */
Kernel replay_pointwise, replay_reduction, replay_batch_norm, replay_batch_norm_backward;
Kernel replay_nll, replay_pool;
