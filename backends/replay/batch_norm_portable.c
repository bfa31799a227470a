/* The portable profile's forward batch norm. distributed/batch_norm.c repeats it for shards. */
#include "backends/replay/channels.h"

static Elements updated(Replay r, const BatchNorm *norm, const PerChannel *running, Elements x) {
    const Elements kept =
        multiplied(r, or_else(per_channel(norm, running), 0), number(1 - norm->momentum));
    return multiplied_and_added(r, number(norm->momentum), x, kept);
}

/* Leaves out the inverse deviation. */
static Statistics statistics_of(Replay r, Elements *variance, const BatchNorm *norm) {
    if (!norm->training) {
        *variance = per_channel(norm, &norm->running_var);
        return (Statistics){.mean = per_channel(norm, &norm->running_mean)};
    }
    const Reduced moments = two_pass_moments(r, channel_reduction(r, sum_reducer, norm));
    const Elements unbiased = divided(r, moments.second, number((double)channel_length(norm) - 1));
    *variance = divided(r, moments.second, moments.count);
    return (Statistics){moments.first,
                        .running_mean = updated(r, norm, &norm->running_mean, moments.first),
                        .running_var = updated(r, norm, &norm->running_var, unbiased)};
}

/* An executor's own batch norm has our formula outside training, and is quicker than a map. */
static void normalise_as_in_inference(Replay r, const BatchNorm *norm, Elements mean,
                                      Elements variance) {
    BatchNorm inference = *norm;
    inference.training = false;
    inference.running_mean = (PerChannel){mean.data, mean.dtype, mean.strides[0]};
    inference.running_var = (PerChannel){variance.data, variance.dtype, variance.strides[0]};
    inference.save_mean.data = inference.save_invstd.data = NULL;
    if (*r.status == TN_OK)
        *r.status = launch_on(r.launch->executor, r.launch, FAMILY_BATCH_NORM, r.dtype, &inference);
}

Transform portable_batch_norm_formulas(Replay r, Statistics *statistics, const BatchNorm *norm) {
    Elements variance;
    *statistics = statistics_of(r, &variance, norm);
    const bool by_kernel =
        has_kernel(r.launch->executor, r.launch, FAMILY_BATCH_NORM, r.dtype, norm);
    if (!by_kernel || norm->save_invstd.data)
        statistics->invstd = inverse_root(r, added(r, variance, number(norm->eps)));
    if (by_kernel) {
        normalise_as_in_inference(r, norm, statistics->mean, variance);
        return (Transform){.function = NO_FUNCTION};
    }
    const Elements scale = multiplied(r, statistics->invstd, weight_of(norm));
    return (Transform){FUNCTION_normalise,
                       .coefficients = {statistics->mean, number(1), scale, bias_of(norm)}};
}
