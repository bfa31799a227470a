/* One element of a step. With `as_gpu` the roundings are those of adam_math, in ATen's
 * native/cuda/fused_adam_utils.cuh, and of sgd_math, in native/cuda/FusedSgdKernel.cu. */
#pragma once

#include "ops/optim/problem.h"
#include "ops/value.h"

typedef struct Rates {
    Value decay, gain;
} Rates;

/* What is the same for all the elements. */
typedef struct Coefficients {
    bool is_skipped;
    Value grad_scale, inv_scale, sign, lr, weight_decay, eps;
    Value step_size, root_of_correction;
    Rates first, second;
    Value growth_factor, backoff_factor, growth_interval;
    /* Each is 0 or 1. GCC does not vectorise a choice between Values that a bool makes. */
    Value decays_grad, decays_param, has_momentum, has_peak, nesterov, is_first_step, as_gpu;
} Coefficients;

FORMULA Value number_or(DeviceNumber number, Value absent) {
    return number.data ? load_value(number.data, number.dtype) : absent;
}

FORMULA Value bias_correction(const MomentRates *rates) {
    const DeviceNumber power = rates->decay_so_far;
    if (!power.data || power.dtype != TN_FLOAT64) return 1 - number_or(power, 0);
    return (Value)(1 - *(const double *)power.data); /* audit: deliberate */
}

FORMULA Coefficients coefficients_of(const Step *step) {
    Coefficients c;
    c.is_skipped = number_or(step->found_inf, 0) == 1;
    c.grad_scale = number_or(step->grad_scale, 1);
    c.inv_scale = number_or(step->inv_scale, 1);
    c.sign = step->maximize ? -1 : 1;
    c.lr = (Value)step->lr;
    c.weight_decay = (Value)step->weight_decay;
    c.eps = (Value)step->eps;
    c.step_size = c.lr / bias_correction(&step->first);
    c.root_of_correction = sqrt(bias_correction(&step->second));
    c.first.decay = (Value)step->first.decay;
    c.first.gain = step->as_gpu ? 1 - (Value)step->first.damping : (Value)step->first.gain;
    c.second.decay = (Value)step->second.decay;
    c.second.gain = (Value)step->second.gain;
    c.growth_factor = (Value)step->growth_factor;
    c.backoff_factor = (Value)step->backoff_factor;
    c.growth_interval = (Value)step->growth_interval;
    c.decays_grad = (Value)(c.weight_decay != 0 && step->kind != STEP_ADAMW);
    c.decays_param = (Value)(c.weight_decay != 0 && step->kind == STEP_ADAMW);
    c.has_momentum = (Value)(step->tensors[STEP_FIRST].input != NULL);
    c.has_peak = (Value)(step->tensors[STEP_PEAK].input != NULL);
    c.nesterov = step->nesterov;
    c.is_first_step = step->is_first_step;
    c.as_gpu = step->as_gpu;
    return c;
}

/* The same element of each tensor. */
typedef struct StepValues {
    Value param, grad, first, second, peak;
} StepValues;

/* The direction of ascent, from the unscaled gradient. */
FORMULA Value ascent(const Coefficients *c, StepValues x) {
    const Value grad = c->sign * x.grad;
    return c->decays_grad != 0 ? times_plus(c->weight_decay, x.param, grad) : grad;
}

FORMULA StepValues sgd_step(const Coefficients *c, StepValues x) {
    x.grad /= c->grad_scale;
    const Value grad = ascent(c, x), decay = c->first.decay;
    x.first = c->is_first_step != 0 ? grad : times_plus(c->first.gain, grad, decay * x.first);
    const Value ahead = c->nesterov != 0 ? times_plus(decay, x.first, grad) : x.first;
    x.param = times_plus(-c->lr, c->has_momentum != 0 ? ahead : grad, x.param);
    return x;
}

FORMULA Value moving_average(const Coefficients *c, Rates rates, Value average, Value term) {
    const Value gained = c->as_gpu != 0 ? times_plus(-rates.decay, term, term) : rates.gain * term;
    return times_plus(rates.decay, average, gained);
}

FORMULA StepValues adam_step(const Coefficients *c, StepValues x) {
    x.grad /= c->grad_scale;
    const Value grad = ascent(c, x);
    const Value param =
        c->decays_param != 0 ? times_plus(-(c->lr * c->weight_decay), x.param, x.param) : x.param;
    x.first = moving_average(c, c->first, x.first, grad);
    x.second = moving_average(c, c->second, x.second, grad * grad);
    x.peak = ((c->has_peak == 0) | (x.peak < x.second)) ? x.second : x.peak;
    x.param = param - c->step_size * x.first / (sqrt(x.peak) / c->root_of_correction + c->eps);
    return x;
}

FORMULA bool is_non_finite(Value x) {
    return !(fabs(x) < VALUE_HIGHEST);
}

/* A scale that would overflow stays as it is. */
FORMULA StepValues update_scale(const Coefficients *c, StepValues x) {
    const bool backs_off = x.grad != 0, is_due = x.first + 1 == c->growth_interval;
    const Value grown = round_as(TN_FLOAT32, x.param * c->growth_factor);
    x.param = backs_off                          ? x.param * c->backoff_factor
              : (is_due & !is_non_finite(grown)) ? grown
                                                 : x.param;
    x.first = (backs_off | is_due) ? 0 : x.first + 1;
    return x;
}

FORMULA StepValues take_step(StepKind kind, const Coefficients *c, StepValues x) {
    switch (kind) {
    case STEP_SGD: return sgd_step(c, x);
    case STEP_ADAM:
    case STEP_ADAMW: return adam_step(c, x);
    case STEP_UPDATE_SCALE: return update_scale(c, x);
    case STEP_UNSCALE: break;
    }
    x.param *= c->inv_scale;
    return x;
}
