// The pipeline that feeds mma_attention.cu. Whatever their sizes, keys and values reach shared
// memory as panels of a block's 128 rows and 64 columns: first the keys', then the values'.
#pragma once

#include "backends/cuda/attention/scores.cuh"
#include "backends/cuda/common/mma_sync.cuh"
#include "backends/cuda/hopper/swizzle.cuh"

constexpr int STREAM_THREADS = 128, PANEL_COLUMNS = 64;

template <int ROWS>
using Panel = char[ROWS * hopper::SWIZZLE_BYTES];

// Queries come again with each panel of keys, so that no head is too large for shared memory.
template <int ROWS>
struct Stage {
    Panel<KEY_BLOCK> keys_or_values;
    Panel<ROWS> queries;
};

// The columns of a query, key or value that a thread block reads.
struct Columns {
    int64_t stride;
    int count;
    bool are_aligned;
};

// Copies 16 bytes of a row, with zeros after the first `count` elements.
__device__ inline void load_aligned(char *to, const uint16_t *from, int count) {
    copy_async(to, from, count * sizeof *from);
}

__device__ __noinline__ inline void load_strided(char *to, const uint16_t *from, int64_t stride,
                                                 int count) {
    alignas(16) uint16_t elements[8];
#pragma unroll
    for (int i = 0; i < COUNT_OF(elements); i++)
        elements[i] = i < count ? from[i * stride] : 0;
    *reinterpret_cast<uint4 *>(to) = *reinterpret_cast<uint4 *>(elements);
}

// Each thread copies 16 bytes of every 16th row. `row_at(i)` is the i-th of those, and rows from
// `rows` on are zeros.
template <int ROWS, typename Locator>
__device__ void load_panel(Panel<ROWS> &panel, const Columns &columns, int index, int rows,
                           Locator row_at) {
    constexpr int STEP = STREAM_THREADS / 8;
    const int top = threadIdx.x / 8, column = index * PANEL_COLUMNS + threadIdx.x % 8 * 8,
              count = max(min(columns.count - column, 8), 0);
    char *chunk = panel + hopper::swizzled(top, threadIdx.x % 8 * 16);
    if (columns.are_aligned) {
#pragma unroll
        for (int i = 0; i < ROWS / STEP; i++)
            load_aligned(chunk + i * sizeof(Panel<STEP>), row_at(i) + column,
                         top + i * STEP < rows ? count : 0);
    } else {
#pragma unroll
        for (int i = 0; i < ROWS / STEP; i++)
            load_strided(chunk + i * sizeof(Panel<STEP>), row_at(i) + column * columns.stride,
                         columns.stride, top + i * STEP < rows ? count : 0);
    }
}

// One head of keys or of values.
struct HeadMatrix {
    const uint16_t *data;
    int64_t row_stride;
    Columns columns;

    __device__ int panels() const {
        return (columns.count + PANEL_COLUMNS - 1) / PANEL_COLUMNS;
    }

    // This needs no wait for the kernel that may still be writing them.
    __device__ void prefetch_row(int row) const {
        for (int i = 0; i < columns.count && columns.are_aligned; i += PANEL_COLUMNS)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(data + row * row_stride + i));
    }
};

template <int ROWS, int STAGES>
struct KeyStream {
    Stage<ROWS> *stages;
    HeadMatrix keys, values;
    const uint16_t *queries[ROWS / 16]; // the rows that this thread copies
    Columns query_columns;
    int rows;
    int step;       // from one block that this thread block takes to the next
    int start, end; // of the keys that are still to be loaded
    int panel, filled, taken;

    __device__ void open(int first_key, int end_key) {
        start = first_key, end = end_key, panel = filled = taken = 0;
        __syncthreads(); // another pass may still be reading the stages
#pragma unroll 1
        for (int i = 0; i < STAGES - 1; i++)
            load_ahead();
    }

    // This is a barrier, after which the stage before may no longer be read.
    __device__ const Stage<ROWS> &next() {
        wait_for_copies<STAGES - 2>();
        __syncthreads();
        load_ahead();
        const int stage = taken;
        taken = taken + 1 == STAGES ? 0 : taken + 1;
        return stages[stage];
    }

  private:
    __device__ void load_ahead() {
        if (start < end) load_next_panel(stages[filled]);
        commit_copies();
        filled = filled + 1 == STAGES ? 0 : filled + 1;
    }

    __device__ void load_next_panel(Stage<ROWS> &stage) {
        const bool has_keys = panel < keys.panels();
        const HeadMatrix source = has_keys ? keys : values;
        const uint16_t *top = source.data + (start + threadIdx.x / 8) * source.row_stride;
        load_panel<KEY_BLOCK>(stage.keys_or_values, source.columns,
                              has_keys ? panel : panel - keys.panels(), end - start,
                              [&](int i) { return top + 16 * i * source.row_stride; });
        if (has_keys)
            load_panel<ROWS>(stage.queries, query_columns, panel, rows,
                             [&](int i) { return queries[i]; });
        if (++panel == keys.panels() + values.panels()) panel = 0, start += step;
    }
};
