/* pad, and its gradients. All modes but the constant one give each output pixel the key of an input
 * pixel. Padding is then a gather, and its gradient a scatter. */
#include "dispatch/op_table.h"
#include "ops/index/launch.h"
#include "ops/pointwise/elementwise.h"
#include "ops/samples.h"

#include <tenon/indexing.h>
#include <tenon/ops.h>

enum { MOST_PADDED_DIMS = 3 }; /* in the modes that are not constant */

static const char modes[] = "constant|reflect|replicate|circular";

typedef struct Padding {
    int first_dim; /* all from here on are padded */
    int64_t before[MAX_DIMS], after[MAX_DIMS];
    Shape shape; /* of the padded tensor */
} Padding;

/* The list holds a pair for each padded dim, the last dim's first. */
static tn_status read_padding(Padding *padding, tn_ints list, const View *input) {
    const int rank = input->shape.rank;
    if (list.count % 2 || list.count / 2 > rank)
        return FAIL(TN_ERROR_ARGUMENT, "%s is not a pair for each of some last dims of %s",
                    ints_text(list).chars, view_text(input).chars);
    *padding = (Padding){rank - list.count / 2, .shape = input->shape};
    for (int dim = rank - 1, i = 0; dim >= padding->first_dim; dim--, i += 2) {
        const int64_t before = list.values[i], after = list.values[i + 1];
        int64_t *size = &padding->shape.sizes[dim];
        if (__builtin_add_overflow(*size, before, size) ||
            __builtin_add_overflow(*size, after, size) || *size < 0 ||
            min_i64(before, after) < INT32_MIN)
            return FAIL(TN_ERROR_SHAPE, "%s cannot be padded by %s", view_text(input).chars,
                        ints_text(list).chars);
        padding->before[dim] = before;
        padding->after[dim] = after;
    }
    return shape_check(&padding->shape);
}

/* Carries out the negative padding, and leaves the rest. */
static tn_status crop(View *input, Padding *padding) {
    for (int dim = padding->first_dim; dim < input->shape.rank; dim++) {
        const int64_t start = max_i64(-padding->before[dim], 0);
        const int64_t size = input->shape.sizes[dim] - start + min_i64(padding->after[dim], 0);
        if (size < 0)
            return FAIL(TN_ERROR_SHAPE,
                        "the padding removes more than the %" PRId64 " elements of dim %d",
                        input->shape.sizes[dim], dim);
        view_narrow(input, dim, start, size);
        padding->before[dim] += start;
        padding->after[dim] = max_i64(padding->after[dim], 0);
    }
    return TN_OK;
}

static tn_status pad_with_constant(Call *call, View input, Padding padding, const View *value) {
    const DimOrder order = format_order(input.shape.rank, view_format(&input));
    View middle;
    TRY(check_fits(value, input.dtype));
    TRY(crop(&input, &padding));
    TRY(call_result(call, &middle, 0,
                    (ResultSpec){&padding.shape, input.dtype, order, TAKES_STRIDES}));
    for (int dim = padding.first_dim; dim < input.shape.rank; dim++) {
        const int64_t before = padding.before[dim], size = input.shape.sizes[dim];
        View start = middle, end = middle;
        view_narrow(&start, dim, 0, before);
        view_narrow(&end, dim, before + size, padding.after[dim]);
        view_narrow(&middle, dim, before, size);
        TRY(fill_with_scalar(call, &start, value));
        TRY(fill_with_scalar(call, &end, value));
    }
    return call_copy(call, &middle, &input);
}

static tn_status check_image_padding(const Padding *padding, const View *input, IndexRule rule) {
    const int rank = input->shape.rank, padded = rank - padding->first_dim;
    if (padded < 1 || padded > MOST_PADDED_DIMS || padding->first_dim < 1 || padding->first_dim > 2)
        return FAIL(TN_ERROR_SHAPE,
                    "this mode pads 1 to 3 dims after one or two others, not %d of %s", padded,
                    view_text(input).chars);
    for (int dim = padding->first_dim; dim < rank; dim++) {
        const int64_t size = input->shape.sizes[dim];
        const int64_t widest = max_i64(padding->before[dim], padding->after[dim]);
        const bool fits = rule == INDEX_CIRCULAR ? widest <= size
                                                 : size > 0 && padding->shape.sizes[dim] > 0 &&
                                                       (rule == INDEX_CLAMPED || widest < size);
        if (!fits)
            return FAIL(TN_ERROR_SHAPE,
                        "dim %d of %s is too short for a padding of %" PRId64 " and %" PRId64, dim,
                        view_text(input).chars, padding->before[dim], padding->after[dim]);
    }
    return TN_OK;
}

