/* batch_norm_backward and native_batch_norm_backward. */
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/batch_norm/operands.h"
#include "ops/batch_norm/plan.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <tenon/nn.h>

typedef struct BackwardArgs {
    const tn_tensor *grad_out, *input, *weight, *running_mean, *running_var, *save_mean,
        *save_invstd;
    bool train;
    double eps;
    tn_ints output_mask;
} BackwardArgs;

static const Param backward_params[] = {
    PARAM(BackwardArgs, grad_out, TENSOR, REQUIRED),
    PARAM(BackwardArgs, input, TENSOR, REQUIRED),
    PARAM(BackwardArgs, weight, TENSOR, "none"),
    PARAM(BackwardArgs, running_mean, TENSOR, "none"),
    PARAM(BackwardArgs, running_var, TENSOR, "none"),
    PARAM(BackwardArgs, save_mean, TENSOR, "none"),
    PARAM(BackwardArgs, save_invstd, TENSOR, "none"),
    PARAM(BackwardArgs, train, BOOL, REQUIRED),
    PARAM(BackwardArgs, eps, FLOAT, "1e-5"),
    PARAM(BackwardArgs, output_mask, INTS, "[true, true, true]"),
};

static tn_status take_saved(BatchNorm *norm, const BackwardArgs *args) {
    if (!args->save_mean || !args->save_invstd)
        return FAIL(TN_ERROR_ARGUMENT, "in training, 'save_mean' and 'save_invstd' are needed");
    TRY(take_per_channel(&norm->save_mean, norm, args->save_mean, "save_mean"));
    return take_per_channel(&norm->save_invstd, norm, args->save_invstd, "save_invstd");
}

/* Outside training, one of PyTorch's routes still prefers the saved statistics, if there are any.
 */
static tn_status take_statistics(BatchNorm *norm, const BackwardArgs *args) {
    if (norm->training) return take_saved(norm, args);
    if (elements_in(args->save_mean) == (double)norm->channels &&
        elements_in(args->save_invstd) == (double)norm->channels)
        TRY(take_saved(norm, args));
    return take_running(norm, args->running_mean, args->running_var);
}

/* batch_norm_use_channels_last_kernels, in ATen's native/cuda/Normalization.cu */
static bool lies_in_columns(const View *view) {
    return (view->shape.rank > 3 && view_is_contiguous(view, TN_CHANNELS_LAST)) ||
           (view_is_contiguous(view, TN_CONTIGUOUS) && view->strides[1] == 1);
}

static tn_status run_backward(Call *call, const BackwardArgs *args, bool is_native_op) {
    const View *input = &args->input->view, *grad_out = &args->grad_out->view;
    BatchNorm norm;
    DimOrder order;
    TRY(start_problem(&norm, &order, input, args->train, args->eps));
    TRY(check_alike(grad_out, "grad_out", input, "input"));
    TRY(check_output_mask(args->output_mask));
    TRY(take_statistics(&norm, args));
    TRY(take_per_channel(&norm.weight, &norm, args->weight, "weight"));
    norm.is_native_op = is_native_op;
    if (backward_needs_channels_first(call, &norm)) lay_out(&norm, &order, input, false);

    const int64_t *wanted = args->output_mask.values;
    const tn_dtype parameter_dtype = args->weight ? norm.weight.dtype : value_type(norm.dtype);
    if (wanted[0]) TRY(give_output(call, &norm, input, order));
    if (wanted[1]) TRY(give_per_channel(call, &norm.grad_weight, 1, &norm, parameter_dtype));
    if (wanted[2]) TRY(give_per_channel(call, &norm.grad_bias, 2, &norm, parameter_dtype));
    Reduction scattered;
    note_scattering(&norm, &scattered, input, norm.rank > 3);
    norm.gradient_lies_alike =
        view_is_dense_in(grad_out, order) && view_format(grad_out) == view_format(input);
    norm.input_lies_in_columns = lies_in_columns(input);
    norm.gradient_lies_in_columns = lies_in_columns(grad_out);
    TRY(dense_data(call, &norm.input, *input, order));
    TRY(dense_data(call, &norm.grad_out, *grad_out, order));
    return run_problem(call, FAMILY_BATCH_NORM_BACKWARD, &norm);
}

