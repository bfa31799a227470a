/* im2col and col2im, which PyTorch also calls unfold and fold. A column holds one window, with a
 * row for each (channel, tap). */
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/conv/geometry.h"
#include "ops/pointwise/launch.h"
#include "ops/pool/pool.h"

#include <inttypes.h>
#include <tenon/pooling.h>

enum { RANK = 2 };

#define WINDOWS                                                                                    \
    PARAM(PoolArgs, kernel_size, INTS, REQUIRED), PARAM(PoolArgs, dilation, INTS, "1"),            \
        PARAM(PoolArgs, padding, INTS, "0"), PARAM(PoolArgs, stride, INTS, "1")

static const Param im2col_params[] = {PARAM(PoolArgs, input, TENSOR, REQUIRED), WINDOWS};

static const Param col2im_params[] = {PARAM(PoolArgs, input, TENSOR, REQUIRED),
                                      PARAM(PoolArgs, output_size, INTS, REQUIRED), WINDOWS};

static tn_status read_fold_windows(Window windows[SPATIAL_AXES], const PoolArgs *args) {
    return read_windows(
        windows, RANK,
        (WindowLists){args->kernel_size, args->stride, args->padding, args->dilation, false});
}

/* Points `image` at a copy with zeros around it, if the windows have padding. */
static tn_status pad_image(Call *call, View *image, const Window windows[SPATIAL_AXES]) {
    if (windows[AXIS_Y].padding == 0 && windows[AXIS_X].padding == 0) return TN_OK;
    const View original = *image;
    Shape shape = original.shape;
    const int rows = shape.rank - 2, columns = shape.rank - 1;
    shape.sizes[rows] += 2 * windows[AXIS_Y].padding;
    shape.sizes[columns] += 2 * windows[AXIS_X].padding;
    TRY(shape_check(&shape));
    TRY(call_temporary(call, image, &shape, row_major(shape.rank), original.dtype));
    TRY(launch_fill(call, image, 0));
    View inside = *image;
    view_narrow(&inside, rows, windows[AXIS_Y].padding, original.shape.sizes[rows]);
    view_narrow(&inside, columns, windows[AXIS_X].padding, original.shape.sizes[columns]);
    return call_copy(call, &inside, &original);
}

static tn_status define_im2col(Call *call, const void *arguments) {
    const PoolArgs *args = arguments;
    View patches = args->input->view, result;
    Window windows[SPATIAL_AXES];
    int64_t counts[SPATIAL_AXES];
    TRY(require_feature_map(&patches, RANK, "input"));
    TRY(read_fold_windows(windows, args));
    TRY(count_windows(counts, RANK, windows, &patches, false));

    /* The patches are [batch, channel, tap's row, tap's column, window's row, window's column]. */
    const int first = patches.shape.rank - RANK;
    Shape shape = patches.shape;
    shape.rank += RANK;
    for (int i = 0; i < RANK; i++) {
        shape.sizes[first + i] = windows[AXIS_Y + i].size;
        shape.sizes[first + RANK + i] = counts[AXIS_Y + i];
    }
    TRY(shape_check(&shape));
    Shape matrix = shape;
    matrix.rank = first + 1;
    matrix.sizes[first - 1] *= windows[AXIS_Y].size * windows[AXIS_X].size;
    matrix.sizes[first] = counts[AXIS_Y] * counts[AXIS_X];
    TRY(call_result(call, &result, 0,
                    (ResultSpec){&matrix, patches.dtype, row_major(matrix.rank), NEEDS_DENSE}));
    if (view_numel(&result) == 0) return TN_OK;

    TRY(pad_image(call, &patches, windows));
    patches.shape = shape;
    for (int i = 0; i < RANK; i++) { /* a step that is never taken could overflow */
        const Window *window = &windows[AXIS_Y + i];
        const int64_t step = patches.strides[first + i];
        patches.strides[first + i] = window->size > 1 ? step * window->dilation : 0;
        patches.strides[first + RANK + i] = counts[AXIS_Y + i] > 1 ? step * window->stride : 0;
    }
    view_reshape(&result, &result, &shape);
    return call_copy(call, &result, &patches);
}

/* The image that the columns are of. It has no storage. */
static tn_status describe_image(View *image, const PoolArgs *args, int64_t taps) {
    const View *columns = &args->input->view;
    const int rank = columns->shape.rank;
    int64_t sizes[SPATIAL_AXES] = {1, 1, 1};
    TRY(read_per_axis(sizes, RANK, args->output_size, "output_size", 1, NULL));
    if ((rank != 2 && rank != 3) || size_from_end(columns, 2) % taps != 0)
        return FAIL(TN_ERROR_SHAPE,
                    "'input' is %s, not [batch, channels * %" PRId64
                    ", windows] with or without the batch",
                    view_text(columns).chars, taps);
    *image = (View){.dtype = columns->dtype, .shape = {rank + 1, {columns->shape.sizes[0]}}};
    image->shape = feature_map_shape(image, RANK, size_from_end(columns, 2) / taps, sizes);
    return shape_check(&image->shape);
}

