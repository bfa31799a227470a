#pragma once

#include "runtime/dtype.h"

/* Counts a dense array's elements in equal bins. The input and the output share a dtype. */
typedef struct Histogram {
    int64_t count;
    int bins;
    double low, high; /* values of the value type, with low < high */
    tn_dtype dtype;
    const char *input;
    char *output;
} Histogram;
