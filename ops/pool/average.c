/* Average pooling over sliding windows. */
#include "dispatch/op_table.h"
#include "ops/pool/pool.h"

#include <tenon/pooling.h>

static const Param sequence_params[] = {
    PARAM(PoolArgs, input, TENSOR, REQUIRED),  PARAM(PoolArgs, kernel_size, INTS, REQUIRED),
    PARAM(PoolArgs, stride, INTS, "none"),     PARAM(PoolArgs, padding, INTS, "0"),
    PARAM(PoolArgs, ceil_mode, BOOL, "false"), PARAM(PoolArgs, count_include_pad, BOOL, "true"),
};

static const Param forward_params[] = {
    PARAM(PoolArgs, input, TENSOR, REQUIRED),
    PARAM(PoolArgs, kernel_size, INTS, REQUIRED),
    PARAM(PoolArgs, stride, INTS, "none"),
    PARAM(PoolArgs, padding, INTS, "0"),
    PARAM(PoolArgs, ceil_mode, BOOL, "false"),
    PARAM(PoolArgs, count_include_pad, BOOL, "true"),
    PARAM(PoolArgs, divisor_override, INT, "none"),
};

static const Param backward_params[] = {
    PARAM(PoolArgs, grad_output, TENSOR, REQUIRED),
    PARAM(PoolArgs, input, TENSOR, REQUIRED),
    PARAM(PoolArgs, kernel_size, INTS, REQUIRED),
    PARAM(PoolArgs, stride, INTS, REQUIRED),
    PARAM(PoolArgs, padding, INTS, REQUIRED),
    PARAM(PoolArgs, ceil_mode, BOOL, REQUIRED),
    PARAM(PoolArgs, count_include_pad, BOOL, REQUIRED),
    PARAM(PoolArgs, divisor_override, INT, "none"),
};

static tn_status define_average(Call *call, const void *arguments) {
    return pool_sliding(call, arguments, POOL_AVERAGE);
}

static const tn_workload_info backward2d_workload = {
    &pooled_images_shape,
    ARGUMENTS(SIZED("input", "abdd", NORMAL), SIZED("grad_output", "abcc", NORMAL),
              FIXED("kernel_size", "3"), FIXED("stride", "2"), FIXED("padding", "1"),
              FIXED("ceil_mode", "true"), FIXED("count_include_pad", "true"))};

static const tn_workload_info backward3d_workload = {
    &pooled_volumes_shape,
    ARGUMENTS(SIZED("input", "abddd", NORMAL), SIZED("grad_output", "abccc", NORMAL),
              FIXED("kernel_size", "3"), FIXED("stride", "2"), FIXED("padding", "1"),
              FIXED("ceil_mode", "true"), FIXED("count_include_pad", "true"))};

const Op op_avg_pool1d = {
    .info = {"avg_pool1d", "the mean of each window", 1, .aten = "avg_pool1d",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &sliding_workloads[0]},
    .define = define_average,
    PARAMS(sequence_params),
    .spatial_rank = 1,
    .cost = cost_of_one_pass,
    .draw_sample = draw_sliding_pool,
};

const Op op_avg_pool2d = {
    .info = {"avg_pool2d", "the mean of each window", 1, .aten = "avg_pool2d",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &sliding_workloads[1]},
    .define = define_average,
    PARAMS(forward_params),
    .spatial_rank = 2,
    .cost = cost_of_one_pass,
    .draw_sample = draw_sliding_pool,
};

const Op op_avg_pool3d = {
    .info = {"avg_pool3d", "the mean of each window", 1, .aten = "avg_pool3d",
             AUTOCAST(TO_FLOAT32, NEVER), .rounding = TN_ROUNDS, .workload = &sliding_workloads[2]},
    .define = define_average,
    PARAMS(forward_params),
    .spatial_rank = 3,
    .cost = cost_of_one_pass,
    .draw_sample = draw_sliding_pool,
};

const Op op_avg_pool2d_backward = {
    .info = {"avg_pool2d_backward", "the gradient of avg_pool2d's input", 1,
             .aten = "avg_pool2d_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &backward2d_workload},
    .define = define_average,
    PARAMS(backward_params),
    .spatial_rank = 2,
    .cost = cost_of_gradient,
    .draw_sample = draw_sliding_pool,
};

const Op op_avg_pool3d_backward = {
    .info = {"avg_pool3d_backward", "the gradient of avg_pool3d's input", 1,
             .aten = "avg_pool3d_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &backward3d_workload},
    .define = define_average,
    PARAMS(backward_params),
    .spatial_rank = 3,
    .cost = cost_of_gradient,
    .draw_sample = draw_sliding_pool,
};

tn_status tn_avg_pool1d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                        tn_ints kernel_size, tn_ints stride, tn_ints padding, bool ceil_mode,
                        bool count_include_pad) {
    const PoolArgs args = {input,   kernel_size, stride,
                           padding, ceil_mode,   .count_include_pad = count_include_pad};
    return dispatch(&op_avg_pool1d, context, &out, &args);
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

tn_status tn_avg_pool3d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                        tn_ints kernel_size, tn_ints stride, tn_ints padding, bool ceil_mode,
                        bool count_include_pad, int64_t divisor_override) {
    const PoolArgs args = {input,
                           kernel_size,
                           stride,
                           padding,
                           ceil_mode,
                           .count_include_pad = count_include_pad,
                           .divisor_override = divisor_override};
    return dispatch(&op_avg_pool3d, context, &out, &args);
}

tn_status tn_avg_pool2d_backward(const tn_context *context, tn_tensor **grad_input,
                                 const tn_tensor *grad_output, const tn_tensor *input,
                                 tn_ints kernel_size, tn_ints stride, tn_ints padding,
                                 bool ceil_mode, bool count_include_pad, int64_t divisor_override) {
    const PoolArgs args = {input,
                           kernel_size,
                           stride,
                           padding,
                           ceil_mode,
                           .count_include_pad = count_include_pad,
                           .divisor_override = divisor_override,
                           .grad_output = grad_output};
    return dispatch(&op_avg_pool2d_backward, context, &grad_input, &args);
}

tn_status tn_avg_pool3d_backward(const tn_context *context, tn_tensor **grad_input,
                                 const tn_tensor *grad_output, const tn_tensor *input,
                                 tn_ints kernel_size, tn_ints stride, tn_ints padding,
                                 bool ceil_mode, bool count_include_pad, int64_t divisor_override) {
    const PoolArgs args = {input,
                           kernel_size,
                           stride,
                           padding,
                           ceil_mode,
                           .count_include_pad = count_include_pad,
                           .divisor_override = divisor_override,
                           .grad_output = grad_output};
    return dispatch(&op_avg_pool3d_backward, context, &grad_input, &args);
}
