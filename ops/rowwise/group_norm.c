/* group_norm, with and without its statistics, and its backward op. */
#include "dispatch/op_table.h"
#include "ops/pointwise/launch.h"
#include "ops/rowwise/norm.h"
#include "ops/samples.h"

#include <inttypes.h>
#include <math.h>
#include <tenon/nn.h>

static const Param group_params[] = {
    PARAM(NormArgs, input, TENSOR, REQUIRED), PARAM(NormArgs, num_groups, INT, REQUIRED),
    PARAM(NormArgs, weight, TENSOR, "none"),  PARAM(NormArgs, bias, TENSOR, "none"),
    PARAM(NormArgs, eps, FLOAT, "1e-5"),
};

static const Param backward_params[] = {
    PARAM(NormBackwardArgs, grad_out, TENSOR, REQUIRED),
    PARAM(NormBackwardArgs, input, TENSOR, REQUIRED),
    PARAM(NormBackwardArgs, mean, TENSOR, REQUIRED),
    PARAM(NormBackwardArgs, rstd, TENSOR, REQUIRED),
    PARAM(NormBackwardArgs, weight, TENSOR, "none"),
    PARAM(NormBackwardArgs, num_groups, INT, REQUIRED),
    PARAM(NormBackwardArgs, output_mask, INTS, "[true, true, true]"),
};

/* Each group of each sample is a row. */
static tn_status grouped_rows(Rowwise *rows, RowFunction function, const View *input,
                              int64_t groups) {
    TRY(require_floating(input->dtype));
    if (input->shape.rank < 2 || groups <= 0 || input->shape.sizes[1] % groups != 0)
        return FAIL(TN_ERROR_SHAPE, "the channels (dim 1) of %s do not form %" PRId64 " groups",
                    view_text(input).chars, groups);
    const int64_t channels = input->shape.sizes[1],
                  plane = shape_span(&input->shape, 2, input->shape.rank);
    *rows = (Rowwise){function,
                      channels ? input->shape.sizes[0] * groups : 0,
                      channels / groups * plane,
                      input->dtype,
                      .groups = groups,
                      .plane = plane,
                      .is_group_norm = true};
    return TN_OK;
}

/* As in PyTorch, the statistics have the dtype of the weight and the bias, even a 16-bit one. */
static tn_status define_group_norm(Call *call, const void *arguments) {
    const NormArgs *args = arguments;
    const View *input = &args->input->view;
    Rowwise rows;
    TRY(grouped_rows(&rows, ROW_LAYER_NORM, input, args->num_groups));
    rows.eps = isnan(args->eps) ? DEFAULT_EPS : args->eps;
    const Shape channels = SHAPE(input->shape.sizes[1]),
                groups = SHAPE(input->shape.sizes[0], args->num_groups);
    if (call->op == &op_group_norm)
        return normalise_rows(call, &rows, args, &channels, view_format(input));

    const tn_tensor *model = args->weight ? args->weight : args->bias ? args->bias : args->input;
    const ResultSpec statistic = {&groups, model->view.dtype, row_major(2), NEEDS_DENSE};
    View mean, rstd;
    TRY(shape_check(&groups));
    TRY(call_result(call, &mean, 1, statistic));
    TRY(call_result(call, &rstd, 2, statistic));
    rows.statistic_dtype = statistic.dtype;
    rows.centre = view_data(&mean);
    rows.rstd = view_data(&rstd);
    TRY(normalise_rows(call, &rows, args, &channels, view_format(input)));
    if (view_numel(input) > 0) return TN_OK;
    TRY(launch_fill(call, &mean, 0));
    return launch_fill(call, &rstd, (double)NAN);
}

static tn_status define_backward(Call *call, const void *arguments) {
    const NormBackwardArgs *args = arguments;
    const View *input = &args->input->view;
    Rowwise rows;
    TRY(check_output_mask(args->output_mask));
    TRY(grouped_rows(&rows, ROW_LAYER_NORM_BACKWARD, input, args->num_groups));
    return differentiate_rows(call, &rows, args, &SHAPE(input->shape.sizes[1]), view_format(input));
}

