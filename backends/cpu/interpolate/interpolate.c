/* A task makes consecutive rows of the target. It resizes each source row that they read once, and
 * keeps it while they need it. A target row is then a weighted sum of such rows. */
#include "backends/cpu/interpolate/taps.h"
#include "backends/cpu/run.h"
#include "runtime/parallel.h"

enum { FEWEST_VECTOR_CHANNELS = 8 };

typedef struct InterpolationJob {
    const Interpolation *problem;
    TapTable tables[SPATIAL_AXES];
    int64_t channels; /* in a row: all of them with channels last, and otherwise one */
    int64_t source_length, length, rows, rows_per_task;
    int64_t kept_planes, kept_rows; /* powers of two */
    bool canonicalises;
    char *workspaces;
    int64_t workspace_bytes;
} InterpolationJob;

typedef struct Workspace {
    int64_t *kept_ids; /* which source row each of the kept rows was made from, or -1 */
    Value *kept, *source, *plane, *total;
} Workspace;

static int64_t pitch_of(int64_t length) {
    return round_up(length, CACHE_LINE / sizeof(float));
}

/* Adds a tap's term to each sum, or starts the sums with it. */
SPECIALISED void add_tap(Value *restrict sums, const Value *restrict x, Value weight, bool starts,
                         int64_t count) {
    if (starts)
        for (int64_t i = 0; i < count; i++)
            sums[i] = weight * x[i];
    else
        for (int64_t i = 0; i < count; i++)
            sums[i] = times_plus(weight, x[i], sums[i]);
}

static void clear(Value *sums, int64_t count) {
    memset(sums, 0, (size_t)count * sizeof(Value));
}

/* For lists of one length, which lie one after another. */
SPECIALISED void gather_evenly(Value *restrict row, const Value *restrict x, const Tap *taps,
                               int length, int64_t count) {
    for (int64_t i = 0; i < count; i++, taps += length) {
        Value sum = taps[0].weight * x[taps[0].index];
        for (int tap = 1; tap < length; tap++)
            sum = times_plus(taps[tap].weight, x[taps[tap].index], sum);
        row[i] = sum;
    }
}

SPECIALISED void gather_singly(Value *restrict row, const Value *restrict x, const TapList *lists,
                               int64_t count, int64_t channels) {
    for (const TapList *list = lists; list < lists + count; list++) {
        for (int64_t c = 0; c < channels; c++) {
            Value sum = empty_sum(*list);
            for (const Tap *tap = list->taps; tap < list->taps + list->count; tap++)
                sum = times_plus(tap->weight, x[tap->index * channels + c], sum);
            *row++ = sum;
        }
    }
}

static void gather_channels(Value *row, const Value *x, const TapList *lists, int64_t count,
                            int64_t channels) {
    for (const TapList *list = lists; list < lists + count; list++, row += channels) {
        if (list->count == 0) clear(row, channels);
        for (const Tap *tap = list->taps; tap < list->taps + list->count; tap++)
            add_tap(row, x + tap->index * channels, tap->weight, tap == list->taps, channels);
    }
}

static void resize_row(Value *row, const Value *x, const InterpolationJob *job) {
    const TapTable *table = &job->tables[AXIS_X];
    const int64_t count = job->problem->target.width;
    const bool is_even = !job->problem->is_backward && !job->problem->antialias;
    if (job->channels >= FEWEST_VECTOR_CHANNELS)
        gather_channels(row, x, table->lists, count, job->channels);
    else if (job->channels > 1)
        gather_singly(row, x, table->lists, count, job->channels);
    else if (!is_even)
        gather_singly(row, x, table->lists, count, 1);
    else if (table->lists->count == 1)
        gather_evenly(row, x, table->taps, 1, count);
    else if (table->lists->count == 2)
        gather_evenly(row, x, table->taps, 2, count);
    else
        gather_evenly(row, x, table->taps, 4, count);
}

static const Value *resized_row(const InterpolationJob *job, const Workspace *space, int64_t image,
                                int64_t z, int64_t y) {
    const FeatureMap *source = &job->problem->source;
    const int64_t id = (image * source->depth + z) * source->height + y,
                  place =
                      (z & (job->kept_planes - 1)) * job->kept_rows + (y & (job->kept_rows - 1));
    Value *row = space->kept + place * pitch_of(job->length);
    if (space->kept_ids[place] == id) return row;
    space->kept_ids[place] = id;
    const tn_dtype dtype = job->problem->dtype;
    const char *data = source->data + id * job->source_length * dtype_size(dtype);
    resize_row(row, read_run(space->source, data, dtype, dtype_size(dtype), job->source_length),
               job);
    return row;
}

