/* The gradients of invariant attention, as backends/replay/gradient_tiles.h describes them. A task
 * owns a tile, as a GPU's block does. It multiplies the same zeros too, which shows where an input
 * is not finite. */
#include "backends/replay/gradient_tiles.h"
#include "backends/replay/host/attention/blocks.h"
#include "backends/replay/host/attention/shown_keys.h"
#include "backends/replay/host/gpu_nans.h"
#include "ops/attention/backward_plan.h"
#include "runtime/parallel.h"

#define host_attention_backward_tiled VARIANT(host_attention_backward_tiled)
Kernel host_attention_backward_tiled;

typedef struct Query {
    ShownKeys shown;
    RowStatistics statistics;
} Query;

typedef struct TiledJob {
    const AttentionBackward *problem;
    const Attention *attention;
    Products products;
    TileStarts *starts; /* by sample and query head */
    Query *queries;     /* and then by query */
    char *memory;
    int64_t worker_bytes;
} TiledJob;

/* A tile of queries with their results' gradients, or of keys with their values. */
typedef struct TilePair {
    int top;
    Block first, second;
} TilePair;

typedef struct Worker {
    const TiledJob *job;
    int64_t sample, head;
    TileStarts starts;
    Query *queries;
    bool owns_keys;
    TilePair own, swept;     /* the rows of its own end where the tensor does */
    Block scores, gradients; /* own rows by swept ones */
    Block sums[2];           /* the gradients of own.first and own.second */
    float *panels;
} Worker;

/* Returns the bytes that it takes. */
static int64_t lay_out(Worker *worker, char *memory, int64_t own_rows) {
    const Attention *attention = worker->job->attention;
    const int64_t size = attention->head_size, value_size = attention->value_size;
    const struct {
        Block *block;
        int64_t rows, columns;
    } parts[] = {
        {&worker->own.first, own_rows, size},
        {&worker->own.second, own_rows, value_size},
        {&worker->swept.first, GRADIENT_TILE, size},
        {&worker->swept.second, GRADIENT_TILE, value_size},
        {&worker->scores, own_rows, GRADIENT_TILE},
        {&worker->gradients, own_rows, GRADIENT_TILE},
        {&worker->sums[0], own_rows, size},
        {&worker->sums[1], own_rows, value_size},
    };
    int64_t used = 0;
    for (int i = 0; i < COUNT_OF(parts); i++)
        *parts[i].block =
            dense_block(carve(memory, &used, parts[i].rows * parts[i].columns, sizeof(float)),
                        parts[i].rows, parts[i].columns);
    const int64_t depth = max_i64(GRADIENT_TILE, widest_head(attention));
    worker->panels = carve(memory, &used, panel_floats(GRADIENT_TILE, depth), sizeof(float));
    return used;
}

static Worker worker_for(const TiledJob *job, int64_t head) {
    const int64_t heads = job->attention->query.count;
    return (Worker){job, head / heads, head % heads,
                    .queries = job->queries + head * job->attention->queries};
}

static char *address_of(const Worker *worker, const Heads *heads, int64_t row, int64_t column) {
    return row_address(worker->job->attention, heads, worker->sample, worker->head, row) +
           column * heads->column_stride * dtype_size(heads->dtype);
}

/* A query that pads a tile is shown no key. */
static const Query *facts_of(const Worker *worker, int query) {
    static const Query padding;
    return query >= 0 && query < worker->job->attention->queries ? &worker->queries[query]
                                                                 : &padding;
}

/* Returns -inf for a key that is hidden. */
static float bias_of(const Worker *worker, int query, int key) {
    const Attention *attention = worker->job->attention;
    const ShownKeys *shown = &facts_of(worker, query)->shown;
    if (key < shown->first || key >= shown->end) return -INFINITY;
    float bias = 0;
    if (attention->bias.data)
        read_biases(&bias, attention, worker->sample, worker->head, query, key, 1);
    return bias < shown->lowest_bias ? -INFINITY : bias;
}

static bool has_gradient(const Worker *worker, int query) {
    const Heads *heads = &worker->job->problem->grad_output;
    for (int64_t i = 0; i < worker->job->attention->value_size; i++) {
        float element;
        copy_run(&element, address_of(worker, heads, query, i), heads->dtype, 0, 1);
        if (element != 0) return true;
    }
    return false;
}

static void find_tile_starts(const void *shared, int64_t head, int thread) {
    (void)thread;
    const TiledJob *job = shared;
    const Worker worker = worker_for(job, head);
    job->starts[head] = (TileStarts){0, 0};
    for (int query = (int)job->attention->queries - 1; query >= 0; query--) {
        const ShownKeys span = find_shown_keys(job->attention, worker.sample, worker.head, query);
        worker.queries[query].shown = span;
        if (span.first < span.end && has_gradient(&worker, query))
            job->starts[head] =
                (TileStarts){first_tile_start(query), first_tile_start((int)span.first)};
    }
}

static Range rows_in_tile(int start, int64_t tile, int64_t rows) {
    const int64_t top = start + tile * GRADIENT_TILE;
    return (Range){(int)max_i64(top, 0), (int)min_i64(top + GRADIENT_TILE, rows)};
}

