// Reductions in ORDER_PAIRWISE. Each pass replaces aligned stretches by their subtrees, until one
// is left for each output. Missing elements count as the identity, which changes no sum or product.
#include "backends/cuda/replay/reduce_pairwise.cuh"

#include "backends/cuda/common/access.cuh"
#include "backends/cuda/common/thread_group.cuh"
#include "backends/replay/element_value.h"
#include "backends/replay/planned_reduction.h"

namespace {

constexpr int LOADS_IN_FLIGHT = 4;
constexpr int ROWS_PER_THREAD = 4 * LOADS_IN_FLIGHT;

struct PairwisePassJob {
    const char *input, *gradient; // with the latter, terms are dy * (x - centre)
    tn_dtype dtype;
    Term term;
    bool squares; // of x - centre
    Elements centres;
    int64_t outputs, count;
    Indexer<1> starts, positions;
    int64_t stretch, stretches; // how long they are, and how many an output has
    int warps;                  // that share a stretch, in reduce_along: a power of two
    Value *subtrees;            // [stretches][outputs], or NULL in the last pass
    Finish finish;
};

// Packs that are put together element by element, since they are not aligned, or not dense. One may
// cross from one row of a rank-2 sequence to the next.
template <typename Access>
struct Gathered : Access {};

template <typename Access>
__device__ typename Access::Raw fetch(Access, const PairwisePassJob &job, const char *data,
                                      int64_t position) {
    return Access::fetch(data + job.positions.at(position).of[0], job.dtype);
}

template <typename Access>
__device__ typename Access::Raw fetch(Gathered<Access>, const PairwisePassJob &job,
                                      const char *data, int64_t position) {
    constexpr int SIZE = PACK_BYTES / Access::LANES;
    using Word =
        std::conditional_t<SIZE == 2, uint16_t, std::conditional_t<SIZE == 4, uint32_t, uint64_t>>;
    const auto &positions = job.positions;
    const int64_t width = positions.rank == 1 ? job.count : positions.sizes[0].divisor,
                  row = positions.rank == 1 ? 0 : positions.sizes[0].quotient(position),
                  column = position - row * width, stride = positions.strides[0][0];
    const char *in_row = data + row * positions.strides[1][0] + column * stride,
               *in_next = in_row + positions.strides[1][0] - width * stride;
    const int left = int(min_i64(job.count - position, Access::LANES)),
              left_in_row = int(min_i64(width - column, Access::LANES));
    Word words[Access::LANES] = {};
#pragma unroll
    for (int i = 0; i < Access::LANES; i++)
        if (i < left)
            words[i] =
                *reinterpret_cast<const Word *>((i < left_in_row ? in_row : in_next) + i * stride);
    typename Access::Raw raw;
    memcpy(&raw, words, sizeof raw);
    return raw;
}

template <typename>
constexpr bool IS_GATHERED = false;
template <typename Access>
constexpr bool IS_GATHERED<Gathered<Access>> = true;

template <ReduceOp REDUCE_OP, typename Access>
struct Reader {
    static constexpr int LANES = Access::LANES;
    using Pack = Values<LANES>;
    const PairwisePassJob &job;
    int64_t start, count; // the latter is 0 past the last output
    Pack centres;

    // The lanes' outputs are `spacing` apart.
    __device__ Reader(const PairwisePassJob &job, int64_t output, int spacing)
        : job(job), start(job.starts.at(output).of[0]), count(output < job.outputs ? job.count : 0),
          centres() {
        if (count == 0 || !(job.squares || job.gradient)) return;
        const Elements &all = job.centres;
        const bool are_dense = all.data && all.dtype == VALUE_DTYPE &&
                               all.strides[0] == sizeof(Value) && all.sizes[0] == job.outputs;
#pragma unroll
        for (int i = 0; i < LANES; i++)
            centres.lane[i] = are_dense
                                  ? reinterpret_cast<const Value *>(all.data)[output + i * spacing]
                              : i == 0 || spacing ? element_at(&all, output + i)
                                                  : centres.lane[0];
    }

    __device__ void take_terms(Pack &x, int64_t position) const {
        if (job.gradient) {
            const Pack dy = Access::unpack(fetch(Access(), job, job.gradient + start, position));
            for (int i = 0; i < LANES; i++)
                x.lane[i] = dy.lane[i] * (x.lane[i] - centres.lane[i]);
        } else if (job.squares) {
            for (int i = 0; i < LANES; i++)
                x.lane[i] = term_of(TERM_SQUARE, x.lane[i] - centres.lane[i], 0);
        } else if (job.term != TERM_ITSELF) {
            for (Value &lane : x.lane)
                lane = job.term == TERM_MAGNITUDE ? fabs(lane) : Value(lane != 0);
        }
    }

