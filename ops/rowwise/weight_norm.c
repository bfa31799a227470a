/* _weight_norm_interface and its backward op. Each slice of `v` is a row. */
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/pointwise/launch.h"
#include "ops/rowwise/problem.h"
#include "ops/samples.h"

#include <inttypes.h>
#include <tenon/nn.h>

typedef struct WeightNormArgs {
    const tn_tensor *grad_w;
    union {
        const tn_tensor *v, *saved_v;
    };
    union {
        const tn_tensor *g, *saved_g;
    };
    const tn_tensor *saved_norms;
    int64_t dim;
} WeightNormArgs;

static const Param forward_params[] = {
    PARAM(WeightNormArgs, v, TENSOR, REQUIRED),
    PARAM(WeightNormArgs, g, TENSOR, REQUIRED),
    PARAM(WeightNormArgs, dim, INT, "0"),
};

static const Param backward_params[] = {
    PARAM(WeightNormArgs, grad_w, TENSOR, REQUIRED),
    PARAM(WeightNormArgs, saved_v, TENSOR, REQUIRED),
    PARAM(WeightNormArgs, saved_g, TENSOR, REQUIRED),
    PARAM(WeightNormArgs, saved_norms, TENSOR, REQUIRED),
    PARAM(WeightNormArgs, dim, INT, REQUIRED),
};

/* The order that makes each slice a dense row. */
static DimOrder slice_order(const WeightNormArgs *args) {
    const int rank = args->v->view.shape.rank;
    DimOrder order = row_major(rank);
    for (int i = 0; args->dim != 0 && i < rank; i++)
        order.dims[i] = (uint8_t)(i == rank - 1 ? rank - 1 : rank - 2 - i);
    return order;
}

static tn_status describe_slices(Call *call, Rowwise *rows, RowFunction function,
                                 const WeightNormArgs *args) {
    const View *v = &args->v->view, *g = &args->g->view;
    TRY(require_floating(v->dtype));
    if (v->shape.rank == 0 || (args->dim != 0 && args->dim != v->shape.rank - 1))
        return FAIL(TN_ERROR_ARGUMENT, "dim %" PRId64 " is neither the first nor the last of %s",
                    args->dim, view_text(v).chars);
    const int64_t count = v->shape.sizes[args->dim], length = count ? view_numel(v) / count : 0;
    if (g->dtype != v->dtype || view_numel(g) != count)
        return FAIL(g->dtype != v->dtype ? TN_ERROR_DTYPE : TN_ERROR_SHAPE,
                    "g is %s, not a number for each slice of %s along dim %" PRId64,
                    view_text(g).chars, view_text(v).chars, args->dim);
    *rows = (Rowwise){function,
                      count,
                      length,
                      v->dtype,
                      .affine_dtype = v->dtype,
                      .groups = count,
                      .plane = length,
                      .statistic_dtype = value_type(v->dtype),
                      .has_later_dims = args->dim != 0};
    TRY(dense_data(call, &rows->weight, *g, row_major(g->shape.rank)));
    return dense_data(call, &rows->input, *v, slice_order(args));
}

/* Gives a result like `v`, and one with a number for each slice, whose address goes to `numbers`.
 */
static tn_status run_slices(Call *call, Rowwise *rows, char **numbers, tn_dtype number_dtype) {
    const WeightNormArgs *args = call->arguments;
    const Shape *shape = &args->v->view.shape, *gains = &args->g->view.shape;
    View result, per_slice;
    TRY(call_result(call, &result, 0,
                    (ResultSpec){shape, rows->dtype, row_major(shape->rank), NEEDS_DENSE}));
    TRY(call_result(call, &per_slice, 1,
                    (ResultSpec){gains, number_dtype, row_major(gains->rank), NEEDS_DENSE}));
    if (view_numel(&result) == 0) return launch_fill(call, &per_slice, 0);

    const bool direct = view_is_dense_in(&result, slice_order(args));
    View output = result;
    if (!direct) TRY(call_temporary(call, &output, shape, slice_order(args), rows->dtype));
    rows->output = view_data(&output);
    *numbers = view_data(&per_slice);
    TRY(call_kernel(call, FAMILY_ROWWISE,
                    accumulator_type(number_dtype, call->device, call->settings), rows));
    return direct ? TN_OK : call_copy(call, &result, &output);
}

