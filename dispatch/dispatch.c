/* The way into every op: what is checked before its definition runs, and delivered after. */
#include "dispatch/iterator.h"
#include "dispatch/op.h"
#include "runtime/device.h"

static void note_use(const Call *call, const View *view) {
    Block *block = view->storage->block;
    if (block) block_note_use(block, context_queue(call->context, block->device).id);
}

/* Numbers and 0-dim CPU tensors go to any device by value, as in PyTorch. */
static bool follows_others(const Param *param, const View *view) {
    return param->info.type == TN_PARAM_OPERAND && view->shape.rank == 0 &&
           view_device(view).type == TN_DEVICE_CPU;
}

/* `leader` names the argument that settled the call's device. */
static tn_status admit_tensor(Call *call, const char **leader, const Param *param,
                              const tn_tensor *tensor) {
    const char *name = param->info.name;
    if (!tensor)
        return param->info.default_value ? TN_OK : FAIL(TN_ERROR_ARGUMENT, "'%s' is missing", name);
    const View *view = &tensor->view;
    if (is_updated(call->op, param, call->arguments) && view_overlaps_itself(view))
        return FAIL(TN_ERROR_ARGUMENT, "'%s' is written to, but its elements share memory", name);
    call->inputs[call->input_count++] = view;
    if (follows_others(param, view)) return TN_OK;
    if (*leader && !same_device(call->device, view_device(view)))
        return FAIL(TN_ERROR_DEVICE, "'%s' is on %s but '%s' is on %s", *leader,
                    device_text(call->device).chars, name, device_text(view_device(view)).chars);
    *leader = name;
    call->device = view_device(view);
    note_use(call, view);
    return TN_OK;
}

static tn_status admit_arguments(Call *call) {
    const char *leader = NULL;
    for (const Param *param = call->op->params; param < call->op->params + call->op->param_count;
         param++) {
        const void *field = (const char *)call->arguments + param->offset;
        if (takes_tensor(param))
            TRY(admit_tensor(call, &leader, param, *(const tn_tensor *const *)field));
        if (param->info.type == TN_PARAM_INTS)
            TRY(check_list(*(const tn_ints *)field, param->info.name));
        if (param->info.type == TN_PARAM_DTYPE) {
            const tn_dtype dtype = *(const tn_dtype *)field;
            if (dtype != TN_NO_DTYPE || !param->info.default_value) TRY(check_storable(dtype));
        }
    }
    return TN_OK;
}

static tn_status check_supplied(const Call *call, const View *supplied, const ResultSpec *spec) {
    if (!same_device(view_device(supplied), call->device))
        return FAIL(TN_ERROR_DEVICE, "the result is on %s but the tensor given for it is on %s",
                    device_text(call->device).chars, device_text(view_device(supplied)).chars);
    if (supplied->dtype != spec->dtype || !same_shape(&supplied->shape, spec->shape))
        return FAIL(supplied->dtype != spec->dtype ? TN_ERROR_DTYPE : TN_ERROR_SHAPE,
                    "the result is %s%s but the tensor given for it is %s",
                    tn_dtype_name(spec->dtype), ints_text(shape_ints(spec->shape)).chars,
                    view_text(supplied).chars);
    if (view_overlaps_itself(supplied))
        return FAIL(TN_ERROR_ARGUMENT,
                    "the elements of the tensor given for the result share memory");
    return TN_OK;
}

static bool kernel_can_write(const Call *call, const View *supplied, const ResultSpec *spec) {
    if (spec->tolerance == NEEDS_DENSE && !view_is_dense_in(supplied, spec->order)) return false;
    for (int i = 0; i < call->input_count; i++) {
        const View *input = call->inputs[i];
        const bool in_place = spec->tolerance == TAKES_OWN_INPUTS && same_elements(supplied, input);
        if (!in_place && views_overlap(supplied, input)) return false;
    }
    return true;
}

tn_status call_result(Call *call, View *result, int index, ResultSpec spec) {
    if (!call->slots[index])
        return FAIL(TN_ERROR_ARGUMENT, "the pointer for result %d is NULL", index);
    const tn_tensor *supplied = *call->slots[index];
    if (supplied) {
        TRY(check_supplied(call, &supplied->view, &spec));
        note_use(call, &supplied->view);
        *result = supplied->view;
        if (kernel_can_write(call, result, &spec)) return TN_OK;
    }
    TRY(tensor_allocate(&call->results[index], call->context, spec.shape, spec.order, spec.dtype,
                        call->device));
    *result = call->results[index]->view;
    return TN_OK;
}

tn_status call_temporary(Call *call, View *view, const Shape *shape, DimOrder order,
                         tn_dtype dtype) {
    if (call->temporary_count == MAX_TEMPORARIES)
        return FAIL(TN_ERROR_UNSUPPORTED, "too many temporaries");
    tn_tensor **temporary = &call->temporaries[call->temporary_count];
    TRY(tensor_allocate(temporary, call->context, shape, order, dtype, call->device));
    call->temporary_count++;
    *view = (*temporary)->view;
    return TN_OK;
}

tn_status call_copy(const Call *call, const View *destination, const View *source) {
    const View *views[] = {destination, source};
    Loop loop;
    loop_build(&loop, &destination->shape, stride_order_of(destination), views, COUNT_OF(views));
    return loop.count == 0 ? TN_OK : call_kernel(call, FAMILY_COPY, TN_INT64, &loop);
}

/* New tensors reach the caller only once nothing more can fail. */
static tn_status deliver_results(Call *call) {
    const int count = call->op->info.result_count;
    for (int i = 0; i < count; i++)
        if (call->results[i] && *call->slots[i])
            TRY(call_copy(call, &(*call->slots[i])->view, &call->results[i]->view));
    for (int i = 0; i < count; i++) {
        if (!call->results[i] || *call->slots[i]) continue;
        *call->slots[i] = call->results[i];
        call->results[i] = NULL;
    }
    return TN_OK;
}

static tn_status run(Call *call) {
    TRY(admit_arguments(call));
    TRY(call->op->define(call, call->arguments));
    return deliver_results(call);
}

tn_status dispatch(const Op *op, const tn_context *context, tn_tensor **const *slots,
                   const void *arguments) {
    context = context_or_default(context);
    Call call = {.context = context,
                 .settings = &context->settings,
                 .op = op,
                 .arguments = arguments,
                 .slots = slots};
    const unsigned callers_mode = float_mode_enter();
    const tn_status status = run(&call);
    float_mode_leave(callers_mode);
    for (int i = 0; i < op->info.result_count; i++)
        tn_tensor_release(call.results[i]);
    for (int i = 0; i < call.temporary_count; i++)
        tn_tensor_release(call.temporaries[i]);
    return blame(status, op->info.name);
}
