/* conv2d and convolution_backward. */
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/conv/geometry.h"
#include "ops/conv/plan.h"
#include "ops/conv/problem.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <inttypes.h>
#include <tenon/nn.h>

typedef struct ConvArgs {
    const tn_tensor *input, *weight;
    tn_ints stride, padding, dilation;
    int64_t groups;
    const tn_tensor *bias, *grad_output;
    tn_ints output_mask;
    tn_ints bias_sizes, output_padding; /* in ATen's schema, and of no use here */
    bool transposed;
} ConvArgs;

static const Param forward_params[] = {
    PARAM(ConvArgs, input, TENSOR, REQUIRED), PARAM(ConvArgs, weight, TENSOR, REQUIRED),
    PARAM(ConvArgs, bias, TENSOR, "none"),    PARAM(ConvArgs, stride, INTS, "1"),
    PARAM(ConvArgs, padding, INTS, "0"),      PARAM(ConvArgs, dilation, INTS, "1"),
    PARAM(ConvArgs, groups, INT, "1"),
};

static const Param backward_params[] = {
    PARAM(ConvArgs, grad_output, TENSOR, REQUIRED),
    PARAM(ConvArgs, input, TENSOR, REQUIRED),
    PARAM(ConvArgs, weight, TENSOR, REQUIRED),
    PARAM(ConvArgs, bias_sizes, INTS, "none"),
    PARAM(ConvArgs, stride, INTS, "1"),
    PARAM(ConvArgs, padding, INTS, "0"),
    PARAM(ConvArgs, dilation, INTS, "1"),
    PARAM(ConvArgs, transposed, BOOL, "false"),
    PARAM(ConvArgs, output_padding, INTS, "0"),
    PARAM(ConvArgs, groups, INT, "1"),
    PARAM(ConvArgs, output_mask, INTS, "[true, true, true]"),
};

static tn_status check_operands(const View *input, const View *weight, int rank, int64_t groups) {
    if (!is_floating(input->dtype) || weight->dtype != input->dtype)
        return FAIL(TN_ERROR_DTYPE,
                    "expected an input and a weight of one floating dtype, not %s and %s",
                    view_text(input).chars, view_text(weight).chars);
    TRY(require_feature_map(input, rank, "input"));
    const int64_t channels = channel_count(input, rank);
    if (!has_batch_dim(weight, rank) || groups <= 0 || channels % groups != 0 ||
        weight->shape.sizes[1] != channels / groups || weight->shape.sizes[0] % groups != 0)
        return FAIL(TN_ERROR_SHAPE,
                    "with groups=%" PRId64 ", the weight %s does not fit the input %s: it must be "
                    "[out, in / groups, %s]",
                    groups, view_text(weight).chars, view_text(input).chars,
                    spatial_dim_names(rank));
    return TN_OK;
}

static tn_status start_problem(const Call *call, Conv *conv, Shape *output_shape,
                               const ConvArgs *args, int rank) {
    const View *input = &args->input->view, *weight = &args->weight->view;
    Window windows[SPATIAL_AXES];
    int64_t counts[SPATIAL_AXES];
    TRY(check_operands(input, weight, rank, args->groups));
    const tn_ints window_sizes = {weight->shape.sizes + 2, rank};
    TRY(read_windows(
        windows, rank,
        (WindowLists){window_sizes, args->stride, args->padding, args->dilation, false}));
    TRY(count_windows(counts, rank, windows, input, false));
    *output_shape = feature_map_shape(input, rank, weight->shape.sizes[0], counts);
    const bool has_formats = has_batch_dim(input, rank) && convolves_channels_last(call);
    *conv = (Conv){
        .dtype = input->dtype,
        .spatial_rank = rank,
        .channels_last = has_formats && (view_format(input) == TN_CHANNELS_LAST ||
                                         view_format(weight) == TN_CHANNELS_LAST),
        .windows = {windows[AXIS_Z], windows[AXIS_Y], windows[AXIS_X]},
        .groups = args->groups,
    };
    return shape_check(output_shape);
}

static DimOrder order_for(const Conv *conv, const Shape *shape) {
    return format_order(shape->rank, conv->channels_last ? TN_CHANNELS_LAST : TN_CONTIGUOUS);
}

/* A dim of size 1 may have any stride, but cuDNN wants that of a dense tensor. */
static FeatureMap dense_map(const Conv *conv, View view) {
    dense_strides(view.strides, &view.shape, order_for(conv, &view.shape));
    return feature_map_of(&view, conv->spatial_rank);
}

