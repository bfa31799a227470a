// An elementwise function's native kernels. F is its FunctionRow: see function_kernels.cuh.
#pragma once

#include "backends/cuda/common/access.cuh"
#include "backends/cuda/common/canonical_nan.cuh"
#include "functions/support/evaluation.h"
#include "ops/pointwise/problem.h"

namespace {

// Where a pack is little data or much work, more of them keep memory busy.
template <int INPUTS, typename In>
constexpr int PACKS_PER_THREAD = In::LANES == 1 || (INPUTS == 1 && In::LANES == 8) ? 4 : 2;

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

template <typename F, typename In, typename Out>
__device__ void map_one(const PointwiseJob<F, In> &job, int64_t position) {
    const auto offsets = job.indexer.at(position);
    Value x[F::INPUTS];
    for (int i = 0; i < F::INPUTS; i++)
        x[i] = repeated_input<In>(job, i, offsets.of[1 + i]);
    store_canonical(job.data[0] + offsets.of[0], Out::dtype(job.dtypes[0]), apply_natively(job, x));
}

template <typename F, typename In, typename Out>
__global__ void map_packs(const __grid_constant__ PointwiseJob<F, In> job) {
    wait_for_turn();
    const int64_t packs = job.count / In::LANES;
    constexpr int PACKS = PACKS_PER_THREAD<F::INPUTS, In>;
    const int64_t first = int64_t(blockIdx.x) * BLOCK_THREADS * PACKS + threadIdx.x;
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
        char *at = job.data[0] + offsets[p].of[0];
        Out::store(at, job.dtypes[0], y);
        if (F::FLAGS & ROUNDS_ONCE && job.is_portable)
            canonicalise_nans(at, Out::dtype(job.dtypes[0]), y.lane);
    }
    if constexpr (In::LANES > 1) {
        const int64_t leftover = packs * In::LANES + first;
        if (leftover < job.count) map_one<F, In, Out>(job, leftover);
    }
}

template <typename F, typename In, typename Out>
tn_status launch_packs(Launch *launch, const Pointwise &problem) {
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
    launch->kernel = In::LANES > 1 ? "pointwise_packed" : "pointwise";
    const int64_t blocks =
        ceil_div(loop.count, In::LANES * BLOCK_THREADS * PACKS_PER_THREAD<F::INPUTS, In>);
    return launch_early(launch, map_packs<F, In, Out>, blocks, 1, BLOCK_THREADS, job);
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

} // namespace
