/* Cuts sums in ORDER_PAIRWISE into tasks. Any aligned stretch whose length is a power of two is a
 * subtree, so the work can be cut wherever it suits this machine. */
#include "backends/replay/host/executor.h"
#include "backends/replay/host/reduce/dense_sums.h"
#include "backends/replay/planned_reduction.h"
#include "runtime/parallel.h"

enum { SHORTEST_ALONG = 16, TASKS_PER_THREAD = 8 };

/* One pass over a reduction's elements. */
typedef struct SumPass {
    const char *x;
    Term term;
    bool squares;         /* the deviations from the centres */
    const char *gradient; /* if not NULL, it multiplies those deviations */
    int64_t prefetch;
} SumPass;

/* A task sums a chunk of the elements, for one output tile. */
typedef struct PairwiseSumJob {
    const PlannedReduction *planned;
    int threads;
    int64_t count, outputs;
    bool reads_across;
    int64_t width, tiles_per_run, tiles; /* a run of outputs has one stride */
    int64_t chunk, chunks;
    int part;
    Value *subtrees; /* [chunks][outputs] */
    Value *workspaces;
    int64_t pitch, workspace_size;
} PairwiseSumJob;

typedef struct SumTile {
    int64_t first, width;
    int64_t offset; /* of the first one's elements */
} SumTile;

/* Of a pair of sums, the first is of the gradient alone. */
static SumPass pass_of(const PlannedReduction *planned, int part) {
    const Update step = planned->reducer.update;
    const int64_t ahead = bytes_ahead_of_reading();
    if (step == UPDATE_PAIR && part == 0) return (SumPass){planned->gradient, .prefetch = ahead};
    return (SumPass){planned->input.data, planned->term, step == UPDATE_SQUARES,
                     step == UPDATE_PAIR ? planned->gradient : NULL, ahead};
}

/* Whether it has terms that Addends cannot describe. */
static bool has_own_terms(const SumPass *pass) {
    return pass->gradient || pass->term != TERM_ITSELF;
}

/* `terms` may be `x`. The centres are `step` apart. */
SPECIALISED void make_terms(const SumPass *pass, Value *terms, const Value *x, const Value *dy,
                            const Value *centres, int step, int64_t count) {
    if (pass->gradient) {
        INDEPENDENT_ITERATIONS
        for (int64_t i = 0; i < count; i++)
            terms[i] = dy[i] * (x[i] - centres[i * step]);
    } else if (pass->squares) {
        INDEPENDENT_ITERATIONS
        for (int64_t i = 0; i < count; i++)
            terms[i] = (x[i] - centres[i * step]) * (x[i] - centres[i * step]);
    } else {
        const Term term = pass->term;
        INDEPENDENT_ITERATIONS
        for (int64_t i = 0; i < count; i++)
            terms[i] = term == TERM_SQUARE      ? x[i] * x[i]
                       : term == TERM_MAGNITUDE ? fabs(x[i])
                                                : (Value)(x[i] != 0);
    }
}

static Value sum_run(const Elements *input, const SumPass *pass, int64_t offset, Value centre,
                     int64_t position, int64_t count) {
    RunBuffer terms, gradients;
    const Value *x = read_elements(terms.values, input, pass->x + offset, position, count);
    const Value *dy = pass->gradient ? read_elements(gradients.values, input,
                                                     pass->gradient + offset, position, count)
                                     : x;
    Addends addends = {VALUE_DTYPE, (const char *)x, .centres = pass->squares ? &centre : NULL};
    if (has_own_terms(pass)) {
        make_terms(pass, terms.values, x, dy, &centre, 0, count);
        addends = (Addends){VALUE_DTYPE, .x = (const char *)terms.values};
    }
    return sum_dense(&addends, count, 0);
}

/* Whether it can take a stretch of elements `stride` apart as they lie. */
static bool reads_in_place(const SumPass *pass, tn_dtype dtype, int64_t stride) {
    return is_direct(dtype) && stride == dtype_size(dtype) && !has_own_terms(pass);
}

