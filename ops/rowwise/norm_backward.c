/* The backward ops of layer_norm and rms_norm, and what group_norm's shares with them. */
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/pointwise/launch.h"
#include "ops/rowwise/gradient_plan.h"
#include "ops/rowwise/norm.h"
#include "ops/samples.h"

#include <inttypes.h>
#include <tenon/nn.h>

static const Param backward_params[] = {
    PARAM(NormBackwardArgs, grad_out, TENSOR, REQUIRED),
    PARAM(NormBackwardArgs, input, TENSOR, REQUIRED),
    PARAM(NormBackwardArgs, normalized_shape, INTS, REQUIRED),
    PARAM(NormBackwardArgs, mean, TENSOR, REQUIRED),
    PARAM(NormBackwardArgs, rstd, TENSOR, REQUIRED),
    PARAM(NormBackwardArgs, weight, TENSOR, "none"),
    PARAM(NormBackwardArgs, bias, TENSOR, "none"),
    PARAM(NormBackwardArgs, output_mask, INTS, "[true, true, true]"),
};

static const Param rms_params[] = {
    PARAM(NormBackwardArgs, grad_out, TENSOR, REQUIRED),
    PARAM(NormBackwardArgs, input, TENSOR, REQUIRED),
    PARAM(NormBackwardArgs, normalized_shape, INTS, REQUIRED),
    PARAM(NormBackwardArgs, rstd, TENSOR, REQUIRED),
    PARAM(NormBackwardArgs, weight, TENSOR, "none"),
    PARAM(NormBackwardArgs, output_mask, INTS, "[true, true]"),
};

/* The operands as dense matrices, and the statistics as columns. */
typedef struct Matrices {
    View dy, x, mean, rstd;
} Matrices;

static tn_status as_matrix(Call *call, View *matrix, const tn_tensor *tensor, int64_t rows,
                           int64_t columns) {
    *matrix = tensor->view;
    TRY(ensure_dense(call, matrix, row_major(matrix->shape.rank)));
    return ensure_shape(call, matrix, &(Shape){2, {rows, columns}});
}

/* Also gives the problem their addresses. */
static tn_status take_matrices(Call *call, Matrices *matrices, Rowwise *rows,
                               const NormBackwardArgs *args) {
    const View *rstd = &args->rstd->view;
    TRY(check_alike(&args->grad_out->view, "grad_out", &args->input->view, "input"));
    if (args->mean) TRY(check_alike(&args->mean->view, "mean", rstd, "rstd"));
    TRY(require_floating(rstd->dtype));
    if (view_numel(rstd) != rows->rows)
        return FAIL(TN_ERROR_SHAPE, "'%s' is %s, but the input has %" PRId64 " rows",
                    args->mean ? "mean" : "rstd", view_text(rstd).chars, rows->rows);
    TRY(as_matrix(call, &matrices->dy, args->grad_out, rows->rows, rows->length));
    TRY(as_matrix(call, &matrices->x, args->input, rows->rows, rows->length));
    TRY(as_matrix(call, &matrices->rstd, args->rstd, rows->rows, 1));
    if (args->mean) TRY(as_matrix(call, &matrices->mean, args->mean, rows->rows, 1));
    rows->input = view_data(&matrices->x);
    rows->gradient = view_data(&matrices->dy);
    rows->statistic_dtype = rstd->dtype;
    rows->centre = args->mean ? view_data(&matrices->mean) : NULL;
    rows->rstd = view_data(&matrices->rstd);
    return TN_OK;
}

/* dy * (x - mean) * rstd, in the accumulator's type. */
static tn_status weight_terms(Call *call, View *terms, const Matrices *matrices,
                              tn_dtype accumulator) {
    const tn_context *context = call->context;
    View mean = matrices->mean, rstd = matrices->rstd, dy = matrices->dy;
    tn_tensor **product = call_slot(call);
    TRY(ensure_readable_as(call, &mean, accumulator));
    TRY(ensure_readable_as(call, &rstd, accumulator));
    TRY(ensure_readable_as(call, &dy, accumulator));
    TRY(tn_to(context, product, AS_TENSOR(matrices->x), accumulator));
    TRY(tn_sub(context, product, *product, AS_TENSOR(mean), 1));
    TRY(tn_mul(context, product, *product, AS_TENSOR(rstd)));
    TRY(tn_mul(context, product, *product, AS_TENSOR(dy)));
    *terms = (*product)->view;
    return TN_OK;
}

