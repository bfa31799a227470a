/* layer_norm and rms_norm, with and without their statistics. */
#include "ops/rowwise/norm.h"

#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <math.h>
#include <tenon/nn.h>

static const Param layer_params[] = {
    PARAM(NormArgs, input, TENSOR, REQUIRED), PARAM(NormArgs, normalized_shape, INTS, REQUIRED),
    PARAM(NormArgs, weight, TENSOR, "none"),  PARAM(NormArgs, bias, TENSOR, "none"),
    PARAM(NormArgs, eps, FLOAT, "1e-5"),
};

static const Param rms_params[] = {
    PARAM(NormArgs, input, TENSOR, REQUIRED),
    PARAM(NormArgs, normalized_shape, INTS, REQUIRED),
    PARAM(NormArgs, weight, TENSOR, "none"),
    PARAM(NormArgs, eps, FLOAT, "none"),
};

tn_status trailing_rows(Rowwise *rows, Shape *row_shape, const View *input, tn_ints normalized) {
    TRY(require_floating(input->dtype));
    TRY(shape_from_ints(row_shape, normalized));
    const int leading = input->shape.rank - row_shape->rank;
    bool fits = row_shape->rank > 0 && leading >= 0;
    for (int d = 0; fits && d < row_shape->rank; d++)
        fits = row_shape->sizes[d] == input->shape.sizes[leading + d];
    if (!fits)
        return FAIL(TN_ERROR_SHAPE, "normalized_shape %s is not how %s ends",
                    ints_text(normalized).chars, view_text(input).chars);
    *rows = (Rowwise){ROW_LAYER_NORM,
                      shape_span(&input->shape, 0, leading),
                      shape_numel(row_shape),
                      input->dtype,
                      .groups = 1,
                      .plane = 1};
    return TN_OK;
}

tn_status take_affine(Call *call, Rowwise *rows, const char **data, const tn_tensor *tensor,
                      const char *name, const Shape *shape) {
    if (!tensor) return TN_OK;
    const View *view = &tensor->view;
    if (!same_shape(&view->shape, shape))
        return FAIL(TN_ERROR_SHAPE, "'%s' is %s, not of shape %s", name, view_text(view).chars,
                    ints_text(shape_ints(shape)).chars);
    if (view->dtype != rows->dtype && view->dtype != value_type(rows->dtype))
        return FAIL(TN_ERROR_DTYPE, "'%s' is %s, which does not go with a %s input", name,
                    tn_dtype_name(view->dtype), tn_dtype_name(rows->dtype));
    if (rows->affine_dtype && rows->affine_dtype != view->dtype)
        return FAIL(TN_ERROR_DTYPE, "'weight' and 'bias' differ in dtype");
    rows->affine_dtype = view->dtype;
    return dense_data(call, data, *view, row_major(shape->rank));
}

tn_status normalise_rows(Call *call, Rowwise *rows, const NormArgs *args, const Shape *affine_shape,
                         tn_memory_format format) {
    const View *input = &args->input->view;
    const DimOrder dense = row_major(input->shape.rank);
    View result, output;
    TRY(take_affine(call, rows, &rows->weight, args->weight, "weight", affine_shape));
    TRY(take_affine(call, rows, &rows->bias, args->bias, "bias", affine_shape));
    TRY(call_result(call, &result, 0,
                    (ResultSpec){&input->shape, input->dtype,
                                 format_order(input->shape.rank, format), TAKES_ANY}));
    if (view_numel(input) == 0) return TN_OK;

    TRY(dense_data(call, &rows->input, *input, dense));
    const bool direct = view_is_dense_in(&result, dense);
    if (!direct) TRY(call_temporary(call, &output, &input->shape, dense, input->dtype));
    rows->output = view_data(direct ? &result : &output);
    const tn_dtype widest_result = rows->rstd ? rows->statistic_dtype : rows->dtype;
    TRY(call_kernel(call, FAMILY_ROWWISE,
                    accumulator_type(widest_result, call->device, call->settings), rows));
    return direct ? TN_OK : call_copy(call, &result, &output);
}

static tn_status give_statistic(Call *call, Rowwise *rows, char **data, int result,
                                const NormArgs *args, double if_empty) {
    Shape shape = args->input->view.shape;
    for (int back = 1; back <= args->normalized_shape.count; back++)
        shape.sizes[shape.rank - back] = 1;
    View view;
    rows->statistic_dtype = value_type(rows->dtype);
    TRY(call_result(
        call, &view, result,
        (ResultSpec){&shape, rows->statistic_dtype, row_major(shape.rank), NEEDS_DENSE}));
    *data = view_data(&view);
    return rows->length > 0 ? TN_OK : launch_fill(call, &view, if_empty);
}

