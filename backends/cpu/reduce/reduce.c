/* Cuts a reduction into tasks: groups of outputs by chunks of each output's elements. */
#include "backends/cpu/reduce/reduce.h"

#include "backends/cpu/reduce/runs.h"
#include "backends/cpu/walk.h"
#include "runtime/parallel.h"

enum {
    TASKS_WANTED = 64,
    SHORTEST_RUN = 8,     /* below this, reading with strides beats a call per run */
    BLOCK_ROWS = 256,     /* lanes start afresh this often, which keeps float chains short */
    SHORTEST_CHUNK = 128, /* in rows; fewer would cost more to merge than to fold */
    JOINED_WIDTH = 256,
    FEWEST_JOINED_ROWS = 32,
};

typedef struct Job {
    Folding folding;
    bool across;
    int64_t group_size, group_count;
    int64_t chunk_size, chunk_count;
    /* Where there are several chunks, their lanes: [chunk][output], or NULL if the fold has none.
     */
    Value *values, *seconds;
    int64_t *indices;
} Job;

/* The outputs from `first` on, next to each other in the kept loop's innermost dim. */
typedef struct Outputs {
    int64_t first, count;
    const int64_t *offsets;
} Outputs;

/* The operands of one run, and its terms, where they cannot be read as they lie. */
typedef struct Buffers {
    RunBuffer x, gradient;
} Buffers;

static bool reads_in_place(const Reduction *reduction, int64_t stride) {
    const tn_dtype dtype = reduction->reduced.operands[0].dtype;
    return reduction->formula.term == TERM_ITSELF && stride == dtype_size(dtype) &&
           folds_directly(reduction->formula.fold, dtype);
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
    default: map_terms(formula->term, buffer, x, (Value)formula->power, count); break;
    }
    return buffer;
}

static void convert_run(Run *run, Buffers *buffers, const Formula *formula, int64_t stride) {
    const Value *x = read_run(buffers->x.values, run->x, run->dtype, stride, run->count);
    run->x = (const char *)terms_of(buffers->x.values, formula, x, run->count);
    if (run->gradient)
        run->gradient = (const char *)read_run(buffers->gradient.values, run->gradient, run->dtype,
                                               stride, run->count);
    run->dtype = VALUE_DTYPE;
}

SPECIALISED Run load_run(Buffers *buffers, const Folding *folding, int64_t offset, int64_t stride,
                         int64_t count) {
    const Operand *input = &folding->reduction->reduced.operands[0];
    Run run = {input->dtype, input->data + offset, count,
               .gradient = folding->gradient ? folding->gradient + offset : NULL};
    if (!reads_in_place(folding->reduction, stride))
        convert_run(&run, buffers, &folding->reduction->formula, stride);
    return run;
}

static void fold_each_along(Lanes *totals, const Folding *folding, Outputs outputs, int64_t begin,
                            int64_t end) {
    const Reduction *reduction = folding->reduction;
    const Fold fold = reduction->formula.fold;
    const int64_t stride = reduction->reduced.operands[0].strides[0];
    /* Chains of doubles can afford to be long. */
    const bool long_runs = fold == FOLD_SUM &&
                           widens_floats(reduction->reduced.operands[0].dtype) &&
                           reads_in_place(reduction, stride);
    const int64_t longest = long_runs ? GRAIN : RUN;
    Buffers buffers;
    for (int64_t i = 0; i < outputs.count; i++) {
        const int64_t base = outputs.offsets[1] + i * reduction->kept.operands[1].strides[0];
        Partial total = fold_identity(fold);
        Cursor cursor;
        cursor_start(&cursor, &reduction->reduced, begin);
        for (int64_t index = begin; index < end;) {
            const int64_t count = cursor_stretch(&cursor, end - index);
            for (int64_t done = 0; done < count; done += longest) {
                Run run = load_run(&buffers, folding, base + cursor.offsets[0] + done * stride,
                                   stride, min_i64(longest, count - done));
                run.index = index + done;
                run.centres = folding->centres ? folding->centres + outputs.first + i : NULL;
                total = fold_along(fold, total, &run);
            }
            index += count;
            if (index < end) cursor_advance(&cursor, count);
        }
        set_lane(totals, fold, i, total);
    }
    totals->rows = end - begin;
}