static tn_status take_map(Call *call, const Conv *conv, FeatureMap *map, const tn_tensor *tensor) {
    View view = tensor->view;
    TRY(ensure_dense(call, &view, order_for(conv, &view.shape)));
    *map = dense_map(conv, view);
    return TN_OK;
}

static tn_status give_result(Call *call, View *view, int index, const Conv *conv,
                             const Shape *shape) {
    return call_result(call, view, index,
                       (ResultSpec){shape, conv->dtype, order_for(conv, shape), NEEDS_DENSE});
}

static bool has_terms(const Conv *conv) {
    return feature_count(&conv->input) > 0 && feature_count(&conv->weight) > 0;
}

static tn_status run_pass(const Call *call, Conv conv, ConvPass pass, const View *result) {
    conv.pass = pass;
    *(FeatureMap *)conv_target(&conv) = dense_map(&conv, *result);
    if (!has_terms(&conv)) return launch_fill(call, result, 0);
    return call_kernel(call, FAMILY_CONV,
                       accumulator_type(conv.dtype, call->device, call->settings), &conv);
}

static tn_status run_forward(Call *call, const ConvArgs *args, int rank) {
    Conv conv;
    Shape shape;
    View output;
    TRY(start_problem(call, &conv, &shape, args, rank));
    TRY(take_map(call, &conv, &conv.input, args->input));
    TRY(take_map(call, &conv, &conv.weight, args->weight));
    TRY(give_result(call, &output, 0, &conv, &shape));
    if (!args->bias) return run_pass(call, conv, CONV_OUTPUT, &output);

    View bias = args->bias->view;
    TRY(check_alike(&bias, "bias", &(View){.dtype = conv.dtype, .shape = {1, {conv.weight.batch}}},
                    "what the weight calls for"));
    TRY(dense_data(call, &conv.bias, bias, row_major(1)));
    if (has_terms(&conv)) return run_pass(call, conv, CONV_OUTPUT, &output);
    view_reshape(&bias, &bias, &(Shape){1 + rank, {conv.weight.batch, 1, 1, 1}});
    return call_copy(call, &output, &bias);
}

/* Sums over every dim but the channels. */
static tn_status sum_per_channel(const Call *call, tn_tensor **sums, const tn_tensor *tensor,
                                 int rank) {
    const int channel_dim = has_batch_dim(&tensor->view, rank);
    int64_t dims[1 + SPATIAL_AXES];
    int count = 0;
    for (int dim = 0; dim < tensor->view.shape.rank; dim++)
        if (dim != channel_dim) dims[count++] = dim;
    return tn_sum(call->context, sums, tensor, (tn_ints){dims, count}, false, TN_NO_DTYPE);
}

static tn_status run_backward(Call *call, const ConvArgs *args, int rank) {
    Conv conv;
    Shape shape;
    if (args->transposed)
        return FAIL(TN_ERROR_UNSUPPORTED, "transposed convolutions are not supported");
    TRY(check_output_mask(args->output_mask));
    TRY(start_problem(call, &conv, &shape, args, rank));
    TRY(check_alike(&args->grad_output->view, "grad_output",
                    &(View){.dtype = conv.dtype, .shape = shape}, "the output"));
    TRY(take_map(call, &conv, &conv.input, args->input));
    TRY(take_map(call, &conv, &conv.weight, args->weight));
    TRY(take_map(call, &conv, &conv.output, args->grad_output));

    const int64_t *wanted = args->output_mask.values;
    const Shape shapes[] = {
        args->input->view.shape, args->weight->view.shape, {1, {conv.weight.batch}}};
    View results[COUNT_OF(shapes)];
    for (int i = 0; i < COUNT_OF(shapes); i++)
        if (wanted[i]) TRY(give_result(call, &results[i], i, &conv, &shapes[i]));

    /* A later pass may run out of memory, so only the last writes straight into its result. */
    View grad_weight;
    tn_tensor **grad_bias = call_slot(call);
    if (wanted[2]) TRY(sum_per_channel(call, grad_bias, args->grad_output, rank));
    if (wanted[0] && wanted[1]) {
        TRY(call_temporary(call, &grad_weight, &shapes[1], order_for(&conv, &shapes[1]),
                           conv.dtype));
        TRY(run_pass(call, conv, CONV_WEIGHT_GRADIENT, &grad_weight));
    }
    if (wanted[0]) TRY(run_pass(call, conv, CONV_INPUT_GRADIENT, &results[0]));
    if (wanted[1])
        TRY(wanted[0] ? call_copy(call, &results[1], &grad_weight)
                      : run_pass(call, conv, CONV_WEIGHT_GRADIENT, &results[1]));
    return wanted[2] ? call_copy(call, &results[2], &(*grad_bias)->view) : TN_OK;
}