static tn_status run_trailing(Call *call, const NormArgs *args, RowFunction function,
                              double default_eps) {
    Rowwise rows;
    Shape row_shape;
    TRY(trailing_rows(&rows, &row_shape, &args->input->view, args->normalized_shape));
    rows.function = function;
    rows.eps = isnan(args->eps) ? default_eps : args->eps;
    const int last_result = call->op->info.result_count - 1;
    if (last_result > 1) TRY(give_statistic(call, &rows, &rows.centre, 1, args, 0));
    if (last_result > 0)
        TRY(give_statistic(call, &rows, &rows.rstd, last_result, args, (double)NAN));
    return normalise_rows(call, &rows, args, &row_shape, TN_CONTIGUOUS);
}

static tn_status define_layer_norm(Call *call, const void *arguments) {
    return run_trailing(call, arguments, ROW_LAYER_NORM, DEFAULT_EPS);
}

static tn_status define_rms_norm(Call *call, const void *arguments) {
    const NormArgs *args = arguments;
    const tn_dtype dtype = call->given_dtype ? call->given_dtype : args->input->view.dtype;
    return run_trailing(call, args, ROW_RMS_NORM, tn_dtype_describe(value_type(dtype))->epsilon);
}

static const tn_workload_info layer_norm_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("weight", "z", NORMAL),
                             SIZED("bias", "z", NORMAL), SIZED("normalized_shape", "z", SIZES))};

const Op op_layer_norm = {
    .info = {"layer_norm", "normalises the trailing dims", 1, .aten = "layer_norm",
             AUTOCAST(NEVER, TO_FLOAT32), .rounding = TN_ROUNDS, .workload = &layer_norm_workload},
    .define = define_layer_norm,
    PARAMS(layer_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_layer_norm,
};

const Op op_native_layer_norm = {
    .info = {"native_layer_norm", "layer_norm, with its mean and inverse deviation", 3,
             .aten = "native_layer_norm", AUTOCAST(NEVER, TO_FLOAT32), .rounding = TN_ROUNDS,
             .workload = &layer_norm_workload},
    .define = define_layer_norm,
    PARAMS(layer_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_layer_norm,
};

static const tn_workload_info rms_norm_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("weight", "z", NORMAL),
                             SIZED("normalized_shape", "z", SIZES), FIXED("eps", "1e-6"))};

const Op op_rms_norm = {
    .info = {"rms_norm", "divides by the trailing dims' root mean square", 1, .aten = "rms_norm",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .workload = &rms_norm_workload},
    .define = define_rms_norm,
    PARAMS(rms_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_layer_norm,
};

const Op op_fused_rms_norm = {
    .info = {"_fused_rms_norm", "rms_norm, with the inverse of the root mean square", 2,
             .aten = "_fused_rms_norm", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &rms_norm_workload},
    .define = define_rms_norm,
    PARAMS(rms_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_layer_norm,
};

tn_status tn_layer_norm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                        tn_ints normalized_shape, const tn_tensor *weight, const tn_tensor *bias,
                        double eps) {
    return dispatch(&op_layer_norm, context, &out,
                    &(NormArgs){input, weight, bias, eps, .normalized_shape = normalized_shape});
}

tn_status tn_native_layer_norm(const tn_context *context, tn_tensor **out, tn_tensor **mean,
                               tn_tensor **rstd, const tn_tensor *input, tn_ints normalized_shape,
                               const tn_tensor *weight, const tn_tensor *bias, double eps) {
    const NormArgs args = {input, weight, bias, eps, .normalized_shape = normalized_shape};
    return dispatch(&op_native_layer_norm, context, (tn_tensor * *[]){out, mean, rstd}, &args);
}

tn_status tn_rms_norm(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                      tn_ints normalized_shape, const tn_tensor *weight, double eps) {
    return dispatch(&op_rms_norm, context, &out,
                    &(NormArgs){input, weight, NULL, eps, .normalized_shape = normalized_shape});
}

tn_status tn_fused_rms_norm(const tn_context *context, tn_tensor **out, tn_tensor **rstd,
                            const tn_tensor *input, tn_ints normalized_shape,
                            const tn_tensor *weight, double eps) {
    return dispatch(&op_fused_rms_norm, context, (tn_tensor * *[]){out, rstd},
                    &(NormArgs){input, weight, NULL, eps, .normalized_shape = normalized_shape});
}
