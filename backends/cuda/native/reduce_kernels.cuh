// The kernels that read a reduction's input: along each output's elements, or across outputs.
#pragma once

#include "backends/cuda/common/access.cuh"
#include "backends/cuda/native/reduce_partials.cuh"

namespace {

constexpr int RESIDENT_BLOCKS = 4; // per SM
constexpr int LOADS_IN_FLIGHT = 4;

struct ReduceJob {
    Formula formula;
    const char *input, *gradient;
    char *output;
    tn_dtype input_dtype, output_dtype;
    int64_t outputs, length;
    int64_t passing; // the first so many of each output's elements are not worth caching
    Centres centres;
    Partial *partials; // if given, takes the results in place of the output
    Indexer<2> kept;
    Indexer<1> reduced;
};

__device__ inline Value centre_of(const Centres &centres, int64_t output) {
    return load_value(centres.data + centres.span.quotient(output) * centres.stride, centres.dtype);
}

__device__ inline void store_output(const ReduceJob &job, int64_t output, Partial total) {
    reduce_store(job.output + job.kept.at(output).of[0], job.output_dtype, &job.formula, total);
}

__device__ inline void deliver(const ReduceJob &job, int64_t output, Partial partial) {
    if (job.partials)
        job.partials[blockIdx.y * job.outputs + output] = partial;
    else
        store_output(job, output, partial);
}

// A thread's partial results, one for each lane of its packs.
template <ReduceOp REDUCE_OP, typename Access>
struct Lanes {
    static constexpr int LANES = Access::LANES;
    static constexpr bool HAS_TERMS = REDUCE_OP != REDUCE_MOMENTS && REDUCE_OP != REDUCE_SUM_PAIR;
    static constexpr bool IS_GENERAL = std::is_same_v<Access, Single>;
    Partial partials[LANES];
    Value centres[LANES];
    int count = 0;

    __device__ Lanes() {
        for (Partial &partial : partials)
            partial = reduce_identity(REDUCE_OP);
    }

    // The other kernels get only the cheap terms, which keeps pow out of their unrolled loops.
    __device__ static void take_terms(Values<LANES> &x, const Formula &formula) {
        if (IS_GENERAL)
            x.lane[0] = term_of(formula.term, x.lane[0], Value(formula.power));
        else if (formula.term == TERM_SQUARE)
            for (Value &lane : x.lane)
                lane = term_of(TERM_SQUARE, lane, 0);
        else if (formula.term == TERM_MAGNITUDE)
            for (Value &lane : x.lane)
                lane = term_of(TERM_MAGNITUDE, lane, 0);
        else if (formula.term == TERM_OPPOSITE)
            for (Value &lane : x.lane)
                lane = term_of(TERM_OPPOSITE, lane, 0);
    }

    __device__ void add(Values<LANES> x, const Values<LANES> &gradient, int64_t index,
                        const Formula &formula) {
        if (HAS_TERMS) take_terms(x, formula);
        const Value weight = REDUCE_OP == REDUCE_MOMENTS ? 1 / Value(count + 1) : 0;
#pragma unroll
        for (int i = 0; i < LANES; i++) {
            Partial &partial = partials[i];
            if (HAS_TERMS && REDUCE_OP != REDUCE_ARGMAX)
                partial.value = combine(REDUCE_OP, partial.value, x.lane[i]);
            if (REDUCE_OP == REDUCE_MOMENTS)
                moments_add(&partial.value, &partial.second, x.lane[i], weight);
            if (REDUCE_OP == REDUCE_ARGMAX && (count == 0 || beats(x.lane[i], partial.value)))
                partial = {x.lane[i], 0, index};
            if (REDUCE_OP == REDUCE_SUM_PAIR) {
                partial.value += gradient.lane[i];
                partial.second =
                    times_plus(x.lane[i] - centres[i], gradient.lane[i], partial.second);
            }
        }
        count++;
    }

