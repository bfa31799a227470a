/* From a convolution's arguments to the passes that compute it.
 *
 * A transposed convolution is the gradient of an ordinary one's input. So its problem has the two
 * feature maps in each other's places, and its forward op and input gradient swap passes. */
#include "dispatch/promotion.h"
#include "ops/conv/conv.h"
#include "ops/conv/geometry.h"
#include "ops/conv/plan.h"
#include "ops/conv/problem.h"
#include "ops/pointwise/launch.h"

#include <inttypes.h>
#include <tenon/convolution.h>

/* An op's problem before it has any feature maps, and what its arguments say beyond that. */
typedef struct Layer {
    Conv conv;
    Shape output_shape;
    int64_t output_channels;
    int64_t end_padding[SPATIAL_AXES]; /* what "same" adds at the end, beyond the windows' own */
} Layer;

static tn_status find_rank(int *rank, const Call *call, const View *weight) {
    *rank = call->op->spatial_rank ? call->op->spatial_rank : weight->shape.rank - 2;
    if (*rank >= 1 && *rank <= SPATIAL_AXES) return TN_OK;
    return FAIL(TN_ERROR_SHAPE, "the weight %s does not have 1 to 3 spatial dims",
                view_text(weight).chars);
}

static tn_status check_operands(const ConvArgs *args, int rank) {
    const View *input = &args->input->view, *weight = &args->weight->view;
    if (!is_floating(input->dtype) || weight->dtype != input->dtype)
        return FAIL(TN_ERROR_DTYPE,
                    "expected an input and a weight of one floating dtype, not %s and %s",
                    view_text(input).chars, view_text(weight).chars);
    TRY(require_feature_map(input, rank, "input"));
    const int64_t channels = channel_count(input, rank), groups = args->groups,
                  *sizes = weight->shape.sizes;
    if (has_batch_dim(weight, rank) && groups > 0 && channels % groups == 0 &&
        sizes[0] % groups == 0 &&
        (args->transposed ? sizes[0] == channels : sizes[1] == channels / groups))
        return TN_OK;
    return FAIL(TN_ERROR_SHAPE,
                "with groups=%" PRId64 ", the weight %s does not fit the input %s: it must be "
                "[%s / groups, %s]",
                groups, view_text(weight).chars, view_text(input).chars,
                args->transposed ? "in, out" : "out, in", spatial_dim_names(rank));
}

static bool is_padding_named(tn_ints padding, int64_t name) {
    return padding.count == 1 && padding.values[0] == name;
}

/* Where a window's reach is even, the extra zero goes at the end. */
static tn_status pad_to_same_size(Layer *layer, int64_t counts[SPATIAL_AXES],
                                  const ConvArgs *args) {
    const FeatureMap input = feature_map_of(&args->input->view, layer->conv.spatial_rank);
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        Window *window = &layer->conv.windows[axis];
        if (window->stride > 1)
            return FAIL(TN_ERROR_ARGUMENT, "padding 'same' needs a stride of 1, not %s",
                        ints_text(args->stride).chars);
        window->padding = (window_reach(window) - 1) / 2;
        layer->end_padding[axis] = (window_reach(window) - 1) % 2;
        counts[axis] = axis_size(&input, axis);
    }
    return TN_OK;
}

/* The sizes along which the windows would give the input's. */
static tn_status size_transposed(Conv *conv, int64_t sizes[SPATIAL_AXES], const ConvArgs *args) {
    static const int64_t zeros[SPATIAL_AXES] = {0, 0, 0};
    const FeatureMap input = feature_map_of(&args->input->view, conv->spatial_rank);
    int64_t extra[SPATIAL_AXES] = {0, 0, 0};
    TRY(read_per_axis(extra, conv->spatial_rank, args->output_padding, "output_padding", 0, zeros));
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const Window *window = &conv->windows[axis];
        if (extra[axis] >= max_i64(window->stride, window->dilation))
            return FAIL(TN_ERROR_ARGUMENT,
                        "output_padding %s must be below the stride or the dilation",
                        ints_text(args->output_padding).chars);
        conv->omits_windows |= extra[axis] >= window->stride;
        const int64_t last = window_reach(window) - 2 * window->padding + extra[axis];
        if (__builtin_mul_overflow(axis_size(&input, axis) - 1, window->stride, &sizes[axis]) ||
            __builtin_add_overflow(sizes[axis], last, &sizes[axis]) || sizes[axis] < 1)
            return FAIL(TN_ERROR_SHAPE, "with padding %s, the input %s gives an impossible size",
                        ints_text(args->padding).chars, view_text(&args->input->view).chars);
    }
    return TN_OK;
}

