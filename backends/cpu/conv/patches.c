/* Convolution and its gradients as implicit GEMMs, whose operands are gathered during packing.
 *
 * A feature map's patches form a matrix with a position (sample, z, y, x) on one side and a tap
 * (channel, z, y, x) on the other. Runs follow the positions where channels come first, and the
 * taps, with the channel fastest, where channels come last. */
#include "backends/cpu/gemm/packed.h"
#include "ops/conv/problem.h"

typedef struct Patches {
    const Conv *conv;
    const FeatureMap *map;
    const FeatureMap *grid; /* whose voxels are the positions */
    int64_t channels;       /* of the map, in a group */
    Window windows[SPATIAL_AXES];
    bool backward; /* the map is the convolution's output, and the grid its input */
    bool lines_are_positions;
} Patches;

typedef struct Division {
    int64_t quotient, remainder;
} Division;

/* Each run takes several of these, and older Intel cores are far slower over 64 bits than 32. */
static inline Division divide(int64_t a, int64_t b) {
    if (b <= 1) return (Division){a, 0};
    if (a < b) return (Division){0, a};
    if (a > UINT32_MAX) return (Division){a / b, a % b};
    return (Division){(uint32_t)a / (uint32_t)b, (uint32_t)a % (uint32_t)b};
}

static int64_t group_channels(const Conv *conv, const FeatureMap *map) {
    return divide(map->channels, conv->groups).quotient;
}

static int64_t position_count(const FeatureMap *grid) {
    return grid->batch * spatial_size(grid);
}

static inline Voxel position_at(const FeatureMap *grid, int64_t position) {
    const Division row = divide(position, grid->width), plane = divide(row.quotient, grid->height),
                   sample = divide(plane.quotient, grid->depth);
    return (Voxel){sample.quotient, 0, sample.remainder, plane.remainder, row.remainder};
}

static inline Voxel tap_at(const Conv *conv, int64_t channels, const Window *windows, int64_t tap) {
    const bool last = conv->channels_last;
    const int64_t depth = windows[AXIS_Z].size, height = windows[AXIS_Y].size,
                  width = windows[AXIS_X].size;
    const Division outer = divide(tap, last ? channels : depth * height * width),
                   row = divide(last ? outer.quotient : outer.remainder, width),
                   plane = depth > 1 ? divide(row.quotient, height) : (Division){0, row.quotient};
    return (Voxel){0, last ? outer.remainder : outer.quotient, plane.quotient, plane.remainder,
                   row.remainder};
}

/* The map's coordinate under a tap, or -1 in the padding. */
static int64_t source_of(const Patches *patches, const Window *window, int64_t position,
                         int64_t tap, int64_t size) {
    if (patches->backward) return window_output(window, position, tap, size);
    const int64_t source = window_input(window, position, tap);
    return source >= 0 && source < size ? source : -1;
}

/* source_of along the depth, which only a 3-D convolution has to work out. */
SPECIALISED int64_t source_plane(bool has_depth, const Patches *patches, int64_t position,
                                 int64_t tap) {
    if (!has_depth) return 0;
    return source_of(patches, &patches->windows[AXIS_Z], position, tap, patches->map->depth);
}

/* The columns of the grid at which a tap falls inside the map: `first`, and every `step`th after
 * it below `end`. The first reads the map's column `source`, and each the one `stride` further.
 */
typedef struct Reach {
    int64_t first, end, step;
    int64_t source, stride;
} Reach;

static Reach reach_of(const Patches *patches, int64_t tap, int64_t begin, int64_t end) {
    const Window *window = &patches->windows[AXIS_X];
    const int64_t width = patches->map->width;
    Reach reach = {begin, end, patches->backward ? window->stride : 1,
                   .stride = patches->backward ? 1 : window->stride};
    while (reach.first < end && source_of(patches, window, reach.first, tap, width) < 0)
        reach.first++;
    while (reach.end > reach.first && source_of(patches, window, reach.end - 1, tap, width) < 0)
        reach.end--;
    reach.source = source_of(patches, window, reach.first, tap, width);
    return reach;
}

SPECIALISED void gather_as(tn_dtype dtype, int64_t stride, Value *restrict values,
                           const char *restrict data, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        values[i] = load_value(data + i * stride * dtype_size(dtype), dtype);
}

