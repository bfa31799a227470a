// What the warpgroups of attention.cu agree on: the order of their tiles, and their shared memory.
#pragma once

#include "backends/cuda/attention/scores.cuh"
#include "backends/cuda/hopper/tma.cuh"

#include <algorithm>

namespace hopper {

constexpr int PANEL_COLUMNS = SWIZZLE_BYTES / 2;
// Wider heads come in two halves. Wider values make two tiles, which each compute the scores.
constexpr int WIDEST_STAGE = 128;

// The rows of a tile are some queries of a pack of heads that share their keys, query by query.
struct AttentionJob {
    CUtensorMap query_map, key_map, value_map;
    Attention attention;
    SpanTable table;
    float scale;
    int pack_bits;     // a pack has 2^this heads
    int halves_bit;    // 1 if each pack is listed twice, for the halves of its values
    int packs, tiles;  // in the batch, and for each pack
    int section_packs; // so many packs' keys and values stay in the L2 cache together
    bool is_invariant;
};

// Heads and values have up to HEAD_SIZE elements. Each consuming warpgroup takes 64 rows.
template <int HEAD_SIZE, int CONSUMERS>
struct AttentionMemory {
    static constexpr int SIZE = std::min(HEAD_SIZE, WIDEST_STAGE), HALVES = HEAD_SIZE / SIZE;
    static constexpr int PANELS = SIZE / PANEL_COLUMNS, ROWS = CONSUMERS * WGMMA_ROWS;
    static constexpr int STAGES = SIZE == 64 ? 8 : 5, QUERY_STAGES = 2;

    char queries[QUERY_STAGES][PANELS][ROWS * SWIZZLE_BYTES]; // and then the tile's results
    char blocks[STAGES][PANELS][KEY_BLOCK * SWIZZLE_BYTES];   // keys and values, in turn
    Mbarrier queries_full[QUERY_STAGES], queries_empty[QUERY_STAGES], full[STAGES], empty[STAGES];
};

template <int ROWS>
struct AttentionTile {
    Row corner;
    int left; // its first column of the values

    // Thread blocks stay, and sweep to and fro over a list of the tiles, which evens out their work
    // where a mask is causal. For that the list goes up and down in the queries, a section of packs
    // at a time, and ends with the shortest tiles.
    __device__ bool find(const AttentionJob &job, uint32_t round) {
        const uint32_t i =
            round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
        const uint32_t packs = job.packs, tiles = job.tiles, in_section = job.section_packs;
        if (i >= packs * tiles) return false;
        const uint32_t back = packs * tiles - 1 - i, section = back / (in_section * tiles),
                       place = back - section * in_section * tiles,
                       own_packs = min(in_section, packs - section * in_section),
                       step = place / own_packs, pack = section * in_section + place % own_packs,
                       head = pack >> job.halves_bit << job.pack_bits,
                       heads = uint32_t(job.attention.query.count);
        left = int(pack & job.halves_bit) * WIDEST_STAGE;
        corner = {int(head / heads), int(head % heads),
                  int(section % 2 ? tiles - 1 - step : step) * (ROWS >> job.pack_bits)};
        return true;
    }

    __device__ Row row_at(const AttentionJob &job, int i) const {
        return {corner.sample, corner.head + (i & ((1 << job.pack_bits) - 1)),
                corner.query + (i >> job.pack_bits)};
    }

    __device__ Span span_at(const AttentionJob &job, int i) const {
        return span_of(job.attention, job.table, row_at(job, i));
    }

    // Each warp finds the same passes for itself.
    __device__ Pass pass_after(const AttentionJob &job, const Pass &before) const {
        if (!job.table.spans) {
            const int last = min(row_at(job, ROWS - 1).query, int(job.attention.queries) - 1);
            return before.origin < 0 ? Pass{0, span_of(job.attention, {}, {0, 0, last}).end, 0}
                                     : Pass{NO_KEY};
        }
        Span spans[ROWS / WARP_THREADS];
#pragma unroll
        for (int i = 0; i < COUNT_OF(spans); i++)
            spans[i] = span_at(job, i * WARP_THREADS + threadIdx.x % WARP_THREADS);
        return before.next(spans, job.is_invariant);
    }
};

} // namespace hopper
