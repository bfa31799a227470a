/* Max pooling over sliding windows. */
#include "dispatch/op_table.h"
#include "ops/pool/pool.h"

#include <tenon/pooling.h>

static const Param forward_params[] = {
    PARAM(PoolArgs, input, TENSOR, REQUIRED), PARAM(PoolArgs, kernel_size, INTS, REQUIRED),
    PARAM(PoolArgs, stride, INTS, "none"),    PARAM(PoolArgs, padding, INTS, "0"),
    PARAM(PoolArgs, dilation, INTS, "1"),     PARAM(PoolArgs, ceil_mode, BOOL, "false"),
};

static const Param backward_params[] = {
    PARAM(PoolArgs, grad_output, TENSOR, REQUIRED), PARAM(PoolArgs, input, TENSOR, REQUIRED),
    PARAM(PoolArgs, kernel_size, INTS, REQUIRED),   PARAM(PoolArgs, stride, INTS, REQUIRED),
    PARAM(PoolArgs, padding, INTS, REQUIRED),       PARAM(PoolArgs, dilation, INTS, REQUIRED),
    PARAM(PoolArgs, ceil_mode, BOOL, REQUIRED),     PARAM(PoolArgs, indices, TENSOR, REQUIRED),
};

static tn_status define_max(Call *call, const void *arguments) {
    return pool_sliding(call, arguments, POOL_MAX);
}

static const tn_workload_info backward2d_workload = {
    &pooled_images_shape,
    ARGUMENTS(SIZED("input", "abdd", NORMAL), SIZED("grad_output", "abcc", NORMAL),
              SIZED("indices", "abcc", INDICES), FIXED("kernel_size", "3"), FIXED("stride", "2"),
              FIXED("padding", "1"), FIXED("ceil_mode", "true"), FIXED("dilation", "1"))};

static const tn_workload_info backward3d_workload = {
    &pooled_volumes_shape,
    ARGUMENTS(SIZED("input", "abddd", NORMAL), SIZED("grad_output", "abccc", NORMAL),
              SIZED("indices", "abccc", INDICES), FIXED("kernel_size", "3"), FIXED("stride", "2"),
              FIXED("padding", "1"), FIXED("ceil_mode", "true"), FIXED("dilation", "1"))};

const Op op_max_pool1d = {
    .info = {"max_pool1d", "the largest in each window", 1, .aten = "max_pool1d",
             AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_VALUES,
             .workload = &sliding_workloads[0]},
    .define = define_max,
    PARAMS(forward_params),
    .spatial_rank = 1,
    .cost = cost_of_one_pass,
    .draw_sample = draw_sliding_pool,
};

const Op op_max_pool2d = {
    .info = {"max_pool2d", "the largest in each window", 1, .aten = "max_pool2d",
             AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_VALUES,
             .workload = &sliding_workloads[1]},
    .define = define_max,
    PARAMS(forward_params),
    .spatial_rank = 2,
    .cost = cost_of_one_pass,
    .draw_sample = draw_sliding_pool,
};

const Op op_max_pool3d = {
    .info = {"max_pool3d", "the largest in each window", 1, .aten = "max_pool3d",
             AUTOCAST(TO_FLOAT32, NEVER), .rounding = TN_SELECTS_VALUES,
             .workload = &sliding_workloads[2]},
    .define = define_max,
    PARAMS(forward_params),
    .spatial_rank = 3,
    .cost = cost_of_one_pass,
    .draw_sample = draw_sliding_pool,
};

const Op op_max_pool1d_with_indices = {
    .info = {"max_pool1d_with_indices", "the largest in each window, and its position", 2,
             .aten = "max_pool1d_with_indices", AUTOCAST(NEVER, NEVER),
             .rounding = TN_SELECTS_VALUES, .workload = &sliding_workloads[0]},
    .define = define_max,
    PARAMS(forward_params),
    .spatial_rank = 1,
    .cost = cost_of_one_pass,
    .draw_sample = draw_sliding_pool,
};

const Op op_max_pool2d_with_indices = {
    .info = {"max_pool2d_with_indices", "the largest in each window, and its position", 2,
             .aten = "max_pool2d_with_indices", AUTOCAST(NEVER, NEVER),
             .rounding = TN_SELECTS_VALUES, .workload = &sliding_workloads[1]},
    .define = define_max,
    PARAMS(forward_params),
    .spatial_rank = 2,
    .cost = cost_of_one_pass,
    .draw_sample = draw_sliding_pool,
};

const Op op_max_pool3d_with_indices = {
    .info = {"max_pool3d_with_indices", "the largest in each window, and its position", 2,
             .aten = "max_pool3d_with_indices", AUTOCAST(NEVER, NEVER),
             .rounding = TN_SELECTS_VALUES, .workload = &sliding_workloads[2]},
    .define = define_max,
    PARAMS(forward_params),
    .spatial_rank = 3,
    .cost = cost_of_one_pass,
    .draw_sample = draw_sliding_pool,
};

