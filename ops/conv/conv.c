/* The convolution ops. */
#include "ops/conv/conv.h"

#include "dispatch/op_table.h"
#include "ops/conv/feature_map.h"
#include "ops/samples.h"

#include <tenon/convolution.h>

#define OPERANDS PARAM(ConvArgs, input, TENSOR, REQUIRED), PARAM(ConvArgs, weight, TENSOR, REQUIRED)

/* parse_ints turns the words into TN_PADDING_SAME and TN_PADDING_VALID. */
static const Param plain_params[] = {
    OPERANDS,
    PARAM(ConvArgs, bias, TENSOR, "none"),
    PARAM(ConvArgs, stride, INTS, "1"),
    WORDED_INTS_PARAM(ConvArgs, padding, "same|valid", "0"),
    PARAM(ConvArgs, dilation, INTS, "1"),
    PARAM(ConvArgs, groups, INT, "1"),
};

static const Param transposed_params[] = {
    OPERANDS,
    PARAM(ConvArgs, bias, TENSOR, "none"),
    PARAM(ConvArgs, stride, INTS, "1"),
    PARAM(ConvArgs, padding, INTS, "0"),
    PARAM(ConvArgs, output_padding, INTS, "0"),
    PARAM(ConvArgs, groups, INT, "1"),
    PARAM(ConvArgs, dilation, INTS, "1"),
};

#define GENERAL_GEOMETRY                                                                           \
    PARAM(ConvArgs, stride, INTS, "1"), PARAM(ConvArgs, padding, INTS, "0"),                       \
        PARAM(ConvArgs, dilation, INTS, "1"), PARAM(ConvArgs, transposed, BOOL, "false"),          \
        PARAM(ConvArgs, output_padding, INTS, "0"), PARAM(ConvArgs, groups, INT, "1")

static const Param general_params[] = {
    OPERANDS,
    PARAM(ConvArgs, bias, TENSOR, "none"),
    GENERAL_GEOMETRY,
};

static const Param backward_params[] = {
    PARAM(ConvArgs, grad_output, TENSOR, REQUIRED),
    OPERANDS,
    PARAM(ConvArgs, bias_sizes, INTS, "none"),
    GENERAL_GEOMETRY,
    PARAM(ConvArgs, output_mask, INTS, "[true, true, true]"),
};

static tn_status define_forward(Call *call, const void *arguments) {
    return convolve_forward(call, arguments);
}

static tn_status define_transposed(Call *call, const void *arguments) {
    ConvArgs args = *(const ConvArgs *)arguments;
    args.transposed = true;
    return convolve_forward(call, &args);
}

static tn_status define_backward(Call *call, const void *arguments) {
    return convolve_backward(call, arguments);
}

/* Each element of the output, or of a transposed convolution's input, meets one filter. */
static double multiply_adds(const tn_tensor *map, const tn_tensor *weight) {
    double count = elements_in(map);
    for (int from_end = 1; from_end < weight->view.shape.rank; from_end++)
        count *= trailing_size(weight, from_end);
    return count;
}

static tn_cost transposed_cost(const FinishedCall *call) {
    const ConvArgs *args = call->arguments;
    return cost_of_multiply_adds(call, multiply_adds(args->input, args->weight));
}

static tn_cost forward_cost(const FinishedCall *call) {
    const ConvArgs *args = call->arguments;
    if (args->transposed) return transposed_cost(call);
    return cost_of_multiply_adds(call, multiply_adds(call->results[0], args->weight));
}

/* The gradients of the input and of the weight each cost as much as the forward op. */
static tn_cost backward_cost(const FinishedCall *call) {
    const ConvArgs *args = call->arguments;
    const int gradients = (call->results[0] != NULL) + (call->results[1] != NULL);
    const double forward =
        multiply_adds(args->transposed ? args->input : args->grad_output, args->weight);
    return cost_of_multiply_adds(call, gradients * forward);
}

static const tn_workload_shape_info shapes[SPATIAL_AXES] = {
    {"NxCxL", 3, {(const int64_t[]){8, 256, 512}, 3}, {(const int64_t[]){64, 512, 1024}, 3}},
    {"NxCxHxW",
     4,
     {(const int64_t[]){8, 128, 28, 28}, 4},
     {(const int64_t[]){128, 256, 28, 28}, 4}},
    {"NxCxDxSIDE",
     4,
     {(const int64_t[]){2, 64, 8, 28}, 4},
     {(const int64_t[]){16, 128, 16, 28}, 4}},
};

#define LAYER(input, weight)                                                                       \
    SIZED("input", input, NORMAL), SIZED("weight", weight, NORMAL), FIXED("padding", "1")

static const tn_workload_info plain_workloads[SPATIAL_AXES] = {
    {&shapes[0], ARGUMENTS(LAYER("*", "bb3"))},
    {&shapes[1], ARGUMENTS(LAYER("*", "bb33"))},
    {&shapes[2], ARGUMENTS(LAYER("abcdd", "bb333"))},
};

/* Each doubles the size, as in a decoder. */
static const tn_workload_info transposed_workloads[SPATIAL_AXES] = {
    {&shapes[0], ARGUMENTS(LAYER("*", "bb4"), FIXED("stride", "2"))},
    {&shapes[1], ARGUMENTS(LAYER("*", "bb44"), FIXED("stride", "2"))},
    {&shapes[2], ARGUMENTS(LAYER("abcdd", "bb444"), FIXED("stride", "2"))},
};

