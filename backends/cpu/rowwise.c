/* A task takes whole rows, and holds each as Values through all its passes. */
#include "backends/cpu/elementary.h"
#include "backends/cpu/fold_runs.h"
#include "ops/rowwise/steps.h"
#include "runtime/parallel.h"

typedef struct Job {
    const Rowwise *rows;
    int64_t rows_per_task;
    int64_t pitch;        /* a row's length, rounded up to cache lines */
    Value *workspaces;    /* three rows per worker */
    Value *weight, *bias; /* with an absent one's neutral values */
} Job;

typedef struct Row {
    int64_t index, length;
    const Value *x, *dy;
    Value *y; /* may be where x is */
    Value *spare;
} Row;

static Partial fold_row(Fold fold, Term term, const Value *x, const Value *gradient, Value centre,
                        int64_t length) {
    const Formula formula = {.fold = fold, .term = term};
    Partial total = fold_identity(fold);
    for (int64_t i = 0; i < length; i += RUN)
        total = fold_along(
            &formula, total,
            &(Run){x + i, min_i64(RUN, length - i), i, gradient ? gradient + i : NULL, &centre});
    return total;
}

static Value row_sum(const Value *x, int64_t length) {
    return fold_row(FOLD_SUM, TERM_ITSELF, x, NULL, 0, length).value;
}

static void exponentiate(const Rowwise *rows, Row row) {
    const Value shift =
        exponent_shift(rows, fold_row(FOLD_MAX, TERM_ITSELF, row.x, NULL, 0, row.length).value);
    for (int64_t i = 0; i < row.length; i++)
        row.spare[i] = row.x[i] - shift;
    elementary_run(ELEMENTARY_EXP, row.spare, row.spare, NULL, row.length);
    const Value total = row_sum(row.spare, row.length);
    if (rows->function == ROW_SOFTMAX) {
        const Value scale = softmax_scale(total);
        for (int64_t i = 0; i < row.length; i++)
            row.y[i] = row.spare[i] * scale;
    } else if (rows->function == ROW_LOG_SOFTMAX) {
        const Value logarithm = log(total);
        for (int64_t i = 0; i < row.length; i++)
            row.y[i] = row.x[i] - shift - logarithm;
    } else {
        store_statistic(rows, rows->centre, row.index, shift + log(total));
    }
}

static void normalise(const Job *job, Row row) {
    const Rowwise *rows = job->rows;
    const bool centres = rows->function == ROW_LAYER_NORM;
    const Partial total = fold_row(centres ? FOLD_MOMENTS : FOLD_SUM,
                                   centres ? TERM_ITSELF : TERM_SQUARE, row.x, NULL, 0, row.length);
    const Value mean = centres ? total.value : 0,
                rstd = inverse_deviation(rows, centres ? total.second : total.value);
    store_statistic(rows, rows->centre, row.index, mean);
    store_statistic(rows, rows->rstd, row.index, rstd);

    const int64_t plane = rows->plane, first = row.index % rows->groups * row.length / plane;
    const Value *weight = job->weight + first, *bias = job->bias + first;
    if (plane == 1) {
        for (int64_t i = 0; i < row.length; i++)
            row.y[i] = normalise_element(row.x[i], mean, rstd, weight[i], bias[i]);
        return;
    }
    for (int64_t start = 0; start < row.length; start += plane, weight++, bias++)
        for (int64_t i = start; i < start + plane; i++)
            row.y[i] = normalise_element(row.x[i], mean, rstd, *weight, *bias);
}

static void softmax_backward(Row row) {
    const Value dot = fold_row(FOLD_SUM_PAIR, TERM_ITSELF, row.x, row.dy, 0, row.length).second;
    for (int64_t i = 0; i < row.length; i++)
        row.y[i] = row.x[i] * (row.dy[i] - dot);
}

