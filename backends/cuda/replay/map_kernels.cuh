// An elementwise function's kernels for a replay's maps. F is its FunctionRow: see
// function_kernels.cuh.
#pragma once

#include "backends/cuda/common/canonical_nan.cuh"
#include "backends/cuda/replay/vec8.cuh"
#include "backends/replay/map.h"
#include "functions/support/evaluation.h"

namespace {

constexpr int PER_THREAD = 4;

struct MapJob {
    Map map;
    // Of the two innermost dims, which are all that most elements have. The output's come last.
    Divider sizes[MAX_ARGUMENTS + 1][2];
};

[[maybe_unused]] __device__ inline int64_t offset_of(const Elements &elements,
                                                     const Divider (&sizes)[2], int64_t position) {
    if (position < sizes[0].divisor) return position * elements.strides[0];
    if (elements.rank > 2) return element_offset(&elements, position);
    const int64_t outer = sizes[0].quotient(position);
    const int64_t offset = (position - outer * sizes[0].divisor) * elements.strides[0];
    return elements.rank == 1 ? offset : offset + sizes[1].remainder(outer) * elements.strides[1];
}

template <typename F>
__device__ __forceinline__ Value apply_as_planned(Values<F::ARGUMENTS> x, bool fused,
                                                  MathLibrary library) {
    Evaluation e = {};
    for (int i = 0; i < F::ARGUMENTS; i++)
        e.x[i] = x.lane[i];
    e.fused = fused;
    e.library = library;
    return F::formula(&e);
}

// A math function is long, and two libraries' versions of it are here.
template <typename F>
__device__ __noinline__ Value apply_out_of_line(Values<F::ARGUMENTS> x, bool fused,
                                                MathLibrary library) {
    return apply_as_planned<F>(x, fused, library);
}

// A thread takes a few elements, so that their loads overlap.
template <typename F>
__global__ void map_elements(const __grid_constant__ MapJob job) {
    wait_for_turn();
    const Map &map = job.map;
    const int64_t first =
        map.begin + int64_t(blockIdx.x) * BLOCK_THREADS * PER_THREAD + threadIdx.x;
    Values<F::ARGUMENTS> x[PER_THREAD];
#pragma unroll
    for (int i = 0; i < F::ARGUMENTS; i++) {
        const Elements &input = map.inputs[i];
#pragma unroll
        for (int k = 0; k < PER_THREAD; k++) {
            const int64_t position = first + k * BLOCK_THREADS;
            x[k].lane[i] =
                input.data && position < map.end
                    ? load_value(input.data + offset_of(input, job.sizes[i], position), input.dtype)
                    : Value(input.constant);
        }
    }
#pragma unroll
    for (int k = 0; k < PER_THREAD; k++) {
        const int64_t position = first + k * BLOCK_THREADS;
        if (position >= map.end) break;
        const Value y = F::FLAGS & CALLS_MATH ? apply_out_of_line<F>(x[k], map.fused, map.math)
                                              : apply_as_planned<F>(x[k], map.fused, map.math);
        store_canonical(map.output.data + offset_of(map.output, job.sizes[MAX_ARGUMENTS], position),
                        map.output.dtype, y);
    }
}

#ifdef VALUE_FLOAT32
// The portable profile's large maps take the same steps on eight neighbours at once.
constexpr int MOST_PACKED_INPUTS = 6;

__host__ __device__ inline bool is_uniform_in_vec8s(const Elements &elements) {
    return !elements.data || (elements.rank == 1 && elements.sizes[0] == 1) ||
           (elements.strides[0] == 0 && elements.sizes[0] % VEC8_LANES == 0);
}

[[maybe_unused]] inline bool suits_vec8s(const Map &map) {
    constexpr int64_t FEW_ELEMENTS = 1 << 20; // which would not pay for a remainder's own launch
    bool suits = map.math == MATH_PORTABLE && map.begin == 0 && map.end >= VEC8_LANES &&
                 (map.end % VEC8_LANES == 0 || map.end > FEW_ELEMENTS) &&
                 map.input_count <= MOST_PACKED_INPUTS && lies_in_vec8s(map.output);
    for (const Elements *input = map.inputs; input < map.inputs + map.input_count; input++) {
        const bool wraps_within_vec8 =
            input->sizes[0] % VEC8_LANES != 0 && input->sizes[0] < map.end;
        suits &= is_uniform_in_vec8s(*input) || (lies_in_vec8s(*input) && !wraps_within_vec8);
    }
    return suits;
}

template <typename F>
__global__ void __launch_bounds__(BLOCK_THREADS) map_vec8s(const __grid_constant__ MapJob job) {
    wait_for_turn();
    const Map &map = job.map;
    const int64_t position = thread_in_grid() * VEC8_LANES;
    if (position + VEC8_LANES > map.end) return;
    Vec8 x[F::ARGUMENTS], y;
#pragma unroll
    for (int i = 0; i < F::ARGUMENTS; i++) {
        const Elements &input = map.inputs[i];
        const char *at = input.data + offset_of(input, job.sizes[i], position);
        if (is_uniform_in_vec8s(input)) {
            const Value same = input.data ? load_value(at, input.dtype) : Value(input.constant);
            for (Value &lane : x[i].lane)
                lane = same;
        } else {
            x[i] = load_vec8(at, input.dtype);
        }
    }
#pragma unroll
    for (int k = 0; k < VEC8_LANES; k++) {
        Values<F::ARGUMENTS> arguments;
#pragma unroll
        for (int i = 0; i < F::ARGUMENTS; i++)
            arguments.lane[i] = x[i].lane[k];
        y.lane[k] = apply_as_planned<F>(arguments, map.fused, MATH_PORTABLE);
    }
    char *at = map.output.data + offset_of(map.output, job.sizes[MAX_ARGUMENTS], position);
    store_vec8(at, map.output.dtype, y);
    canonicalise_nans(at, map.output.dtype, y.lane);
}
#endif

inline void prepare(Divider (&sizes)[2], const Elements &elements) {
    for (int d = 0; d < 2; d++)
        sizes[d] = Divider::by(d < elements.rank ? elements.sizes[d] : 1);
}

template <typename F>
tn_status launch_map(Launch *launch, const void *problem) {
    MapJob job = {*static_cast<const Map *>(problem), {}};
    for (int i = 0; i < job.map.input_count; i++)
        prepare(job.sizes[i], job.map.inputs[i]);
    prepare(job.sizes[MAX_ARGUMENTS], job.map.output);
#ifdef VALUE_FLOAT32
    if constexpr (!(F::FLAGS & RARE)) {
        if (suits_vec8s(job.map)) {
            TRY(launch_early(launch, map_vec8s<F>,
                             ceil_div(job.map.end / VEC8_LANES, BLOCK_THREADS), 1, BLOCK_THREADS,
                             job));
            job.map.begin = job.map.end / VEC8_LANES * VEC8_LANES;
            if (job.map.begin == job.map.end) return TN_OK;
        }
    }
#endif
    const int64_t blocks = ceil_div(job.map.end - job.map.begin, BLOCK_THREADS * PER_THREAD);
    return launch_early(launch, map_elements<F>, blocks, 1, BLOCK_THREADS, job);
}

} // namespace
