/* batch_norm, native_batch_norm and native_batch_norm_backward. */
#include "dispatch/iterator.h"
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/batch_norm/plan.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <inttypes.h>
#include <tenon/nn.h>

typedef struct ForwardArgs {
    const tn_tensor *input, *weight, *bias, *running_mean, *running_var;
    bool training;
    double momentum, eps;
} ForwardArgs;

static const Param forward_params[] = {
    PARAM(ForwardArgs, input, TENSOR, REQUIRED),
    PARAM(ForwardArgs, running_mean, UPDATED_TENSOR, "none"),
    PARAM(ForwardArgs, running_var, UPDATED_TENSOR, "none"),
    PARAM(ForwardArgs, weight, TENSOR, "none"),
    PARAM(ForwardArgs, bias, TENSOR, "none"),
    PARAM(ForwardArgs, training, BOOL, "false"),
    PARAM(ForwardArgs, momentum, FLOAT, "0.1"),
    PARAM(ForwardArgs, eps, FLOAT, "1e-5"),
};

static const Param native_params[] = {
    PARAM(ForwardArgs, input, TENSOR, REQUIRED),
    PARAM(ForwardArgs, weight, TENSOR, "none"),
    PARAM(ForwardArgs, bias, TENSOR, "none"),
    PARAM(ForwardArgs, running_mean, UPDATED_TENSOR, "none"),
    PARAM(ForwardArgs, running_var, UPDATED_TENSOR, "none"),
    PARAM(ForwardArgs, training, BOOL, "false"),
    PARAM(ForwardArgs, momentum, FLOAT, "0.1"),
    PARAM(ForwardArgs, eps, FLOAT, "1e-5"),
};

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

static void lay_out(BatchNorm *norm, DimOrder *order, const View *input, bool channels_last) {
    const int64_t plane = shape_span(&input->shape, 2, input->shape.rank);
    *order = format_order(input->shape.rank, channels_last ? TN_CHANNELS_LAST : TN_CONTIGUOUS);
    norm->outer = channels_last ? norm->batch * plane : norm->batch;
    norm->inner = channels_last ? 1 : plane;
}

/* Checks the input and settles the geometry, and with it the order that the big tensors lie in. */
static tn_status start_problem(BatchNorm *norm, DimOrder *order, const View *input, bool training,
                               double eps) {
    if (!is_floating(input->dtype))
        return FAIL(TN_ERROR_DTYPE, "expected a floating input, not %s", view_text(input).chars);
    if (input->shape.rank < 2)
        return FAIL(TN_ERROR_SHAPE, "expected an input of shape [batch, channels, ...], not %s",
                    view_text(input).chars);
    if (!(eps >= 0)) return FAIL(TN_ERROR_ARGUMENT, "eps is %g, not zero or more", eps);

    *norm = (BatchNorm){
        .batch = input->shape.sizes[0],
        .channels = input->shape.sizes[1],
        .dtype = input->dtype,
        .training = training,
        .eps = eps,
        .rank = input->shape.rank,
        .width = size_from_end(input, 1),
        .channels_are_adjacent = input->strides[1] == 1,
        .resembles_channels_last = input->shape.rank > 3 && view_format(input) == TN_CHANNELS_LAST,
    };
    /* The strides of dims of size 1 can hide a dense layout from view_format. */
    const bool lies_last = norm->resembles_channels_last ||
                           (norm->rank > 3 && view_is_contiguous(input, TN_CHANNELS_LAST));
    lay_out(norm, order, input, lies_last && !view_is_contiguous(input, TN_CONTIGUOUS));
    return TN_OK;
}

/* PyTorch reduces an input where it lies if it is dense in no format that it knows. */
static void note_scattering(BatchNorm *norm, Reduction *reduction, const View *input,
                            bool knows_channels_last) {
    if (view_is_contiguous(input, TN_CONTIGUOUS) ||
        (knows_channels_last && view_is_contiguous(input, TN_CHANNELS_LAST)))
        return;
    const int64_t size = dtype_size(input->dtype);
    View others = *input;
    view_remove_dim(&others, 1);
    *reduction = column_reduction(norm, REDUCE_SUM, norm->inner);
    reduction->kept.operands[0] = (Operand){NULL, input->dtype, {size}};
    reduction->kept.operands[1] =
        (Operand){view_data(input), input->dtype, {input->strides[1] * size}};
    loop_build(&reduction->reduced, &others.shape, stride_order_of(&others),
               (const View *[]){&others}, 1);
    norm->scattered = reduction;
}

