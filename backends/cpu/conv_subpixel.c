/* A strided transposed convolution as an ordinary one and a pixel shuffle, which spares it the
 * products with the zeros between its inputs.
 *
 * Along an axis, let position p + padding of the result be i * stride + phase. Only the taps
 * phase + j * stride reach it, from the inputs i - j. So all phases slide one short window over the
 * input, each with filters of its own, and can be the output channels of one convolution. */
#include "backends/cpu/gemm/packed.h"
#include "ops/conv/problem.h"
#include "runtime/parallel.h"

#define cpu_conv_subpixel VARIANT(cpu_conv_subpixel)
#define suits_subpixel VARIANT(suits_subpixel)
Kernel cpu_conv_subpixel;
KernelPredicate suits_subpixel;

typedef struct Subpixel {
    const Conv *transposed; /* which reads its `output` and writes its `input` */
    Conv plain;             /* whose output channels count through (group, phase, channel) */
    int64_t phases, channels;
} Subpixel;

/* Phases with fewer taps than the others would need zero weights, which make NaNs of infinities. */
bool suits_subpixel(const Launch *launch, const void *problem) {
    (void)launch;
    const Conv *conv = problem;
    bool is_strided = false;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const Window *window = &conv->windows[axis];
        if (window->dilation > 1 || window->size % window->stride != 0) return false;
        is_strided |= window->stride > 1;
    }
    return is_strided && conv->is_transposed && conv->pass == CONV_INPUT_GRADIENT;
}

/* Strides are in elements. */
static void move(tn_dtype dtype, char *to, int64_t to_stride, const char *from, int64_t from_stride,
                 int64_t count) {
    const int64_t size = dtype_size(dtype);
    RunBuffer buffer;
    for (int64_t done = 0; done < count; done += RUN) {
        const int64_t length = min_i64(RUN, count - done);
        write_run(to + done * to_stride * size, dtype, to_stride * size,
                  read_run(buffer.values, from + done * from_stride * size, dtype,
                           from_stride * size, length),
                  length);
    }
}

/* The tap of the transposed convolution that a phase has at the plain one's `tap`. */
static int64_t tap_of(const Window *window, int64_t phase, int64_t tap) {
    return window->size - (tap + 1) * window->stride + phase;
}

static void make_filter(const void *job, int64_t filter, int worker) {
    (void)worker;
    const Subpixel *subpixel = job;
    const Conv *conv = subpixel->transposed, *plain = &subpixel->plain;
    const FeatureMap *weight = &plain->weight;
    const Window *windows = conv->windows;
    const int64_t channel = filter % subpixel->channels,
                  phase = filter / subpixel->channels % subpixel->phases,
                  group = filter / subpixel->channels / subpixel->phases,
                  row_phase = phase / windows[AXIS_X].stride;
    for (int64_t z = 0; z < weight->depth; z++)
        for (int64_t y = 0; y < weight->height; y++)
            for (int64_t x = 0; x < weight->width; x++) {
                const char *taps =
                    voxel_address(&conv->weight, conv->dtype, group * weight->channels, channel,
                                  tap_of(&windows[AXIS_Z], row_phase / windows[AXIS_Y].stride, z),
                                  tap_of(&windows[AXIS_Y], row_phase % windows[AXIS_Y].stride, y),
                                  tap_of(&windows[AXIS_X], phase % windows[AXIS_X].stride, x));
                move(conv->dtype, voxel_address(weight, conv->dtype, filter, 0, z, y, x),
                     weight->channel_stride, taps, conv->weight.batch_stride, weight->channels);
            }
    const int64_t size = dtype_size(conv->dtype);
    if (conv->bias)
        memcpy((char *)plain->bias + filter * size,
               conv->bias + (group * subpixel->channels + channel) * size, (size_t)size);
}

