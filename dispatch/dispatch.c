/* The way into every op: what is checked before its definition runs, and delivered after. */
#include "dispatch/autocast.h"
#include "dispatch/iterator.h"
#include "dispatch/op.h"
#include "dispatch/part.h"
#include "runtime/capture.h"
#include "runtime/device.h"
#include "runtime/interrupt.h"

#include <string.h>
#include <tenon/ops.h>

static tn_status begin_use(const Call *call, const View *view) {
    return call->device.type == TN_DEVICE_CUDA ? storage_begin_use(view->storage, call->queue)
                                               : TN_OK;
}

/* Numbers and 0-dim CPU tensors go to any device by value, as in PyTorch. */
static bool follows_others(const Param *param, const View *view) {
    return param->info.type == TN_PARAM_OPERAND && view->shape.rank == 0 &&
           view_device(view).type == TN_DEVICE_CPU;
}

static inline tn_status admit_dtype(const Call *call, tn_dtype dtype, const char *name) {
    return is_storage_only(dtype) && !call->op->takes_storage_only ? require_arithmetic(dtype, name)
                                                                   : TN_OK;
}

static inline tn_status settle_device(Call *call, tn_device device) {
    call->device = device;
    return device.type == TN_DEVICE_CUDA ? queue_for_work(&call->queue, call->context, device)
                                         : TN_OK;
}

/* `leader` names the argument that settled the call's device. */
FORMULA tn_status admit_tensor(Call *call, const char **leader, const Param *param,
                               const tn_tensor *tensor) {
    const char *name = param->info.name;
    if (!tensor)
        return param->info.default_value ? TN_OK
                                         : FAIL(TN_ERROR_ARGUMENT, "%s'%s' is missing",
                                                takes_tensor(param) ? "" : "an entry of ", name);
    const View *view = &tensor->view;
    TRY(admit_dtype(call, view->dtype, name));
    if (is_updated(call->op, param, call->arguments)) TRY(check_writable(view, name));
    if (follows_others(param, view)) return TN_OK;
    if (*leader && !same_device(call->device, view_device(view)))
        return FAIL(TN_ERROR_DEVICE, "'%s' is on %s but '%s' is on %s", *leader,
                    device_text(call->device).chars, name, device_text(view_device(view)).chars);
    if (!*leader) TRY(settle_device(call, view_device(view)));
    *leader = name;
    return begin_use(call, view);
}

static tn_status admit_value(Call *call, const Param *param) {
    const tn_param_info *info = &param->info;
    const Field field = read_field(call->arguments, param);
    switch (info->type) {
    case TN_PARAM_INTS: return check_list(field.list, info->name);
    case TN_PARAM_DTYPE:
        if (field.dtype == TN_NO_DTYPE && info->default_value) return TN_OK;
        TRY(check_storable(field.dtype));
        return admit_dtype(call, field.dtype, info->name);
    case TN_PARAM_DEVICE: return settle_device(call, field.device);
    case TN_PARAM_CHOICE:
        if (field.choice >= 0 && choice_at(info->choices, field.choice).chars[0]) return TN_OK;
        return FAIL(TN_ERROR_ARGUMENT, "'%s' is %d, which is none of %s", info->name, field.choice,
                    info->choices);
    case TN_PARAM_TENSORS:
        return field.tensors.count > 0 && field.tensors.values
                   ? TN_OK
                   : FAIL(TN_ERROR_ARGUMENT, "'%s' is empty", info->name);
    case TN_PARAM_TENSOR:
    case TN_PARAM_UPDATED_TENSOR:
    case TN_PARAM_OPERAND:
    case TN_PARAM_BOOL:
    case TN_PARAM_INT:
    case TN_PARAM_FLOAT: break;
    }
    return TN_OK;
}

/* These have no invalid values. */
static bool is_plain_number(tn_param_type type) {
    return type == TN_PARAM_BOOL || type == TN_PARAM_INT || type == TN_PARAM_FLOAT;
}

