/* Invariant attention (ops/attention/invariant.h), with the bits of a GPU's kernels. A task takes a
 * tile of rows: some queries of the heads that share their keys and values. Those of its rows that
 * have the same first key take their blocks together. */
#include "backends/replay/block_softmax.h"
#include "backends/replay/host/attention/blocks.h"
#include "backends/replay/host/attention/shown_keys.h"
#include "backends/replay/host/gpu_nans.h"
#include "runtime/parallel.h"

#define host_invariant_attention VARIANT(host_invariant_attention)
Kernel host_invariant_attention;

enum { TILE_ROWS = 64 };

typedef struct InvariantJob {
    const Attention *attention;
    const AttentionPlan *plan;
    float scale;
    int64_t group, tiles; /* the heads that share keys and values, and their tiles */
    char *memory;
    int64_t worker_bytes;
} InvariantJob;

typedef struct Row {
    int64_t head, query;
    ShownKeys shown;
    Tally tally;
    Rescaling factors; /* for the latest block */
    float *totals;
} Row;

typedef struct Tile {
    const InvariantJob *job;
    int64_t sample, row_count;
    Row rows[TILE_ROWS];
    float *queries, *keys, *values, *scores, *sums, *totals, *panels;
} Tile;

/* Returns the bytes that it takes. */
static int64_t lay_out(Tile *tile, char *memory) {
    const int64_t size = tile->job->attention->head_size, width = tile->job->attention->value_size,
                  keys = tile->job->plan->key_block;
    int64_t used = 0;
    tile->queries = carve(memory, &used, TILE_ROWS * size, sizeof(float));
    tile->keys = carve(memory, &used, keys * size, sizeof(float));
    tile->values = carve(memory, &used, keys * width, sizeof(float));
    tile->scores = carve(memory, &used, TILE_ROWS * keys, sizeof(float));
    tile->sums = carve(memory, &used, TILE_ROWS * width, sizeof(float));
    tile->totals = carve(memory, &used, TILE_ROWS * width, sizeof(float));
    tile->panels =
        carve(memory, &used, panel_floats(TILE_ROWS, max_i64(size, keys)), sizeof(float));
    return used;
}

static void read_row(float *to, const Tile *tile, const Heads *heads, int64_t head, int64_t row,
                     int64_t first, int64_t count) {
    const int64_t stride = heads->column_stride * dtype_size(heads->dtype);
    const char *data = row_address(tile->job->attention, heads, tile->sample, head, row);
    copy_run(to, data + first * stride, heads->dtype, stride, count);
}

