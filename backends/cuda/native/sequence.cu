#include "backends/cuda/common/canonical_nan.cuh"
#include "backends/cuda/common/grid.cuh"
#include "ops/sequence/formulas.h"

namespace {

__global__ void fill_sequence(const __grid_constant__ Sequence sequence) {
    if (thread_in_grid() < sequence.count) store_sequence_element(&sequence, thread_in_grid());
}

constexpr int SPACED_PER_THREAD = 8;

struct LinspaceJob {
    Linspace line;
    tn_dtype accumulator;
    double step;
};

__global__ void fill_linspace(const __grid_constant__ LinspaceJob job) {
    const Linspace &line = job.line;
    const int64_t first = int64_t(blockIdx.x) * SPACED_PER_THREAD * BLOCK_THREADS + threadIdx.x,
                  end = min_i64(first + SPACED_PER_THREAD * BLOCK_THREADS, line.count);
    for (int64_t i = first; i < end; i += BLOCK_THREADS)
        store_canonical(line.output + i * dtype_size(line.dtype), line.dtype,
                        linspace_at(&line, job.accumulator, job.step, i));
}

} // namespace

tn_status cuda_sequence(Launch *launch, const void *problem) {
    const Sequence &sequence = *static_cast<const Sequence *>(problem);
    return launch_threads(launch, fill_sequence, sequence.count, sequence);
}

tn_status cuda_linspace(Launch *launch, const void *problem) {
    const Linspace &line = *static_cast<const Linspace *>(problem);
    const LinspaceJob job = {line, launch->accumulator, linspace_step(&line, launch->accumulator)};
    return launch_threads(launch, fill_linspace, ceil_div(line.count, SPACED_PER_THREAD), job);
}
