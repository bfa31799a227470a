#include "backends/cpu/conv/staging.h"

#include "backends/cpu/direct.h"
#include "backends/cpu/gemm/packed.h"
#include "backends/cpu/simd/transpose.h"

/* Dense lines of elements, which start `stride` elements apart. */
typedef struct Lines {
    const char *data;
    tn_dtype dtype;
    int64_t stride, count, length;
} Lines;

/* The hardware does not prefetch for as many streams as a transposition has. */
enum { FETCH_DISTANCE = 4 * (size_t)CACHE_LINE / sizeof(Value) };

static void copy_lines(Value *to, int64_t to_stride, Lines from) {
    const int64_t size = dtype_size(from.dtype);
    if (to_stride == from.length && from.stride == from.length)
        copy_run(to, from.data, from.dtype, size, from.count * from.length);
    else
        for (int64_t i = 0; i < from.count; i++)
            copy_run(to + i * to_stride, from.data + i * from.stride * size, from.dtype, size,
                     from.length);
}

/* Element i of each line of Values goes to the row at `to + places[i]`. The last line repeats up to
 * whole vectors. */
static __attribute__((noinline)) void transpose_values(Value *to, const int64_t *places,
                                                       const Lines *from) {
    const int64_t stride = from->stride, length = from->length;
    for (int64_t first_line = 0; first_line < from->count; first_line += VECTOR_LANES) {
        const int64_t lines = from->count - first_line;
        for (int64_t first = 0; first < length; first += VECTOR_LANES) {
            const int64_t count = min_i64(length - first, VECTOR_LANES);
            const Value *line = (const Value *)from->data + first_line * stride + first;
            Vector square[VECTOR_LANES];
            if (count == VECTOR_LANES) {
#pragma GCC unroll 16
                for (int64_t i = 0; i < VECTOR_LANES; line += ++i < lines ? stride : 0) {
                    square[i] = vector_load(line);
                    __builtin_prefetch(line + FETCH_DISTANCE);
                }
            } else {
#pragma GCC unroll 16
                for (int64_t i = 0; i < VECTOR_LANES; line += ++i < lines ? stride : 0)
                    square[i] = read_some_lanes(VALUE_DTYPE, (const char *)line, count);
            }
            transpose_vectors(square);
#pragma GCC unroll 16
            for (int64_t i = 0; i < VECTOR_LANES; i++) {
                if (i == count) break;
                Value *row = to + places[first + i] + first_line;
                vector_store(row, square[i]);
                __builtin_prefetch(row + FETCH_DISTANCE, 1);
            }
        }
    }
}

/* The same for lines of any dtype, which have at most K_BLOCK elements. */
static void transpose_lines(Value *to, const int64_t *places, Lines from) {
    if (from.dtype == VALUE_DTYPE) {
        transpose_values(to, places, &from);
        return;
    }
    _Alignas(CACHE_LINE) Value buffer[VECTOR_LANES * K_BLOCK];
    const int64_t pitch = round_up(from.length, VECTOR_LANES);
    for (int64_t first = 0; first < from.count; first += VECTOR_LANES) {
        Lines strip = from;
        strip.data += first * from.stride * dtype_size(from.dtype);
        strip.count = min_i64(from.count - first, VECTOR_LANES);
        copy_lines(buffer, pitch, strip);
        transpose_values(
            to + first, places,
            &(Lines){(const char *)buffer, VALUE_DTYPE, pitch, strip.count, from.length});
    }
}

/* The same for rows that lie `to_stride` apart, and lines of any length. */
static void transpose_evenly(Value *to, int64_t to_stride, Lines from) {
    int64_t places[K_BLOCK];
    for (int64_t i = 0; i < min_i64(from.length, K_BLOCK); i++)
        places[i] = i * to_stride;
    for (int64_t done = 0; done < from.length; done += K_BLOCK) {
        Lines piece = from;
        piece.data += done * dtype_size(from.dtype);
        piece.length = min_i64(from.length - done, K_BLOCK);
        transpose_lines(to + done * to_stride, places, piece);
    }
}

