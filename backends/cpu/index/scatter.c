/* Scatters. Each element's terms are combined by one thread, in the source's order. */
#include "backends/cpu/index/kernels.h"
#include "backends/cpu/run.h"
#include "ops/index/formulas.h"
#include "runtime/parallel.h"

#include <stdatomic.h>

/* With sorted keys, each group is a task's own. */

typedef struct SortedScatter {
    const Scatter *scatter;
    ScatterPlan plan;
    SortedKeys sorted;
    bool sums_runs;
    int64_t entries_per_task;
} SortedScatter;

static void add_run(Value *restrict sums, const Value *restrict terms, Value scale, int64_t count) {
    if (scale == 1)
        for (int64_t i = 0; i < count; i++)
            sums[i] = plus(sums[i], terms[i]);
    else
        for (int64_t i = 0; i < count; i++)
            sums[i] = times_plus(scale, terms[i], sums[i]);
}

static void sum_in_runs(const SortedScatter *job, KeyGroup group, int64_t outer) {
    const Scatter *scatter = job->scatter;
    const tn_dtype dtype = scatter->dtype;
    const int64_t size = dtype_size(dtype);
    RunBuffer sums, terms;
    for (int64_t column = 0; column < scatter->inner; column += RUN) {
        const int64_t count = min_i64(RUN, scatter->inner - column);
        char *output = output_row(scatter, outer, group.key) + column * size;
        copy_run(sums.values, output, dtype, size, count);
        for (int64_t i = 0; i < group.count; i++) {
            const char *source = source_row(scatter, outer, group.positions[i]) + column * size;
            add_run(sums.values, read_run(terms.values, source, dtype, size, count),
                    scale_of(scatter, group), count);
        }
        for (int64_t i = 0; job->plan.is_portable && i < count; i++)
            sums.values[i] = with_canonical_nan(sums.values[i]);
        write_run(output, dtype, size, sums.values, count);
    }
}

static void scatter_groups(const void *work, int64_t task, int worker) {
    (void)worker;
    const SortedScatter *job = work;
    const Scatter *scatter = job->scatter;
    const int64_t first = task * job->entries_per_task;
    int64_t outer = first / scatter->count, at = first % scatter->count;
    for (int64_t left = job->entries_per_task; left > 0 && outer < scatter->outer; left--) {
        const KeyGroup group = group_at(scatter, job->sorted, at);
        if (group.count > 0 && scatter->op == SCATTER_ASSIGN)
            memcpy(output_row(scatter, outer, group.key),
                   source_row(scatter, outer, group.positions[group.count - 1]),
                   (size_t)(scatter->inner * dtype_size(scatter->dtype)));
        else if (group.count > 0 && job->sums_runs)
            sum_in_runs(job, group, outer);
        else if (group.count > 0)
            combine_group(scatter, &job->plan, group, outer);
        if (++at == scatter->count) at = 0, outer++;
    }
}

static bool is_uncontended(const SortedScatter *job) {
    const Scatter *scatter = job->scatter;
    for (int64_t at = 0; at < scatter->count; at++)
        if (group_exceeds(scatter, job->sorted, at, job->plan.harmless_terms)) return false;
    for (int64_t at = 0; job->plan.adds_in_pairs && scatter->input && at < output_elements(scatter);
         at++)
        if (is_negative_zero(scatter, at)) return false;
    return true;
}

tn_status cpu_scatter(Launch *launch, const void *problem) {
    enum { SHORTEST_RUN = 4, ENTRY_COST = 16 }; /* the latter in elements of a run */
    const Scatter *scatter = problem;
    SortedScatter job = {scatter, scatter_plan_of(launch),
                         .entries_per_task = ceil_div(GRAIN, scatter->inner + ENTRY_COST)};
    job.sums_runs = is_plain_sum(scatter, &job.plan) && scatter->inner >= SHORTEST_RUN;
    TRY(sort_keys(launch, &job.sorted, scatter));
    launch->is_uncontended = job.plan.harmless_terms && is_uncontended(&job);
    start_output(launch, scatter);
    parallel_for(launch->threads, ceil_div(scatter->outer * scatter->count, job.entries_per_task),
                 scatter_groups, &job);
    return TN_OK;
}

/* Single elements are too cheap to sort. A task goes through its lines' indices as they come. */

