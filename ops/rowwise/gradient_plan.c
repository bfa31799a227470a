/* PyTorch's kernels are in ATen's native/cuda/layer_norm_kernel.cu and group_norm_kernel.cu. */
#include "ops/rowwise/gradient_plan.h"

#include "dispatch/profile.h"

Order halved_order(int64_t slots) {
    Order order = strided_order(slots);
    add_stage(&order, MERGE_HALVES, slots, 1);
    return order;
}

/* A group norm's kernels give each sum a warp, or a whole block. */
static Order warp_or_block_order(int64_t count) {
    enum { BLOCK = 512 };
    return block_order(count < BLOCK ? WARP : BLOCK, 1, MERGE_HALVES);
}

/* ComputeInternalGradientsCUDAKernel and ComputeBackwardFusedParamsCUDAKernel;
 * layer_norm_grad_input_kernel and its vectorised form */
void plan_gpu_input_gradient(RowwisePlan *plan, const Rowwise *rows) {
    if (rows->is_group_norm) {
        plan->sums.order = warp_or_block_order(rows->plane);
        plan->across_planes = warp_or_block_order(rows->length / rows->plane);
        return;
    }
    plan->sums.order = block_order(128, 1, MERGE_HALVES);
    plan->sums.order.tree.vector_width = 4;
}

/* GammaBetaBackwardCUDAKernel1 and 2; GammaBetaBackwardCUDAKernelTemplate */
void plan_gpu_affine_gradients(RowwisePlan *plan, const Rowwise *rows) {
    enum { ROWS_PER_THREAD = 8 };
    const int64_t samples = rows->rows / rows->groups;
    if (rows->is_group_norm) {
        const Order over_samples = samples <= 128 ? serial_order() : halved_order(WARP);
        plan->sums.order = rows->plane > 1 ? warp_or_block_order(rows->plane) : over_samples;
        plan->across_planes = over_samples;
    } else if (samples >= 64) {
        plan->sums.order =
            halved_order(min_i64(power_of_two_below(samples) / ROWS_PER_THREAD, WARP));
        plan->sums.order.tree.vector_width = ROWS_PER_THREAD;
    }
}

bool gpu_splits_rows(const Rowwise *rows, const tn_device_info *gpu) {
    return !rows->is_group_norm && rows->rows > 1 << 16 &&
           rows->length / WARP < gpu->processors / 2;
}

bool sums_affine_by_ops(const Call *call, const Rowwise *rows) {
    return rows->function == ROW_LAYER_NORM_BACKWARD && !rows->is_group_norm && !imitates_gpu(call);
}

bool gives_all_gradients_at_once(const Call *call, const Rowwise *rows) {
    enum { SMALLEST_PLANE = 64 };
    const Settings *settings = call->settings;
    return call->device.type == TN_DEVICE_CPU && settings->profile == PROFILE_NATIVE &&
           settings->accumulator == ACCUMULATE_AUTO && !call->context->plan &&
           rows->dtype == TN_FLOAT32 && rows->affine_dtype == TN_FLOAT32 && rows->rows > 0 &&
           rows->plane >= SMALLEST_PLANE;
}
