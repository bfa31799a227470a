/* Cuts a reduction into tasks: groups of outputs by chunks of each output's elements. */
#include "backends/cpu/reduce/reduce.h"

#include "backends/cpu/reduce/runs.h"
#include "backends/cpu/walk.h"
#include "runtime/parallel.h"

enum {
    TASKS_WANTED = 64,
    SHORTEST_RUN = 8,     /* below this, reading with strides beats a call per run */
    BLOCK_ROWS = 256,     /* lanes start afresh this often, which keeps float chains short */
    SHORTEST_CHUNK = 128, /* in rows; fewer would cost more to merge than to reduce */
    JOINED_WIDTH = 256,
    FEWEST_JOINED_ROWS = 32,
};

typedef struct ReduceJob {
    ReduceRequest request;
    bool across;
    int64_t group_size, group_count;
    int64_t chunk_size, chunk_count;
    /* With several chunks, their Partials as [chunk][output]. A part that is unused is NULL. */
    Value *values, *seconds;
    int64_t *indices;
} ReduceJob;

/* The outputs from `first` on, next to each other in the kept loop's innermost dim. */
typedef struct OutputGroup {
    int64_t first, count;
    const int64_t *offsets;
} OutputGroup;

/* Room for one run's terms and gradient, for when they cannot be read in place. */
typedef struct TermBuffers {
    RunBuffer x, gradient;
} TermBuffers;

static bool reads_in_place(const Reduction *reduction, int64_t stride) {
    const tn_dtype dtype = reduction->reduced.operands[0].dtype;
    return reduction->formula.term == TERM_ITSELF && stride == dtype_size(dtype) &&
           reduces_directly(reduction->formula.reduce_op, dtype);
}

SPECIALISED void map_terms(Term term, Value *terms, const Value *x, Value power, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        terms[i] = term_of(term, x[i], power);
}

static const Value *terms_of(Value *buffer, const Formula *formula, const Value *x, int64_t count) {
    switch (formula->term) {
    case TERM_ITSELF: return x;
    case TERM_SQUARE: map_terms(TERM_SQUARE, buffer, x, 0, count); break;
    case TERM_MAGNITUDE: map_terms(TERM_MAGNITUDE, buffer, x, 0, count); break;
    case TERM_OPPOSITE: map_terms(TERM_OPPOSITE, buffer, x, 0, count); break;
    case TERM_NONZERO: map_terms(TERM_NONZERO, buffer, x, 0, count); break;
    case TERM_ALL_BYTES: map_terms(TERM_ALL_BYTES, buffer, x, 0, count); break;
    case TERM_POWER: map_terms(TERM_POWER, buffer, x, (Value)formula->power, count); break;
    }
    return buffer;
}

static void convert_run(TermRun *run, TermBuffers *buffers, const Formula *formula,
                        int64_t stride) {
    const Value *x = read_run(buffers->x.values, run->x, run->dtype, stride, run->count);
    run->x = (const char *)terms_of(buffers->x.values, formula, x, run->count);
    if (run->gradient)
        run->gradient = (const char *)read_run(buffers->gradient.values, run->gradient, run->dtype,
                                               stride, run->count);
    run->dtype = VALUE_DTYPE;
}

SPECIALISED TermRun load_run(TermBuffers *buffers, const ReduceRequest *request, int64_t offset,
                             int64_t stride, int64_t count) {
    const Operand *input = &request->reduction->reduced.operands[0];
    TermRun run = {input->dtype, input->data + offset, count,
                   .gradient = request->gradient ? request->gradient + offset : NULL};
    if (!reads_in_place(request->reduction, stride))
        convert_run(&run, buffers, &request->reduction->formula, stride);
    return run;
}

static void reduce_each_along(LanePartials *totals, const ReduceRequest *request,
                              OutputGroup outputs, int64_t begin, int64_t end) {
    const Reduction *reduction = request->reduction;
    const ReduceOp reduce_op = reduction->formula.reduce_op;
    const int64_t stride = reduction->reduced.operands[0].strides[0];
    /* Chains of doubles can afford to be long. */
    const bool long_runs = reduce_op == REDUCE_SUM &&
                           widens_floats(reduction->reduced.operands[0].dtype) &&
                           reads_in_place(reduction, stride);
    const int64_t longest = long_runs ? GRAIN : RUN;
    TermBuffers buffers;
    for (int64_t i = 0; i < outputs.count; i++) {
        const int64_t base = outputs.offsets[1] + i * reduction->kept.operands[1].strides[0];
        Partial total = reduce_identity(reduce_op);
        Cursor cursor;
        cursor_start(&cursor, &reduction->reduced, begin);
        for (int64_t index = begin; index < end;) {
            const int64_t count = cursor_stretch(&cursor, end - index);
            for (int64_t done = 0; done < count; done += longest) {
                TermRun run = load_run(&buffers, request, base + cursor.offsets[0] + done * stride,
                                       stride, min_i64(longest, count - done));
                run.index = index + done;
                run.centres = request->centres ? request->centres + outputs.first + i : NULL;
                total = reduce_along(reduce_op, total, &run);
            }
            index += count;
            if (index < end) cursor_advance(&cursor, count);
        }
        set_lane(totals, reduce_op, i, total);
    }
    totals->rows = end - begin;
}

