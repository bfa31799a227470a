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

Transform portable_batch_norm_formulas(Replay r, Statistics *statistics, const BatchNorm *norm) {
    Elements variance;
    *statistics = statistics_of(r, &variance, norm);
    statistics->invstd = inverse_root(r, added(r, variance, number(norm->eps)));
    const Elements scale = multiplied(r, statistics->invstd, weight_of(norm));
    return (Transform){FUNCTION_normalise,
                       .coefficients = {statistics->mean, number(1), scale, bias_of(norm)}};
}