static PerChannel per_channel(const View *view) {
    return (PerChannel){view_data(view), view->dtype, view->strides[0] * dtype_size(view->dtype)};
}

static tn_status take_per_channel(PerChannel *values, const BatchNorm *norm,
                                  const tn_tensor *tensor, const char *name) {
    if (!tensor) return TN_OK;
    const View *view = &tensor->view;
    if (view->shape.rank != 1 || view->shape.sizes[0] != norm->channels)
        return FAIL(TN_ERROR_SHAPE, "'%s' is %s, but the input has %" PRId64 " channels", name,
                    view_text(view).chars, norm->channels);
    if (view->dtype != norm->dtype && view->dtype != value_type(norm->dtype))
        return FAIL(TN_ERROR_DTYPE, "'%s' is %s, which does not go with a %s input", name,
                    tn_dtype_name(view->dtype), tn_dtype_name(norm->dtype));
    *values = per_channel(view);
    return TN_OK;
}

static tn_status take_running(BatchNorm *norm, const tn_tensor *mean, const tn_tensor *var) {
    if (!norm->training && (!mean || !var))
        return FAIL(TN_ERROR_ARGUMENT,
                    "outside training, 'running_mean' and 'running_var' are needed");
    TRY(take_per_channel(&norm->running_mean, norm, mean, "running_mean"));
    return take_per_channel(&norm->running_var, norm, var, "running_var");
}

static tn_status give_per_channel(Call *call, PerChannel *values, int result, const BatchNorm *norm,
                                  tn_dtype dtype) {
    const Shape shape = {1, {norm->channels}};
    View view;
    TRY(call_result(call, &view, result, (ResultSpec){&shape, dtype, row_major(1), TAKES_STRIDES}));
    *values = per_channel(&view);
    /* With no elements no kernel runs, and these are sums of nothing. */
    return norm->outer * norm->inner > 0 ? TN_OK : launch_fill(call, &view, 0);
}

static tn_status give_output(Call *call, BatchNorm *norm, const View *input, DimOrder order) {
    View output;
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&input->shape, input->dtype, order, WORKS_IN_PLACE}));
    norm->output = view_data(&output);
    return TN_OK;
}

/* Statistics and gradients that are kept in float32 beside a 16-bit input are float32 results, and
 * deserve float32's accumulator. */
static tn_dtype widest_result(const BatchNorm *norm, Family family) {
    const PerChannel *forward[] = {&norm->running_mean, &norm->running_var, &norm->save_mean, NULL};
    const PerChannel *backward[] = {&norm->grad_weight, &norm->grad_bias, NULL};
    if (family == FAMILY_BATCH_NORM && !norm->training) return norm->dtype;
    for (const PerChannel **result = family == FAMILY_BATCH_NORM ? forward : backward; *result;
         result++)
        if ((*result)->data && (*result)->dtype != norm->dtype) return (*result)->dtype;
    return norm->dtype;
}

static tn_status run_problem(const Call *call, Family family, const BatchNorm *norm) {
    if (norm->outer * norm->channels * norm->inner == 0) return TN_OK;
    const tn_dtype accumulator =
        accumulator_type(widest_result(norm, family), call->device, call->settings);
    return call_kernel(call, family, accumulator, norm);
}

/* Two columns of one matrix span the same addresses, yet share no element. */
static bool are_interleaved(const View *a, const View *b) {
    const int64_t row_bytes = a->strides[0] * dtype_size(a->dtype);
    return a->shape.rank == 1 && b->shape.rank == 1 && a->dtype == b->dtype &&
           a->strides[0] == b->strides[0] && row_bytes > 0 &&
           (view_data(a) - view_data(b)) % row_bytes != 0;
}

/* Kernels update the running statistics midway, so an input that overlaps them is copied first. */
static tn_status separate_from_running(Call *call, ForwardArgs *args) {
    const View *mean = &args->running_mean->view, *var = &args->running_var->view;
    if (views_overlap(mean, var) && !are_interleaved(mean, var))
        return FAIL(TN_ERROR_ARGUMENT, "'running_mean' and 'running_var' share memory");
    const tn_tensor **inputs[] = {&args->input, &args->weight, &args->bias};
    for (int i = 0; i < COUNT_OF(inputs); i++) {
        const tn_tensor *input = *inputs[i];
        if (!input || !(views_overlap(&input->view, mean) || views_overlap(&input->view, var)))
            continue;
        tn_tensor **copy = call_slot(call);
        TRY(tn_to(call->context, copy, input, input->view.dtype));
        *inputs[i] = *copy;
    }
    return TN_OK;
}

