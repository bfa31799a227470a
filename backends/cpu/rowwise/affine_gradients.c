/* The gradients of a row norm's weight and bias. The samples are cut into chunks by shape alone. A
 * task sums some entries over one chunk, and a second pass adds up the chunks. */
#include "backends/cpu/reduce/runs.h"
#include "backends/cpu/rowwise/rowwise.h"
#include "runtime/parallel.h"

enum { ELEMENTS_PER_SUM = 64 };

typedef struct AffineJob {
    const Rowwise *rows;
    int64_t planes, entries; /* in a row, and in a sample */
    int64_t samples_per_chunk, chunks;
    int64_t block, blocks;        /* a row's planes, in so many blocks of so many */
    Value *for_weight, *for_bias; /* [chunks, entries] */
} AffineJob;

static const Value *read_part(RunBuffer *buffer, const Rowwise *rows, const char *data,
                              int64_t first, int64_t count) {
    const int64_t size = dtype_size(rows->dtype);
    return read_run(buffer->values, data + first * size, rows->dtype, size, count);
}

/* Adds the terms of `count` planes of a row, from `first` on. */
static void add_planes(Value *restrict for_weight, Value *restrict for_bias, const Rowwise *rows,
                       int64_t row, int64_t first, int64_t count) {
    const Value mean = load_centre(rows, row), rstd = load_statistic(rows, rows->rstd, row);
    const int64_t start = row * rows->length + first * rows->plane;
    RunBuffer inputs, gradients;
    if (rows->plane == 1) {
        const Value *x = read_part(&inputs, rows, rows->input, start, count),
                    *dy = read_part(&gradients, rows, rows->gradient, start, count);
        for (int64_t i = 0; i < count; i++) {
            for_weight[i] += (x[i] - mean) * rstd * dy[i];
            for_bias[i] += dy[i];
        }
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        for (int64_t done = 0; done < rows->plane; done += RUN) {
            const int64_t at = start + i * rows->plane + done,
                          length = min_i64(RUN, rows->plane - done);
            const Partial sums =
                sum_pair(read_part(&inputs, rows, rows->input, at, length),
                         read_part(&gradients, rows, rows->gradient, at, length), mean, length);
            for_weight[i] += sums.second * rstd;
            for_bias[i] += sums.value;
        }
    }
}

static void sum_chunk(const void *context, int64_t task, int worker) {
    (void)worker;
    const AffineJob *job = context;
    const Rowwise *rows = job->rows;
    const int64_t first = task % job->blocks * job->block,
                  group = task / job->blocks % rows->groups,
                  chunk = task / job->blocks / rows->groups;
    const int64_t count = min_i64(job->block, job->planes - first),
                  place = chunk * job->entries + group * job->planes + first,
                  chunk_rows = job->samples_per_chunk * rows->groups;
    memset(job->for_weight + place, 0, (size_t)count * sizeof(Value));
    memset(job->for_bias + place, 0, (size_t)count * sizeof(Value));
    for (int64_t row = chunk * chunk_rows + group;
         row < min_i64((chunk + 1) * chunk_rows, rows->rows); row += rows->groups)
        add_planes(job->for_weight + place, job->for_bias + place, rows, row, first, count);
}

#ifdef VALUE_FLOAT64
static Value weight_of(const Rowwise *rows, int64_t entry) {
    return rows->weight ? (Value)((const float *)rows->weight)[entry] : 1;
}

/* All of one group's gradients in float32, while it is in the cache. Each sample is a chunk. */
static void differentiate_group(const void *context, int64_t row, int worker) {
    (void)worker;
    const AffineJob *job = context;
    const Rowwise *rows = job->rows;
    const int64_t plane = rows->plane, first_entry = row % rows->groups * job->planes;
    const Value mean = load_centre(rows, row), rstd = load_statistic(rows, rows->rstd, row),
                share = 1 / (Value)rows->length;
    const float *x = (const float *)rows->input + row * rows->length,
                *dy = (const float *)rows->gradient + row * rows->length;
    float *dx = (float *)rows->output + row * rows->length;
    Partial sums = {0};
    for (int64_t p = 0; p < job->planes; p++) {
        const TermRun run = {TN_FLOAT32, (const char *)(x + p * plane), plane,
                             .gradient = (const char *)(dy + p * plane), .centres = &mean};
        const Partial own = reduce_along(REDUCE_SUM_PAIR, (Partial){0}, &run);
        job->for_weight[row * job->planes + p] = own.second * rstd;
        job->for_bias[row * job->planes + p] = own.value;
        sums.value += own.value * weight_of(rows, first_entry + p);
        sums.second += own.second * weight_of(rows, first_entry + p);
    }
    /* layer_norm_gradient, with what is the same for all elements taken out. */
    const Value offset = -rstd * sums.value * share,
                slope = -rstd * (sums.second * share * rstd * rstd);
    for (int64_t p = 0; p < job->planes; p++) {
        const Value gain = rstd * weight_of(rows, first_entry + p);
#pragma omp simd
        for (int64_t i = p * plane; i < (p + 1) * plane; i++)
            dx[i] =
                (float)multiply_add(VECTOR_FUSES, gain, (Value)dy[i],
                                    multiply_add(VECTOR_FUSES, slope, (Value)x[i] - mean, offset));
    }
}
#endif

static void sum_chunks(const AffineJob *job, int threads) {
#ifdef VALUE_FLOAT64
    if (job->rows->output) {
        parallel_for(threads, job->rows->rows, differentiate_group, job);
        return;
    }
#endif
    parallel_for(threads, job->chunks * job->rows->groups * job->blocks, sum_chunk, job);
}

/* Each task takes a run of the weight's entries, or of the bias's. */
static void merge_chunks(const void *context, int64_t task, int worker) {
    (void)worker;
    const AffineJob *job = context;
    const int64_t first = task / 2 * RUN, count = min_i64(RUN, job->entries - first),
                  size = dtype_size(job->rows->affine_dtype);
    char *result = task % 2 ? job->rows->grad_bias : job->rows->grad_weight;
    Value *totals = (task % 2 ? job->for_bias : job->for_weight) + first;
    if (!result) return;
    for (int64_t chunk = 1; chunk < job->chunks; chunk++)
        for (int64_t i = 0; i < count; i++)
            totals[i] += totals[chunk * job->entries + i];
    write_run(result + first * size, job->rows->affine_dtype, size, totals, count);
}

tn_status cpu_affine_gradients(Launch *launch, const void *problem) {
    const Rowwise *rows = problem;
    AffineJob job = {rows, rows->length / rows->plane, affine_count(rows),
                     rows->output ? 1 : ceil_div(ELEMENTS_PER_SUM, rows->plane),
                     .block = rows->plane == 1 ? RUN : ceil_div(GRAIN, rows->plane)};
    job.chunks = ceil_div(rows->rows / rows->groups, job.samples_per_chunk);
    job.blocks = ceil_div(job.planes, job.block);
    const int64_t partials = job.chunks * job.entries;
    void *memory;
    TRY(launch->scratch(launch, &memory, 2 * partials * (int64_t)sizeof(Value)));
    job.for_weight = memory;
    job.for_bias = job.for_weight + partials;
    sum_chunks(&job, rows->rows * rows->length > GRAIN ? launch->threads : 1);
    parallel_for(partials > GRAIN ? launch->threads : 1, 2 * ceil_div(job.entries, RUN),
                 merge_chunks, &job);
    return TN_OK;
}