/* For each padded pixel, the input's pixel that it repeats. */
static tn_status find_pixels(Call *call, Keys *keys, const Padding *padding, const Shape *input,
                             IndexRule rule) {
    Shape shape = {.rank = input->rank - padding->first_dim};
    IndexedDim dims[MOST_PADDED_DIMS];
    for (int axis = 0, dim = padding->first_dim; axis < shape.rank; axis++, dim++) {
        tn_tensor **coordinates = call_slot(call);
        shape.sizes[axis] = padding->shape.sizes[dim];
        TRY(tn_arange(call->context, coordinates, (double)-padding->before[dim],
                      (double)(shape.sizes[axis] - padding->before[dim]), 1, TN_INT64,
                      call->device));
        dims[axis] = (IndexedDim){(*coordinates)->view, input->sizes[dim],
                                  shape_span(input, dim + 1, input->rank), rule};
        for (int later = axis + 1; later < shape.rank; later++)
            view_insert_dim(&dims[axis].index, 1);
    }
    return find_keys(call, keys, &shape, dims, shape.rank);
}

/* The pixels of a batch of channels-last images move whole. */
static Slicing pixel_slicing(const View *input, const Padding *padding) {
    const Shape *shape = &input->shape;
    Slicing slicing = slicing_of(shape, padding->first_dim, shape->rank);
    if (padding->first_dim != 2 || view_format(input) != TN_CHANNELS_LAST) return slicing;
    return (Slicing){format_order(shape->rank, TN_CHANNELS_LAST), shape->sizes[0], slicing.size,
                     shape->sizes[1]};
}

static tn_status pad_with_pixels(Call *call, View input, Padding padding, IndexRule rule) {
    if (rule == INDEX_CIRCULAR) TRY(crop(&input, &padding));
    TRY(check_image_padding(&padding, &input, rule));
    const Slicing slicing = pixel_slicing(&input, &padding);
    Keys keys;
    View output;
    TRY(find_pixels(call, &keys, &padding, &input.shape, rule));
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&padding.shape, input.dtype, slicing.order, NEEDS_DENSE}));
    return gather_slices(call, &output, input, slicing, keys);
}

typedef struct PadArgs {
    const tn_tensor *input;
    tn_ints pad;
    int mode;
    const tn_tensor *value;
} PadArgs;

static const Param pad_params[] = {
    PARAM(PadArgs, input, TENSOR, REQUIRED),
    PARAM(PadArgs, pad, INTS, REQUIRED),
    CHOICE_PARAM(PadArgs, mode, modes, "constant"),
    PARAM(PadArgs, value, OPERAND, "0"),
};

static tn_status define_pad(Call *call, const void *arguments) {
    const PadArgs *args = arguments;
    const View *input = &args->input->view, *value = &args->value->view;
    Padding padding;
    TRY(read_padding(&padding, args->pad, input));
    if (!is_host_scalar(value))
        return FAIL(TN_ERROR_ARGUMENT, "'value' is %s, not a number", view_text(value).chars);
    if (args->mode != TN_PAD_CONSTANT && read_scalar(value).real != 0)
        return FAIL(TN_ERROR_ARGUMENT, "only constant padding takes a value");
    switch ((tn_pad_mode)args->mode) {
    case TN_PAD_CONSTANT: break;
    case TN_PAD_REFLECT: return pad_with_pixels(call, *input, padding, INDEX_REFLECTED);
    case TN_PAD_REPLICATE: return pad_with_pixels(call, *input, padding, INDEX_CLAMPED);
    case TN_PAD_CIRCULAR: return pad_with_pixels(call, *input, padding, INDEX_CIRCULAR);
    }
    return pad_with_constant(call, *input, padding, value);
}

/* Puts `input` and a list that suits every mode. Returns the padded shape. */
static Shape put_padding(const Sampler *s, const char *name, tn_dtype dtype) {
    const int padded = (int)sample_int(s, 1, MOST_PADDED_DIMS);
    Shape shape = sample_shape(s, padded + 1, padded + 2, 300 * s->scale);
    put_typed(s, "input", shape, dtype);
    int64_t list[2 * MOST_PADDED_DIMS];
    for (int i = 0; i < 2 * padded; i += 2) {
        int64_t *size = &shape.sizes[shape.rank - 1 - i / 2];
        const int64_t most = clamp_i64(*size - 2, 0, 2);
        list[i] = sample_int(s, -(most > 0), most);
        list[i + 1] = sample_int(s, 0, most);
        *size += list[i] + list[i + 1];
    }
    put_list(s, name, list, 2 * padded);
    return shape;
}

static void draw_pad(const Sampler *s) {
    const int mode = (int)sample_int(s, TN_PAD_CONSTANT, TN_PAD_CIRCULAR);
    put_padding(s, "pad", sample_dtype(s));
    put_text(s, "mode", "%s", choice_at(modes, mode).chars);
    if (mode == TN_PAD_CONSTANT) put_halves(s, "value", 0, 6);
}

