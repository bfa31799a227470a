#include "backends/cpu/conv/micro_kernels.h"

#include "backends/cpu/direct.h"
#include "backends/cpu/simd/repeat.h"

enum { LINE = CACHE_LINE / sizeof(Value) };

typedef struct MicroTile {
    const Value *pixels[MOST_ROWS];
    Value *sums[MOST_ROWS];
} MicroTile;

/* Rows beyond the region's end repeat its last position. */
SPECIALISED MicroTile micro_tile_at(const Products *p, int64_t first) {
    MicroTile tile;
#pragma GCC unroll 8
    for (int64_t i = 0; i < MOST_ROWS; i++) {
        const int64_t position = min_i64(first + i, p->region->count - 1);
        tile.pixels[i] = p->source + p->region->sources[position] * p->pixel_stride;
        tile.sums[i] = p->sums + p->region->targets[position] * p->sums_stride;
    }
    return tile;
}

static __attribute__((noinline)) void store_some_lanes(Value *values, Vector x, int64_t count) {
    vector_write(VALUE_DTYPE, values, 0, count, x);
}

/* All sums are read before any is written, since rows may repeat. A vector has `lanes` filters. */
SPECIALISED void add_to_sums(int64_t rows, int64_t vectors, int64_t lanes, const MicroTile *tile,
                             const Value *bias, int64_t column, Vector chains[][MOST_VECTORS]) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < rows; i++)
#pragma GCC unroll 4
        for (int64_t j = 0; j < vectors; j++)
            chains[i][j] += vector_read(VALUE_DTYPE, bias ? bias : tile->sums[i],
                                        column + j * VECTOR_LANES, lanes);
#pragma GCC unroll 8
    for (int64_t i = 0; i < rows; i++)
#pragma GCC unroll 4
        for (int64_t j = 0; j < vectors; j++)
            if (lanes == VECTOR_LANES)
                vector_store(tile->sums[i] + column + j * VECTOR_LANES, chains[i][j]);
            else
                store_some_lanes(tile->sums[i] + column, chains[i][j], lanes);
}

/* Adds up each filter's lanes. The sums come first in the result. */
SPECIALISED Vector reduce_filter_lanes(int64_t filter_lanes, Vector x) {
    const Mask even = 2 * lane_indices();
#pragma GCC unroll 2
    for (int64_t left = filter_lanes; left > 1; left /= 2)
        x = vector_shuffle(x, x, even) + vector_shuffle(x, x, even + 1);
    return x;
}

SPECIALISED void add_dense_tile(int64_t rows, int64_t vectors, int64_t filter_lanes,
                                const Products *p, const MicroTile *tile) {
    const int64_t width = vectors * VECTOR_LANES;
    Vector chains[MOST_ROWS][MOST_VECTORS] = {{{0}}};
    for (const Tap *tap = p->taps; tap < p->taps + p->tap_count; tap++) {
        const Value *weights = p->weights + tap->weight,
                    *end = weights + (size_t)p->channels / (size_t)filter_lanes * (size_t)width;
        int64_t at = tap->source;
        do {
#pragma GCC unroll 8
            for (int64_t i = 0; i < rows; i++) {
                const Vector x = vector_repeat(filter_lanes, tile->pixels[i] + at);
#pragma GCC unroll 4
                for (int64_t j = 0; j < vectors; j++)
                    chains[i][j] = vector_multiply_add(x, vector_load(weights + j * VECTOR_LANES),
                                                       chains[i][j]);
            }
            at += filter_lanes > 1 ? filter_lanes : p->channel_stride;
            weights += width;
        } while (weights < end);
    }
#pragma GCC unroll 8
    for (int64_t i = 0; i < rows; i++)
        chains[i][0] = reduce_filter_lanes(filter_lanes, chains[i][0]);
    add_to_sums(rows, vectors,
                filter_lanes > 1 ? min_i64(p->filters, VECTOR_LANES / 2) : VECTOR_LANES, tile,
                p->bias, 0, chains);
}

/* A multiply-add takes four cycles, so a micro-tile with under four of them would be no quicker. */
SPECIALISED void add_dense_rows(int64_t vectors, int64_t rows, const Products *p,
                                const MicroTile *tile) {
    if (rows > 4)
        add_dense_tile(MOST_ROWS, vectors, 1, p, tile);
    else if (rows > 2 || vectors == 1)
        add_dense_tile(4, vectors, 1, p, tile);
    else
        add_dense_tile(2, vectors, 1, p, tile);
}