static tn_status place_windows(Layer *layer, int64_t sizes[SPATIAL_AXES], const Call *call,
                               const ConvArgs *args) {
    Conv *conv = &layer->conv;
    const int rank = conv->spatial_rank;
    const bool takes_names = call->op->spatial_rank && !args->transposed,
               is_same = takes_names && is_padding_named(args->padding, TN_PADDING_SAME),
               is_valid = takes_names && is_padding_named(args->padding, TN_PADDING_VALID);
    const tn_ints window_sizes = {args->weight->view.shape.sizes + 2, rank};
    TRY(read_windows(conv->windows, rank,
                     (WindowLists){window_sizes, args->stride,
                                   is_same || is_valid ? TN_NO_INTS : args->padding, args->dilation,
                                   false}));
    if (is_same) return pad_to_same_size(layer, sizes, args);
    if (args->transposed) return size_transposed(conv, sizes, args);
    return count_windows(sizes, rank, conv->windows, &args->input->view, false);
}

/* PyTorch gives a lone sample a batch dim. It runs a 1-D convolution on one row of a contiguous
 * input. */
static bool is_channels_last_with_all_dims(View input, View weight, int rank) {
    if (!has_batch_dim(&input, rank)) view_insert_dim(&input, 0);
    if (rank == 1) view_insert_dim(&weight, 2);
    return view_format(&input) == TN_CHANNELS_LAST || view_format(&weight) == TN_CHANNELS_LAST;
}

static tn_status describe_layer(Layer *layer, const Call *call, const ConvArgs *args) {
    const View *input = &args->input->view, *weight = &args->weight->view;
    int rank;
    TRY(find_rank(&rank, call, weight));
    TRY(check_operands(args, rank));
    const bool is_last = convolves_channels_last(call, input->dtype) &&
                         is_channels_last_with_all_dims(*input, *weight, rank),
               has_formats = has_batch_dim(input, rank) && rank > 1;
    *layer = (Layer){
        {.dtype = input->dtype,
         .spatial_rank = rank,
         .channels_last = is_last && has_formats,
         .hides_channels_last = is_last && !has_formats,
         .groups = args->groups,
         .is_transposed = args->transposed},
        .output_channels = weight->shape.sizes[0],
    };
    if (args->transposed &&
        __builtin_mul_overflow(weight->shape.sizes[1], args->groups, &layer->output_channels))
        return FAIL(TN_ERROR_SHAPE, "groups=%" PRId64 " gives too many channels", args->groups);
    int64_t sizes[SPATIAL_AXES];
    TRY(place_windows(layer, sizes, call, args));
    layer->output_shape = feature_map_shape(input, rank, layer->output_channels, sizes);
    return shape_check(&layer->output_shape);
}

/* The problem's maps for the op's own input and output. */
static FeatureMap *input_map(Layer *layer) {
    return layer->conv.is_transposed ? &layer->conv.output : &layer->conv.input;
}

static FeatureMap *output_map(Layer *layer) {
    return layer->conv.is_transposed ? &layer->conv.input : &layer->conv.output;
}

static DimOrder order_for(const Conv *conv, const Shape *shape) {
    return format_order(shape->rank, conv->channels_last ? TN_CHANNELS_LAST : TN_CONTIGUOUS);
}

/* A dim of size 1 may have any stride, but cuDNN wants that of a dense tensor. */
static FeatureMap dense_map(const Conv *conv, View view) {
    dense_strides(view.strides, &view.shape, order_for(conv, &view.shape));
    return feature_map_of(&view, conv->spatial_rank);
}

static tn_status take_map(Call *call, const Conv *conv, FeatureMap *map, View view) {
    TRY(ensure_dense(call, &view, order_for(conv, &view.shape)));
    *map = dense_map(conv, view);
    return TN_OK;
}

