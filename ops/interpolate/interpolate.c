/* interpolate and its backward op. */
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/conv/geometry.h"
#include "ops/interpolate/problem.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <inttypes.h>
#include <math.h>
#include <tenon/interpolate.h>

typedef struct InterpolateArgs {
    const tn_tensor *input, *grad_output;
    tn_ints size, input_size;
    int mode;
    bool align_corners, antialias;
    double scale_factor, scales_d, scales_h, scales_w;
} InterpolateArgs;

#define MODES "nearest|nearest-exact|linear|bilinear|trilinear|bicubic"

static const struct {
    Filter filter;
    int spatial_rank; /* 0 for any */
} modes[] = {
    [TN_INTERPOLATE_NEAREST] = {FILTER_NEAREST, 0},
    [TN_INTERPOLATE_NEAREST_EXACT] = {FILTER_NEAREST_EXACT, 0},
    [TN_INTERPOLATE_LINEAR] = {FILTER_LINEAR, 1},
    [TN_INTERPOLATE_BILINEAR] = {FILTER_LINEAR, 2},
    [TN_INTERPOLATE_TRILINEAR] = {FILTER_LINEAR, 3},
    [TN_INTERPOLATE_BICUBIC] = {FILTER_CUBIC, 2},
};

/* A dim's own factor, under ATen's name for it, takes the place of `scale_factor`. */
#define FILTER_PARAMS                                                                              \
    PARAM(InterpolateArgs, scale_factor, FLOAT, "none"),                                           \
        CHOICE_PARAM(InterpolateArgs, mode, MODES, "nearest"),                                     \
        PARAM(InterpolateArgs, align_corners, BOOL, "false"),                                      \
        PARAM(InterpolateArgs, antialias, BOOL, "false"),                                          \
        PARAM(InterpolateArgs, scales_d, FLOAT, "none"),                                           \
        PARAM(InterpolateArgs, scales_h, FLOAT, "none"),                                           \
        PARAM(InterpolateArgs, scales_w, FLOAT, "none")

static const Param forward_params[] = {PARAM(InterpolateArgs, input, TENSOR, REQUIRED),
                                       PARAM(InterpolateArgs, size, INTS, "none"), FILTER_PARAMS};

static const Param backward_params[] = {PARAM(InterpolateArgs, grad_output, TENSOR, REQUIRED),
                                        PARAM(InterpolateArgs, input_size, INTS, REQUIRED),
                                        FILTER_PARAMS};

/* NaN if there is none. */
static double scale_factor_of(const InterpolateArgs *args, int axis) {
    const double own = (const double[]){args->scales_d, args->scales_h, args->scales_w}[axis];
    return isnan(own) ? args->scale_factor : own;
}

static tn_status check_image(const View *view, const char *name) {
    const int rank = view->shape.rank - 2;
    if (rank < 1 || rank > SPATIAL_AXES)
        return FAIL(TN_ERROR_SHAPE, "'%s' is %s, not [batch, channels] and 1 to 3 further dims",
                    name, view_text(view).chars);
    for (int dim = 1; dim < view->shape.rank; dim++)
        if (view->shape.sizes[dim] < 1 || view->shape.sizes[dim] > INT32_MAX)
            return FAIL(TN_ERROR_SHAPE, "'%s' is %s, whose dim %d is not from 1 to 2^31 - 1 long",
                        name, view_text(view).chars, dim);
    return TN_OK;
}

