/* Shares the tiles among the threads, and writes their results. No row's arithmetic depends on the
 * tile that it is in, so only the splitting of the keys must not depend on the threads. */
#include "backends/cpu/attention/tile.h"
#include "runtime/parallel.h"

enum {
    /* Split-KV: where few queries meet many keys, the keys are shared among tasks too. */
    MOST_ROWS_TO_SPLIT = 64,
    SHORTEST_SPLIT = 256,
    ENOUGH_TASKS = 64,
    TASKS_PER_THREAD = 4,
    WORK_PER_THREAD = 1 << 16, /* fewer multiply-adds are done before a helper would join */
};

/* Only a broadcast tensor could have longer rows. The limit keeps a workspace's size in range. */
static const int64_t LONGEST_ROW = INT64_C(1) << 36;

typedef struct AttentionJob {
    const Attention *attention;
    TileKernel kernel;
    int64_t group, groups;    /* the heads in a group, and the groups in a sample */
    int64_t tile_rows, tiles; /* of a group */
    int64_t split_keys, splits;
    int64_t workspace_size, partials_size; /* for each worker, and for each split of a tile */
    Value *workspaces, *partials;
} AttentionJob;

int64_t group_size(const Attention *attention) {
    const int64_t heads = attention->query.count;
    int64_t group = heads / attention->key.count;
    while (heads / attention->value.count % group || heads / attention->key.count % group)
        group--;
    return group;
}

/* A row of partial results has the padded values, and then a line with the other two sums. */
static int64_t partial_pitch(const Attention *attention) {
    return padded(attention->value_size) + LINE;
}

static RowSums partial_at(const Attention *attention, Value *partial) {
    const Value *rest = partial + padded(attention->value_size);
    return (RowSums){rest[0], rest[1], partial};
}

static void write_row(const Attention *attention, const TileRow *row, RowSums sums) {
    const Heads *output = &attention->output;
    const int64_t size = attention->value_size,
                  stride = output->column_stride * dtype_size(output->dtype);
    const Value divisor = sums.total == 0 ? 1 : sums.total;
    for (int64_t i = 0; i < size; i += VECTOR_LANES)
        vector_store(sums.values + i, vector_load(sums.values + i) / divisor);
    for (int64_t i = 0; i < size; i += RUN)
        write_run(row->output + i * stride, output->dtype, stride, sums.values + i,
                  min_i64(RUN, size - i));
    if (!row->logsumexp) return;
    const Value logsumexp = isinf(sums.largest) ? sums.largest : sums.largest + log(sums.total);
    write_run(row->logsumexp, output->dtype == TN_FLOAT64 ? TN_FLOAT64 : TN_FLOAT32, 0, &logsumexp,
              1);
}

void finish_row(const Tile *tile, int64_t row, RowSums sums) {
    const Attention *attention = tile->attention;
    if (!tile->partials) {
        write_row(attention, &tile->rows[row], sums);
        return;
    }
    const int64_t size = padded(attention->value_size);
    Value *partial = tile->partials + row * partial_pitch(attention);
    memcpy(partial, sums.values, (size_t)size * sizeof(Value));
    partial[size] = sums.largest;
    partial[size + 1] = sums.total;
}

/* A group's last tile comes first, since under a causal mask it has the most work. */
static void describe_tile(Tile *tile, const AttentionJob *job, int64_t index) {
    const Attention *attention = job->attention;
    const int64_t sample = index / job->tiles / job->groups,
                  first_head = index / job->tiles % job->groups * job->group,
                  first_row = (job->tiles - 1 - index % job->tiles) * job->tile_rows,
                  statistic_size = attention->output.dtype == TN_FLOAT64 ? 8 : 4;
    tile->attention = attention;
    tile->keys = row_address(attention, &attention->key, sample, first_head, 0);
    tile->values = row_address(attention, &attention->value, sample, first_head, 0);
    tile->row_count = min_i64(job->tile_rows, job->group * attention->queries - first_row);
    for (int64_t r = 0; r < tile->row_count; r++) {
        const int64_t head = first_head + (first_row + r) % job->group,
                      position = (first_row + r) / job->group,
                      number =
                          (sample * attention->query.count + head) * attention->queries + position;
        tile->rows[r] = (TileRow){
            position, row_address(attention, &attention->query, sample, head, position),
            attention->bias.data ? row_address(attention, &attention->bias, sample, head, position)
                                 : NULL,
            row_address(attention, &attention->output, sample, head, position),
            attention->logsumexp ? attention->logsumexp + number * statistic_size : NULL};
    }
}