static tn_status define_col2im(Call *call, const void *arguments) {
    const PoolArgs *args = arguments;
    const View *columns = &args->input->view;
    Pool pool = {POOL_FOLD, .is_backward = true, .dtype = columns->dtype, .spatial_rank = RANK};
    TRY(require_floating(columns->dtype));
    TRY(read_fold_windows(pool.windows, args));
    const int64_t taps = pool.windows[AXIS_Y].size * pool.windows[AXIS_X].size;
    View image, result;
    int64_t counts[SPATIAL_AXES], windows;
    TRY(describe_image(&image, args, taps));
    TRY(count_windows(counts, RANK, pool.windows, &image, false));
    if (__builtin_mul_overflow(counts[AXIS_Y], counts[AXIS_X], &windows) ||
        windows != size_from_end(columns, 1))
        return FAIL(TN_ERROR_SHAPE,
                    "'input' is %s, but output_size %s has %" PRId64 " by %" PRId64 " windows",
                    view_text(columns).chars, ints_text(args->output_size).chars, counts[AXIS_Y],
                    counts[AXIS_X]);
    TRY(call_result(
        call, &result, 0,
        (ResultSpec){&image.shape, image.dtype, row_major(image.shape.rank), NEEDS_DENSE}));
    if (view_numel(&result) == 0) return TN_OK;

    const int64_t *strides = columns->strides + columns->shape.rank - 2;
    pool.input = feature_map_of(&result, RANK);
    pool.tap_stride = strides[0];
    pool.output = (FeatureMap){view_data(columns),
                               pool.input.batch,
                               pool.input.channels,
                               1,
                               counts[AXIS_Y],
                               counts[AXIS_X],
                               .batch_stride = columns->strides[0],
                               .channel_stride = taps * strides[0],
                               .row_stride = counts[AXIS_X] * strides[1],
                               .column_stride = strides[1]};
    return call_kernel(call, FAMILY_POOL,
                       accumulator_type(pool.dtype, call->device, call->settings), &pool);
}

static const tn_workload_shape_info unfolded_shape = {
    "NxCxHxW", 4, {(const int64_t[]){8, 64, 56, 56}, 4}, {(const int64_t[]){64, 64, 56, 56}, 4}};

static const tn_workload_info im2col_workload = {
    &unfolded_shape,
    ARGUMENTS(SIZED("input", "*", NORMAL), FIXED("kernel_size", "3"), FIXED("padding", "1"))};

/* The overlap-add of N signals' frames. */
static const tn_workload_shape_info frames_shape = {
    "NxL", 2, {(const int64_t[]){512, 4096}, 2}, {(const int64_t[]){512, 32768}, 2}};

static const tn_workload_info col2im_workload = {
    &frames_shape, ARGUMENTS(SIZED("input", "a9b", NORMAL), SIZED("output_size", "1b", SIZES),
                             FIXED("kernel_size", "1,9"), FIXED("padding", "0,4"))};

static void draw_fold(const Sampler *s) {
    const SampleWindows windows = put_windows(s, RANK);
    Shape planes = sample_shape(s, 1, 2, 20);
    put_list(s, "kernel_size", windows.window.sizes, RANK);
    if (!has_param(s, "output_size")) {
        put_typed(s, "input", joined_shape(planes, windows.image), sample_dtype(s));
        return;
    }
    planes.sizes[planes.rank - 1] *= shape_numel(&windows.window);
    put_floats(s, "input", joined_shape(planes, SHAPE(shape_numel(&windows.result))));
    put_list(s, "output_size", windows.image.sizes, RANK);
}

const Op op_im2col = {
    .info = {"im2col", "a column for each window of an image", 1, .aten = "im2col",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES, .workload = &im2col_workload},
    .define = define_im2col,
    PARAMS(im2col_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_fold,
};

const Op op_col2im = {
    .info = {"col2im", "the image that sums each column into its window", 1, .aten = "col2im",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &col2im_workload},
    .define = define_col2im,
    PARAMS(col2im_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_fold,
};

tn_status tn_im2col(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                    tn_ints kernel_size, tn_ints dilation, tn_ints padding, tn_ints stride) {
    const PoolArgs args = {input, kernel_size, stride, padding, .dilation = dilation};
    return dispatch(&op_im2col, context, &out, &args);
}

tn_status tn_col2im(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                    tn_ints output_size, tn_ints kernel_size, tn_ints dilation, tn_ints padding,
                    tn_ints stride) {
    const PoolArgs args = {input,   kernel_size,          stride,
                           padding, .dilation = dilation, .output_size = output_size};
    return dispatch(&op_col2im, context, &out, &args);
}