static tn_status read_filter(Interpolation *problem, const InterpolateArgs *args,
                             const View *source) {
    const int rank = source->shape.rank - 2, wanted = modes[args->mode].spatial_rank;
    *problem = (Interpolation){modes[args->mode].filter, args->align_corners, args->antialias,
                               .dtype = source->dtype, .spatial_rank = rank};
    if (wanted && wanted != rank)
        return FAIL(TN_ERROR_SHAPE, "mode '%s' takes [batch, channels, %s], not %s",
                    choice_at(MODES, args->mode).chars, spatial_dim_names(wanted),
                    view_text(source).chars);
    if (args->align_corners && picks_nearest(problem))
        return FAIL(TN_ERROR_ARGUMENT, "'align_corners' does not go with mode '%s'",
                    choice_at(MODES, args->mode).chars);
    if (args->antialias && wanted != 2)
        return FAIL(TN_ERROR_ARGUMENT, "'antialias' needs the mode 'bilinear' or 'bicubic'");
    const bool copies_bytes = args->input && picks_nearest(problem) && source->dtype == TN_UINT8;
    return copies_bytes ? TN_OK : require_floating(source->dtype);
}

/* area_pixel_compute_scale, in ATen's native/UpSample.h */
static tn_status read_axis(ResizedAxis *axis, int64_t inputs, int64_t outputs, double factor,
                           bool align_corners) {
    *axis = (ResizedAxis){inputs, outputs, 0, (double)inputs / (double)outputs,
                          (double)outputs / (double)inputs};
    if (align_corners) axis->step = outputs > 1 ? (double)(inputs - 1) / (double)(outputs - 1) : 0;
    if (align_corners || isnan(factor)) return TN_OK;
    if (!(factor >= 0x1p-31 && factor <= 0x1p31 && (double)outputs <= (double)inputs * factor + 1))
        return FAIL(TN_ERROR_ARGUMENT,
                    "a scale factor of %g does not stretch %" PRId64 " inputs over %" PRId64
                    " outputs",
                    factor, inputs, outputs);
    *axis = (ResizedAxis){inputs, outputs, factor, 1 / factor, factor};
    return TN_OK;
}

static tn_status read_axes(Interpolation *problem, const InterpolateArgs *args, const Shape *input,
                           const Shape *output) {
    for (int axis = 0, dim = input->rank - SPATIAL_AXES; axis < SPATIAL_AXES; axis++, dim++) {
        problem->axes[axis] = (ResizedAxis){1, 1, 0, 1, 1};
        if (has_axis(problem, axis))
            TRY(read_axis(&problem->axes[axis], input->sizes[dim], output->sizes[dim],
                          scale_factor_of(args, axis), args->align_corners));
    }
    return TN_OK;
}

static tn_status read_output_shape(Shape *shape, const InterpolateArgs *args) {
    const View *input = &args->input->view;
    const int rank = input->shape.rank - 2;
    int64_t sizes[SPATIAL_AXES] = {1, 1, 1};
    for (int axis = SPATIAL_AXES - rank; args->size.count == 0 && axis < SPATIAL_AXES; axis++) {
        const double factor = scale_factor_of(args, axis),
                     size = floor((double)size_from_end(input, SPATIAL_AXES - axis) * factor);
        if (isnan(factor)) return FAIL(TN_ERROR_ARGUMENT, "give 'size' or 'scale_factor'");
        if (size < 1 || size > INT32_MAX)
            return FAIL(TN_ERROR_ARGUMENT, "a scale factor of %g gives %s a dim of %g", factor,
                        view_text(input).chars, size);
        sizes[axis] = (int64_t)size;
    }
    TRY(read_per_axis(sizes, rank, args->size, "size", 1, sizes));
    *shape = feature_map_shape(input, rank, channel_count(input, rank), sizes);
    return TN_OK;
}

static tn_status run_interpolation(Call *call, Interpolation *problem, View source,
                                   const Shape *shape) {
    const tn_memory_format format = view_format(&source);
    const DimOrder order = format_order(shape->rank, format);
    View target;
    TRY(call_result(call, &target, 0, (ResultSpec){shape, source.dtype, order, NEEDS_DENSE}));
    if (view_numel(&target) == 0) return TN_OK;
    problem->came_channels_last = view_is_contiguous(&source, TN_CHANNELS_LAST);
    TRY(ensure_dense(call, &source, order));
    problem->source = feature_map_of(&source, problem->spatial_rank);
    problem->target = feature_map_of(&target, problem->spatial_rank);
    problem->channels_last = format == TN_CHANNELS_LAST;
    const tn_dtype holder = source.dtype == TN_FLOAT64 ? TN_FLOAT64 : TN_FLOAT32;
    return call_kernel(call, FAMILY_INTERPOLATE,
                       picks_nearest(problem) && !problem->is_backward
                           ? holder
                           : accumulator_type(source.dtype, call->device, call->settings),
                       problem);
}