/* Each filter is a row of the weight. */
static void pack_rows(Value *packed, const Conv *conv, Range filters, KBlock block) {
    const FeatureMap *weight = &conv->weight;
    const int64_t width = round_up(filters.count, VECTOR_LANES), channels = block.channels.count;
    const Lines rows = {voxel_address(weight, conv->dtype, filters.first, block.channels.first, 0,
                                      0, block.taps.first),
                        conv->dtype, weight->batch_stride, filters.count,
                        channels * block.taps.count};
    if (conv->channels_last) {
        transpose_evenly(packed, width, rows);
        return;
    }
    int64_t places[K_BLOCK];
    for (int64_t channel = 0, i = 0; channel < channels; channel++)
        for (int64_t tap = 0; tap < block.taps.count; tap++)
            places[i++] = (tap * channels + channel) * width;
    transpose_lines(packed, places, rows);
}

/* Each filter is a column of the weight, in a backward pass. */
static void pack_columns(Value *packed, const Conv *conv, Range filters, KBlock block) {
    const FeatureMap *weight = &conv->weight;
    const int64_t width = round_up(filters.count, VECTOR_LANES),
                  tap_stride = block.channels.count * width,
                  first_row = filters.first / weight->channels * (weight->batch / conv->groups) +
                              block.channels.first;
    if (width > filters.count)
        memset(packed, 0, (size_t)(block.taps.count * tap_stride) * sizeof(Value));
    for (int64_t i = 0; i < block.channels.count; i++, packed += width) {
        const char *data = voxel_address(weight, conv->dtype, first_row + i,
                                         filters.first % weight->channels, 0, 0, block.taps.first);
        if (weight->channel_stride == 1)
            copy_lines(
                packed, tap_stride,
                (Lines){data, conv->dtype, weight->column_stride, block.taps.count, filters.count});
        else
            transpose_evenly(packed, tap_stride,
                             (Lines){data, conv->dtype, weight->channel_stride, filters.count,
                                     block.taps.count});
    }
}

/* Merges each `lanes` vectors into one, whose lanes take their first elements in turn. */
static void interleave_vectors(Value *packed, int64_t count, int64_t lanes) {
    const Mask alternate = (lane_indices() >> 1) + (lane_indices() & 1) * VECTOR_LANES;
    for (int64_t gap = lanes / 2; gap > 0; gap /= 2) {
        Value *to = packed;
        for (int64_t first = 0; first < count; first += 2 * gap)
            for (int64_t i = first; i < first + gap; i++, to += VECTOR_LANES)
                vector_store(to, vector_shuffle(vector_load(packed + i * VECTOR_LANES),
                                                vector_load(packed + (i + gap) * VECTOR_LANES),
                                                alternate));
        count /= 2;
    }
}

void pack_filters(Value *packed, const Conv *conv, Range filters, KBlock block,
                  int64_t filter_lanes) {
    const bool are_rows = conv->pass == CONV_OUTPUT || is_depthwise(conv);
    (are_rows ? pack_rows : pack_columns)(packed, conv, filters, block);
    interleave_vectors(packed, block.channels.count * block.taps.count, filter_lanes);
}

static void stage_run(Pixels to, const Conv *conv, const char *data, int64_t channels,
                      int64_t run) {
    const FeatureMap *map = conv_source(conv);
    const Lines planes = {data, conv->dtype, map->channel_stride, channels, run};
    if (conv->channels_last)
        copy_lines(to.values, to.pixel_stride,
                   (Lines){data, conv->dtype, map->channels, run, channels});
    else if (to.pixel_stride == 1)
        copy_lines(to.values, to.channel_stride, planes);
    else
        transpose_evenly(to.values, to.pixel_stride, planes);
}

