#include "ops/recurrent/plan.h"

#include "dispatch/profile.h"
#include "dispatch/promotion.h"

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

/* A plan is laid over the machine file's, so it has to undo whatever that may say. */
#define ONE_SUM "slices=1 short_tile=0 lanes=1 chain=0 partial_sums=wide fma=all "

static tn_status follow_plan(MatmulContext *matmuls, const char *text) {
    matmuls->plan = (tn_plan){0};
    matmuls->context.plan = &matmuls->plan;
    return parse_plan(&matmuls->plan, text);
}

/* On a GPU these layers are cuDNN's, which heeds its own TF32 flag, and not the matmuls'. With
 * TF32, an H100 took one sum on tensor cores for every aligned matmul, also where PyTorch's would
 * split K. */
tn_status recurrent_context(MatmulContext *matmuls, const Call *call,
                            const Recurrence *recurrence) {
    tn_context *context = &matmuls->context;
    context_borrow(context, call->context);
    if (call->settings->cudnn && !is_invariant(call))
        context->settings.matmul_tf32 = call->settings->conv_tf32;
    if (recurrence->input.dtype != TN_FLOAT32) context->settings.matmul_tf32 = false;
    const bool is_aligned = size_from_end(&recurrence->input, 1) % 4 == 0 &&
                            size_from_end(&recurrence->hidden->view, 1) % 4 == 0;
    if (call->device.type != TN_DEVICE_SIM || cell_style(call, recurrence) == CELL_PLAIN ||
        context->plan || !context->settings.matmul_tf32 || !is_aligned)
        return TN_OK;
    const tn_device_info *gpu;
    TRY(tn_device_describe(&gpu, call->device));
    return gpu->compute_capability < 90
               ? TN_OK
               : follow_plan(matmuls, ONE_SUM "tf32=nearest tensor_core=8");
}

/* The persistent kernel's chain is part of its cell: a caller's plan does not change it, and the
 * trace does not list it. A real GPU takes no plan. */
tn_status hidden_context(MatmulContext *matmuls, const Call *call, const Recurrence *recurrence) {
    TRY(recurrent_context(matmuls, call, recurrence));
    if (cell_style(call, recurrence) != CELL_CUDNN_PERSISTENT ||
        recurrence->input.dtype != TN_FLOAT32)
        return TN_OK;
    matmuls->context.settings.matmul_tf32 = false;
    if (call->device.type != TN_DEVICE_SIM) return TN_OK;
    matmuls->context.tracer = NULL;
    return follow_plan(matmuls, ONE_SUM "tf32=off tensor_core=0");
}