/* A feature map's rows are short, so the usual cases are spared a call. */
static inline void read_reach(Value *values, const char *row, tn_dtype dtype, Reach reach) {
    const int64_t size = dtype_size(dtype), count = reach.end - reach.first;
    const char *data = row + reach.source * size;
    if (reach.step > 1)
        for (int64_t i = 0; i < count; i += reach.step, data += size)
            values[i] = load_value(data, dtype);
    else if (dtype == TN_FLOAT32 && reach.stride == 1)
        gather_as(TN_FLOAT32, 1, values, data, count);
    else if (dtype == TN_FLOAT32 && reach.stride == 2)
        gather_as(TN_FLOAT32, 2, values, data, count);
    else
        copy_run(values, data, dtype, reach.stride * size, count);
}

/* One tap at `count` positions. */
static void read_positions(const Patches *patches, Value *values, int64_t first, Voxel tap,
                           int64_t count) {
    const FeatureMap *grid = patches->grid, *map = patches->map;
    const tn_dtype dtype = patches->conv->dtype;
    const Reach whole_row = reach_of(patches, tap.x, 0, grid->width);
    const bool has_depth = patches->conv->spatial_rank == 3;
    Voxel position = position_at(grid, first);
    int64_t z = source_plane(has_depth, patches, position.z, tap.z);
    memset(values, 0, (size_t)count * sizeof(Value));
    for (int64_t done = 0; done < count; position.x = 0) {
        const int64_t length = min_i64(count - done, grid->width - position.x);
        const int64_t y =
            source_of(patches, &patches->windows[AXIS_Y], position.y, tap.y, map->height);
        const Reach reach = length == grid->width
                                ? whole_row
                                : reach_of(patches, tap.x, position.x, position.x + length);
        if (z >= 0 && y >= 0 && reach.first < reach.end)
            read_reach(values + done + (reach.first - position.x),
                       voxel_address(map, dtype, position.sample, tap.channel, z, y, 0), dtype,
                       reach);
        done += length;
        if (++position.y < grid->height) continue;
        position.y = 0;
        if (++position.z == grid->depth) {
            position.z = 0;
            position.sample++;
        }
        z = source_plane(has_depth, patches, position.z, tap.z);
    }
}

/* Whether each tap's positions are the map's own elements in order, shifted. */
static bool taps_only_shift(const Patches *patches) {
    return patches->windows[AXIS_Y].stride == 1 && patches->windows[AXIS_X].stride == 1 &&
           patches->grid->width == patches->map->width;
}

static int64_t shift_of(const Patches *patches, const Window *window, int64_t tap) {
    return patches->backward ? -window_input(window, 0, tap) : window_input(window, 0, tap);
}

/* read_positions for such taps: one copy for each plane. Then the columns that fell in the
 * padding, and so took their neighbouring row's elements, are cleared. */
static void read_shifted(const Patches *patches, Value *values, int64_t first, Voxel tap,
                         int64_t count) {
    const FeatureMap *map = patches->map;
    const tn_dtype dtype = patches->conv->dtype;
    const int64_t size = dtype_size(dtype), width = map->width,
                  plane = patches->grid->height * width;
    const int64_t across = shift_of(patches, &patches->windows[AXIS_X], tap.x),
                  shift = shift_of(patches, &patches->windows[AXIS_Y], tap.y) * width + across;
    for (int64_t done = 0, length; done < count; done += length) {
        const Division at = divide(first + done, plane);
        const Division sample = divide(at.quotient, patches->grid->depth);
        const int64_t source = at.remainder + shift,
                      z = source_plane(patches->conv->spatial_rank == 3, patches, sample.remainder,
                                       tap.z);
        length = min_i64(count - done, plane - at.remainder);
        const int64_t begin = clamp_i64(-source, 0, length),
                      end = z < 0 ? begin : clamp_i64(map->height * width - source, begin, length);
        const char *data =
            voxel_address(map, dtype, sample.quotient, tap.channel, max_i64(z, 0), 0, 0);
        memset(values + done, 0, (size_t)begin * sizeof(Value));
        if (begin < end)
            copy_run(values + done + begin, data + (source + begin) * size, dtype, size,
                     end - begin);
        memset(values + done + end, 0, (size_t)(length - end) * sizeof(Value));
    }
    const int64_t padded = min_i64(across < 0 ? -across : across, width),
                  first_x = divide(first, width).remainder;
    for (int64_t x = across < 0 ? 0 : width - padded, left = padded; left > 0; x++, left--)
        for (int64_t i = x - first_x + (x < first_x ? width : 0); i < count; i += width)
            values[i] = 0;
}

