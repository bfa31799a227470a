// A first kernel checks the targets, and adds up each block's terms if a total is wanted. A second
// writes the results.
#include "backends/cuda/common/canonical_nan.cuh"
#include "backends/cuda/common/thread_group.cuh"
#include "ops/loss/formulas.h"

namespace {

constexpr int MOST_BLOCKS = 1024;

struct Survey {
    int64_t bad_place; // the first whose target is no class, or INT64_MAX
    Value sum, weight;
};

struct NllJob {
    Nll nll;
    Survey *surveys; // one for each block of the first kernel
    int blocks;
};

__device__ void put(const Nll &nll, char *array, int64_t index, Value x) {
    store_canonical(array + index * dtype_size(nll.dtype), nll.dtype, x);
}

__global__ void survey_places(const __grid_constant__ NllJob job) {
    __shared__ long long bad_place;
    const Nll &nll = job.nll;
    if (threadIdx.x == 0) bad_place = INT64_MAX;
    __syncthreads();
    Value sum = 0, weight = 0;
    for (int64_t i = thread_in_grid(); i < place_count(&nll); i += job.blocks * BLOCK_THREADS) {
        const NllPlace place = nll_place(&nll, i);
        if (is_bad_target(&nll, place.target)) atomicMin(&bad_place, (long long)i);
        if (nll.pass != NLL_TOTAL) continue;
        sum += nll_surprisal(&nll, place) * nll_weight(&nll, place);
        weight += nll_weight(&nll, place);
    }
    sum = reduce_group<REDUCE_SUM, 0>(sum);
    weight = reduce_group<REDUCE_SUM, 1>(weight);
    if (threadIdx.x == 0) job.surveys[blockIdx.x] = {bad_place, sum, weight};
}

__global__ void write_total(const __grid_constant__ NllJob job) {
    Value sum = 0, weight = 0;
    for (int block = threadIdx.x; block < job.blocks; block += BLOCK_THREADS) {
        sum += job.surveys[block].sum;
        weight += job.surveys[block].weight;
    }
    sum = reduce_group<REDUCE_SUM, 0>(sum);
    weight = reduce_group<REDUCE_SUM, 1>(weight);
    if (threadIdx.x != 0) return;
    put(job.nll, job.nll.output, 0, nll_total(&job.nll, sum, weight));
    put(job.nll, job.nll.total_weight, 0, weight);
}

__global__ void write_places(const __grid_constant__ NllJob job) {
    const Nll &nll = job.nll;
    const int64_t i = thread_in_grid();
    if (i >= place_count(&nll)) return;
    const NllPlace place = nll_place(&nll, i);
    if (nll.pass == NLL_TERMS)
        put(nll, nll.output, i, nll_surprisal(&nll, place) * nll_weight(&nll, place));
    if (nll.pass == NLL_FACTORS) {
        put(nll, nll.output, i, nll_surprisal(&nll, place));
        put(nll, nll.term_weights, i, nll_weight(&nll, place));
    }
    if (nll.pass == NLL_BACKWARD && place.counts)
        put(nll, nll.output, nll_gradient_index(&nll, place), nll_gradient(&nll, place, i));
}

tn_status read_back(const Launch *launch, void *to, const void *from, size_t bytes) {
    const cudaStream_t stream = cudaStream_t(launch->stream);
    TRY(cuda_status(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream), "copy"));
    return cuda_status(cudaStreamSynchronize(stream), "finish its work");
}

// An assertion on the device would cost the process its CUDA context, so the host waits and asks.
tn_status check_surveys(const Launch *launch, const NllJob &job) {
    Survey surveys[MOST_BLOCKS];
    TRY(read_back(launch, surveys, job.surveys, job.blocks * sizeof(Survey)));
    int64_t place = INT64_MAX, target;
    for (int block = 0; block < job.blocks; block++)
        place = min_i64(place, surveys[block].bad_place);
    if (place == INT64_MAX) return TN_OK;
    TRY(read_back(launch, &target, job.nll.targets + place, sizeof target));
    return fail_target(&job.nll, target);
}

} // namespace

// A graph cannot wait for the check. There, a target that is no class is ignored.
tn_status VARIANT(cuda_nll)(Launch *launch, const void *problem) {
    const Nll &nll = *static_cast<const Nll *>(problem);
    const int64_t places = place_count(&nll);
    const int blocks = int(min_i64(ceil_div(places, BLOCK_THREADS), MOST_BLOCKS));
    void *memory;
    TRY(launch->scratch(launch, &memory, blocks * sizeof(Survey)));
    const NllJob job = {nll, static_cast<Survey *>(memory), blocks};
    TRY(launch_kernel(launch, survey_places, blocks, 1, BLOCK_THREADS, job));
    if (!launch->capturing) TRY(check_surveys(launch, job));
    if (nll.pass == NLL_TOTAL) return launch_kernel(launch, write_total, 1, 1, BLOCK_THREADS, job);
    if (nll.pass == NLL_BACKWARD)
        TRY(cuda_status(cudaMemsetAsync(nll.output, 0, places * nll.classes * dtype_size(nll.dtype),
                                        cudaStream_t(launch->stream)),
                        "fill memory"));
    return launch_threads(launch, write_places, places, job);
}
