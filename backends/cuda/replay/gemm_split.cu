// The portable profile's matmuls with too few output tiles to fill the GPU. Each chain starts from
// zero, so this split-K has the bits of the unsplit kernel.
#include "backends/cuda/common/canonical_nan.cuh"
#include "backends/cuda/common/grid.cuh"
#include "backends/cuda/common/widening.cuh"
#include "backends/cuda/replay/chain_sums.h"

namespace {

__global__ __launch_bounds__(BLOCK_THREADS) void add_chains(const __grid_constant__ ChainSums job) {
    const Gemm &gemm = job.mixed.gemm;
    const int64_t output = thread_in_grid(), line = output / gemm.n;
    wait_for_turn();
    if (output >= job.outputs) return;
    Value total = 0;
#pragma unroll 8
    for (int64_t chain = 0; chain < job.chains; chain++)
        total += job.sums[chain * job.outputs + output];
    store_canonical(
        gemm.output + output * dtype_size(gemm.output_dtype), gemm.output_dtype,
        mixed_epilogue(job.mixed, line / gemm.m, line % gemm.m, output % gemm.n, total));
}

// So many chains of one length, as a batch of matmuls.
Gemm batch_of_chains(const ChainSums &job, int64_t first, int64_t count, int64_t length) {
    const Gemm &gemm = job.mixed.gemm;
    Gemm chains = gemm;
    chains.batch = count;
    chains.k = length;
    chains.a.batch_stride = CHAIN * gemm.a.column_stride;
    chains.b.batch_stride = CHAIN * gemm.b.row_stride;
    for (Matrix *matrix : {&chains.a, &chains.b})
        matrix->data += first * matrix->batch_stride * dtype_size(matrix->dtype);
    chains.output = reinterpret_cast<char *>(job.sums + first * job.outputs);
    chains.output_dtype = VALUE_DTYPE;
    chains.addend = {};
    chains.alpha = 1;
    return chains;
}

} // namespace

tn_status VARIANT(reserve_chain_sums)(Launch *launch, ChainSums *sums, const MixedGemm *mixed) {
    const Gemm &gemm = mixed->gemm;
    *sums = {*mixed, ceil_div(gemm.k, CHAIN), gemm.batch * gemm.m * gemm.n, nullptr};
    return launch->scratch(launch, reinterpret_cast<void **>(&sums->sums),
                           sums->chains * sums->outputs * sizeof(Value));
}

tn_status VARIANT(add_chain_sums)(Launch *launch, const ChainSums *sums) {
    launch->has_canonical_nans = true;
    return launch_early(launch, add_chains, ceil_div(sums->outputs, BLOCK_THREADS), 1,
                        BLOCK_THREADS, *sums);
}

tn_status VARIANT(cuda_split_chains)(Launch *launch, const void *problem) {
    const MixedGemm mixed = {*static_cast<const Gemm *>(problem), {}};
    ChainSums job;
    TRY(VARIANT(reserve_chain_sums)(launch, &job, &mixed));
    const int64_t whole = mixed.gemm.k / CHAIN, rest = mixed.gemm.k % CHAIN;
    for (const Gemm &chains :
         {batch_of_chains(job, 0, whole, CHAIN), batch_of_chains(job, whole, 1, rest)})
        if (chains.batch > 0 && chains.k > 0) TRY(VARIANT(cuda_replay_gemm)(launch, &chains));
    launch->kernel = "gemm_chains_split";
    return VARIANT(add_chain_sums)(launch, &job);
}