static tn_status define_forward(Call *call, const void *arguments) {
    const InterpolateArgs *args = arguments;
    const View *input = &args->input->view;
    Interpolation problem;
    Shape shape;
    TRY(check_image(input, "input"));
    TRY(read_filter(&problem, args, input));
    TRY(read_output_shape(&shape, args));
    TRY(read_axes(&problem, args, &input->shape, &shape));
    return run_interpolation(call, &problem, *input, &shape);
}

static tn_status define_backward(Call *call, const void *arguments) {
    const InterpolateArgs *args = arguments;
    const View *gradient = &args->grad_output->view;
    Interpolation problem;
    View input = {.dtype = gradient->dtype};
    TRY(check_image(gradient, "grad_output"));
    TRY(shape_from_ints(&input.shape, args->input_size));
    TRY(check_image(&input, "input_size"));
    if (input.shape.rank != gradient->shape.rank ||
        input.shape.sizes[0] != gradient->shape.sizes[0] ||
        input.shape.sizes[1] != gradient->shape.sizes[1])
        return FAIL(TN_ERROR_SHAPE, "'grad_output' is %s, which does not come from an input of %s",
                    view_text(gradient).chars, ints_text(args->input_size).chars);
    TRY(read_filter(&problem, args, gradient));
    TRY(read_axes(&problem, args, &input.shape, &gradient->shape));
    problem.is_backward = true;
    return run_interpolation(call, &problem, *gradient, &input.shape);
}

static const tn_workload_shape_info maps_shape = {
    "NxCxHxW", 4, {(const int64_t[]){8, 64, 64, 64}, 4}, {(const int64_t[]){16, 128, 112, 112}, 4}};

static const tn_workload_info forward_workload = {
    &maps_shape,
    ARGUMENTS(SIZED("input", "*", NORMAL), FIXED("scale_factor", "2"), FIXED("mode", "bilinear"))};

/* The input is as high and as wide as it has channels: by default, half as much as the output. */
static const tn_workload_shape_info gradients_shape = {"NxCxHxW",
                                                       4,
                                                       {(const int64_t[]){8, 64, 128, 128}, 4},
                                                       {(const int64_t[]){16, 112, 224, 224}, 4}};

static const tn_workload_info backward_workload = {
    &gradients_shape, ARGUMENTS(SIZED("grad_output", "*", NORMAL),
                                SIZED("input_size", "abbb", SIZES), FIXED("mode", "bilinear"))};

/* The steps are multiples of a power of two. PyTorch's kernels round any other step, and the error
 * that this brings grows with the image rather than with the terms. */
static void draw_interpolation(const Sampler *s) {
    const int mode = (int)sample_int(s, 0, COUNT_OF(modes) - 1);
    const int rank = modes[mode].spatial_rank ? modes[mode].spatial_rank : (int)sample_int(s, 1, 3);
    const bool aligns = modes[mode].spatial_rank && put_flag(s, "align_corners"),
               has_factor = !aligns && sample_one_in(s, 4), doubles = sample_one_in(s, 2);
    Shape input = SHAPE(sample_int(s, 0, 4) / 3 + 1, sample_int(s, 1, rank == 1 ? 18 : 3));
    Shape output = input;
    for (int axis = 0; axis < rank; axis++) {
        const int64_t inputs = sample_int(s, 2, 12 / rank);
        input.sizes[input.rank++] = inputs;
        output.sizes[output.rank++] = has_factor ? (doubles ? 2 * inputs : inputs / 2)
                                                 : (1 << sample_int(s, 0, 5 - rank)) + aligns;
    }
    put_text(s, "mode", "%s", choice_at(MODES, mode).chars);
    if (modes[mode].spatial_rank == 2) put_flag(s, "antialias");
    if (has_factor) put_text(s, "scale_factor", doubles ? "2" : "0.5");
    if (has_param(s, "grad_output")) {
        put_floats(s, "grad_output", output);
        put_list(s, "input_size", input.sizes, input.rank);
        return;
    }
    put_floats(s, "input", input);
    if (!has_factor) put_list(s, "size", output.sizes + 2, rank);
}