    // The terms of the packs at positions first, first + step, ...
    __device__ void read(Pack (&terms)[LOADS_IN_FLIGHT], int64_t first, int step) const {
        typename Access::Raw raw[LOADS_IN_FLIGHT] = {};
#pragma unroll
        for (int p = 0; p < LOADS_IN_FLIGHT; p++)
            if (first + p * step < count)
                raw[p] = fetch(Access(), job, job.input + start, first + p * step);
#pragma unroll
        for (int p = 0; p < LOADS_IN_FLIGHT; p++) {
            const int64_t position = first + p * step;
            terms[p] = Access::unpack(raw[p]);
            if (position < count) take_terms(terms[p], position);
            const int64_t whole = IS_GATHERED<Access> ? LANES : 1;
            if (position + whole <= count) continue;
#pragma unroll
            for (int i = 0; i < LANES; i++)
                if (position + i >= count) terms[p].lane[i] = reduce_identity(REDUCE_OP).value;
        }
    }
};

__device__ __noinline__ void finish_output(const Finish &finish, int64_t output, Value total) {
    finish.store(output, total);
}

// Adding zero takes the sign from a zero.
__device__ void deliver(const PairwisePassJob &job, int64_t stretch, int64_t output,
                        Value subtree) {
    if (output >= job.outputs) return;
    if (job.subtrees)
        job.subtrees[stretch * job.outputs + output] = subtree + 0;
    else
        finish_output(job.finish, output, subtree + 0);
}

// A row of the block, which is a warp at most, takes its part of a stretch in rounds. Each lane
// keeps the subtree of one round.
template <ReduceOp REDUCE_OP, typename Access>
__global__ void __launch_bounds__(BLOCK_THREADS, 4)
    reduce_along(const __grid_constant__ PairwisePassJob job) {
    wait_for_turn();
    const int shift = __ffs(job.warps) - 1, part = threadIdx.y & (job.warps - 1);
    const int64_t group = (int64_t(blockIdx.x) * blockDim.y + threadIdx.y) >> shift;
    const int64_t output = group / job.stretches, stretch = group - output * job.stretches;
    const Reader<REDUCE_OP, Access> reader(job, output, 0);
    const int step = blockDim.x * Access::LANES;
    const int64_t span = job.stretch >> shift, first = stretch * job.stretch + part * span;
    const int end = int(min_i64(span, job.count));
    Value own = reduce_identity(REDUCE_OP).value;
    for (int round = 0, done = 0; done < end; round++, done += LOADS_IN_FLIGHT * step) {
        Values<Access::LANES> terms[LOADS_IN_FLIGHT];
        Value subtrees[LOADS_IN_FLIGHT];
        reader.read(terms, first + done + threadIdx.x * Access::LANES, step);
#pragma unroll
        for (int p = 0; p < LOADS_IN_FLIGHT; p++)
            subtrees[p] = reduce_lanes<REDUCE_OP>(tree_of<REDUCE_OP, Access::LANES>(terms[p].lane),
                                                  blockDim.x);
        if (round == threadIdx.x) own = tree_of<REDUCE_OP, LOADS_IN_FLIGHT>(subtrees);
    }
    own = reduce_lanes<REDUCE_OP>(own, blockDim.x);
    if (job.warps > 1) {
        __shared__ Value of_warps[BLOCK_THREADS / WARP_THREADS];
        if (threadIdx.x == 0) of_warps[threadIdx.y] = own;
        __syncthreads();
        own = reduce_shared<REDUCE_OP>(of_warps + threadIdx.y - part, job.warps);
    }
    if (threadIdx.x == 0 && part == 0) deliver(job, stretch, output, own);
}

template <ReduceOp REDUCE_OP, int LANES>
__device__ Values<LANES> merged(Values<LANES> a, const Values<LANES> &b) {
    for (int i = 0; i < LANES; i++)
        a.lane[i] = combine(REDUCE_OP, a.lane[i], b.lane[i]);
    return a;
}

// A block takes a stretch of a strip of outputs: each of its columns a pack of those, and each of
// its rows a part of the stretch.
template <ReduceOp REDUCE_OP, typename Access>
__global__ void __launch_bounds__(BLOCK_THREADS, 3)
    reduce_across(const __grid_constant__ PairwisePassJob job) {
    using Pack = Values<Access::LANES>;
    wait_for_turn();
    const unsigned strips = gridDim.x / unsigned(job.stretches), stretch = blockIdx.x / strips;
    const int64_t output =
        (int64_t(blockIdx.x % strips) * blockDim.x + threadIdx.x) * Access::LANES;
    const Reader<REDUCE_OP, Access> reader(job, output, 1);
    const int64_t first = stretch * job.stretch + threadIdx.y * ROWS_PER_THREAD;
    Pack own = {}, waiting[2] = {}; // subtrees of one round and of two, as in a binary counter
#pragma unroll 1
    for (int round = 0; round < ROWS_PER_THREAD / LOADS_IN_FLIGHT; round++) {
        Pack terms[LOADS_IN_FLIGHT];
        reader.read(terms, first + round * LOADS_IN_FLIGHT, 1);
        own = merged<REDUCE_OP>(merged<REDUCE_OP>(terms[0], terms[1]),
                                merged<REDUCE_OP>(terms[2], terms[3]));
        if (round % 2 == 0)
            waiting[0] = own;
        else if (round == 1)
            waiting[1] = merged<REDUCE_OP>(waiting[0], own);
    }
    own = merged<REDUCE_OP>(waiting[1], merged<REDUCE_OP>(waiting[0], own));

    __shared__ Pack rows[BLOCK_THREADS];
    const int thread = threadIdx.y * blockDim.x + threadIdx.x;
    for (int half = 1; half < blockDim.y; half *= 2) {
        if ((threadIdx.y & (2 * half - 1)) == half) rows[thread] = own;
        __syncthreads();
        if ((threadIdx.y & (2 * half - 1)) == 0)
            own = merged<REDUCE_OP>(own, rows[thread + half * blockDim.x]);
    }
    if (threadIdx.y > 0) return;
#pragma unroll
    for (int i = 0; i < Access::LANES; i++)
        deliver(job, stretch, output + i, own.lane[i]);
}

Elements values_at(void *data, int64_t count, int64_t step = 1) {
    return {static_cast<char *>(data), VALUE_DTYPE, 1, {count}, {step * int64_t(sizeof(Value))}, 0};
}

bool packs_fit(const PairwisePassJob &job, const Elements &dense, const Elements &other) {
    const int64_t size = dtype_size(job.dtype);
    bool fit = is_aligned(job.input) && is_aligned(job.gradient) && dense.strides[0] == size &&
               dense.sizes[0] * size % PACK_BYTES == 0;
    for (int dim = 1; dim < dense.rank; dim++)
        fit &= dense.strides[dim] % PACK_BYTES == 0;
    for (int dim = 0; dim < other.rank; dim++)
        fit &= other.sizes[dim] == 1 || other.strides[dim] % PACK_BYTES == 0;
    return fit;
}

// Sets the job's stretches and subtrees.
template <ReduceOp REDUCE_OP, typename Access>
tn_status launch_pass(Launch *launch, PairwisePassJob &job, bool across) {
    constexpr int64_t LANES = Access::LANES, ROUNDS = 4, DEEP_ROWS = 16;
    dim3 block;
    job.warps = 1;
    if (across) {
        const int rows = power_of_two_within(ceil_div(job.count, ROWS_PER_THREAD), DEEP_ROWS);
        block = block_of_width(job.outputs / LANES, BLOCK_THREADS / rows);
        job.stretch = block.y * ROWS_PER_THREAD;
    } else {
        block = block_of_width(ceil_div(job.count, LANES * LOADS_IN_FLIGHT), WARP_THREADS);
        const int64_t round = block.x * LANES * LOADS_IN_FLIGHT;
        const bool takes_whole = job.count <= WARP_THREADS * round &&
                                 job.outputs >= launch->hardware->processors * WARP_THREADS;
        if (!takes_whole) job.warps = power_of_two_within(ceil_div(job.count, round), block.y);
        const int64_t at_once = round * job.warps;
        job.stretch = at_once * power_of_two_within(ceil_div(job.count, at_once),
                                                    takes_whole ? WARP_THREADS : ROUNDS);
    }
    job.stretches = ceil_div(job.count, job.stretch);
    void *memory = nullptr;
    if (job.stretches > 1)
        TRY(launch->scratch(launch, &memory, job.stretches * job.outputs * sizeof(Value)));
    job.subtrees = static_cast<Value *>(memory);
    const int64_t blocks = across ? job.stretches * ceil_div(job.outputs / LANES, block.x)
                                  : ceil_div(job.stretches * job.outputs * job.warps, block.y);
    auto kernel = reduce_along<REDUCE_OP, Access>;
    if constexpr (!IS_GATHERED<Access>)
        if (across) kernel = reduce_across<REDUCE_OP, Access>;
    return launch_early(launch, kernel, blocks, 1, block, job);
}

tn_status launch_sums(Launch *launch, PairwisePassJob &job, const Elements &starts,
                      const Elements &positions, bool across) {
    const bool fit = across ? packs_fit(job, starts, positions) : packs_fit(job, positions, starts);
    const bool can_gather =
        !across && positions.rank <= 2 && positions.sizes[0] * dtype_size(job.dtype) >= PACK_BYTES;
    return with_access(job.dtype, fit || can_gather, [&](auto access) {
        using Access = decltype(access);
        if constexpr (Access::LANES > 1)
            if (!fit) return launch_pass<REDUCE_SUM, Gathered<Access>>(launch, job, across);
        return launch_pass<REDUCE_SUM, Access>(launch, job, across);
    });
}

// Completes a job that has its input, its terms and its finish.
tn_status launch_passes(Launch *launch, PairwisePassJob job, Elements starts, Elements positions,
                        bool multiplies = false) {
    job.dtype = positions.dtype;
    job.outputs = element_count(&starts);
    for (;;) {
        job.count = element_count(&positions);
        job.starts = indexer_of(starts);
        job.positions = indexer_of(positions);
        const bool across = job.outputs > 1 && starts.strides[0] < positions.strides[0];
        TRY(multiplies ? (launch_pass<REDUCE_PRODUCT, Single>(launch, job, across))
                       : launch_sums(launch, job, starts, positions, across));
        if (job.stretches == 1) return TN_OK;
        job.input = reinterpret_cast<const char *>(job.subtrees);
        job.gradient = nullptr;
        job.dtype = VALUE_DTYPE;
        job.term = TERM_ITSELF;
        job.squares = false;
        starts = values_at(nullptr, job.outputs);
        positions = values_at(nullptr, job.stretches, job.outputs);
    }
}

tn_status reduce_part(Launch *launch, const PlannedReduction &planned, int part) {
    const Update step = planned.reducer.update;
    const bool is_dot = step == UPDATE_PAIR && part == 1;
    PairwisePassJob job = {};
    job.input = step == UPDATE_PAIR && part == 0 ? planned.gradient : planned.input.data;
    job.gradient = is_dot ? planned.gradient : nullptr;
    job.term = planned.term == TERM_POWER ? TERM_ITSELF : planned.term; // powers come mapped
    job.squares = step == UPDATE_SQUARES || planned.term == TERM_SQUARE;
    job.centres = planned.centres;
    job.finish = finish_into(values_at(planned.results[part], element_count(&planned.starts)));
    return launch_passes(launch, job, planned.starts, planned.input, step == UPDATE_PRODUCT);
}

tn_status sum_terms(Launch *launch, const Reduction &reduction, Term term, const Elements &centres,
                    const Finish &finish) {
    PairwisePassJob job = {};
    job.input = reduction.reduced.operands[0].data;
    job.term = term;
    job.squares = term == TERM_SQUARE;
    job.centres = centres;
    job.finish = finish;
    return launch_passes(launch, job, elements_of(reduction.kept, 1),
                         elements_of(reduction.reduced, 0));
}

// Leaves the means in scratch memory.
tn_status sum_squared_deviations(Launch *launch, Elements *means, const Reduction &reduction,
                                 const Finish &finish) {
    void *memory;
    TRY(launch->scratch(launch, &memory, reduction.kept.count * sizeof(Value)));
    *means = values_at(memory, reduction.kept.count);
    TRY(sum_terms(launch, reduction, TERM_ITSELF, {},
                  finish_into(*means, double(reduction.reduced.count))));
    return sum_terms(launch, reduction, TERM_SQUARE, *means, finish);
}

} // namespace

