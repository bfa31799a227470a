// Folds in ORDER_PAIRWISE. Each pass replaces aligned stretches by their subtrees, until one is
// left for each output. Missing elements are empty slots, which change no sum or product.
#include "backends/cuda/eights.cuh"
#include "backends/replay/element_value.h"
#include "backends/replay/fold_steps.h"

namespace {

constexpr int RADIX = EIGHT;

struct Job {
    Folding folding;
    int64_t outputs, count;
    int lanes;          // that share a stretch, reading along
    int64_t stretches;  // for each output
    const Slot *leaves; // the last pass's [count][outputs], or NULL for the input
    Slot *subtrees;     // this pass's [stretches][outputs], or NULL for the results
    bool reads_eights;
};

template <Step STEP>
struct Folder {
    static constexpr Blend BLEND = STEP == STEP_PRODUCT ? BLEND_PRODUCT
                                   : STEP == STEP_PAIR  ? BLEND_PAIR
                                                        : BLEND_SUM;

    const Job &job;
    int64_t output, start;
    Value centre;

    __device__ Folder(const Job &job, int64_t output)
        : job(job), output(output), start(element_offset(&job.folding.starts, output)),
          centre(element_at(&job.folding.centres, output)) {}

    static __device__ Manner manner() {
        return {true, TN_NO_DTYPE, TN_NO_DTYPE};
    }
    static __device__ Slot empty() {
        return {Value(STEP == STEP_PRODUCT), 0, 0};
    }
    static __device__ Slot merged(Slot a, Slot b) {
        return fold_blend(BLEND, manner(), a, b);
    }

    static __device__ Slot tree_of(Slot (&slots)[RADIX]) {
#pragma unroll
        for (int half = 1; half < RADIX; half *= 2)
#pragma unroll
            for (int i = 0; i < RADIX; i += 2 * half)
                slots[i] = merged(slots[i], slots[i + half]);
        return slots[0];
    }

    // The first of each `lanes` lanes gets their tree.
    static __device__ Slot tree_across_lanes(Slot slot, int lanes) {
        for (int half = 1; half < lanes; half *= 2) {
            const Value second = STEP == STEP_PAIR ? __shfl_down_sync(~0U, slot.second, half) : 0;
            slot = merged(slot, {__shfl_down_sync(~0U, slot.first, half), second, 0});
        }
        return slot;
    }

    __device__ int64_t offset_of(int64_t position) const {
        const Elements &input = job.folding.input;
        return start +
               (input.rank == 1 ? position * input.strides[0] : element_offset(&input, position));
    }

    __device__ Slot leaf_of(Value x, Value dy) const {
        const Term term = job.folding.term; // powers come mapped
        return fold_step(STEP, manner(), empty(), term == TERM_POWER ? x : term_of(term, x, 0), dy,
                         centre);
    }

    __device__ Slot leaf_at(int64_t position) const {
        if (position >= job.count) return empty();
        if (job.leaves) return job.leaves[position * job.outputs + output];
        const Elements &input = job.folding.input;
        const int64_t offset = offset_of(position);
        const Value x = load_value(input.data + offset, input.dtype);
        return leaf_of(x, STEP == STEP_PAIR ? load_value(job.folding.gradient + offset, input.dtype)
                                            : x);
    }

    __device__ Slot subtree_of_leaves(int64_t first) const {
        Slot slots[RADIX];
        if (VALUE_DTYPE == TN_FLOAT32 && job.reads_eights && first + RADIX <= job.count) {
            const Elements &input = job.folding.input;
            const int64_t offset = offset_of(first);
            const Eight x = load_eight(input.data + offset, input.dtype),
                        dy = STEP == STEP_PAIR
                                 ? load_eight(job.folding.gradient + offset, input.dtype)
                                 : x;
#pragma unroll
            for (int i = 0; i < RADIX; i++)
                slots[i] = leaf_of(x.lane[i], dy.lane[i]);
            return tree_of(slots);
        }
#pragma unroll
        for (int i = 0; i < RADIX; i++)
            slots[i] = leaf_at(first + i);
        return tree_of(slots);
    }