/* Whether the outputs have few elements, in rows that follow each other: a row for each output, or
 * several such planes. */
static bool has_short_dense_rows(const ReduceRequest *request) {
    const Loop *reduced = &request->reduction->reduced;
    const int64_t row_bytes = reduced->sizes[0] * reduced->operands[0].strides[0];
    const bool merges_planes = request->reduction->formula.reduce_op != REDUCE_ARGMAX;
    return !request->gradient && (reduced->rank == 1 || merges_planes) && reduced->count > 0 &&
           reduced->count <= RUN && request->reduction->kept.operands[1].strides[0] == row_bytes;
}

/* One run holds several such rows, which share the cost of reading it. */
static void reduce_plane(LanePartials *lanes, const ReduceRequest *request, int64_t offset,
                         int64_t count) {
    const Reduction *reduction = request->reduction;
    const int64_t length = reduction->reduced.sizes[0],
                  stride = reduction->reduced.operands[0].strides[0];
    const int64_t together = reads_in_place(reduction, stride) ? count : RUN / length;
    TermBuffers buffers;
    for (int64_t first = 0; first < count; first += together) {
        const TermRun run = load_run(&buffers, request, offset + first * length * stride, stride,
                                     min_i64(together, count - first) * length);
        reduce_short_rows(lanes, reduction->formula.reduce_op, first, &run, length);
    }
    lanes->rows = length;
}

static void reduce_rows_together(LanePartials *totals, const ReduceRequest *request,
                                 OutputGroup outputs) {
    const Loop *reduced = &request->reduction->reduced;
    LanePartials later;
    Cursor cursor;
    cursor_start(&cursor, reduced, 0);
    reduce_plane(totals, request, outputs.offsets[1], outputs.count);
    while (totals->rows < reduced->count) {
        cursor_advance(&cursor, reduced->sizes[0]);
        reduce_plane(&later, request, outputs.offsets[1] + cursor.offsets[0], outputs.count);
        lanes_merge(totals, request->reduction->formula.reduce_op, &later, 0, outputs.count);
    }
}

/* Rows of the input, each with an element for every lane. */
typedef struct InputRows {
    int64_t offset, stride, count;
    int64_t width, index;
    const Value *centres;
} InputRows;

static void add_rows(LanePartials *lanes, const ReduceRequest *request, InputRows rows) {
    const int64_t lane_stride = request->reduction->kept.operands[1].strides[0];
    const bool in_place = reads_in_place(request->reduction, lane_stride);
    TermBuffers buffers;
    for (int64_t row = 0, step; row < rows.count; row += step) {
        step = in_place ? min_i64(ROWS_IN_STEP, rows.count - row) : 1;
        TermRun run =
            load_run(&buffers, request, rows.offset + row * rows.stride, lane_stride, rows.width);
        run.index = rows.index + row;
        run.centres = rows.centres;
        lanes_add(lanes, request->reduction->formula.reduce_op, &run, step, rows.stride);
    }
}

/* How many rows to treat as one, when the outputs are too few to fill the vectors. */
static int64_t rows_to_join(const ReduceRequest *request) {
    const Loop *kept = &request->reduction->kept, *reduced = &request->reduction->reduced;
    const int64_t width = kept->sizes[0], wanted = JOINED_WIDTH / width;
    const bool dense = reduced->rank == 1 &&
                       reduced->operands[0].strides[0] == width * kept->operands[1].strides[0];
    if (!dense || request->gradient || request->reduction->formula.reduce_op == REDUCE_ARGMAX)
        return 1;
    return clamp_i64(reduced->count / FEWEST_JOINED_ROWS, 1, wanted);
}

