#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "backends/exact/work.h"
#include "ops/optim/problem.h"

static double number_or(DeviceNumber number, double absent) {
    return number.data ? load(number.data, number.dtype, 0) : absent;
}

/* Unscales x[STEP_GRAD], and returns the gradient that the optimizer descends. */
static Real effective_gradient(const Step *step, Real *x) {
    x[STEP_GRAD] = quotient(x[STEP_GRAD], real(number_or(step->grad_scale, 1)));
    const Real grad = step->maximize ? negative(x[STEP_GRAD]) : x[STEP_GRAD];
    if (step->weight_decay == 0 || step->kind == STEP_ADAMW) return grad;
    return add(grad, mul(real(step->weight_decay), x[STEP_PARAM]));
}

static Real next_moment(const MomentRates *rates, Real moment, Real term) {
    return add(mul(real(rates->decay), moment), mul(sub(whole(1), real(rates->damping)), term));
}

static void sgd(const Step *step, Real *x) {
    Real direction = effective_gradient(step, x);
    if (x[STEP_FIRST]) {
        x[STEP_FIRST] =
            step->is_first_step ? direction : next_moment(&step->first, x[STEP_FIRST], direction);
        direction = step->nesterov ? add(direction, mul(real(step->first.decay), x[STEP_FIRST]))
                                   : x[STEP_FIRST];
    }
    x[STEP_PARAM] = sub(x[STEP_PARAM], mul(real(step->lr), direction));
}

static Real unbiased(const Step *step, const MomentRates *rates, Real moment) {
    const Real decayed = power(real(rates->decay), real(number_or(step->number, 1)));
    return quotient(moment, sub(whole(1), decayed));
}

static void adam(const Step *step, Real *x) {
    const Real grad = effective_gradient(step, x), lr = real(step->lr);
    x[STEP_FIRST] = next_moment(&step->first, x[STEP_FIRST], grad);
    x[STEP_SECOND] = next_moment(&step->second, x[STEP_SECOND], square(grad));
    if (!x[STEP_PEAK] || mpfr_less_p(x[STEP_PEAK], x[STEP_SECOND])) x[STEP_PEAK] = x[STEP_SECOND];
    const Real spread = square_root(unbiased(step, &step->second, x[STEP_PEAK]));
    Real direction =
        quotient(unbiased(step, &step->first, x[STEP_FIRST]), add(spread, real(step->eps)));
    if (step->kind == STEP_ADAMW && step->weight_decay != 0)
        direction = add(direction, mul(real(step->weight_decay), x[STEP_PARAM]));
    x[STEP_PARAM] = sub(x[STEP_PARAM], mul(lr, direction));
}

static void update_scale(const Step *step, Real *x) {
    const Real streak = add(x[STEP_FIRST], whole(1));
    x[STEP_FIRST] = whole(0);
    if (!mpfr_zero_p(x[STEP_GRAD])) {
        x[STEP_PARAM] = mul(x[STEP_PARAM], real(step->backoff_factor));
    } else if (mpfr_equal_p(streak, whole(step->growth_interval))) {
        const Real grown = mul(x[STEP_PARAM], real(step->growth_factor));
        if (isfinite((float)odd_double(grown))) x[STEP_PARAM] = grown;
    } else {
        x[STEP_FIRST] = streak;
    }
}

static void update(const Step *step, Real *x) {
    switch (step->kind) {
    case STEP_SGD: sgd(step, x); break;
    case STEP_ADAM:
    case STEP_ADAMW: adam(step, x); break;
    case STEP_UNSCALE:
        x[STEP_PARAM] = mul(x[STEP_PARAM], real(number_or(step->inv_scale, 1)));
        break;
    case STEP_UPDATE_SCALE: update_scale(step, x); break;
    }
}

static void update_element(const void *problem, int64_t index, int worker) {
    (void)worker;
    const Step *step = problem;
    const StepTensor *tensors = step->tensors;
    Real x[STEP_TENSORS] = {NULL};
    for (int k = 0; k < STEP_TENSORS; k++)
        if (tensors[k].input) x[k] = real(load(tensors[k].input, tensors[k].dtype, index));
    if (number_or(step->found_inf, 0) != 1) update(step, x);
    for (int k = 0; k < STEP_TENSORS; k++)
        if (tensors[k].output) store(tensors[k].output, tensors[k].dtype, index, x[k]);
}

static float next_found_inf(const Step *step) {
    const StepTensor *gradient = &step->tensors[STEP_PARAM];
    for (int64_t i = 0; i < step->count; i++)
        if (!isfinite(load(gradient->input, gradient->dtype, i))) return 1;
    return *step->met_before;
}

tn_status exact_step(Launch *launch, const void *problem) {
    const Step *step = problem;
    const float found_inf = step->kind == STEP_UNSCALE ? next_found_inf(step) : 0;
    TRY(run_work(launch, (Work){"step", step->count, 1, update_element, step}));
    if (step->kind == STEP_UNSCALE) *step->met_non_finite = found_inf;
    return TN_OK;
}
