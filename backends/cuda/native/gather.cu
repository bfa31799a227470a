#include "backends/cuda/common/grid.cuh"
#include "ops/index/problem.h"

namespace {

struct GpuGatherJob {
    Gather gather;
    Divider words_per_entry, count;
    unsigned long long *first_bad; // the position of the first index that is out of range
};

__device__ bool in_range(const Gather &gather, int64_t index) {
    return index >= 0 && index < gather.size;
}

__global__ void find_bad_index(const __grid_constant__ GpuGatherJob job) {
    const int64_t i = thread_in_grid();
    if (i < job.gather.count && !in_range(job.gather, job.gather.indices[i]))
        atomicMin(job.first_bad, (unsigned long long)i);
}

template <typename Word>
__global__ void gather_words(const __grid_constant__ GpuGatherJob job) {
    const Gather &gather = job.gather;
    const int64_t word = thread_in_grid(), words = job.words_per_entry.divisor;
    const int64_t entry = job.words_per_entry.quotient(word), outer = job.count.quotient(entry);
    if (outer >= gather.outer) return;
    const int64_t index = gather.indices[entry - outer * gather.count];
    const Word *source = reinterpret_cast<const Word *>(gather.source);
    reinterpret_cast<Word *>(gather.output)[word] =
        in_range(gather, index) ? source[(outer * gather.size + index - entry) * words + word]
                                : Word{};
}

tn_status read_back(const Launch *launch, void *value, const void *from) {
    TRY(cuda_status(cudaMemcpyAsync(value, from, sizeof(int64_t), cudaMemcpyDeviceToHost,
                                    cudaStream_t(launch->stream)),
                    "copy"));
    return cuda_status(cudaStreamSynchronize(cudaStream_t(launch->stream)), "finish its work");
}

// An assertion on the device would cost the process its CUDA context, so the host waits and asks.
tn_status check_indices(Launch *launch, GpuGatherJob job) {
    void *scratch;
    int64_t position, index;
    TRY(launch->scratch(launch, &scratch, sizeof *job.first_bad));
    job.first_bad = static_cast<unsigned long long *>(scratch);
    TRY(cuda_status(
        cudaMemsetAsync(scratch, 0xff, sizeof *job.first_bad, cudaStream_t(launch->stream)),
        "fill memory"));
    TRY(launch_threads(launch, find_bad_index, job.gather.count, job));
    TRY(read_back(launch, &position, scratch));
    if (position < 0) return TN_OK;
    TRY(read_back(launch, &index, job.gather.indices + position));
    return fail_index(&job.gather, index);
}

} // namespace

// A graph cannot wait for the check. There, an index that is out of range gives zeros.
tn_status cuda_gather(Launch *launch, const void *problem) {
    const Gather &gather = *static_cast<const Gather *>(problem);
    const int64_t word = int64_t(1)
                         << __builtin_ctzl(uintptr_t(gather.source) | uintptr_t(gather.output) |
                                           gather.entry_bytes | PACK_BYTES);
    const GpuGatherJob job = {gather, Divider::by(gather.entry_bytes / word),
                              Divider::by(gather.count), nullptr};
    if (!launch->capturing) TRY(check_indices(launch, job));
    return with_word(word, [&](auto type) {
        return launch_threads(launch, gather_words<decltype(type)>,
                              gather.outer * gather.count * gather.entry_bytes / word, job);
    });
}
