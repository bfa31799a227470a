// A first kernel checks the targets, and adds up each block's terms if a total is wanted. A second
// writes the results. Given logits, an earlier one finds each target's log-probability.
#include "backends/cuda/common/access.cuh"
#include "backends/cuda/common/alarm.cuh"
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
    Alarm alarm;
};

__device__ void put(const Nll &nll, char *array, int64_t index, Value x) {
    store_canonical(array + index * dtype_size(nll.dtype), nll.dtype, x);
}

struct LogitsJob {
    Nll nll;
    char *log_probabilities;
};

// A thread group reads a place's logits once. Each thread's sum is relative to its maximum so far.
template <typename Access>
__global__ void __launch_bounds__(BLOCK_THREADS)
    weigh_targets(const __grid_constant__ LogitsJob job) {
    constexpr int PACKS = 4, LANES = Access::LANES;
    const Nll &nll = job.nll;
    const int64_t own = int64_t(blockIdx.x) * blockDim.y + threadIdx.y,
                  sample = min_i64(own, nll.samples - 1), step = blockDim.x * LANES;
    const char *logits = nll.input + sample * nll.sample_stride;
    Value largest = nextafter(VALUE_LOWEST, Value(0)),
          sum = 0; // finite, so that it can be subtracted
    for (int64_t first = threadIdx.x * LANES; first < nll.classes; first += PACKS * step) {
        typename Access::Raw raw[PACKS];
#pragma unroll
        for (int p = 0; p < PACKS; p++) {
            const int64_t at = first + p * step < nll.classes ? first + p * step : first;
            raw[p] = Access::fetch_once(logits + at * nll.class_stride, nll.dtype);
        }
        const Value former = largest;
#pragma unroll
        for (int p = 0; p < PACKS; p++)
            for (const Value x : Access::unpack(raw[p]).lane)
                largest = fmax(largest, x);
        sum *= exp(former - largest);
#pragma unroll
        for (int p = 0; p < PACKS; p++) {
            if (first + p * step >= nll.classes) break;
            auto terms = Access::unpack(raw[p]);
            for (Value &x : terms.lane)
                x = exp(x - largest);
            sum += tree_of<REDUCE_SUM, LANES>(terms.lane);
        }
    }
    const Value shift = reduce_group<REDUCE_MAX, 0>(largest);
    sum = reduce_group<REDUCE_SUM, 1>(sum * exp(largest - shift));
    const NllPlace place = nll_place(&nll, sample);
    if (threadIdx.x == 0 && own < nll.samples)
        put(nll, job.log_probabilities, sample, -nll_surprisal(&nll, place) - shift - log(sum));
}

// Leaves a problem whose input has each target's log-probability for all the classes.
tn_status replace_logits(Launch *launch, Nll &nll) {
    constexpr int LOADS_PER_THREAD = 8;
    const int64_t size = dtype_size(nll.dtype);
    void *memory;
    TRY(launch->scratch(launch, &memory, nll.samples * size));
    const LogitsJob job = {nll, static_cast<char *>(memory)};
    const bool fit =
        nll.class_stride == size &&
        common_word(nll.input, nullptr, nll.sample_stride | nll.classes * size) == PACK_BYTES;
    nll.input = job.log_probabilities;
    nll.sample_stride = size;
    nll.class_stride = 0;
    return with_access(nll.dtype, fit, [&](auto access) {
        using Access = decltype(access);
        const dim3 block = block_for_group(
            min_i64(ceil_div(nll.classes, Access::LANES * LOADS_PER_THREAD), BLOCK_THREADS));
        return launch_groups(launch, weigh_targets<Access>, ceil_div(nll.samples, block.y), 1,
                             block, job);
    });
}

__global__ void survey_places(const __grid_constant__ NllJob job) {
    __shared__ long long bad_place;
    wait_for_turn();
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
    if (threadIdx.x != 0) return;
    job.surveys[blockIdx.x] = {bad_place, sum, weight};
    if (bad_place != INT64_MAX) job.alarm.raise();
}

__global__ void write_total(const __grid_constant__ NllJob job) {
    wait_for_turn();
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

tn_status write_results(const Launch *launch, const NllJob &job) {
    const Nll &nll = job.nll;
    const int64_t places = place_count(&nll);
    if (nll.pass == NLL_TOTAL) return launch_early(launch, write_total, 1, 1, BLOCK_THREADS, job);
    if (nll.pass == NLL_BACKWARD)
        TRY(cuda_status(cudaMemsetAsync(nll.output, 0, places * nll.classes * dtype_size(nll.dtype),
                                        cudaStream_t(launch->stream)),
                        "fill memory"));
    return launch_threads(launch, write_places, places, job);
}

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
    NllJob job = {*static_cast<const Nll *>(problem), nullptr, 0, {}};
    job.blocks = int(min_i64(ceil_div(place_count(&job.nll), BLOCK_THREADS), MOST_BLOCKS));
    void *memory;
    TRY(launch->scratch(launch, &memory, job.blocks * sizeof(Survey)));
    job.surveys = static_cast<Survey *>(memory);
    if (job.nll.has_logits) TRY(replace_logits(launch, job.nll));
    const bool writes_first = job.nll.may_write_first || launch->capturing;
    const auto queue = [&](Alarm alarm) {
        job.alarm = alarm;
        TRY(launch_early(launch, survey_places, job.blocks, 1, BLOCK_THREADS, job));
        return writes_first ? write_results(launch, job) : TN_OK;
    };
    if (launch->capturing) return queue({});
    bool was_raised;
    TRY(watch(launch, &was_raised, queue));
    if (was_raised) TRY(check_surveys(launch, job));
    return writes_first ? TN_OK : write_results(launch, job);
}
