#include "ops/recurrent/plan.h"

#include "dispatch/profile.h"
#include "dispatch/promotion.h"

/* PyTorch's kernels round the states to the tensors' dtype after each step. */
tn_dtype recurrent_dtype(const Call *call, tn_dtype dtype) {
    if (call->device.type == TN_DEVICE_EXACT) return TN_FLOAT64;
    return imitates_cpu(call) || imitates_gpu(call) ? dtype : value_type(dtype);
}

bool imitates_cudnn_rnn(const Call *call) {
    return imitates_gpu(call) && call->settings->cudnn;
}

/* On a GPU these layers are cuDNN's, which heeds its own TF32 flag, and not the matmuls'. */
void recurrent_context(tn_context *context, const Call *call, tn_dtype dtype) {
    context_borrow(context, call->context);
    if (call->settings->cudnn) context->settings.matmul_tf32 = call->settings->conv_tf32;
    if (dtype != TN_FLOAT32) context->settings.matmul_tf32 = false;
}