static tn_status define_forward(Call *call, const void *arguments) {
    Rowwise rows;
    TRY(describe_slices(call, &rows, ROW_WEIGHT_NORM, arguments));
    return run_slices(call, &rows, &rows.norm, rows.statistic_dtype);
}

static tn_status define_backward(Call *call, const void *arguments) {
    const WeightNormArgs *args = arguments;
    View norms = args->saved_norms->view;
    Rowwise rows;
    TRY(describe_slices(call, &rows, ROW_WEIGHT_NORM_BACKWARD, args));
    TRY(check_alike(&args->grad_w->view, "grad_w", &args->v->view, "saved_v"));
    TRY(require_floating(norms.dtype));
    if (view_numel(&norms) != rows.rows)
        return FAIL(TN_ERROR_SHAPE, "'saved_norms' is %s, but 'saved_g' is %s",
                    view_text(&norms).chars, view_text(&args->g->view).chars);
    TRY(dense_data(call, &rows.gradient, args->grad_w->view, slice_order(args)));
    TRY(ensure_dense(call, &norms, row_major(norms.shape.rank)));
    rows.statistic_dtype = norms.dtype;
    rows.norm = view_data(&norms);
    return run_slices(call, &rows, &rows.grad_weight, rows.dtype);
}

static const tn_workload_shape_info weight_shape = {
    "MxK", 2, {(const int64_t[]){4096, 4096}, 2}, {(const int64_t[]){16384, 8192}, 2}};

static const tn_workload_info forward_workload = {
    &weight_shape, ARGUMENTS(SIZED("v", "*", NORMAL), SIZED("g", "a1", NORMAL))};

static const tn_workload_info backward_workload = {
    &weight_shape, ARGUMENTS(SIZED("saved_v", "*", NORMAL), SIZED("grad_w", "*", NORMAL),
                             SIZED("saved_g", "a1", NORMAL), SIZED("saved_norms", "a1", STATISTICS),
                             FIXED("dim", "0"))};

static void draw_weight_norm(const Sampler *s) {
    const Shape shape = sample_shape(s, 1, 3, 600 * s->scale);
    const int dim = sample_one_in(s, 2) ? 0 : shape.rank - 1;
    Shape gains = {shape.rank, {1, 1, 1}};
    gains.sizes[dim] = shape.sizes[dim];
    put_text(s, "dim", "%d", dim);
    const bool is_backward = has_param(s, "grad_w");
    /* A GPU's float64 norms have only float32's digits, and so would its imitation's. */
    const tn_dtype dtype = s->dtype == TN_FLOAT64 && !is_backward ? TN_FLOAT32 : s->dtype;
    put_typed(s, is_backward ? "saved_v" : "v", shape, dtype);
    put_typed(s, is_backward ? "saved_g" : "g", gains, dtype);
    if (!is_backward) return;
    put_floats(s, "grad_w", shape);
    put_positive(s, "saved_norms", gains);
}

const Op op_weight_norm_interface = {
    .info = {"_weight_norm_interface", "g * v / the norm of each slice of v, and those norms", 2,
             .aten = "_weight_norm_interface", AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS,
             .workload = &forward_workload},
    .define = define_forward,
    PARAMS(forward_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_weight_norm,
};

const Op op_weight_norm_backward = {
    .info = {"_weight_norm_interface_backward", "the gradients of v and g", 2,
             .aten = "_weight_norm_interface_backward", AUTOCAST(NEVER, NEVER),
             .rounding = TN_ROUNDS, .workload = &backward_workload},
    .define = define_backward,
    PARAMS(backward_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_weight_norm,
};

tn_status tn_weight_norm_interface(const tn_context *context, tn_tensor **out, tn_tensor **norms,
                                   const tn_tensor *v, const tn_tensor *g, int64_t dim) {
    return dispatch(&op_weight_norm_interface, context, (tn_tensor * *[]){out, norms},
                    &(WeightNormArgs){.v = v, .g = g, .dim = dim});
}

tn_status tn_weight_norm_interface_backward(const tn_context *context, tn_tensor **grad_v,
                                            tn_tensor **grad_g, const tn_tensor *grad_w,
                                            const tn_tensor *saved_v, const tn_tensor *saved_g,
                                            const tn_tensor *saved_norms, int64_t dim) {
    return dispatch(&op_weight_norm_backward, context, (tn_tensor * *[]){grad_v, grad_g},
                    &(WeightNormArgs){grad_w, {saved_v}, {saved_g}, saved_norms, dim});
}
