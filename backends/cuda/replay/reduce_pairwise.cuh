// What the kernels of pairwise reductions share, and those reductions as other kernels use them.
#pragma once

#include "backends/cuda/common/canonical_nan.cuh"
#include "backends/cuda/common/grid.cuh"
#include "backends/replay/elements.h"
#include "ops/reduce/problem.h"

// Dense, with a value for each output of a reduction.
struct PairwiseMoments {
    const Value *means, *squares; // the latter are sums of squared deviations from the former
};

// Takes two passes, and leaves the results in scratch memory.
tn_status VARIANT(find_pairwise_moments)(Launch *launch, PairwiseMoments *moments,
                                         const Reduction &reduction);

namespace {

inline Indexer<1> indexer_of(const Elements &elements) {
    Loop loop = {};
    loop.rank = elements.rank;
    for (int dim = 0; dim < elements.rank; dim++) {
        loop.sizes[dim] = elements.sizes[dim];
        loop.operands[0].strides[dim] = elements.strides[dim];
    }
    return Indexer<1>::over(loop);
}

inline Elements elements_of(const Loop &loop, int operand) {
    const Operand &source = loop.operands[operand];
    Elements elements = {source.data, source.dtype, loop.rank, {}, {}, 0};
    for (int dim = 0; dim < loop.rank; dim++) {
        elements.sizes[dim] = loop.sizes[dim];
        elements.strides[dim] = source.strides[dim];
    }
    return elements;
}

// What becomes of the totals.
struct Finish {
    char *data;
    tn_dtype dtype;
    Indexer<1> offsets;
    Value divisor;
    bool takes_root;

    __device__ void store(int64_t output, Value total) const {
        const Value quotient = total / divisor;
        store_canonical(data + offsets.at(output).of[0], dtype,
                        takes_root ? sqrt(quotient) : quotient);
    }
};

inline Finish finish_into(const Elements &output, double divisor = 1, bool takes_root = false) {
    return {output.data, output.dtype, indexer_of(output), Value(divisor), takes_root};
}

[[maybe_unused]] inline Finish finish_of(const Reduction &reduction) {
    const Formula &formula = reduction.formula;
    return finish_into(elements_of(reduction.kept, 0), formula.divisor, formula.root == 2);
}

} // namespace