/* How many of a window's columns from `tap` on, which reads column x, lie side by side. */
static int64_t adjacent_taps(const Patches *patches, int64_t tap, int64_t x) {
    if (patches->backward || patches->windows[AXIS_X].dilation > 1 || patches->conv->groups > 1)
        return 1;
    return min_i64(patches->windows[AXIS_X].size - tap, patches->map->width - x);
}

/* `count` taps at one position. They need no copy if they lie in one piece. */
SPECIALISED const Value *read_taps(bool has_depth, const Patches *patches, Value *buffer,
                                   Voxel position, int64_t group, Voxel tap, int64_t count) {
    const FeatureMap *map = patches->map;
    const tn_dtype dtype = patches->conv->dtype;
    int64_t z = source_plane(has_depth, patches, position.z, tap.z);
    for (int64_t done = 0; done < count; tap.channel = 0) {
        const int64_t y =
            source_of(patches, &patches->windows[AXIS_Y], position.y, tap.y, map->height);
        const int64_t x =
            source_of(patches, &patches->windows[AXIS_X], position.x, tap.x, map->width);
        const bool is_inside = z >= 0 && y >= 0 && x >= 0;
        const int64_t columns = is_inside ? adjacent_taps(patches, tap.x, x) : 1,
                      length = min_i64(count - done, columns * patches->channels - tap.channel);
        if (is_inside) {
            const char *data = voxel_address(map, dtype, position.sample,
                                             group * patches->channels + tap.channel, z, y, x);
            if (length == count) return read_run(buffer, data, dtype, dtype_size(dtype), count);
            copy_run(buffer + done, data, dtype, dtype_size(dtype), length);
        } else {
            memset(buffer + done, 0, (size_t)length * sizeof(Value));
        }
        done += length;
        tap.x += columns;
        if (tap.x < patches->windows[AXIS_X].size) continue;
        tap.x = 0;
        if (++tap.y < patches->windows[AXIS_Y].size || !has_depth) continue;
        tap.y = 0;
        z = source_plane(has_depth, patches, position.z, ++tap.z);
    }
    return buffer;
}

static const Value *read_patches(const void *operand, Value *buffer, int64_t group, int64_t line,
                                 int64_t k, int64_t count) {
    const Patches *patches = operand;
    const int64_t position = patches->lines_are_positions ? line : k;
    Voxel tap = tap_at(patches->conv, patches->channels, patches->windows,
                       patches->lines_are_positions ? k : line);
    if (patches->conv->channels_last) {
        const Voxel at = position_at(patches->grid, position);
        return patches->conv->spatial_rank == 3
                   ? read_taps(true, patches, buffer, at, group, tap, count)
                   : read_taps(false, patches, buffer, at, group, tap, count);
    }
    tap.channel += group * patches->channels;
    (taps_only_shift(patches) ? read_shifted : read_positions)(patches, buffer, position, tap,
                                                               count);
    return buffer;
}

static GemmOperand patch_source(const Patches *patches) {
    return (GemmOperand){read_patches, patches,
                         patches->lines_are_positions == patches->conv->channels_last};
}

/* A line for each output channel: the weight as it lies. */
static const Value *read_filters(const void *operand, Value *buffer, int64_t group, int64_t line,
                                 int64_t k, int64_t count) {
    const Conv *conv = operand;
    const int64_t size = dtype_size(conv->dtype);
    const char *filter = voxel_address(
        &conv->weight, conv->dtype, group * group_channels(conv, &conv->output) + line, 0, 0, 0, 0);
    return read_run(buffer, filter + k * size, conv->dtype, size, count);
}

