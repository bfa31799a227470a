#include "dispatch/autocast.h"

#include "dispatch/profile.h"
#include "runtime/device.h"

#include <string.h>
#include <tenon/ops.h>

static tn_autocast_policy policy_of(const Call *call) {
    for (int i = 0; i < call->op->param_count; i++) {
        const Param *param = &call->op->params[i];
        const bool caller_chose = param->info.type == TN_PARAM_DTYPE &&
                                  read_field(call->arguments, param).dtype != TN_NO_DTYPE;
        if (caller_chose) return TN_CAST_NEVER;
    }
    const tn_op_info *info = &call->op->info;
    return is_gpu_like(call->device) || is_reproducible(call) ? info->autocast_on_cuda
                                                              : info->autocast_on_cpu;
}

static bool is_widening(const Call *call) {
    return call->settings->exact_float64 && call->device.type == TN_DEVICE_EXACT &&
           !call->op->keeps_dtypes;
}

bool needs_recast(const Call *call) {
    return call->settings->autocast != AUTOCAST_OFF || is_widening(call);
}

/* TN_NO_DTYPE leaves the arguments as they are. */
static tn_dtype target_dtype(const Call *call) {
    if (is_widening(call)) return TN_FLOAT64;
    switch (policy_of(call)) {
    case TN_CAST_TO_16_BITS:
        return call->settings->autocast == AUTOCAST_FLOAT16 ? TN_FLOAT16 : TN_BFLOAT16;
    case TN_CAST_TO_FLOAT32: return TN_FLOAT32;
    case TN_CAST_NEVER:
    case TN_CAST_UNSTATED: break;
    }
    return TN_NO_DTYPE;
}

static bool needs_cast(const tn_tensor *tensor, tn_dtype dtype) {
    const tn_dtype own = tn_tensor_dtype(tensor);
    return is_floating(own) && own != TN_FLOAT64 && own != dtype;
}

static tn_status cast_tensor(Call *call, tn_tensor **tensor, tn_dtype dtype) {
    if (!needs_cast(*tensor, dtype)) return TN_OK;
    tn_tensor **cast = call_slot(call);
    if (!call->given_dtype) call->given_dtype = tn_tensor_dtype(*tensor);
    TRY(tn_to(call->context, cast, *tensor, dtype));
    *tensor = *cast;
    return TN_OK;
}

/* A list may be too long to keep copies of. Its op converts each tensor when it needs it. */
static void note_list(Call *call, tn_tensors list, tn_dtype dtype) {
    for (int i = 0; i < list.count && !call->given_dtype; i++)
        if (needs_cast(list.values[i], dtype)) call->given_dtype = tn_tensor_dtype(list.values[i]);
}

tn_status recast_arguments(Call *call, Recast *recast) {
    const tn_dtype dtype = target_dtype(call);
    context_borrow(&recast->context, call->context);
    recast->context.settings.autocast = AUTOCAST_OFF;
    recast->context.settings.exact_float64 = false;
    call->context = &recast->context;
    call->settings = &recast->context.settings;
    if (!dtype) return TN_OK;

    memset(recast->arguments, 0, sizeof recast->arguments);
    for (const Param *param = call->op->params; param < call->op->params + call->op->param_count;
         param++) {
        Field field = read_field(call->arguments, param);
        if (takes_tensor(param)) TRY(cast_tensor(call, &field.tensor, dtype));
        if (param->info.type == TN_PARAM_TENSORS) note_list(call, field.tensors, dtype);
        if (param->info.type == TN_PARAM_DTYPE && is_floating(field.dtype)) field.dtype = dtype;
        write_field(recast->arguments, param, field);
    }
    call->arguments = recast->arguments;
    return TN_OK;
}

tn_status return_updates(const Call *call, const void *original) {
    for (const Param *param = call->op->params; param < call->op->params + call->op->param_count;
         param++) {
        if (!is_updated(call->op, param, original)) continue;
        tn_tensor *given = read_field(original, param).tensor,
                  *used = read_field(call->arguments, param).tensor;
        if (given != used) TRY(tn_copy(call->context, given, used));
    }
    return TN_OK;
}
