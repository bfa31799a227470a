// The span of a query: the keys from the first that it is shown to the last. Most masks say no more
// than that, and then attention's inner loop never reads them.
#pragma once

#include "backends/cuda/common/grid.cuh"
#include "ops/attention/invariant.h"
#include "ops/attention/problem.h"

constexpr int NO_KEY = INT32_MAX;

// Rows, keys and columns are counted in ints, with room to step past the end.
inline tn_status check_sizes(const Attention &attention) {
    const int64_t rows = attention.batch * attention.query.count * attention.queries,
                  columns = max_i64(attention.head_size, attention.value_size);
    if (max_i64(rows, attention.keys) <= 1 << 30 && columns <= 1 << 20) return TN_OK;
    return FAIL(TN_ERROR_UNSUPPORTED,
                "attention on tensor cores takes up to 2^30 queries and keys, in heads of up to "
                "2^20 elements");
}

struct alignas(16) Span {
    int first = NO_KEY, end = 0;
    float lowest_shown = 0; // of an additive mask's entries
    bool is_plain = true;   // every key of the span is shown, with no bias
};

// The spans of a mask's distinct rows. A dim that the mask broadcasts has a stride of 0.
struct SpanTable {
    Span *spans;
    int64_t sample_stride, head_stride, query_stride;
};

// Fills a table in scratch memory, without waiting for the device.
tn_status find_spans(Launch *launch, SpanTable *table, const Attention &attention);

// A query, with its place in the batch.
struct Row {
    int sample, head, query;
};

__device__ inline int64_t offset_of(const Heads &heads, Row row) {
    return row.sample * heads.batch_stride + row.head * heads.head_stride +
           row.query * heads.row_stride;
}

// The row's place in a dense [batch, heads, queries].
__device__ inline int64_t index_of(const Attention &attention, Row row) {
    return (row.sample * attention.query.count + row.head) * attention.queries + row.query;
}

// A call with a mask needs its table.
__device__ inline Span span_of(const Attention &attention, const SpanTable &table, Row row) {
    const int keys = int(attention.keys);
    if (row.query >= attention.queries) return {};
    if (!table.spans) return {0, attention.is_causal ? min(row.query + 1, keys) : keys};
    return table.spans[row.sample * table.sample_stride + row.head * table.head_stride +
                       row.query * table.query_stride];
}

// One row of a mask, whose entries are bytes that stand for bools, or floats of some width.
template <typename Entry>
struct MaskRow {
    static constexpr bool IS_BOOL = std::is_same_v<Entry, uint8_t>;
    const Entry *entries;
    int64_t stride;

    __device__ MaskRow(const Heads &mask, Row row)
        : entries(reinterpret_cast<const Entry *>(mask.data) + offset_of(mask, row)),
          stride(mask.column_stride) {}

    // So many threads call visit(key, entries) for each run of keys: 16 bytes where it can be.
    template <int THREADS, typename Visitor>
    __device__ void for_each_run(int keys, Visitor visit) const {
        constexpr int RUN = sizeof(uint4) / sizeof(Entry);
        const int thread = threadIdx.x % THREADS,
                  unaligned = int(-uintptr_t(entries) % sizeof(uint4) / sizeof(Entry)),
                  head = stride == 1 ? min(unaligned, keys) : keys, runs = (keys - head) / RUN;
#pragma unroll 2
        for (int i = thread; i < runs; i += THREADS) {
            const uint4 words = reinterpret_cast<const uint4 *>(entries + head)[i];
            Entry run[RUN];
            memcpy(run, &words, sizeof run);
            visit(head + i * RUN, run);
        }
#pragma unroll 1
        for (int i = thread; i < keys - runs * RUN; i += THREADS) {
            const int key = i < head ? i : i + runs * RUN;
            const Entry run[] = {entries[key * stride]};
            visit(key, run);
        }
    }
};

