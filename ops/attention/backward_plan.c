#include "ops/attention/backward_plan.h"

#include "dispatch/invariant.h"
#include "dispatch/planner.h"
#include "dispatch/profile.h"
#include "ops/attention/backward_problem.h"
#include "runtime/plan_layout.h"

static const PlanMember members[] = {
    PLAN_VARIANT(AttentionBackwardPlan, variant),
    PLAN_NUMBER(AttentionBackwardPlan, tensor_core.block, FIELD_TENSOR_CORE),
    PLAN_NUMBER(AttentionBackwardPlan, tensor_core.fraction_bits, FIELD_TENSOR_CORE_BITS),
    PLAN_NUMBER(AttentionBackwardPlan, key_block, FIELD_KEY_BLOCK),
    PLAN_NUMBER(AttentionBackwardPlan, rounds_weights, FIELD_WEIGHTS),
    PLAN_NUMBER(AttentionBackwardPlan, math_function, FIELD_MATH_FUNCTION),
    PLAN_NUMBER(AttentionBackwardPlan, splits, FIELD_SLICES),
};

static const char *const variants[] = {
    [GRADIENTS_BY_CUDNN] = "cudnn",
    [GRADIENTS_BY_FLASH] = "flash",
    [GRADIENTS_BY_EFFICIENT] = "efficient",
    [GRADIENTS_INVARIANT] = "invariant",
};

static const PlanLayout layout = {PLAN_MEMBERS(members), PLAN_VARIANTS(variants)};

enum { RULE_CUDNN, RULE_CUDNN_ONE_QUERY, RULE_FLASH, RULE_EFFICIENT, RULE_RACING, RULE_OTHER_GPU };

static const FidelityRule rules[] = {
    [RULE_CUDNN] = {"the backward op of cuDNN's attention, for up to 256 keys", TN_IMITATES_NOTHING,
                    TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_CUDNN},
    /* It turns more infinities into NaN than the model does. */
    [RULE_CUDNN_ONE_QUERY] = {"the same for one query", TN_IMITATES_NOTHING, TN_ASSUMED, TN_ASSUMED,
                              TN_RESTS_ON_CUDNN},
    [RULE_FLASH] = {"FlashAttention's backward op, for up to two blocks of keys or without atomics",
                    TN_IMITATES_NOTHING, TN_VERIFIED, TN_IMITATES_NOTHING, TN_RESTS_ON_PYTORCH},
    [RULE_EFFICIENT] =
        {"memory-efficient attention's backward op, where it does not split the keys",
         TN_IMITATES_NOTHING, TN_VERIFIED, TN_IMITATES_NOTHING, TN_RESTS_ON_PYTORCH},
    [RULE_RACING] = {"attention's backward ops, where blocks of keys race to add to the query's "
                     "gradient",
                     TN_IMITATES_NOTHING, TN_APPROXIMATE, TN_APPROXIMATE, TN_RESTS_ON_ATOMICS},
    [RULE_OTHER_GPU] = {"the backward ops of memory-efficient attention before sm_80, and of "
                        "cuDNN's on any GPU but sm_90",
                        TN_IMITATES_NOTHING, TN_APPROXIMATE, TN_ASSUMED, TN_RESTS_ON_NOTHING},
};

/* The most blocks of keys that add to the gradient of one query. */
static int64_t blocks_in_sight(const AttentionBackwardPlan *plan, const Attention *attention) {
    const int64_t keys =
        attention->is_causal ? min_i64(attention->keys, attention->queries) : attention->keys;
    return ceil_div(keys, plan->key_block);
}

/* Two atomic additions to a zero give the same sum in either order. */
static bool atomics_race(const AttentionBackwardPlan *plan, const Attention *attention) {
    return blocks_in_sight(plan, attention) > 2;
}

static int plan_cudnn(AttentionBackwardPlan *plan, const EmulationTarget *target,
                      const Attention *attention) {
    plan->variant = GRADIENTS_BY_CUDNN;
    plan->key_block = 128;
    plan->query_block = 64;
    plan->delta_threads = MOST_DELTA_THREADS;
    if (atomics_race(plan, attention)) return RULE_RACING;
    if (target->gpu->compute_capability != 90) return RULE_OTHER_GPU;
    return attention->queries > 1 ? RULE_CUDNN : RULE_CUDNN_ONE_QUERY;
}

/* The tiles are those of flash_bwd_launch_template.h, for a GPU with an A100's shared memory. */
static int plan_flash(AttentionBackwardPlan *plan, const EmulationTarget *target,
                      const Attention *attention) {
    const int64_t size = attention->head_size, heads = attention->batch * attention->query.count;
    plan->variant = GRADIENTS_BY_FLASH;
    plan->key_block = size <= 128 ? 128 : 64;
    plan->query_block = size <= 64 ? 128 : 64;
    plan->delta_threads = size <= 32 || (size > 64 && size <= 96) ? 4 : 8;
    if (target->settings->atomics) return atomics_race(plan, attention) ? RULE_RACING : RULE_FLASH;
    plan->splits = (int)ceil_div(target->gpu->processors, heads);
    plan->keeps_splits_apart = true;
    return RULE_FLASH;
}

