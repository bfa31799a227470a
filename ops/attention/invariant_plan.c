/* The plan of the invariant profile's attention, which is the same for every shape. */
#include "dispatch/invariant.h"
#include "dispatch/profile.h"
#include "ops/attention/invariant.h"
#include "ops/attention/plan.h"

/* The kernels are built on the instructions that came with sm_80. */
static bool takes_tensor_cores(const Machine *gpu, tn_dtype dtype) {
    return is_16_bit_float(dtype) && gpu->info.compute_capability >= 80;
}

bool has_invariant_attention(const Call *call, tn_dtype dtype) {
    return is_invariant(call) && takes_tensor_cores(tensor_cores_of(call->device), dtype);
}

bool plan_invariant_attention(void *plan, const Machine *gpu, const Settings *settings,
                              const void *problem) {
    (void)settings;
    const tn_dtype dtype = ((const Attention *)problem)->query.dtype;
    if (!takes_tensor_cores(gpu, dtype)) return false;
    *(AttentionPlan *)plan = (AttentionPlan){
        .variant = ATTENTION_INVARIANT,
        .tensor_core = gpu->tensor_cores[dtype],
        .key_block = INVARIANT_KEY_BLOCK,
        .rounds_weights = true,
        .math_function = MATH_CUDA,
        .reciprocal = true,
        .splits = 1,
    };
    return true;
}
