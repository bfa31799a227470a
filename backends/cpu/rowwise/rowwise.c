/* A task takes whole rows, and makes all its passes over one while that is in cache. */
#include "backends/cpu/rowwise/rowwise.h"

#include "functions/exp.h"
#include "runtime/parallel.h"

enum { ROWS_TO_WIDEN_AFFINE = 8, PIPELINED_ROWS = 32, TASKS_PER_THREAD = 4 };

typedef void RowKernel(const RowOperands *row);

typedef struct RowwiseJob {
    RowOperands row; /* what all rows share */
    RowKernel *compute;
    int64_t rows_per_task, rows_at_once;
    /* A worker's rows of Values. Each size is 0 where the function needs no such row. */
    int64_t x_size, dy_size, spare_size;
    Value *workspaces;
} RowwiseJob;

Partial sum_pair(const Value *x, const Value *gradient, Value centre, int64_t length) {
    Partial total = {0};
    for (int64_t i = 0; i < length; i += RUN)
        total = reduce_merge(
            REDUCE_SUM_PAIR, total,
            sum_pair_of(VALUE_DTYPE, x + i, gradient + i, centre, min_i64(RUN, length - i)));
    return total;
}

/* Leaves dy * weight in the spare row. */
static void weigh_gradient(const RowOperands *row, const Value *dy) {
    const int64_t length = row->length, plane = row->rows->plane;
    int64_t entry = row->index % row->rows->groups * (length / plane);
    if (plane == 1) {
        const Value *weight = read_affine(row->spare, row->weight, entry, length);
        for (int64_t i = 0; i < length; i++)
            row->spare[i] = dy[i] * weight[i];
        return;
    }
    for (int64_t first = 0; first < length; first += plane, entry++) {
        const Value weight =
            load_value(row->weight.data + entry * row->weight.stride, row->weight.dtype);
        for (int64_t i = first; i < first + plane; i++)
            row->spare[i] = dy[i] * weight;
    }
}

static void norm_backward(const RowOperands *row, Value *y, const Value *x, const Value *dy) {
    const Rowwise *rows = row->rows;
    const int64_t length = row->length;
    const Value mean = load_centre(rows, row->index),
                rstd = load_statistic(rows, rows->rstd, row->index), share = 1 / (Value)length;
    weigh_gradient(row, dy);
    Partial sums = sum_pair(x, row->spare, mean, length);
    if (rows->function == ROW_RMS_NORM_BACKWARD) sums.value = 0;
    for (int64_t i = 0; i < length; i++)
        y[i] = layer_norm_gradient(x[i], row->spare[i], mean, rstd, sums, share);
}

static void weight_norm_row(const RowOperands *row) {
    const Value *v = (const Value *)row->x;
    Value *w = (Value *)row->y;
    const Value norm = sqrt(sum_pair(v, v, 0, row->length).second),
                scale = load_gain(row->rows, row->index) / norm;
    store_statistic(row->rows, row->rows->norm, row->index, norm);
    for (int64_t i = 0; i < row->length; i++)
        w[i] = v[i] * scale;
}

static void weight_norm_backward(const RowOperands *row, Value *dv, const Value *v,
                                 const Value *dw) {
    const Rowwise *rows = row->rows;
    const Value dot = sum_pair(v, dw, 0, row->length).second, gain = load_gain(rows, row->index),
                inverse = 1 / load_statistic(rows, rows->norm, row->index);
    store_affine(rows, rows->grad_weight, row->index, dot * inverse);
    for (int64_t i = 0; i < row->length; i++)
        dv[i] = weight_norm_gradient(v[i], dw[i], gain, inverse, dot);
}

static void backward_row(const RowOperands *row) {
    const Value *x = (const Value *)row->x, *dy = (const Value *)row->dy;
    Value *y = (Value *)row->y;
    const int64_t length = row->length;
    const RowFunction function = row->rows->function;
    if (function == ROW_LAYER_NORM_BACKWARD || function == ROW_RMS_NORM_BACKWARD) {
        norm_backward(row, y, x, dy);
        return;
    }
    if (function == ROW_WEIGHT_NORM_BACKWARD) {
        weight_norm_backward(row, y, x, dy);
        return;
    }
    const Partial sums = sum_pair(x, dy, 0, length);
    if (function == ROW_SOFTMAX_BACKWARD) {
        for (int64_t i = 0; i < length; i++)
            y[i] = x[i] * (dy[i] - sums.second);
        return;
    }
    MATH_ROUTINE(exp)(MATH_SLEEF, (MathBatch){row->spare, x, .count = length});
    for (int64_t i = 0; i < length; i++)
        y[i] = dy[i] - row->spare[i] * sums.value;
}

static bool is_norm(RowFunction function) {
    return function == ROW_LAYER_NORM || function == ROW_RMS_NORM;
}

/* The other functions read and write the direct dtypes too. */
static bool takes_values(RowFunction function) {
    return is_backward(function) || function == ROW_WEIGHT_NORM;
}

/* How many short rows fit in one run, with each padded to whole vectors. */
static int64_t rows_at_once(const Rowwise *rows) {
    const bool takes_several = is_norm(rows->function) ||
                               (!takes_values(rows->function) && rows->length <= SHORT_SOFTMAX_ROW);
    return takes_several
               ? clamp_i64(RUN / round_up(rows->length, VECTOR_LANES), 1, SHORT_ROWS_AT_ONCE)
               : 1;
}

