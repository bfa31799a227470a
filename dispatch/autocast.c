#include "dispatch/autocast.h"

#include "dispatch/op_table.h"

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
            return call->device.type == TN_DEVICE_CUDA ? policies[i].on_cuda : policies[i].on_cpu;
    return AS_GIVEN;
}

static bool needs_cast(const tn_tensor *tensor, tn_dtype dtype) {
    const tn_dtype own = tn_tensor_dtype(tensor);
    return is_floating(own) && own != TN_FLOAT64 && own != dtype;
}

tn_status autocast(Call *call, Recast *recast) {
    const Policy policy = policy_of(call);
    const tn_dtype low = call->settings->autocast == AUTOCAST_FLOAT16 ? TN_FLOAT16 : TN_BFLOAT16;
    const tn_dtype dtype = policy == LOW_PRECISION ? low : TN_FLOAT32;
    context_borrow(&recast->context, call->context);
    recast->context.settings.autocast = AUTOCAST_OFF;
    call->context = &recast->context;
    call->settings = &recast->context.settings;
    if (policy == AS_GIVEN) return TN_OK;

    memset(recast->arguments, 0, sizeof recast->arguments);
    for (const Param *param = call->op->params; param < call->op->params + call->op->param_count;
         param++) {
        Field field = read_field(call->arguments, param);
        if (takes_tensor(param) && needs_cast(field.tensor, dtype)) {
            tn_tensor **cast = call_slot(call);
            TRY(tn_to(call->context, cast, field.tensor, dtype));
            field.tensor = *cast;
        }
        write_field(recast->arguments, param, field);
    }
    call->arguments = recast->arguments;
    return TN_OK;
}