/* Whether the outputs have few elements, in rows that follow each other: a row for each output, or
 * several such planes. */
static bool has_short_dense_rows(const Folding *folding) {
    const Loop *reduced = &folding->reduction->reduced;
    const int64_t row_bytes = reduced->sizes[0] * reduced->operands[0].strides[0];
    const bool merges_planes = folding->reduction->formula.fold != FOLD_ARGMAX;
    return !folding->gradient && (reduced->rank == 1 || merges_planes) && reduced->count > 0 &&
           reduced->count <= RUN && folding->reduction->kept.operands[1].strides[0] == row_bytes;
}

/* One run holds several such rows, which share the cost of reading it. */
static void fold_plane(Lanes *lanes, const Folding *folding, int64_t offset, int64_t count) {
    const Reduction *reduction = folding->reduction;
    const int64_t length = reduction->reduced.sizes[0],
                  stride = reduction->reduced.operands[0].strides[0];
    const int64_t together = reads_in_place(reduction, stride) ? count : RUN / length;
    Buffers buffers;
    for (int64_t first = 0; first < count; first += together) {
        const Run run = load_run(&buffers, folding, offset + first * length * stride, stride,
                                 min_i64(together, count - first) * length);
        fold_short_rows(lanes, reduction->formula.fold, first, &run, length);
    }
    lanes->rows = length;
}

static void fold_rows_together(Lanes *totals, const Folding *folding, Outputs outputs) {
    const Loop *reduced = &folding->reduction->reduced;
    Lanes later;
    Cursor cursor;
    cursor_start(&cursor, reduced, 0);
    fold_plane(totals, folding, outputs.offsets[1], outputs.count);
    while (totals->rows < reduced->count) {
        cursor_advance(&cursor, reduced->sizes[0]);
        fold_plane(&later, folding, outputs.offsets[1] + cursor.offsets[0], outputs.count);
        lanes_merge(totals, folding->reduction->formula.fold, &later, 0, outputs.count);
    }
}

/* Rows of the input, each with an element for every lane. */
typedef struct Rows {
    int64_t offset, stride, count;
    int64_t width, index;
    const Value *centres;
} Rows;

static void add_rows(Lanes *lanes, const Folding *folding, Rows rows) {
    const int64_t lane_stride = folding->reduction->kept.operands[1].strides[0];
    const bool in_place = reads_in_place(folding->reduction, lane_stride);
    Buffers buffers;
    for (int64_t row = 0, step; row < rows.count; row += step) {
        step = in_place ? min_i64(ROWS_IN_STEP, rows.count - row) : 1;
        Run run =
            load_run(&buffers, folding, rows.offset + row * rows.stride, lane_stride, rows.width);
        run.index = rows.index + row;
        run.centres = rows.centres;
        lanes_add(lanes, folding->reduction->formula.fold, &run, step, rows.stride);
    }
}

/* How many rows to take as one, where a few outputs alone would leave the vectors empty. */
static int64_t rows_to_join(const Folding *folding) {
    const Loop *kept = &folding->reduction->kept, *reduced = &folding->reduction->reduced;
    const int64_t width = kept->sizes[0], wanted = JOINED_WIDTH / width;
    const bool dense = reduced->rank == 1 &&
                       reduced->operands[0].strides[0] == width * kept->operands[1].strides[0];
    if (!dense || folding->gradient || folding->reduction->formula.fold == FOLD_ARGMAX) return 1;
    return clamp_i64(reduced->count / FEWEST_JOINED_ROWS, 1, wanted);
}