static const tn_workload_info backward_workload = {
    &shapes[1], ARGUMENTS(LAYER("*", "bb33"), SIZED("grad_output", "*", NORMAL))};

static void draw_convolution(const Sampler *s) {
    const int rank =
        s->op->spatial_rank ? s->op->spatial_rank : (int)sample_int(s, 1, SPATIAL_AXES);
    const SampleWindows windows = put_windows(s, rank);
    const bool transposed =
        has_param(s, "transposed") ? put_flag(s, "transposed") : has_param(s, "output_padding");
    const Shape batch = sample_shape(s, !sample_one_in(s, 6), 1, 2);
    const int64_t groups = sample_one_in(s, 2) ? 1 : sample_int(s, 2, 3), in = sample_int(s, 1, 4),
                  out = sample_int(s, 1, rank == 3 ? 4 : 9);
    const Shape image = joined_shape(joined_shape(batch, SHAPE(groups * in)), windows.image),
                result = joined_shape(joined_shape(batch, SHAPE(groups * out)), windows.result);
    put_text(s, "groups", "%d", (int)groups);
    put_floats(s, "input", transposed ? result : image);
    put_floats(s, "weight", joined_shape(SHAPE(groups * out, in), windows.window));
    if (transposed) put_list(s, "output_padding", windows.unread.sizes, rank);
    if (has_param(s, "bias")) {
        maybe_put_floats(s, "bias", SHAPE(groups * (transposed ? in : out)));
    } else {
        put_floats(s, "grad_output", transposed ? image : result);
        put_output_mask(s);
    }
}

const Op op_conv1d = {
    .info = {"conv1d", "1-D cross-correlation", 1, .aten = "conv1d",
             AUTOCAST(TO_16_BITS, TO_16_BITS), .rounding = TN_ROUNDS, .noise = TN_NOISE_CONVOLUTION,
             .workload = &plain_workloads[0]},
    .define = define_forward,
    PARAMS(plain_params),
    .spatial_rank = 1,
    .cost = forward_cost,
    .draw_sample = draw_convolution,
};

const Op op_conv2d = {
    .info = {"conv2d", "2-D cross-correlation", 1, .aten = "conv2d",
             AUTOCAST(TO_16_BITS, TO_16_BITS), .rounding = TN_ROUNDS, .noise = TN_NOISE_CONVOLUTION,
             .workload = &plain_workloads[1]},
    .define = define_forward,
    PARAMS(plain_params),
    .spatial_rank = 2,
    .cost = forward_cost,
    .draw_sample = draw_convolution,
};

const Op op_conv3d = {
    .info = {"conv3d", "3-D cross-correlation", 1, .aten = "conv3d",
             AUTOCAST(TO_16_BITS, TO_16_BITS), .rounding = TN_ROUNDS, .noise = TN_NOISE_CONVOLUTION,
             .workload = &plain_workloads[2]},
    .define = define_forward,
    PARAMS(plain_params),
    .spatial_rank = 3,
    .cost = forward_cost,
    .draw_sample = draw_convolution,
};

const Op op_conv_transpose1d = {
    .info = {"conv_transpose1d", "the transpose of conv1d, which enlarges by its stride", 1,
             .aten = "conv_transpose1d", AUTOCAST(TO_16_BITS, TO_16_BITS), .rounding = TN_ROUNDS,
             .noise = TN_NOISE_CONVOLUTION, .workload = &transposed_workloads[0]},
    .define = define_transposed,
    PARAMS(transposed_params),
    .spatial_rank = 1,
    .cost = transposed_cost,
    .draw_sample = draw_convolution,
};

const Op op_conv_transpose2d = {
    .info = {"conv_transpose2d", "the transpose of conv2d, which enlarges by its stride", 1,
             .aten = "conv_transpose2d", AUTOCAST(TO_16_BITS, TO_16_BITS), .rounding = TN_ROUNDS,
             .noise = TN_NOISE_CONVOLUTION, .workload = &transposed_workloads[1]},
    .define = define_transposed,
    PARAMS(transposed_params),
    .spatial_rank = 2,
    .cost = transposed_cost,
    .draw_sample = draw_convolution,
};

const Op op_conv_transpose3d = {
    .info = {"conv_transpose3d", "the transpose of conv3d, which enlarges by its stride", 1,
             .aten = "conv_transpose3d", AUTOCAST(TO_16_BITS, TO_16_BITS), .rounding = TN_ROUNDS,
             .noise = TN_NOISE_CONVOLUTION, .workload = &transposed_workloads[2]},
    .define = define_transposed,
    PARAMS(transposed_params),
    .spatial_rank = 3,
    .cost = transposed_cost,
    .draw_sample = draw_convolution,
};

const Op op_convolution = {
    .info = {"convolution", "any of the convolutions, with as many spatial dims as the weight", 1,
             .aten = "convolution", AUTOCAST(NEVER, TO_16_BITS), .rounding = TN_ROUNDS,
             .noise = TN_NOISE_CONVOLUTION, .workload = &plain_workloads[1]},
    .define = define_forward,
    PARAMS(general_params),
    .cost = forward_cost,
    .draw_sample = draw_convolution,
};

const Op op_convolution_backward = {
    .info = {"convolution_backward", "the gradients of a convolution's input, weight and bias", 3,
             .aten = "convolution_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .noise = TN_NOISE_CONVOLUTION, .workload = &backward_workload},
    .define = define_backward,
    PARAMS(backward_params),
    .cost = backward_cost,
    .draw_sample = draw_convolution,
};
