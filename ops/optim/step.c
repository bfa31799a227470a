#include "ops/optim/step.h"

#include "dispatch/iterator.h"
#include "dispatch/promotion.h"

tn_status bind_tensors(Call *call, Step *step, const StepArgument arguments[STEP_TENSORS]) {
    const View *param = &arguments[STEP_PARAM].tensor->view;
    step->count = view_numel(param);
    for (int i = 0; i < STEP_TENSORS; i++) {
        const StepArgument *argument = &arguments[i];
        if (!argument->tensor) continue;
        const View *view = &argument->tensor->view;
        const bool is_single = step->count == 1 && view_numel(view) == 1;
        if (!is_single && !same_shape(&view->shape, &param->shape))
            return FAIL(TN_ERROR_SHAPE, "'%s' is %s, but '%s' is %s", argument->name,
                        view_text(view).chars, arguments[STEP_PARAM].name, view_text(param).chars);
        const DimOrder order = stride_order_of(is_single ? view : param);
        step->tensors[i].dtype = view->dtype;
        TRY(dense_data(call, &step->tensors[i].input, *view, order));
        if (argument->result == NO_RESULT) continue;
        View result;
        TRY(call_result(call, &result, argument->result,
                        (ResultSpec){&view->shape, view->dtype, order, WORKS_IN_PLACE}));
        step->tensors[i].output = view_data(&result);
    }
    return TN_OK;
}

tn_status bind_number(DeviceNumber *number, const tn_tensor *tensor, const char *name) {
    if (!tensor) return TN_OK;
    const View *view = &tensor->view;
    if (!is_floating(view->dtype) || view_numel(view) != 1)
        return FAIL(is_floating(view->dtype) ? TN_ERROR_SHAPE : TN_ERROR_DTYPE,
                    "'%s' is %s, not one floating element", name, view_text(view).chars);
    *number = (DeviceNumber){view_data(view), view->dtype};
    return TN_OK;
}

tn_status launch_step(const Call *call, Step *step) {
    if (step->count == 0) return TN_OK;
    step->as_gpu = steps_as_gpu(call);
    /* PyTorch keeps the scale's factors in double. */
    const tn_dtype dtype =
        step->kind == STEP_UPDATE_SCALE ? TN_FLOAT64 : step->tensors[STEP_PARAM].dtype;
    return call_kernel(call, FAMILY_STEP, value_type(dtype), step);
}