static Value sum_output(const Elements *input, const SumPass *pass, int64_t offset, Value centre,
                        int64_t begin, int64_t end) {
    const bool in_place = reads_in_place(pass, input->dtype, input->strides[0]);
    Addends addends = {input->dtype, .centres = pass->squares ? &centre : NULL};
    /* Subtrees whose size divides the stretches' never straddle two. */
    const int64_t length = input->sizes[0], step = in_place ? max_i64(length & -length, RUN) : RUN;
    Subtrees subtrees;
    subtrees.count = 0;
    for (int64_t at = begin; at < end; at += step) {
        const int64_t count = min_i64(step, end - at);
        addends.x = pass->x + offset + element_offset(input, at);
        push_subtree(&subtrees, in_place && lie_dense(input, at, count)
                                    ? sum_dense(&addends, count, pass->prefetch)
                                    : sum_run(input, pass, offset, centre, at, count));
    }
    return sum_of_subtrees(&subtrees);
}

static void sum_along(const PlannedReduction *planned, const SumPass *pass, Value *sums,
                      SumTile tile, const Value *centres, int64_t begin, int64_t end) {
    const Elements *input = &planned->input;
    const int64_t stride = planned->starts.strides[0];
    if (input->rank == 1 && reads_in_place(pass, input->dtype, input->strides[0])) {
        const Addends rows = {input->dtype, pass->x + tile.offset + begin * input->strides[0],
                              pass->squares ? centres : NULL, stride};
        sum_dense_rows(sums, &rows, tile.width, end - begin, pass->prefetch);
        return;
    }
    for (int64_t i = 0; i < tile.width; i++)
        sums[i] =
            sum_output(input, pass, tile.offset + i * stride, centres ? centres[i] : 0, begin, end);
}

/* Reads up to SUBTREE_ROWS rows of an output tile, as [rows][width]. */
static const Value *read_rows(const PlannedReduction *planned, Value *buffer, const char *data,
                              int64_t position, int64_t rows, int64_t width) {
    const Elements *input = &planned->input;
    const int64_t stride = planned->starts.strides[0];
    if (input->rank == 1 && rows == SUBTREE_ROWS && input->strides[0] == width * stride)
        return read_run(buffer, data + position * input->strides[0], input->dtype, stride,
                        rows * width);
    for (int64_t row = 0; row < rows; row++)
        copy_run(buffer + row * width, data + element_offset(input, position + row), input->dtype,
                 stride, width);
    return buffer;
}

/* Returns the terms of such rows, and zeros for missing rows. The buffer has room for twice as many
 * rows. */
static const Value *read_terms(const PlannedReduction *planned, const SumPass *pass, Value *buffer,
                               SumTile tile, const Value *centres, int64_t position, int64_t rows) {
    const int64_t width = tile.width;
    const Value *x = read_rows(planned, buffer, pass->x + tile.offset, position, rows, width);
    const Value *dy = pass->gradient
                          ? read_rows(planned, buffer + SUBTREE_ROWS * width,
                                      pass->gradient + tile.offset, position, rows, width)
                          : x;
    memset(buffer + rows * width, 0, (size_t)((SUBTREE_ROWS - rows) * width) * sizeof(Value));
    if (!has_own_terms(pass) && !pass->squares) return x;
    for (int64_t at = 0; at < rows * width; at += width)
        make_terms(pass, buffer + at, x + at, dy + at, centres, 1, width);
    return buffer;
}

