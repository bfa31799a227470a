// What the kernels of attention's gradients share: which tile a block has, and how it is scored.
#pragma once

#include "backends/cuda/attention/gradient_panels.cuh"

namespace {

// A block's own tile. Blocks go through a band of heads together, which the cache can hold, and
// start with the tiles that a causal mask makes longest.
struct Place {
    int index; // of the head, in the whole batch
    int sample, head, tile;
    TileStarts starts;

    __device__ Place(const GradientJob &job, int tiles, bool falls) {
        constexpr int BAND = 32;
        const int band = blockIdx.x / tiles / BAND * BAND, within = blockIdx.x - band * tiles,
                  width = min(BAND, job.all_heads - band);
        index = band + within % width;
        sample = index / job.heads, head = index % job.heads;
        tile = falls ? tiles - 1 - within / width : within / width;
        starts = job.starts[index];
    }

    __device__ Matrix matrix(const HeadRows &operand) const {
        return {operand, sample, head};
    }
    __device__ QueryRecord &record(const GradientJob &job, int query_tile) const {
        return job.records[int64_t(index) * job.query_tiles + query_tile];
    }
    __device__ int first_query(int query_tile) const {
        return starts.query + query_tile * GRADIENT_TILE;
    }
    __device__ int first_key(int key_tile) const {
        return starts.key + key_tile * GRADIENT_TILE;
    }
    __device__ Row row(int query) const {
        return {sample, head, query};
    }
};

// Where the products of a fragment lie among the scores. Its rows are queries, or else keys.
template <bool ROWS_ARE_KEYS>
struct Corner {
    int first_query, first_key;

    __device__ static int query_in_tile(int i) {
        return ROWS_ARE_KEYS ? hopper::column_of_sum(i) : hopper::row_of_sum(i);
    }
    __device__ int query(int i) const {
        return first_query + query_in_tile(i);
    }
    __device__ int key(int i) const {
        return first_key + (ROWS_ARE_KEYS ? hopper::row_of_sum(i) : hopper::column_of_sum(i));
    }
};

// Few masks need this, so its loop is short and its result lies in local memory.
template <typename Entry, typename AnyCorner>
__device__ void read_mask(Fragment &biases, const GradientJob &job, const Place &place,
                          AnyCorner corner) {
#pragma unroll 4
    for (int i = 0; i < FRAGMENT; i++) {
        const Row row = place.row(min(max(corner.query(i), 0), job.query.rows - 1));
        const MaskRow<Entry> mask(job.attention.bias, row);
        const float entry =
            float(mask.entries[min(max(corner.key(i), 0), job.key.rows - 1) * mask.stride]);
        if constexpr (MaskRow<Entry>::IS_BOOL)
            biases[i] = entry != 0 ? 0 : -INFINITY;
        else
            biases[i] =
                entry < span_of(job.attention, job.spans, row).lowest_shown ? -INFINITY : entry;
    }
}

// Turns products of queries and keys into exponents. `spans` are those of the tile's queries.
template <typename Element, typename AnyCorner>
__device__ void score(Fragment &x, const GradientJob &job, const Place &place, AnyCorner corner,
                      const Sight &sight, const Range *spans) {
    if (corner.first_key >= sight.core.first &&
        corner.first_key + GRADIENT_TILE <= sight.core.end) {
#pragma unroll
        for (float &product : x)
            product *= job.factor;
        return;
    }
    if (sight.is_plain) {
#pragma unroll
        for (float &product : x)
            product *= job.factor;
    } else {
        Fragment biases;
        if (job.attention.bias.dtype == TN_BOOL)
            read_mask<uint8_t>(biases, job, place, corner);
        else if (job.attention.bias.dtype == TN_FLOAT32)
            read_mask<float>(biases, job, place, corner);
        else
            read_mask<Element>(biases, job, place, corner);
#pragma unroll
        for (int i = 0; i < FRAGMENT; i++)
            x[i] =
                biases[i] == -INFINITY ? -INFINITY : biased_exponent(x[i], job.factor, biases[i]);
    }
#pragma unroll
    for (int i = 0; i < FRAGMENT; i++)
        if (!holds(spans[corner.query_in_tile(i)], corner.key(i))) x[i] = -INFINITY;
}

template <int PANELS>
__device__ void load_pair(TilePair<PANELS> &pair, const Matrix &first, const Matrix &second,
                          int top) {
    load_tile<PANELS>(pair.first, first, top);
    load_tile<PANELS>(pair.second, second, top);
}

template <int PANELS>
__device__ SharedTiles<PANELS> &shared_tiles() {
    extern __shared__ __align__(hopper::PANEL_ALIGNMENT) char panels[];
    return *reinterpret_cast<SharedTiles<PANELS> *>(panels);
}

} // namespace
