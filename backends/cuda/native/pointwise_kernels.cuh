// An elementwise function's native kernels. F is its FunctionRow: see function_kernels.cuh.
#pragma once

#include "backends/cuda/common/access.cuh"
#include "backends/cuda/common/canonical_nan.cuh"
#include "backends/cuda/common/function_kernels.h"
#include "backends/cuda/common/thread_group.cuh"
#include "functions/support/evaluation.h"
#include "ops/pointwise/problem.h"

namespace {

// Where a pack is little data or much work, more of them keep memory busy. Many inputs do that
// by themselves.
template <int INPUTS, typename In>
constexpr int PACKS_PER_THREAD = In::LANES == 1 || (INPUTS == 1 && In::LANES == 8) ? 4
                                 : INPUTS > 4                                      ? 1
                                                                                   : 2;

// A launch takes longer for every byte of its job.
constexpr int MOST_PACKED_DIMS = 4;

template <int OPERANDS, typename In>
using IndexerFor =
    std::conditional_t<std::is_same_v<In, SingleFloat>, NarrowIndexer<OPERANDS>,
                       Indexer<OPERANDS, In::LANES == 1 ? MAX_DIMS : MOST_PACKED_DIMS>>;

template <typename F, typename In>
struct PointwiseJob {
    char *data[1 + F::INPUTS];
    tn_dtype dtypes[1 + F::INPUTS];
    Value constants[F::ARGUMENTS]; // for the inputs that have no data, and then the scalars
    bool is_portable;
    int64_t count;
    IndexerFor<1 + F::INPUTS, In> indexer;
};

template <typename F, typename In>
__device__ Value apply_natively(const PointwiseJob<F, In> &job, const Value (&x)[F::INPUTS]) {
    Evaluation e = {};
    for (int i = 0; i < F::ARGUMENTS; i++)
        e.x[i] = i < F::INPUTS ? x[i] : job.constants[i];
    e.is_native = e.fused = true;
    e.library = MATH_CUDA;
    return F::formula(&e);
}

// An input that is the same all along the innermost dim.
template <typename In, typename F>
__device__ Value repeated_input(const PointwiseJob<F, In> &job, int input, int64_t offset) {
    const char *data = job.data[1 + input];
    return data ? load_value(data + offset, In::dtype(job.dtypes[1 + input]))
                : job.constants[input];
}

template <typename F, typename In>
__device__ Value result_at(const PointwiseJob<F, In> &job, const Offsets<1 + F::INPUTS> &offsets) {
    Value x[F::INPUTS];
    for (int i = 0; i < F::INPUTS; i++)
        x[i] = repeated_input<In>(job, i, offsets.of[1 + i]);
    return apply_natively(job, x);
}

// Calls take(offset in the output, results) for this thread's packs in a tile, which is a block's
// work at one time.
template <typename F, typename In, typename Take>
__device__ __forceinline__ void map_tile(const PointwiseJob<F, In> &job, int64_t first, Take take) {
    const int64_t packs = job.count / In::LANES;
    constexpr int PACKS = PACKS_PER_THREAD<F::INPUTS, In>;
    typename In::Raw raw[PACKS][F::INPUTS];
    Offsets<1 + F::INPUTS> offsets[PACKS];
#pragma unroll
    for (int p = 0; p < PACKS; p++) {
        if (first + p * BLOCK_THREADS >= packs) break;
        offsets[p] = job.indexer.at((first + p * BLOCK_THREADS) * In::LANES);
#pragma unroll
        for (int i = 0; i < F::INPUTS; i++)
            if (job.indexer.strides[0][1 + i] != 0)
                raw[p][i] = In::fetch(job.data[1 + i] + offsets[p].of[1 + i], job.dtypes[1 + i]);
    }
#pragma unroll
    for (int p = 0; p < PACKS; p++) {
        if (first + p * BLOCK_THREADS >= packs) break;
        Value x[In::LANES][F::INPUTS];
#pragma unroll
        for (int i = 0; i < F::INPUTS; i++) {
            Values<In::LANES> values;
            if (job.indexer.strides[0][1 + i] != 0) {
                values = In::unpack(raw[p][i]);
            } else {
                const Value repeated = repeated_input<In>(job, i, offsets[p].of[1 + i]);
                for (Value &lane : values.lane)
                    lane = repeated;
            }
            for (int lane = 0; lane < In::LANES; lane++)
                x[lane][i] = values.lane[lane];
        }
        Values<In::LANES> y;
#pragma unroll
        for (int lane = 0; lane < In::LANES; lane++)
            y.lane[lane] = apply_natively(job, x[lane]);
        take(offsets[p].of[0], y);
    }
}

template <typename F, typename In>
constexpr int TILE_PACKS = BLOCK_THREADS *PACKS_PER_THREAD<F::INPUTS, In>;

template <typename F, typename In, typename Out>
__global__ void map_packs(const __grid_constant__ PointwiseJob<F, In> job) {
    wait_for_turn();
    const int64_t first = int64_t(blockIdx.x) * TILE_PACKS<F, In> + threadIdx.x;
    const tn_dtype dtype = Out::dtype(job.dtypes[0]);
    map_tile(job, first, [&](int64_t offset, const Values<In::LANES> &y) {
        Out::store(job.data[0] + offset, dtype, y);
        if (F::FLAGS & ROUNDS_ONCE && job.is_portable)
            canonicalise_nans(job.data[0] + offset, dtype, y.lane);
    });
    const int64_t leftover = round_down(job.count, In::LANES) + first;
    if (In::LANES == 1 || leftover >= job.count) return;
    const auto offsets = job.indexer.at(leftover);
    store_canonical(job.data[0] + offsets.of[0], dtype, result_at(job, offsets));
}

// Each block takes tiles in turn, and writes their sum as a Value.
template <typename F, typename In>
__global__ void sum_packs(const __grid_constant__ PointwiseJob<F, In> job) {
    wait_for_turn();
    Value sum = 0;
    for (int64_t first = int64_t(blockIdx.x) * TILE_PACKS<F, In> + threadIdx.x;
         first * In::LANES < job.count; first += int64_t(gridDim.x) * TILE_PACKS<F, In>)
        map_tile(job, first, [&](int64_t, const Values<In::LANES> &y) {
            sum += tree_of<REDUCE_SUM, In::LANES>(y.lane);
        });
    const int64_t leftover = round_down(job.count, In::LANES) + thread_in_grid();
    if (In::LANES > 1 && leftover < job.count) sum += result_at(job, job.indexer.at(leftover));
    sum = reduce_group<REDUCE_SUM, 0>(sum);
    if (threadIdx.x == 0) reinterpret_cast<Value *>(job.data[0])[blockIdx.x] = sum;
}

template <typename F, typename In>
PointwiseJob<F, In> job_of(const Launch *launch, const Pointwise &problem) {
    const Loop &loop = problem.loop;
    PointwiseJob<F, In> job = {
        {}, {}, {}, launch->plan != nullptr, loop.count, decltype(job.indexer)::over(loop)};
    for (int i = 0; i <= F::INPUTS; i++) {
        job.data[i] = loop.operands[i].data;
        job.dtypes[i] = loop.operands[i].dtype;
        if (i > 0) job.constants[i - 1] = SCALAR_VALUE(problem.constants[i - 1]);
    }
    for (int i = F::INPUTS; i < F::ARGUMENTS; i++)
        job.constants[i] = SCALAR_VALUE(problem.scalars[i - F::INPUTS]);
    return job;
}

template <typename F, typename In, typename Out>
tn_status launch_packs(Launch *launch, const Pointwise &problem) {
    launch->kernel = In::LANES > 1 ? "pointwise_packed" : "pointwise";
    return launch_early(launch, map_packs<F, In, Out>,
                        ceil_div(problem.loop.count, In::LANES * TILE_PACKS<F, In>), 1,
                        BLOCK_THREADS, job_of<F, In>(launch, problem));
}

inline bool packs_fit(const Loop &loop, int64_t lanes) {
    bool fit = loop.rank == 1 || (loop.rank <= MOST_PACKED_DIMS && loop.sizes[0] % lanes == 0);
    for (int i = 0; i < loop.operand_count; i++) {
        const Operand &operand = loop.operands[i];
        const int64_t size = dtype_size(operand.dtype);
        fit &= operand.strides[0] == 0 ||
               (operand.strides[0] == size && rows_are_aligned(loop, operand, lanes * size));
    }
    return fit;
}

inline bool inputs_are(tn_dtype dtype, const Loop &loop) {
    bool same = true;
    for (int i = 1; i < loop.operand_count; i++)
        same &= !loop.operands[i].data || loop.operands[i].dtype == dtype;
    return same;
}

// The results of a test on one pack, a byte each.
template <int LANES>
struct PackedBools {
    using Raw = std::conditional_t<LANES == sizeof(uint32_t), uint32_t, uint64_t>;
    static_assert(sizeof(Raw) == LANES);

