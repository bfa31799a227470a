// Shapes a reduction's grid. There are no atomics, so the same call always adds in the same order.
#include "backends/cuda/native/reduce_kernels.cuh"

namespace {

// Whether a pack may be taken wherever the dense dim starts one.
bool packs_fit(const Reduction &reduction, const ReduceJob &job, bool across) {
    const Loop &dense = across ? reduction.kept : reduction.reduced;
    const Operand &kept = reduction.kept.operands[1], &reduced = reduction.reduced.operands[0];
    const int64_t size = dtype_size(job.input_dtype);
    if ((across ? kept : reduced).strides[0] != size || job.formula.term > TERM_OPPOSITE)
        return false;
    if (!across && dense.rank == 1 && !job.gradient) return true; // the kernel trims the edges
    const int64_t other_stride = (across ? reduced : kept).strides[0];
    return dense.sizes[0] * size % PACK_BYTES == 0 && other_stride % PACK_BYTES == 0 &&
           is_aligned(job.gradient) && rows_are_aligned(reduction.kept, kept, PACK_BYTES) &&
           rows_are_aligned(reduction.reduced, reduced, PACK_BYTES);
}

struct Grid {
    dim3 block;
    int64_t blocks, splits;
};

// Splits the outputs' elements among enough blocks to fill the GPU: once over where the numbers
// allow, and otherwise so many times over that a last, thin wave costs little.
int64_t choose_splits(const Launch *launch, int64_t blocks, int64_t loads_per_thread) {
    constexpr int64_t MANY_WAVES = 4;
    const int64_t wave = launch->hardware->processors * RESIDENT_BLOCKS;
    const bool fills_one_wave = 4 * (wave / blocks * blocks) >= 3 * wave;
    const int64_t wanted = fills_one_wave ? wave / blocks : ceil_div(MANY_WAVES * wave, blocks);
    // Each split ends in a merge, which a GPU that is already full gains little by.
    const int64_t fewest_loads = (blocks >= wave ? 8 : 2) * LOADS_IN_FLIGHT;
    return clamp_i64(loads_per_thread / fewest_loads, 1, wanted);
}

Grid choose_grid(const Launch *launch, const ReduceJob &job, bool across, int lanes) {
    Grid grid;
    if (across) {
        constexpr int MOST_ROWS = 16;
        const int64_t packs = job.outputs / lanes;
        // Outputs that can fill the GPU by themselves need fewer threads each.
        const int64_t enough = 2 * launch->hardware->processors * RESIDENT_BLOCKS * BLOCK_THREADS;
        const int rows = power_of_two_within(
            min_i64(job.length / LOADS_IN_FLIGHT, enough / max_i64(packs, 1)), MOST_ROWS);
        grid.block = block_of_width(packs, BLOCK_THREADS / rows);
        grid.blocks = ceil_div(packs, grid.block.x);
        grid.splits = choose_splits(launch, grid.blocks, job.length / grid.block.y);
    } else {
        const int64_t packs = job.length / lanes;
        // Short blocks keep memory busiest, but some merges take long to pay for.
        const ReduceOp reduce_op = job.formula.reduce_op;
        const int share =
            reduce_op == REDUCE_MOMENTS || reduce_op == REDUCE_ARGMAX ? max(4 * lanes, 16) : 8;
        const int threads = packs > 16 * WARP_THREADS
                                ? power_of_two_within(packs / share, BLOCK_THREADS)
                                : power_of_two_within(packs / LOADS_IN_FLIGHT, WARP_THREADS);
        // Few outputs can spare more threads, each of which then waits for memory only once.
        const int64_t spare =
            launch->hardware->processors * BLOCK_THREADS / max_i64(job.outputs, 1);
        grid.block = block_of_width(max_i64(threads, min_i64(packs / 2, spare)));
        grid.blocks = ceil_div(job.outputs, grid.block.y);
        grid.splits = choose_splits(launch, grid.blocks, packs / grid.block.x);
    }
    return grid;
}

using ReduceKernel = void (*)(ReduceJob);

template <ReduceOp REDUCE_OP, typename Access>
ReduceKernel reduce_kernel(bool across) {
    if constexpr (std::is_same_v<Access, SingleFloat>)
        return reduce_across<REDUCE_OP, Access>;
    else
        return across ? reduce_across<REDUCE_OP, Access> : reduce_along<REDUCE_OP, Access>;
}

template <typename Access>
ReduceKernel choose_kernel(ReduceOp reduce_op, bool across) {
    switch (reduce_op) {
    case REDUCE_SUM: return reduce_kernel<REDUCE_SUM, Access>(across);
    case REDUCE_PRODUCT: return reduce_kernel<REDUCE_PRODUCT, Access>(across);
    case REDUCE_MAX: return reduce_kernel<REDUCE_MAX, Access>(across);
    case REDUCE_MIN: return reduce_kernel<REDUCE_MIN, Access>(across);
    case REDUCE_ARGMAX: return reduce_kernel<REDUCE_ARGMAX, Access>(across);
#ifndef VALUE_INT64
    case REDUCE_MOMENTS: return reduce_kernel<REDUCE_MOMENTS, Access>(across);
    case REDUCE_SUM_PAIR: return reduce_kernel<REDUCE_SUM_PAIR, Access>(across);
#else
    case REDUCE_MOMENTS:
    case REDUCE_SUM_PAIR: break;
#endif
    }
    return nullptr;
}

ReduceJob job_for(const Reduction &reduction) {
    const Operand &input = reduction.reduced.operands[0], &output = reduction.kept.operands[0];
    ReduceJob job = {};
    job.formula = reduction.formula;
    job.input = input.data;
    job.input_dtype = input.dtype;
    job.output = output.data;
    job.output_dtype = output.dtype;
    job.outputs = reduction.kept.count;
    job.length = reduction.reduced.count;
    job.kept = Indexer<2>::over(reduction.kept);
    job.reduced = Indexer<1>::over(reduction.reduced);
    return job;
}

// An input that the cache cannot hold passes it by, except for its end if it is to be read again.
int64_t passing_elements(const Launch *launch, const ReduceJob &job) {
    const int64_t step_bytes = max_i64(job.outputs * dtype_size(job.input_dtype), 1),
                  cache_bytes = launch->hardware->cache_bytes;
    if (job.length * step_bytes <= cache_bytes / 2) return 0;
    return job.output ? job.length : job.length - cache_bytes / 2 / step_bytes;
}

// Leaves partials if the job has no output, or if its outputs had to be split.
tn_status launch_reduction(Launch *launch, Partials *partials, const Reduction &reduction,
                           ReduceJob job) {
    const bool across = reduces_across(&reduction);
    job.passing = passing_elements(launch, job);
    const auto launch_with_access = [&](auto access) {
        using Access = decltype(access);
        const Grid grid = choose_grid(launch, job, across, Access::LANES);
        *partials = {nullptr, grid.splits, job.outputs};
        if (grid.splits > 1 || !job.output)
            TRY(launch->scratch(launch, &partials->data,
                                grid.splits * job.outputs * sizeof(Partial)));
        job.partials = static_cast<Partial *>(partials->data);
        launch->kernel = Access::LANES > 1
                             ? (across ? "reduce_across_packed" : "reduce_along_packed")
                             : (across ? "reduce_across" : "reduce_along");
        return launch_early(launch, choose_kernel<Access>(job.formula.reduce_op, across),
                            grid.blocks, grid.splits, grid.block, job);
    };
    const bool fit = packs_fit(reduction, job, across);
    if constexpr (VALUE_DTYPE == TN_FLOAT32) {
        if (across && !fit && job.input_dtype == TN_FLOAT32 && job.formula.term <= TERM_OPPOSITE)
            return launch_with_access(SingleFloat());
    }
    return with_access(job.input_dtype, fit, launch_with_access);
}

bool are_short_columns(const Launch *launch, const Reduction &reduction, const ReduceJob &job) {
    const bool fill_gpu =
        job.outputs >= launch->hardware->processors * BLOCK_THREADS * COLUMNS_PER_THREAD;
    return job.formula.reduce_op == REDUCE_SUM && job.formula.term == TERM_ITSELF &&
           job.input_dtype == TN_FLOAT32 && reduces_across(&reduction) && job.kept.rank == 1 &&
           job.reduced.rank == 1 && job.length <= (fill_gpu ? 64 : 8);
}

struct FinishJob {
    ReduceJob reduce_op;
    Partials partials;
};

__global__ void finish_outputs(const __grid_constant__ FinishJob job) {
    wait_for_turn();
    const int64_t output = int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
    const Partial total = merge_partials(job.reduce_op.formula.reduce_op, job.partials, output, 1);
    if (output < job.reduce_op.outputs && threadIdx.x == 0)
        store_output(job.reduce_op, output, total);
}

} // namespace

