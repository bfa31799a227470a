/* Elementwise ops on the storage-only dtypes, which elementwise kernels cannot read. */
#include "dispatch/iterator.h"
#include "dispatch/promotion.h"
#include "ops/pointwise/elementwise.h"

#include <tenon/ops.h>

static tn_status convert(Call *call, const tn_tensor **tensor, tn_dtype dtype) {
    if ((*tensor)->view.dtype == dtype) return TN_OK;
    tn_tensor **copy = call_slot(call);
    TRY(tn_to(call->context, copy, *tensor, dtype));
    *tensor = *copy;
    return TN_OK;
}

static View as_signed(View view) {
    const int64_t size = dtype_size(view.dtype);
    if (is_storage_only(view.dtype))
        view.dtype = size == 8 ? TN_INT64 : size == 4 ? TN_INT32 : size == 2 ? TN_INT16 : TN_INT8;
    return view;
}

/* A selection, and a product that wraps round, have the bits of those of signed integers. */
static tn_status run_on_bits(Call *call, const Elementwise *work, int count) {
    const View *views[MAX_INPUTS] = {&work->inputs[0]->view};
    tn_tensor bits[MAX_INPUTS];
    for (int i = 0; i < count; i++) {
        views[i] = &work->inputs[i]->view;
        bits[i] = (tn_tensor){.view = as_signed(*views[i])};
    }
    Shape shape;
    View output;
    TRY(broadcast_shapes(&shape, views, count));
    TRY(call_result(
        call, &output, 0,
        (ResultSpec){&shape, work->dtype, stride_order(&shape, views, count), TAKES_ANY}));
    tn_tensor *result = AS_TENSOR(as_signed(output));
    return work->function == FUNCTION_where
               ? tn_where(call->context, &result, &bits[0], &bits[1], &bits[2])
               : tn_mul(call->context, &result, &bits[0], &bits[1]);
}

tn_status run_on_storage_only(Call *call, Elementwise work) {
    const bool tests_equality = work.function == FUNCTION_eq || work.function == FUNCTION_ne;
    const bool works_on_bits = work.function == FUNCTION_where ||
                               (work.function == FUNCTION_mul && !is_floating(work.dtype));
    const bool stays = is_storage_only(work.dtype);
    if (!tests_equality && !works_on_bits) TRY(require_arithmetic(work.dtype, "input"));

    const tn_tensor *inputs[MAX_INPUTS + 1] = {NULL};
    int count = 0;
    for (; work.inputs[count]; count++) {
        const tn_tensor **input = &inputs[count];
        *input = work.inputs[count];
        const bool is_condition = work.function == FUNCTION_where && count == 0;
        if (is_condition || (!stays && !is_storage_only((*input)->view.dtype))) continue;
        TRY(convert(call, input, work.dtype));
        /* As int64, the upper half of uint64 turns negative, which keeps unequal values unequal. */
        if (stays && tests_equality) TRY(convert(call, input, value_type(work.dtype)));
    }
    work.inputs = inputs;
    if (stays && works_on_bits) return run_on_bits(call, &work, count);
    if (stays) work.dtype = value_type(work.dtype);
    return run_broadcasting(call, work);
}