static void log_softmax_backward(Row row) {
    const Value total = row_sum(row.dy, row.length);
    elementary_run(ELEMENTARY_EXP, row.spare, row.x, NULL, row.length);
    for (int64_t i = 0; i < row.length; i++)
        row.y[i] = row.dy[i] - row.spare[i] * total;
}

static void layer_norm_backward(const Job *job, Row row) {
    const Value mean = load_statistic(job->rows, job->rows->centre, row.index),
                rstd = load_statistic(job->rows, job->rows->rstd, row.index);
    for (int64_t i = 0; i < row.length; i++)
        row.spare[i] = row.dy[i] * job->weight[i];
    const Partial sums = fold_row(FOLD_SUM_PAIR, TERM_ITSELF, row.x, row.spare, mean, row.length);
    const Value share = 1 / (Value)row.length;
    for (int64_t i = 0; i < row.length; i++)
        row.y[i] = layer_norm_gradient(row.x[i], row.spare[i], mean, rstd, sums, share);
}

static void compute_row(const Job *job, Row row) {
    switch (job->rows->function) {
    case ROW_LAYER_NORM:
    case ROW_RMS_NORM: normalise(job, row); break;
    case ROW_SOFTMAX_BACKWARD: softmax_backward(row); break;
    case ROW_LOG_SOFTMAX_BACKWARD: log_softmax_backward(row); break;
    case ROW_LAYER_NORM_BACKWARD: layer_norm_backward(job, row); break;
    default: exponentiate(job->rows, row); break;
    }
}

static void rows_task(const void *context, int64_t task, int worker) {
    const Job *job = context;
    const Rowwise *rows = job->rows;
    const int64_t size = dtype_size(rows->dtype), length = rows->length;
    Value *workspace = job->workspaces + 3 * job->pitch * worker;
    for (int64_t index = task * job->rows_per_task;
         index < min_i64((task + 1) * job->rows_per_task, rows->rows); index++) {
        const int64_t offset = index * length * size;
        Row row = {index, length,
                   read_run(workspace, rows->input + offset, rows->dtype, size, length),
                   .spare = workspace + job->pitch};
        row.dy = rows->gradient ? read_run(workspace + 2 * job->pitch, rows->gradient + offset,
                                           rows->dtype, size, length)
                                : row.x;
        row.y = rows->output ? run_target(workspace, rows->output + offset, rows->dtype, size)
                             : workspace;
        compute_row(job, row);
        for (int64_t i = 0; rows->output && i < length; i += RUN)
            write_run(rows->output + offset + i * size, rows->dtype, size, row.y + i,
                      min_i64(RUN, length - i));
    }
}

static tn_status widen_affine(Launch *launch, Value **values, const Rowwise *rows, const char *data,
                              Value absent) {
    const int64_t count = rows->groups * rows->length / rows->plane;
    void *memory;
    TRY(launch->scratch(launch, &memory, count * (int64_t)sizeof(Value)));
    *values = (Value *)(data ? read_run(memory, data, rows->affine_dtype,
                                        dtype_size(rows->affine_dtype), count)
                             : read_run(memory, (const char *)&absent, VALUE_DTYPE, 0, count));
    return TN_OK;
}

tn_status cpu_rowwise(Launch *launch, const void *problem) {
    const Rowwise *rows = problem;
    Job job = {rows, ceil_div(GRAIN / 4, rows->length),
               .pitch = round_up(rows->length, CACHE_LINE)};
    if (rows->groups > 0) {
        TRY(widen_affine(launch, &job.weight, rows, rows->weight, 1));
        TRY(widen_affine(launch, &job.bias, rows, rows->bias, 0));
    }
    const int64_t tasks = ceil_div(rows->rows, job.rows_per_task);
    const int threads = (int)min_i64(launch->threads, tasks);
    void *memory;
    TRY(launch->scratch(launch, &memory, 3 * job.pitch * threads * (int64_t)sizeof(Value)));
    job.workspaces = memory;
    parallel_for(threads, tasks, rows_task, &job);
    launch->kernel = "rowwise";
    return TN_OK;
}