static tn_status admit_arguments(Call *call) {
    const char *leader = NULL;
    const Param *const end = call->op->params + call->op->param_count;
    for (const Param *param = call->op->params; param < end; param++) {
        if (takes_tensor(param)) {
            TRY(admit_tensor(call, &leader, param, *tensors_of(call->arguments, param).values));
            continue;
        }
        if (is_plain_number(param->info.type)) continue;
        TRY(admit_value(call, param));
        const tn_tensors tensors = tensors_of(call->arguments, param);
        for (int i = 0; i < tensors.count; i++)
            TRY(admit_tensor(call, &leader, param, tensors.values[i]));
    }
    return TN_OK;
}

/* This and the next stay out of line, so that the way to a new result is short. */
static __attribute__((noinline)) tn_status check_supplied(const Call *call, const View *supplied,
                                                          const ResultSpec *spec) {
    if (!same_device(view_device(supplied), call->device))
        return FAIL(TN_ERROR_DEVICE, "the result is on %s but the tensor given for it is on %s",
                    device_text(call->device).chars, device_text(view_device(supplied)).chars);
    TRY(check_alike(&(View){.dtype = spec->dtype, .shape = *spec->shape}, "the result", supplied,
                    "the tensor given for it"));
    return check_writable(supplied, "the tensor given for the result");
}

static __attribute__((noinline)) bool kernel_can_write(const Call *call, const View *supplied,
                                                       const ResultSpec *spec) {
    /* Every kernel of `exact` allocates, so one could fail after an earlier one has written. */
    if (call->device.type == TN_DEVICE_EXACT) return false;
    if (!(spec->tolerance & TAKES_STRIDES) && !view_is_dense_in(supplied, spec->order))
        return false;
    for (int p = 0; p < call->op->param_count; p++) {
        const tn_tensors inputs = tensors_of(call->arguments, &call->op->params[p]);
        for (int i = 0; i < inputs.count; i++) {
            if (!inputs.values[i]) continue;
            const View *input = &inputs.values[i]->view;
            const bool in_place =
                spec->tolerance & WORKS_IN_PLACE && same_elements(supplied, input);
            if (!in_place && views_overlap(supplied, input)) return false;
        }
    }
    return true;
}

tn_status call_result_view(Call *call, const View **result, int index, const ResultSpec *spec) {
    if (!call->slots[index])
        return FAIL(TN_ERROR_ARGUMENT, "the pointer for result %d is NULL", index);
    const tn_tensor *supplied = *call->slots[index];
    if (supplied) {
        *result = &supplied->view;
        TRY(check_supplied(call, *result, spec));
        TRY(begin_use(call, *result));
        if (kernel_can_write(call, *result, spec)) return TN_OK;
    }
    TRY(tensor_allocate_for(&call->results[index], call->context, &call->queue, spec->shape,
                            spec->order, spec->dtype, call->device));
    *result = &call->results[index]->view;
    return TN_OK;
}

tn_status call_result(Call *call, View *result, int index, ResultSpec spec) {
    const View *view;
    TRY(call_result_view(call, &view, index, &spec));
    *result = *view;
    return TN_OK;
}

/* With none left, whatever is given the NULL fails. */
tn_tensor **call_slot(Call *call) {
    if (call->temporary_count == MAX_TEMPORARIES) return NULL;
    call->temporaries[call->temporary_count] = NULL;
    return &call->temporaries[call->temporary_count++];
}

tn_status call_temporary(Call *call, View *view, const Shape *shape, DimOrder order,
                         tn_dtype dtype) {
    tn_tensor **temporary = call_slot(call);
    TRY(REQUIRE(temporary));
    TRY(check_storable(dtype));
    TRY(tensor_allocate_for(temporary, call->context, &call->queue, shape, order, dtype,
                            call->device));
    *view = (*temporary)->view;
    return TN_OK;
}

static void release_temporaries(const Call *call) {
    for (int i = 0; i < call->temporary_count; i++)
        tn_tensor_release(call->temporaries[i]);
}