    __device__ static tn_dtype dtype(tn_dtype) {
        return TN_BOOL;
    }
    __device__ static void store(char *at, tn_dtype, const Values<LANES> &values) {
        Raw bytes = 0;
        for (int i = 0; i < LANES; i++)
            bytes |= Raw(values.lane[i] != 0) << 8 * i;
        *reinterpret_cast<Raw *>(at) = bytes;
    }
};

// For a function that gives bool.
template <typename F>
tn_status launch_test(Launch *launch, const Pointwise &problem) {
    if constexpr (VALUE_DTYPE == TN_FLOAT32 && !(F::FLAGS & RARE)) {
        const Loop &loop = problem.loop;
        const tn_dtype dtype = loop.operands[1].dtype;
        const bool fit = loop.operands[1].data && loop.operands[0].dtype == TN_BOOL &&
                         inputs_are(dtype, loop) && packs_fit(loop, PACK_BYTES / dtype_size(dtype));
        return with_access(dtype, fit, [&](auto access) {
            using In = decltype(access);
            using Out = std::conditional_t<In::LANES == 1, Single, PackedBools<In::LANES>>;
            return launch_packs<F, In, Out>(launch, problem);
        });
    } else {
        return launch_packs<F, Single, Single>(launch, problem);
    }
}

// Conversions between float32 and the 16-bit types are common enough for packs of their own.
template <typename F>
tn_status launch_conversion(Launch *launch, const Pointwise &problem) {
#ifdef VALUE_FLOAT32
    using Wide = Packed<TN_FLOAT32>;
    using Half = Packed<TN_FLOAT16, Wide::LANES>;
    using Brain = Packed<TN_BFLOAT16, Wide::LANES>;
    const tn_dtype to = problem.loop.operands[0].dtype, from = problem.loop.operands[1].dtype;
    if (packs_fit(problem.loop, Wide::LANES)) {
        if (from == TN_FLOAT32 && to == TN_FLOAT16)
            return launch_packs<F, Wide, Half>(launch, problem);
        if (from == TN_FLOAT32 && to == TN_BFLOAT16)
            return launch_packs<F, Wide, Brain>(launch, problem);
        if (from == TN_FLOAT16 && to == TN_FLOAT32)
            return launch_packs<F, Half, Wide>(launch, problem);
        if (from == TN_BFLOAT16 && to == TN_FLOAT32)
            return launch_packs<F, Brain, Wide>(launch, problem);
    }
#endif
    return launch_packs<F, Single, Single>(launch, problem);
}

template <typename F>
tn_status launch_pointwise(Launch *launch, const void *work) {
    const Pointwise &problem = *static_cast<const Pointwise *>(work);
    if constexpr ((F::FLAGS & GIVES_BOOL) != 0) {
        return launch_test<F>(launch, problem);
    } else if constexpr (F::FLAGS & TAKES_BOOL || (F::FLAGS & RARE && VALUE_DTYPE != TN_FLOAT32)) {
        return launch_packs<F, Single, Single>(launch, problem);
    } else {
        const tn_dtype dtype = problem.loop.operands[0].dtype;
        const bool uniform = inputs_are(dtype, problem.loop);
        if constexpr ((F::FLAGS & CONVERTS) != 0) {
            if (!uniform) return launch_conversion<F>(launch, problem);
        }
        const bool fit = uniform && packs_fit(problem.loop, PACK_BYTES / dtype_size(dtype));
        if constexpr (VALUE_DTYPE == TN_FLOAT32 && F::INPUTS == 2 && !(F::FLAGS & RARE)) {
            if (!fit && uniform && dtype == TN_FLOAT32 &&
                NarrowIndexer<1 + F::INPUTS>::suits(problem.loop))
                return launch_packs<F, SingleFloat, SingleFloat>(launch, problem);
        }
        return with_access(dtype, fit, [&](auto access) {
            return launch_packs<F, decltype(access), decltype(access)>(launch, problem);
        });
    }
}

template <typename F>
tn_status launch_partial_sums(Launch *launch, const void *work) {
    const PartialSums &sums = *static_cast<const PartialSums *>(work);
    const Loop &loop = sums.terms.loop;
    const tn_dtype dtype = loop.operands[1].dtype;
    const bool fit = inputs_are(dtype, loop) && packs_fit(loop, PACK_BYTES / dtype_size(dtype));
    return with_access(dtype, fit, [&](auto access) {
        using In = decltype(access);
        return launch_early(launch, sum_packs<F, In>, sums.count, 1, BLOCK_THREADS,
                            job_of<F, In>(launch, sums.terms));
    });
}

} // namespace
