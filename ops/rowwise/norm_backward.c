/* native_layer_norm_backward. */
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/pointwise/launch.h"
#include "ops/rowwise/norm.h"
#include "ops/samples.h"

#include <inttypes.h>
#include <tenon/nn.h>

typedef struct BackwardArgs {
    const tn_tensor *grad_out, *input, *mean, *rstd, *weight, *bias;
    tn_ints normalized_shape, output_mask;
} BackwardArgs;

static const Param backward_params[] = {
    PARAM(BackwardArgs, grad_out, TENSOR, REQUIRED),
    PARAM(BackwardArgs, input, TENSOR, REQUIRED),
    PARAM(BackwardArgs, normalized_shape, INTS, REQUIRED),
    PARAM(BackwardArgs, mean, TENSOR, REQUIRED),
    PARAM(BackwardArgs, rstd, TENSOR, REQUIRED),
    PARAM(BackwardArgs, weight, TENSOR, "none"),
    PARAM(BackwardArgs, bias, TENSOR, "none"),
    PARAM(BackwardArgs, output_mask, INTS, "[true, true, true]"),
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

static tn_status take_matrices(Call *call, Matrices *matrices, const BackwardArgs *args,
                               const Rowwise *rows) {
    TRY(check_alike(&args->grad_out->view, "grad_out", &args->input->view, "input"));
    TRY(check_alike(&args->mean->view, "mean", &args->rstd->view, "rstd"));
    TRY(require_floating(args->mean->view.dtype));
    if (view_numel(&args->mean->view) != rows->rows)
        return FAIL(TN_ERROR_SHAPE, "'mean' is %s, but the input has %" PRId64 " rows",
                    view_text(&args->mean->view).chars, rows->rows);
    TRY(as_matrix(call, &matrices->dy, args->grad_out, rows->rows, rows->length));
    TRY(as_matrix(call, &matrices->x, args->input, rows->rows, rows->length));
    TRY(as_matrix(call, &matrices->mean, args->mean, rows->rows, 1));
    return as_matrix(call, &matrices->rstd, args->rstd, rows->rows, 1);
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

static tn_status define_backward(Call *call, const void *arguments) {
    const BackwardArgs *args = arguments;
    const View *input = &args->input->view;
    Rowwise rows;
    Shape row_shape;
    Matrices matrices;
    TRY(check_output_mask(args->output_mask));
    TRY(trailing_rows(&rows, &row_shape, input, args->normalized_shape));
    TRY(take_matrices(call, &matrices, args, &rows));
    TRY(take_affine(call, &rows, &rows.weight, args->weight, "weight", &row_shape));

    const int64_t *wanted = args->output_mask.values;
    const tn_dtype parameter_dtype = args->weight ? rows.affine_dtype : rows.dtype;
    const tn_dtype accumulator = accumulator_type(parameter_dtype, call->device, call->settings);
    const tn_dtype wide = accumulator == TN_FLOAT80 ? TN_FLOAT64 : accumulator; /* for tensors */
    View results[3], sums[3], terms;
    for (int i = 0; i < 3; i++) {
        const Shape *shape = i == 0 ? &input->shape : &row_shape;
        if (wanted[i])
            TRY(call_result(call, &results[i], i,
                            (ResultSpec){shape, i == 0 ? rows.dtype : parameter_dtype,
                                         row_major(shape->rank), NEEDS_DENSE}));
    }
    if (wanted[1]) {
        TRY(weight_terms(call, &terms, &matrices, wide));
        TRY(sum_rows(call, &sums[1], &terms, &row_shape, wide));
    }
    if (wanted[2]) TRY(sum_rows(call, &sums[2], &matrices.dy, &row_shape, wide));
    if (wanted[0] && view_numel(input) > 0) {
        rows.function = ROW_LAYER_NORM_BACKWARD;
        rows.input = view_data(&matrices.x);
        rows.gradient = view_data(&matrices.dy);
        rows.output = view_data(&results[0]);
        rows.statistic_dtype = matrices.mean.dtype;
        rows.centre = view_data(&matrices.mean);
        rows.rstd = view_data(&matrices.rstd);
        TRY(call_kernel(call, FAMILY_ROWWISE, accumulator, &rows));
    }
    for (int i = 1; i < 3; i++)
        if (wanted[i]) TRY(launch_convert(call, &results[i], &sums[i]));
    return TN_OK;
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

tn_status tn_native_layer_norm_backward(const tn_context *context, tn_tensor **grad_input,
                                        tn_tensor **grad_weight, tn_tensor **grad_bias,
                                        const tn_tensor *grad_out, const tn_tensor *input,
                                        tn_ints normalized_shape, const tn_tensor *mean,
                                        const tn_tensor *rstd, const tn_tensor *weight) {
    const tn_ints mask = TN_INTS(grad_input != NULL, grad_weight != NULL, grad_bias != NULL);
    const BackwardArgs args = {grad_out, input, mean, rstd, weight, NULL, normalized_shape, mask};
    return dispatch(&op_native_layer_norm_backward, context,
                    (tn_tensor * *[]){grad_input, grad_weight, grad_bias}, &args);
}
