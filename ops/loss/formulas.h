/* What the negative log-likelihood's kernels do for one place. */
#pragma once

#include "ops/loss/problem.h"
#include "ops/value.h"

typedef struct NllPlace {
    int64_t sample, position, target;
    bool counts;
} NllPlace;

FORMULA NllPlace nll_place(const Nll *nll, int64_t index) {
    const int64_t sample = nll->positions == 1 ? index : index / nll->positions;
    const int64_t target = nll->targets[index];
    const NllPlace place = {sample, index - sample * nll->positions, target,
                            target != nll->ignore_index && is_class(nll, target)};
    return place;
}

FORMULA Value nll_element(const Nll *nll, const char *array, int64_t index) {
    return load_value(array + index * dtype_size(nll->dtype), nll->dtype);
}

/* A term's two factors are both +0 at a place that does not count. */
FORMULA Value nll_weight(const Nll *nll, NllPlace place) {
    if (!place.counts) return 0;
    return nll->weights ? nll_element(nll, nll->weights, place.target) : 1;
}

FORMULA Value nll_surprisal(const Nll *nll, NllPlace place) {
    if (!place.counts) return 0;
    return -load_value(nll->input + place.sample * nll->sample_stride +
                           place.target * nll->class_stride + place.position * nll->position_stride,
                       nll->dtype);
}

FORMULA Value nll_total(const Nll *nll, Value sum, Value weight) {
    return nll->reduction == TN_LOSS_MEAN ? sum / weight : sum;
}

/* The gradient is 0 but for one element at each place that counts. This is where that one lies. */
FORMULA int64_t nll_gradient_index(const Nll *nll, NllPlace place) {
    return (place.sample * nll->classes + place.target) * nll->positions + place.position;
}

FORMULA Value nll_gradient(const Nll *nll, NllPlace place, int64_t index) {
    Value share = nll_element(nll, nll->grad_output, nll->reduction == TN_LOSS_NONE ? index : 0);
    if (nll->reduction == TN_LOSS_MEAN)
        share = round_as(nll->quotient_dtype, share / nll_element(nll, nll->total_weight, 0));
    return -share * nll_weight(nll, place);
}
