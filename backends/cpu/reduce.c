/* Cuts a reduction into tasks: groups of outputs by chunks of each output's elements. */
#include "backends/cpu/reduce.h"

#include "backends/cpu/fold_runs.h"
#include "backends/cpu/walk.h"
#include "runtime/parallel.h"

enum {
    TASKS_WANTED = 64,
    SHORTEST_RUN = 8, /* below this, reading with strides beats a call per run */
    BLOCK_ROWS = 256, /* lanes start afresh this often, which keeps float chains short */
};

typedef struct Job {
    Folding folding;
    bool across;
    int64_t group_size, group_count;
    int64_t chunk_size, chunk_count;
    Partial *partials; /* [chunk][output], where there are several chunks */
} Job;

/* The outputs from `first` on, next to each other in the kept loop's innermost dim. */
typedef struct Outputs {
    int64_t first, count;
    const int64_t *offsets;
} Outputs;

typedef struct Buffers {
    RunBuffer x, gradient;
} Buffers;

static Run load_run(Buffers *buffers, const Folding *folding, int64_t offset, int64_t stride,
                    int64_t count) {
    const Operand *input = &folding->reduction->reduced.operands[0];
    Run run = {.x = read_run(buffers->x.values, input->data + offset, input->dtype, stride, count),
               .count = count};
    if (folding->gradient)
        run.gradient = read_run(buffers->gradient.values, folding->gradient + offset, input->dtype,
                                stride, count);
    return run;
}

static void fold_each_along(Partial *totals, const Folding *folding, Outputs outputs, int64_t begin,
                            int64_t end) {
    const Reduction *reduction = folding->reduction;
    Buffers buffers;
    for (int64_t i = 0; i < outputs.count; i++) {
        const int64_t base = outputs.offsets[1] + i * reduction->kept.operands[1].strides[0];
        Cursor cursor;
        cursor_start(&cursor, &reduction->reduced, begin);
        for (int64_t index = begin; index < end;) {
            const int64_t count = cursor_stretch(&cursor, min_i64(RUN, end - index));
            Run run = load_run(&buffers, folding, base + cursor.offsets[0],
                               reduction->reduced.operands[0].strides[0], count);
            run.index = index;
            run.centres = folding->centres ? folding->centres + outputs.first + i : NULL;
            totals[i] = fold_along(&reduction->formula, totals[i], &run);
            cursor_advance(&cursor, count);
            index += count;
        }
    }
}

static bool has_short_dense_rows(const Folding *folding) {
    const Loop *reduced = &folding->reduction->reduced;
    const int64_t row_bytes = reduced->count * reduced->operands[0].strides[0];
    return !folding->gradient && reduced->rank == 1 && reduced->count > 0 &&
           reduced->count <= RUN / 2 &&
           folding->reduction->kept.operands[1].strides[0] == row_bytes;
}

/* One run holds several such rows, which share the cost of reading it. */
static void fold_rows_together(Partial *totals, const Folding *folding, Outputs outputs) {
    const Reduction *reduction = folding->reduction;
    const int64_t length = reduction->reduced.count,
                  stride = reduction->reduced.operands[0].strides[0];
    Buffers buffers;
    for (int64_t first = 0; first < outputs.count; first += RUN / length) {
        const int64_t rows = min_i64(RUN / length, outputs.count - first);
        const Run run = load_run(&buffers, folding, outputs.offsets[1] + first * length * stride,
                                 stride, rows * length);
        fold_short_rows(totals + first, &reduction->formula, run.x, rows, length);
    }
}

