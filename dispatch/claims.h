/* What is claimed of each kind of call that imitates PyTorch. claims.c has the words and labels. */
#pragma once

#include "ops/pointwise/function_flags.h"

#include <tenon/plan.h>

typedef enum Claim {
    CLAIM_UNROUNDED,
    CLAIM_SUM,
    CLAIM_MOMENTS,
    CLAIM_NORM,
    CLAIM_OTHER_REDUCTION,
    CLAIM_CUMSUM,
    CLAIM_FLAT_CUMSUM,
    CLAIM_SOFTMAX,
    CLAIM_SOFTMAX_BACKWARD,
    CLAIM_LAYER_NORM,
    CLAIM_RMS_NORM,
    CLAIM_OTHER_ROWWISE,
    CLAIM_ATTENTION,
    CLAIM_BATCH_NORM,
    CLAIM_STRIDED_BATCH_NORM,
    CLAIM_CUDNN_BATCH_NORM,
    CLAIM_BATCH_NORM_BACKWARD,
    CLAIM_OTHER_BATCH_NORM_BACKWARD,
    CLAIM_POOL,
    CLAIM_ADAPTIVE_POOL,
    CLAIM_CPU_ODDITY,
    CLAIM_MMA,
    CLAIM_PRODUCT,
    CLAIM_FP16_ACCUMULATION,
    CLAIM_OTHER_PRODUCT,
    CLAIM_OTHER_FP16_ACCUMULATION,
    CLAIM_CONVOLUTION,
    CLAIM_BENCHMARKED_CONVOLUTION,
    CLAIM_OTHER_CONVOLUTION,
    CLAIM_ONEDNN_REDUCED_PRECISION,
    CLAIM_ARANGE,
    CLAIM_RANDOM,
    CLAIM_COUNT,
} Claim;

/* An elementwise function's rules are in its own file. */
Claim function_claim(Function function, int rule);
const tn_claim *claim_row(Claim claim);
