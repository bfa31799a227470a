/* PyTorch's kernels are in ATen's native/cpu/{Max,Avg,AdaptiveMax,AdaptiveAvg}PoolKernel.cpp,
 * native/{AveragePool3d,AdaptiveAveragePooling3d}.cpp, and the files of native/cuda that the
 * comments below name. backends/replay/pool.c has the steps of each. col2im's are in
 * native/im2col.h and native/cuda/im2col.cuh. */
#include "ops/pool/plan.h"

#include "dispatch/planner.h"
#include "dispatch/promotion.h"
#include "runtime/plan_layout.h"

static const char *const variants[] = {
    [POOL_PORTABLE] = "portable", [POOL_CPU] = "cpu", [POOL_GPU] = "gpu"};

static const PlanMember members[] = {
    PLAN_NUMBER(PoolPlan, accumulator, FIELD_ACCUMULATOR),
    PLAN_VARIANT(PoolPlan, variant),
    PLAN_NUMBER(PoolPlan, reciprocal, FIELD_RECIPROCAL),
};

static const PlanLayout layout = {PLAN_MEMBERS(members), PLAN_VARIANTS(variants)};

enum { RULE_STRAY_INDICES, RULE_AVERAGE, RULE_ADAPTIVE, RULE_BACKWARD, RULE_RACING, RULE_FAULTY };

static const FidelityRule rules[] = {
    [RULE_STRAY_INDICES] = {"channels-last max pooling with indices, in the kernels that misplace "
                            "a window of only -inf",
                            TN_ASSUMED, TN_ASSUMED, TN_ASSUMED, TN_RESTS_ON_PYTORCH},
    [RULE_AVERAGE] = {"average pooling", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED,
                      TN_RESTS_ON_PYTORCH},
    [RULE_ADAPTIVE] = {"adaptive average pooling to more than one pixel, which is otherwise a mean",
                       TN_VERIFIED, TN_VERIFIED, TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_BACKWARD] = {"the backward ops of pooling, and col2im", TN_VERIFIED, TN_VERIFIED,
                       TN_VERIFIED, TN_RESTS_ON_PYTORCH},
    [RULE_RACING] = {"the same, where three or more windows may add to one gradient atomically",
                     TN_IMITATES_NOTHING, TN_APPROXIMATE, TN_APPROXIMATE, TN_RESTS_ON_ATOMICS},
    [RULE_FAULTY] = {"avg_pool2d_backward with channels last and padding, which PyTorch gets wrong "
                     "on a GPU",
                     TN_IMITATES_NOTHING, TN_IMITATES_NOTHING, TN_IMITATES_NOTHING,
                     TN_RESTS_ON_PYTORCH},
};

/* An upper bound on the windows that hold one input, along one axis. */
static int64_t overlap_along(const Pool *pool, int axis) {
    const int64_t inputs = axis_size(&pool->input, axis), outputs = axis_size(&pool->output, axis);
    if (pool->is_adaptive)
        return inputs % outputs == 0 ? 1 : ceil_div(outputs, inputs) + (outputs % inputs != 0);
    const Window *window = &pool->windows[axis];
    return min_i64(outputs, ceil_div(window_reach(window), window->stride));
}

static int64_t overlap_of(const Pool *pool) {
    return overlap_along(pool, AXIS_Z) * overlap_along(pool, AXIS_Y) * overlap_along(pool, AXIS_X);
}

static bool is_padded(const Pool *pool) {
    return pool->windows[AXIS_Z].padding || pool->windows[AXIS_Y].padding ||
           pool->windows[AXIS_X].padding;
}

/* avg_pool3d_backward_out_cuda, in AveragePool3d.cu */
static GpuGradient gpu_average_gradient_3d(const Pool *pool) {
    bool has_unit_strides = true, overlaps = false;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        has_unit_strides &= pool->windows[axis].stride == 1;
        overlaps |= pool->windows[axis].stride < pool->windows[axis].size;
    }
    if (has_unit_strides && !is_padded(pool)) return GATHERS_SUM;
    return overlaps ? ADDS_ATOMICALLY : STORES_SHARES;
}

