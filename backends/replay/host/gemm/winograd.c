/* The weight gradient of a 3x3 convolution by Winograd's F(3x3, 4x4), as cuDNN's "nonfused" kernels
 * compute it. Each 4x4 tile of the output's gradient, and the 6x6 tile of the input under it, is
 * transformed to 36 points. A GEMM for each point sums their products over the tiles, and a last
 * transform gives the 3x3 result.
 *
 * The interpolation points are 0, 1, -1, 1/2, -1/2 and infinity. The roundings were fitted to what
 * the kernels leave in their workspace. */
#include "backends/replay/host/executor.h"
#include "backends/replay/host/gemm/micro_kernels.h"
#include "ops/conv/problem.h"
#include "runtime/parallel.h"

enum { TILE = 4, WINDOW = 3, SIDE = TILE + WINDOW - 1, POINTS = SIDE * SIDE };

/* Each of these transforms one row or column of a [SIDE][SIDE] array in place. */
typedef void LineTransform(Value *x, int64_t step);

static void put_line(Value *x, int64_t step, const Value *values, int count) {
    for (int i = 0; i < count; i++)
        x[i * step] = values[i];
}

static void transform_input(Value *x, int64_t step) {
    const Value a = x[0], b = x[step], c = x[2 * step], d = x[3 * step], e = x[4 * step],
                f = x[5 * step];
    const Value even = e - c / 4, odd = d - b / 4, half_even = e - c, half_odd = d / 2 - b / 2;
    const Value first = a / 4 - 1.25F * c + e, last = b / 4 - 1.25F * d + f;
    put_line(
        x, step,
        (Value[]){first, even + odd, even - odd, half_even + half_odd, half_even - half_odd, last},
        SIDE);
}

static void transform_gradient_with(bool fused, Value *x, int64_t step) {
    const Value a = x[0], b = x[step], c = x[2 * step], d = x[3 * step], third = 1.0F / 3;
    const Value even = multiply_add(fused, 2 * third, a, 2 * third * c),
                odd = multiply_add(fused, 2 * third, b, 2 * third * d),
                half_even = multiply_add(true, -8 * third, a, -2 * third * c),
                half_odd = multiply_add(true, -4 * third, b, -third * d);
    put_line(
        x, step,
        (Value[]){4 * a, even + odd, even - odd, half_even + half_odd, half_even - half_odd, d},
        SIDE);
}

static void transform_gradient(Value *x, int64_t step) {
    transform_gradient_with(true, x, step);
}

static void transform_gradient_unfused(Value *x, int64_t step) {
    transform_gradient_with(false, x, step);
}

/* The middle result is summed in double. */
static void transform_sums(Value *x, int64_t step) {
    const Value a = x[0], b = x[step], c = x[2 * step], d = x[3 * step], e = x[4 * step],
                f = x[5 * step];
    const Value middle =
        (Value)((double)(b - c) + (double)d / 2 - (double)e / 2); /* audit: deliberate */
    put_line(x, step, (Value[]){a + (b + c) + (d + e), middle, b + c + f + (d + e) / 4}, WINDOW);
}

/* Down the columns, and then along the rows. */
static void transform_tile(Value *tile, LineTransform *transform, LineTransform *for_last_row) {
    for (int64_t column = 0; column < SIDE; column++)
        transform(tile + column, SIDE);
    for (int64_t row = 0; row < SIDE; row++)
        (row < SIDE - 1 ? transform : for_last_row)(tile + row * SIDE, 1);
}

/* The transformed tiles of one feature map. */
typedef struct Tiles {
    const Conv *conv;
    const FeatureMap *map;
    int64_t count;
    Value *points; /* [point][channel][tile] */
} Tiles;

static void read_tile(Value *tile, const Tiles *tiles, Voxel corner, int64_t side) {
    const FeatureMap *map = tiles->map;
    const tn_dtype dtype = tiles->conv->dtype;
    memset(tile, 0, POINTS * sizeof(Value));
    for (int64_t y = max_i64(corner.y, 0); y < min_i64(corner.y + side, map->height); y++)
        for (int64_t x = max_i64(corner.x, 0); x < min_i64(corner.x + side, map->width); x++)
            tile[(y - corner.y) * SIDE + x - corner.x] = load_value(
                voxel_address(map, dtype, corner.sample, corner.channel, 0, y, x), dtype);
}