static void fold_all_across(Lanes *totals, const Folding *folding, Outputs outputs, int64_t begin,
                            int64_t end) {
    const Reduction *reduction = folding->reduction;
    const Fold fold = reduction->formula.fold;
    const int64_t stride = reduction->reduced.operands[0].strides[0];
    const int64_t joinable = outputs.count == reduction->kept.sizes[0] ? rows_to_join(folding) : 1;
    const Value *centres = folding->centres ? folding->centres + outputs.first : NULL;
    Lanes later;
    Cursor cursor;
    cursor_start(&cursor, &reduction->reduced, begin);
    totals->rows = 0;
    if (joinable > 1 || begin == end) lanes_reset(totals, fold, outputs.count);
    for (int64_t index = begin; index < end;) {
        const int64_t joined = end - index >= joinable ? joinable : 1,
                      width = joined * outputs.count;
        const int64_t block_end = index + joined * min_i64(BLOCK_ROWS, (end - index) / joined);
        Lanes *lanes = index == begin && joined == 1 ? totals : &later;
        later.rows = 0;
        while (index < block_end) {
            const int64_t count = cursor_stretch(&cursor, block_end - index);
            add_rows(lanes, folding,
                     (Rows){outputs.offsets[1] + cursor.offsets[0], joined * stride, count / joined,
                            width, index, centres});
            cursor_advance(&cursor, count);
            index += count;
        }
        for (int64_t first = 0; lanes != totals && first < width; first += outputs.count)
            lanes_merge(totals, fold, &later, first, outputs.count);
    }
}

static void copy_lanes(Partial *partials, const Lanes *lanes, Fold fold, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        partials[i] = lane_at(lanes, fold, i);
}

static void deliver(const Folding *folding, Outputs outputs, const Lanes *totals) {
    const Formula *formula = &folding->reduction->formula;
    if (folding->totals) {
        copy_lanes(folding->totals + outputs.first, totals, formula->fold, outputs.count);
        return;
    }
    const Operand *output = &folding->reduction->kept.operands[0];
    char *data = output->data + outputs.offsets[0];
    if (formula->fold < FOLD_ARGMAX && formula->divisor == 1 && formula->root == 1) {
        write_run(data, output->dtype, output->strides[0], totals->value.values, outputs.count);
        return;
    }
    for (int64_t i = 0; i < outputs.count; i++)
        fold_store(data + i * output->strides[0], output->dtype, formula,
                   lane_at(totals, formula->fold, i));
}

static void stash_lanes(const Job *job, const Lanes *lanes, Outputs outputs, int64_t chunk) {
    const int64_t at = chunk * job->folding.reduction->kept.count + outputs.first;
    const size_t count = (size_t)outputs.count;
    memcpy(job->values + at, lanes->value.values, count * sizeof(Value));
    if (job->seconds) memcpy(job->seconds + at, lanes->second.values, count * sizeof(Value));
    if (job->indices) memcpy(job->indices + at, lanes->index, count * sizeof(int64_t));
}

static void fetch_lanes(Lanes *lanes, const Job *job, Outputs outputs, int64_t chunk) {
    const Reduction *reduction = job->folding.reduction;
    const int64_t at = chunk * reduction->kept.count + outputs.first;
    const size_t count = (size_t)outputs.count;
    memcpy(lanes->value.values, job->values + at, count * sizeof(Value));
    if (job->seconds) memcpy(lanes->second.values, job->seconds + at, count * sizeof(Value));
    if (job->indices) memcpy(lanes->index, job->indices + at, count * sizeof(int64_t));
    lanes->rows = min_i64(job->chunk_size, reduction->reduced.count - chunk * job->chunk_size);
}