    // Reduces the packs that start at elements first, first + step, ... below `end`.
    __device__ void add_range(const ReduceJob &job, int64_t base, int64_t first, int64_t step,
                              int64_t end) {
        constexpr int LOADS = (LANES == 1 && !IS_GENERAL ? 2 : 1) * LOADS_IN_FLIGHT,
                      PACKS = REDUCE_OP == REDUCE_SUM_PAIR ? LOADS / 2 : LOADS;
        for (; first < end; first += PACKS * step) {
            typename Access::Raw x[PACKS], gradient[PACKS] = {};
            const bool passes = first < job.passing;
            const auto fetch = [&](int p, int64_t offset) {
                x[p] = passes ? Access::fetch_once(job.input + offset, job.input_dtype)
                              : Access::fetch(job.input + offset, job.input_dtype);
                if (REDUCE_OP == REDUCE_SUM_PAIR)
                    gradient[p] = Access::fetch(job.gradient + offset, job.input_dtype);
            };
            if (!IS_GENERAL && job.reduced.rank == 1 && first + (PACKS - 1) * step < end) {
                const int64_t stride = job.reduced.strides[0][0];
#pragma unroll
                for (int p = 0; p < PACKS; p++)
                    fetch(p, base + first * stride + p * (step * stride));
            } else {
#pragma unroll
                for (int p = 0; p < PACKS; p++) {
                    if (first + p * step >= end) break;
                    fetch(p, base + job.reduced.at(first + p * step).of[0]);
                }
            }
#pragma unroll
            for (int p = 0; p < PACKS; p++) {
                if (first + p * step >= end) break;
                add(Access::unpack(x[p]), Access::unpack(gradient[p]), first + p * step,
                    job.formula);
            }
        }
    }

    __device__ Partial lane(int i, int index_within_pack) const {
        Partial partial = partials[i];
        if (REDUCE_OP == REDUCE_MOMENTS) partial.n = count;
        if (REDUCE_OP == REDUCE_ARGMAX && count > 0) partial.n += index_within_pack;
        return partial;
    }

    __device__ Partial total() const {
        if (REDUCE_OP == REDUCE_MOMENTS) return pooled_moments();
        Partial total = lane(0, 0);
#pragma unroll
        for (int i = 1; i < LANES; i++)
            total = reduce_merge(REDUCE_OP, total, lane(i, i));
        return total;
    }

