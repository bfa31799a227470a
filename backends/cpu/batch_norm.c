#include "backends/cpu/reduce.h"
#include "backends/cpu/run.h"
#include "ops/batch_norm/steps.h"
#include "runtime/parallel.h"

/* Planes shorter than this make poor runs, so runs then cross channels, with coefficients spelt
 * out per element and repeated to a useful length. */
enum { SHORTEST_PLANE = 32, SHORTEST_PERIOD = 256 };

typedef struct Job {
    const BatchNorm *norm;
    bool backward;
    bool per_element;
    int64_t period; /* entries in each of the coefficients' arrays */
    Value *mean, *scale, *shift, *slope;
    Partial *totals; /* per channel */
} Job;

static tn_status start_job(Job *job, Launch *launch, const BatchNorm *norm, bool backward) {
    const int64_t row = norm->channels * norm->inner;
    *job = (Job){.norm = norm, .backward = backward, .per_element = norm->inner < SHORTEST_PLANE};
    job->period = job->per_element ? round_up(SHORTEST_PERIOD, row) : norm->channels;
    void *coefficients, *totals;
    TRY(launch->scratch(launch, &coefficients, job->period * (int64_t)sizeof(Coefficients)));
    TRY(launch->scratch(launch, &totals, norm->channels * (int64_t)sizeof(Partial)));
    job->mean = coefficients;
    job->scale = job->mean + job->period;
    job->shift = job->scale + job->period;
    job->slope = job->shift + job->period;
    job->totals = memset(totals, 0, (size_t)norm->channels * sizeof(Partial));
    return TN_OK;
}

static void spread_coefficients(const Job *job, int64_t channel, Coefficients c) {
    const int64_t width = job->per_element ? job->norm->inner : 1;
    for (int64_t first = channel * width; first < job->period;
         first += job->norm->channels * width) {
        for (int64_t i = first; i < first + width; i++) {
            job->mean[i] = c.mean;
            job->scale[i] = c.scale;
            job->shift[i] = c.shift;
            job->slope[i] = c.slope;
        }
    }
}

/* `step` is 1 for coefficients per element, and 0 for one channel's. */
SPECIALISED void map_run(int64_t step, Job job, Value *y, const Value *x, const Value *dy,
                         int64_t entry, int64_t count) {
    const bool training = job.norm->training;
    for (int64_t i = 0; i < count; i++) {
        const int64_t at = entry + i * step;
        const Coefficients c = {job.mean[at], job.scale[at], job.shift[at], job.slope[at]};
        y[i] = dy ? input_gradient(x[i], dy[i], c, training) : normalise(x[i], c);
    }
}

static void map_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const Job *job = context;
    const BatchNorm *norm = job->norm;
    const int64_t size = dtype_size(norm->dtype);
    const int64_t end = min_i64((task + 1) * GRAIN, norm->outer * norm->channels * norm->inner);
    const int64_t stretch = job->per_element ? job->period : norm->inner;
    RunBuffer inputs, gradients, outputs;
    for (int64_t at = task * GRAIN; at < end;) {
        const int64_t count = min_i64(min_i64(RUN, end - at), stretch - at % stretch);
        const Value *x = read_run(inputs.values, norm->input + at * size, norm->dtype, size, count);
        const Value *dy = job->backward ? read_run(gradients.values, norm->grad_out + at * size,
                                                   norm->dtype, size, count)
                                        : NULL;
        Value *y = run_target(outputs.values, norm->output + at * size, norm->dtype, size);
        if (job->per_element)
            map_run(1, *job, y, x, dy, at % stretch, count);
        else
            map_run(0, *job, y, x, dy, at / stretch % norm->channels, count);
        write_run(norm->output + at * size, norm->dtype, size, y, count);
        at += count;
    }
}

static void map_elements(const Launch *launch, const Job *job) {
    const BatchNorm *norm = job->norm;
    parallel_for(launch->threads, ceil_div(norm->outer * norm->channels * norm->inner, GRAIN),
                 map_task, job);
}

tn_status cpu_batch_norm(Launch *launch, const void *problem) {
    const BatchNorm *norm = problem;
    Job job;
    TRY(start_job(&job, launch, norm, false));
    if (norm->training) {
        const Reduction reduction = column_reduction(norm, FOLD_MOMENTS, norm->inner);
        TRY(run_folding(launch, (Folding){&reduction, .totals = job.totals}));
    }
    for (int64_t c = 0; c < norm->channels; c++)
        spread_coefficients(&job, c, forward_coefficients(norm, c, job.totals[c]));
    map_elements(launch, &job);
    launch->kernel = "batch_norm";
    return TN_OK;
}

tn_status cpu_batch_norm_backward(Launch *launch, const void *problem) {
    const BatchNorm *norm = problem;
    Job job;
    TRY(start_job(&job, launch, norm, true));
    for (int64_t c = 0; c < norm->channels; c++)
        job.mean[c] = backward_mean(norm, c);
    const Reduction reduction = column_reduction(norm, FOLD_SUM_PAIR, norm->inner);
    TRY(run_folding(launch,
                    (Folding){&reduction, job.totals, norm->grad_out, .centres = job.mean}));
    for (int64_t c = 0; c < norm->channels; c++)
        spread_coefficients(&job, c, backward_coefficients(norm, c, job.totals[c]));
    if (norm->output) map_elements(launch, &job);
    launch->kernel = "batch_norm_backward";
    return TN_OK;
}
