/* The forward batch norm, and the formulas of PyTorch's own GPU kernels. */
#include "backends/replay/channels.h"

Statistics running_statistics(Replay r, const BatchNorm *norm) {
    const Elements variance = per_channel(norm, &norm->running_var);
    return (Statistics){per_channel(norm, &norm->running_mean),
                        .invstd = inverse_root(r, added(r, variance, number(norm->eps)))};
}

static Reduced moments_of(Replay r, const BatchNorm *norm) {
    static const Reducer planes = {UPDATE_WELFORD, UPDATE_WELFORD, COMBINE_PLANES, COMBINE_PLANES,
                                   3};
    static const Reducer columns = {UPDATE_WELFORD_HALF_FUSED, UPDATE_WELFORD_HALF_FUSED,
                                    COMBINE_COLUMNS, COMBINE_OWN_COLUMNS, 3};
    if (batch_norm_plan(r)->variant != BN_GPU_STRIDED)
        return reduced(
            r, channel_reduction(
                   r, batch_norm_plan(r)->variant == BN_GPU_COLUMNS ? columns : planes, norm));
    return reduced(r, norm->scattered ? planned_reduction(r, welford_reducer, norm->scattered)
                                      : channel_reduction(r, welford_reducer, norm));
}

static Elements updated(Replay r, const BatchNorm *norm, const PerChannel *running, Elements x) {
    const Elements momentum = number(norm->momentum), old = or_else(per_channel(norm, running), 0);
    return multiplied_and_added(r, x, momentum,
                                multiplied(r, subtracted(r, number(1), momentum), old));
}

static Statistics batch_statistics(Replay r, const BatchNorm *norm) {
    const double count = (double)channel_length(norm);
    Reduced moments = moments_of(r, norm);
    if (batch_norm_plan(r)->variant == BN_GPU_STRIDED && norm->dtype == TN_FLOAT16)
        moments.first = rounded(r, TN_FLOAT16, moments.first);
    const Elements variance = divided(r, moments.second, number(count));
    return (Statistics){
        moments.first, inverse_root(r, added(r, variance, number(norm->eps))),
        updated(r, norm, &norm->running_mean, moments.first),
        updated(r, norm, &norm->running_var, multiplied(r, variance, number(count / (count - 1))))};
}

static Transform gpu_batch_norm_formulas(Replay r, Statistics *statistics, const BatchNorm *norm) {
    *statistics = (norm->training ? batch_statistics : running_statistics)(r, norm);
    return (Transform){FUNCTION_normalise, .coefficients = {statistics->mean, weight_of(norm),
                                                            statistics->invstd, bias_of(norm)}};
}

static void write_batch_norm(Replay r, const BatchNorm *norm, const Statistics *statistics,
                             const Transform *transform) {
    Elements inputs[1 + COUNT_OF(transform->coefficients)] = {whole(norm, norm->input)};
    for (int i = 0; i < COUNT_OF(transform->coefficients); i++)
        inputs[1 + i] = spread(norm, transform->coefficients[i]);
    map_into(transform->unfused ? unfused(r) : r, whole(norm, norm->output), transform->function,
             inputs);
    store(r, per_channel(norm, &norm->save_mean), statistics->mean);
    store(r, per_channel(norm, &norm->save_invstd), statistics->invstd);
    if (!norm->training) return;
    store(r, per_channel(norm, &norm->running_mean), statistics->running_mean);
    store(r, per_channel(norm, &norm->running_var), statistics->running_var);
}

static BatchNormFormulas *formulas_of(BatchNormVariant variant) {
    switch (variant) {
    case BN_CPU:
    case BN_CPU_COLUMNS:
    case BN_CPU_STRIDED: return cpu_batch_norm_formulas;
    case BN_GPU:
    case BN_GPU_COLUMNS:
    case BN_GPU_STRIDED: return gpu_batch_norm_formulas;
    case BN_CUDNN:
    case BN_CUDNN_LARGE:
    case BN_CUDNN_COLUMNS: return cudnn_batch_norm_formulas;
    case BN_PORTABLE: break;
    }
    return portable_batch_norm_formulas;
}

tn_status replay_batch_norm(Launch *launch, const void *problem) {
    const BatchNorm *norm = problem;
    const BatchNormPlan *plan = launch->plan;
    BatchNormFormulas *const formulas = formulas_of(plan->variant);
    const bool by_cudnn = formulas == cudnn_batch_norm_formulas;
    /* A real GPU's executor has cuDNN itself, and kernels with the portable bits. */
    if ((by_cudnn || plan->variant == BN_PORTABLE) &&
        has_kernel(launch->executor, launch, FAMILY_BATCH_NORM, launch->accumulator, norm))
        return launch_on(launch->executor, launch, FAMILY_BATCH_NORM, launch->accumulator, norm);

    tn_status status;
    Replay r =
        with_sums(replay_start(launch, &status, norm->dtype, plan->sums.fma, plan->math_function),
                  &plan->sums);
    if (by_cudnn || formulas == gpu_batch_norm_formulas) r = as_wide_as_accumulator(r);
    Statistics statistics;
    const Transform transform = formulas(r, &statistics, norm);
    write_batch_norm(r, norm, &statistics, &transform);
    launch->kernel = plan->variant == BN_PORTABLE ? "portable_batch_norm"
                     : by_cudnn                   ? "replay_batch_norm_cudnn"
                                                  : "replay_batch_norm";
    return status;
}