static tn_status define_backward(Call *call, const void *arguments) {
    return run_backward(call, arguments, false);
}
static tn_status define_native(Call *call, const void *arguments) {
    return run_backward(call, arguments, true);
}

static tn_cost backward_cost(const FinishedCall *call) {
    const BackwardArgs *args = call->arguments;
    tn_cost cost = cost_of_one_pass(call);
    if (elements_in(args->save_mean) > 0)
        cost.bytes += bytes_in(args->input) + bytes_in(args->grad_out);
    return cost;
}

static const tn_workload_info backward_workload = {
    &images_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("grad_out", "*", NORMAL),
                             SIZED("weight", "b", STATISTICS), SIZED("save_mean", "b", STATISTICS),
                             SIZED("save_invstd", "b", STATISTICS), FIXED("train", "true"))};

static void draw_backward(const Sampler *s) {
    const Shape shape = put_input(s, 2, s->dtype), channels = SHAPE(shape.sizes[1]);
    put_floats(s, "grad_out", shape);
    put_affine(s, channels);
    const bool train = put_flag(s, "train");
    put_floats(s, train ? "save_mean" : "running_mean", channels);
    put_positive(s, train ? "save_invstd" : "running_var", channels);
    put_output_mask(s);
}

const Op op_batch_norm_backward = {
    .info = {"batch_norm_backward", "the gradients of input, weight and bias", 3,
             .aten = "batch_norm_backward(save_var=save_invstd, update=train, reserve=)|"
                     "cudnn_batch_norm_backward(grad_output=grad_out, save_var=save_invstd, "
                     "epsilon=eps, reserveSpace=)",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &backward_workload},
    .define = define_backward,
    PARAMS(backward_params),
    .cost = backward_cost,
    .draw_sample = draw_backward,
};

const Op op_native_batch_norm_backward = {
    .info = {"native_batch_norm_backward", "batch_norm_backward, never as cuDNN computes it", 3,
             .aten = "native_batch_norm_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &backward_workload},
    .define = define_native,
    PARAMS(backward_params),
    .cost = backward_cost,
    .draw_sample = draw_backward,
};

tn_status tn_batch_norm_backward(const tn_context *context, tn_tensor **grad_input,
                                 tn_tensor **grad_weight, tn_tensor **grad_bias,
                                 const tn_tensor *grad_out, const tn_tensor *input,
                                 const tn_tensor *weight, const tn_tensor *running_mean,
                                 const tn_tensor *running_var, const tn_tensor *save_mean,
                                 const tn_tensor *save_invstd, bool train, double eps) {
    const tn_ints mask = TN_INTS(grad_input != NULL, grad_weight != NULL, grad_bias != NULL);
    const BackwardArgs args = {grad_out,  input,       weight, running_mean, running_var,
                               save_mean, save_invstd, train,  eps,          mask};
    return dispatch(&op_batch_norm_backward, context,
                    (tn_tensor * *[]){grad_input, grad_weight, grad_bias}, &args);
}

tn_status tn_native_batch_norm_backward(const tn_context *context, tn_tensor **grad_input,
                                        tn_tensor **grad_weight, tn_tensor **grad_bias,
                                        const tn_tensor *grad_out, const tn_tensor *input,
                                        const tn_tensor *weight, const tn_tensor *running_mean,
                                        const tn_tensor *running_var, const tn_tensor *save_mean,
                                        const tn_tensor *save_invstd, bool train, double eps) {
    const tn_ints mask = TN_INTS(grad_input != NULL, grad_weight != NULL, grad_bias != NULL);
    const BackwardArgs args = {grad_out,  input,       weight, running_mean, running_var,
                               save_mean, save_invstd, train,  eps,          mask};
    return dispatch(&op_native_batch_norm_backward, context,
                    (tn_tensor * *[]){grad_input, grad_weight, grad_bias}, &args);
}
