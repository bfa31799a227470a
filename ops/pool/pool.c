/* max_pool2d, avg_pool2d and adaptive_avg_pool2d. */
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/conv/geometry.h"
#include "ops/pool/problem.h"
#include "ops/samples.h"

#include <tenon/nn.h>

typedef struct PoolArgs {
    const tn_tensor *input;
    tn_ints kernel_size, stride, padding;
    bool ceil_mode;
    tn_ints dilation, output_size;
    bool count_include_pad;
    int64_t divisor_override;
} PoolArgs;

static const Param max_params[] = {
    PARAM(PoolArgs, input, TENSOR, REQUIRED), PARAM(PoolArgs, kernel_size, INTS, REQUIRED),
    PARAM(PoolArgs, stride, INTS, "none"),    PARAM(PoolArgs, padding, INTS, "0"),
    PARAM(PoolArgs, dilation, INTS, "1"),     PARAM(PoolArgs, ceil_mode, BOOL, "false"),
};

static const Param average_params[] = {
    PARAM(PoolArgs, input, TENSOR, REQUIRED),
    PARAM(PoolArgs, kernel_size, INTS, REQUIRED),
    PARAM(PoolArgs, stride, INTS, "none"),
    PARAM(PoolArgs, padding, INTS, "0"),
    PARAM(PoolArgs, ceil_mode, BOOL, "false"),
    PARAM(PoolArgs, count_include_pad, BOOL, "true"),
    PARAM(PoolArgs, divisor_override, INT, "none"),
};

static const Param adaptive_params[] = {
    PARAM(PoolArgs, input, TENSOR, REQUIRED),
    PARAM(PoolArgs, output_size, INTS, REQUIRED),
};

static tn_status run_pool(Call *call, Pool pool, const View *input,
                          const int64_t counts[SPATIAL_AXES]) {
    if (pool.function != POOL_MAX) TRY(require_floating(input->dtype));
    const int rank = pool.spatial_rank;
    const tn_memory_format format = has_batch_dim(input, rank) ? view_format(input) : TN_CONTIGUOUS;
    const Shape shape = feature_map_shape(input, rank, channel_count(input, rank), counts);
    View output;
    TRY(call_result(
        call, &output, 0,
        (ResultSpec){&shape, input->dtype, format_order(shape.rank, format), NEEDS_DENSE}));
    if (view_numel(&output) == 0) return TN_OK;
    pool.dtype = input->dtype;
    pool.input = feature_map_of(input, rank);
    pool.output = feature_map_of(&output, rank);
    pool.channels_last = format == TN_CHANNELS_LAST;
    if (pool.function == POOL_ADAPTIVE_AVERAGE && spatial_size(&pool.output) == 1) {
        static const int64_t dims[SPATIAL_AXES] = {-3, -2, -1};
        tn_tensor *means = AS_TENSOR(output); /* a reduction shares a large plane among threads */
        return tn_mean(call->context, &means, AS_TENSOR(*input),
                       (tn_ints){dims + SPATIAL_AXES - rank, rank}, true, TN_NO_DTYPE);
    }
    return call_kernel(call, FAMILY_POOL,
                       pool.function == POOL_MAX
                           ? value_type(pool.dtype)
                           : accumulator_type(pool.dtype, call->device, call->settings),
                       &pool);
}

static tn_status run_sliding(Call *call, const PoolArgs *args, PoolFunction function, int rank) {
    Pool pool = {function, .spatial_rank = rank, .count_include_pad = args->count_include_pad,
                 .divisor_override = args->divisor_override};
    int64_t counts[SPATIAL_AXES];
    TRY(require_feature_map(&args->input->view, rank, "input"));
    TRY(read_windows(
        pool.windows, rank,
        (WindowLists){args->kernel_size, args->stride, args->padding, args->dilation, true}));
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        if (pool.windows[axis].padding > pool.windows[axis].size / 2)
            return FAIL(TN_ERROR_ARGUMENT, "padding %s is over half of kernel_size %s",
                        ints_text(args->padding).chars, ints_text(args->kernel_size).chars);
    TRY(count_windows(counts, rank, pool.windows, &args->input->view, args->ceil_mode));
    return run_pool(call, pool, &args->input->view, counts);
}