tn_status call_part(const Call *call, Definition *part, const void *arguments) {
    Call inner = *call;
    inner.temporary_count = 0;
    const tn_status status = part(&inner, arguments);
    release_temporaries(&inner);
    return status;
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

static tn_status compute(Call *call, Recast *recast) {
    const void *original = call->arguments;
    if (needs_recast(call)) TRY(recast_arguments(call, recast));
    TRY(call->op->define(call, call->arguments));
    if (call->arguments != original) TRY(return_updates(call, original));
    return deliver_results(call);
}

static void end_uses(const Call *call) {
    const Queue queue = call->queue;
    for (int p = 0; p < call->op->param_count; p++) {
        const tn_tensors inputs = tensors_of(call->arguments, &call->op->params[p]);
        for (int i = 0; i < inputs.count; i++)
            if (inputs.values[i]) storage_end_use(inputs.values[i]->view.storage, queue);
    }
    for (int i = 0; i < call->op->info.result_count; i++)
        if (call->slots[i] && *call->slots[i])
            storage_end_use((*call->slots[i])->view.storage, queue);
}

static tn_status run(Call *call, Recast *recast) {
    TRY(admit_arguments(call));
    const void *original = call->arguments;
    const tn_status status = compute(call, recast);
    call->arguments = original;
    /* A call that failed may have queued work too. */
    if (call->device.type == TN_DEVICE_CUDA) end_uses(call);
    return status;
}

/* The caller's own tensors that a call writes into. Returns how many there are. */
static int list_written(tn_tensor **written, const Call *call) {
    int count = 0;
    for (int i = 0; i < call->op->info.result_count; i++)
        if (call->slots[i] && *call->slots[i]) written[count++] = *call->slots[i];
    const Param *const end = call->op->params + call->op->param_count;
    for (const Param *param = call->op->params; param < end; param++) {
        if (!is_updated(call->op, param, call->arguments)) continue;
        written[count] = read_field(call->arguments, param).tensor;
        count += written[count] != NULL;
    }
    return count;
}

/* An interrupted kernel leaves garbage, but a failed call must change none of its arguments. So
 * those that it writes into are backed up. That is cheap beside an op on `exact` or a simulated
 * GPU; on other devices it is not, and such a call runs to its end. */
static tn_status run_interruptibly(Call *call, Recast *recast) {
    tn_tensor *written[MAX_RESULTS], *backups[MAX_RESULTS];
    const int count = list_written(written, call);
    for (int i = 0; i < count; i++) {
        const tn_device_type type = view_device(&written[i]->view).type;
        if (type != TN_DEVICE_EXACT && type != TN_DEVICE_SIM) return run(call, recast);
        backups[i] = NULL;
    }
    tn_status status = TN_OK;
    for (int i = 0; status == TN_OK && i < count; i++)
        status = tn_to(NULL, &backups[i], written[i], written[i]->view.dtype);

    Interrupt interrupt = {call->context->interrupt_check, call->context->interrupt_user,
                           .caller = pthread_self()};
    set_current_interrupt(&interrupt);
    if (status == TN_OK) status = run(call, recast);
    set_current_interrupt(NULL);

    for (int i = 0; i < count; i++) {
        const tn_status restored = interrupt.raised ? tn_copy(NULL, written[i], backups[i]) : TN_OK;
        if (restored != TN_OK) status = restored;
        tn_tensor_release(backups[i]);
    }
    return status;
}

tn_status dispatch(const Op *op, const tn_context *context, tn_tensor **const *slots,
                   const void *arguments) {
    context = context_or_default(context);
    Call call; /* small ops would pay for clearing all the results and temporaries */
    memset(&call, 0, offsetof(Call, results[1]));
    if (op->info.result_count > 1) memset(call.results, 0, sizeof call.results);
    call.temporary_count = 0;
    call.context = context;
    call.settings = &context->settings;
    call.op = op;
    call.arguments = arguments;
    call.slots = slots;
    Recast recast;
    const unsigned callers_mode = float_mode_enter();
    /* The ops that this one is built from share its interrupt. */
    const tn_status status = context->interrupt_check && !current_interrupt()
                                 ? run_interruptibly(&call, &recast)
                                 : run(&call, &recast);
    float_mode_leave(callers_mode);
    for (int i = 0; i < op->info.result_count; i++)
        if (call.results[i]) tn_tensor_release(call.results[i]);
    release_temporaries(&call);
    return blame(status, op->info.name);
}