// Calls `use` with the row of the mask, as a MaskRow of its type.
template <typename Element, typename User>
__device__ auto with_mask_row(const Heads &mask, Row row, User use) {
    if (mask.dtype == TN_BOOL) return use(MaskRow<uint8_t>(mask, row));
    if (mask.dtype == TN_FLOAT32) return use(MaskRow<float>(mask, row));
    return use(MaskRow<Element>(mask, row));
}

// Combines what the warps of a block have found, and gives that to every thread.
template <int THREADS, typename Found, typename Combiner>
__device__ Found across_warps(Found own, Combiner combine) {
    if constexpr (THREADS > WARP_THREADS) {
        __shared__ Found warps[THREADS / WARP_THREADS];
        if (threadIdx.x % WARP_THREADS == 0) warps[threadIdx.x / WARP_THREADS] = own;
        __syncthreads();
        own = warps[0];
        for (int i = 1; i < COUNT_OF(warps); i++)
            own = combine(own, warps[i]);
    }
    return own;
}

// A warp reads the row, or a whole block.
template <int THREADS, typename Entry>
__device__ Span scan_span(const MaskRow<Entry> &mask, int keys) {
    Span span;
    if constexpr (!mask.IS_BOOL) {
        float top = -INFINITY;
        mask.template for_each_run<THREADS>(keys, [&](int, const auto &run) {
            for (const Entry entry : run)
                top = fmaxf(top, float(entry));
        });
        for (int distance = 1; distance < WARP_THREADS; distance *= 2)
            top = fmaxf(top, __shfl_xor_sync(~0U, top, distance));
        span.lowest_shown =
            lowest_shown(across_warps<THREADS>(top, [](float a, float b) { return fmaxf(a, b); }));
    }
    int unbiased = 0; // among the shown keys
    mask.template for_each_run<THREADS>(keys, [&](int key, const auto &run) {
        uint32_t shown = 0;
#pragma unroll
        for (int i = 0; i < COUNT_OF(run); i++) {
            if constexpr (MaskRow<Entry>::IS_BOOL) {
                shown |= uint32_t(run[i] != 0) << i;
            } else if (!(float(run[i]) < span.lowest_shown)) {
                shown |= 1U << i;
                unbiased += float(run[i]) == 0;
            }
        }
        if (MaskRow<Entry>::IS_BOOL) unbiased += __popc(shown);
        if (!shown) return;
        span.first = min(span.first, key + __ffs(shown) - 1);
        span.end = max(span.end, key + 32 - __clz(shown));
    });
    const int3 of_warp = {__reduce_min_sync(~0U, span.first), __reduce_max_sync(~0U, span.end),
                          __reduce_add_sync(~0U, unbiased)};
    const auto [first, end, plain] = across_warps<THREADS>(of_warp, [](int3 a, int3 b) {
        return int3{min(a.x, b.x), max(a.y, b.y), a.z + b.z};
    });
    return {first, end, span.lowest_shown, plain >= end - first};
}

// A tile's rows take the blocks of keys together only if their blocks start at the same key. So a
// tile makes a pass for each first key among its rows.
struct Pass {
    int origin = -1, end = 0;
    int last_first = -1; // its rows are those whose first keys are from `origin` to this

    __device__ bool exists() const {
        return origin != NO_KEY;
    }

    __device__ bool has(const Span &span) const {
        return span.first >= origin && span.first <= last_first;
    }

    // The warp's lanes hold all the tile's spans between them. Where bits need not be invariant,
    // one pass takes every row.
    template <int COUNT>
    __device__ Pass next(const Span (&spans)[COUNT], bool is_invariant) const {
        Pass pass = {NO_KEY};
        for (const Span &span : spans)
            if (span.first > last_first) pass.origin = min(pass.origin, span.first);
        pass.origin = __reduce_min_sync(~0U, pass.origin);
        pass.last_first = is_invariant ? pass.origin : NO_KEY;
        for (const Span &span : spans)
            if (pass.has(span)) pass.end = max(pass.end, span.end);
        pass.end = __reduce_max_sync(~0U, pass.end);
        return pass;
    }
};