    __device__ void deliver(int64_t stretch, Slot slot) const {
        if (job.subtrees) {
            job.subtrees[stretch * job.outputs + output] = slot;
            return;
        }
        reinterpret_cast<Value *>(job.folding.results[0])[output] = slot.first + 0;
        if (STEP == STEP_PAIR)
            reinterpret_cast<Value *>(job.folding.results[1])[output] = slot.second + 0;
    }
};

// A stretch is RADIX rounds, in each of which every lane takes RADIX neighbours. With one lane,
// neighbouring threads have neighbouring outputs; with more, neighbouring elements.
template <Step STEP>
__global__ void fold_stretches(const __grid_constant__ Job job) {
    const int64_t team = thread_in_grid() / job.lanes, lane = threadIdx.x % job.lanes;
    const int64_t stretch = team / job.outputs, round = RADIX * job.lanes;
    const Folder<STEP> folder(job, team % job.outputs);
    Slot rounds[RADIX];
#pragma unroll 1
    for (int i = 0; i < RADIX; i++) {
        // Teams past the last stretch find no leaves, but keep their warp whole.
        rounds[i] =
            i * round < job.count
                ? folder.tree_across_lanes(
                      folder.subtree_of_leaves((stretch * RADIX + i) * round + lane * RADIX),
                      job.lanes)
                : folder.empty();
    }
    if (lane == 0 && stretch < job.stretches) folder.deliver(stretch, folder.tree_of(rounds));
}

tn_status run_pass(const Launch *launch, const Job &job) {
    const int64_t threads = job.outputs * job.stretches * job.lanes;
    switch (job.folding.rule.step) {
    case STEP_SUM: return launch_threads(launch, fold_stretches<STEP_SUM>, threads, job);
    case STEP_PRODUCT: return launch_threads(launch, fold_stretches<STEP_PRODUCT>, threads, job);
    case STEP_SQUARES: return launch_threads(launch, fold_stretches<STEP_SQUARES>, threads, job);
    case STEP_PAIR: return launch_threads(launch, fold_stretches<STEP_PAIR>, threads, job);
    default: return FAIL(TN_ERROR_UNSUPPORTED, "cuda has only sums and products in pairwise order");
    }
}

bool can_read_eights(const Folding &folding) {
    bool can = lies_in_eights(folding.input) && is_aligned(folding.gradient);
    for (int dim = 0; dim < folding.starts.rank; dim++)
        can &= folding.starts.sizes[dim] == 1 || folding.starts.strides[dim] % PACK_BYTES == 0;
    return can;
}

} // namespace

tn_status VARIANT(cuda_fold_pairwise)(Launch *launch, const void *problem) {
    const Folding &folding = *static_cast<const Folding *>(problem);
    Job job = {
        folding, element_count(&folding.starts), element_count(&folding.input), 0, 0, nullptr,
        nullptr, can_read_eights(folding)};
    bool reads_across = job.outputs > 1 && folding.starts.strides[0] < folding.input.strides[0];
    for (;;) {
        job.lanes =
            reads_across ? 1 : power_of_two_within(ceil_div(job.count, RADIX), WARP_THREADS);
        job.stretches = ceil_div(job.count, RADIX * RADIX * job.lanes);
        void *memory = nullptr;
        if (job.stretches > 1)
            TRY(launch->scratch(launch, &memory, job.stretches * job.outputs * sizeof(Slot)));
        job.subtrees = static_cast<Slot *>(memory);
        TRY(run_pass(launch, job));
        if (job.stretches == 1) return TN_OK;
        job.leaves = job.subtrees;
        job.reads_eights = false;
        job.count = job.stretches;
        reads_across = job.outputs >= WARP_THREADS;
    }
}
