#include "ops/pointwise/elementwise.h"

#include "dispatch/iterator.h"
#include "dispatch/planning.h"
#include "dispatch/promotion.h"

#define VALUE_FLOAT64
#include "ops/value.h"

const Param binary_params[2] = {
    PARAM(BinaryArgs, input, OPERAND, REQUIRED),
    PARAM(BinaryArgs, other, OPERAND, REQUIRED),
};

Scalar read_scalar(const View *view) {
    Scalar scalar = scalar_of_double(load_value(view_data(view), view->dtype));
    if (view->dtype == TN_INT64) scalar.integer = *(const int64_t *)view_data(view);
    return scalar;
}

static int list_views(const View **views, const Elementwise *work) {
    int count = 0;
    for (; count < MAX_INPUTS && work->inputs[count]; count++)
        views[count] = &work->inputs[count]->view;
    return count;
}

/* A condition is bool, which leaves any promotion as it is. */
tn_status promote_inputs(Elementwise *work) {
    const View *views[MAX_INPUTS];
    return work->dtype ? TN_OK : result_type(&work->dtype, views, list_views(views, work));
}

double rounded_to(tn_dtype dtype, double value) {
    return round_as(dtype, value);
}

/* Whether the inputs are row-major, of one shape and of the work's dtype, and so need no
 * broadcasting, ordering or converting. */
static bool are_plain(const View *const *inputs, int count, tn_dtype dtype) {
    const Shape *shape = &inputs[0]->shape;
    for (int i = 0; i < count; i++) {
        const View *input = inputs[i];
        if (input->dtype != dtype || input->shape.rank != shape->rank) return false;
        for (int64_t dim = shape->rank - 1, stride = 1; dim >= 0; stride *= shape->sizes[dim--])
            if (input->shape.sizes[dim] != shape->sizes[dim] || shape->sizes[dim] == 0 ||
                input->strides[dim] != stride)
                return false;
    }
    return shape->rank > 0;
}

/* The commonest call, into a new result. Its loop is one stretch, which spares small ones the
 * iterator. */
static tn_status run_plain(Call *call, const Elementwise *work, const View *const *inputs,
                           int count) {
    const Shape *shape = &inputs[0]->shape;
    View output;
    TRY(call_result(call, &output, 0,
                    (ResultSpec){shape, work->compares ? TN_BOOL : work->dtype,
                                 row_major(shape->rank), NEEDS_DENSE}));
    Pointwise problem; /* not cleared whole: nothing reads the loop's other dims */
    memset(problem.constants, 0, sizeof problem.constants);
    problem.function = work->function;
    problem.alpha = scalar_of_double(work->alpha);
    Loop *loop = &problem.loop;
    loop->rank = 1;
    loop->operand_count = 1 + count;
    loop->count = loop->sizes[0] = shape_numel(shape);
    for (int i = 0; i <= count; i++) {
        const View *view = i == 0 ? &output : inputs[i - 1];
        loop->operands[i].data = view_data(view);
        loop->operands[i].dtype = view->dtype;
        loop->operands[i].strides[0] = dtype_size(view->dtype);
    }
    return call_kernel(call, FAMILY_POINTWISE, value_type(work->dtype), &problem);
}

/* Kernels convert straight to float32, which would skip the promotion's rounding. A 0-dim tensor on
 * the CPU does skip it, as a number does, and so a portable one must on every device. */
static bool needs_rounding(const Call *call, const Elementwise *work, const View *input) {
    const bool is_like_a_number = input->shape.rank == 0 && is_portable(call) && !work->compares;
    return is_16_bit_float(work->dtype) && input->dtype != work->dtype && input->dtype != TN_BOOL &&
           !is_like_a_number;
}

tn_status run_elementwise(Call *call, Elementwise work) {
    const View *inputs[MAX_INPUTS] = {&work.inputs[0]->view};
    const int count = list_views(inputs, &work);
    Shape shape;
    View output, converted[MAX_INPUTS];
    TRY(promote_inputs(&work));
    if (!(call->slots[0] && *call->slots[0]) && are_plain(inputs, count, work.dtype))
        return run_plain(call, &work, inputs, count);
    TRY(broadcast_shapes(&shape, inputs, count));
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&shape, work.compares ? TN_BOOL : work.dtype,
                                 stride_order(&shape, inputs, count), TAKES_ANY}));

    Pointwise problem = {.function = work.function, .alpha = scalar_of_double(work.alpha)};
    for (int i = 0; i < count; i++) {
        if (is_host_scalar(inputs[i])) {
            Scalar *constant = &problem.constants[i];
            *constant = read_scalar(inputs[i]);
            /* A half that was set from 0.1 should equal 0.1. */
            if (work.compares) constant->real = rounded_to(work.dtype, constant->real);
            inputs[i] = NULL;
        } else if (needs_rounding(call, &work, inputs[i])) {
            converted[i] = *inputs[i];
            TRY(ensure_dtype(call, &converted[i], work.dtype));
            inputs[i] = &converted[i];
        }
    }
    return launch_pointwise(call, &problem, value_type(work.dtype), &output, inputs, count);
}

tn_status run_binary(Call *call, const BinaryArgs *args, PointwiseFunction function) {
    return run_elementwise(call, (Elementwise){function, .inputs = {args->input, args->other}});
}

tn_status check_fits(const View *value, tn_dtype dtype) {
    if (!is_host_scalar(value) || dtype == TN_BOOL) return TN_OK;
    const double x = read_scalar(value).real;
    const tn_dtype_info *info = tn_dtype_describe(dtype);
    if ((x >= info->lowest && x <= info->highest) || (is_floating(dtype) && !isfinite(x)))
        return TN_OK;
    return FAIL(TN_ERROR_ARGUMENT, "%g is beyond the range of %s", x, info->name);
}
