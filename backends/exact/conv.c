/* In each group, every pass is a product of two matrices:
 *
 *     output[out][place]            = sum over in, tap of  weight[out][in, tap] * input
 *     input gradient[in][place]     = sum over out, tap of weight[out][in, tap] * output gradient
 *     weight gradient[out][in, tap] = sum over place of  output gradient[out][place] * input
 *
 * A place counts through an image's batch, rows and columns. */
#include "backends/exact/dots.h"
#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "ops/conv/problem.h"

/* An index into a stack of planes, taken apart. */
typedef struct Point {
    int64_t plane, y, x;
} Point;

static int64_t area(const Image *image) {
    return image->height * image->width;
}

static Point point_in(const Image *image, int64_t index) {
    return (Point){index / area(image), index % area(image) / image->width,
                   index % area(image) % image->width};
}

static int64_t input_channel(const Conv *conv, int64_t group, int64_t in) {
    return group * conv->weight.channels + in;
}

static int64_t output_channel(const Conv *conv, int64_t group, int64_t out) {
    return group * (conv->weight.batch / conv->groups) + out;
}

/* Zero in the padding. */
static Factor read_pixel(const Conv *conv, const Image *image, Pixel at) {
    if (at.y < 0 || at.y >= image->height || at.x < 0 || at.x >= image->width) return factor_of(0);
    return factor_of(
        load(pixel_address(image, conv->dtype, at.image, at.channel, at.y, at.x), conv->dtype, 0));
}

static void write_pixel(const Conv *conv, const Image *image, Pixel at, Real x) {
    store(pixel_address(image, conv->dtype, at.image, at.channel, at.y, at.x), conv->dtype, 0, x);
}

static Pixel pixel_of(const Image *image, int64_t channel, int64_t place) {
    const Point point = point_in(image, place);
    return (Pixel){point.plane, channel, point.y, point.x};
}

static Pixel weight_of(const Conv *conv, int64_t group, int64_t out, int64_t in_and_tap) {
    const Point tap = point_in(&conv->weight, in_and_tap);
    return (Pixel){output_channel(conv, group, out), tap.plane, tap.y, tap.x};
}

static Factor read_weight(const void *problem, int64_t group, int64_t out, int64_t in_and_tap) {
    const Conv *conv = problem;
    return read_pixel(conv, &conv->weight, weight_of(conv, group, out, in_and_tap));
}

static Factor read_input(const void *problem, int64_t group, int64_t place, int64_t in_and_tap) {
    const Conv *conv = problem;
    const Point output = point_in(&conv->output, place), tap = point_in(&conv->weight, in_and_tap);
    return read_pixel(conv, &conv->input,
                      (Pixel){output.plane, input_channel(conv, group, tap.plane),
                              window_input(&conv->vertical, output.y, tap.y),
                              window_input(&conv->horizontal, output.x, tap.x)});
}

static void write_output(const void *problem, int64_t group, int64_t out, int64_t place, Real dot) {
    const Conv *conv = problem;
    const int64_t channel = output_channel(conv, group, out);
    write_pixel(conv, &conv->output, pixel_of(&conv->output, channel, place),
                conv->bias ? add(dot, real(load(conv->bias, conv->dtype, channel))) : dot);
}

static Dots output_dots(const Conv *conv) {
    return (Dots){conv,
                  conv->groups,
                  .rows = conv->weight.batch / conv->groups,
                  .columns = conv->output.batch * area(&conv->output),
                  .length = conv->weight.channels * area(&conv->weight),
                  read_weight,
                  read_input,
                  write_output};
}

static Factor read_weight_by_input(const void *problem, int64_t group, int64_t in,
                                   int64_t out_and_tap) {
    const Conv *conv = problem;
    const Point tap = point_in(&conv->weight, out_and_tap);
    return read_pixel(conv, &conv->weight,
                      (Pixel){output_channel(conv, group, tap.plane), in, tap.y, tap.x});
}

/* The gradient of the output that read this input through this tap, if one did. */
static Factor read_gradient_by_input(const void *problem, int64_t group, int64_t place,
                                     int64_t out_and_tap) {
    const Conv *conv = problem;
    const Point input = point_in(&conv->input, place), tap = point_in(&conv->weight, out_and_tap);
    const Pixel at = {input.plane, output_channel(conv, group, tap.plane),
                      window_output(&conv->vertical, input.y, tap.y, conv->output.height),
                      window_output(&conv->horizontal, input.x, tap.x, conv->output.width)};
    return at.y < 0 || at.x < 0 ? absent_factor() : read_pixel(conv, &conv->output, at);
}

static void write_input_gradient(const void *problem, int64_t group, int64_t in, int64_t place,
                                 Real dot) {
    const Conv *conv = problem;
    write_pixel(conv, &conv->input, pixel_of(&conv->input, input_channel(conv, group, in), place),
                dot);
}

static Dots input_gradient_dots(const Conv *conv) {
    return (Dots){conv,
                  conv->groups,
                  .rows = conv->weight.channels,
                  .columns = conv->input.batch * area(&conv->input),
                  .length = conv->weight.batch / conv->groups * area(&conv->weight),
                  read_weight_by_input,
                  read_gradient_by_input,
                  write_input_gradient};
}

static Factor read_gradient(const void *problem, int64_t group, int64_t out, int64_t place) {
    const Conv *conv = problem;
    return read_pixel(conv, &conv->output,
                      pixel_of(&conv->output, output_channel(conv, group, out), place));
}

static Factor read_input_by_tap(const void *problem, int64_t group, int64_t in_and_tap,
                                int64_t place) {
    return read_input(problem, group, place, in_and_tap);
}

static void write_weight_gradient(const void *problem, int64_t group, int64_t out,
                                  int64_t in_and_tap, Real dot) {
    const Conv *conv = problem;
    write_pixel(conv, &conv->weight, weight_of(conv, group, out, in_and_tap), dot);
}

static Dots weight_gradient_dots(const Conv *conv) {
    return (Dots){conv,
                  conv->groups,
                  .rows = conv->weight.batch / conv->groups,
                  .columns = conv->weight.channels * area(&conv->weight),
                  .length = conv->output.batch * area(&conv->output),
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
