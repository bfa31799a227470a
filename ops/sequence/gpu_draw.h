/* One launch of one of PyTorch's CUDA kernels for random numbers. */
#pragma once

#include "ops/sequence/problem.h"

typedef enum Transform {
    TRANSFORM_UNIFORM,     /* from a to b */
    TRANSFORM_NORMAL,      /* with mean a and deviation b */
    TRANSFORM_LOG_NORMAL,  /* the exponential of that */
    TRANSFORM_EXPONENTIAL, /* at rate a */
    TRANSFORM_BERNOULLI,   /* 1 where a uniform number is below a */
    TRANSFORM_INTEGER,     /* from low to low + span, both included */
} Transform;

/* Each of the grid's threads calls Philox several times, and makes `lanes` numbers of each call. */
typedef struct GpuDraw {
    Sequence sequence; /* whose series is SERIES_GPU_DRAW */
    Transform transform;
    double a, b;
    int64_t low;
    uint64_t span;
    uint64_t counter; /* of each thread's first call */
    int64_t threads;
    int lanes; /* 4 of 32 bits, or 2 of 64 */
    /* How many consecutive elements a thread takes at a time. With 0, its lanes lie a grid apart.
     */
    int64_t vector_width;
} GpuDraw;

static inline bool is_normal(Transform transform) {
    return transform == TRANSFORM_NORMAL || transform == TRANSFORM_LOG_NORMAL;
}