void stage_source(Pixels to, const Conv *conv, const Box *box, Range channels) {
    const FeatureMap *map = conv_source(conv);
    const int64_t *begin = box->begin, *length = box->length;
    const int64_t x = max_i64(begin[TILE_X], 0),
                  width = min_i64(begin[TILE_X] + length[TILE_X], map->width) - x;
    if (width < length[TILE_X]) {
        const int64_t pixels =
            length[TILE_SAMPLES] * length[TILE_Z] * length[TILE_Y] * length[TILE_X];
        memset(to.values, 0,
               (size_t)max_i64(pixels * to.pixel_stride, channels.count * to.channel_stride) *
                   sizeof(Value));
        if (width <= 0) return;
        to.values += (x - begin[TILE_X]) * to.pixel_stride;
    }
    /* Whole rows follow each other in memory, and are moved as one run of pixels. */
    const int64_t rows = width == map->width && width == length[TILE_X] ? length[TILE_Y] : 1;
    for (int64_t n = 0; n < length[TILE_SAMPLES]; n++)
        for (int64_t z = 0; z < length[TILE_Z]; z++)
            for (int64_t y = 0; y < length[TILE_Y]; y += rows) {
                stage_run(to, conv,
                          voxel_address(map, conv->dtype, begin[TILE_SAMPLES] + n, channels.first,
                                        begin[TILE_Z] + z, begin[TILE_Y] + y, x),
                          channels.count, rows * width);
                to.values += rows * length[TILE_X] * to.pixel_stride;
            }
}

/* Writes up to VECTOR_LANES planes of one sample, from `data` on. Values need no buffer, if the
 * last square of the transposition can overlap the one before it. */
static void write_planes(char *data, const Conv *conv, Lines pixels) {
    const int64_t size = dtype_size(conv->dtype), stride = conv_target(conv)->channel_stride;
    if (conv->dtype == VALUE_DTYPE && pixels.count >= VECTOR_LANES) {
        const int64_t last = pixels.count - VECTOR_LANES;
        pixels.count = round_up(last, VECTOR_LANES);
        transpose_evenly((Value *)data, stride, pixels);
        pixels.data += last * pixels.stride * size;
        pixels.count = VECTOR_LANES;
        transpose_evenly((Value *)data + last, stride, pixels);
        return;
    }
    _Alignas(CACHE_LINE) Value planes[VECTOR_LANES][K_BLOCK + VECTOR_LANES];
    transpose_evenly(planes[0], COUNT_OF(planes[0]), pixels);
    for (int64_t i = 0; i < pixels.length; i++)
        write_run(data + i * stride * size, conv->dtype, size, planes[i], pixels.count);
}

void write_sums(const Conv *conv, const Tile *tile, Range filters, Pixels sums) {
    const FeatureMap *map = conv_target(conv);
    const tn_dtype dtype = conv->dtype;
    if (conv->channels_last) {
        for (int64_t i = 0; i < tile->positions; i++)
            write_run(voxel_address(map, dtype, 0, filters.first, 0, 0, tile->first_position + i),
                      dtype, dtype_size(dtype), sums.values + i * sums.pixel_stride, filters.count);
        return;
    }
    const int64_t volume = spatial_size(map);
    for (int64_t first = 0; first < filters.count; first += VECTOR_LANES) {
        for (int64_t done = 0, count; done < tile->positions; done += count) {
            const int64_t position = tile->first_position + done, place = position % volume;
            count = min_i64(min_i64(tile->positions - done, volume - place), K_BLOCK);
            write_planes(
                voxel_address(map, dtype, position / volume, filters.first + first, 0, 0, place),
                conv,
                (Lines){(const char *)(sums.values + done * sums.pixel_stride + first), VALUE_DTYPE,
                        sums.pixel_stride, count, min_i64(filters.count - first, VECTOR_LANES)});
        }
    }
}