static void sum_across(const PairwiseSumJob *job, const SumPass *pass, Value *restrict sums,
                       Value *workspace, SumTile tile, const Value *centres, int64_t begin,
                       int64_t end) {
    const PlannedReduction *planned = job->planned;
    const Elements *input = &planned->input;
    const bool in_place = reads_in_place(pass, input->dtype, planned->starts.strides[0]) &&
                          (input->rank == 1 || input->sizes[0] % SUBTREE_ROWS == 0);
    RowSubtrees subtrees = {0, workspace + 2L * SUBTREE_ROWS * job->pitch, tile.width, job->pitch};
    for (int64_t at = begin; at < end; at += SUBTREE_ROWS) {
        const int64_t rows = min_i64(SUBTREE_ROWS, end - at);
        if (in_place && rows == SUBTREE_ROWS) {
            const char *x = pass->x + tile.offset + element_offset(input, at);
            push_rows(&subtrees, &(Addends){input->dtype, x, pass->squares ? centres : NULL,
                                            input->strides[0]});
        } else {
            const Value *terms = read_terms(planned, pass, workspace, tile, centres, at, rows);
            push_rows(&subtrees, &(Addends){VALUE_DTYPE, (const char *)terms, NULL,
                                            tile.width * (int64_t)sizeof(Value)});
        }
    }
    memset(sums, 0, (size_t)tile.width * sizeof(Value));
    for (uint64_t left = subtrees.count; left; left &= left - 1) {
        const Value *level = subtrees.levels + __builtin_ctzll(left) * subtrees.pitch;
        for (int64_t i = 0; i < tile.width; i++)
            sums[i] += level[i];
    }
}

static SumTile tile_at(const PairwiseSumJob *job, int64_t index) {
    const Elements *starts = &job->planned->starts;
    const int64_t run = starts->sizes[0], in_run = index % job->tiles_per_run * job->width,
                  first = index / job->tiles_per_run * run + in_run;
    return (SumTile){first, min_i64(job->width, run - in_run), element_offset(starts, first)};
}

static void store_sums(const PairwiseSumJob *job, int64_t first, const Value *sums, int64_t count) {
    const tn_dtype dtype = job->planned->result_dtype;
    write_run(job->planned->results[job->part] + first * dtype_size(dtype), dtype,
              dtype_size(dtype), sums, count);
}

static void sum_chunk(const void *context, int64_t task, int worker) {
    const PairwiseSumJob *job = context;
    const PlannedReduction *planned = job->planned;
    const SumPass pass = pass_of(planned, job->part);
    const SumTile tile = tile_at(job, task / job->chunks);
    const int64_t chunk = task % job->chunks, begin = chunk * job->chunk,
                  end = min_i64(begin + job->chunk, job->count);
    RunBuffer buffer, results;
    const Value *centres = read_elements(buffer.values, &planned->centres, planned->centres.data,
                                         tile.first, tile.width);
    Value *sums =
        job->chunks > 1 ? job->subtrees + chunk * job->outputs + tile.first : results.values;
    if (job->reads_across)
        sum_across(job, &pass, sums, job->workspaces + worker * job->workspace_size, tile, centres,
                   begin, end);
    else
        sum_along(planned, &pass, sums, tile, centres, begin, end);
    if (job->chunks == 1) store_sums(job, tile.first, sums, tile.width);
}

static void join_chunks(const void *context, int64_t task, int worker) {
    (void)worker;
    const PairwiseSumJob *job = context;
    const SumTile tile = tile_at(job, task);
    Value *sums = job->subtrees + tile.first;
    for (int64_t half = 1; half < job->chunks; half *= 2) {
        for (int64_t middle = half; middle < job->chunks; middle += 2 * half) {
            Value *restrict lower = sums + (middle - half) * job->outputs;
            const Value *restrict upper = sums + middle * job->outputs;
            for (int64_t i = 0; i < tile.width; i++)
                lower[i] += upper[i];
        }
    }
    store_sums(job, tile.first, sums, tile.width);
}

