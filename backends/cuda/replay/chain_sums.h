/* The second half of a portable matmul whose chains run side by side, in blocks of their own. */
#pragma once

#include "backends/cuda/kernels.h"
#include "ops/gemm/mixed_problem.h"
#include "ops/gemm/plan.h"
#include "ops/value.h"

typedef struct ChainSums {
    MixedGemm mixed;
    int64_t chains, outputs;
    Value *sums; /* [chains, outputs], in scratch memory */
} ChainSums;

tn_status VARIANT(reserve_chain_sums)(Launch *launch, ChainSums *sums, const MixedGemm *mixed);

/* Adds each output's chains in order, and writes the GEMM's result. */
tn_status VARIANT(add_chain_sums)(Launch *launch, const ChainSums *sums);