static __attribute__((noinline)) void add_dense_micro_tile(int64_t rows, const Products *p,
                                                           const MicroTile *tile) {
    if (MOST_VECTORS >= 4 && p->filters > 3 * (int64_t)VECTOR_LANES)
        add_dense_rows(4, rows, p, tile);
    else if (MOST_VECTORS >= 3 && p->filters > 2 * (int64_t)VECTOR_LANES)
        add_dense_rows(3, rows, p, tile);
    else if (p->filters > VECTOR_LANES)
        add_dense_rows(2, rows, p, tile);
    else if (MOST_FILTER_LANES >= 4 && p->filter_lanes == 4)
        add_dense_tile(MOST_ROWS, 1, 4, p, tile);
    else if (MOST_FILTER_LANES >= 2 && p->filter_lanes == 2)
        add_dense_tile(MOST_ROWS, 1, 2, p, tile);
    else
        add_dense_rows(1, rows, p, tile);
}

void add_dense_products(const Products *p) {
    for (int64_t first = 0; first < p->region->count; first += MOST_ROWS) {
        const MicroTile tile = micro_tile_at(p, first);
        for (int64_t j = 0; j < p->filters; j += LINE)
#pragma GCC unroll 8
            for (int64_t i = 0; i < MOST_ROWS; i++)
                __builtin_prefetch(tile.sums[i] + j, 1);
        add_dense_micro_tile(p->region->count - first, p, &tile);
    }
}

/* Each row's pixel lies `slide` after that of the row before, or `slide` is 0. A tap that lies as
 * far after the last one finds all but one of its pixels in registers. */
SPECIALISED void add_depthwise_tile(int64_t rows, int64_t lanes, const Products *p,
                                    const MicroTile *tile, int64_t slide, int64_t column) {
    Vector chains[MOST_ROWS][MOST_VECTORS] = {{{0}}}, x[MOST_ROWS];
    if (p->is_in_place && p->tap_count > 0) {
        const int64_t ahead =
            p->taps[p->tap_count - 1].source + MOST_ROWS * (tile->pixels[1] - tile->pixels[0]);
#pragma GCC unroll 8
        for (int64_t i = 0; i < rows; i++) {
            __builtin_prefetch(tile->pixels[i] + ahead + column);
            __builtin_prefetch(tile->sums[i] + MOST_ROWS * p->sums_stride + column, 1);
        }
    }
    for (const Tap *tap = p->taps, *end = tap + p->tap_count; tap < end;) {
        int64_t at = tap->source;
#pragma GCC unroll 8
        for (int64_t i = 1; i < rows; i++)
            x[i] = vector_read(VALUE_DTYPE, tile->pixels[i - 1], at + column, lanes);
        do {
            const Vector weight = vector_load(p->weights + tap->weight + column);
#pragma GCC unroll 8
            for (int64_t i = 0; i < rows; i++) {
                x[i] = i + 1 < rows ? x[i + 1]
                                    : vector_read(VALUE_DTYPE, tile->pixels[i], at + column, lanes);
                chains[i][0] = vector_multiply_add(weight, x[i], chains[i][0]);
            }
            at += slide;
        } while (++tap < end && tap->source == at);
    }
    add_to_sums(rows, 1, lanes, tile, p->bias, column, chains);
}

SPECIALISED void add_depthwise_rows(int64_t rows, const Products *p, const MicroTile *tile) {
    int64_t slide = tile->pixels[1] - tile->pixels[0], column = 0;
#pragma GCC unroll 8
    for (int64_t i = 2; i < rows; i++)
        if (tile->pixels[i] - tile->pixels[i - 1] != slide) slide = 0;
    for (; column + VECTOR_LANES <= p->filters; column += VECTOR_LANES)
        add_depthwise_tile(rows, VECTOR_LANES, p, tile, slide, column);
    if (column < p->filters)
        add_depthwise_tile(rows, min_i64(p->filters - column, VECTOR_LANES - 1), p, tile, slide,
                           column);
}

void add_depthwise_products(const Products *products) {
    const Products p = *products; /* which the stores of sums cannot alias */
    for (int64_t first = 0; first < p.region->count; first += MOST_ROWS) {
        const MicroTile tile = micro_tile_at(&p, first);
        if (p.region->count - first > 2)
            add_depthwise_rows(MOST_ROWS, &p, &tile);
        else
            add_depthwise_rows(2, &p, &tile);
    }
}
