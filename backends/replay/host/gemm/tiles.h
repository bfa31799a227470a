#pragma once

#include "backends/cpu/gemm/packed.h"

#define multiply_in_tiles VARIANT(multiply_in_tiles)

/* A GEMM that follows kernel.plan. */
typedef struct PlannedGemm {
    const PackedGemm *matmul;
    MicroKernel kernel;
    tn_dtype output_dtype;
    /* With running partial sums, each slice's sum is scaled by this as it joins the total. */
    Value slice_scale;
    /* Whether that total starts from matmul->start. Otherwise the first chain does. */
    bool starts_total;
    const struct Gemm *in_place; /* if not NULL, matmul->b reads this one's b as it lies */
} PlannedGemm;

tn_status multiply_in_tiles(Launch *launch, const PlannedGemm *gemm);
