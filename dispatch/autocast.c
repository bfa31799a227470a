#include "dispatch/autocast.h"

#include "dispatch/op_table.h"
#include "dispatch/planning.h"
#include "runtime/device.h"

#include <string.h>
#include <tenon/ops.h>

typedef enum Policy { AS_GIVEN, LOW_PRECISION, FULL_PRECISION } Policy;

/* PyTorch's lists. Its third, "widest input" (cat, addcmul), is what promotion does anyway. */
static const struct {
    const Op *op;
    Policy on_cpu, on_cuda;
} policies[] = {
    {&op_addmm, LOW_PRECISION, LOW_PRECISION},
    {&op_baddbmm, LOW_PRECISION, LOW_PRECISION},
    {&op_bmm, LOW_PRECISION, LOW_PRECISION},
    {&op_conv2d, LOW_PRECISION, LOW_PRECISION},
    {&op_linear, LOW_PRECISION, LOW_PRECISION},
    {&op_matmul, LOW_PRECISION, LOW_PRECISION},
    {&op_scaled_dot_product_attention, LOW_PRECISION, LOW_PRECISION},
    {&op_prod, FULL_PRECISION, FULL_PRECISION},
    {&op_cumsum, AS_GIVEN, FULL_PRECISION},
    {&op_exp, AS_GIVEN, FULL_PRECISION},
    {&op_group_norm, AS_GIVEN, FULL_PRECISION},
    {&op_layer_norm, AS_GIVEN, FULL_PRECISION},
    {&op_log, AS_GIVEN, FULL_PRECISION},
    {&op_log_softmax, AS_GIVEN, FULL_PRECISION},
    {&op_logsumexp, AS_GIVEN, FULL_PRECISION},
    {&op_native_layer_norm, AS_GIVEN, FULL_PRECISION},
    {&op_pow, AS_GIVEN, FULL_PRECISION},
    {&op_rsqrt, AS_GIVEN, FULL_PRECISION},
    {&op_softmax, AS_GIVEN, FULL_PRECISION},
    {&op_sum, AS_GIVEN, FULL_PRECISION},
    {&op_vector_norm, AS_GIVEN, FULL_PRECISION},
};

static Policy policy_of(const Call *call) {
    for (int i = 0; i < call->op->param_count; i++) {
        const Param *param = &call->op->params[i];
        const bool caller_chose = param->info.type == TN_PARAM_DTYPE &&
                                  read_field(call->arguments, param).dtype != TN_NO_DTYPE;
        if (caller_chose) return AS_GIVEN;
    }
    for (int i = 0; i < COUNT_OF(policies); i++)
        if (policies[i].op == call->op)
            return is_gpu_like(call->device) || is_portable(call) ? policies[i].on_cuda
                                                                  : policies[i].on_cpu;
    return AS_GIVEN;
}

static bool is_widening(const Call *call) {
    /* In these the dtypes are part of the meaning, and nothing is left to round but by them. */
    static const Op *const as_given[] = {&op_to, &op_eq, &op_ne, &op_lt, &op_le, &op_gt, &op_ge};
    bool widens = call->settings->exact_float64 && call->device.type == TN_DEVICE_EXACT &&
                  !call->op->is_internal;
    for (int i = 0; widens && i < COUNT_OF(as_given); i++)
        widens = call->op != as_given[i];
    return widens;
}

bool needs_recast(const Call *call) {
    return call->settings->autocast != AUTOCAST_OFF || is_widening(call);
}

/* TN_NO_DTYPE leaves the arguments as they are. */
static tn_dtype target_dtype(const Call *call) {
    if (is_widening(call)) return TN_FLOAT64;
    switch (policy_of(call)) {
    case LOW_PRECISION:
        return call->settings->autocast == AUTOCAST_FLOAT16 ? TN_FLOAT16 : TN_BFLOAT16;
    case FULL_PRECISION: return TN_FLOAT32;
    default: return TN_NO_DTYPE;
    }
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