tn_status VARIANT(reduce_to_partials)(Launch *launch, Partials *partials,
                                      const Reduction &reduction, const char *gradient,
                                      const Centres &centres) {
    ReduceJob job = job_for(reduction);
    job.output = nullptr;
    job.gradient = gradient;
    job.centres = centres;
    return launch_reduction(launch, partials, reduction, job);
}

tn_status VARIANT(cuda_reduce)(Launch *launch, const void *problem) {
    const Reduction &reduction = *static_cast<const Reduction *>(problem);
    FinishJob job = {job_for(reduction), {}};
    if (VALUE_DTYPE == TN_FLOAT32 && are_short_columns(launch, reduction, job.reduce_op)) {
        launch->kernel = "reduce_across";
        return launch_early(launch, sum_short_columns,
                            ceil_div(job.reduce_op.outputs, BLOCK_THREADS * COLUMNS_PER_THREAD), 1,
                            BLOCK_THREADS, job.reduce_op);
    }
    TRY(launch_reduction(launch, &job.partials, reduction, job.reduce_op));
    if (!job.partials.data) return TN_OK;
    const dim3 block = block_of_width(job.partials.splits / 2);
    return launch_early(launch, finish_outputs, ceil_div(job.reduce_op.outputs, block.y), 1, block,
                        job);
}
