#include "ops/pointwise/elementwise.h"

#include "dispatch/iterator.h"
#include "dispatch/promotion.h"
#include "functions/traits.h"
#include "ops/pointwise/plan.h"

#define VALUE_FLOAT64
#include "ops/value.h"

const Param unary_params[1] = {PARAM(UnaryArgs, input, TENSOR, REQUIRED)};

const Param binary_params[2] = {
    PARAM(BinaryArgs, input, OPERAND, REQUIRED),
    PARAM(BinaryArgs, other, OPERAND, REQUIRED),
};

Scalar read_scalar(const View *view) {
    Scalar scalar = scalar_of_double(load_value(view_data(view), view->dtype));
    if (view->dtype == TN_INT64) scalar.integer = *(const int64_t *)view_data(view);
    return scalar;
}

static bool compares(const Elementwise *work) {
    return function_table[work->function].flags & GIVES_BOOL;
}

static void set_function(Pointwise *problem, const Elementwise *work) {
    pointwise_init(problem, work->function, function_table[work->function].inputs);
    for (int i = 0; i < function_table[work->function].scalars; i++)
        problem->scalars[i] = scalar_of_double(work->scalars[i]);
}

static int list_views(const View **views, const Elementwise *work) {
    int count = 0;
    for (; work->inputs[count]; count++)
        views[count] = &work->inputs[count]->view;
    return count;
}

/* A condition has no say. */
tn_status promote_inputs(Elementwise *work) {
    if (work->dtype) return TN_OK;
    const int skipped = work->function == FUNCTION_where;
    const tn_dtype first = work->inputs[0]->view.dtype;
    const View *views[MAX_INPUTS];
    for (int i = 0; work->inputs[i]; i++)
        if (work->inputs[i]->view.dtype != first || work->inputs[i]->view.is_number)
            return result_type(&work->dtype, views + skipped, list_views(views, work) - skipped);
    work->dtype = first;
    return TN_OK;
}

double rounded_to(tn_dtype dtype, double value) {
    return round_as(dtype, value);
}

/* The elements of each input, if all are row-major, of one shape and of the work's dtype, and so
 * need no broadcasting, ordering or converting. Otherwise 0. */
static int64_t count_if_plain(const Elementwise *work) {
    const View *first = &work->inputs[0]->view;
    int64_t count = first->dtype == work->dtype && first->shape.rank > 0;
    for (int dim = first->shape.rank - 1; dim >= 0; count *= first->shape.sizes[dim--])
        if (first->strides[dim] != count) return 0;
    for (int i = 1; work->inputs[i]; i++) {
        const View *input = &work->inputs[i]->view;
        if (input->dtype != first->dtype || input->shape.rank != first->shape.rank) return 0;
        for (int dim = 0; dim < first->shape.rank; dim++)
            if (input->shape.sizes[dim] != first->shape.sizes[dim] ||
                input->strides[dim] != first->strides[dim])
                return 0;
    }
    return count;
}

static void set_stretch(Operand *operand, const View *view, int64_t size) {
    operand->data = view->storage->data + view->offset * size;
    operand->dtype = view->dtype;
    operand->strides[0] = size;
}

/* The commonest call, into a new result. Its loop is one stretch, which spares small ones the
 * iterator. All that it calls on the way to the launch is inlined. */
static __attribute__((flatten)) tn_status run_plain(Call *call, const Elementwise *work,
                                                    int64_t count) {
    const Shape *shape = &work->inputs[0]->view.shape;
    const View *output;
    TRY(call_result_view(call, &output, 0,
                         &(ResultSpec){shape, compares(work) ? TN_BOOL : work->dtype,
                                       row_major(shape->rank), NEEDS_DENSE}));
    Pointwise problem;
    set_function(&problem, work);
    Loop *loop = &problem.loop;
    const int64_t size = dtype_size(work->dtype);
    int inputs = 0;
    for (; work->inputs[inputs]; inputs++)
        set_stretch(&loop->operands[1 + inputs], &work->inputs[inputs]->view, size);
    set_stretch(&loop->operands[0], output, compares(work) ? dtype_size(TN_BOOL) : size);
    loop->rank = 1;
    loop->operand_count = 1 + inputs;
    loop->count = loop->sizes[0] = count;
    return call_kernel(call, FAMILY_POINTWISE, value_type(work->dtype), &problem);
}