tn_status VARIANT(cuda_reduce_pairwise)(Launch *launch, const void *problem) {
    const PlannedReduction &planned = *static_cast<const PlannedReduction *>(problem);
    if (planned.reducer.parts == MAX_PARTS)
        return FAIL(TN_ERROR_UNSUPPORTED, "cuda has only sums and products in pairwise order");
    for (int part = 0; part < planned.reducer.parts; part++)
        TRY(reduce_part(launch, planned, part));
    return TN_OK;
}

tn_status VARIANT(cuda_sum_pairwise)(Launch *launch, const void *problem) {
    const Reduction &reduction = *static_cast<const Reduction *>(problem);
    const Formula &formula = reduction.formula;
    const Finish finish = finish_of(reduction);
    Elements means;
    return formula.reduce_op == REDUCE_MOMENTS
               ? sum_squared_deviations(launch, &means, reduction, finish)
               : sum_terms(launch, reduction, formula.term, values_at(nullptr, 1), finish);
}

tn_status VARIANT(find_pairwise_moments)(Launch *launch, PairwiseMoments *moments,
                                         const Reduction &reduction) {
    void *squares;
    Elements means;
    TRY(launch->scratch(launch, &squares, reduction.kept.count * sizeof(Value)));
    TRY(sum_squared_deviations(launch, &means, reduction,
                               finish_into(values_at(squares, reduction.kept.count))));
    *moments = {reinterpret_cast<const Value *>(means.data), static_cast<const Value *>(squares)};
    return TN_OK;
}
