/* The steps in which each variant of a pooling kernel adds and divides. ops/pool/plan.c says where
 * PyTorch's kernels are.
 *
 * In C++, dividing a 16-bit float by an integer rounds the integer to 16 bits, and then the
 * quotient. Many of those kernels do so. */
#include "backends/replay/replay.h"
#include "dispatch/promotion.h"
#include "ops/pool/plan.h"

static tn_dtype narrow_dtype(const Pool *pool) {
    return is_16_bit_float(pool->dtype) ? pool->dtype : TN_NO_DTYPE;
}

static void divide_narrowly(PoolSteps *steps, const Pool *pool) {
    steps->divisor_dtype = steps->quotient_dtype = narrow_dtype(pool);
}

static void take_cpu_steps(PoolSteps *steps, const Pool *pool) {
    enum { VECTOR_BYTES = 32 }; /* also where there is AVX-512 */
    const bool is_3d = pool->spatial_rank == 3;
    if (pool->is_backward || (pool->is_adaptive && is_3d)) divide_narrowly(steps, pool);
    if (!pool->is_adaptive) return;
    steps->division = BY_AXES;
    const int64_t lanes = VECTOR_BYTES / dtype_size(pool->dtype);
    if (pool->source_channels_last && !is_3d)
        steps->vector_channels = pool->input.channels / lanes * lanes;
}

static void take_gpu_forward_steps(PoolSteps *steps, const Pool *pool) {
    if (!pool->is_adaptive || pool->spatial_rank == 3) return;
    steps->division = steps->reciprocal ? BY_COUNT : BY_AXES;
    if (steps->reciprocal) divide_narrowly(steps, pool);
}

static void take_gpu_backward_steps(PoolSteps *steps, const Pool *pool) {
    const GpuGradient kernel = gpu_gradient_of(pool);
    const bool is_3d = pool->spatial_rank == 3;
    steps->divides_sum = kernel == GATHERS_SUM;
    steps->flushes_subnormals = kernel == ADDS_ATOMICALLY && pool->dtype == TN_FLOAT32;
    steps->copies_sole_terms =
        kernel == STORES_SHARES ||
        (kernel == GATHERS_SHARES && pool->function == POOL_MAX && pool->channels_last);
    steps->folds_by_windows = true;
    if (pool->function != POOL_AVERAGE || steps->divides_sum) return;
    if (is_3d && !(pool->is_adaptive && kernel == ADDS_ATOMICALLY)) {
        steps->quotient_dtype = narrow_dtype(pool);
        return;
    }
    divide_narrowly(steps, pool);
    if (!pool->is_adaptive) return;
    steps->division = is_3d ? BY_AXES : BY_AXES_FROM_LAST;
    steps->fuses = steps->reciprocal && !is_16_bit_float(pool->dtype);
}

static PoolSteps steps_of(const PoolPlan *plan, const Pool *pool) {
    PoolSteps steps = {plan->accumulator, BY_COUNT, .reciprocal = plan->reciprocal};
    switch (plan->variant) {
    case POOL_PORTABLE:
        if (pool->is_adaptive && !pool->is_backward && !plan->reciprocal) steps.division = BY_AXES;
        break;
    case POOL_CPU: take_cpu_steps(&steps, pool); break;
    case POOL_GPU:
        (pool->is_backward ? take_gpu_backward_steps : take_gpu_forward_steps)(&steps, pool);
        break;
    }
    return steps;
}

/* The native kernels' gradients are the portable ones. */
static bool has_native_steps(const PoolPlan *plan, const Pool *pool) {
    return pool->is_backward && plan->variant == POOL_PORTABLE && !plan->reciprocal &&
           (plan->accumulator == TN_FLOAT32 || plan->accumulator == TN_FLOAT64);
}

static tn_status run_kernel(Launch *launch, Pool pool) {
    const PoolPlan *plan = launch->plan;
    if (pool.function == POOL_MAX && !pool.is_backward)
        return launch_on(launch->native, launch, FAMILY_POOL, value_type(pool.dtype), &pool);
    if (has_native_steps(plan, &pool))
        return launch_on(launch->native, launch, FAMILY_POOL, plan->accumulator, &pool);
    pool.steps = steps_of(plan, &pool);
    return launch_on(launch->executor, launch, FAMILY_POOL, value_dtype_of(launch), &pool);
}

tn_status replay_pool(Launch *launch, const void *problem) {
    const Pool *pool = problem;
    const bool is_portable = ((const PoolPlan *)launch->plan)->is_portable;
    TRY(run_kernel(launch, *pool));
    if (!is_portable) return TN_OK;
    tn_status status;
    canonicalise_nans(
        replay_start(launch, &status, pool->dtype, FUSES_ALL, MATH_PORTABLE),
        dense(pool_target(pool)->data, pool->dtype, feature_count(pool_target(pool))));
    return status;
}