static void weigh_rows(Value *sums, const InterpolationJob *job, const Workspace *space,
                       int64_t image, int64_t z, TapList rows) {
    if (rows.count == 0) clear(sums, job->length);
    for (int64_t i = 0; i < rows.count; i++)
        add_tap(sums, resized_row(job, space, image, z, rows.taps[i].index), rows.taps[i].weight,
                i == 0, job->length);
}

static void make_row(char *data, const InterpolationJob *job, const Workspace *space, Voxel at) {
    const tn_dtype dtype = job->problem->dtype;
    const int64_t size = dtype_size(dtype);
    const TapList planes = job->tables[AXIS_Z].lists[at.z], rows = job->tables[AXIS_Y].lists[at.y];
    Value *total = run_target(space->total, data, dtype, size);
    if (!has_axis(job->problem, AXIS_Z)) {
        weigh_rows(total, job, space, at.sample, 0, rows);
    } else {
        if (planes.count == 0) clear(total, job->length);
        for (int64_t i = 0; i < planes.count; i++) {
            weigh_rows(space->plane, job, space, at.sample, planes.taps[i].index, rows);
            add_tap(total, space->plane, planes.taps[i].weight, i == 0, job->length);
        }
    }
    if (job->canonicalises)
        for (int64_t i = 0; i < job->length; i++)
            total[i] = with_canonical_nan(total[i]);
    for (int64_t i = 0; i < job->length; i += RUN)
        write_run(data + i * size, dtype, size, total + i, min_i64(RUN, job->length - i));
}

static int64_t kept_ids_bytes(const InterpolationJob *job) {
    return round_up(job->kept_planes * job->kept_rows * (int64_t)sizeof(int64_t), CACHE_LINE);
}

static void rows_task(const void *context, int64_t task, int worker) {
    const InterpolationJob *job = context;
    const FeatureMap *target = &job->problem->target;
    const int64_t pitch = pitch_of(job->length), first = task * job->rows_per_task,
                  end = min_i64(first + job->rows_per_task, job->rows);
    char *memory = job->workspaces + worker * job->workspace_bytes;
    Value *values = (Value *)(memory + kept_ids_bytes(job));
    const Workspace space = {(int64_t *)memory, .total = values, .plane = values + pitch,
                             .source = values + 2 * pitch,
                             .kept = values + 2 * pitch + pitch_of(job->source_length)};
    memset(space.kept_ids, -1, (size_t)kept_ids_bytes(job));
    /* Without channels last, each channel counts as a sample. */
    Voxel at = {first / target->height / target->depth, .z = first / target->height % target->depth,
                .y = first % target->height};
    for (int64_t row = first; row < end; row++) {
        make_row(target->data + row * job->length * dtype_size(job->problem->dtype), job, &space,
                 at);
        if (++at.y < target->height) continue;
        at.y = 0;
        if (++at.z < target->depth) continue;
        at.z = 0;
        at.sample++;
    }
}

static void plain_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const InterpolationJob *job = context;
    const int64_t end = min_i64((task + 1) * job->rows_per_task, job->rows) * job->length;
    interpolate_plainly(job->problem, job->tables, task * job->rows_per_task * job->length, end);
}

tn_status cpu_interpolate(Launch *launch, const void *described) {
    const Interpolation *problem = described;
    const int64_t channels = problem->channels_last ? problem->target.channels : 1;
    InterpolationJob job = {
        problem, .channels = channels, .source_length = problem->source.width * channels,
        .length = problem->target.width * channels, .canonicalises = launch->plan != NULL};
    int64_t longest[SPATIAL_AXES];
    TRY(make_tap_tables(launch, job.tables, longest, problem));
    job.rows = feature_count(&problem->target) / job.length;
    /* A task resizes its first rows anew, so it should have enough others to make up for that. */
    const int64_t work = max_i64(feature_count(&problem->source) / job.rows, job.length);
    job.rows_per_task =
        max_i64(ceil_div(GRAIN, work), min_i64(16, job.rows / (INT64_C(2) * launch->threads)));
    const int64_t tasks = ceil_div(job.rows, job.rows_per_task);
    const int threads = (int)min_i64(launch->threads, tasks);
    if (needs_plain_kernel(problem)) {
        parallel_for(threads, tasks, plain_task, &job);
        return TN_OK;
    }
    job.kept_planes = power_of_two_above(longest[AXIS_Z]);
    job.kept_rows = power_of_two_above(longest[AXIS_Y]);
    const int64_t values =
        (2 + job.kept_planes * job.kept_rows) * pitch_of(job.length) + pitch_of(job.source_length);
    job.workspace_bytes = kept_ids_bytes(&job) + values * (int64_t)sizeof(Value);
    void *memory;
    TRY(launch->scratch(launch, &memory, threads * job.workspace_bytes));
    job.workspaces = memory;
    parallel_for(threads, tasks, rows_task, &job);
    return TN_OK;
}
