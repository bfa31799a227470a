/* softmax, log_softmax, their backward ops, and logsumexp. */
#include "ops/rowwise/softmax.h"

#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/pointwise/launch.h"
#include "ops/rowwise/problem.h"
#include "ops/samples.h"

#include <math.h>
#include <tenon/nn.h>

/* Kernels take dense rows, so the dims that make up a row go innermost. Returns the row's length.
 */
static int64_t rows_innermost(DimOrder *order, const Shape *shape, const bool *in_row) {
    int64_t length = 1;
    int count = 0;
    for (int dim = shape->rank - 1; dim >= 0; dim--) {
        if (!in_row[dim]) continue;
        order->dims[count++] = (uint8_t)dim;
        length *= shape->sizes[dim];
    }
    for (int dim = shape->rank - 1; dim >= 0; dim--)
        if (!in_row[dim]) order->dims[count++] = (uint8_t)dim;
    return length;
}

static tn_status launch_rows(const Call *call, const Rowwise *rows) {
    return call_kernel(call, FAMILY_ROWWISE,
                       accumulator_type(rows->dtype, call->device, call->settings), rows);
}

/* `gradient` is NULL going forward. */
static tn_status map_along(Call *call, RowFunction function, View input, const View *gradient,
                           int64_t dim, tn_dtype result_dtype) {
    const Shape shape = input.shape;
    const tn_dtype given_dtype = input.dtype;
    int along;
    if (!gradient) TRY(ensure_dtype(call, &input, result_dtype));
    bool in_row[MAX_DIMS];
    View result, output;
    DimOrder order;
    TRY(require_floating(input.dtype));
    TRY(select_dims(in_row, TN_INTS(dim), &shape));
    TRY(wrap_dim(&along, dim, &shape));
    TRY(call_result(call, &result, 0,
                    (ResultSpec){&shape, result_dtype, row_major(shape.rank), TAKES_ANY}));
    if (view_numel(&result) == 0) return TN_OK;

    Rowwise rows = {.function = function,
                    .length = rows_innermost(&order, &shape, in_row),
                    .dtype = input.dtype,
                    .has_later_dims = along + 1 < shape.rank,
                    .inner = shape_span(&shape, along + 1, shape.rank),
                    .given_dtype = given_dtype};
    rows.rows = shape_numel(&shape) / rows.length;
    TRY(dense_data(call, &rows.input, input, order));
    if (gradient) TRY(dense_data(call, &rows.gradient, *gradient, order));
    const bool direct = result.dtype == rows.dtype && view_is_dense_in(&result, order);
    if (!direct) TRY(call_temporary(call, &output, &shape, order, rows.dtype));
    rows.output = view_data(direct ? &result : &output);
    TRY(launch_rows(call, &rows));
    return direct ? TN_OK : launch_convert(call, &result, &output);
}

tn_status launch_masked_softmax(const Call *call, const View *scores) {
    if (view_numel(scores) == 0) return TN_OK;
    const int64_t length = size_from_end(scores, 1);
    return launch_rows(call, &(Rowwise){ROW_SOFTMAX, view_numel(scores) / length, length,
                                        scores->dtype, view_data(scores),
                                        .output = view_data(scores), .masked_rows_are_zero = true});
}

typedef struct SoftmaxArgs {
    const tn_tensor *input;
    int64_t dim;
    tn_dtype dtype;
} SoftmaxArgs;

static const Param softmax_params[] = {
    PARAM(SoftmaxArgs, input, TENSOR, REQUIRED),
    PARAM(SoftmaxArgs, dim, INT, REQUIRED),
    PARAM(SoftmaxArgs, dtype, DTYPE, "none"),
};

static tn_status run_forward(Call *call, const SoftmaxArgs *args, RowFunction function) {
    const View input = args->input->view;
    return map_along(call, function, input, NULL, args->dim,
                     args->dtype ? args->dtype : input.dtype);
}

static tn_status define_softmax(Call *call, const void *arguments) {
    return run_forward(call, arguments, ROW_SOFTMAX);
}

static tn_status define_log_softmax(Call *call, const void *arguments) {
    return run_forward(call, arguments, ROW_LOG_SOFTMAX);
}

