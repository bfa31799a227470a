// A replay's maps. A thread takes a few elements, so that their loads overlap.
#include "backends/cuda/canonical.cuh"
#include "backends/cuda/eights.cuh"
#include "backends/cuda/elementary.cuh"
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
    wait_for_turn();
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

#ifdef VALUE_FLOAT32
// The portable profile's large maps take the same steps on eight neighbours at once.
constexpr int MOST_PACKED_INPUTS = 6;

__host__ __device__ bool is_same_in_eights(const Elements &elements) {
    return !elements.data || (elements.rank == 1 && elements.sizes[0] == 1) ||
           (elements.strides[0] == 0 && elements.sizes[0] % EIGHT == 0);
}

bool suits_eights(const Map &map) {
    bool suits = map.math == MATH_PORTABLE && map.begin == 0 && map.end >= EIGHT &&
                 map.input_count <= MOST_PACKED_INPUTS && lies_in_eights(map.output);
    for (const Elements *input = map.inputs; input < map.inputs + map.input_count; input++) {
        const bool wraps_within_eight = input->sizes[0] % EIGHT != 0 && input->sizes[0] < map.end;
        suits &= is_same_in_eights(*input) || (lies_in_eights(*input) && !wraps_within_eight);
    }
    return suits;
}

template <MapFunction FUNCTION>
__device__ __forceinline__ void apply(Eight &y, const Eight *inputs, bool fused) {
#pragma unroll
    for (int k = 0; k < EIGHT; k++) {
        Value x[MAX_MAP_INPUTS] = {};
#pragma unroll
        for (int i = 0; i < MOST_PACKED_INPUTS; i++)
            x[i] = inputs[i].lane[k];
        const Value e = own_elementary(map_elementary(FUNCTION),
                                       map_argument(FUNCTION, fused, x[0], x[1]), x[1]);
        y.lane[k] = map_finish(FUNCTION, fused, x, e);
    }
}

__global__ void __launch_bounds__(BLOCK_THREADS) map_eights(const __grid_constant__ Job job) {
    wait_for_turn();
    const Map &map = job.map;
    const int64_t position = thread_in_grid() * EIGHT;
    if (position + EIGHT > map.end) return;
    Eight x[MOST_PACKED_INPUTS] = {}, y;
#pragma unroll
    for (int i = 0; i < MOST_PACKED_INPUTS; i++) {
        if (i >= map.input_count) break;
        const Elements &input = map.inputs[i];
        const char *at = input.data + offset_of(input, job.sizes[i], position);
        if (is_same_in_eights(input)) {
            const Value same = input.data ? load_value(at, input.dtype) : Value(input.constant);
            for (Value &lane : x[i].lane)
                lane = same;
        } else {
            x[i] = load_eight(at, input.dtype);
        }
    }
#define CASE(name, arity)                                                                          \
    case MAP_##name: apply<MAP_##name>(y, x, map.fused); break;
    switch (map.function) { MAP_FUNCTIONS(CASE) }
#undef CASE
    char *at = map.output.data + offset_of(map.output, job.sizes[MAX_MAP_INPUTS], position);
    store_eight(at, map.output.dtype, y);
    settle_nans(at, map.output.dtype, y.lane);
}
#endif

void prepare(Divider (&sizes)[2], const Elements &elements) {
    for (int d = 0; d < 2; d++)
        sizes[d] = Divider::by(d < elements.rank ? elements.sizes[d] : 1);
}

} // namespace

tn_status VARIANT(cuda_replay_map)(Launch *launch, const void *problem) {
    Job job = {*static_cast<const Map *>(problem), {}};
    if (VALUE_DTYPE == TN_FLOAT64 && job.map.math == MATH_CUDA &&
        (job.map.function == MAP_LOG || job.map.function == MAP_POW))
        return cuda_fused_log_or_pow(launch, problem);
    for (int i = 0; i < job.map.input_count; i++)
        prepare(job.sizes[i], job.map.inputs[i]);
    prepare(job.sizes[MAX_MAP_INPUTS], job.map.output);
#ifdef VALUE_FLOAT32
    if (suits_eights(job.map)) {
        TRY(launch_early(launch, map_eights, ceil_div(job.map.end / EIGHT, BLOCK_THREADS), 1,
                         BLOCK_THREADS, job));
        job.map.begin = job.map.end / EIGHT * EIGHT;
        if (job.map.begin == job.map.end) return TN_OK;
    }
#endif
    const int64_t blocks = ceil_div(job.map.end - job.map.begin, BLOCK_THREADS * PER_THREAD);
    return launch_early(launch, map_elements, blocks, 1, BLOCK_THREADS, job);
}