static void reduce_all_across(LanePartials *totals, const ReduceRequest *request,
                              OutputGroup outputs, int64_t begin, int64_t end) {
    const Reduction *reduction = request->reduction;
    const ReduceOp reduce_op = reduction->formula.reduce_op;
    const int64_t stride = reduction->reduced.operands[0].strides[0];
    const int64_t joinable = outputs.count == reduction->kept.sizes[0] ? rows_to_join(request) : 1;
    const Value *centres = request->centres ? request->centres + outputs.first : NULL;
    LanePartials later;
    Cursor cursor;
    cursor_start(&cursor, &reduction->reduced, begin);
    totals->rows = 0;
    if (joinable > 1 || begin == end) lanes_reset(totals, reduce_op, outputs.count);
    for (int64_t index = begin; index < end;) {
        const int64_t joined = end - index >= joinable ? joinable : 1,
                      width = joined * outputs.count;
        const int64_t block_end = index + joined * min_i64(BLOCK_ROWS, (end - index) / joined);
        LanePartials *lanes = index == begin && joined == 1 ? totals : &later;
        later.rows = 0;
        while (index < block_end) {
            const int64_t count = cursor_stretch(&cursor, block_end - index);
            add_rows(lanes, request,
                     (InputRows){outputs.offsets[1] + cursor.offsets[0], joined * stride,
                                 count / joined, width, index, centres});
            cursor_advance(&cursor, count);
            index += count;
        }
        for (int64_t first = 0; lanes != totals && first < width; first += outputs.count)
            lanes_merge(totals, reduce_op, &later, first, outputs.count);
    }
}

static void copy_lanes(Partial *partials, const LanePartials *lanes, ReduceOp reduce_op,
                       int64_t count) {
    for (int64_t i = 0; i < count; i++)
        partials[i] = lane_at(lanes, reduce_op, i);
}

static void deliver(const ReduceRequest *request, OutputGroup outputs, const LanePartials *totals) {
    const Formula *formula = &request->reduction->formula;
    if (request->totals) {
        copy_lanes(request->totals + outputs.first, totals, formula->reduce_op, outputs.count);
        return;
    }
    const Operand *output = &request->reduction->kept.operands[0];
    char *data = output->data + outputs.offsets[0];
    if (formula->reduce_op < REDUCE_ARGMAX && formula->divisor == 1 && formula->root == 1) {
        write_run(data, output->dtype, output->strides[0], totals->value.values, outputs.count);
        return;
    }
    for (int64_t i = 0; i < outputs.count; i++)
        reduce_store(data + i * output->strides[0], output->dtype, formula,
                     lane_at(totals, formula->reduce_op, i));
}

static void stash_lanes(const ReduceJob *job, const LanePartials *lanes, OutputGroup outputs,
                        int64_t chunk) {
    const int64_t at = chunk * job->request.reduction->kept.count + outputs.first;
    const size_t count = (size_t)outputs.count;
    memcpy(job->values + at, lanes->value.values, count * sizeof(Value));
    if (job->seconds) memcpy(job->seconds + at, lanes->second.values, count * sizeof(Value));
    if (job->indices) memcpy(job->indices + at, lanes->index, count * sizeof(int64_t));
}

static void fetch_lanes(LanePartials *lanes, const ReduceJob *job, OutputGroup outputs,
                        int64_t chunk) {
    const Reduction *reduction = job->request.reduction;
    const int64_t at = chunk * reduction->kept.count + outputs.first;
    const size_t count = (size_t)outputs.count;
    memcpy(lanes->value.values, job->values + at, count * sizeof(Value));
    if (job->seconds) memcpy(lanes->second.values, job->seconds + at, count * sizeof(Value));
    if (job->indices) memcpy(lanes->index, job->indices + at, count * sizeof(int64_t));
    lanes->rows = min_i64(job->chunk_size, reduction->reduced.count - chunk * job->chunk_size);
}

static void reduce_chunk(const ReduceJob *job, OutputGroup outputs, int64_t chunk) {
    const Reduction *reduction = job->request.reduction;
    const int64_t begin = chunk * job->chunk_size,
                  end = min_i64(begin + job->chunk_size, reduction->reduced.count);
    LanePartials own;
    if (job->across)
        reduce_all_across(&own, &job->request, outputs, begin, end);
    else if (has_short_dense_rows(&job->request))
        reduce_rows_together(&own, &job->request, outputs);
    else
        reduce_each_along(&own, &job->request, outputs, begin, end);
    if (job->chunk_count > 1)
        stash_lanes(job, &own, outputs, chunk);
    else
        deliver(&job->request, outputs, &own);
}