static tn_status sum_rows(Call *call, View *sums, const View *terms, const Shape *shape,
                          tn_dtype accumulator) {
    tn_tensor **flat = call_slot(call);
    TRY(tn_sum(call->context, flat, AS_TENSOR(*terms), TN_INTS(0), false, accumulator));
    *sums = (*flat)->view;
    return ensure_shape(call, sums, shape);
}

/* The gradients of the weight and the bias, in temporaries. */
typedef struct AffineGradients {
    const Shape *shape;
    bool wanted[2];
    View sums[2];
} AffineGradients;

static tn_status sum_by_ops(Call *call, AffineGradients *found, const Matrices *matrices,
                            tn_dtype accumulator) {
    const tn_dtype wide = accumulator == TN_FLOAT80 ? TN_FLOAT64 : accumulator; /* for tensors */
    View terms;
    if (found->wanted[0]) {
        TRY(weight_terms(call, &terms, matrices, wide));
        TRY(sum_rows(call, &found->sums[0], &terms, found->shape, wide));
    }
    return found->wanted[1] ? sum_rows(call, &found->sums[1], &matrices->dy, found->shape, wide)
                            : TN_OK;
}

static tn_status sum_by_kernel(Call *call, AffineGradients *found, Rowwise rows,
                               tn_dtype accumulator) {
    const bool is_empty = rows.rows == 0 || rows.length == 0;
    char **targets[] = {&rows.grad_weight, &rows.grad_bias};
    for (int i = 0; i < 2; i++) {
        if (!found->wanted[i]) continue;
        TRY(call_temporary(call, &found->sums[i], found->shape, row_major(found->shape->rank),
                           rows.affine_dtype));
        if (is_empty) TRY(launch_fill(call, &found->sums[i], 0));
        *targets[i] = view_data(&found->sums[i]);
    }
    if (is_empty || !(found->wanted[0] || found->wanted[1])) return TN_OK;
    return call_kernel(call, FAMILY_AFFINE_GRADIENTS, accumulator, &rows);
}

static tn_status give_input_gradient(Call *call, const View *result, Rowwise *rows,
                                     tn_dtype accumulator) {
    const DimOrder order = row_major(result->shape.rank);
    const bool direct = view_is_dense_in(result, order);
    View dense = *result;
    if (!direct) TRY(call_temporary(call, &dense, &result->shape, order, result->dtype));
    rows->output = view_data(&dense);
    TRY(call_kernel(call, FAMILY_ROWWISE, accumulator, rows));
    return direct ? TN_OK : call_copy(call, result, &dense);
}

tn_status differentiate_rows(Call *call, Rowwise *rows, const NormBackwardArgs *args,
                             const Shape *affine_shape, tn_memory_format format) {
    const View *input = &args->input->view;
    const int64_t *mask = args->output_mask.values;
    const bool wanted[] = {mask[0], mask[1], args->output_mask.count > 2 && mask[2]};
    Matrices matrices;
    TRY(take_matrices(call, &matrices, rows, args));
    TRY(take_affine(call, rows, &rows->weight, args->weight, "weight", affine_shape));
    if (!args->weight) rows->affine_dtype = rows->dtype;

    View results[3];
    for (int i = 0; i < COUNT_OF(wanted); i++) {
        const Shape *shape = i == 0 ? &input->shape : affine_shape;
        if (wanted[i])
            TRY(call_result(call, &results[i], i,
                            (ResultSpec){shape, i == 0 ? rows->dtype : rows->affine_dtype,
                                         format_order(shape->rank, i == 0 ? format : TN_CONTIGUOUS),
                                         NEEDS_DENSE}));
    }
    const tn_dtype accumulator = accumulator_type(rows->affine_dtype, call->device, call->settings);
    AffineGradients affine = {affine_shape, .wanted = {wanted[1], wanted[2]}};
    const bool at_once = wanted[0] && (wanted[1] || wanted[2]) &&
                         view_is_dense_in(&results[0], row_major(input->shape.rank)) &&
                         gives_all_gradients_at_once(call, rows);
    if (at_once) rows->output = view_data(&results[0]);
    TRY(sums_affine_by_ops(call, rows) ? sum_by_ops(call, &affine, &matrices, accumulator)
                                       : sum_by_kernel(call, &affine, *rows, accumulator));
    if (wanted[0] && !at_once && view_numel(input) > 0)
        TRY(give_input_gradient(call, &results[0], rows, accumulator));
    for (int i = 0; i < 2; i++)
        if (affine.wanted[i]) TRY(launch_convert(call, &results[i + 1], &affine.sums[i]));
    return TN_OK;
}

