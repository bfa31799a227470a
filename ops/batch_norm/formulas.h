/* Batch norm's formulas, for every backend. Both directions reduce each channel, derive its
 * coefficients from that, and map each element. */
#pragma once

#include "ops/batch_norm/problem.h"
#include "ops/reduce/formulas.h"

typedef struct Coefficients {
    Value mean, scale, shift, slope;
} Coefficients;

FORMULA Value channel_load(const PerChannel *values, int64_t channel, Value absent) {
    return values->data ? load_value(values->data + channel * values->stride, values->dtype)
                        : absent;
}

FORMULA void channel_store(const PerChannel *values, int64_t channel, Value x) {
    if (values->data) store_value(values->data + channel * values->stride, values->dtype, x);
}

FORMULA void update_running(const BatchNorm *norm, const PerChannel *running, int64_t channel,
                            Value x) {
    const Value momentum = (Value)norm->momentum;
    channel_store(running, channel,
                  momentum * x + (Value)(1 - norm->momentum) * channel_load(running, channel, 0));
}

FORMULA Value running_invstd(const BatchNorm *norm, int64_t channel) {
    return 1 / sqrt(channel_load(&norm->running_var, channel, 0) + (Value)norm->eps);
}

FORMULA Value batch_invstd(const BatchNorm *norm, Partial moments) {
    const Value padded_variance = moments.second / (Value)moments.n + (Value)norm->eps;
    return padded_variance == 0 ? 0 : 1 / sqrt(padded_variance);
}

FORMULA Coefficients coefficients_of(const BatchNorm *norm, int64_t channel, Value mean,
                                     Value invstd) {
    const Coefficients coefficients = {mean, invstd * channel_load(&norm->weight, channel, 1),
                                       channel_load(&norm->bias, channel, 0), 0};
    return coefficients;
}

/* Also writes the channel's statistics. `moments` matters only in training. */
FORMULA Coefficients forward_coefficients(const BatchNorm *norm, int64_t channel, Partial moments) {
    const Value mean =
                    norm->training ? moments.value : channel_load(&norm->running_mean, channel, 0),
                invstd =
                    norm->training ? batch_invstd(norm, moments) : running_invstd(norm, channel);
    const Coefficients coefficients = coefficients_of(norm, channel, mean, invstd);
    if (norm->training) {
        update_running(norm, &norm->running_mean, channel, mean);
        update_running(norm, &norm->running_var, channel, moments.second / (Value)(moments.n - 1));
    }
    channel_store(&norm->save_mean, channel, mean);
    channel_store(&norm->save_invstd, channel, invstd);
    return coefficients;
}

/* Centring first keeps the digits that x * scale - mean * scale would cancel. */
FORMULA Value normalise(Value x, Coefficients c) {
    return fma(x - c.mean, c.scale, c.shift);
}

FORMULA Value backward_mean(const BatchNorm *norm, int64_t channel) {
    return channel_load(norm->training ? &norm->save_mean : &norm->running_mean, channel, 0);
}

/* `sums` pairs the sum of dy with that of dy * (x - mean). Also writes the parameters' gradients.
 */
FORMULA Coefficients backward_coefficients(const BatchNorm *norm, int64_t channel, Partial sums) {
    const Value invstd = norm->training ? channel_load(&norm->save_invstd, channel, 0)
                                        : running_invstd(norm, channel);
    const Value count = (Value)(norm->outer * norm->inner);
    channel_store(&norm->grad_weight, channel, sums.second * invstd);
    channel_store(&norm->grad_bias, channel, sums.value);
    const Coefficients coefficients = {backward_mean(norm, channel),
                                       invstd * channel_load(&norm->weight, channel, 1),
                                       sums.value / count, sums.second / count * invstd * invstd};
    return coefficients;
}

/* Only in training do the statistics depend on the input. */
FORMULA Value input_gradient(Value x, Value dy, Coefficients c, bool training) {
    return (training ? fma(c.mean - x, c.slope, dy - c.shift) : dy) * c.scale;
}
