/* In each group, every pass is a GEMM:
 *
 *     output[out][place]            = sum over in, tap of  weight[out][in, tap] * input
 *     input gradient[in][place]     = sum over out, tap of weight[out][in, tap] * output gradient
 *     weight gradient[out][in, tap] = sum over place of  output gradient[out][place] * input
 *
 * A place counts through a feature map's batch and spatial dims. */
#include "backends/exact/dots.h"
#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "ops/conv/problem.h"

/* An index into a stack of volumes, taken apart. */
typedef struct StackIndex {
    int64_t volume, z, y, x;
} StackIndex;

static StackIndex point_in(const FeatureMap *map, int64_t index) {
    const int64_t rows = index / map->width, planes = rows / map->height;
    return (StackIndex){planes / map->depth, planes % map->depth, rows % map->height,
                        index % map->width};
}

static int64_t input_channel(const Conv *conv, int64_t group, int64_t in) {
    return group * conv->weight.channels + in;
}

static int64_t output_channel(const Conv *conv, int64_t group, int64_t out) {
    return group * (conv->weight.batch / conv->groups) + out;
}

/* Zero in the padding. */
static Factor read_voxel(const Conv *conv, const FeatureMap *map, Voxel at) {
    if (at.z < 0 || at.z >= map->depth || at.y < 0 || at.y >= map->height || at.x < 0 ||
        at.x >= map->width)
        return factor_of(0);
    return factor_of(load(voxel_address(map, conv->dtype, at.sample, at.channel, at.z, at.y, at.x),
                          conv->dtype, 0));
}

static void write_voxel(const Conv *conv, const FeatureMap *map, Voxel at, Real x) {
    store(voxel_address(map, conv->dtype, at.sample, at.channel, at.z, at.y, at.x), conv->dtype, 0,
          x);
}

static Voxel voxel_of(const FeatureMap *map, int64_t channel, int64_t place) {
    const StackIndex point = point_in(map, place);
    return (Voxel){point.volume, channel, point.z, point.y, point.x};
}

static Voxel weight_of(const Conv *conv, int64_t group, int64_t out, int64_t in_and_tap) {
    const StackIndex tap = point_in(&conv->weight, in_and_tap);
    return (Voxel){output_channel(conv, group, out), tap.volume, tap.z, tap.y, tap.x};
}

static Factor read_weight(const void *problem, int64_t group, int64_t out, int64_t in_and_tap) {
    const Conv *conv = problem;
    return read_voxel(conv, &conv->weight, weight_of(conv, group, out, in_and_tap));
}

static Factor read_input(const void *problem, int64_t group, int64_t place, int64_t in_and_tap) {
    const Conv *conv = problem;
    const StackIndex output = point_in(&conv->output, place),
                     tap = point_in(&conv->weight, in_and_tap);
    return read_voxel(conv, &conv->input,
                      (Voxel){output.volume, input_channel(conv, group, tap.volume),
                              window_input(&conv->windows[AXIS_Z], output.z, tap.z),
                              window_input(&conv->windows[AXIS_Y], output.y, tap.y),
                              window_input(&conv->windows[AXIS_X], output.x, tap.x)});
}

static Real with_bias(const Conv *conv, int64_t channel, Real dot) {
    return conv->bias ? add(dot, real(load(conv->bias, conv->dtype, channel))) : dot;
}

static void write_output(const void *problem, int64_t group, int64_t out, int64_t place, Real dot) {
    const Conv *conv = problem;
    const int64_t channel = output_channel(conv, group, out);
    write_voxel(conv, &conv->output, voxel_of(&conv->output, channel, place),
                with_bias(conv, channel, dot));
}

static Dots output_dots(const Conv *conv) {
    return (Dots){conv,
                  conv->groups,
                  .rows = conv->weight.batch / conv->groups,
                  .columns = conv->output.batch * spatial_size(&conv->output),
                  .length = conv->weight.channels * spatial_size(&conv->weight),
                  read_weight,
                  read_input,
                  write_output};
}

static Factor read_weight_by_input(const void *problem, int64_t group, int64_t in,
                                   int64_t out_and_tap) {
    const Conv *conv = problem;
    const StackIndex tap = point_in(&conv->weight, out_and_tap);
    return read_voxel(conv, &conv->weight,
                      (Voxel){output_channel(conv, group, tap.volume), in, tap.z, tap.y, tap.x});
}

/* The gradient of the output that read this input through this tap, if one did. */
static Factor read_gradient_by_input(const void *problem, int64_t group, int64_t place,
                                     int64_t out_and_tap) {
    const Conv *conv = problem;
    const StackIndex input = point_in(&conv->input, place),
                     tap = point_in(&conv->weight, out_and_tap);
    const Voxel at = {input.volume, output_channel(conv, group, tap.volume),
                      window_output(&conv->windows[AXIS_Z], input.z, tap.z, conv->output.depth),
                      window_output(&conv->windows[AXIS_Y], input.y, tap.y, conv->output.height),
                      window_output(&conv->windows[AXIS_X], input.x, tap.x, conv->output.width)};
    return at.z < 0 || at.y < 0 || at.x < 0 ? absent_factor() : read_voxel(conv, &conv->output, at);
}

static void write_input_gradient(const void *problem, int64_t group, int64_t in, int64_t place,
                                 Real dot) {
    const Conv *conv = problem;
    const int64_t channel = input_channel(conv, group, in);
    write_voxel(conv, &conv->input, voxel_of(&conv->input, channel, place),
                with_bias(conv, channel, dot));
}

static Dots input_gradient_dots(const Conv *conv) {
    return (Dots){conv,
                  conv->groups,
                  .rows = conv->weight.channels,
                  .columns = conv->input.batch * spatial_size(&conv->input),
                  .length = conv->weight.batch / conv->groups * spatial_size(&conv->weight),
                  read_weight_by_input,
                  read_gradient_by_input,
                  write_input_gradient};
}

static Factor read_gradient(const void *problem, int64_t group, int64_t out, int64_t place) {
    const Conv *conv = problem;
    return read_voxel(conv, &conv->output,
                      voxel_of(&conv->output, output_channel(conv, group, out), place));
}

static Factor read_input_by_tap(const void *problem, int64_t group, int64_t in_and_tap,
                                int64_t place) {
    return read_input(problem, group, place, in_and_tap);
}

static void write_weight_gradient(const void *problem, int64_t group, int64_t out,
                                  int64_t in_and_tap, Real dot) {
    const Conv *conv = problem;
    write_voxel(conv, &conv->weight, weight_of(conv, group, out, in_and_tap), dot);
}

static Dots weight_gradient_dots(const Conv *conv) {
    return (Dots){conv,
                  conv->groups,
                  .rows = conv->weight.batch / conv->groups,
                  .columns = conv->weight.channels * spatial_size(&conv->weight),
                  .length = conv->output.batch * spatial_size(&conv->output),
                  read_gradient,
                  read_input_by_tap,
                  write_weight_gradient};
}

tn_status exact_conv(Launch *launch, const void *problem) {
    const Conv *conv = problem;
    return run_dots(launch, "conv",
                    conv->pass == CONV_OUTPUT           ? output_dots(conv)
                    : conv->pass == CONV_INPUT_GRADIENT ? input_gradient_dots(conv)
                                                        : weight_gradient_dots(conv));
}