static const char *read_row(Value *buffer, const RowOperands *row, const char *data) {
    const tn_dtype dtype = row->rows->dtype;
    data += row->index * row->length * dtype_size(dtype);
    if (row->dtype == dtype) return data;
    return (const char *)read_run(buffer, data, dtype, dtype_size(dtype), row->length);
}

static void rows_task(const void *context, int64_t task, int worker) {
    const RowwiseJob *job = context;
    RowOperands row = job->row;
    const Rowwise *rows = row.rows;
    const int64_t size = dtype_size(rows->dtype),
                  end = min_i64((task + 1) * job->rows_per_task, rows->rows);
    const bool converts = row.dtype != rows->dtype;
    Value *x = job->workspaces + (job->x_size + job->dy_size + job->spare_size) * worker,
          *dy = x + job->x_size;
    row.spare = job->spare_size ? dy + job->dy_size : NULL;
    for (row.index = task * job->rows_per_task; row.index < end; row.index += row.count) {
        row.count = min_i64(job->rows_at_once, end - row.index);
        char *output = rows->output ? rows->output + row.index * row.length * size : NULL;
        row.x = read_row(x, &row, rows->input);
        if (rows->gradient) row.dy = read_row(dy, &row, rows->gradient);
        row.y = converts ? (char *)x : output;
        job->compute(&row);
        for (int64_t i = 0; converts && output && i < row.length; i += RUN)
            write_run(output + i * size, rows->dtype, size, x + i, min_i64(RUN, row.length - i));
    }
    finish_streaming(row.streams);
}

/* Converts a weight or bias once, if enough rows share it and it fits the first-level cache. */
static tn_status prepare_affine(Launch *launch, Affine *affine, const Rowwise *rows,
                                const char *data, const Value *neutral) {
    *affine = data ? (Affine){data, rows->affine_dtype, dtype_size(rows->affine_dtype)}
                   : (Affine){(const char *)neutral, VALUE_DTYPE, 0};
    const int64_t count = affine_count(rows);
    if (rows->rows < ROWS_TO_WIDEN_AFFINE || count > RUN) return TN_OK;
    void *memory;
    TRY(launch->scratch(launch, &memory, count * (int64_t)sizeof(Value)));
    *affine =
        (Affine){(const char *)read_affine(memory, *affine, 0, count), VALUE_DTYPE, sizeof(Value)};
    return TN_OK;
}

static RowKernel *kernel_for(RowFunction function) {
    if (is_backward(function)) return backward_row;
    if (is_norm(function)) return normalise_row;
    return function == ROW_WEIGHT_NORM ? weight_norm_row : softmax_row;
}

#ifdef VALUE_FLOAT64
/* A task's rows overlap in a pipeline, so it takes more of them while there are enough. */
static void pipeline_softmax(RowwiseJob *job, int threads) {
    const Rowwise *rows = job->row.rows;
    const int64_t share = rows->rows / ((int64_t)TASKS_PER_THREAD * threads),
                  bytes = rows->rows * rows->length * dtype_size(rows->dtype);
    job->compute = softmax_of_floats;
    job->rows_per_task = max_i64(job->rows_per_task, min_i64(share, PIPELINED_ROWS));
    job->rows_at_once = job->rows_per_task;
    job->row.streams = rows->output != rows->input && bytes >= STREAMED_BYTES;
}
#endif

static RowwiseJob plan_job(const Rowwise *rows) {
    const bool backward = is_backward(rows->function);
    const tn_dtype dtype = takes_values(rows->function) ? VALUE_DTYPE : direct_dtype(rows->dtype);
    const int64_t size = dtype_size(rows->dtype), bytes = rows->length * size,
                  pitch = round_up(rows->length, CACHE_LINE);
    const bool converts = dtype != rows->dtype;
    RowwiseJob job = {{rows, .length = rows->length, .dtype = dtype},
                      .compute = kernel_for(rows->function),
                      .rows_per_task = ceil_div(GRAIN / 4, rows->length),
                      .rows_at_once = converts ? 1 : rows_at_once(rows),
                      .x_size = converts ? pitch : 0,
                      .dy_size = converts && backward ? pitch : 0,
                      .spare_size = backward || rows->function == ROW_SOFTMAX ? pitch : 0};
    job.row.prefetch = bytes_to_next_row(bytes);
    job.row.streams = is_norm(rows->function) && !converts && rows->output != rows->input &&
                      suits_streaming(rows->output, rows->rows * bytes,
                                      rows->plane > 1 ? rows->plane * size : bytes);
    return job;
}

tn_status cpu_rowwise(Launch *launch, const void *problem) {
    static const Value one = 1, zero = 0;
    const Rowwise *rows = problem;
    RowwiseJob job = plan_job(rows);
#ifdef VALUE_FLOAT64
    if (rows->function == ROW_SOFTMAX && rows->dtype == TN_FLOAT32 &&
        rows->length > SHORT_SOFTMAX_ROW)
        pipeline_softmax(&job, launch->threads);
#endif
    if (rows->groups > 0) {
        TRY(prepare_affine(launch, &job.row.weight, rows, rows->weight, &one));
        TRY(prepare_affine(launch, &job.row.bias, rows, rows->bias, &zero));
    }
    const int64_t tasks = ceil_div(rows->rows, job.rows_per_task);
    const int threads = (int)min_i64(launch->threads, tasks);
    void *memory;
    TRY(launch->scratch(launch, &memory,
                        (job.x_size + job.dy_size + job.spare_size) * threads *
                            (int64_t)sizeof(Value)));
    job.workspaces = memory;
    parallel_for(threads, tasks, rows_task, &job);
    return TN_OK;
}
