// The integer work that the kernels which indices steer have in common.
#pragma once

#include "backends/cuda/common/grid.cuh"
#include "ops/index/addressing.h"
#include "ops/index/plan.h"

// A graph cannot wait for the check. There, an index that is out of range gathers zeros and
// scatters nothing.
tn_status check_indices(Launch *launch, const Indices &indices);

// Sorts the keys into scratch memory, and then makes the output hold the input. If the plan
// imitates atomics, it also waits to tell the launch whether they are contended.
tn_status start_scatter(Launch *launch, SortedKeys *sorted, const Scatter &scatter,
                        const ScatterPlan &plan);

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

// The widest word, up to a pack, that all of these are multiples of.
inline int64_t common_word(const void *first, const void *second, int64_t bytes) {
    return int64_t(1) << __builtin_ctzl(uintptr_t(first) | uintptr_t(second) | bytes | PACK_BYTES);
}
