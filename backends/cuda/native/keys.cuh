// The integer work that the kernels which indices steer have in common.
#pragma once

#include "backends/cuda/common/alarm.cuh"
#include "ops/index/addressing.h"
#include "ops/index/plan.h"

tn_status queue_check(const Launch *launch, const Indices &indices, Alarm alarm);

// Waits for the stream, and fails if an index is out of range.
tn_status check_indices(Launch *launch, const Indices &indices);

// Calls `queue` with an Alarm, for kernels that read the indices through checked_index. A graph
// cannot wait for the check. There, an index that is out of range gathers zeros and scatters
// nothing.
template <typename Queue>
tn_status with_checked(Launch *launch, const Indices &indices, Queue queue) {
    if (indices.are_valid || launch->capturing) return queue(Alarm{});
    if (!indices.may_write_first) {
        TRY(check_indices(launch, indices));
        return queue(Alarm{});
    }
    bool was_raised = false;
    constexpr int64_t FEW_INDICES = 1 << 18; // which are quicker to read twice than to wait behind
    if (indices.count <= FEW_INDICES)
        TRY(watch_ahead(
            launch, &was_raised, [&](Alarm alarm) { return queue_check(launch, indices, alarm); },
            [&] { return queue(Alarm{}); }));
    else
        TRY(watch(launch, &was_raised, queue));
    return was_raised ? check_indices(launch, indices) : TN_OK;
}

// For INDEX_STRICT and INDEX_FROM_END.
__device__ inline int64_t checked_index(const Indices &indices, int64_t index, Alarm alarm) {
    if (indices.rule == INDEX_FROM_END && index < 0) index += indices.size;
    if (uint64_t(index) < uint64_t(indices.size)) return index;
    alarm.raise();
    return NO_KEY;
}

// Into scratch memory. If the plan imitates atomics, this also waits to tell the launch whether
// they are contended.
tn_status sort_keys(Launch *launch, SortedKeys *sorted, const Scatter &scatter,
                    const ScatterPlan &plan, Alarm alarm);

// Lists where each key's group starts among the sorted keys, and then where the last one ends.
tn_status find_groups(Launch *launch, const int64_t **starts, const Scatter &scatter,
                      SortedKeys sorted);

// Makes the output hold the input.
tn_status start_output(const Launch *launch, const Scatter &scatter);

// Finishes a scatter whose op is SCATTER_ASSIGN.
tn_status assign_rows(const Launch *launch, const Scatter &scatter, SortedKeys sorted);

// A scatter in which each entry has some threads. Those of a group's first entry do its work.
struct GroupThreads {
    Scatter scatter;
    SortedKeys sorted;
    Divider per_entry, entries;

    static GroupThreads of(const Scatter &scatter, SortedKeys sorted, int64_t per_entry) {
        return {scatter, sorted, Divider::by(per_entry), Divider::by(scatter.count)};
    }

    int64_t count() const {
        return scatter.outer * scatter.count * per_entry.divisor;
    }

    struct Share {
        KeyGroup group; // empty if the thread has no work
        int64_t outer, lane;
    };

    __device__ Share share() const {
        const int64_t thread = thread_in_grid(), entry = per_entry.quotient(thread);
        const int64_t outer = entries.quotient(entry);
        if (outer >= scatter.outer) return {};
        return {group_at(&scatter, sorted, entry - outer * scatter.count), outer,
                thread - entry * per_entry.divisor};
    }
};