typedef struct LineScatter {
    const Scatter *scatter;
    int64_t size, count; /* of a line */
    int64_t lines_per_task;
    Value *sums; /* a line for each worker */
    /* Lines check their indices as they come to them, which can spare a pass over memory. */
    atomic_bool *found_bad;
} LineScatter;

static inline int64_t place_in_line(const LineScatter *job, int64_t index) {
    if (__builtin_expect((uint64_t)index < (uint64_t)job->size, 1)) return index;
    const int64_t place = resolved_index(job->scatter->indices.rule, index, job->size);
    if (place == NO_KEY) atomic_store(job->found_bad, true);
    return place;
}

SPECIALISED void assign_elements(int64_t bytes, LineScatter job, char *output, const char *source,
                                 const int64_t *indices) {
    for (int64_t i = 0; i < job.count; i++) {
        const int64_t place = place_in_line(&job, indices[i]);
        if (place != NO_KEY) memcpy(output + place * bytes, source + i * bytes, (size_t)bytes);
    }
}

static void sum_line(const LineScatter *shared, int64_t line, Value *restrict sums) {
    const LineScatter copy = *shared, *job = &copy; /* which no store can change */
    const Scatter *scatter = job->scatter;
    const tn_dtype dtype = scatter->dtype;
    const int64_t bytes = dtype_size(dtype), block = line % scatter->blocks;
    const int64_t offset = line * job->size * bytes;
    if (scatter->input)
        copy_run(sums, scatter->input + offset, dtype, bytes, job->size);
    else
        memset(sums, 0, (size_t)job->size * sizeof *sums);
    RunBuffer buffer;
    for (int64_t start = 0; start < job->count; start += RUN) {
        const int64_t count = min_i64(RUN, job->count - start);
        const int64_t *indices = scatter->indices.values + block * job->count + start;
        const Value *terms =
            read_run(buffer.values, scatter->source + (line * job->count + start) * bytes, dtype,
                     bytes, count);
        for (int64_t i = 0; i < count; i++) {
            const int64_t place = place_in_line(job, indices[i]);
            if (place != NO_KEY) sums[place] = plus(sums[place], terms[i]);
        }
    }
    for (int64_t start = 0; start < job->size; start += RUN)
        write_run(scatter->output + offset + start * bytes, dtype, bytes, sums + start,
                  min_i64(RUN, job->size - start));
}

static void assign_line(const LineScatter *job, int64_t line) {
    const Scatter *scatter = job->scatter;
    const int64_t bytes = dtype_size(scatter->dtype);
    start_output_part(scatter, line * job->size * bytes, job->size * bytes);
    WITH_CONSTANT_SIZE(assign_elements, bytes, *job, scatter->output + line * job->size * bytes,
                       scatter->source + line * job->count * bytes,
                       scatter->indices.values + line % scatter->blocks * job->count);
}

static void scatter_lines(const void *work, int64_t task, int worker) {
    const LineScatter *job = work;
    const int64_t lines = job->scatter->outer * job->scatter->blocks;
    const int64_t end = min_i64((task + 1) * job->lines_per_task, lines);
    for (int64_t line = task * job->lines_per_task; line < end; line++) {
        if (job->scatter->op == SCATTER_ASSIGN)
            assign_line(job, line);
        else
            sum_line(job, line, job->sums + worker * job->size);
    }
}

bool scatter_needs_no_sort(const Launch *launch, const void *problem) {
    (void)launch;
    return suits_lines(problem);
}

tn_status cpu_scatter_elements(Launch *launch, const void *problem) {
    const Scatter *scatter = problem;
    LineScatter job = {scatter, scatter->size / scatter->blocks,
                       .count = scatter->count / scatter->blocks};
    job.lines_per_task = ceil_div(GRAIN, job.size + job.count);
    const int64_t tasks = ceil_div(scatter->outer * scatter->blocks, job.lines_per_task);
    const int threads = (int)min_i64(launch->threads, tasks);
    if (scatter->op != SCATTER_ASSIGN) {
        void *memory;
        TRY(launch->scratch(launch, &memory, threads * job.size * (int64_t)sizeof(Value)));
        job.sums = memory;
    }
    const Indices *indices = &scatter->indices;
    atomic_bool found_bad = false;
    job.found_bad = &found_bad;
    if (!indices->may_write_first) TRY(check_indices(launch, indices));
    parallel_for(threads, tasks, scatter_lines, &job);
    return found_bad ? check_indices(launch, indices) : TN_OK;
}