/* Kernels convert straight to float32, which would skip the promotion's rounding. */
static bool needs_rounding(const Call *call, const Elementwise *work, const View *input) {
    const bool is_like_a_number =
        input->shape.rank == 0 && reads_scalars_as_numbers(call) && !compares(work);
    return is_16_bit_float(work->dtype) && input->dtype != work->dtype && input->dtype != TN_BOOL &&
           !is_like_a_number;
}

static bool is_copied(const Call *call, const Elementwise *work, const View *input) {
    return converts_into_copies(call) && is_floating(work->dtype) && input->dtype != work->dtype &&
           input->dtype != TN_BOOL;
}

static bool is_constant(const Call *call, const Elementwise *work, int index) {
    const View *input = &work->inputs[index]->view;
    return is_host_scalar(input) && passes_as_constant(call, work->function, index, input);
}

tn_status run_broadcasting(Call *call, Elementwise work) {
    const View *inputs[MAX_INPUTS] = {&work.inputs[0]->view};
    const int count = list_views(inputs, &work);
    Shape shape;
    View output, converted[MAX_INPUTS];
    TRY(broadcast_shapes(&shape, inputs, count));
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&shape, compares(&work) ? TN_BOOL : work.dtype,
                                 stride_order(&shape, inputs, count), TAKES_ANY}));

    Pointwise problem;
    set_function(&problem, &work);
    for (int i = 0; i < count; i++) {
        if (is_constant(call, &work, i)) {
            Scalar *constant = &problem.constants[i];
            *constant = read_scalar(inputs[i]);
            /* A half that was set from 0.1 should equal 0.1. */
            if (compares(&work)) constant->real = rounded_to(work.dtype, constant->real);
            inputs[i] = NULL;
        } else if (needs_rounding(call, &work, inputs[i]) || is_copied(call, &work, inputs[i])) {
            converted[i] = *inputs[i];
            TRY(ensure_dtype(call, &converted[i], work.dtype));
            inputs[i] = &converted[i];
        }
    }
    return launch_pointwise(call, &problem, value_type(work.dtype), &output, inputs, count);
}

static bool has_storage_only_input(const Elementwise *work) {
    bool has_one = is_storage_only(work->inputs[0]->view.dtype);
    for (int i = 1; work->inputs[i]; i++)
        has_one |= is_storage_only(work->inputs[i]->view.dtype);
    return has_one;
}

tn_status run_elementwise(Call *call, Elementwise *work) {
    TRY(promote_inputs(work));
    if (call->op->takes_storage_only && has_storage_only_input(work))
        return run_on_storage_only(call, *work);
    const int64_t count = call->slots[0] && *call->slots[0] ? 0 : count_if_plain(work);
    return count > 0 ? run_plain(call, work, count) : run_broadcasting(call, *work);
}

tn_status define_unary(Call *call, const void *arguments) {
    const UnaryArgs *args = arguments;
    return run_elementwise(call,
                           &(Elementwise){call->op->function, .inputs = TENSOR_LIST(args->input)});
}

tn_status define_real_unary(Call *call, const void *arguments) {
    const tn_tensor *input = ((const UnaryArgs *)arguments)->input;
    const tn_dtype dtype = is_floating(input->view.dtype) ? input->view.dtype : TN_FLOAT32;
    return run_elementwise(call,
                           &(Elementwise){call->op->function, TENSOR_LIST(input), .dtype = dtype});
}

tn_status define_activation(Call *call, const void *arguments) {
    TRY(require_floating(((const UnaryArgs *)arguments)->input->view.dtype));
    return define_unary(call, arguments);
}

tn_status define_binary(Call *call, const void *arguments) {
    const BinaryArgs *args = arguments;
    return run_elementwise(
        call, &(Elementwise){call->op->function, .inputs = TENSOR_LIST(args->input, args->other)});
}

tn_status require_signed(const tn_tensor *tensor) {
    return tensor->view.dtype == TN_BOOL ? FAIL(TN_ERROR_DTYPE, "bool tensors have no sign")
                                         : TN_OK;
}

tn_status check_fits(const View *value, tn_dtype dtype) {
    if (!is_host_scalar(value) || dtype == TN_BOOL) return TN_OK;
    const double x = read_scalar(value).real;
    const tn_dtype_info *info = tn_dtype_describe(dtype);
    if ((x >= info->lowest && x <= info->highest) || (is_floating(dtype) && !isfinite(x)))
        return TN_OK;
    return FAIL(TN_ERROR_ARGUMENT, "%g is beyond the range of %s", x, info->name);
}