static tn_status define_conv2d(Call *call, const void *arguments) {
    return run_forward(call, arguments, 2);
}

static tn_status define_backward(Call *call, const void *arguments) {
    return run_backward(call, arguments, 2);
}

/* The multiply-adds behind one element of the output. */
static double terms_per_output(const tn_tensor *weight) {
    double terms = 1;
    for (int from_end = 1; from_end < weight->view.shape.rank; from_end++)
        terms *= trailing_size(weight, from_end);
    return terms;
}

static tn_cost forward_cost(const FinishedCall *call) {
    const double terms = terms_per_output(((const ConvArgs *)call->arguments)->weight);
    return cost_of_multiply_adds(call, elements_in(call->results[0]) * terms);
}

/* The gradients of the input and of the weight each cost as much as the forward op. */
static tn_cost backward_cost(const FinishedCall *call) {
    const ConvArgs *args = call->arguments;
    const int gradients = (call->results[0] != NULL) + (call->results[1] != NULL);
    const double forward = elements_in(args->grad_output) * terms_per_output(args->weight);
    return cost_of_multiply_adds(call, gradients * forward);
}

static const tn_workload_shape_info feature_maps_shape = {
    "NxCxHxW", 4, {(const int64_t[]){8, 128, 28, 28}, 4}, {(const int64_t[]){128, 256, 28, 28}, 4}};

static const tn_workload_info forward_workload = {
    &feature_maps_shape,
    ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("weight", "bb33", NORMAL), FIXED("padding", "1"))};

static const tn_workload_info backward_workload = {
    &feature_maps_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("grad_output", "*", NORMAL),
                                   SIZED("weight", "bb33", NORMAL), FIXED("padding", "1"))};

static void draw_convolution(const Sampler *s) {
    const SampleWindows windows = put_windows(s);
    const Shape batch = sample_shape(s, !sample_one_in(s, 6), 1, 2);
    const int64_t groups = sample_one_in(s, 2) ? 1 : sample_int(s, 2, 3), in = sample_int(s, 1, 4),
                  out = sample_int(s, 1, 9);
    put_text(s, "groups", "%d", (int)groups);
    put_floats(s, "input", joined_shape(joined_shape(batch, SHAPE(groups * in)), windows.image));
    put_floats(s, "weight", joined_shape(SHAPE(groups * out, in), windows.window));
    if (has_param(s, "bias")) {
        maybe_put_floats(s, "bias", SHAPE(groups * out));
    } else {
        put_floats(s, "grad_output",
                   joined_shape(joined_shape(batch, SHAPE(groups * out)), windows.result));
        put_output_mask(s);
    }
}

const Op op_conv2d = {
    .info = {"conv2d", "2-D cross-correlation", 1, .aten = "conv2d|convolution(output_padding=)",
             AUTOCAST(TO_16_BITS, TO_16_BITS), .rounding = TN_ROUNDS, .noise = TN_NOISE_CONVOLUTION,
             .workload = &forward_workload},
    .define = define_conv2d,
    PARAMS(forward_params),
    .cost = forward_cost,
    .draw_sample = draw_convolution,
};

const Op op_convolution_backward = {
    .info = {"convolution_backward", "the gradients of conv2d's input, weight and bias", 3,
             .aten = "convolution_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .noise = TN_NOISE_CONVOLUTION, .workload = &backward_workload},
    .define = define_backward,
    PARAMS(backward_params),
    .cost = backward_cost,
    .draw_sample = draw_convolution,
};

tn_status tn_conv2d(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                    const tn_tensor *weight, const tn_tensor *bias, tn_ints stride, tn_ints padding,
                    tn_ints dilation, int64_t groups) {
    return dispatch(&op_conv2d, context, &out,
                    &(ConvArgs){input, weight, stride, padding, dilation, groups, .bias = bias});
}

tn_status tn_convolution_backward(const tn_context *context, tn_tensor **grad_input,
                                  tn_tensor **grad_weight, tn_tensor **grad_bias,
                                  const tn_tensor *grad_output, const tn_tensor *input,
                                  const tn_tensor *weight, tn_ints stride, tn_ints padding,
                                  tn_ints dilation, int64_t groups) {
    const tn_ints mask = TN_INTS(grad_input != NULL, grad_weight != NULL, grad_bias != NULL);
    const ConvArgs args = {input,
                           weight,
                           stride,
                           padding,
                           dilation,
                           groups,
                           .grad_output = grad_output,
                           .output_mask = mask};
    return dispatch(&op_convolution_backward, context,
                    (tn_tensor * *[]){grad_input, grad_weight, grad_bias}, &args);
}
