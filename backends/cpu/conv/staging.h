/* Moves a direct convolution's operands into the layouts of its micro-kernels, and its sums out. */
#pragma once

#include "backends/cpu/conv/tiles.h"
#include "backends/cpu/variant.h"

#define pack_filters VARIANT(pack_filters)
#define stage_source VARIANT(stage_source)
#define write_sums VARIANT(write_sums)

/* Consecutive terms of each filter, at most K_BLOCK of them. Channels count within their group. */
typedef struct KBlock {
    Range channels, taps;
} KBlock;

/* Some channels of a box of pixels. Strides count Values. */
typedef struct Pixels {
    Value *values;
    int64_t pixel_stride, channel_stride;
} Pixels;

/* Packs [tap][channel / filter_lanes][filter][channel % filter_lanes], and repeats the last filter
 * or adds zeros up to whole vectors. `filters` are channels of the target, which are of one group
 * unless each group has only one. */
void pack_filters(Value *packed, const Conv *conv, Range filters, KBlock block,
                  int64_t filter_lanes);

/* Copies a box of the source, with zeros where it is wider than the rows. One stride of `to` is 1.
 * If that transposes the source, whole vectors of channels are written. */
void stage_source(Pixels to, const Conv *conv, const Box *box, Range channels);

/* Rounds a tile's sums, whose channel stride is 1, into the target. */
void write_sums(const Conv *conv, const Tile *tile, Range filters, Pixels sums);
