// What the warps of mma_attention.cu agree on: their tile of 16 * GROUPS rows, and shared memory.
//
// Whatever their sizes, keys and values arrive as panels of a block's 128 rows and 64 columns:
// first the keys', and then the values'. Four warps load them, and four compute.
#pragma once

#include "backends/cuda/attention/partials.cuh"

constexpr int ROLE_THREADS = 128, ROLE_WARPS = ROLE_THREADS / WARP_THREADS;
constexpr int MMA_THREADS = 2 * ROLE_THREADS;
constexpr int PANEL_COLUMNS = 64, VALUE_PANELS = 2, TILE_COLUMNS = VALUE_PANELS * PANEL_COLUMNS;

// The heads that share keys and values make a group. Its rows go query by query.
struct MmaJob {
    Attention attention;
    SpanTable table;
    Partials partials;                    // only with splits
    NarrowDivider splits, tiles, groups;  // of a tile, a group and a sample
    NarrowDivider group;                  // its heads
    NarrowDivider key_heads, value_heads; // the query heads that share one
    float scale;
    bool is_invariant, scans_mask, merges_in_cluster;
    bool has_aligned_queries, has_aligned_keys, has_aligned_values;
};

template <int ROWS>
using Panel = char[ROWS * hopper::SWIZZLE_BYTES];

// It fits the 99 KiB that sm_86 allows, and two fit an SM of sm_90.
template <int GROUPS>
struct MmaMemory {
    static constexpr int ROWS = 16 * GROUPS, STAGES = GROUPS == 1 ? 5 : 4;

    // Queries come again with each panel of keys, so that no head is too large for shared memory.
    struct Stage {
        Panel<KEY_BLOCK> block;
        Panel<ROWS> queries;
    } stages[STAGES];
    Panel<ROWS> weights[KEY_BLOCK / PANEL_COLUMNS];
    alignas(16) float largest[ROWS][ROLE_WARPS], lanes[ROWS][QUAD][ROLE_WARPS];
    Span spans[ROWS]; // empty for a row that is not in the pass
};

// Here the next panel is ready, and the one before it has been used. Unlike __syncthreads, this
// barrier lets the two roles reach it by different instructions.
__device__ inline void hand_over_panel() {
    asm volatile("barrier.sync 1;" ::: "memory");
}

__device__ inline int panels_of(int columns) {
    return (columns + PANEL_COLUMNS - 1) / PANEL_COLUMNS;
}

template <int GROUPS>
struct MmaTile {
    static constexpr int ROWS = 16 * GROUPS;
    static_assert(ROWS <= WARP_THREADS);
    const MmaJob &job;
    int split, sample, head;
    int top, rows;     // among the group's
    int left, columns; // of the values
    Span span;         // in every warp, of the row that has the lane's number

    // The tiles of late queries see the most keys, so they start first.
    __device__ explicit MmaTile(const MmaJob &of) : job(of) {
        unsigned position = blockIdx.x;
        split = job.splits.take(position);
        top = (job.tiles.divisor - 1 - job.tiles.take(position)) * ROWS;
        head = job.groups.take(position) * job.group.divisor;
        sample = position;
        rows = min(int(job.attention.queries * job.group.divisor) - top, ROWS);
        left = blockIdx.y * TILE_COLUMNS;
        columns = min(int(job.attention.value_size) - left, TILE_COLUMNS);
    }

    __device__ Row row_at(int i) const {
        unsigned query = top + i;
        const int own_head = head + job.group.take(query);
        return {sample, own_head, int(query)};
    }

    template <typename Element>
    __device__ void find_spans() {
        const Attention &attention = job.attention;
        const int lane = threadIdx.x % WARP_THREADS;
        if (lane < rows) span = span_of(attention, job.table, row_at(lane));
        if (GROUPS > 1 || !job.scans_mask) return;
        const Span of_all = with_mask_row<Element>(attention.bias, row_at(0), [&](auto mask) {
            return scan_span<MMA_THREADS>(mask, int(attention.keys));
        });
        if (lane < rows) span = of_all;
    }

    __device__ Pass pass_after(const Pass &before) const {
        return before.next({span}, job.is_invariant);
    }

    // The splits take turns at a pass's blocks.
    __device__ int first_key(const Pass &pass) const {
        return pass.origin + split * KEY_BLOCK;
    }

    __device__ int key_step() const {
        return job.splits.divisor * KEY_BLOCK;
    }
};
