/* The forward procedures of portable/rows.c, with the same bits, for rows of floats and narrower
 * types. A task makes all its passes over a row while that is in cache. */
#include "backends/cpu/simd/processor.h"
#include "backends/replay/host/executor.h"

#if VECTOR_FUSES
#include "backends/cpu/reduce/chains.h"
#include "backends/replay/host/reduce/dense_sums.h"
#include "functions/exp.h"
#include "functions/log.h"
#include "ops/rowwise/formulas.h"
#include "ops/rowwise/plan.h"
#include "runtime/parallel.h"

#include <float.h>

enum { LINE = CACHE_LINE / sizeof(Value), STEP = INTERLEAVED * VECTOR_LANES };

typedef struct PortableRowsJob {
    const Rowwise *rows;
    const Value *weight, *bias;
    int64_t at_once, rows_per_task;
    int64_t pitch;    /* a row's length in whole lines */
    int64_t prefetch; /* how many bytes ahead of the present rows to prefetch */
    bool streams;
    Value *workspaces;
} PortableRowsJob;

/* One long row, or several short ones. */
typedef struct RowBatch {
    int64_t first, count, length;
    const Value *x;
    Value *y;     /* may be `x` */
    Value *terms; /* `pitch` apart */
} RowBatch;

static bool is_norm(RowFunction function) {
    return function == ROW_LAYER_NORM || function == ROW_RMS_NORM;
}

/* What a row's last pass needs. */
typedef struct FinalPass {
    const Value *x, *weight, *bias; /* softmax's `x` is its terms */
    Value shift, factor;            /* log_softmax subtracts both */
} FinalPass;

SPECIALISED Vector result_at(RowFunction function, FinalPass row, int64_t i, int64_t left) {
    const Vector x = vector_read(VALUE_DTYPE, row.x, i, left);
    if (function == ROW_SOFTMAX) return x * row.factor;
    if (function == ROW_LOG_SOFTMAX) return x - row.shift - row.factor;
    return vector_multiply_add((x - row.shift) * row.factor,
                               vector_read(VALUE_DTYPE, row.weight, i, left),
                               vector_read(VALUE_DTYPE, row.bias, i, left));
}

SPECIALISED void write_rows(RowFunction function, PortableRowsJob job, RowBatch batch,
                            const Value *shifts, const Value *factors) {
    const int64_t length = batch.length;
    for (int64_t r = 0; r < batch.count; r++) {
        const FinalPass row = {function == ROW_SOFTMAX ? batch.terms + r * job.pitch
                                                       : batch.x + r * length,
                               job.weight, job.bias, shifts[r], factors[r]};
        Value *y = batch.y + r * length;
        int64_t i = 0;
        for (; i + LINE <= length; i += LINE) {
            if (is_norm(function)) __builtin_prefetch((const char *)(row.x + i) + job.prefetch);
#pragma GCC unroll 2
            for (int64_t j = 0; j < LINE; j += VECTOR_LANES)
                vector_send(
                    VALUE_DTYPE, y, i + j, job.streams,
                    vector_with_canonical_nan(result_at(function, row, i + j, VECTOR_LANES)));
        }
#pragma GCC unroll 1
        for (; i < length; i += VECTOR_LANES)
            vector_write(VALUE_DTYPE, y, i, length - i,
                         vector_with_canonical_nan(result_at(function, row, i, length - i)));
    }
}

/* The exponentials take long enough to hide the prefetching of the next input and this output. */
static void find_exponentials(const PortableRowsJob *job, RowBatch batch, int64_t row,
                              Value shift) {
    const Value *x = batch.x + row * batch.length, *y = batch.y + row * batch.length;
    Value *terms = batch.terms + row * job->pitch;
    const int64_t prefetch = job->prefetch;
    Vector vectors[INTERLEAVED];
    int64_t i = 0;
    for (; i + STEP <= batch.length; i += STEP) {
        for (int64_t line = i; line < i + STEP; line += LINE) {
            __builtin_prefetch((const char *)(x + line) + prefetch);
            __builtin_prefetch(y + line, 1);
        }
        for (int64_t v = 0; v < INTERLEAVED; v++)
            vectors[v] = vector_load(x + i + v * VECTOR_LANES) - shift;
        portable_exp_in_step(INTERLEAVED, vectors);
        for (int64_t v = 0; v < INTERLEAVED; v++)
            vector_store(terms + i + v * VECTOR_LANES, vectors[v]);
    }
    for (; i < batch.length; i += VECTOR_LANES) {
        *vectors = vector_read(VALUE_DTYPE, x, i, batch.length - i) - shift;
        portable_exp_in_step(1, vectors);
        vector_store(terms + i, *vectors);
    }
}

static void sum_rows(Value *sums, RowBatch batch, const Value *x, int64_t pitch,
                     const Value *centres) {
    const Addends rows = {VALUE_DTYPE, (const char *)x, centres, pitch * (int64_t)sizeof(Value)};
    sum_dense_rows(sums, &rows, batch.count, batch.length, PREFETCH_BYTES);
}

