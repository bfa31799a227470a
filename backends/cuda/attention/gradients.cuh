// The arguments of the kernels for attention's gradients, and their launch.
#pragma once

#include "backends/cuda/attention/spans.cuh"
#include "backends/replay/gradient_tiles.h"

constexpr int TILE_THREADS = 128, PANEL_COLUMNS = 64, CHUNK_COLUMNS = 8;
constexpr int PANEL_BYTES = GRADIENT_TILE * PANEL_COLUMNS * sizeof(uint16_t);

// A tensor of heads, as the kernels move it.
struct HeadRows {
    Heads heads;
    int rows, columns;
    int group;      // the query heads that share a head
    bool has_packs; // its rows are whole, aligned chunks of 16 bytes
};

// Which keys the queries of a tile see.
struct Sight {
    Range hull;    // holds every key that any of them sees
    Range core;    // all of them see these, with no bias
    bool is_plain; // each sees its whole span, with no bias
};

// What a tile of queries leaves for the tiles of keys.
struct alignas(16) QueryRecord {
    float shift[GRADIENT_TILE], normaliser[GRADIENT_TILE], delta[GRADIENT_TILE];
    Range spans[GRADIENT_TILE];
    Sight sight;
};

// Queries and their results' gradients, or keys and values.
template <int PANELS>
struct TilePair {
    char first[PANELS * PANEL_BYTES], second[PANELS * PANEL_BYTES];
};

// A block's own tiles, and two stages of those that it sweeps.
template <int PANELS>
struct SharedTiles {
    TilePair<PANELS> own, stages[2];
    QueryRecord records[2];
};

struct GradientJob {
    HeadRows query, key, value, grad_output, gradients[OF_MASK];
    Attention attention;
    Heads of_mask;
    SpanTable spans;
    TileStarts *starts;   // by sample and query head
    QueryRecord *records; // and then by tile
    int heads, all_heads, query_tiles, key_tiles;
    float factor, scale;
};

struct GradientKernels {
    void (*of_queries)(GradientJob), (*of_keys)(GradientJob);
    int shared_bytes;
    int columns; // of a gradient, that one block computes
};

tn_status launch_gradients(Launch *launch, const AttentionBackward &problem,
                           GradientKernels kernels);
