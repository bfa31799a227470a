// A replay's maps. These follow plans for their bits, and leave speed to the native kernels.
#include "backends/cuda/elementary.cuh"
#include "backends/cuda/grid.cuh"
#include "backends/replay/element_value.h"
#include "backends/replay/map_steps.h"

namespace {

__global__ void map_elements(const __grid_constant__ Map map) {
    const int64_t position = map.begin + thread_in_grid();
    if (position >= map.end) return;
    Value x[MAX_MAP_INPUTS] = {};
#pragma unroll
    for (int i = 0; i < MAX_MAP_INPUTS; i++)
        if (i < map.input_count) x[i] = element_at(&map.inputs[i], position);
    const Value e = evaluate(map_elementary(map.function),
                             map_argument(map.function, map.fused, x[0], x[1]), x[1]);
    store_value(map.output.data + element_offset(&map.output, position), map.output.dtype,
                map_finish(map.function, map.fused, x, e));
}

} // namespace

tn_status VARIANT(cuda_replay_map)(Launch *launch, const void *problem) {
    const Map &map = *static_cast<const Map *>(problem);
    return launch_threads(launch, map_elements, map.end - map.begin, map);
}