static void softmax_rows(const PortableRowsJob *job, RowBatch batch) {
    const Rowwise *rows = job->rows;
    const RowFunction function = rows->function;
    const bool has_masks = function == ROW_SOFTMAX && rows->masked_rows_are_zero;
    Value shifts[MOST_ROWS_AT_ONCE], totals[MOST_ROWS_AT_ONCE];
    for (int64_t r = 0; r < batch.count; r++) {
        shifts[r] = reduce_dense(VALUE_DTYPE, REDUCE_MAX, batch.x + r * batch.length, batch.length);
        if (has_masks || function == ROW_LOGSUMEXP)
            shifts[r] = minimum(maximum(shifts[r], -FLT_MAX), FLT_MAX);
    }
    for (int64_t r = 0; r < batch.count; r++)
        find_exponentials(job, batch, r, shifts[r]);
    sum_rows(totals, batch, batch.terms, job->pitch, NULL);
    if (function == ROW_SOFTMAX) {
        for (int64_t r = 0; r < batch.count; r++)
            totals[r] = 1 / (has_masks ? maximum(totals[r], 1) : totals[r]);
        write_rows(ROW_SOFTMAX, *job, batch, shifts, totals);
        return;
    }
    MATH_ROUTINE(log)(MATH_PORTABLE, (MathBatch){totals, totals, .count = batch.count});
    if (function == ROW_LOG_SOFTMAX) write_rows(ROW_LOG_SOFTMAX, *job, batch, shifts, totals);
    for (int64_t r = 0; function == ROW_LOGSUMEXP && r < batch.count; r++)
        store_statistic(rows, rows->centre, batch.first + r,
                        with_canonical_nan(totals[r] + shifts[r]));
}

static void normalise_rows(const PortableRowsJob *job, RowBatch batch) {
    const Rowwise *rows = job->rows;
    const Value length = (Value)batch.length;
    Value means[MOST_ROWS_AT_ONCE] = {0}, rstds[MOST_ROWS_AT_ONCE];
    if (rows->function == ROW_LAYER_NORM) sum_rows(means, batch, batch.x, batch.length, NULL);
    for (int64_t r = 0; r < batch.count; r++)
        means[r] /= length;
    sum_rows(rstds, batch, batch.x, batch.length, means);
    for (int64_t r = 0; r < batch.count; r++) {
        rstds[r] = 1 / sqrt(rstds[r] / length + (Value)rows->eps);
        store_statistic(rows, rows->centre, batch.first + r, with_canonical_nan(means[r]));
        store_statistic(rows, rows->rstd, batch.first + r, with_canonical_nan(rstds[r]));
    }
    write_rows(ROW_LAYER_NORM, *job, batch, means, rstds);
}

static void rows_task(const void *context, int64_t task, int worker) {
    const PortableRowsJob *job = context;
    const Rowwise *rows = job->rows;
    const int64_t size = dtype_size(rows->dtype), room = job->at_once * job->pitch,
                  end = min_i64((task + 1) * job->rows_per_task, rows->rows);
    Value *converted = job->workspaces + 2 * room * worker;
    RowBatch batch = {task * job->rows_per_task, .length = rows->length, .terms = converted + room};
    for (; batch.first < end; batch.first += batch.count) {
        batch.count = min_i64(job->at_once, end - batch.first);
        const int64_t offset = batch.first * batch.length * size,
                      elements = batch.count * batch.length;
        char *output = rows->output ? rows->output + offset : NULL;
        batch.x = read_run(converted, rows->input + offset, rows->dtype, size, elements);
        batch.y = output ? run_target(converted, output, rows->dtype, size) : converted;
        (is_norm(rows->function) ? normalise_rows : softmax_rows)(job, batch);
        if (output) write_run(output, rows->dtype, size, batch.y, elements);
    }
    finish_streaming(job->streams);
}

static const Value *read_affine(Value *buffer, const Rowwise *rows, const char *data,
                                Value absent) {
    const tn_dtype dtype = rows->affine_dtype;
    return data ? read_run(buffer, data, dtype, dtype_size(dtype), rows->length)
                : read_run(buffer, (const char *)&absent, VALUE_DTYPE, 0, rows->length);
}

tn_status host_rows(Launch *launch, const void *problem) {
    const Rowwise *rows = problem;
    const int64_t bytes = rows->length * (int64_t)sizeof(Value),
                  at_once = rows_at_once(rows->length);
    PortableRowsJob job = {rows, .at_once = at_once,
                           .rows_per_task = round_up(ceil_div(GRAIN / 4, rows->length), at_once),
                           .pitch = round_up(rows->length, LINE),
                           .prefetch = bytes_to_next_row(at_once * bytes)};
    const int64_t tasks = ceil_div(rows->rows, job.rows_per_task);
    const int threads = (int)min_i64(launch->threads, tasks);
    void *memory;
    TRY(launch->scratch(launch, &memory,
                        2 * (1 + threads * at_once) * job.pitch * (int64_t)sizeof(Value)));
    Value *affine = memory;
    job.workspaces = affine + 2 * job.pitch;
    if (is_norm(rows->function)) {
        job.weight = read_affine(affine, rows, rows->weight, 1);
        job.bias = read_affine(affine + job.pitch, rows, rows->bias, 0);
        job.streams = rows->dtype == VALUE_DTYPE && rows->output != rows->input &&
                      suits_streaming(rows->output, rows->rows * bytes, bytes);
    }
    parallel_for(threads, tasks, rows_task, &job);
    return TN_OK;
}

/* A caller can change any of a plan's fields. */
static bool is_portable_plan(const RowwisePlan *plan) {
    return plan->sums.order.kind == ORDER_PAIRWISE && plan->sums.accumulator == TN_FLOAT32 &&
           plan->math_function == MATH_PORTABLE && plan->sums.fma & FUSES_RESULTS;
}

/* A few long rows are better shared among the threads pass by pass. */
bool suits_host_rows(const Launch *launch, const void *problem) {
    const Rowwise *rows = problem;
    const bool has_planes = is_norm(rows->function) && (rows->groups > 1 || rows->plane > 1);
    return rows->dtype != TN_FLOAT64 && !is_backward(rows->function) && !has_planes &&
           rows->function != ROW_WEIGHT_NORM && is_portable_plan(launch->plan) &&
           (rows->rows >= launch->threads || rows->length <= 4L * GRAIN);
}
#endif