const Op op_softmax = {
    .info = {"softmax", "exp(input), scaled to sum to 1 along dim", 1,
             .aten = "softmax|_softmax|_safe_softmax", AUTOCAST(NEVER, TO_FLOAT32),
             .rounding = TN_ROUNDS, .noise = TN_NOISE_SOFTMAX, .workload = &last_dim_workload},
    .define = define_softmax,
    PARAMS(softmax_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_along_a_dim,
};

const Op op_log_softmax = {
    .info = {"log_softmax", "the logarithm of softmax", 1, .aten = "log_softmax|_log_softmax",
             AUTOCAST(NEVER, TO_FLOAT32), .rounding = TN_ROUNDS, .noise = TN_NOISE_LOG_OF_SUM,
             .workload = &last_dim_workload},
    .define = define_log_softmax,
    PARAMS(softmax_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_along_a_dim,
};

tn_status tn_softmax(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                     int64_t dim, tn_dtype dtype) {
    return dispatch(&op_softmax, context, &out, &(SoftmaxArgs){input, dim, dtype});
}

tn_status tn_log_softmax(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                         int64_t dim, tn_dtype dtype) {
    return dispatch(&op_log_softmax, context, &out, &(SoftmaxArgs){input, dim, dtype});
}

typedef struct BackwardArgs {
    const tn_tensor *grad_output, *output;
    int64_t dim;
    tn_dtype input_dtype;
} BackwardArgs;

static const Param backward_params[] = {
    PARAM(BackwardArgs, grad_output, TENSOR, REQUIRED),
    PARAM(BackwardArgs, output, TENSOR, REQUIRED),
    PARAM(BackwardArgs, dim, INT, REQUIRED),
    PARAM(BackwardArgs, input_dtype, DTYPE, "none"),
};

static tn_status run_backward(Call *call, const BackwardArgs *args, RowFunction function) {
    const View *output = &args->output->view;
    const tn_dtype dtype = args->input_dtype ? args->input_dtype : output->dtype;
    TRY(require_floating(dtype));
    TRY(check_alike(&args->grad_output->view, "grad_output", output, "output"));
    return map_along(call, function, *output, &args->grad_output->view, args->dim, dtype);
}

static tn_status define_softmax_backward(Call *call, const void *arguments) {
    return run_backward(call, arguments, ROW_SOFTMAX_BACKWARD);
}

static tn_status define_log_softmax_backward(Call *call, const void *arguments) {
    return run_backward(call, arguments, ROW_LOG_SOFTMAX_BACKWARD);
}

static const tn_workload_info backward_workload = {
    &matrix_shape,
    ARGUMENTS(SIZED("grad_output", "*", NORMAL), SIZED("output", "*", NORMAL), FIXED("dim", "-1"))};

static void draw_backward(const Sampler *s) {
    const Shape shape = sample_shape(s, 0, 4, 1500 * s->scale);
    put_floats(s, "grad_output", shape);
    put_between(s, "output", shape, s->dtype, -1, 0.5);
    put_dim(s, shape);
}

const Op op_softmax_backward_data = {
    .info = {"_softmax_backward_data", "the gradient of softmax's input", 1,
             .aten = "_softmax_backward_data", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &backward_workload},
    .define = define_softmax_backward,
    PARAMS(backward_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_backward,
};

const Op op_log_softmax_backward_data = {
    .info = {"_log_softmax_backward_data", "the gradient of log_softmax's input", 1,
             .aten = "_log_softmax_backward_data", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &backward_workload},
    .define = define_log_softmax_backward,
    PARAMS(backward_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_backward,
};

tn_status tn_softmax_backward_data(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *grad_output, const tn_tensor *output,
                                   int64_t dim, tn_dtype input_dtype) {
    return dispatch(&op_softmax_backward_data, context, &out,
                    &(BackwardArgs){grad_output, output, dim, input_dtype});
}

tn_status tn_log_softmax_backward_data(const tn_context *context, tn_tensor **out,
                                       const tn_tensor *grad_output, const tn_tensor *output,
                                       int64_t dim, tn_dtype input_dtype) {
    return dispatch(&op_log_softmax_backward_data, context, &out,
                    &(BackwardArgs){grad_output, output, dim, input_dtype});
}

typedef struct LogsumexpArgs {
    const tn_tensor *input;
    tn_ints dim;
    bool keepdim;
} LogsumexpArgs;

static const Param logsumexp_params[] = {
    PARAM(LogsumexpArgs, input, TENSOR, REQUIRED),
    PARAM(LogsumexpArgs, dim, INTS, "none"),
    PARAM(LogsumexpArgs, keepdim, BOOL, "false"),
};

static tn_status define_logsumexp(Call *call, const void *arguments) {
    const LogsumexpArgs *args = arguments;
    View input = args->input->view, output;
    bool in_row[MAX_DIMS];
    TRY(select_dims(in_row, args->dim, &input.shape));
    if (!is_floating(input.dtype)) TRY(ensure_dtype(call, &input, TN_FLOAT32));
    const Shape shape = shape_reduced(&input.shape, in_row, args->keepdim);
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&shape, input.dtype, row_major(shape.rank), NEEDS_DENSE}));
    if (view_numel(&input) == 0) return launch_fill(call, &output, -(double)INFINITY);

    DimOrder order;
    Rowwise rows = {ROW_LOGSUMEXP,
                    view_numel(&output),
                    rows_innermost(&order, &input.shape, in_row),
                    input.dtype,
                    .statistic_dtype = input.dtype,
                    .centre = view_data(&output)};
    TRY(dense_data(call, &rows.input, input, order));
    return launch_rows(call, &rows);
}

const Op op_logsumexp = {
    .info = {"logsumexp", "log(sum(exp(input))), without overflow", 1, .aten = "logsumexp",
             AUTOCAST(NEVER, TO_FLOAT32), .rounding = TN_ROUNDS, .noise = TN_NOISE_LOG_OF_SUM,
             .workload = &last_dim_workload},
    .define = define_logsumexp,
    PARAMS(logsumexp_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_reduction,
};

tn_status tn_logsumexp(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                       tn_ints dim, bool keepdim) {
    return dispatch(&op_logsumexp, context, &out, &(LogsumexpArgs){input, dim, keepdim});
}