/* Where the plain convolution puts an element of the result. */
static const char *source_of(const Subpixel *subpixel, Voxel at) {
    const Conv *conv = subpixel->transposed;
    int64_t positions[] = {at.z, at.y, at.x}, block = at.channel / subpixel->channels;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t stride = conv->windows[axis].stride,
                      shifted = positions[axis] + conv->windows[axis].padding % stride;
        positions[axis] = shifted / stride;
        block = block * stride + shifted % stride;
    }
    return voxel_address(&subpixel->plain.output, conv->dtype, at.sample,
                         block * subpixel->channels + at.channel % subpixel->channels,
                         positions[AXIS_Z], positions[AXIS_Y], positions[AXIS_X]);
}

/* With channels last, a row spans all channels, and each run is a group's channels at one pixel.
 * Otherwise a run is one phase's pixels. */
static void shuffle_row(const void *job, int64_t row, int worker) {
    (void)worker;
    const Subpixel *subpixel = job;
    const Conv *conv = subpixel->transposed;
    const FeatureMap *result = &conv->input;
    const bool last = conv->channels_last;
    const int64_t stride = conv->windows[AXIS_X].stride, span = last ? result->channels : 1;
    const Voxel first = voxel_at(result, last, row * result->width * span);
    for (Voxel at = first; at.x < (last ? result->width : min_i64(stride, result->width)); at.x++)
        for (at.channel = first.channel; at.channel < first.channel + span;
             at.channel += subpixel->channels)
            move(conv->dtype,
                 voxel_address(result, conv->dtype, at.sample, at.channel, at.z, at.y, at.x),
                 last ? 1 : stride, source_of(subpixel, at), 1,
                 last ? subpixel->channels : ceil_div(result->width - at.x, stride));
}

static tn_status make_map(Launch *launch, FeatureMap *map, const Conv *conv, int64_t batch,
                          int64_t channels, const int64_t sizes[SPATIAL_AXES]) {
    const int64_t pixel = conv->channels_last ? channels : 1, row = sizes[AXIS_X] * pixel,
                  plane = sizes[AXIS_Y] * row,
                  volume = sizes[AXIS_Z] * sizes[AXIS_Y] * sizes[AXIS_X];
    void *data;
    TRY(launch->scratch(launch, &data, batch * channels * volume * dtype_size(conv->dtype)));
    *map = (FeatureMap){data,
                        batch,
                        channels,
                        sizes[AXIS_Z],
                        sizes[AXIS_Y],
                        sizes[AXIS_X],
                        channels * volume,
                        conv->channels_last ? 1 : volume,
                        plane,
                        row,
                        pixel};
    return TN_OK;
}

tn_status cpu_conv_subpixel(Launch *launch, const void *problem) {
    const Conv *conv = problem;
    const FeatureMap *result = &conv->input;
    Subpixel subpixel = {conv, *conv, 1, conv->weight.channels};
    Conv *plain = &subpixel.plain;
    plain->pass = CONV_OUTPUT;
    plain->input = conv->output;
    int64_t taps[SPATIAL_AXES], positions[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t stride = conv->windows[axis].stride, padding = conv->windows[axis].padding;
        taps[axis] = conv->windows[axis].size / stride;
        positions[axis] = ceil_div(axis_size(result, axis) + padding % stride, stride);
        plain->windows[axis] = (Window){taps[axis], 1, taps[axis] - 1 - padding / stride, 1};
        subpixel.phases *= stride;
    }
    const int64_t filters = subpixel.phases * result->channels;
    void *bias = NULL;
    TRY(make_map(launch, &plain->weight, conv, filters, conv->weight.batch / conv->groups, taps));
    TRY(make_map(launch, &plain->output, conv, result->batch, filters, positions));
    if (conv->bias) TRY(launch->scratch(launch, &bias, filters * dtype_size(conv->dtype)));
    plain->bias = bias;

    parallel_for(feature_count(&conv->weight) > GRAIN ? launch->threads : 1, filters, make_filter,
                 &subpixel);
    TRY(convolve(launch, plain, multiply_natively));
    const int64_t count = feature_count(result);
    parallel_for(count > GRAIN ? launch->threads : 1,
                 count / result->width / (conv->channels_last ? result->channels : 1), shuffle_row,
                 &subpixel);
    return TN_OK;
}
