#pragma once

#include "backends/cpu/gemm/packed.h"

#define multiply_in_tiles VARIANT(multiply_in_tiles)

/* A GEMM that follows kernel.plan. */
typedef struct PlannedGemm {
    const PackedGemm *matmul;
    MicroKernel kernel;
    tn_dtype output_dtype;
    Value a_scale, b_scale;
    /* The results are alpha * sums + beta * addend, where matmul->start reads the addend. */
    Value alpha, beta;
    bool starts_chain;           /* the first chain starts from beta * addend instead */
    const struct Gemm *in_place; /* if not NULL, matmul->b reads this one's b as it lies */
} PlannedGemm;

tn_status multiply_in_tiles(Launch *launch, const PlannedGemm *gemm);