static tn_status run_forward(Call *call, ForwardArgs args, bool saves_statistics) {
    if (args.training && args.running_mean && args.running_var)
        TRY(separate_from_running(call, &args));
    const View *input = &args.input->view;
    BatchNorm norm;
    DimOrder order;
    TRY(start_problem(&norm, &order, input, args.training, args.eps));
    if (norm.training && norm.outer * norm.inner == 1)
        return FAIL(TN_ERROR_SHAPE, "training needs more than one value per channel, not %s",
                    view_text(input).chars);
    if (!args.running_mean != !args.running_var)
        return FAIL(TN_ERROR_ARGUMENT, "give both 'running_mean' and 'running_var', or neither");
    norm.momentum = args.momentum;
    TRY(take_running(&norm, args.running_mean, args.running_var));
    TRY(take_per_channel(&norm.weight, &norm, args.weight, "weight"));
    TRY(take_per_channel(&norm.bias, &norm, args.bias, "bias"));
    if (!saves_statistics && needs_channels_first(call, &norm))
        lay_out(&norm, &order, input, false);
    TRY(give_output(call, &norm, input, order));
    if (saves_statistics) {
        TRY(give_per_channel(call, &norm.save_mean, 1, &norm, value_type(norm.dtype)));
        TRY(give_per_channel(call, &norm.save_invstd, 2, &norm, value_type(norm.dtype)));
    }
    Reduction scattered;
    note_scattering(&norm, &scattered, input, has_channels_last_kernel(call, norm.rank));
    TRY(dense_data(call, &norm.input, *input, order));
    return run_problem(call, FAMILY_BATCH_NORM, &norm);
}

static bool is_training(const void *arguments) {
    return ((const ForwardArgs *)arguments)->training;
}

static tn_status define_forward(Call *call, const void *arguments) {
    return run_forward(call, *(const ForwardArgs *)arguments, false);
}
static tn_status define_native(Call *call, const void *arguments) {
    return run_forward(call, *(const ForwardArgs *)arguments, true);
}

static tn_status take_saved(BatchNorm *norm, const BackwardArgs *args) {
    if (!args->save_mean || !args->save_invstd)
        return FAIL(TN_ERROR_ARGUMENT, "in training, 'save_mean' and 'save_invstd' are needed");
    TRY(take_per_channel(&norm->save_mean, norm, args->save_mean, "save_mean"));
    return take_per_channel(&norm->save_invstd, norm, args->save_invstd, "save_invstd");
}

static tn_status define_backward(Call *call, const void *arguments) {
    const BackwardArgs *args = arguments;
    const View *input = &args->input->view, *grad_out = &args->grad_out->view;
    BatchNorm norm;
    DimOrder order;
    TRY(start_problem(&norm, &order, input, args->train, args->eps));
    TRY(check_alike(grad_out, "grad_out", input, "input"));
    TRY(check_output_mask(args->output_mask));
    TRY(norm.training ? take_saved(&norm, args)
                      : take_running(&norm, args->running_mean, args->running_var));
    TRY(take_per_channel(&norm.weight, &norm, args->weight, "weight"));

    const int64_t *wanted = args->output_mask.values;
    const tn_dtype parameter_dtype = args->weight ? norm.weight.dtype : value_type(norm.dtype);
    if (wanted[0]) TRY(give_output(call, &norm, input, order));
    if (wanted[1]) TRY(give_per_channel(call, &norm.grad_weight, 1, &norm, parameter_dtype));
    if (wanted[2]) TRY(give_per_channel(call, &norm.grad_bias, 2, &norm, parameter_dtype));
    Reduction scattered;
    note_scattering(&norm, &scattered, input, norm.rank > 3);
    norm.gradient_lies_alike =
        view_is_dense_in(grad_out, order) && view_format(grad_out) == view_format(input);
    TRY(dense_data(call, &norm.input, *input, order));
    TRY(dense_data(call, &norm.grad_out, *grad_out, order));
    return run_problem(call, FAMILY_BATCH_NORM_BACKWARD, &norm);
}