static void transform_channel(const void *job, int64_t channel, int worker) {
    (void)worker;
    const Tiles *tiles = job;
    const Conv *conv = tiles->conv;
    const int64_t down = ceil_div(conv->output.height, TILE),
                  across = ceil_div(conv->output.width, TILE);
    for (int64_t i = 0; i < tiles->count; i++) {
        Value tile[POINTS];
        Voxel corner = {i / across / down, channel, 0, i / across % down * TILE, i % across * TILE};
        if (tiles->map == &conv->input) {
            corner.y -= conv->windows[AXIS_Y].padding;
            corner.x -= conv->windows[AXIS_X].padding;
            read_tile(tile, tiles, corner, SIDE);
            transform_tile(tile, transform_input, transform_input);
        } else {
            read_tile(tile, tiles, corner, TILE);
            transform_tile(tile, transform_gradient, transform_gradient_unfused);
        }
        for (int64_t point = 0; point < POINTS; point++)
            tiles->points[(point * tiles->map->channels + channel) * tiles->count + i] =
                tile[point];
    }
}

static tn_status transform_map(Launch *launch, Tiles *tiles, const Conv *conv,
                               const FeatureMap *map) {
    const FeatureMap *output = &conv->output;
    const int64_t count =
        output->batch * ceil_div(output->height, TILE) * ceil_div(output->width, TILE);
    void *points;
    TRY(launch->scratch(launch, &points, POINTS * map->channels * count * (int64_t)sizeof(Value)));
    *tiles = (Tiles){conv, map, count, points};
    parallel_for(launch->threads, map->channels, transform_channel, tiles);
    return TN_OK;
}

// NOLINTBEGIN(readability-non-const-parameter): a PackedGemm sets the types of its callbacks

static const Value *read_points(const void *operand, Value *buffer, int64_t point, int64_t channel,
                                int64_t tile, int64_t count) {
    (void)buffer, (void)count;
    const Tiles *tiles = operand;
    return tiles->points + (point * tiles->map->channels + channel) * tiles->count + tile;
}

typedef struct PointSums {
    const Conv *conv;
    Value *values; /* [filter][channel][point] */
} PointSums;

static void store_sums(const void *problem, GemmPosition start, Value *run, int64_t count) {
    const PointSums *sums = problem;
    const int64_t first = start.row * sums->conv->weight.channels + start.column;
    for (int64_t i = 0; i < count; i++)
        sums->values[(first + i) * POINTS + start.batch] = run[i];
}

// NOLINTEND(readability-non-const-parameter)

static void finish_filter(const void *job, int64_t filter, int worker) {
    (void)worker;
    const PointSums *sums = job;
    const FeatureMap *weight = &sums->conv->weight;
    const tn_dtype dtype = sums->conv->dtype;
    for (int64_t channel = 0; channel < weight->channels; channel++) {
        Value *tile = sums->values + (filter * weight->channels + channel) * POINTS;
        transform_tile(tile, transform_sums, transform_sums);
        for (int64_t y = 0; y < WINDOW; y++)
            write_run(voxel_address(weight, dtype, filter, channel, 0, y, 0), dtype,
                      weight->column_stride * dtype_size(dtype), tile + y * SIDE, WINDOW);
    }
}

tn_status host_winograd(Launch *launch, const void *problem) {
    const Conv *conv = problem;
    const int64_t filters = conv->weight.batch, channels = conv->weight.channels;
    Tiles gradient, input;
    void *values;
    TRY(transform_map(launch, &gradient, conv, &conv->output));
    TRY(transform_map(launch, &input, conv, &conv->input));
    TRY(launch->scratch(launch, &values, filters * channels * POINTS * (int64_t)sizeof(Value)));
    const PointSums sums = {conv, values};
    const PackedGemm matmul = {POINTS,
                               filters,
                               channels,
                               input.count,
                               {read_points, &gradient, true},
                               {read_points, &input, true},
                               .finish = store_sums,
                               .problem = &sums};
    TRY(multiply_as_planned(launch, &matmul, TN_FLOAT32, TN_FLOAT32, TN_FLOAT32));
    parallel_for(launch->threads, filters, finish_filter, &sums);
    return TN_OK;
}