static float sum_of_weights(const float *weights, int64_t count) {
    float lanes[WEIGHT_LANES] = {0};
    for (int64_t j = 0; j < count; j++)
        lanes[j / 2 % WEIGHT_LANES] += weights[j];
    for (int half = WEIGHT_LANES / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            lanes[i] += lanes[i + half];
    return lanes[0];
}

/* Turns a row's scores for a block into weights, and merges their tally. */
static void weigh_row(const Tile *tile, Row *row, float *scores, int64_t start, int64_t count) {
    const InvariantJob *job = tile->job;
    const int64_t shown = min_i64(count, row->shown.end - start);
    float biases[MOST_BLOCK_KEYS] = {0}, largest = -INFINITY;
    if (job->attention->bias.data)
        read_biases(biases, job->attention, tile->sample, row->head, row->query, start, shown);
    for (int64_t j = 0; j < shown; j++) {
        scores[j] = biases[j] < row->shown.lowest_bias
                        ? -INFINITY
                        : biased_exponent(scores[j], job->scale, biases[j]);
        largest = scores[j] > largest ? scores[j] : largest;
    }
    for (int64_t j = 0; j < shown; j++)
        scores[j] = weight_of(scores[j], largest);
    clear(scores + shown, count - shown);
    row->factors = merge_tally(&row->tally, (Tally){largest, sum_of_weights(scores, shown)});
    if (job->plan->rounds_weights) round_floats(job->attention->query.dtype, scores, shown);
}

static bool has_nan(const float *x, int64_t count) {
    bool found = false;
    for (int64_t i = 0; i < count; i++)
        found |= is_nan(x[i]);
    return found;
}

/* `rows` all have a block that starts at `start`. */
static void attend_block(const Tile *tile, Row *const *rows, int64_t row_count, int64_t start,
                         int64_t count) {
    const Attention *attention = tile->job->attention;
    const AttentionPlan *plan = tile->job->plan;
    const tn_dtype dtype = attention->query.dtype;
    const int64_t size = attention->head_size, width = attention->value_size;
    const Block queries = dense_block(tile->queries, row_count, size),
                keys = dense_block(tile->keys, count, size),
                values = dense_block(tile->values, count, width),
                scores = zeros(tile->scores, row_count, count),
                sums = zeros(tile->sums, row_count, width);
    for (int64_t i = 0; i < row_count; i++)
        read_row(row_of(queries, i), tile, &attention->query, rows[i]->head, rows[i]->query, 0,
                 size);
    for (int64_t j = 0; j < count; j++) {
        read_row(row_of(keys, j), tile, &attention->key, rows[0]->head, start + j, 0, size);
        read_row(row_of(values, j), tile, &attention->value, rows[0]->head, start + j, 0, width);
    }

    BlockMatmul matmul = {{plan->tensor_core, dtype, dtype, plan->chain}, .panels = tile->panels};
    multiply_blocks(matmul, scores, queries, transposed(keys));
    for (int64_t i = 0; i < row_count; i++)
        weigh_row(tile, rows[i], row_of(scores, i), start, count);
    matmul.products = products_of_weights(plan->tensor_core, dtype, plan->rounds_weights);
    matmul.products.chain = plan->chain;
    multiply_blocks(matmul, sums, scores, values);
    for (int64_t i = 0; i < row_count; i++) {
        float *own = row_of(sums, i);
        /* A value after the row's span must not reach it as 0 * NaN. */
        const int64_t shown = rows[i]->shown.end - start;
        if (shown < count && has_nan(own, width))
            multiply_blocks(matmul, zeros(own, 1, width), dense_block(row_of(scores, i), 1, shown),
                            dense_block(values.values, shown, width));
        for (int64_t j = 0; j < width; j++)
            rows[i]->totals[j] = merged_sum(rows[i]->factors, rows[i]->totals[j], own[j]);
    }
}

/* Takes the rows whose first key is `origin`, and returns the next first key after that. */
static int64_t attend_from(Tile *tile, int64_t origin) {
    const int64_t key_block = tile->job->plan->key_block;
    for (int64_t start = origin;; start += key_block) {
        Row *rows[TILE_ROWS];
        int64_t count = 0, end = 0, next = INT64_MAX;
        for (Row *row = tile->rows; row < tile->rows + tile->row_count; row++) {
            if (row->shown.first > origin) next = min_i64(next, row->shown.first);
            if (row->shown.first != origin || row->shown.end <= start) continue;
            rows[count++] = row;
            end = max_i64(end, row->shown.end);
        }
        if (count == 0) return next;
        attend_block(tile, rows, count, start, min_i64(key_block, end - start));
    }
}

static void write_row(const Tile *tile, const Row *row) {
    const Attention *attention = tile->job->attention;
    const Heads *output = &attention->output;
    const float normaliser = normaliser_of(row->tally);
    const int64_t width = attention->value_size,
                  stride = output->column_stride * dtype_size(output->dtype);
    char *data = row_address(attention, output, tile->sample, row->head, row->query);
    for (int64_t j = 0; j < width; j++)
        row->totals[j] = normalised(row->totals[j], normaliser);
    write_run(data, output->dtype, stride, row->totals, width);
    for (int64_t j = 0; j < width; j++)
        write_gpu_nans(data + j * stride, output->dtype, 1);
    if (!attention->logsumexp) return;
    float *logsumexp = (float *)attention->logsumexp + row->query +
                       (tile->sample * attention->query.count + row->head) * attention->queries;
    *logsumexp = logsumexp_of(row->tally);
    write_gpu_nans((char *)logsumexp, TN_FLOAT32, 1);
}

static void attend_tile(const void *shared, int64_t task, int worker) {
    const InvariantJob *job = shared;
    const Attention *attention = job->attention;
    const int64_t head = task / job->tiles * job->group, top = task % job->tiles * TILE_ROWS;
    Tile tile = {job, head / attention->query.count,
                 .row_count = min_i64(TILE_ROWS, attention->queries * job->group - top)};
    lay_out(&tile, job->memory + worker * job->worker_bytes);
    clear(tile.totals, tile.row_count * attention->value_size);
    for (int64_t i = 0; i < tile.row_count; i++) {
        tile.rows[i] =
            (Row){head % attention->query.count + (top + i) % job->group, (top + i) / job->group,
                  .tally = empty_tally(), .totals = tile.totals + i * attention->value_size};
        tile.rows[i].shown =
            find_shown_keys(attention, tile.sample, tile.rows[i].head, tile.rows[i].query);
    }
    for (int64_t origin = 0; origin < attention->keys;)
        origin = attend_from(&tile, origin);
    for (int64_t i = 0; i < tile.row_count; i++)
        write_row(&tile, &tile.rows[i]);
}

static tn_status check_plan(const AttentionPlan *plan) {
    if (plan->variant == ATTENTION_INVARIANT && !plan->falls && plan->splits == 1 &&
        plan->math_function == MATH_CUDA && plan->reciprocal)
        return TN_OK;
    return FAIL(TN_ERROR_UNSUPPORTED,
                "invariant attention needs formula=invariant key_order=rising "
                "slices=1 math_function=cuda reciprocal=true");
}

tn_status host_invariant_attention(Launch *launch, const void *problem) {
    const Attention *attention = problem;
    const AttentionPlan *plan = launch->plan;
    TRY(check_plan(plan));
    InvariantJob job = {attention, plan, exponent_scale(attention->scale),
                        .group = shared_heads(attention)};
    job.tiles = ceil_div(attention->queries * job.group, TILE_ROWS);
    job.worker_bytes = lay_out(&(Tile){.job = &job}, NULL);

    const int64_t tasks = attention->batch * attention->query.count / job.group * job.tiles;
    const int threads = (int)min_i64(launch->threads, tasks);
    void *memory;
    TRY(launch->scratch(launch, &memory, threads * job.worker_bytes));
    job.memory = memory;
    parallel_for(threads, tasks, attend_tile, &job);
    if (plan->tensor_core.block) launch->math = "tensor_core";
    return TN_OK;
}
