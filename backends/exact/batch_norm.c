/* An item is a channel. */
#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "backends/exact/moments.h"
#include "backends/exact/work.h"
#include "ops/batch_norm/problem.h"

static int64_t channel_size(const BatchNorm *norm) {
    return norm->outer * norm->inner;
}

/* Where a channel's element i lies in the big tensors. */
static int64_t index_of(const BatchNorm *norm, int64_t channel, int64_t i) {
    return (i / norm->inner * norm->channels + channel) * norm->inner + i % norm->inner;
}

static double parameter(const PerChannel *values, int64_t channel, double absent) {
    return values->data ? load(values->data + channel * values->stride, values->dtype, 0) : absent;
}

static void report(const PerChannel *values, int64_t channel, Real x) {
    if (values->data) store(values->data + channel * values->stride, values->dtype, 0, x);
}

static Moments batch_moments(const BatchNorm *norm, int64_t channel) {
    PowerSums sums;
    power_sums_start(&sums);
    for (int64_t i = 0; keep_going(i, channel_size(norm)); i++)
        power_sums_add(&sums, load(norm->input, norm->dtype, index_of(norm, channel, i)));
    return moments_about_mean(&sums);
}

static Moments running_moments(const BatchNorm *norm, int64_t channel) {
    return (Moments){whole(1), real(parameter(&norm->running_mean, channel, 0)),
                     real(parameter(&norm->running_var, channel, 0))};
}

/* Moves a running statistic towards numerator / denominator. */
static void update_running(const BatchNorm *norm, const PerChannel *running, int64_t channel,
                           Real numerator, Real denominator) {
    RealSlot *mark = reals_mark();
    Real momentum = real(norm->momentum);
    Real kept = mul(sub(whole(1), momentum), real(parameter(running, channel, 0)));
    report(running, channel,
           quotient(add(mul(momentum, numerator), mul(kept, denominator)), denominator));
    reals_release(mark);
}

static void forward_channel(const void *problem, int64_t channel, int worker) {
    (void)worker;
    const BatchNorm *norm = problem;
    const double weight = parameter(&norm->weight, channel, 1),
                 bias = parameter(&norm->bias, channel, -0.0);
    const Moments moments =
        norm->training ? batch_moments(norm, channel) : running_moments(norm, channel);
    Deviation deviation = deviation_of(moments, norm->eps);
    Real count = moments.count;
    if (norm->training) {
        /* PyTorch gives a channel that does not vary an inverse deviation of 0. */
        if (mpfr_zero_p(deviation.value)) deviation.value = real((double)INFINITY);
        update_running(norm, &norm->running_mean, channel, moments.total, count);
        update_running(norm, &norm->running_var, channel, moments.spread,
                       sub(square(count), count));
    }
    report(&norm->save_mean, channel, quotient(moments.total, count));
    report(&norm->save_invstd, channel, quotient(count, deviation.value));

    RealSlot *mark = reals_mark();
    for (int64_t i = 0; keep_going(i, channel_size(norm)); i++) {
        const int64_t at = index_of(norm, channel, i);
        store(norm->output, norm->dtype, at,
              normalised(moments, deviation, load(norm->input, norm->dtype, at), weight, bias));
        reals_release(mark);
    }
}

static Gradients sum_gradients(const BatchNorm *norm, int64_t channel, Real mean) {
    Sum total;
    sum_start(&total);
    Real dot = whole(0);
    for (int64_t i = 0; keep_going(i, channel_size(norm)); i++) {
        const int64_t at = index_of(norm, channel, i);
        const double x = load(norm->input, norm->dtype, at),
                     dy = load(norm->grad_out, norm->dtype, at);
        sum_add(&total, dy);
        dot = replace(dot, add(dot, mul(real(dy), sub(real(x), mean))));
    }
    return (Gradients){whole(channel_size(norm)), mean, .total = sum_total(&total), .dot = dot};
}

static void backward_in_training(const void *problem, int64_t channel, int worker) {
    (void)worker;
    const BatchNorm *norm = problem;
    const double weight = parameter(&norm->weight, channel, 1);
    Gradients sums = sum_gradients(norm, channel, real(parameter(&norm->save_mean, channel, 0)));
    sums.rstd = real(parameter(&norm->save_invstd, channel, 0));
    report(&norm->grad_weight, channel, mul(sums.dot, sums.rstd));
    report(&norm->grad_bias, channel, sums.total);

    RealSlot *mark = reals_mark();
    for (int64_t i = 0; norm->output && keep_going(i, channel_size(norm)); i++) {
        const int64_t at = index_of(norm, channel, i);
        store(norm->output, norm->dtype, at,
              gradient_before_norm(&sums, load(norm->input, norm->dtype, at),
                                   real(load(norm->grad_out, norm->dtype, at)), weight));
        reals_release(mark);
    }
}

/* Here the statistics do not depend on the input. */
static void backward_in_inference(const void *problem, int64_t channel, int worker) {
    (void)worker;
    const BatchNorm *norm = problem;
    const Moments moments = running_moments(norm, channel);
    const Gradients sums = sum_gradients(norm, channel, moments.total);
    Real weight = real(parameter(&norm->weight, channel, 1)),
         deviation = deviation_of(moments, norm->eps).value;
    report(&norm->grad_weight, channel, quotient(sums.dot, deviation));
    report(&norm->grad_bias, channel, sums.total);

    RealSlot *mark = reals_mark();
    for (int64_t i = 0; norm->output && keep_going(i, channel_size(norm)); i++) {
        const int64_t at = index_of(norm, channel, i);
        store(norm->output, norm->dtype, at,
              quotient(mul(real(load(norm->grad_out, norm->dtype, at)), weight), deviation));
        reals_release(mark);
    }
}

tn_status exact_batch_norm(Launch *launch, const void *problem) {
    const BatchNorm *norm = problem;
    return run_work(
        launch, (Work){"batch_norm", norm->channels, channel_size(norm), forward_channel, norm});
}

tn_status exact_batch_norm_backward(Launch *launch, const void *problem) {
    const BatchNorm *norm = problem;
    return run_work(launch,
                    (Work){"batch_norm_backward", norm->channels, channel_size(norm),
                           norm->training ? backward_in_training : backward_in_inference, norm});
}