const Op op_interpolate = {
    .info = {"interpolate", "resizes the dims after the batch and the channels", 1,
             .aten = "upsample_nearest1d|upsample_nearest2d|upsample_nearest3d|"
                     "_upsample_nearest_exact1d|_upsample_nearest_exact2d|"
                     "_upsample_nearest_exact3d|upsample_linear1d|upsample_bilinear2d|"
                     "upsample_trilinear3d|upsample_bicubic2d|_upsample_bilinear2d_aa|"
                     "_upsample_bicubic2d_aa",
             AUTOCAST(NEVER, TO_FLOAT32), .rounding = TN_ROUNDS, .workload = &forward_workload},
    .define = define_forward,
    PARAMS(forward_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_interpolation,
};

const Op op_interpolate_backward = {
    .info = {"interpolate_backward", "the gradient of interpolate's input", 1,
             .aten = "upsample_nearest1d_backward|upsample_nearest2d_backward|"
                     "upsample_nearest3d_backward|_upsample_nearest_exact1d_backward|"
                     "_upsample_nearest_exact2d_backward|_upsample_nearest_exact3d_backward|"
                     "upsample_linear1d_backward|upsample_bilinear2d_backward|"
                     "upsample_trilinear3d_backward|upsample_bicubic2d_backward|"
                     "_upsample_bilinear2d_aa_backward|_upsample_bicubic2d_aa_backward",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &backward_workload},
    .define = define_backward,
    PARAMS(backward_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_interpolation,
};

/* `image` only says how many scale factors there are. */
static InterpolateArgs filter_arguments(const tn_tensor *image, const double *scale_factors,
                                        tn_interpolation mode, bool align_corners, bool antialias) {
    const int rank = image && scale_factors ? image->view.shape.rank - 2 : 0;
    double scales[SPATIAL_AXES] = {(double)NAN, (double)NAN, (double)NAN};
    for (int i = 0; i < rank && rank <= SPATIAL_AXES; i++)
        scales[SPATIAL_AXES - rank + i] = scale_factors[i];
    return (InterpolateArgs){.mode = (int)mode,
                             align_corners,
                             antialias,
                             (double)NAN,
                             scales[AXIS_Z],
                             scales[AXIS_Y],
                             scales[AXIS_X]};
}

tn_status tn_interpolate(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                         tn_ints size, const double *scale_factors, tn_interpolation mode,
                         bool align_corners, bool antialias) {
    InterpolateArgs args = filter_arguments(input, scale_factors, mode, align_corners, antialias);
    args.input = input;
    args.size = size;
    return dispatch(&op_interpolate, context, &out, &args);
}

tn_status tn_interpolate_backward(const tn_context *context, tn_tensor **grad_input,
                                  const tn_tensor *grad_output, tn_ints input_size,
                                  const double *scale_factors, tn_interpolation mode,
                                  bool align_corners, bool antialias) {
    InterpolateArgs args =
        filter_arguments(grad_output, scale_factors, mode, align_corners, antialias);
    args.grad_output = grad_output;
    args.input_size = input_size;
    return dispatch(&op_interpolate_backward, context, &grad_input, &args);
}
