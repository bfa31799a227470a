/* distributed/batch_norm.c repeats these formulas, for shards. */
#include "backends/replay/channels.h"
#include "backends/replay/portable/portable.h"

static Elements inverse_deviation(Replay r, const BatchNorm *norm, Elements variance) {
    return inverse_root(r, added(r, variance, number(norm->eps)));
}

static Elements updated(Replay r, const BatchNorm *norm, const PerChannel *running, Elements x) {
    const Elements kept =
        multiplied(r, or_else(per_channel(norm, running), 0), number(1 - norm->momentum));
    return multiplied_and_added(r, number(norm->momentum), x, kept);
}

static Statistics statistics_of(Replay r, const BatchNorm *norm) {
    if (!norm->training)
        return (Statistics){per_channel(norm, &norm->running_mean),
                            .invstd =
                                inverse_deviation(r, norm, per_channel(norm, &norm->running_var))};
    const Folded moments = moments_of(r, channel_folding(r, sum_rule, norm));
    const Elements unbiased = divided(r, moments.second, number((double)channel_length(norm) - 1));
    return (Statistics){moments.first,
                        inverse_deviation(r, norm, divided(r, moments.second, moments.count)),
                        updated(r, norm, &norm->running_mean, moments.first),
                        updated(r, norm, &norm->running_var, unbiased)};
}

tn_status portable_batch_norm(Launch *launch, const void *problem) {
    const BatchNorm *norm = problem;
    tn_status status;
    const Replay r = replay_start(launch, &status, norm->dtype);
    const Statistics statistics = statistics_of(r, norm);
    const Transform transform = {MAP_NORMALISE,
                                 .coefficients = {statistics.mean, number(1),
                                                  multiplied(r, statistics.invstd, weight_of(norm)),
                                                  bias_of(norm)}};
    write_batch_norm(r, norm, &statistics, &transform);
    launch->kernel = "portable_batch_norm";
    return status;
}

tn_status portable_batch_norm_backward(Launch *launch, const void *problem) {
    const BatchNorm *norm = problem;
    tn_status status;
    const Replay r = replay_start(launch, &status, norm->dtype);
    const Elements mean =
        per_channel(norm, norm->training ? &norm->save_mean : &norm->running_mean);
    const Elements invstd =
        norm->training ? per_channel(norm, &norm->save_invstd) : statistics_of(r, norm).invstd;
    Folding folding = channel_folding(r, pair_rule, norm);
    folding.gradient = norm->grad_out;
    folding.centres = mean;
    const Folded sums = folded(r, folding);

    const Elements dx = whole(norm, norm->output), dy = whole(norm, norm->grad_out),
                   count = number((double)channel_length(norm));
    const Elements scale = spread(norm, multiplied(r, invstd, weight_of(norm)));
    const Elements slope =
        multiplied(r, multiplied(r, divided(r, sums.second, count), invstd), invstd);
    if (norm->training)
        map_into(unfused(r), dx, MAP_PROJECT_THEN_CENTRE,
                 INPUTS(dy, whole(norm, norm->input), spread(norm, mean), spread(norm, slope),
                        spread(norm, divided(r, sums.first, count)), scale));
    else
        map_into(r, dx, MAP_MULTIPLY, INPUTS(dy, scale));
    map_into(r, per_channel(norm, &norm->grad_weight), MAP_MULTIPLY, INPUTS(sums.second, invstd));
    store(r, per_channel(norm, &norm->grad_bias), sums.first);
    launch->kernel = "portable_batch_norm_backward";
    return status;
}
