/* A GEMM whose b may be narrower than its a, as kernels see it:
 * output = scales * (a @ b) + beta * addend. */
#pragma once

#include "ops/gemm/problem.h"

typedef struct MixedGemm {
    Gemm gemm;
    Matrix scales; /* one for each column. Where it has no data, alpha takes its place. */
} MixedGemm;

/* With up to so many rows, a GPU does better to widen b as it reads it than to convert it first. */
enum { MOST_MIXED_ROWS = 32 };