/* Points `input` at a copy with the end padding, if there is any. PyTorch makes one too. */
static tn_status pad_at_end(Call *call, const Layer *layer, View *input) {
    const View original = *input;
    Shape shape = original.shape;
    int64_t added = 0;
    for (int from_end = 1; from_end <= layer->conv.spatial_rank; from_end++) {
        shape.sizes[shape.rank - from_end] += layer->end_padding[SPATIAL_AXES - from_end];
        added += layer->end_padding[SPATIAL_AXES - from_end];
    }
    if (added == 0) return TN_OK;
    TRY(shape_check(&shape));
    TRY(call_temporary(call, input, &shape, order_for(&layer->conv, &shape), original.dtype));
    TRY(launch_fill(call, input, 0));
    View inside = *input;
    inside.shape = original.shape;
    return call_copy(call, &inside, &original);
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

tn_status convolve_forward(Call *call, const ConvArgs *args) {
    Layer layer;
    Conv *conv = &layer.conv;
    View input = args->input->view, output;
    TRY(describe_layer(&layer, call, args));
    TRY(pad_at_end(call, &layer, &input));
    TRY(take_map(call, conv, input_map(&layer), input));
    TRY(take_map(call, conv, &conv->weight, args->weight->view));
    TRY(give_result(call, &output, 0, conv, &layer.output_shape));
    *output_map(&layer) = dense_map(conv, output);
    const ConvPass pass = conv->is_transposed ? CONV_INPUT_GRADIENT : CONV_OUTPUT;
    if (!args->bias) return run_pass(call, *conv, pass, &output);

    View bias = args->bias->view;
    TRY(check_alike(&bias, "bias",
                    &(View){.dtype = conv->dtype, .shape = {1, {layer.output_channels}}},
                    "what the weight calls for"));
    TRY(dense_data(call, &conv->bias, bias, row_major(1)));
    if (has_terms(conv)) return run_pass(call, *conv, pass, &output);
    view_reshape(&bias, &bias, &(Shape){1 + conv->spatial_rank, {layer.output_channels, 1, 1, 1}});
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

tn_status convolve_backward(Call *call, const ConvArgs *args) {
    Layer layer;
    Conv *conv = &layer.conv;
    TRY(check_output_mask(args->output_mask));
    TRY(describe_layer(&layer, call, args));
    TRY(check_alike(&args->grad_output->view, "grad_output",
                    &(View){.dtype = conv->dtype, .shape = layer.output_shape}, "the output"));
    TRY(take_map(call, conv, input_map(&layer), args->input->view));
    TRY(take_map(call, conv, &conv->weight, args->weight->view));
    TRY(take_map(call, conv, output_map(&layer), args->grad_output->view));

    const int64_t *wanted = args->output_mask.values;
    const Shape shapes[] = {
        args->input->view.shape, args->weight->view.shape, {1, {layer.output_channels}}};
    View results[COUNT_OF(shapes)];
    for (int i = 0; i < COUNT_OF(shapes); i++)
        if (wanted[i]) TRY(give_result(call, &results[i], i, conv, &shapes[i]));

    /* A later pass may run out of memory, so only the last writes straight into its result. */
    View grad_weight;
    tn_tensor **grad_bias = call_slot(call);
    if (wanted[2]) TRY(sum_per_channel(call, grad_bias, args->grad_output, conv->spatial_rank));
    if (wanted[0] && wanted[1]) {
        TRY(call_temporary(call, &grad_weight, &shapes[1], order_for(conv, &shapes[1]),
                           conv->dtype));
        TRY(run_pass(call, *conv, CONV_WEIGHT_GRADIENT, &grad_weight));
    }
    if (wanted[0])
        TRY(run_pass(call, *conv, conv->is_transposed ? CONV_OUTPUT : CONV_INPUT_GRADIENT,
                     &results[0]));
    if (wanted[1])
        TRY(wanted[0] ? call_copy(call, &results[1], &grad_weight)
                      : run_pass(call, *conv, CONV_WEIGHT_GRADIENT, &results[1]));
    return wanted[2] ? call_copy(call, &results[2], &(*grad_bias)->view) : TN_OK;
}
