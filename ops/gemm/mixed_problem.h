/* A GEMM whose b may be narrower than its a, as kernels see it:
 * output = scales * (a @ b) + beta * addend. */
#pragma once

#include "ops/gemm/problem.h"

typedef struct MixedGemm {
    Gemm gemm;
    Matrix scales; /* one for each column. Where it has no data, alpha takes its place. */
} MixedGemm;