static const tn_workload_info group_norm_workload = {
    &images_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("weight", "b", NORMAL),
                             SIZED("bias", "b", NORMAL), FIXED("num_groups", "32"))};

static const tn_workload_info backward_workload = {
    &images_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("grad_out", "*", NORMAL),
                             SIZED("weight", "b", NORMAL), SIZED("mean", "a8", NORMAL),
                             SIZED("rstd", "a8", POSITIVE), FIXED("num_groups", "8"))};

static void draw_group_norm(const Sampler *s) {
    const int64_t groups = sample_int(s, 1, 3), channels = groups * sample_int(s, 1, 4),
                  batch = sample_int(s, 0, 4);
    const Shape shape = joined_shape(SHAPE(batch, channels), sample_shape(s, 0, 2, 60 * s->scale));
    put_floats(s, "input", shape);
    put_text(s, "num_groups", "%d", (int)groups);
    put_affine(s, SHAPE(channels));
    if (!has_param(s, "grad_out")) return;
    put_floats(s, "grad_out", shape);
    put_floats(s, "mean", SHAPE(batch, groups));
    put_positive(s, "rstd", SHAPE(batch, groups));
    put_output_mask(s);
}

const Op op_group_norm = {
    .info = {"group_norm", "normalises each sample's groups of channels", 1, .aten = "group_norm",
             AUTOCAST(NEVER, TO_FLOAT32), .rounding = TN_ROUNDS, .workload = &group_norm_workload},
    .define = define_group_norm,
    PARAMS(group_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_group_norm,
};

const Op op_native_group_norm = {
    .info = {"native_group_norm", "group_norm, with its means and inverse deviations", 3,
             .aten = "native_group_norm(group=num_groups, N=, C=, HxW=)", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &group_norm_workload},
    .define = define_group_norm,
    PARAMS(group_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_group_norm,
};

const Op op_native_group_norm_backward = {
    .info = {"native_group_norm_backward", "the gradients of input, weight and bias", 3,
             .aten = "native_group_norm_backward(group=num_groups, N=, C=, HxW=)",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &backward_workload},
    .define = define_backward,
    PARAMS(backward_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_group_norm,
};

tn_status tn_group_norm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                        int64_t num_groups, const tn_tensor *weight, const tn_tensor *bias,
                        double eps) {
    return dispatch(&op_group_norm, context, &out,
                    &(NormArgs){input, weight, bias, eps, .num_groups = num_groups});
}

tn_status tn_native_group_norm(const tn_context *context, tn_tensor **out, tn_tensor **mean,
                               tn_tensor **rstd, const tn_tensor *input, int64_t num_groups,
                               const tn_tensor *weight, const tn_tensor *bias, double eps) {
    return dispatch(&op_native_group_norm, context, (tn_tensor * *[]){out, mean, rstd},
                    &(NormArgs){input, weight, bias, eps, .num_groups = num_groups});
}

tn_status tn_native_group_norm_backward(const tn_context *context, tn_tensor **grad_input,
                                        tn_tensor **grad_weight, tn_tensor **grad_bias,
                                        const tn_tensor *grad_out, const tn_tensor *input,
                                        const tn_tensor *mean, const tn_tensor *rstd,
                                        const tn_tensor *weight, int64_t num_groups) {
    const tn_ints mask = TN_INTS(grad_input != NULL, grad_weight != NULL, grad_bias != NULL);
    const NormBackwardArgs args = {
        grad_out, input, mean, rstd, weight, .output_mask = mask, .num_groups = num_groups};
    return dispatch(&op_native_group_norm_backward, context,
                    (tn_tensor * *[]){grad_input, grad_weight, grad_bias}, &args);
}
