/* Pooling over windows that are chosen to give a result of a certain size. */
#include "dispatch/op_table.h"
#include "ops/pool/pool.h"

#include <tenon/pooling.h>

/* parse_ints turns the word into TN_INPUT_SIZE. */
static const Param forward_params[] = {
    PARAM(PoolArgs, input, TENSOR, REQUIRED),
    WORDED_INTS_PARAM(PoolArgs, output_size, "none", REQUIRED),
};

static const Param average_backward_params[] = {
    PARAM(PoolArgs, grad_output, TENSOR, REQUIRED),
    PARAM(PoolArgs, input, TENSOR, REQUIRED),
};

static const Param max_backward_params[] = {
    PARAM(PoolArgs, grad_output, TENSOR, REQUIRED),
    PARAM(PoolArgs, input, TENSOR, REQUIRED),
    PARAM(PoolArgs, indices, TENSOR, REQUIRED),
};

static tn_status define_average(Call *call, const void *arguments) {
    return pool_adaptively(call, arguments, POOL_AVERAGE);
}

static tn_status define_max(Call *call, const void *arguments) {
    return pool_adaptively(call, arguments, POOL_MAX);
}

static const tn_workload_info global_workload = {
    &images_shape, ARGUMENTS(SIZED("input", "*", NORMAL), FIXED("output_size", "1"))};

static const tn_workload_info forward_workloads[SPATIAL_AXES] = {
    {&sequences_shape, ARGUMENTS(SIZED("input", "*", NORMAL), FIXED("output_size", "100"))},
    {&images_shape, ARGUMENTS(SIZED("input", "*", NORMAL), FIXED("output_size", "7"))},
    {&volumes_shape, ARGUMENTS(SIZED("input", "abcdd", NORMAL), FIXED("output_size", "7"))},
};

static const tn_workload_info average_backward2d_workload = {
    &images_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("grad_output", "ab77", NORMAL))};

static const tn_workload_info average_backward3d_workload = {
    &volumes_shape,
    ARGUMENTS(SIZED("input", "abcdd", NORMAL), SIZED("grad_output", "ab777", NORMAL))};

static const tn_workload_info max_backward2d_workload = {
    &images_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("grad_output", "ab77", NORMAL),
                             SIZED("indices", "ab77", INDICES))};

static const tn_workload_info max_backward3d_workload = {
    &volumes_shape,
    ARGUMENTS(SIZED("input", "abcdd", NORMAL), SIZED("grad_output", "ab777", NORMAL),
              SIZED("indices", "ab777", INDICES))};

const Op op_adaptive_avg_pool1d = {
    .info = {"adaptive_avg_pool1d", "means over windows that give output_size", 1,
             .aten = "adaptive_avg_pool1d", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &forward_workloads[0]},
    .define = define_average,
    PARAMS(forward_params),
    .spatial_rank = 1,
    .cost = cost_of_one_pass,
    .draw_sample = draw_adaptive_pool,
};

const Op op_adaptive_avg_pool2d = {
    .info = {"adaptive_avg_pool2d", "means over windows that give output_size", 1,
             .aten = "adaptive_avg_pool2d|_adaptive_avg_pool2d", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &global_workload},
    .define = define_average,
    PARAMS(forward_params),
    .spatial_rank = 2,
    .cost = cost_of_one_pass,
    .draw_sample = draw_adaptive_pool,
};

const Op op_adaptive_avg_pool3d = {
    .info = {"adaptive_avg_pool3d", "means over windows that give output_size", 1,
             .aten = "adaptive_avg_pool3d|_adaptive_avg_pool3d", AUTOCAST(TO_FLOAT32, NEVER),
             .rounding = TN_ROUNDS, .workload = &forward_workloads[2]},
    .define = define_average,
    PARAMS(forward_params),
    .spatial_rank = 3,
    .cost = cost_of_one_pass,
    .draw_sample = draw_adaptive_pool,
};

