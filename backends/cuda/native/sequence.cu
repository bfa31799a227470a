#include "backends/cuda/common/grid.cuh"
#include "ops/sequence/formulas.h"

namespace {

__global__ void fill_sequence(const __grid_constant__ Sequence sequence) {
    if (thread_in_grid() < sequence.count) store_sequence_element(&sequence, thread_in_grid());
}

} // namespace

tn_status cuda_sequence(Launch *launch, const void *problem) {
    const Sequence &sequence = *static_cast<const Sequence *>(problem);
    return launch_threads(launch, fill_sequence, sequence.count, sequence);
}
