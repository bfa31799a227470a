// A plan's reductions, in the trees that a GPU's planners make: a thread fills each slot, and then
// a block merges each output's.
#include "backends/cuda/common/grid.cuh"
#include "backends/replay/element_value.h"
#include "backends/replay/fold_steps.h"
#include "backends/replay/tree.h"

namespace {

constexpr int64_t MOST_SLOTS = 1 << 22; // at a time

struct TreeReduceJob {
    Folding folding;
    Levels levels;
    int64_t first_output, outputs;
    Slot *slots; // for each output, two areas that levels merge to and fro
};

__device__ Slot *area_of(const TreeReduceJob &job, int64_t output, int level) {
    return job.slots + (2 * output + level % 2) * job.levels.capacity;
}

__device__ Slot follow(const Folding &folding, const Deal &deal, int64_t index, int64_t start,
                       Value centre, Slot slot) {
    const int64_t place = index - deal.first_slot;
    if (place < 0 || place % deal.slot_step != 0 || place / deal.slot_step >= deal.slots)
        return slot;
    const Elements &input = folding.input;
    for (int64_t at = deal.begin + place / deal.slot_step * deal.burst; at < deal.end;
         at += deal.slots * deal.burst) {
        for (int64_t i = at; i < min_i64(at + deal.burst, deal.end); i++)
            slot = take_element(&folding, manner_of(&folding, folding.fused), slot,
                                start + element_offset(&input, i), centre);
    }
    return slot;
}

__global__ void fill_slots(const __grid_constant__ TreeReduceJob job) {
    const Folding &folding = job.folding;
    const Tree &tree = folding.order.tree;
    const int64_t slots = tree.slots * tree.hands.count, thread = thread_in_grid();
    if (thread >= job.outputs * slots) return;
    const bool across = folding.starts.strides[0] < folding.input.strides[0];
    const int64_t output = across ? thread % job.outputs : thread / slots;
    const int64_t index = across ? thread / job.outputs : thread % slots;

    const int64_t start = element_offset(&folding.starts, job.first_output + output);
    const int64_t count = element_count(&folding.input),
                  row = folding.order.row ? folding.order.row : count;
    const int64_t shift = shift_of(&folding, start);
    const Value centre = element_at(&folding.centres, job.first_output + output);
    Slot slot = empty_slot(&folding);
    Deal deals[DEALS];
    for (int64_t i = 0; deals_of_row(deals, &tree, 0, count, row, shift,
                                     row_taken(&tree.hands, index / tree.slots, i));
         i++)
        for (const Deal &deal : deals)
            if (deal.begin < deal.end)
                slot = follow(folding, deal, index % tree.slots, start, centre, slot);
    area_of(job, output, 0)[index] = slot;
}

__device__ Slot merged(const Folding &folding, const Level &level, const Slot *slots, int64_t i) {
    const Slot empty = empty_slot(&folding);
    int64_t at = first_merged(&level, i);
    Slot slot = empty;
    for (int64_t member = 0; member < level.count && at < level.padded;
         member++, at += level.stride) {
        const Slot next = at < level.live ? slots[at] : empty;
        slot = member == 0 && !level.onto_empty
                   ? next
                   : fold_blend(level.blend, manner_of(&folding, folding.fused), slot, next);
    }
    return slot;
}

__global__ void merge_slots(const __grid_constant__ TreeReduceJob job) {
    const Folding &folding = job.folding;
    const int64_t output = blockIdx.x;
    for (int l = 0; l < job.levels.count; l++) {
        const Level &level = job.levels.all[l];
        for (int64_t i = threadIdx.x; i < level.remaining; i += blockDim.x)
            area_of(job, output, l + 1)[i] = merged(folding, level, area_of(job, output, l), i);
        __syncthreads();
    }
    if (threadIdx.x != 0) return;
    const Slot total = *area_of(job, output, job.levels.count);
    const Value parts[MAX_PARTS] = {total.first, total.second, total.count};
    for (int part = 0; part < folding.rule.parts; part++)
        reinterpret_cast<Value *>(folding.results[part])[job.first_output + output] = parts[part];
}

} // namespace

tn_status VARIANT(cuda_replay_reduce)(Launch *launch, const void *problem) {
    TreeReduceJob job = {*static_cast<const Folding *>(problem), {}, 0, 0, nullptr};
    list_levels(&job.levels, &job.folding);
    const Tree &tree = job.folding.order.tree;
    const int64_t outputs = element_count(&job.folding.starts), capacity = job.levels.capacity;
    const int64_t batch = clamp_i64(MOST_SLOTS / capacity, 1, outputs);
    const int threads = max_i64(power_of_two_within(capacity / 4, BLOCK_THREADS), WARP_THREADS);
    void *memory;
    TRY(launch->scratch(launch, &memory, 2 * batch * capacity * sizeof(Slot)));
    job.slots = static_cast<Slot *>(memory);
    for (; job.first_output < outputs; job.first_output += batch) {
        job.outputs = min_i64(batch, outputs - job.first_output);
        TRY(launch_threads(launch, fill_slots, job.outputs * tree.slots * tree.hands.count, job));
        TRY(launch_kernel(launch, merge_slots, job.outputs, 1, threads, job));
    }
    return TN_OK;
}