const Op op_adaptive_avg_pool2d_backward = {
    .info = {"_adaptive_avg_pool2d_backward", "the gradient of adaptive_avg_pool2d's input", 1,
             .aten = "_adaptive_avg_pool2d_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &average_backward2d_workload},
    .define = define_average,
    PARAMS(average_backward_params),
    .spatial_rank = 2,
    .cost = cost_of_gradient,
    .draw_sample = draw_adaptive_pool,
};

const Op op_adaptive_avg_pool3d_backward = {
    .info = {"_adaptive_avg_pool3d_backward", "the gradient of adaptive_avg_pool3d's input", 1,
             .aten = "_adaptive_avg_pool3d_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &average_backward3d_workload},
    .define = define_average,
    PARAMS(average_backward_params),
    .spatial_rank = 3,
    .cost = cost_of_gradient,
    .draw_sample = draw_adaptive_pool,
};

const Op op_adaptive_max_pool1d = {
    .info = {"adaptive_max_pool1d",
             "maxima over windows that give output_size, and their positions", 2,
             .aten = "adaptive_max_pool1d", AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_VALUES,
             .workload = &forward_workloads[0]},
    .define = define_max,
    PARAMS(forward_params),
    .spatial_rank = 1,
    .cost = cost_of_one_pass,
    .draw_sample = draw_adaptive_pool,
};

const Op op_adaptive_max_pool2d = {
    .info = {"adaptive_max_pool2d",
             "maxima over windows that give output_size, and their positions", 2,
             .aten = "adaptive_max_pool2d", AUTOCAST(NEVER, NEVER), .rounding = TN_SELECTS_VALUES,
             .workload = &forward_workloads[1]},
    .define = define_max,
    PARAMS(forward_params),
    .spatial_rank = 2,
    .cost = cost_of_one_pass,
    .draw_sample = draw_adaptive_pool,
};

const Op op_adaptive_max_pool3d = {
    .info = {"adaptive_max_pool3d",
             "maxima over windows that give output_size, and their positions", 2,
             .aten = "adaptive_max_pool3d", AUTOCAST(TO_FLOAT32, NEVER),
             .rounding = TN_SELECTS_VALUES, .workload = &forward_workloads[2]},
    .define = define_max,
    PARAMS(forward_params),
    .spatial_rank = 3,
    .cost = cost_of_one_pass,
    .draw_sample = draw_adaptive_pool,
};

const Op op_adaptive_max_pool2d_backward = {
    .info = {"adaptive_max_pool2d_backward", "the gradient of adaptive_max_pool2d's input", 1,
             .aten = "adaptive_max_pool2d_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &max_backward2d_workload},
    .define = define_max,
    PARAMS(max_backward_params),
    .spatial_rank = 2,
    .cost = cost_of_gradient,
    .draw_sample = draw_adaptive_pool,
};

const Op op_adaptive_max_pool3d_backward = {
    .info = {"adaptive_max_pool3d_backward", "the gradient of adaptive_max_pool3d's input", 1,
             .aten = "adaptive_max_pool3d_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &max_backward3d_workload},
    .define = define_max,
    PARAMS(max_backward_params),
    .spatial_rank = 3,
    .cost = cost_of_gradient,
    .draw_sample = draw_adaptive_pool,
};

tn_status tn_adaptive_avg_pool1d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                 tn_ints output_size) {
    const PoolArgs args = {input, .output_size = output_size};
    return dispatch(&op_adaptive_avg_pool1d, context, &out, &args);
}

tn_status tn_adaptive_avg_pool2d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                 tn_ints output_size) {
    const PoolArgs args = {input, .output_size = output_size};
    return dispatch(&op_adaptive_avg_pool2d, context, &out, &args);
}

tn_status tn_adaptive_avg_pool3d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                 tn_ints output_size) {
    const PoolArgs args = {input, .output_size = output_size};
    return dispatch(&op_adaptive_avg_pool3d, context, &out, &args);
}

tn_status tn_adaptive_avg_pool2d_backward(const tn_context *context, tn_tensor **grad_input,
                                          const tn_tensor *grad_output, const tn_tensor *input) {
    const PoolArgs args = {input, .grad_output = grad_output};
    return dispatch(&op_adaptive_avg_pool2d_backward, context, &grad_input, &args);
}

tn_status tn_adaptive_avg_pool3d_backward(const tn_context *context, tn_tensor **grad_input,
                                          const tn_tensor *grad_output, const tn_tensor *input) {
    const PoolArgs args = {input, .grad_output = grad_output};
    return dispatch(&op_adaptive_avg_pool3d_backward, context, &grad_input, &args);
}

tn_status tn_adaptive_max_pool1d(const tn_context *context, tn_tensor **out, tn_tensor **indices,
                                 const tn_tensor *input, tn_ints output_size) {
    const PoolArgs args = {input, .output_size = output_size};
    return dispatch(&op_adaptive_max_pool1d, context, (tn_tensor * *[]){out, indices}, &args);
}

tn_status tn_adaptive_max_pool2d(const tn_context *context, tn_tensor **out, tn_tensor **indices,
                                 const tn_tensor *input, tn_ints output_size) {
    const PoolArgs args = {input, .output_size = output_size};
    return dispatch(&op_adaptive_max_pool2d, context, (tn_tensor * *[]){out, indices}, &args);
}

tn_status tn_adaptive_max_pool3d(const tn_context *context, tn_tensor **out, tn_tensor **indices,
                                 const tn_tensor *input, tn_ints output_size) {
    const PoolArgs args = {input, .output_size = output_size};
    return dispatch(&op_adaptive_max_pool3d, context, (tn_tensor * *[]){out, indices}, &args);
}

tn_status tn_adaptive_max_pool2d_backward(const tn_context *context, tn_tensor **grad_input,
                                          const tn_tensor *grad_output, const tn_tensor *input,
                                          const tn_tensor *indices) {
    const PoolArgs args = {input, .grad_output = grad_output, .indices = indices};
    return dispatch(&op_adaptive_max_pool2d_backward, context, &grad_input, &args);
}

tn_status tn_adaptive_max_pool3d_backward(const tn_context *context, tn_tensor **grad_input,
                                          const tn_tensor *grad_output, const tn_tensor *input,
                                          const tn_tensor *indices) {
    const PoolArgs args = {input, .grad_output = grad_output, .indices = indices};
    return dispatch(&op_adaptive_max_pool3d_backward, context, &grad_input, &args);
}
