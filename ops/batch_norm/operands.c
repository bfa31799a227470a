#include "ops/batch_norm/operands.h"

#include "dispatch/iterator.h"
#include "dispatch/promotion.h"
#include "ops/pointwise/launch.h"

#include <inttypes.h>

void lay_out(BatchNorm *norm, DimOrder *order, const View *input, bool channels_last) {
    const int64_t plane = shape_span(&input->shape, 2, input->shape.rank);
    *order = format_order(input->shape.rank, channels_last ? TN_CHANNELS_LAST : TN_CONTIGUOUS);
    norm->outer = channels_last ? norm->batch * plane : norm->batch;
    norm->inner = channels_last ? 1 : plane;
}

tn_status start_problem(BatchNorm *norm, DimOrder *order, const View *input, bool training,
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

void note_scattering(BatchNorm *norm, Reduction *reduction, const View *input,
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

tn_status take_per_channel(PerChannel *values, const BatchNorm *norm, const tn_tensor *tensor,
                           const char *name) {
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

tn_status take_running(BatchNorm *norm, const tn_tensor *mean, const tn_tensor *var) {
    if (!norm->training && (!mean || !var))
        return FAIL(TN_ERROR_ARGUMENT,
                    "outside training, 'running_mean' and 'running_var' are needed");
    TRY(take_per_channel(&norm->running_mean, norm, mean, "running_mean"));
    return take_per_channel(&norm->running_var, norm, var, "running_var");
}

tn_status give_per_channel(Call *call, PerChannel *values, int result, const BatchNorm *norm,
                           tn_dtype dtype) {
    const Shape shape = {1, {norm->channels}};
    View view;
    TRY(call_result(call, &view, result, (ResultSpec){&shape, dtype, row_major(1), TAKES_STRIDES}));
    *values = per_channel(&view);
    /* With no elements no kernel runs, and these are sums of nothing. */
    return norm->outer * norm->inner > 0 ? TN_OK : launch_fill(call, &view, 0);
}

tn_status give_output(Call *call, BatchNorm *norm, const View *input, DimOrder order) {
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

tn_status run_problem(const Call *call, Family family, const BatchNorm *norm) {
    if (norm->outer * norm->channels * norm->inner == 0) return TN_OK;
    const tn_dtype accumulator =
        accumulator_type(widest_result(norm, family), call->device, call->settings);
    return call_kernel(call, family, accumulator, norm);
}