const Op op_max_pool2d_with_indices_backward = {
    .info = {"max_pool2d_with_indices_backward", "the gradient of max_pool2d's input", 1,
             .aten = "max_pool2d_with_indices_backward", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &backward2d_workload},
    .define = define_max,
    PARAMS(backward_params),
    .spatial_rank = 2,
    .cost = cost_of_gradient,
    .draw_sample = draw_sliding_pool,
};

const Op op_max_pool3d_with_indices_backward = {
    .info = {"max_pool3d_with_indices_backward", "the gradient of max_pool3d's input", 1,
             .aten = "max_pool3d_with_indices_backward", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &backward3d_workload},
    .define = define_max,
    PARAMS(backward_params),
    .spatial_rank = 3,
    .cost = cost_of_gradient,
    .draw_sample = draw_sliding_pool,
};

tn_status tn_max_pool1d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                        tn_ints kernel_size, tn_ints stride, tn_ints padding, tn_ints dilation,
                        bool ceil_mode) {
    const PoolArgs args = {input, kernel_size, stride, padding, ceil_mode, .dilation = dilation};
    return dispatch(&op_max_pool1d, context, &out, &args);
}

tn_status tn_max_pool2d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                        tn_ints kernel_size, tn_ints stride, tn_ints padding, tn_ints dilation,
                        bool ceil_mode) {
    const PoolArgs args = {input, kernel_size, stride, padding, ceil_mode, .dilation = dilation};
    return dispatch(&op_max_pool2d, context, &out, &args);
}

tn_status tn_max_pool3d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                        tn_ints kernel_size, tn_ints stride, tn_ints padding, tn_ints dilation,
                        bool ceil_mode) {
    const PoolArgs args = {input, kernel_size, stride, padding, ceil_mode, .dilation = dilation};
    return dispatch(&op_max_pool3d, context, &out, &args);
}

tn_status tn_max_pool1d_with_indices(const tn_context *context, tn_tensor **out,
                                     tn_tensor **indices, const tn_tensor *input,
                                     tn_ints kernel_size, tn_ints stride, tn_ints padding,
                                     tn_ints dilation, bool ceil_mode) {
    const PoolArgs args = {input, kernel_size, stride, padding, ceil_mode, .dilation = dilation};
    return dispatch(&op_max_pool1d_with_indices, context, (tn_tensor * *[]){out, indices}, &args);
}

tn_status tn_max_pool2d_with_indices(const tn_context *context, tn_tensor **out,
                                     tn_tensor **indices, const tn_tensor *input,
                                     tn_ints kernel_size, tn_ints stride, tn_ints padding,
                                     tn_ints dilation, bool ceil_mode) {
    const PoolArgs args = {input, kernel_size, stride, padding, ceil_mode, .dilation = dilation};
    return dispatch(&op_max_pool2d_with_indices, context, (tn_tensor * *[]){out, indices}, &args);
}

tn_status tn_max_pool3d_with_indices(const tn_context *context, tn_tensor **out,
                                     tn_tensor **indices, const tn_tensor *input,
                                     tn_ints kernel_size, tn_ints stride, tn_ints padding,
                                     tn_ints dilation, bool ceil_mode) {
    const PoolArgs args = {input, kernel_size, stride, padding, ceil_mode, .dilation = dilation};
    return dispatch(&op_max_pool3d_with_indices, context, (tn_tensor * *[]){out, indices}, &args);
}

tn_status tn_max_pool2d_with_indices_backward(const tn_context *context, tn_tensor **grad_input,
                                              const tn_tensor *grad_output, const tn_tensor *input,
                                              tn_ints kernel_size, tn_ints stride, tn_ints padding,
                                              tn_ints dilation, bool ceil_mode,
                                              const tn_tensor *indices) {
    const PoolArgs args = {input,
                           kernel_size,
                           stride,
                           padding,
                           ceil_mode,
                           .dilation = dilation,
                           .grad_output = grad_output,
                           .indices = indices};
    return dispatch(&op_max_pool2d_with_indices_backward, context, &grad_input, &args);
}

tn_status tn_max_pool3d_with_indices_backward(const tn_context *context, tn_tensor **grad_input,
                                              const tn_tensor *grad_output, const tn_tensor *input,
                                              tn_ints kernel_size, tn_ints stride, tn_ints padding,
                                              tn_ints dilation, bool ceil_mode,
                                              const tn_tensor *indices) {
    const PoolArgs args = {input,
                           kernel_size,
                           stride,
                           padding,
                           ceil_mode,
                           .dilation = dilation,
                           .grad_output = grad_output,
                           .indices = indices};
    return dispatch(&op_max_pool3d_with_indices_backward, context, &grad_input, &args);
}
