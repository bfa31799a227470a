/* A conversion from or to a storage-only dtype, or of a wide integer to bfloat16, as kernels see
 * it. The others are the elementwise function `convert`, whose kernels are spared these dtypes. */
#pragma once

#include "dispatch/loop.h"

/* What a float beyond an integer's range is converted to. */
typedef enum Cast { CAST_SATURATING, CAST_X86, CAST_CUDA } Cast;

typedef struct Conversion {
    Loop loop; /* the destination, then the source */
    /* The procedure sets these from the plan. */
    Cast cast;
    bool canonicalises_nans;
} Conversion;