/* A line for each input channel. */
static const Value *read_transposed_filters(const void *operand, Value *buffer, int64_t group,
                                            int64_t line, int64_t k, int64_t count) {
    const Conv *conv = operand;
    const int64_t channels = group_channels(conv, &conv->output);
    for (int64_t i = 0; i < count; i++) {
        const Voxel tap = tap_at(conv, channels, conv->windows, k + i);
        buffer[i] =
            load_value(voxel_address(&conv->weight, conv->dtype, group * channels + tap.channel,
                                     line, tap.z, tap.y, tap.x),
                       conv->dtype);
    }
    return buffer;
}

/* The GEMM's rows are positions with channels last, and channels otherwise. */
static void finish_map(const void *problem, GemmPosition start, Value *sums, int64_t count) {
    const Conv *conv = problem;
    const FeatureMap *map = conv_target(conv);
    const int64_t size = dtype_size(conv->dtype), volume = spatial_size(map);
    const int64_t channel =
        start.batch * group_channels(conv, map) + (conv->channels_last ? start.column : start.row);
    if (conv->bias) {
        RunBuffer buffer;
        const Value *bias = read_run(buffer.values, conv->bias + channel * size, conv->dtype,
                                     conv->channels_last ? size : 0, count);
        for (int64_t i = 0; i < count; i++)
            sums[i] += bias[i];
    }
    for (int64_t done = 0; done < count;) {
        const int64_t position = conv->channels_last ? start.row : start.column + done;
        const Voxel at = position_at(map, position);
        const int64_t length =
            conv->channels_last
                ? count
                : min_i64(count - done, volume - (at.z * map->height + at.y) * map->width - at.x);
        write_run(voxel_address(map, conv->dtype, at.sample, channel, at.z, at.y, at.x),
                  conv->dtype, size, sums + done, length);
        done += length;
    }
}

static void finish_weight(const void *problem, GemmPosition start, Value *sums, int64_t count) {
    const Conv *conv = problem;
    const int64_t size = dtype_size(conv->dtype);
    char *filter =
        voxel_address(&conv->weight, conv->dtype,
                      start.batch * group_channels(conv, &conv->output) + start.row, 0, 0, 0, 0);
    write_run(filter + start.column * size, conv->dtype, size, sums, count);
}

static tn_status make_map(Launch *launch, const Conv *conv, Multiplier *multiply) {
    const bool backward = conv->pass == CONV_INPUT_GRADIENT;
    const FeatureMap *target = conv_target(conv);
    const FeatureMap *source = backward ? &conv->output : &conv->input;
    const Patches patches = {conv,
                             source,
                             target,
                             group_channels(conv, source),
                             {conv->windows[AXIS_Z], conv->windows[AXIS_Y], conv->windows[AXIS_X]},
                             backward,
                             true};
    const GemmOperand filters = {backward ? read_transposed_filters : read_filters, conv, true};
    const int64_t channels = group_channels(conv, target),
                  taps = patches.channels * spatial_size(&conv->weight);
    if (conv->channels_last)
        return multiply(launch,
                        &(PackedGemm){conv->groups, position_count(target), channels, taps,
                                      patch_source(&patches), filters, finish_map, conv, NULL});
    return multiply(launch, &(PackedGemm){conv->groups, channels, position_count(target), taps,
                                          filters, patch_source(&patches), finish_map, conv, NULL});
}

/* The output's gradient is read as the patches of a unit window. */
static tn_status make_weight(Launch *launch, const Conv *conv, Multiplier *multiply) {
    const Window unit = unit_window();
    const Patches gradient = {conv,
                              &conv->output,
                              &conv->output,
                              group_channels(conv, &conv->output),
                              {unit, unit, unit},
                              false,
                              false};
    const Patches input = {conv,
                           &conv->input,
                           &conv->output,
                           group_channels(conv, &conv->input),
                           {conv->windows[AXIS_Z], conv->windows[AXIS_Y], conv->windows[AXIS_X]},
                           false,
                           false};
    const int64_t taps = feature_count(&conv->weight) / conv->weight.batch;
    return multiply(launch, &(PackedGemm){conv->groups, gradient.channels, taps,
                                          position_count(&conv->output), patch_source(&gradient),
                                          patch_source(&input), finish_weight, conv, NULL});
}

tn_status convolve(Launch *launch, const void *problem, Multiplier *multiply) {
    const Conv *conv = problem;
    return (conv->pass == CONV_WEIGHT_GRADIENT ? make_weight : make_map)(launch, conv, multiply);
}