/* The tiles of keys that a tile of queries sweeps. */
static Range key_tiles_of(const Worker *worker, int64_t tile) {
    const Range rows = rows_in_tile(worker->starts.query, tile, worker->job->attention->queries);
    Range hull = {INT32_MAX, 0};
    for (int query = rows.first; query < rows.end; query++) {
        const ShownKeys span = worker->queries[query].shown;
        hull = (Range){(int)min_i64(hull.first, span.first), (int)max_i64(hull.end, span.end)};
    }
    return tiles_holding(hull, worker->starts.key);
}

static void load_pair(const Worker *worker, TilePair *pair, bool of_keys, int top) {
    const Attention *attention = worker->job->attention;
    const Range rows = {0, (int)(of_keys ? attention->keys : attention->queries)};
    const Heads *sources[] = {of_keys ? &attention->key : &attention->query,
                              of_keys ? &attention->value : &worker->job->problem->grad_output};
    pair->top = top;
    for (int k = 0; k < COUNT_OF(sources); k++) {
        const Heads *heads = sources[k];
        const Block block = k ? pair->second : pair->first;
        clear(block.values, size_of(block));
        for (int i = 0; i < block.rows; i++)
            if (holds(rows, top + i))
                copy_run(row_of(block, i), address_of(worker, heads, top + i, 0), heads->dtype,
                         heads->column_stride * dtype_size(heads->dtype), block.columns);
    }
}

/* Returns false if the tile has no rows. */
static bool take_tile(Worker *worker, int64_t head, int64_t tile, int thread) {
    const TiledJob *job = worker->job;
    worker->starts = job->starts[head];
    const Range rows = worker->owns_keys
                           ? rows_in_tile(worker->starts.key, tile, job->attention->keys)
                           : rows_in_tile(worker->starts.query, tile, job->attention->queries);
    if (rows.first >= rows.end) return false;
    char *memory = job->memory + thread * job->worker_bytes;
    memset(memory, 0, (size_t)lay_out(worker, memory, rows.end - rows.first));
    load_pair(worker, &worker->own, worker->owns_keys, rows.first);
    return true;
}

static void multiply(const Worker *worker, Block sums, Block a, Block b) {
    multiply_blocks((BlockMatmul){worker->job->products, false, worker->panels}, sums, a, b);
}

static int query_at(const Worker *worker, int i, int j) {
    return worker->owns_keys ? worker->swept.top + j : worker->own.top + i;
}

/* Finds the exponents and the weights' gradients, where its own rows meet that tile. */
static void score_tile(Worker *worker, int tile) {
    const int start = worker->owns_keys ? worker->starts.query : worker->starts.key;
    const float factor = exponent_scale(worker->job->attention->scale);
    load_pair(worker, &worker->swept, !worker->owns_keys, start + tile * GRADIENT_TILE);
    clear(worker->scores.values, size_of(worker->scores));
    clear(worker->gradients.values, size_of(worker->gradients));
    multiply(worker, worker->scores, worker->own.first, transposed(worker->swept.first));
    multiply(worker, worker->gradients, worker->own.second, transposed(worker->swept.second));
    for (int i = 0; i < worker->scores.rows; i++)
        for (int j = 0; j < GRADIENT_TILE; j++) {
            const int query = query_at(worker, i, j),
                      key = worker->owns_keys ? worker->own.top + i : worker->swept.top + j;
            const float bias = bias_of(worker, query, key);
            float *x = &row_of(worker->scores, i)[j];
            *x = bias == -INFINITY ? -INFINITY : biased_exponent(*x, factor, bias);
        }
}

static void find_statistics(Worker *worker, Range tiles) {
    struct {
        float largest, weights[ROW_LANES], weighted[ROW_LANES];
    } rows[GRADIENT_TILE] = {0};
    for (int i = 0; i < GRADIENT_TILE; i++)
        rows[i].largest = -INFINITY;
    for (int tile = tiles.first; tile < tiles.end; tile++) {
        score_tile(worker, tile);
        for (int i = 0; i < worker->scores.rows; i++) {
            const float *x = row_of(worker->scores, i), *of_weights = row_of(worker->gradients, i);
            float *weights = rows[i].weights, *weighted = rows[i].weighted, next = rows[i].largest;
            for (int j = 0; j < GRADIENT_TILE; j++)
                next = x[j] > next ? x[j] : next;
            const float decay = weight_of(rows[i].largest, next);
            rows[i].largest = next;
            for (int lane = 0; lane < ROW_LANES; lane++)
                weights[lane] *= decay, weighted[lane] *= decay;
            for (int j = 0; j < GRADIENT_TILE; j++) {
                const int lane = j / 2 % ROW_LANES;
                const float weight = weight_of(x[j], next);
                weights[lane] += weight;
                weighted[lane] = fmaf(weight, of_weights[j], weighted[lane]);
            }
        }
    }
    for (int i = 0; i < worker->scores.rows; i++) {
        const float *w = rows[i].weights, *d = rows[i].weighted;
        worker->queries[worker->own.top + i].statistics = row_statistics(
            (Tally){rows[i].largest, (w[0] + w[1]) + (w[2] + w[3])}, (d[0] + d[1]) + (d[2] + d[3]));
    }
}

