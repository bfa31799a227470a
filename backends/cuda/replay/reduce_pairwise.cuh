// Pairwise reductions as other kernels use them.
#pragma once

#include "backends/cuda/kernels.h"
#include "ops/reduce/problem.h"
#include "ops/value.h"

// Dense, with a value for each output of a reduction.
struct PairwiseMoments {
    const Value *means, *squares; // the latter are sums of squared deviations from the former
};

// Takes two passes, and leaves the results in scratch memory.
tn_status VARIANT(find_pairwise_moments)(Launch *launch, PairwiseMoments *moments,
                                         const Reduction &reduction);
