// CUDA's double log and pow leave some multiply-adds for the compiler to fuse, which it does for
// PyTorch. So this file alone is built with --fmad=true, and has no arithmetic of our own.
#include "backends/cuda/common/canonical_nan.cuh"
#include "backends/cuda/common/grid.cuh"
#include "backends/replay/element_value.h"
#include "backends/replay/map.h"

namespace {

__global__ void map_elements(const __grid_constant__ Map map) {
    const int64_t position = map.begin + thread_in_grid();
    if (position >= map.end) return;
    const double x = element_at(&map.inputs[0], position);
    store_canonical(map.output.data + element_offset(&map.output, position), map.output.dtype,
                    map.input_count == 1 ? log(x) : pow(x, element_at(&map.inputs[1], position)));
}

} // namespace

tn_status cuda_fused_log_or_pow(Launch *launch, const void *problem) {
    const Map &map = *static_cast<const Map *>(problem);
    return launch_threads(launch, map_elements, map.end - map.begin, map);
}