static tn_status define_backward(Call *call, const void *arguments) {
    const NormBackwardArgs *args = arguments;
    const int gradients = call->op->info.result_count;
    Rowwise rows;
    Shape row_shape;
    if (args->output_mask.count != gradients)
        return FAIL(TN_ERROR_ARGUMENT, "'output_mask' needs %d entries, not %d", gradients,
                    args->output_mask.count);
    TRY(trailing_rows(&rows, &row_shape, &args->input->view, args->normalized_shape));
    rows.function = args->mean ? ROW_LAYER_NORM_BACKWARD : ROW_RMS_NORM_BACKWARD;
    return differentiate_rows(call, &rows, args, &row_shape, TN_CONTIGUOUS);
}

static const tn_workload_info backward_workload = {
    &matrix_shape,
    ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("grad_out", "*", NORMAL),
              SIZED("weight", "z", NORMAL), SIZED("mean", "<1", STATISTICS),
              SIZED("rstd", "<1", STATISTICS), SIZED("normalized_shape", "z", SIZES))};

const Op op_native_layer_norm_backward = {
    .info = {"native_layer_norm_backward", "the gradients of input, weight and bias", 3,
             .aten = "native_layer_norm_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &backward_workload},
    .define = define_backward,
    PARAMS(backward_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_layer_norm,
};

static const tn_workload_info rms_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("grad_out", "*", NORMAL),
                             SIZED("weight", "z", NORMAL), SIZED("rstd", "<1", STATISTICS),
                             SIZED("normalized_shape", "z", SIZES))};

const Op op_fused_rms_norm_backward = {
    .info = {"_fused_rms_norm_backward", "the gradients of input and weight", 2,
             .aten = "_fused_rms_norm_backward", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &rms_workload},
    .define = define_backward,
    PARAMS(rms_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_layer_norm,
};

tn_status tn_native_layer_norm_backward(const tn_context *context, tn_tensor **grad_input,
                                        tn_tensor **grad_weight, tn_tensor **grad_bias,
                                        const tn_tensor *grad_out, const tn_tensor *input,
                                        tn_ints normalized_shape, const tn_tensor *mean,
                                        const tn_tensor *rstd, const tn_tensor *weight) {
    const tn_ints mask = TN_INTS(grad_input != NULL, grad_weight != NULL, grad_bias != NULL);
    const NormBackwardArgs args = {
        grad_out, input, mean, rstd, weight, NULL, normalized_shape, .output_mask = mask};
    return dispatch(&op_native_layer_norm_backward, context,
                    (tn_tensor * *[]){grad_input, grad_weight, grad_bias}, &args);
}

tn_status tn_fused_rms_norm_backward(const tn_context *context, tn_tensor **grad_input,
                                     tn_tensor **grad_weight, const tn_tensor *grad_out,
                                     const tn_tensor *input, tn_ints normalized_shape,
                                     const tn_tensor *rstd, const tn_tensor *weight) {
    const tn_ints mask = TN_INTS(grad_input != NULL, grad_weight != NULL);
    const NormBackwardArgs args = {
        grad_out, input, NULL, rstd, weight, NULL, normalized_shape, .output_mask = mask};
    return dispatch(&op_fused_rms_norm_backward, context,
                    (tn_tensor * *[]){grad_input, grad_weight}, &args);
}