static const tn_workload_info pad_workload = {
    &images_shape, ARGUMENTS(SIZED("input", "*", NORMAL), FIXED("pad", "1,1,1,1"))};

const Op op_pad = {
    .info = {"pad",
             "input, with pad's pairs of elements added round its dims, the last dim's first", 1,
             .aten = "pad|constant_pad_nd", AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES,
             .workload = &pad_workload},
    .define = define_pad,
    PARAMS(pad_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_pad,
};

tn_status tn_pad(const tn_context *context, tn_tensor **out, const tn_tensor *input, tn_ints pad,
                 tn_pad_mode mode, double value) {
    tn_tensor *number;
    TRY(tn_number_float(&number, value));
    const tn_status status =
        dispatch(&op_pad, context, &out, &(PadArgs){input, pad, (int)mode, number});
    tn_tensor_release(number);
    return status;
}

typedef struct PadBackwardArgs {
    const tn_tensor *grad_output, *input;
    tn_ints padding;
} PadBackwardArgs;

static const Param backward_params[] = {
    PARAM(PadBackwardArgs, grad_output, TENSOR, REQUIRED),
    PARAM(PadBackwardArgs, input, TENSOR, REQUIRED),
    PARAM(PadBackwardArgs, padding, INTS, REQUIRED),
};

static tn_status run_backward(Call *call, const PadBackwardArgs *args, IndexRule rule) {
    const View *gradient = &args->grad_output->view, *input = &args->input->view;
    Padding padding;
    TRY(require_floating(input->dtype));
    TRY(read_padding(&padding, args->padding, input));
    TRY(check_image_padding(&padding, input, rule));
    TRY(check_alike(gradient, "'grad_output'",
                    &(View){.dtype = input->dtype, .shape = padding.shape}, "the padded input"));
    const Slicing slicing = pixel_slicing(input, &padding);
    Keys keys;
    View output;
    TRY(find_pixels(call, &keys, &padding, &input->shape, rule));
    Scatter scatter = scatter_of(SCATTER_SUM, CALLER_PADDING, slicing);
    scatter.traits.reflects_two_dims = rule == INDEX_REFLECTED && keys.view.shape.rank == 2;
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&input->shape, input->dtype, slicing.order, TAKES_STRIDES}));
    return launch_scatter(
        call, scatter,
        (ScatterOperands){&output, NULL, slicing.order, *gradient, slicing.order, keys});
}

static tn_status define_reflection_backward(Call *call, const void *arguments) {
    return run_backward(call, arguments, INDEX_REFLECTED);
}

static tn_status define_replication_backward(Call *call, const void *arguments) {
    return run_backward(call, arguments, INDEX_CLAMPED);
}

/* The input's elements are not read. */
static tn_cost backward_cost(const FinishedCall *call) {
    tn_cost cost = cost_of_one_pass(call);
    cost.bytes -= bytes_in(((const PadBackwardArgs *)call->arguments)->input);
    return cost;
}

static void draw_backward(const Sampler *s) {
    put_floats(s, "grad_output", put_padding(s, "padding", s->dtype));
}

/* A workload cannot state a larger gradient, so this one pads one side and crops the other. */
static const tn_workload_info backward_workload = {
    &images_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("grad_output", "*", NORMAL),
                             FIXED("padding", "1,-1,1,-1"))};

const Op op_reflection_pad_backward = {
    .info = {"reflection_pad_backward", "the gradient of pad's mode reflect", 1,
             .aten =
                 "reflection_pad1d_backward|reflection_pad2d_backward|reflection_pad3d_backward",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .is_exact_on_samples = true,
             .workload = &backward_workload},
    .define = define_reflection_backward,
    PARAMS(backward_params),
    .cost = backward_cost,
    .draw_sample = draw_backward,
};

tn_status tn_reflection_pad_backward(const tn_context *context, tn_tensor **out,
                                     const tn_tensor *grad_output, const tn_tensor *input,
                                     tn_ints padding) {
    return dispatch(&op_reflection_pad_backward, context, &out,
                    &(PadBackwardArgs){grad_output, input, padding});
}

const Op op_replication_pad_backward = {
    .info = {"replication_pad_backward", "the gradient of pad's mode replicate", 1,
             .aten =
                 "replication_pad1d_backward|replication_pad2d_backward|replication_pad3d_backward",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .is_exact_on_samples = true,
             .workload = &backward_workload},
    .define = define_replication_backward,
    PARAMS(backward_params),
    .cost = backward_cost,
    .draw_sample = draw_backward,
};

tn_status tn_replication_pad_backward(const tn_context *context, tn_tensor **out,
                                      const tn_tensor *grad_output, const tn_tensor *input,
                                      tn_ints padding) {
    return dispatch(&op_replication_pad_backward, context, &out,
                    &(PadBackwardArgs){grad_output, input, padding});
}