static tn_status run_adaptive(Call *call, const PoolArgs *args, int rank) {
    int64_t counts[SPATIAL_AXES] = {1, 1, 1};
    TRY(require_feature_map(&args->input->view, rank, "input"));
    TRY(read_per_axis(counts, rank, args->output_size, "output_size", 0, NULL));
    return run_pool(call, (Pool){POOL_ADAPTIVE_AVERAGE, .spatial_rank = rank}, &args->input->view,
                    counts);
}

static tn_status define_max(Call *call, const void *arguments) {
    return run_sliding(call, arguments, POOL_MAX, 2);
}

static tn_status define_average(Call *call, const void *arguments) {
    return run_sliding(call, arguments, POOL_AVERAGE, 2);
}

static tn_status define_adaptive(Call *call, const void *arguments) {
    return run_adaptive(call, arguments, 2);
}

static const tn_workload_info pool_workload = {
    &images_shape,
    ARGUMENTS(SIZED("input", "*", NORMAL), FIXED("kernel_size", "3"), FIXED("stride", "2"))};

static const tn_workload_info adaptive_workload = {
    &images_shape, ARGUMENTS(SIZED("input", "*", NORMAL), FIXED("output_size", "1"))};

static void draw_pool(const Sampler *s) {
    const SampleWindows windows = put_windows(s);
    put_typed(s, "input", joined_shape(sample_shape(s, 1, 2, 20), windows.image), sample_dtype(s));
    put_list(s, "kernel_size", windows.window.sizes, 2);
    put_flag(s, "ceil_mode");
    if (has_param(s, "count_include_pad")) put_flag(s, "count_include_pad");
    if (has_param(s, "divisor_override") && sample_one_in(s, 4))
        put_text(s, "divisor_override", "3");
}

static void draw_adaptive(const Sampler *s) {
    const Shape planes = sample_shape(s, 1, 2, 20);
    put_floats(s, "input", joined_shape(planes, sample_shape(s, 2, 2, 80)));
    put_list(s, "output_size",
             sample_one_in(s, 3) ? SHAPE(1, 1).sizes : sample_shape(s, 2, 2, 30).sizes, 2);
}

const Op op_max_pool2d = {
    .info = {"max_pool2d", "the largest in each window", 1, .aten = "max_pool2d",
             AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_VALUES, .workload = &pool_workload},
    .define = define_max,
    PARAMS(max_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_pool,
};

const Op op_avg_pool2d = {
    .info = {"avg_pool2d", "the mean of each window", 1, .aten = "avg_pool2d",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &pool_workload},
    .define = define_average,
    PARAMS(average_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_pool,
};

const Op op_adaptive_avg_pool2d = {
    .info = {"adaptive_avg_pool2d", "means over windows that give output_size", 1,
             .aten = "adaptive_avg_pool2d|_adaptive_avg_pool2d", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &adaptive_workload},
    .define = define_adaptive,
    PARAMS(adaptive_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_adaptive,
};

tn_status tn_max_pool2d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                        tn_ints kernel_size, tn_ints stride, tn_ints padding, tn_ints dilation,
                        bool ceil_mode) {
    return dispatch(
        &op_max_pool2d, context, &out,
        &(PoolArgs){input, kernel_size, stride, padding, ceil_mode, .dilation = dilation});
}

tn_status tn_avg_pool2d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                        tn_ints kernel_size, tn_ints stride, tn_ints padding, bool ceil_mode,
                        bool count_include_pad, int64_t divisor_override) {
    const PoolArgs args = {input,
                           kernel_size,
                           stride,
                           padding,
                           ceil_mode,
                           .count_include_pad = count_include_pad,
                           .divisor_override = divisor_override};
    return dispatch(&op_avg_pool2d, context, &out, &args);
}

tn_status tn_adaptive_avg_pool2d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                 tn_ints output_size) {
    return dispatch(&op_adaptive_avg_pool2d, context, &out,
                    &(PoolArgs){input, .output_size = output_size});
}