/* _efficient_attention_backward, in ATen's transformers/cuda/attention_backward.cu, splits the keys
 * unless there are few of them and many heads, or the splits would need much memory. */
static int efficient_splits(const Attention *attention, int64_t blocks, bool needs_memory) {
    const int64_t heads = attention->batch * attention->query.count;
    if (heads >= 256 && blocks <= 2) return 1;
    return (int)clamp_i64(needs_memory ? min_i64(200 / heads, blocks) : blocks, 1, MOST_SPLITS);
}

/* The tiles are those of kernels/cutlassB.h. The splits take a lock and go on from each other's
 * sums, so even two of them race. */
static int plan_efficient(AttentionBackwardPlan *plan, const EmulationTarget *target,
                          const Attention *attention) {
    const int64_t size = max_i64(attention->head_size, attention->value_size);
    const bool is_narrow = is_16_bit_float(attention->query.dtype);
    plan->variant = GRADIENTS_BY_EFFICIENT;
    plan->tensor_core.block = (int)min_i64(plan->tensor_core.block, 8);
    plan->key_block = is_narrow && size > 64 && size <= 128 ? 128 : 64;
    plan->query_block = size <= 64 ? 64 : 128;
    plan->delta_threads = plan->key_block / WARP;
    plan->splits = target->settings->atomics
                       ? efficient_splits(attention, ceil_div(attention->keys, plan->key_block),
                                          is_narrow && size > 128)
                       : 1;
    if (plan->splits > 1 && blocks_in_sight(plan, attention) > 1) return RULE_RACING;
    return target->gpu->compute_capability >= 80 ? RULE_EFFICIENT : RULE_OTHER_GPU;
}

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    const Attention *attention = &((const AttentionBackward *)problem)->forward;
    const tn_dtype dtype = attention->query.dtype;
    AttentionBackwardPlan *plan = storage;
    *plan = (AttentionBackwardPlan){
        .tensor_core = attention_tensor_core(target, dtype),
        .rounds_weights = is_16_bit_float(dtype),
        .math_function = MATH_CUDA,
        .splits = MOST_SPLITS,
    };
    switch (attention->backend) {
    case BACKEND_CUDNN: *rule = &rules[plan_cudnn(plan, target, attention)]; return TN_OK;
    case BACKEND_FLASH: *rule = &rules[plan_flash(plan, target, attention)]; return TN_OK;
    case BACKEND_EFFICIENT: *rule = &rules[plan_efficient(plan, target, attention)]; return TN_OK;
    case BACKEND_CPU_FLASH:
    case BACKEND_NONE:
    case BACKEND_MATH: break;
    }
    return FAIL(TN_ERROR_UNSUPPORTED, "this backend of attention has no fused kernel");
}

const Planner attention_backward_planner = {&layout, imitate, PLANNER_RULES(rules)};

static const AttentionBackwardPlan tiled_plan = {
    .variant = GRADIENTS_INVARIANT,
    .key_block = GRADIENT_TILE,
    .rounds_weights = true,
    .math_function = MATH_CUDA,
    .splits = 1,
};

bool plan_invariant_attention_backward(void *storage, const Machine *gpu, const Settings *settings,
                                       const void *problem) {
    (void)settings;
    AttentionBackwardPlan *plan = storage;
    *plan = tiled_plan;
    plan->tensor_core =
        gpu->tensor_cores[((const AttentionBackward *)problem)->forward.query.dtype];
    return true;
}

tn_status check_tiled_plan(const AttentionBackwardPlan *plan) {
    if (plan->variant == tiled_plan.variant && plan->key_block == tiled_plan.key_block &&
        plan->rounds_weights && plan->math_function == tiled_plan.math_function &&
        plan->splits == tiled_plan.splits)
        return TN_OK;
    return FAIL(TN_ERROR_UNSUPPORTED,
                "a plan can change only the tensor core of invariant attention's gradients");
}

/* Only Hopper's shared memory holds the tiles of heads that are wider than 128. */
bool differentiates_in_tiles(const Call *call, tn_dtype dtype, int64_t head_size) {
    const tn_device_info *gpu = NULL;
    if (is_invariant(call))
        gpu = &tensor_cores_of(call->device)->info;
    else if (!is_native_on_gpu(call) || tn_device_describe(&gpu, call->device) != TN_OK)
        return false;
    return is_16_bit_float(dtype) && gpu->compute_capability >= 80 &&
           head_size <= (gpu->compute_capability == 90 ? 256 : 128);
}