static void fold_chunk(const Job *job, Outputs outputs, int64_t chunk) {
    const Reduction *reduction = job->folding.reduction;
    const int64_t begin = chunk * job->chunk_size,
                  end = min_i64(begin + job->chunk_size, reduction->reduced.count);
    Lanes own;
    if (job->across)
        fold_all_across(&own, &job->folding, outputs, begin, end);
    else if (has_short_dense_rows(&job->folding))
        fold_rows_together(&own, &job->folding, outputs);
    else
        fold_each_along(&own, &job->folding, outputs, begin, end);
    if (job->chunk_count > 1)
        stash_lanes(job, &own, outputs, chunk);
    else
        deliver(&job->folding, outputs, &own);
}

static void merge_chunks(const Job *job, Outputs outputs, int64_t unused_chunk) {
    (void)unused_chunk;
    Lanes totals, later;
    fetch_lanes(&totals, job, outputs, 0);
    for (int64_t chunk = 1; chunk < job->chunk_count; chunk++) {
        fetch_lanes(&later, job, outputs, chunk);
        lanes_merge(&totals, job->folding.reduction->formula.fold, &later, 0, outputs.count);
    }
    deliver(&job->folding, outputs, &totals);
}

static void for_group(const Job *job, int64_t group, int64_t chunk,
                      void (*work)(const Job *, Outputs, int64_t)) {
    const Loop *kept = &job->folding.reduction->kept;
    const int64_t end = min_i64((group + 1) * job->group_size, kept->count);
    Cursor cursor;
    cursor_start(&cursor, kept, group * job->group_size);
    for (int64_t first = group * job->group_size; first < end;) {
        const Outputs outputs = {first, cursor_stretch(&cursor, min_i64(RUN, end - first)),
                                 cursor.offsets};
        work(job, outputs, chunk);
        cursor_advance(&cursor, outputs.count);
        first += outputs.count;
    }
}

static void fold_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const Job *job = context;
    for_group(job, task % job->group_count, task / job->group_count, fold_chunk);
}

static void merge_task(const void *context, int64_t task, int worker) {
    (void)worker;
    for_group(context, task, 0, merge_chunks);
}

static Job plan_job(Folding folding) {
    const Loop *kept = &folding.reduction->kept, *reduced = &folding.reduction->reduced;
    Job job = {.folding = folding};
    const bool gathers =
        gathers_rows(folding.reduction->formula.fold) && has_short_dense_rows(&folding);
    job.across =
        kept->sizes[0] >= SHORTEST_RUN
            ? reduces_across(folding.reduction) || (reduced->count < SHORTEST_RUN && !gathers)
            : reduces_across(folding.reduction) && rows_to_join(&folding) > 1;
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

static tn_status make_room_for_chunks(Job *job, Launch *launch, int64_t lanes) {
    const Fold fold = job->folding.reduction->formula.fold;
    void *values, *seconds = NULL, *indices = NULL;
    TRY(launch->scratch(launch, &values, lanes * (int64_t)sizeof(Value)));
    if (has_second(fold)) TRY(launch->scratch(launch, &seconds, lanes * (int64_t)sizeof(Value)));
    if (fold == FOLD_ARGMAX)
        TRY(launch->scratch(launch, &indices, lanes * (int64_t)sizeof(int64_t)));
    job->values = values;
    job->seconds = seconds;
    job->indices = indices;
    return TN_OK;
}

tn_status run_folding(Launch *launch, Folding folding) {
    Job job = plan_job(folding);
    const int64_t lanes = job.chunk_count * folding.reduction->kept.count;
    launch->kernel = job.across ? "reduce_across" : "reduce_along";
    if (job.chunk_count > 1) TRY(make_room_for_chunks(&job, launch, lanes));
    parallel_for(launch->threads, job.group_count * job.chunk_count, fold_task, &job);
    if (job.chunk_count > 1)
        parallel_for(lanes > GRAIN / 2 ? launch->threads : 1, job.group_count, merge_task, &job);
    return TN_OK;
}

tn_status cpu_reduce(Launch *launch, const void *problem) {
    return run_folding(launch, (Folding){.reduction = problem});
}