static void store(const Worker *worker, const Heads *heads, int64_t row, int64_t column,
                  float value) {
    char *at = address_of(worker, heads, row, column);
    write_run(at, heads->dtype, 0, &value, 1);
    write_gpu_nans(at, heads->dtype, 1);
}

static void add_tile(Worker *worker, int tile) {
    const Attention *attention = worker->job->attention;
    const Heads *of_mask = &worker->job->problem->gradients[OF_MASK];
    score_tile(worker, tile);
    for (int i = 0; i < worker->scores.rows; i++)
        for (int j = 0, key = worker->swept.top; j < GRADIENT_TILE; j++, key++) {
            const int query = query_at(worker, i, j);
            float *gradient = &row_of(worker->gradients, i)[j];
            differentiate_score(&row_of(worker->scores, i)[j], gradient,
                                facts_of(worker, query)->statistics);
            if (of_mask->data && !worker->owns_keys && key >= 0 && key < attention->keys)
                store(worker, of_mask, query, key, normalised(*gradient, 1));
        }
    round_floats(attention->query.dtype, worker->gradients.values, size_of(worker->gradients));
    multiply(worker, worker->sums[0], worker->gradients, worker->swept.first);
    if (!worker->owns_keys) return;
    round_floats(attention->query.dtype, worker->scores.values, size_of(worker->scores));
    multiply(worker, worker->sums[1], worker->scores, worker->swept.second);
}

static void store_gradient(const Worker *worker, AttentionGradient gradient) {
    const Block sums = worker->sums[gradient == OF_VALUE];
    const float scale = gradient == OF_VALUE ? 1 : (float)worker->job->attention->scale;
    for (int i = 0; i < sums.rows; i++)
        for (int j = 0; j < sums.columns; j++)
            store(worker, &worker->job->problem->gradients[gradient], worker->own.top + i, j,
                  normalised(row_of(sums, i)[j], scale));
}

static void differentiate_queries(const void *shared, int64_t index, int thread) {
    const TiledJob *job = shared;
    const int64_t count = most_tiles(job->attention->queries), head = index / count;
    Worker worker = worker_for(job, head);
    if (!take_tile(&worker, head, index % count, thread)) return;
    const Range tiles = key_tiles_of(&worker, index % count);
    find_statistics(&worker, tiles);
    for (int tile = tiles.first; tile < tiles.end; tile++)
        add_tile(&worker, tile);
    store_gradient(&worker, OF_QUERY);
}

/* It goes from the first tile of queries that swept its keys to the last. */
static void differentiate_keys(const void *shared, int64_t index, int thread) {
    const TiledJob *job = shared;
    const int64_t count = most_tiles(job->attention->keys), head = index / count;
    Worker worker = worker_for(job, head);
    worker.owns_keys = true;
    if (!take_tile(&worker, head, index % count, thread)) return;
    Range tiles = {INT32_MAX, 0};
    for (int tile = 0; tile < most_tiles(job->attention->queries); tile++)
        if (holds(key_tiles_of(&worker, tile), (int)(index % count)))
            tiles = (Range){(int)min_i64(tiles.first, tile), tile + 1};
    for (int tile = tiles.first; tile < tiles.end; tile++)
        add_tile(&worker, tile);
    store_gradient(&worker, OF_KEY);
    store_gradient(&worker, OF_VALUE);
}

tn_status host_attention_backward_tiled(Launch *launch, const void *problem) {
    const Attention *attention = &((const AttentionBackward *)problem)->forward;
    const AttentionBackwardPlan *plan = launch->plan;
    TRY(check_tiled_plan(plan));
    const tn_dtype dtype = attention->query.dtype;
    const int64_t heads = attention->batch * attention->query.count,
                  query_tiles = heads * most_tiles(attention->queries),
                  key_tiles = heads * most_tiles(attention->keys);
    const int threads = (int)min_i64(launch->threads, max_i64(query_tiles, key_tiles));
    TiledJob job = {problem, attention, .products = {plan->tensor_core, dtype, .b_dtype = dtype}};
    job.worker_bytes = lay_out(&(Worker){.job = &job}, NULL, GRADIENT_TILE);
    void *starts, *queries, *memory;
    TRY(launch->scratch(launch, &starts, heads * (int64_t)sizeof(TileStarts)));
    TRY(launch->scratch(launch, &queries, heads * attention->queries * (int64_t)sizeof(Query)));
    TRY(launch->scratch(launch, &memory, threads * job.worker_bytes));
    job.starts = starts, job.queries = queries, job.memory = memory;
    parallel_for(threads, heads, find_tile_starts, &job);
    parallel_for(threads, query_tiles, differentiate_queries, &job);
    parallel_for(threads, key_tiles, differentiate_keys, &job);
    launch->math = "tensor_core";
    return TN_OK;
}