static void merge_chunks(const ReduceJob *job, OutputGroup outputs, int64_t unused_chunk) {
    (void)unused_chunk;
    LanePartials totals, later;
    fetch_lanes(&totals, job, outputs, 0);
    for (int64_t chunk = 1; chunk < job->chunk_count; chunk++) {
        fetch_lanes(&later, job, outputs, chunk);
        lanes_merge(&totals, job->request.reduction->formula.reduce_op, &later, 0, outputs.count);
    }
    deliver(&job->request, outputs, &totals);
}

static void for_group(const ReduceJob *job, int64_t group, int64_t chunk,
                      void (*work)(const ReduceJob *, OutputGroup, int64_t)) {
    const Loop *kept = &job->request.reduction->kept;
    const int64_t end = min_i64((group + 1) * job->group_size, kept->count);
    Cursor cursor;
    cursor_start(&cursor, kept, group * job->group_size);
    for (int64_t first = group * job->group_size; first < end;) {
        const OutputGroup outputs = {first, cursor_stretch(&cursor, min_i64(RUN, end - first)),
                                     cursor.offsets};
        work(job, outputs, chunk);
        cursor_advance(&cursor, outputs.count);
        first += outputs.count;
    }
}

static void reduce_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const ReduceJob *job = context;
    for_group(job, task % job->group_count, task / job->group_count, reduce_chunk);
}

static void merge_task(const void *context, int64_t task, int worker) {
    (void)worker;
    for_group(context, task, 0, merge_chunks);
}

static ReduceJob plan_job(ReduceRequest request) {
    const Loop *kept = &request.reduction->kept, *reduced = &request.reduction->reduced;
    ReduceJob job = {.request = request};
    const bool gathers =
        gathers_rows(request.reduction->formula.reduce_op) && has_short_dense_rows(&request);
    job.across =
        kept->sizes[0] >= SHORTEST_RUN
            ? reduces_across(request.reduction) || (reduced->count < SHORTEST_RUN && !gathers)
            : reduces_across(request.reduction) && rows_to_join(&request) > 1;
    const int64_t length = max_i64(reduced->count, 1);
    const int64_t width = job.across ? min_i64(kept->sizes[0], RUN) : 1;
    job.group_size = width * max_i64(1, GRAIN / length / width);
    job.group_count = ceil_div(kept->count, job.group_size);
    const int64_t shortest_chunk = max_i64(GRAIN / width, SHORTEST_CHUNK);
    job.chunk_size =
        round_up(ceil_div(length, ceil_div(TASKS_WANTED, job.group_count)), shortest_chunk);
    job.chunk_count = ceil_div(length, job.chunk_size);
    /* A few chunks share out well only if the last is as long as the others. */
    job.chunk_size = round_up(ceil_div(length, job.chunk_count), job.across ? ROWS_IN_STEP : RUN);
    job.chunk_count = ceil_div(length, job.chunk_size);
    return job;
}

static tn_status make_room_for_chunks(ReduceJob *job, Launch *launch, int64_t lanes) {
    const ReduceOp reduce_op = job->request.reduction->formula.reduce_op;
    void *values, *seconds = NULL, *indices = NULL;
    TRY(launch->scratch(launch, &values, lanes * (int64_t)sizeof(Value)));
    if (has_second(reduce_op))
        TRY(launch->scratch(launch, &seconds, lanes * (int64_t)sizeof(Value)));
    if (reduce_op == REDUCE_ARGMAX)
        TRY(launch->scratch(launch, &indices, lanes * (int64_t)sizeof(int64_t)));
    job->values = values;
    job->seconds = seconds;
    job->indices = indices;
    return TN_OK;
}

tn_status run_reduction(Launch *launch, ReduceRequest request) {
    ReduceJob job = plan_job(request);
    const int64_t lanes = job.chunk_count * request.reduction->kept.count;
    launch->kernel = job.across ? "reduce_across" : "reduce_along";
    if (job.chunk_count > 1) TRY(make_room_for_chunks(&job, launch, lanes));
    parallel_for(launch->threads, job.group_count * job.chunk_count, reduce_task, &job);
    if (job.chunk_count > 1)
        parallel_for(lanes > GRAIN / 2 ? launch->threads : 1, job.group_count, merge_task, &job);
    return TN_OK;
}

tn_status cpu_reduce(Launch *launch, const void *problem) {
    return run_reduction(launch, (ReduceRequest){.reduction = problem});
}
