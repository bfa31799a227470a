// Rotary position embedding in one pass. A thread has both members of its pairs, so it can work in
// place.
#include "backends/cuda/replay/vec8.cuh"
#include "ops/transformer/problem.h"

namespace {

struct RotationJob {
    char *data[ROTATION_OPERANDS];
    tn_dtype dtype, angle_dtype;
    int64_t to_output_partner, to_input_partner, count;
    Indexer<ROTATION_OPERANDS> indexer;
};

template <int LANES>
__device__ Values<LANES> load(const char *at, tn_dtype dtype) {
    if constexpr (LANES == VEC8_LANES)
        return load_vec8(at, dtype);
    else
        return {{load_value(at, dtype)}};
}

template <int LANES>
__device__ void store(char *at, tn_dtype dtype, const Values<LANES> &x) {
    if constexpr (LANES == VEC8_LANES)
        store_vec8(at, dtype, x);
    else
        store_value(at, dtype, x.lane[0]);
}

template <int LANES>
__global__ void rotate_pairs(const __grid_constant__ RotationJob job) {
    const int64_t pair = thread_in_grid() * LANES;
    const auto offsets = job.indexer.at(pair);
    const auto at = [&](int operand) { return job.data[operand] + offsets.of[operand]; };
    wait_for_turn();
    if (pair >= job.count) return;
    const auto a = load<LANES>(at(ROTATION_INPUT), job.dtype),
               b = load<LANES>(at(ROTATION_INPUT) + job.to_input_partner, job.dtype),
               cos = load<LANES>(at(ROTATION_COS), job.angle_dtype),
               sin = load<LANES>(at(ROTATION_SIN), job.angle_dtype);
    Values<LANES> first, second;
#pragma unroll
    for (int i = 0; i < LANES; i++) {
        first.lane[i] = fma(a.lane[i], cos.lane[i], -b.lane[i] * sin.lane[i]);
        second.lane[i] = fma(b.lane[i], cos.lane[i], a.lane[i] * sin.lane[i]);
    }
    store(at(ROTATION_OUTPUT), job.dtype, first);
    store(at(ROTATION_OUTPUT) + job.to_output_partner, job.dtype, second);
}

bool vec8s_fit(const Rotation &rotation) {
    const Loop &loop = rotation.loop;
    bool fit = loop.sizes[0] % VEC8_LANES == 0 && rotation.to_input_partner % PACK_BYTES == 0 &&
               rotation.to_output_partner % PACK_BYTES == 0;
    for (const Operand *x = loop.operands; x < loop.operands + ROTATION_OPERANDS; x++)
        fit &= x->strides[0] == dtype_size(x->dtype) && rows_are_aligned(loop, *x, PACK_BYTES);
    return fit;
}

} // namespace

tn_status cuda_rotate(Launch *launch, const void *problem) {
    const Rotation &rotation = *static_cast<const Rotation *>(problem);
    const Loop &loop = rotation.loop;
    RotationJob job = {{},
                       loop.operands[ROTATION_INPUT].dtype,
                       loop.operands[ROTATION_COS].dtype,
                       rotation.to_output_partner,
                       rotation.to_input_partner,
                       loop.count,
                       Indexer<ROTATION_OPERANDS>::over(loop)};
    for (int i = 0; i < ROTATION_OPERANDS; i++)
        job.data[i] = loop.operands[i].data;
    const int lanes = vec8s_fit(rotation) ? VEC8_LANES : 1;
    return launch_early(launch, lanes > 1 ? rotate_pairs<VEC8_LANES> : rotate_pairs<1>,
                        ceil_div(loop.count / lanes, BLOCK_THREADS), 1, BLOCK_THREADS, job);
}