static void attend_to_split(const void *context, int64_t task, int worker) {
    const AttentionJob *job = context;
    Tile tile;
    describe_tile(&tile, job, task / job->splits);
    tile.first_key = task % job->splits * job->split_keys;
    tile.end_key = min_i64(tile.first_key + job->split_keys, job->attention->keys);
    tile.partials = job->splits > 1 ? job->partials + task * job->partials_size : NULL;
    job->kernel.attend(&tile, job->workspaces + worker * job->workspace_size);
}

static void merge_sums(RowSums *sums, RowSums more, int64_t size) {
    const Value largest = maximum(sums->largest, more.largest);
    const Vector weights =
        weight_of((Vector){sums->largest, more.largest},
                  vector_select(first_lanes(2), shift_for(vector_broadcast(largest)), (Vector){0}));
    sums->largest = largest;
    sums->total = sums->total * weights[0] + more.total * weights[1];
    for (int64_t i = 0; i < size; i += VECTOR_LANES)
        vector_store(sums->values + i, vector_load(sums->values + i) * weights[0] +
                                           vector_load(more.values + i) * weights[1]);
}

static void merge_splits(const void *context, int64_t index, int worker) {
    (void)worker;
    const AttentionJob *job = context;
    const Attention *attention = job->attention;
    Tile tile;
    describe_tile(&tile, job, index);
    Value *partial = job->partials + index * job->splits * job->partials_size;
    for (int64_t r = 0; r < tile.row_count; r++, partial += partial_pitch(attention)) {
        RowSums sums = partial_at(attention, partial);
        for (int64_t split = 1; split < job->splits; split++)
            merge_sums(&sums, partial_at(attention, partial + split * job->partials_size),
                       attention->value_size);
        write_row(attention, &tile.rows[r], sums);
    }
}

static void choose_splits(AttentionJob *job, int64_t rows) {
    const Attention *attention = job->attention;
    const int64_t wanted =
        rows > MOST_ROWS_TO_SPLIT ? 1 : ceil_div(ENOUGH_TASKS, attention->batch * job->groups);
    job->split_keys = round_up(ceil_div(attention->keys, wanted), SHORTEST_SPLIT);
    job->splits = ceil_div(attention->keys, job->split_keys);
}

/* Tall tiles read the keys least often, so they are cut only to keep every thread busy. */
static void choose_tiles(AttentionJob *job, int64_t rows, int threads) {
    const int64_t others = job->attention->batch * job->groups * job->splits,
                  wanted = threads > 1 ? ceil_div((int64_t)TASKS_PER_THREAD * threads, others) : 1;
    job->tile_rows = round_up(ceil_div(rows, max_i64(wanted, ceil_div(rows, TILE_ROWS))),
                              job->kernel.row_multiple);
    job->tiles = ceil_div(rows, job->tile_rows);
}

static int useful_threads(const Attention *attention, int threads) {
    const int64_t rows = attention->batch * attention->query.count * attention->queries;
    int64_t work;
    if (__builtin_mul_overflow(rows, attention->keys, &work) ||
        __builtin_mul_overflow(work, attention->head_size + attention->value_size, &work))
        return threads;
    return (int)clamp_i64(work / WORK_PER_THREAD, 1, threads);
}

tn_status attend_by_tiles(Launch *launch, const Attention *attention, TileKernel kernel) {
    if (max_i64(attention->head_size, attention->value_size) > LONGEST_ROW) return OUT_OF_MEMORY();
    AttentionJob job = {attention, kernel, .group = group_size(attention)};
    const int64_t rows = job.group * attention->queries;
    int threads = useful_threads(attention, launch->threads);
    job.groups = attention->query.count / job.group;
    choose_splits(&job, rows);
    choose_tiles(&job, rows, threads);
    const int64_t tiles = attention->batch * job.groups * job.tiles, tasks = tiles * job.splits;
    threads = (int)min_i64(threads, tasks);
    job.workspace_size = (kernel.spare_rows + job.tile_rows) *
                         (padded(attention->head_size) + padded(attention->value_size));
    job.partials_size = job.splits > 1 ? job.tile_rows * partial_pitch(attention) : 0;
    void *memory;
    TRY(launch->scratch(launch, &memory,
                        (threads * job.workspace_size + tasks * job.partials_size) *
                            (int64_t)sizeof(Value)));
    job.workspaces = memory;
    job.partials = job.workspaces + threads * job.workspace_size;
    parallel_for(threads, tasks, attend_to_split, &job);
    if (job.splits > 1) parallel_for(1, tiles, merge_splits, &job);
    return TN_OK;
}
