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

/* All but the inverse deviation. */
static Statistics statistics_of(Replay r, Elements *variance, const BatchNorm *norm) {
    if (!norm->training) {
        *variance = per_channel(norm, &norm->running_var);
        return (Statistics){.mean = per_channel(norm, &norm->running_mean)};
    }
    const Folded moments = moments_of(r, channel_folding(r, sum_rule, norm));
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

tn_status portable_batch_norm(Launch *launch, const void *problem) {
    BatchNorm norm = *(const BatchNorm *)problem;
    tn_status status;
    const Replay r = replay_start(launch, &status, norm.dtype);
    Elements variance;
    Statistics statistics = statistics_of(r, &variance, &norm);
    const bool has_kernel = launch->executor->float32->kernels[FAMILY_BATCH_NORM];
    if (!has_kernel || norm.save_invstd.data)
        statistics.invstd = inverse_deviation(r, &norm, variance);
    Transform transform = {FUNCTION_normalise,
                           .coefficients = {statistics.mean, number(1), number(1), bias_of(&norm)}};
    if (has_kernel) {
        normalise_as_in_inference(r, &norm, statistics.mean, variance);
        norm.output = NULL;
    } else {
        transform.coefficients[2] = multiplied(r, statistics.invstd, weight_of(&norm));
    }
    write_batch_norm(r, &norm, &statistics, &transform);
    launch->kernel = "portable_batch_norm";
    return status;
}

tn_status portable_batch_norm_backward(Launch *launch, const void *problem) {
    const BatchNorm *norm = problem;
    tn_status status;
    const Replay r = replay_start(launch, &status, norm->dtype);
    const Elements mean =
        per_channel(norm, norm->training ? &norm->save_mean : &norm->running_mean);
    const Elements invstd = norm->training
                                ? per_channel(norm, &norm->save_invstd)
                                : inverse_deviation(r, norm, per_channel(norm, &norm->running_var));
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
        map_into(unfused(r), dx, FUNCTION_project_then_centre,
                 INPUTS(dy, whole(norm, norm->input), spread(norm, mean), spread(norm, slope),
                        spread(norm, divided(r, sums.first, count)), scale));
    else
        map_into(r, dx, FUNCTION_mul, INPUTS(dy, scale));
    map_into(r, per_channel(norm, &norm->grad_weight), FUNCTION_mul, INPUTS(sums.second, invstd));
    store(r, per_channel(norm, &norm->grad_bias), sums.first);
    launch->kernel = "portable_batch_norm_backward";
    return status;
}
