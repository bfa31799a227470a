#include "ops/loss/loss.h"

#include "dispatch/iterator.h"
#include "dispatch/promotion.h"
#include "functions/traits.h"

tn_status floating_result_type(tn_dtype *dtype, const tn_tensor *a, const tn_tensor *b) {
    TRY(result_type(dtype, (const View *[]){&a->view, &b->view}, 2));
    return require_floating(*dtype);
}

typedef struct Operands {
    const View *views[MAX_INPUTS];
    int count;
    Shape shape;
    DimOrder order;
    tn_dtype value_dtype;
} Operands;

static tn_status list_operands(Operands *operands, const Terms *terms) {
    *operands = (Operands){.count = function_table[terms->function].inputs,
                           .value_dtype = value_type(terms->dtype)};
    const View *present[MAX_INPUTS];
    int count = 0;
    for (int i = 0; i < operands->count; i++)
        if (terms->inputs[i]) present[count++] = operands->views[i] = &terms->inputs[i]->view;
    TRY(broadcast_shapes(&operands->shape, present, count));
    operands->order = terms->laid_out_as ? stride_order(&operands->shape, &terms->laid_out_as, 1)
                                         : stride_order(&operands->shape, present, count);
    return TN_OK;
}

static Pointwise problem_of(const Terms *terms, const Operands *operands) {
    Pointwise problem = {.function = terms->function};
    for (int i = 0; i < MAX_SCALARS; i++)
        problem.scalars[i] = scalar_of_double(terms->scalars[i]);
    for (int i = 0; i < operands->count; i++)
        problem.constants[i] = scalar_of_double(1);
    return problem;
}

static tn_status launch_terms(const Call *call, const View *output, const Terms *terms,
                              const Operands *operands) {
    Pointwise problem = problem_of(terms, operands);
    return launch_pointwise(call, &problem, operands->value_dtype, output, operands->views,
                            operands->count);
}

static tn_status sum_terms(const Call *call, const View *total, const Terms *terms,
                           const Operands *operands, tn_loss_reduction reduction) {
    PointwiseSum sum = {problem_of(terms, operands),
                        reduction == TN_LOSS_MEAN ? (double)shape_numel(&operands->shape) : 1};
    const View *views[MAX_OPERANDS] = {total};
    for (int i = 0; i < operands->count; i++)
        views[1 + i] = operands->views[i];
    loop_build(&sum.terms.loop, &operands->shape, operands->order, views, 1 + operands->count);
    return call_kernel(call, FAMILY_POINTWISE_SUM, operands->value_dtype, &sum);
}

tn_status deliver_terms(Call *call, const Terms *terms, bool is_row_major) {
    Operands operands;
    View output;
    TRY(list_operands(&operands, terms));
    const DimOrder order = is_row_major ? row_major(operands.shape.rank) : operands.order;
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&operands.shape, terms->dtype, order, TAKES_ANY}));
    return launch_terms(call, &output, terms, &operands);
}

tn_status reduce_terms(Call *call, const tn_tensor **loss, const Terms *terms,
                       tn_loss_reduction reduction) {
    Operands operands;
    TRY(list_operands(&operands, terms));
    tn_tensor **each = call_slot(call);
    TRY(REQUIRE(each));
    TRY(shape_check(&operands.shape));
    if (reduction != TN_LOSS_NONE && shape_numel(&operands.shape) > 0 &&
        fuses_losses(call, terms->dtype)) {
        TRY(tn_empty(call->context, each, TN_NO_INTS, terms->dtype, call->device));
        *loss = *each;
        return sum_terms(call, &(*each)->view, terms, &operands, reduction);
    }
    TRY(tensor_allocate(each, call->context, &operands.shape, operands.order,
                        reduction == TN_LOSS_NONE ? terms->dtype
                                                  : loss_term_dtype(call, terms->dtype),
                        call->device));
    TRY(launch_terms(call, &(*each)->view, terms, &operands));
    *loss = *each;
    return apply_reduction(call, loss, reduction);
}

tn_status run_loss(Call *call, const Terms *terms, tn_loss_reduction reduction) {
    if (reduction == TN_LOSS_NONE) return deliver_terms(call, terms, false);
    const tn_tensor *loss;
    TRY(reduce_terms(call, &loss, terms, reduction));
    return deliver_loss(call, loss, terms->dtype);
}

tn_status apply_reduction(Call *call, const tn_tensor **loss, tn_loss_reduction reduction) {
    if (reduction == TN_LOSS_NONE) return TN_OK;
    tn_tensor **total = call_slot(call);
    TRY((reduction == TN_LOSS_MEAN ? tn_mean : tn_sum)(call->context, total, *loss, TN_NO_INTS,
                                                       false, TN_NO_DTYPE));
    *loss = *total;
    return TN_OK;
}

tn_status convert_tensor(Call *call, const tn_tensor **tensor, tn_dtype dtype) {
    if (!*tensor || (*tensor)->view.dtype == dtype) return TN_OK;
    tn_tensor **converted = call_slot(call);
    TRY(tn_to(call->context, converted, *tensor, dtype));
    *tensor = *converted;
    return TN_OK;
}

tn_status call_number(Call *call, const tn_tensor **number, double value) {
    tn_tensor **made = call_slot(call);
    TRY(tn_number_float(made, value));
    *number = *made;
    return TN_OK;
}

/* The loss is the call's own temporary, so it can become a new result as it is. */
tn_status deliver_loss(Call *call, const tn_tensor *loss, tn_dtype dtype) {
    tn_tensor **out = call->slots[0];
    if (!out || *out || loss->view.dtype != dtype) return tn_to(call->context, out, loss, dtype);
    *out = tn_tensor_retain(loss);
    return TN_OK;
}

tn_loss_reduction put_reduction(const Sampler *s) {
    static const char *const names[] = {"none", "mean", "sum"};
    const tn_loss_reduction reduction = (tn_loss_reduction)sample_int(s, TN_LOSS_NONE, TN_LOSS_SUM);
    put_text(s, "reduction", "%s", names[reduction]);
    return reduction;
}

Shape put_loss_operands(const Sampler *s, double low, double high) {
    const Shape shape = sample_shape(s, 0, 4, 500 * s->scale);
    put_between(s, "input", shape, s->dtype, low, high);
    put_between(s, "target", shape, s->dtype, low, high);
    const bool is_reduced = put_reduction(s) != TN_LOSS_NONE;
    if (has_param(s, "grad_output")) put_floats(s, "grad_output", is_reduced ? (Shape){0} : shape);
    return shape;
}
