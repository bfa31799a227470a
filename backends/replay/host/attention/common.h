/* What the forward and the backward kernels of attention share. */
#pragma once

#include "backends/cpu/run.h"
#include "backends/replay/special_unit.h"
#include "ops/attention/plan.h"

#include <float.h>

/* The next `count` items of a worker's memory. With no memory, it only counts the bytes. */
static inline void *carve(char *memory, int64_t *used, int64_t count, size_t size) {
    void *piece = memory ? memory + *used : NULL;
    *used += round_up(count * (int64_t)size, CACHE_LINE);
    return piece;
}

static inline void clear(float *values, int64_t count) {
    memset(values, 0, (size_t)count * sizeof *values);
}

/* To a 16-bit dtype, in place. */
static inline void round_floats(tn_dtype dtype, float *values, int64_t count) {
    uint16_t narrow[RUN];
    for (int64_t i = 0; i < count; i += RUN) {
        write_run((char *)narrow, dtype, sizeof *narrow, values + i, min_i64(RUN, count - i));
        copy_run(values + i, (const char *)narrow, dtype, sizeof *narrow, min_i64(RUN, count - i));
    }
}

/* cuDNN's kernels are built with fast math, which takes subnormals for zeros. */
SPECIALISED float flushed(float x) {
    return fabs(x) < FLT_MIN ? copysign(0.0F, x) : x;
}

/* In place. Without fast math, CUDA's exp2f reaches subnormal results by squaring. */
static inline void take_exp2(MathLibrary library, bool is_fast, float *x, int64_t count) {
    const float lowest = is_fast ? -INFINITY : -126;
    if (library != MATH_CUDA) {
        for (int64_t i = 0; i < count; i++)
            x[i] = (float)exp2((double)x[i]); /* audit: deliberate */
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        const bool is_low = x[i] < lowest;
        const float power = special_exp2(x[i] * (is_low ? 0.5F : 1));
        x[i] = is_nan(x[i]) ? x[i] : power * (is_low ? power : 1);
    }
}
