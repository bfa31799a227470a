#include "ops/recurrent/plan.h"

#include "dispatch/profile.h"
#include "dispatch/promotion.h"
#include "ops/gemm/plan.h"
#include "runtime/plan_layout.h"

/* PyTorch's kernels round the states to the tensors' dtype after each step. */
tn_dtype recurrent_dtype(const Call *call, tn_dtype dtype) {
    if (call->device.type == TN_DEVICE_EXACT) return TN_FLOAT64;
    return imitates_cpu(call) || imitates_gpu(call) ? dtype : value_type(dtype);
}

/* The widths are those up to which an H100 was seen to launch the persistent kernels. */
CellStyle cell_style(const Call *call, const Recurrence *recurrence) {
    const tn_dtype dtype = recurrence->input.dtype;
    if (!imitates_gpu(call) || !call->settings->cudnn || dtype == TN_FLOAT64) return CELL_PLAIN;
    const int64_t width = size_from_end(&recurrence->hidden->view, 1),
                  widest = recurrence->cell->gates == 1 ? 256 : 192;
    const bool persists = width <= widest && dtype != TN_BFLOAT16 && !recurrence->projects;
    return persists ? CELL_CUDNN_PERSISTENT : CELL_CUDNN;
}

/* On a GPU these layers are cuDNN's, which heeds its own TF32 flag, and not the matmuls'. Its
 * persistent GRU never takes TF32. */
void recurrent_context(tn_context *context, const Call *call, const Recurrence *recurrence) {
    const bool is_persistent_gru =
        recurrence->cell == &gru_cell && cell_style(call, recurrence) == CELL_CUDNN_PERSISTENT;
    context_borrow(context, call->context);
    if (call->settings->cudnn) context->settings.matmul_tf32 = call->settings->conv_tf32;
    if (recurrence->input.dtype != TN_FLOAT32 || is_persistent_gru)
        context->settings.matmul_tf32 = false;
}

/* The persistent kernel's chain is part of its cell: a caller's plan does not change it, and the
 * trace does not list it. A real GPU takes no plan. */
void hidden_context(tn_context *context, tn_plan *plan, const Call *call,
                    const Recurrence *recurrence) {
    recurrent_context(context, call, recurrence);
    if (cell_style(call, recurrence) != CELL_CUDNN_PERSISTENT ||
        recurrence->input.dtype != TN_FLOAT32)
        return;
    context->settings.matmul_tf32 = false;
    if (call->device.type == TN_DEVICE_CUDA) return;
    GemmPlan chain = portable_gemm_plan(TN_FLOAT32, 1);
    chain.split_k = 1;
    *plan = (tn_plan){0};
    export_plan(plan, &gemm_plan_layout, &chain);
    context->plan = plan;
    context->tracer = NULL;
}