GpuGradient gpu_gradient_of(const Pool *pool) {
    const bool is_3d = pool->spatial_rank == 3, takes_maximum = pool->function == POOL_MAX;
    if (!pool->is_adaptive) { /* DilatedMaxPool{2,3}d.cu and AveragePool2d.cu */
        if (!is_3d) return GATHERS_SHARES;
        return takes_maximum ? ADDS_ATOMICALLY : gpu_average_gradient_3d(pool);
    }
    /* AdaptiveAveragePooling{,3d}.cu and AdaptiveMaxPooling{2,3}d.cu */
    const bool gathers = is_3d ? overlap_of(pool) == 1 : !takes_maximum && pool->channels_last;
    return gathers ? GATHERS_SHARES : ADDS_ATOMICALLY;
}

static const FidelityRule *gpu_backward_rule(const Pool *pool) {
    /* avg_pool2d_backward_out_cuda_frame_nhwc leaves the padding out when it finds the windows. */
    if (pool->function == POOL_AVERAGE && pool->channels_last && is_padded(pool))
        return &rules[RULE_FAULTY];
    /* Two terms have one sum in either order. */
    const bool races = gpu_gradient_of(pool) == ADDS_ATOMICALLY && overlap_of(pool) > 2;
    return &rules[races ? RULE_RACING : RULE_BACKWARD];
}

/* Where no element exceeds -inf, max_pool_forward_nhwc gives the index 0, and the scalar tail of
 * cpu_max_pool_channels_last leaves the depth out. */
static bool may_misplace(const EmulationTarget *target, const Pool *pool) {
    return pool->indices.data && pool->channels_last && !pool->is_adaptive &&
           target->kind == (pool->spatial_rank == 3 ? TARGET_CPU : TARGET_GPU);
}

static const FidelityRule *rule_of(const EmulationTarget *target, const Pool *pool) {
    const bool averages = pool->function == POOL_AVERAGE;
    if (target->kind == TARGET_CPU && averages && !pool->is_adaptive && pool->spatial_rank == 3 &&
        is_16_bit_float(pool->dtype))
        return NULL; /* PyTorch has no such kernel */
    if (pool->is_backward)
        return target->kind == TARGET_GPU ? gpu_backward_rule(pool) : &rules[RULE_BACKWARD];
    if (!averages) return may_misplace(target, pool) ? &rules[RULE_STRAY_INDICES] : &unrounded_rule;
    return &rules[pool->is_adaptive ? RULE_ADAPTIVE : RULE_AVERAGE];
}

static PoolPlan cpu_plan(const Pool *pool) {
    const bool adds_in_place = pool->is_backward || (pool->is_adaptive && pool->spatial_rank == 3);
    return (PoolPlan){adds_in_place ? pool->dtype : value_type(pool->dtype), .variant = POOL_CPU};
}

static PoolPlan gpu_plan(const Pool *pool) {
    const bool sums_first = pool->is_backward && gpu_gradient_of(pool) == GATHERS_SUM;
    const bool adds_in_place =
        pool->is_backward && (pool->is_adaptive || pool->spatial_rank == 3) && !sums_first;
    const bool is_nhwc_average =
        pool->function == POOL_AVERAGE && pool->is_adaptive && pool->channels_last;
    return (PoolPlan){adds_in_place ? pool->dtype : value_type(pool->dtype), POOL_GPU,
                      .reciprocal = sums_first || is_nhwc_average};
}

static tn_status imitate(void *storage, const FidelityRule **rule, const EmulationTarget *target,
                         const void *problem) {
    PoolPlan *plan = storage;
    *rule = rule_of(target, problem);
    switch (target->kind) {
    case TARGET_NONE: *plan = (PoolPlan){target->accumulator, .variant = POOL_PORTABLE}; break;
    case TARGET_CPU: *plan = cpu_plan(problem); break;
    case TARGET_GPU: *plan = gpu_plan(problem); break;
    }
    return TN_OK;
}

static bool plan_portably(void *storage, tn_dtype accumulator, const void *problem) {
    (void)problem;
    *(PoolPlan *)storage = (PoolPlan){accumulator, POOL_PORTABLE, .is_portable = true};
    return true;
}

const Planner pool_planner = {&layout, imitate, plan_portably, PLANNER_RULES(rules)};
