#include "backends/cpu/run.h"
#include "ops/sequence/formulas.h"
#include "runtime/parallel.h"

static void fill_range(const void *problem, int64_t task, int worker) {
    (void)worker;
    const Sequence *sequence = problem;
    for (int64_t i = task * GRAIN; i < min_i64((task + 1) * GRAIN, sequence->count); i++)
        store_sequence_element(sequence, i);
}

tn_status cpu_sequence(Launch *launch, const void *problem) {
    parallel_for(launch->threads, ceil_div(((const Sequence *)problem)->count, GRAIN), fill_range,
                 problem);
    return TN_OK;
}

typedef struct LinspaceJob {
    Linspace line;
    tn_dtype accumulator;
    double step;
} LinspaceJob;

SPECIALISED void space_run(tn_dtype accumulator, Value *values, LinspaceJob job, int64_t start,
                           int64_t count) {
    for (int64_t i = 0; i < count; i++)
        values[i] = linspace_at(&job.line, accumulator, job.step, start + i);
}

static void space_range(const void *context, int64_t task, int worker) {
    (void)worker;
    const LinspaceJob *job = context;
    const Linspace *line = &job->line;
    const int64_t size = dtype_size(line->dtype), end = min_i64((task + 1) * GRAIN, line->count);
    RunBuffer buffer;
    for (int64_t start = task * GRAIN; start < end; start += RUN) {
        const int64_t count = min_i64(RUN, end - start);
        if (job->accumulator == TN_FLOAT64)
            space_run(TN_FLOAT64, buffer.values, *job, start, count);
        else
            space_run(job->accumulator, buffer.values, *job, start, count);
        for (int64_t i = 0; i < count; i++)
            buffer.values[i] = with_canonical_nan(buffer.values[i]);
        write_run(line->output + start * size, line->dtype, size, buffer.values, count);
    }
}

tn_status cpu_linspace(Launch *launch, const void *problem) {
    const Linspace *line = problem;
    const LinspaceJob job = {*line, launch->accumulator, linspace_step(line, launch->accumulator)};
    parallel_for(launch->threads, ceil_div(line->count, GRAIN), space_range, &job);
    return TN_OK;
}