/* A batch's statistics must be known before any result is, so they take a pass of their own. */
static tn_cost forward_cost(const FinishedCall *call) {
    const ForwardArgs *args = call->arguments;
    tn_cost cost = cost_of_one_pass(call);
    if (args->training) cost.bytes += bytes_in(args->input);
    return cost;
}

static tn_cost backward_cost(const FinishedCall *call) {
    const BackwardArgs *args = call->arguments;
    tn_cost cost = cost_of_one_pass(call);
    if (elements_in(args->save_mean) > 0)
        cost.bytes += bytes_in(args->input) + bytes_in(args->grad_out);
    return cost;
}

static const tn_workload_info forward_workload = {
    &images_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("weight", "b", STATISTICS),
                             SIZED("bias", "b", STATISTICS), SIZED("running_mean", "b", STATISTICS),
                             SIZED("running_var", "b", STATISTICS), FIXED("training", "true"))};

static const tn_workload_info backward_workload = {
    &images_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("grad_out", "*", NORMAL),
                             SIZED("weight", "b", STATISTICS), SIZED("save_mean", "b", STATISTICS),
                             SIZED("save_invstd", "b", STATISTICS), FIXED("train", "true"))};

static void draw_forward(const Sampler *s) {
    const Shape channels = SHAPE(put_input(s, 2, s->dtype).sizes[1]);
    put_affine(s, channels);
    if (put_flag(s, "training") && sample_one_in(s, 3)) return;
    put_positive(s, "running_mean", channels);
    put_positive(s, "running_var", channels);
}

static void draw_backward(const Sampler *s) {
    const Shape shape = put_input(s, 2, s->dtype), channels = SHAPE(shape.sizes[1]);
    put_floats(s, "grad_out", shape);
    put_affine(s, channels);
    const bool train = put_flag(s, "train");
    put_floats(s, train ? "save_mean" : "running_mean", channels);
    put_positive(s, train ? "save_invstd" : "running_var", channels);
    put_output_mask(s);
}

const Op op_batch_norm = {
    .info = {"batch_norm", "normalises each channel", 1,
             .aten = "batch_norm|"
                     "_native_batch_norm_legit|"
                     "_native_batch_norm_legit_no_training|"
                     "cudnn_batch_norm(exponential_average_factor=momentum, epsilon=eps)",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &forward_workload},
    .define = define_forward,
    PARAMS(forward_params),
    .updates = is_training,
    .cost = forward_cost,
    .draw_sample = draw_forward,
};

const Op op_native_batch_norm = {
    .info = {"native_batch_norm", "batch_norm, with its mean and inverse deviation", 3,
             .aten = "native_batch_norm", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &forward_workload},
    .define = define_native,
    PARAMS(native_params),
    .updates = is_training,
    .cost = forward_cost,
    .draw_sample = draw_forward,
};

const Op op_native_batch_norm_backward = {
    .info = {"native_batch_norm_backward", "the gradients of input, weight and bias", 3,
             .aten = "native_batch_norm_backward|"
                     "cudnn_batch_norm_backward(grad_output=grad_out, save_var=save_invstd, "
                     "epsilon=eps, reserveSpace=)",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &backward_workload},
    .define = define_backward,
    PARAMS(backward_params),
    .cost = backward_cost,
    .draw_sample = draw_backward,
};

tn_status tn_batch_norm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                        tn_tensor *running_mean, tn_tensor *running_var, const tn_tensor *weight,
                        const tn_tensor *bias, bool training, double momentum, double eps) {
    const ForwardArgs args = {input,       weight,   bias,     running_mean,
                              running_var, training, momentum, eps};
    return dispatch(&op_batch_norm, context, &out, &args);
}

tn_status tn_native_batch_norm(const tn_context *context, tn_tensor **out, tn_tensor **save_mean,
                               tn_tensor **save_invstd, const tn_tensor *input,
                               const tn_tensor *weight, const tn_tensor *bias,
                               tn_tensor *running_mean, tn_tensor *running_var, bool training,
                               double momentum, double eps) {
    const ForwardArgs args = {input,       weight,   bias,     running_mean,
                              running_var, training, momentum, eps};
    return dispatch(&op_native_batch_norm, context, (tn_tensor * *[]){out, save_mean, save_invstd},
                    &args);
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
