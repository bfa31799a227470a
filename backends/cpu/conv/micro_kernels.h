/* The arithmetic of a direct convolution. Vectors run along the filters, and a micro-tile holds the
 * sums of a few positions, which may lie anywhere in their region. */
#pragma once

#include "backends/cpu/conv/tiles.h"
#include "backends/cpu/simd/vector.h"

#define add_dense_products VARIANT(add_dense_products)
#define add_depthwise_products VARIANT(add_depthwise_products)

/* A micro-tile fills three quarters of the registers. */
enum { MOST_ROWS = 6, MOST_VECTORS = VECTOR_REGISTERS * 3 / 4 / MOST_ROWS };

/* Filters too few to fill a vector each take several lanes, one for each of as many channels. */
enum { MOST_FILTER_LANES = SEGMENT_BYTES / sizeof(Value) };

/* One block of K, for some filters at the positions of one region. Strides count Values. */
typedef struct Products {
    const Region *region;
    const Tap *taps;
    int64_t tap_count, channels, filters;
    int64_t filter_lanes; /* if over 1, it divides `channels`, and those lie side by side */
    const Value *source;
    int64_t pixel_stride, channel_stride;
    const Value *weights; /* as pack_filters leaves them */
    const Value *bias;    /* padded to whole vectors; if not NULL, it stands for the sums so far */
    Value *sums;
    int64_t sums_stride;
    bool is_in_place; /* the source and the sums are the maps themselves, and may be out of cache */
} Products;

/* Takes up to MOST_VECTORS vectors of filters. If each filter has one lane, this writes whole
 * vectors of sums. */
void add_dense_products(const Products *products);

/* Each filter reads only the channel of its own number. Channels lie side by side in the source. */
void add_depthwise_products(const Products *products);