static PairwiseSumJob job_in_tiles(const Launch *launch, const PlannedReduction *planned) {
    const Elements *starts = &planned->starts;
    PairwiseSumJob job = {planned, .count = element_count(&planned->input),
                          .outputs = element_count(starts)};
    job.threads = job.outputs * job.count > GRAIN ? launch->threads : 1;
    job.reads_across = job.outputs > 1 && (job.count < SHORTEST_ALONG ||
                                           starts->strides[0] < planned->input.strides[0]);
    job.width =
        min_i64(job.reads_across ? RUN : clamp_i64(GRAIN / job.count, 1, RUN), starts->sizes[0]);
    job.tiles_per_run = ceil_div(starts->sizes[0], job.width);
    job.tiles = job.outputs / starts->sizes[0] * job.tiles_per_run;
    return job;
}

static void cut_into_chunks(PairwiseSumJob *job) {
    const int64_t wanted = job->threads > 1 ? (int64_t)TASKS_PER_THREAD * job->threads : 1;
    job->chunk = power_of_two_above(job->count);
    while (job->chunk > SUBTREE_ROWS && job->chunk * job->width > GRAIN &&
           job->tiles * ceil_div(job->count, job->chunk) < wanted)
        job->chunk /= 2;
    job->chunks = ceil_div(job->count, job->chunk);
}

tn_status sum_pairwise(Launch *launch, const void *problem) {
    PairwiseSumJob job = job_in_tiles(launch, problem);
    cut_into_chunks(&job);
    job.pitch = round_up(job.width, line_length(VALUE_DTYPE));
    job.workspace_size =
        job.reads_across ? (2L * SUBTREE_ROWS + ceil_log2(job.chunk) + 1) * job.pitch : 0;
    const int64_t subtrees = job.chunks > 1 ? job.chunks * job.outputs : 1;
    void *memory;
    TRY(launch->scratch(launch, &memory,
                        (job.threads * job.workspace_size + subtrees) * (int64_t)sizeof(Value)));
    job.workspaces = memory;
    job.subtrees = job.workspaces + job.threads * job.workspace_size;
    for (; job.part < job.planned->reducer.parts; job.part++) {
        parallel_for(job.threads, job.tiles * job.chunks, sum_chunk, &job);
        if (job.chunks > 1)
            parallel_for(subtrees > GRAIN ? job.threads : 1, job.tiles, join_chunks, &job);
    }
    return TN_OK;
}

/* The second pass finds its elements in cache, and meanwhile prefetches the next outputs'. */
static void find_moments(const void *context, int64_t task, int worker) {
    (void)worker;
    const PairwiseSumJob *job = context;
    const PlannedReduction *planned = job->planned;
    const SumTile tile = tile_at(job, task);
    const int64_t stride = planned->starts.strides[0], at_once = rows_at_once(job->count);
    const SumPass sums = {planned->input.data, .prefetch = PREFETCH_BYTES};
    const SumPass squares = {planned->input.data, .squares = true,
                             .prefetch = bytes_to_next_row(at_once * stride)};
    for (int64_t done = 0; done < tile.width; done += at_once) {
        const SumTile some = {tile.first + done, min_i64(at_once, tile.width - done),
                              tile.offset + done * stride};
        Value *means = (Value *)planned->results[0] + some.first;
        sum_along(planned, &sums, means, some, NULL, 0, job->count);
        for (int64_t i = 0; i < some.width; i++)
            means[i] /= (Value)job->count;
        sum_along(planned, &squares, (Value *)planned->results[1] + some.first, some, means, 0,
                  job->count);
    }
}

bool suits_host_moments(const Launch *launch, const void *problem) {
    const PairwiseSumJob job = job_in_tiles(launch, problem);
    const bool keeps_threads_busy = 4 * job.tiles >= 3 * round_up(job.tiles, job.threads);
    return !job.reads_across && keeps_threads_busy;
}

tn_status host_moments(Launch *launch, const void *problem) {
    const PairwiseSumJob job = job_in_tiles(launch, problem);
    parallel_for(job.threads, job.tiles, find_moments, &job);
    return TN_OK;
}
