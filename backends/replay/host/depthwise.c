/* A convolution whose plan is one chain of FMAs, and that is depthwise or skips its padding. As a
 * GEMM, a depthwise one would fill a single row of the micro-tile. Here a task takes a row of one
 * output channel, and adds one tap after another to all of it. */
#include "backends/replay/host/executor.h"
#include "ops/conv/plan.h"
#include "ops/conv/problem.h"
#include "runtime/parallel.h"

typedef struct DepthwiseJob {
    const Conv *conv;
    const ConvPlan *plan;
} DepthwiseJob;

static void add_zeros(Value *sums, Value weight, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        sums[i] = multiply_add(true, weight, 0, sums[i]);
}

/* Adds a tap's products to `count` outputs, from the one `at` on. */
static void add_tap(const DepthwiseJob *job, Value *restrict sums, Voxel at, int64_t count,
                    Voxel tap) {
    const Conv *conv = job->conv;
    const FeatureMap *input = &conv->input;
    const int64_t z = window_input(&conv->windows[AXIS_Z], at.z, tap.z),
                  y = window_input(&conv->windows[AXIS_Y], at.y, tap.y),
                  x = window_input(&conv->windows[AXIS_X], at.x, tap.x),
                  stride = conv->windows[AXIS_X].stride;
    const int64_t group = at.channel / (conv->output.channels / conv->groups);
    const Value weight = load_value(
        voxel_address(&conv->weight, conv->dtype, at.channel, tap.channel, tap.z, tap.y, tap.x),
        conv->dtype);
    int64_t begin = 0, end = z >= 0 && z < input->depth && y >= 0 && y < input->height ? count : 0;
    while (begin < end && x + begin * stride < 0)
        begin++;
    while (end > begin && x + (end - 1) * stride >= input->width)
        end--;
    if (!job->plan->skips_padding) {
        add_zeros(sums, weight, begin);
        add_zeros(sums + end, weight, count - end);
    }
    if (begin == end) return;
    RunBuffer buffer;
    const Value *values = read_run(
        buffer.values,
        voxel_address(input, conv->dtype, at.sample, group * conv->weight.channels + tap.channel, z,
                      y, x + begin * stride),
        conv->dtype, end - begin > 1 ? stride * input->column_stride * dtype_size(conv->dtype) : 0,
        end - begin);
    for (int64_t i = begin; i < end; i++)
        sums[i] = multiply_add(true, weight, values[i - begin], sums[i]);
}

static void convolve_run(const DepthwiseJob *job, Voxel at, int64_t count) {
    const Conv *conv = job->conv;
    const FeatureMap *weight = &conv->weight, *output = &conv->output;
    const BiasPlace place = job->plan->gemm.bias;
    const int64_t size = dtype_size(conv->dtype);
    const Value bias = conv->bias ? load_value(conv->bias + at.channel * size, conv->dtype) : 0;
    RunBuffer buffer;
    Value *sums = buffer.values;
    for (int64_t i = 0; i < count; i++)
        sums[i] = place == BIAS_FIRST ? bias : 0;
    for (Voxel tap = {0}; tap.channel < weight->channels; tap.channel++)
        for (tap.z = 0; tap.z < weight->depth; tap.z++)
            for (tap.y = 0; tap.y < weight->height; tap.y++)
                for (tap.x = 0; tap.x < weight->width; tap.x++)
                    add_tap(job, sums, at, count, tap);
    for (int64_t i = 0; conv->bias && place != BIAS_FIRST && i < count; i++)
        sums[i] = (place == BIAS_AFTER_ROUNDING ? round_as(conv->dtype, sums[i]) : sums[i]) + bias;
    write_run(voxel_address(output, conv->dtype, at.sample, at.channel, at.z, at.y, at.x),
              conv->dtype, output->column_stride * size, sums, count);
}

static void convolve_row(const void *context, int64_t row, int worker) {
    (void)worker;
    const DepthwiseJob *job = context;
    const FeatureMap *output = &job->conv->output;
    for (Voxel at = voxel_at(output, false, row * output->width); at.x < output->width; at.x += RUN)
        convolve_run(job, at, min_i64(RUN, output->width - at.x));
}

tn_status host_depthwise(Launch *launch, const void *problem) {
    const Conv *conv = problem;
    parallel_for(launch->threads, feature_count(&conv->output) / conv->output.width, convolve_row,
                 &(DepthwiseJob){conv, launch->plan});
    return TN_OK;
}
