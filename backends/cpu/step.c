#include "backends/cpu/run.h"
#include "ops/optim/formulas.h"
#include "runtime/parallel.h"

#include <stdatomic.h>

/* Short runs keep the buffers of five tensors in the first-level cache. Tensors of Values need
 * none.
 */
enum { BUFFERED_RUN = 256 };

typedef struct StepJob {
    const Step *step;
    Coefficients coefficients;
    atomic_bool *met_non_finite;
} StepJob;

/* A tensor that the step lacks is read from the parameter, and written to a buffer. */
typedef struct StepRuns {
    const Value *inputs[STEP_TENSORS];
    Value *outputs[STEP_TENSORS];
    int64_t count;
} StepRuns;

SPECIALISED void step_run(StepKind kind, int tensors, Coefficients c, StepRuns runs) {
    const Value *const *in = runs.inputs;
    Value *const *out = runs.outputs;
#pragma omp simd
    for (int64_t i = 0; i < runs.count; i++) {
        const StepValues x =
            take_step(kind, &c,
                      (StepValues){in[STEP_PARAM][i], in[STEP_GRAD][i], in[STEP_FIRST][i],
                                   in[STEP_SECOND][i], in[STEP_PEAK][i]});
        out[STEP_PARAM][i] = with_canonical_nan(x.param);
        if (tensors > STEP_GRAD) out[STEP_GRAD][i] = with_canonical_nan(x.grad);
        if (tensors > STEP_FIRST) out[STEP_FIRST][i] = with_canonical_nan(x.first);
        if (tensors > STEP_SECOND) out[STEP_SECOND][i] = with_canonical_nan(x.second);
        if (tensors > STEP_PEAK) out[STEP_PEAK][i] = with_canonical_nan(x.peak);
    }
}

/* The usual Adam has no scale, no peak and no gradient to write. With those as constants, its loop
 * is short enough for the processor to overlap the divisions of several turns. */
static bool is_plain_adam(const StepJob *job) {
    const Coefficients *c = &job->coefficients;
    return c->grad_scale == 1 && c->has_peak == 0 && c->as_gpu == 0 &&
           !job->step->tensors[STEP_GRAD].output;
}

static void plain_adam_run(Coefficients c, StepRuns runs) {
    const Value *const *in = runs.inputs;
    Value *const *out = runs.outputs;
    c.grad_scale = 1;
    c.has_peak = c.as_gpu = 0;
#pragma omp simd
    for (int64_t i = 0; i < runs.count; i++) {
        const StepValues x = adam_step(&c, (StepValues){in[STEP_PARAM][i], in[STEP_GRAD][i],
                                                        in[STEP_FIRST][i], in[STEP_SECOND][i], 0});
        out[STEP_PARAM][i] = with_canonical_nan(x.param);
        out[STEP_FIRST][i] = with_canonical_nan(x.first);
        out[STEP_SECOND][i] = with_canonical_nan(x.second);
    }
}

static void skip_run(const StepRuns *runs) {
    for (int64_t i = 0; i < runs->count; i++) {
        Value kept[STEP_TENSORS];
        for (int k = 0; k < STEP_TENSORS; k++)
            kept[k] = runs->inputs[k][i];
        for (int k = 0; k < STEP_TENSORS; k++)
            runs->outputs[k][i] = with_canonical_nan(kept[k]);
    }
}

static bool has_non_finite(const Value *values, int64_t count) {
    int found = 0;
#pragma omp simd reduction(| : found)
    for (int64_t i = 0; i < count; i++)
        found |= is_non_finite(values[i]);
    return found;
}

static void update_run(const StepJob *job, const StepRuns *runs) {
    const Coefficients *c = &job->coefficients;
    if (c->is_skipped) {
        skip_run(runs);
        return;
    }
    switch (job->step->kind) {
    case STEP_SGD: step_run(STEP_SGD, STEP_SECOND, *c, *runs); break;
    case STEP_ADAM:
    case STEP_ADAMW:
        if (is_plain_adam(job))
            plain_adam_run(*c, *runs);
        else
            step_run(STEP_ADAM, STEP_TENSORS, *c, *runs);
        break;
    case STEP_UPDATE_SCALE: step_run(STEP_UPDATE_SCALE, STEP_SECOND, *c, *runs); break;
    case STEP_UNSCALE:
        if (has_non_finite(runs->inputs[STEP_PARAM], runs->count)) *job->met_non_finite = true;
        step_run(STEP_UNSCALE, STEP_GRAD, *c, *runs);
        break;
    }
}

static void update_range(const void *context, int64_t task, int worker) {
    (void)worker;
    const StepJob *job = context;
    const StepTensor *tensors = job->step->tensors;
    const int64_t end = min_i64((task + 1) * GRAIN, job->step->count);
    const int64_t run = is_value_type(tensors[STEP_PARAM].dtype) ? RUN : BUFFERED_RUN;
    /* The padding keeps the buffers out of each other's sets of the cache. */
    _Alignas(CACHE_LINE) Value buffers[STEP_TENSORS][RUN + BUFFERED_RUN];
    for (int64_t first = task * GRAIN; first < end; first += run) {
        StepRuns runs = {.count = min_i64(run, end - first)};
        for (int k = 0; k < STEP_TENSORS; k++) {
            const StepTensor *tensor = &tensors[k];
            const int64_t size = dtype_size(tensor->dtype);
            runs.inputs[k] = tensor->input ? read_run(buffers[k], tensor->input + first * size,
                                                      tensor->dtype, size, runs.count)
                                           : runs.inputs[STEP_PARAM];
            runs.outputs[k] = tensor->output ? run_target(buffers[k], tensor->output + first * size,
                                                          tensor->dtype, size)
                                             : buffers[k];
        }
        update_run(job, &runs);
        for (int k = 0; k < STEP_TENSORS; k++) {
            const int64_t size = dtype_size(tensors[k].dtype);
            if (tensors[k].output)
                write_run(tensors[k].output + first * size, tensors[k].dtype, size, runs.outputs[k],
                          runs.count);
        }
    }
}

tn_status cpu_step(Launch *launch, const void *problem) {
    const Step *step = problem;
    atomic_bool met_non_finite = false;
    if (step->kind == STEP_UNSCALE) *step->met_non_finite = *step->met_before;
    const StepJob job = {step, coefficients_of(step), &met_non_finite};
    parallel_for(launch->threads, ceil_div(step->count, GRAIN), update_range, &job);
    if (met_non_finite) *step->met_non_finite = 1;
    return TN_OK;
}
