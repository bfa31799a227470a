// CUDA's double log, and the functions that are made of it, leave some multiply-adds for the
// compiler to fuse, which it does for PyTorch. So this file alone is built with --fmad=true, and
// has no arithmetic of our own.
#include "backends/cuda/common/canonical_nan.cuh"
#include "backends/cuda/common/grid.cuh"
#include "backends/replay/element_value.h"
#include "backends/replay/map.h"
#include "functions/names.h"

namespace {

template <double FUNCTION(double)>
__device__ double of_one(const Map &map, int64_t position) {
    return FUNCTION(element_at(&map.inputs[0], position));
}

__device__ double power(const Map &map, int64_t position) {
    return pow(element_at(&map.inputs[0], position), element_at(&map.inputs[1], position));
}

template <double RESULT_AT(const Map &, int64_t)>
__global__ void map_elements(const __grid_constant__ Map map) {
    const int64_t position = map.begin + thread_in_grid();
    if (position >= map.end) return;
    store_canonical(map.output.data + element_offset(&map.output, position), map.output.dtype,
                    RESULT_AT(map, position));
}

using MapKernel = void (*)(Map);

MapKernel kernel_for(Function function) {
    switch (function) {
    case FUNCTION_pow: return map_elements<power>;
    case FUNCTION_log: return map_elements<of_one<log>>;
    case FUNCTION_log1p: return map_elements<of_one<log1p>>;
    case FUNCTION_log2: return map_elements<of_one<log2>>;
    case FUNCTION_log10: return map_elements<of_one<log10>>;
    case FUNCTION_asinh: return map_elements<of_one<asinh>>;
    case FUNCTION_acosh: return map_elements<of_one<acosh>>;
    case FUNCTION_atanh: return map_elements<of_one<atanh>>;
    }
    return nullptr;
}

} // namespace

bool needs_fused_math(Function function) {
    return kernel_for(function) != nullptr;
}

tn_status cuda_fused_math(Launch *launch, const void *problem) {
    const Map &map = *static_cast<const Map *>(problem);
    return launch_threads(launch, kernel_for(map.function), map.end - map.begin, map);
}
