/* The geometry of a direct convolution: which taps reach which positions of its result.
 *
 * A pass reads a *source* map and writes a *target* map, which are the output and the input when it
 * runs backward. The target's positions fall into *regions*, such as the interior, an edge, or one
 * phase of a transposed convolution's stride. The same taps reach all positions of a region, so no
 * product with the padding or with the holes of a stride is ever taken. */
#pragma once

#include "dispatch/kernel.h"
#include "ops/conv/problem.h"

enum { TILE_SAMPLES, TILE_Z, TILE_Y, TILE_X, TILE_AXES };

/* A region along one axis. The first tap of its first position reads `source`. */
typedef struct Span {
    int64_t position, positions;
    int64_t tap, taps;
    int64_t source;
} Span;

typedef struct Axis {
    Window window;
    int64_t size, source_size;
    /* The distances between a span's positions and its taps, and between what those read. */
    int64_t position_step, tap_step, source_per_position, source_per_tap;
    Span *spans;
    int64_t span_count;
    int64_t tile_length;
} Axis;

/* A cut of the target into tiles, each of which is a range of consecutive positions. */
typedef struct Tiling {
    bool backward;
    Axis axes[TILE_AXES];
    int64_t row_padding; /* the zeros that pad_rows put before each row of the source */
    int64_t count;
    int64_t most_positions, most_sources; /* of a tile */
} Tiling;

typedef struct Box {
    int64_t begin[TILE_AXES], length[TILE_AXES];
} Box;

/* Positions that the same taps reach. Each has the index of the pixel that its first tap reads, and
 * its own index in the tile. */
typedef struct Region {
    const Span *spans[TILE_AXES];
    const int64_t *sources, *targets;
    int64_t count;
} Region;

typedef struct Tile {
    int64_t first_position, positions;
    Box source;                        /* the pixels that regions index, in row-major order */
    int64_t source_strides[TILE_AXES]; /* in pixels */
    Region *regions;
    int64_t region_count;
} Tile;

/* How far a tap's pixel and its weights lie from the first tap's. */
typedef struct Tap {
    int64_t source, weight;
} Tap;

typedef struct Range {
    int64_t first, count;
} Range;

static inline const FeatureMap *conv_source(const Conv *conv) {
    return conv->pass == CONV_OUTPUT ? &conv->input : &conv->output;
}

/* Whether each channel of the target is made from the same channel of the source alone. */
static inline bool is_depthwise(const Conv *conv) {
    return conv->groups > 1 && conv->input.channels == conv->groups &&
           conv->output.channels == conv->groups;
}

/* Finds the spans, which it keeps in scratch memory, and makes the whole target one tile. */
tn_status start_tiling(Launch *launch, Tiling *tiling, const Conv *conv);

/* Makes the padding of a forward pass's rows a part of the source, so that a row is one span. The
 * tiles must then be cut again. */
void pad_rows(Tiling *tiling);

/* Cuts the target into tiles of about `positions` or fewer. */
void cut_tiles(Tiling *tiling, int64_t positions);

/* The memory that find_tile needs. */
int64_t tile_bytes(const Tiling *tiling);

/* The tile's source is the whole map if that is read `in_place`, and otherwise what it reaches. */
Tile find_tile(void *memory, const Tiling *tiling, int64_t index, bool in_place);

/* Lists those of a region's taps that lie in a range of the window, and returns their number. The
 * offsets count in the two parts of `unit`. */
int64_t list_taps(Tap *taps, const Tiling *tiling, const Tile *tile, const Region *region,
                  Range range, Tap unit);
