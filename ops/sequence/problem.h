#pragma once

#include "runtime/dtype.h"

typedef enum Series {
    SERIES_COUNTING,
    SERIES_UNIFORM,
    SERIES_NORMAL,
    SERIES_GPU_DRAW, /* only on a simulated GPU, and the problem is then a whole GpuDraw */
} Series;

/* output[i] = offset + scale * series(i), computed in float64. The output is dense. */
typedef struct Sequence {
    Series series;
    double offset, scale;
    uint64_t seed;
    double limit; /* which uniform values stay below, as the dtype holds it */
    int64_t count;
    tn_dtype dtype;
    char *output;
} Sequence;

/* Two or more evenly spaced numbers. The dtype holds both ends, and the output is dense. */
typedef struct Linspace {
    double start, end;
    int64_t count;
    tn_dtype dtype;
    char *output;
} Linspace;
