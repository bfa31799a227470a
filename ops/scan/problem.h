#pragma once

#include "runtime/dtype.h"

/* Running sums or products along the middle dim of dense [outer, length, inner] arrays. */
typedef struct Scan {
    int64_t outer, length, inner;
    tn_dtype input_dtype, output_dtype;
    const char *input;
    char *output;
    bool is_last_dim, multiplies;
} Scan;
