// Counts are integers, so the order of the atomic additions does not matter.
#include "backends/cuda/common/grid.cuh"
#include "ops/histogram/formulas.h"

namespace {

constexpr int MOST_SHARED_BINS = 4096, LOADS = 4;

struct HistogramJob {
    Histogram histogram;
    unsigned long long *counts;
};

// Each block keeps counts of its own, if they fit in shared memory.
__global__ void __launch_bounds__(BLOCK_THREADS)
    count_elements(const __grid_constant__ HistogramJob job) {
    __shared__ unsigned own[MOST_SHARED_BINS];
    const Histogram &histogram = job.histogram;
    const int bins = histogram.bins, own_bins = bins <= MOST_SHARED_BINS ? bins : 0;
    const Value low = Value(histogram.low), high = Value(histogram.high); // audit: deliberate
    for (int bin = threadIdx.x; bin < own_bins; bin += BLOCK_THREADS)
        own[bin] = 0;
    __syncthreads();
    const int64_t threads = int64_t(gridDim.x) * BLOCK_THREADS, size = dtype_size(histogram.dtype);
    for (int64_t first = thread_in_grid(); first < histogram.count; first += LOADS * threads) {
        Value x[LOADS];
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            const int64_t position = min_i64(first + i * threads, histogram.count - 1);
            x[i] = load_value(histogram.input + position * size, histogram.dtype);
        }
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            const int bin = bin_of(x[i], low, high, bins);
            if (bin == bins || first + i * threads >= histogram.count) continue;
            if (own_bins)
                atomicAdd(&own[bin], 1U);
            else
                atomicAdd(&job.counts[bin], 1ULL);
        }
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin < own_bins; bin += BLOCK_THREADS)
        if (own[bin]) atomicAdd(&job.counts[bin], static_cast<unsigned long long>(own[bin]));
}

__global__ void store_counts(const __grid_constant__ HistogramJob job) {
    const int64_t bin = thread_in_grid();
    const tn_dtype dtype = job.histogram.dtype;
    if (bin < job.histogram.bins)
        store_value(job.histogram.output + bin * dtype_size(dtype), dtype, Value(job.counts[bin]));
}

} // namespace

tn_status VARIANT(cuda_histogram)(Launch *launch, const void *problem) {
    const Histogram &histogram = *static_cast<const Histogram *>(problem);
    const int64_t bytes = histogram.bins * int64_t(sizeof(unsigned long long));
    void *counts;
    TRY(launch->scratch(launch, &counts, bytes));
    TRY(cuda_status(cudaMemsetAsync(counts, 0, bytes, cudaStream_t(launch->stream)),
                    "clear memory"));
    const HistogramJob job = {histogram, static_cast<unsigned long long *>(counts)};
    const int64_t blocks =
        min_i64(ceil_div(histogram.count, LOADS * BLOCK_THREADS), 8 * launch->hardware->processors);
    TRY(launch_kernel(launch, count_elements, blocks, 1, BLOCK_THREADS, job));
    return launch_threads(launch, store_counts, histogram.bins, job);
}