static void fold_all_across(Partial *totals, const Folding *folding, Outputs outputs, int64_t begin,
                            int64_t end) {
    const Reduction *reduction = folding->reduction;
    Buffers buffers;
    Lanes lanes;
    Cursor cursor;
    cursor_start(&cursor, &reduction->reduced, begin);
    for (int64_t block = begin; block < end; block += BLOCK_ROWS) {
        lanes_reset(&lanes, reduction->formula.fold, outputs.count);
        for (int64_t index = block; index < min_i64(end, block + BLOCK_ROWS); index++) {
            Run run = load_run(&buffers, folding, outputs.offsets[1] + cursor.offsets[0],
                               reduction->kept.operands[1].strides[0], outputs.count);
            run.index = index;
            run.centres = folding->centres ? folding->centres + outputs.first : NULL;
            lanes_add(&lanes, &reduction->formula, &run);
            cursor_advance(&cursor, 1);
        }
        lanes_merge_into(totals, &lanes, reduction->formula.fold, outputs.count);
    }
}

static void deliver(const Folding *folding, Outputs outputs, const Partial *totals) {
    if (folding->totals) {
        memcpy(folding->totals + outputs.first, totals, (size_t)outputs.count * sizeof *totals);
        return;
    }
    const Operand *output = &folding->reduction->kept.operands[0];
    for (int64_t i = 0; i < outputs.count; i++)
        fold_store(output->data + outputs.offsets[0] + i * output->strides[0], output->dtype,
                   &folding->reduction->formula, totals[i]);
}

static void fold_chunk(const Job *job, Outputs outputs, int64_t chunk) {
    const Reduction *reduction = job->folding.reduction;
    Partial own[RUN];
    for (int64_t i = 0; i < outputs.count; i++)
        own[i] = fold_identity(reduction->formula.fold);
    const int64_t begin = chunk * job->chunk_size,
                  end = min_i64(begin + job->chunk_size, reduction->reduced.count);
    if (job->across)
        fold_all_across(own, &job->folding, outputs, begin, end);
    else if (has_short_dense_rows(&job->folding))
        fold_rows_together(own, &job->folding, outputs);
    else
        fold_each_along(own, &job->folding, outputs, begin, end);
    if (job->partials)
        memcpy(job->partials + chunk * reduction->kept.count + outputs.first, own,
               (size_t)outputs.count * sizeof *own);
    else
        deliver(&job->folding, outputs, own);
}

static void merge_chunks(const Job *job, Outputs outputs, int64_t unused_chunk) {
    (void)unused_chunk;
    const Reduction *reduction = job->folding.reduction;
    Partial *totals = job->partials + outputs.first;
    for (int64_t chunk = 1; chunk < job->chunk_count; chunk++)
        for (int64_t i = 0; i < outputs.count; i++)
            totals[i] = fold_merge(reduction->formula.fold, totals[i],
                                   totals[chunk * reduction->kept.count + i]);
    deliver(&job->folding, outputs, totals);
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
    job.across = kept->sizes[0] >= SHORTEST_RUN &&
                 (reduces_across(folding.reduction) || reduced->count < SHORTEST_RUN);
    const int64_t length = max_i64(reduced->count, 1);
    const int64_t width = job.across ? min_i64(kept->sizes[0], RUN) : 1;
    job.group_size = width * max_i64(1, GRAIN / length / width);
    job.group_count = ceil_div(kept->count, job.group_size);
    const int64_t shortest_chunk = max_i64(GRAIN / width, BLOCK_ROWS);
    job.chunk_size =
        round_up(ceil_div(length, ceil_div(TASKS_WANTED, job.group_count)), shortest_chunk);
    job.chunk_count = ceil_div(length, job.chunk_size);
    return job;
}

tn_status run_folding(Launch *launch, Folding folding) {
    Job job = plan_job(folding);
    launch->kernel = job.across ? "reduce_across" : "reduce_along";
    if (job.chunk_count > 1) {
        void *memory;
        TRY(launch->scratch(launch, &memory,
                            job.chunk_count * folding.reduction->kept.count *
                                (int64_t)sizeof(Partial)));
        job.partials = memory;
    }
    parallel_for(launch->threads, job.group_count * job.chunk_count, fold_task, &job);
    if (job.partials) parallel_for(launch->threads, job.group_count, merge_task, &job);
    return TN_OK;
}

tn_status cpu_reduce(Launch *launch, const void *problem) {
    return run_folding(launch, (Folding){.reduction = problem});
}