    // The lanes' counts are equal, which spares the merges their divisions.
    __device__ Partial pooled_moments() const {
        Value excess = 0, deviations = 0;
        for (const Partial &partial : partials)
            excess += partial.value - partials[0].value;
        const Value mean = partials[0].value + excess / LANES;
        for (const Partial &partial : partials) {
            const Value delta = partial.value - mean;
            deviations += times_plus(delta * delta, Value(count), partial.second);
        }
        return LANES == 1 ? lane(0, 0) : Partial{mean, deviations, int64_t(count) * LANES};
    }
};

// This thread's share of the elements before the first whole pack and after the last.
template <ReduceOp REDUCE_OP, typename Access>
__device__ Partial reduce_edges(const ReduceJob &job, int64_t base, int64_t head, int64_t tail,
                                int64_t thread, int64_t threads) {
    Partial total = reduce_identity(REDUCE_OP);
    const tn_dtype dtype = Access::dtype(job.input_dtype);
#pragma unroll 1
    for (int64_t edge = thread; edge < head + job.length - tail; edge += threads) {
        const int64_t index = edge < head ? edge : tail + edge - head;
        Values<Access::LANES> x = {
            {load_value(job.input + base + index * dtype_size(dtype), dtype)}};
        if (Lanes<REDUCE_OP, Access>::HAS_TERMS)
            Lanes<REDUCE_OP, Access>::take_terms(x, job.formula);
        total =
            reduce_merge(REDUCE_OP, total, {x.lane[0], 0, REDUCE_OP == REDUCE_ARGMAX ? index : 1});
    }
    return total;
}

// The kernel before this one may be another reduction's last, which leaves memory idle.
template <int LANES>
__device__ void prefetch_first_packs(const ReduceJob &job) {
    int64_t element = (blockIdx.y * blockDim.x + threadIdx.x) * LANES;
    for (int p = 0; p < LOADS_IN_FLIGHT && element < job.length; p++) {
        prefetch(job.input + element * job.reduced.strides[0][0]);
        element += gridDim.y * blockDim.x * LANES;
    }
}

// Each row of the block takes an output, and shares it with the blocks above and below.
template <ReduceOp REDUCE_OP, typename Access>
__global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    reduce_along(const __grid_constant__ ReduceJob job) {
    constexpr int LANES = Access::LANES;
    if (job.outputs == 1 && job.reduced.rank == 1) prefetch_first_packs<LANES>(job);
    wait_for_turn();
    const int64_t output = int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
    Partial total = reduce_identity(REDUCE_OP);
    if (output < job.outputs) {
        const int64_t base = job.kept.at(output).of[1];
        const int64_t thread = blockIdx.y * blockDim.x + threadIdx.x,
                      threads = gridDim.y * blockDim.x;
        const int64_t head =
            min_i64(job.length, -uintptr_t(job.input + base) / (PACK_BYTES / LANES) % LANES);
        const int64_t tail = job.length - (job.length - head) % LANES;

        Lanes<REDUCE_OP, Access> lanes;
        if (REDUCE_OP == REDUCE_SUM_PAIR) {
            const Value centre = centre_of(job.centres, output);
            for (Value &lane : lanes.centres)
                lane = centre;
        }
        lanes.add_range(job, base, head + thread * LANES, threads * LANES, tail);
        total = lanes.total();
        if (LANES > 1 && REDUCE_OP != REDUCE_SUM_PAIR)
            total = reduce_merge(
                REDUCE_OP, total,
                reduce_edges<REDUCE_OP, Access>(job, base, head, tail, thread, threads));
    }
    total = merge_across_row(REDUCE_OP, total);
    if (output < job.outputs && threadIdx.x == 0) deliver(job, output, total);
}

// Each column of the block takes a pack of outputs, and its rows take turns at their elements.
template <ReduceOp REDUCE_OP, typename Access>
__global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    reduce_across(const __grid_constant__ ReduceJob job) {
    constexpr int LANES = Access::LANES;
    wait_for_turn();
    const int width = blockDim.x * LANES, thread = threadIdx.y * blockDim.x + threadIdx.x;
    const int64_t block_first = int64_t(blockIdx.x) * width,
                  first = block_first + threadIdx.x * LANES;
    Lanes<REDUCE_OP, Access> lanes;
    if (first < job.outputs) {
#pragma unroll
        for (int i = 0; i < LANES; i++)
            lanes.centres[i] = REDUCE_OP == REDUCE_SUM_PAIR ? centre_of(job.centres, first + i) : 0;
        lanes.add_range(job, job.kept.at(first).of[1], blockIdx.y * blockDim.y + threadIdx.y,
                        gridDim.y * blockDim.y, job.length);
    }

    __shared__ Partial rows[BLOCK_THREADS * LANES]; // [y][lane][x], against bank conflicts
#pragma unroll
    for (int i = 0; i < LANES; i++)
        rows[threadIdx.y * width + i * blockDim.x + threadIdx.x] = lanes.lane(i, 0);
    __syncthreads();
    for (int half = blockDim.y / 2 * width; half >= width; half /= 2) {
        for (int i = thread; i < half; i += BLOCK_THREADS)
            rows[i] = reduce_merge(REDUCE_OP, rows[i], rows[i + half]);
        __syncthreads();
    }
    for (int i = thread; i < width && block_first + i < job.outputs; i += BLOCK_THREADS)
        deliver(job, block_first + i, rows[i % LANES * blockDim.x + i / LANES]);
}

constexpr int COLUMNS_PER_THREAD = 4;

// For float32 sums so short that a thread needs several, to have enough loads in flight.
__global__ void sum_short_columns(const __grid_constant__ ReduceJob job) {
    wait_for_turn();
    const int64_t first = int64_t(blockIdx.x) * BLOCK_THREADS * COLUMNS_PER_THREAD + threadIdx.x;
    const auto has = [&](int i) { return first + i * BLOCK_THREADS < job.outputs; };
    const auto offset = [&](int i, int operand) {
        return (first + i * BLOCK_THREADS) * job.kept.strides[0][operand];
    };
    Value sums[COLUMNS_PER_THREAD] = {};
    const char *row = job.input;
#pragma unroll 1
    for (int top = 0; top < job.length; top += LOADS_IN_FLIGHT) {
        Value x[LOADS_IN_FLIGHT][COLUMNS_PER_THREAD] = {};
#pragma unroll
        for (int r = 0; r < LOADS_IN_FLIGHT; r++, row += job.reduced.strides[0][0])
            for (int i = 0; i < COLUMNS_PER_THREAD; i++)
                if (top + r < job.length && has(i))
                    x[r][i] = SingleFloat::fetch(row + offset(i, 1), TN_FLOAT32);
#pragma unroll
        for (int r = 0; r < LOADS_IN_FLIGHT; r++)
            for (int i = 0; i < COLUMNS_PER_THREAD; i++)
                sums[i] += x[r][i];
    }
#pragma unroll
    for (int i = 0; i < COLUMNS_PER_THREAD; i++)
        if (has(i))
            reduce_store(job.output + offset(i, 0), job.output_dtype, &job.formula,
                         {sums[i], 0, 0});
}

} // namespace
