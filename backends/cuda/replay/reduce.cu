// A plan's reductions, in the trees that a GPU's planners make: a thread fills each slot, and then
// a block merges each output's.
#include "backends/cuda/common/grid.cuh"
#include "backends/replay/element_value.h"
#include "backends/replay/reducers.h"
#include "backends/replay/tree.h"

namespace {

constexpr int64_t MOST_SLOTS = 1 << 22; // at a time

struct TreeReduceJob {
    PlannedReduction planned;
    Levels levels;
    int64_t first_output, outputs;
    Slot *slots; // for each output, two areas that levels merge to and fro
};

__device__ Slot *area_of(const TreeReduceJob &job, int64_t output, int level) {
    return job.slots + (2 * output + level % 2) * job.levels.capacity;
}

__device__ Slot follow(const PlannedReduction &planned, const Assignment &assignment, int64_t index,
                       int64_t start, Value centre, Slot slot) {
    const int64_t place = index - assignment.first_slot;
    if (place < 0 || place % assignment.slot_step != 0 ||
        place / assignment.slot_step >= assignment.slots)
        return slot;
    const Elements &input = planned.input;
    for (int64_t at = assignment.begin + place / assignment.slot_step * assignment.vector_width;
         at < assignment.end; at += assignment.slots * assignment.vector_width) {
        for (int64_t i = at; i < min_i64(at + assignment.vector_width, assignment.end); i++)
            slot = take_element(&planned, slot_mode_of(&planned, planned.fused), slot,
                                start + element_offset(&input, i), centre);
    }
    return slot;
}

__global__ void fill_slots(const __grid_constant__ TreeReduceJob job) {
    const PlannedReduction &planned = job.planned;
    const Tree &tree = planned.order.tree;
    const int64_t slots = tree.slots * tree.row_groups.count, thread = thread_in_grid();
    if (thread >= job.outputs * slots) return;
    const bool across = planned.starts.strides[0] < planned.input.strides[0];
    const int64_t output = across ? thread % job.outputs : thread / slots;
    const int64_t index = across ? thread / job.outputs : thread % slots;

    const int64_t start = element_offset(&planned.starts, job.first_output + output);
    const int64_t count = element_count(&planned.input),
                  row = planned.order.row ? planned.order.row : count;
    const int64_t shift = shift_of(&planned, start);
    const Value centre = element_at(&planned.centres, job.first_output + output);
    Slot slot = empty_slot(&planned);
    Assignment assignments[ROW_PARTS];
    for (int64_t i = 0; assign_tree_row(assignments, &tree, 0, count, row, shift,
                                        row_taken(&tree.row_groups, index / tree.slots, i));
         i++)
        for (const Assignment &assignment : assignments)
            if (assignment.begin < assignment.end)
                slot = follow(planned, assignment, index % tree.slots, start, centre, slot);
    area_of(job, output, 0)[index] = slot;
}

__device__ Slot merged(const PlannedReduction &planned, const Level &level, const Slot *slots,
                       int64_t i) {
    const Slot empty = empty_slot(&planned);
    int64_t at = first_merged(&level, i);
    Slot slot = empty;
    for (int64_t member = 0; member < level.count && at < level.padded;
         member++, at += level.stride) {
        const Slot next = at < level.live ? slots[at] : empty;
        slot =
            member == 0 && !level.onto_empty
                ? next
                : combine_slots(level.combine, slot_mode_of(&planned, planned.fused), slot, next);
    }
    return slot;
}

__global__ void merge_slots(const __grid_constant__ TreeReduceJob job) {
    const PlannedReduction &planned = job.planned;
    const int64_t output = blockIdx.x;
    for (int l = 0; l < job.levels.count; l++) {
        const Level &level = job.levels.all[l];
        for (int64_t i = threadIdx.x; i < level.remaining; i += blockDim.x)
            area_of(job, output, l + 1)[i] = merged(planned, level, area_of(job, output, l), i);
        __syncthreads();
    }
    const int64_t first = (job.first_output + output) * planned.survivors;
    for (int64_t i = threadIdx.x; i < planned.survivors; i += blockDim.x) {
        const Slot survivor = area_of(job, output, job.levels.count)[i];
        const Value parts[MAX_PARTS] = {survivor.first, survivor.second, survivor.count};
        for (int part = 0; part < planned.reducer.parts; part++)
            reinterpret_cast<Value *>(planned.results[part])[first + i] = parts[part];
    }
}

} // namespace

tn_status VARIANT(cuda_replay_reduce)(Launch *launch, const void *problem) {
    TreeReduceJob job = {*static_cast<const PlannedReduction *>(problem), {}, 0, 0, nullptr};
    list_levels(&job.levels, &job.planned);
    const Tree &tree = job.planned.order.tree;
    const int64_t outputs = element_count(&job.planned.starts), capacity = job.levels.capacity;
    const int64_t batch = clamp_i64(MOST_SLOTS / capacity, 1, outputs);
    const int threads = max_i64(power_of_two_within(capacity / 4, BLOCK_THREADS), WARP_THREADS);
    void *memory;
    TRY(launch->scratch(launch, &memory, 2 * batch * capacity * sizeof(Slot)));
    job.slots = static_cast<Slot *>(memory);
    for (; job.first_output < outputs; job.first_output += batch) {
        job.outputs = min_i64(batch, outputs - job.first_output);
        TRY(launch_threads(launch, fill_slots, job.outputs * tree.slots * tree.row_groups.count,
                           job));
        TRY(launch_kernel(launch, merge_slots, job.outputs, 1, threads, job));
    }
    return TN_OK;
}
