// A replay's maps. A thread takes a few elements, so that their loads overlap.
#include "backends/cuda/canonical.cuh"
#include "backends/cuda/elementary.cuh"
#include "backends/cuda/grid.cuh"
#include "backends/replay/map_steps.h"
#include "ops/elementary.h"

namespace {

constexpr int PER_THREAD = 4;

struct Job {
    Map map;
    // Of the two innermost dims, which are all that most elements have. The output's come last.
    Divider sizes[MAX_MAP_INPUTS + 1][2];
};

__device__ int64_t offset_of(const Elements &elements, const Divider (&sizes)[2],
                             int64_t position) {
    if (position < sizes[0].divisor) return position * elements.strides[0];
    if (elements.rank > 2) return element_offset(&elements, position);
    const int64_t outer = sizes[0].quotient(position);
    const int64_t offset = (position - outer * sizes[0].divisor) * elements.strides[0];
    return elements.rank == 1 ? offset : offset + sizes[1].remainder(outer) * elements.strides[1];
}

__device__ __noinline__ Value elementary_part(const Map &map, Value x, Value second) {
    const Elementary function = map_elementary(map.function);
    const Value argument = map_argument(map.function, map.fused, x, second);
    return map.math == MATH_PORTABLE ? own_elementary(function, argument, second)
                                     : evaluate(function, argument, second);
}

__global__ void map_elements(const __grid_constant__ Job job) {
    const Map &map = job.map;
    const int64_t first =
        map.begin + int64_t(blockIdx.x) * BLOCK_THREADS * PER_THREAD + threadIdx.x;
    Value x[PER_THREAD][MAX_MAP_INPUTS] = {};
#pragma unroll
    for (int i = 0; i < MAX_MAP_INPUTS; i++) {
        if (i >= map.input_count) break;
        const Elements &input = map.inputs[i];
#pragma unroll
        for (int k = 0; k < PER_THREAD; k++) {
            const int64_t position = first + k * BLOCK_THREADS;
            x[k][i] =
                input.data && position < map.end
                    ? load_value(input.data + offset_of(input, job.sizes[i], position), input.dtype)
                    : Value(input.constant);
        }
    }
#pragma unroll
    for (int k = 0; k < PER_THREAD; k++) {
        const int64_t position = first + k * BLOCK_THREADS;
        if (position >= map.end) break;
        const Value e = map_elementary(map.function) == ELEMENTARY_NONE
                            ? x[k][0]
                            : elementary_part(map, x[k][0], x[k][1]);
        store_canonical(map.output.data +
                            offset_of(map.output, job.sizes[MAX_MAP_INPUTS], position),
                        map.output.dtype, map_finish(map.function, map.fused, x[k], e));
    }
}

void prepare(Divider (&sizes)[2], const Elements &elements) {
    for (int d = 0; d < 2; d++)
        sizes[d] = Divider::by(d < elements.rank ? elements.sizes[d] : 1);
}

} // namespace

tn_status VARIANT(cuda_replay_map)(Launch *launch, const void *problem) {
    Job job = {*static_cast<const Map *>(problem), {}};
    for (int i = 0; i < job.map.input_count; i++)
        prepare(job.sizes[i], job.map.inputs[i]);
    prepare(job.sizes[MAX_MAP_INPUTS], job.map.output);
    return launch_threads(launch, map_elements, ceil_div(job.map.end - job.map.begin, PER_THREAD),
                          job);
}
