/* The gradients of a depthwise convolution, as chains of FMAs that leave out the padding. They
 * follow conv_depthwise2d_backward_kernel and conv_depthwise2d_grad_weight_kernel, in ATen's
 * native/cuda/DepthwiseConv2d.cu. */
#include "backends/replay/host/executor.h"
#include "ops/conv/plan.h"
#include "ops/conv/problem.h"
#include "runtime/parallel.h"

enum { LANES = 32, MOST_WARPS = 8 };

typedef struct GradientJob {
    const Conv *conv;
    bool reverses_taps;
} GradientJob;

static char *address_of(const Conv *conv, const FeatureMap *map, Voxel at) {
    return voxel_address(map, conv->dtype, at.sample, at.channel, 0, at.y, at.x);
}

static Value value_at(const Conv *conv, const FeatureMap *map, Voxel at) {
    return load_value(address_of(conv, map, at), conv->dtype);
}

static Value input_gradient_at(const GradientJob *job, Voxel at) {
    const Conv *conv = job->conv;
    const FeatureMap *weight = &conv->weight, *output = &conv->output;
    const int64_t filters = output->channels / conv->groups;
    Value sum = 0;
    for (int64_t filter = at.channel * filters; filter < (at.channel + 1) * filters; filter++) {
        for (int64_t row = 0; row < weight->height; row++) {
            Voxel tap = {filter, .y = job->reverses_taps ? weight->height - 1 - row : row},
                  from = {at.sample, filter,
                          .y = window_output(&conv->windows[AXIS_Y], at.y, tap.y, output->height)};
            for (int64_t column = 0; from.y >= 0 && column < weight->width; column++) {
                tap.x = job->reverses_taps ? weight->width - 1 - column : column;
                from.x = window_output(&conv->windows[AXIS_X], at.x, tap.x, output->width);
                if (from.x < 0) continue;
                sum = multiply_add(true, value_at(conv, weight, tap), value_at(conv, output, from),
                                   sum);
            }
        }
    }
    return sum;
}

static void write_input_row(const void *context, int64_t row, int worker) {
    (void)worker;
    const GradientJob *job = context;
    const Conv *conv = job->conv;
    for (Voxel at = voxel_at(&conv->input, false, row * conv->input.width);
         at.x < conv->input.width; at.x++)
        store_value(address_of(conv, &conv->input, at), conv->dtype, input_gradient_at(job, at));
}

static Value merged_by_halves(Value *sums, int count) {
    for (int half = count / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            sums[i] += sums[half + i];
    return sums[0];
}

/* A warp's lanes take turns at the positions of one sample. */
static void add_sample(Value *lanes, const Conv *conv, Voxel tap, int64_t sample) {
    const FeatureMap *input = &conv->input, *output = &conv->output;
    Voxel at = {.sample = sample, .channel = tap.sample},
          from = {.sample = sample, .channel = tap.sample / (output->channels / conv->groups)};
    for (at.y = 0; at.y < output->height; at.y++) {
        from.y = window_input(&conv->windows[AXIS_Y], at.y, tap.y);
        for (at.x = 0; from.y >= 0 && from.y < input->height && at.x < output->width; at.x++) {
            from.x = window_input(&conv->windows[AXIS_X], at.x, tap.x);
            if (from.x < 0 || from.x >= input->width) continue;
            Value *sum = &lanes[(at.y * output->width + at.x) % LANES];
            *sum =
                multiply_add(true, value_at(conv, input, from), value_at(conv, output, at), *sum);
        }
    }
}

/* A block's warps take turns at the samples. */
static void write_weight(const void *context, int64_t index, int worker) {
    (void)worker;
    const Conv *conv = ((const GradientJob *)context)->conv;
    const Voxel tap = voxel_at(&conv->weight, false, index);
    Value warps[LANES] = {0};
    for (int64_t warp = 0; warp < MOST_WARPS; warp++) {
        Value lanes[LANES] = {0};
        for (int64_t sample = warp; sample < conv->output.batch; sample += MOST_WARPS)
            add_sample(lanes, conv, tap, sample);
        warps[warp] = merged_by_halves(lanes, LANES);
    }
    store_value(address_of(conv, &conv->weight, tap), conv->dtype, merged_by_halves(warps, LANES));
}

tn_status host_depthwise_backward(Launch *launch, const void *problem) {
    const Conv *conv = problem;
    const GradientJob job = {conv, ((const ConvPlan *)launch->plan)->taps == TAPS_REVERSED};
    if (conv->pass == CONV_WEIGHT_GRADIENT)
        parallel_for(launch->threads, feature_count(&conv->weight), write_weight, &job);
    else
        parallel_for(launch->threads, feature_count(&conv->input) / conv->input.width,
                     write_input_row, &job);
    return TN_OK;
}
