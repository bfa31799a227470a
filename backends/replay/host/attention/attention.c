/* Fused attention that follows a plan. A task takes a tile of queries through the blocks of keys,
 * so its memory does not grow with their number. Where queries are few, the heads that share their
 * keys share a tile. */
#include "backends/replay/host/attention/common.h"
#include "backends/replay/host/attention/online_softmax.h"
#include "backends/replay/host/attention/products.h"
#include "runtime/parallel.h"

#define host_attention VARIANT(host_attention)
Kernel host_attention;

enum { TILE_ROWS = 64 };

typedef struct AttentionJob {
    const Attention *attention;
    const AttentionPlan *plan;
    Softmax softmax;
    Products scoring, weighing;
    int64_t tile_heads, tile_queries;
    int64_t blocks, splits;
    int64_t warps; /* that each keep a sum of values */
    /* The head's elements are padded to `depth`. Where `lead` is not 0, the zeros follow so many.
     */
    int64_t depth, lead;
    int64_t width;          /* the value's size, padded to whole panels */
    bool sums_blocks_apart; /* the memory-efficient kernel lacks registers for large heads */
    char *memory;
    int64_t worker_bytes;
} AttentionJob;

/* A worker's memory. */
typedef struct Workspace {
    Progress *progress;             /* [row][split] */
    float *queries, *keys, *values; /* as panels */
    float *weights;                 /* one panel */
    float *scores;                  /* [MR][MOST_BLOCK_KEYS] */
    float *sums;                    /* [row][split][warp][width] */
    float *block_sums;              /* [MR][width] */
    float *line;                    /* a head's or a value's elements, or a row of biases */
} Workspace;

typedef struct Tile {
    const AttentionJob *job;
    Workspace at;
    int64_t sample, head, query; /* the first */
    int64_t queries, rows;       /* a head's queries are neighbouring rows */
} Tile;

typedef struct KeyBlock {
    int64_t first, count, padded;
    int64_t split;
    bool is_last;
} KeyBlock;

/* Returns the bytes that it takes. */
static int64_t lay_out(Workspace *at, const AttentionJob *job, char *memory) {
    const int64_t rows = job->tile_heads * job->tile_queries,
                  keys = round_up(job->plan->key_block, K_TILE);
    int64_t used = 0;
    at->progress = carve(memory, &used, rows * job->splits, sizeof(Progress));
    at->queries = carve(memory, &used, round_up(rows, MR) * job->depth, sizeof(float));
    at->keys = carve(memory, &used, keys * job->depth, sizeof(float));
    at->values = carve(memory, &used, keys * job->width, sizeof(float));
    at->weights = carve(memory, &used, keys * MR, sizeof(float));
    at->scores = carve(memory, &used, (int64_t)MR * MOST_BLOCK_KEYS, sizeof(float));
    at->sums = carve(memory, &used, rows * job->splits * job->warps * job->width, sizeof(float));
    at->block_sums = carve(memory, &used, MR * job->width, sizeof(float));
    at->line = carve(memory, &used, job->depth + job->width + keys, sizeof(float));
    return used;
}

static int64_t head_of(const Tile *tile, int64_t row) {
    return tile->head + row / tile->queries;
}

static int64_t query_of(const Tile *tile, int64_t row) {
    return tile->query + row % tile->queries;
}

static Progress *progress_of(const Tile *tile, int64_t row, int64_t split) {
    return &tile->at.progress[row * tile->job->splits + split];
}

static const float *read_line(const Tile *tile, const Heads *heads, int64_t head, int64_t row,
                              int64_t first, int64_t count) {
    const int64_t stride = heads->column_stride * dtype_size(heads->dtype);
    const char *data = row_address(tile->job->attention, heads, tile->sample, head, row);
    return read_run(tile->at.line, data + first * stride, heads->dtype, stride, count);
}

/* Puts a query or a key into its lane of zeroed panels that are `width` lines wide. */
static void pack_head(const Tile *tile, float *panels, int64_t width, int64_t line,
                      const Heads *heads, int64_t head, int64_t row) {
    const AttentionJob *job = tile->job;
    const int64_t size = job->attention->head_size, gap = job->lead ? job->depth - size : 0;
    const float *elements = read_line(tile, heads, head, row, 0, size);
    float *lane = panels + line / width * width * job->depth + line % width;
    for (int64_t k = 0; k < job->lead; k++)
        lane[k * width] = elements[k];
    for (int64_t k = job->lead; k < size; k++)
        lane[(k + gap) * width] = elements[k];
}

static void pack_block(const Tile *tile, const KeyBlock *block) {
    const AttentionJob *job = tile->job;
    const Attention *attention = job->attention;
    const int64_t size = attention->value_size;
    clear(tile->at.keys, block->padded * job->depth);
    clear(tile->at.values, block->padded * job->width);
    for (int64_t j = 0; j < block->count; j++) {
        const int64_t key = block->first + j;
        pack_head(tile, tile->at.keys, NR, j, &attention->key, tile->head, key);
        const float *value = read_line(tile, &attention->value, tile->head, key, 0, size);
        for (int64_t i = 0; i < size; i += NR)
            memcpy(tile->at.values + i * block->padded + j * NR, value + i,
                   (size_t)min_i64(NR, size - i) * sizeof *value);
    }
}

static void score_rows(const Tile *tile, const KeyBlock *block, int64_t first, int64_t rows) {
    const AttentionJob *job = tile->job;
    for (int64_t j = 0; j < block->count; j += NR) {
        float sums[MICRO_TILE] = {0};
        multiply_panels(&job->scoring, sums, tile->at.queries + first * job->depth,
                        tile->at.keys + j * job->depth, rows,
                        job->lead ? job->depth : job->attention->head_size);
        for (int64_t i = 0; i < rows; i++)
            memcpy(tile->at.scores + i * MOST_BLOCK_KEYS + j, sums + i * NR, sizeof(float[NR]));
    }
}

/* Puts the row's weights into the panel, and returns the factor for its values so far. */
static float weigh_row(const Tile *tile, const KeyBlock *block, int64_t row) {
    const AttentionJob *job = tile->job;
    const Attention *attention = job->attention;
    const int64_t query = query_of(tile, row);
    ScoreRow scores = {tile->at.scores + row % MR * MOST_BLOCK_KEYS, NULL, block->count,
                       block->count};
    if (attention->is_causal) scores.visible = clamp_i64(query + 1 - block->first, 0, block->count);
    if (attention->bias.data)
        scores.bias = read_line(tile, &attention->bias, head_of(tile, row), query, block->first,
                                block->count);
    const float factor = weigh_block(&job->softmax, progress_of(tile, row, block->split), scores);
    if (is_16_bit_float(job->weighing.a_dtype))
        round_floats(job->weighing.a_dtype, scores.scores, block->count);
    for (int64_t j = 0; j < block->count; j++)
        tile->at.weights[j * MR + row % MR] = scores.scores[j];
    return factor;
}

/* Adds the weighted values to each row's `sums`. Warps take turns at runs of the keys. */
static void weigh_values(const Tile *tile, const KeyBlock *block, float *const *sums,
                         int64_t rows) {
    const AttentionJob *job = tile->job;
    const int64_t run = job->warps > 1 ? WARP_KEYS : block->count;
    for (int64_t j = 0; j < block->count; j += run) {
        for (int64_t column = 0; column < job->width; column += NR) {
            const int64_t at = j / run % job->warps * job->width + column;
            float micro_tile[MICRO_TILE] = {0};
            for (int64_t i = 0; i < rows; i++)
                memcpy(micro_tile + i * NR, sums[i] + at, sizeof(float[NR]));
            multiply_panels(&job->weighing, micro_tile, tile->at.weights + j * MR,
                            tile->at.values + column * block->padded + j * NR, rows,
                            min_i64(run, block->count - j));
            for (int64_t i = 0; i < rows; i++)
                memcpy(sums[i] + at, micro_tile + i * NR, sizeof(float[NR]));
        }
    }
}

static void attend_rows(const Tile *tile, const KeyBlock *block, int64_t first, int64_t rows) {
    const AttentionJob *job = tile->job;
    const bool is_apart = job->sums_blocks_apart;
    float *sums[MR], factors[MR];
    score_rows(tile, block, first, rows);
    clear(tile->at.weights, block->padded * MR);
    for (int64_t i = 0; i < rows; i++) {
        factors[i] = weigh_row(tile, block, first + i);
        sums[i] = is_apart ? tile->at.block_sums + i * job->width
                           : progress_of(tile, first + i, block->split)->values;
        if (is_apart) clear(sums[i], job->width);
        for (int64_t warp = 0; !is_apart && warp < job->warps; warp++)
            rescale(&job->softmax, sums[i] + warp * job->width, factors[i]);
    }
    weigh_values(tile, block, sums, rows);
    for (int64_t i = 0; is_apart && i < rows; i++)
        add_block_values(&job->softmax, progress_of(tile, first + i, block->split), sums[i],
                         factors[i], block->is_last && job->splits == 1);
}

/* Only the memory-efficient kernel stops within a block. */
static int64_t keys_visited(const Tile *tile) {
    const AttentionPlan *plan = tile->job->plan;
    const Attention *attention = tile->job->attention;
    const int64_t seen = round_up(tile->query + tile->queries, plan->query_tile),
                  multiple = plan->variant == ATTENTION_EFFICIENT ? 1 : plan->key_block;
    return attention->is_causal ? min_i64(round_up(seen, multiple), attention->keys)
                                : attention->keys;
}

static int64_t split_of(const AttentionJob *job, int64_t block) {
    const AttentionPlan *plan = job->plan;
    const int64_t run = plan->interleave ? ceil_div(plan->interleave, plan->key_block)
                                         : ceil_div(job->blocks, job->splits);
    return block / run % job->splits;
}

static void start_tile(const Tile *tile) {
    const AttentionJob *job = tile->job;
    clear(tile->at.queries, round_up(tile->rows, MR) * job->depth);
    clear(tile->at.sums, tile->rows * job->splits * job->warps * job->width);
    for (int64_t row = 0; row < tile->rows; row++)
        pack_head(tile, tile->at.queries, MR, row, &job->attention->query, head_of(tile, row),
                  query_of(tile, row));
    for (int64_t i = 0; i < tile->rows * job->splits; i++)
        tile->at.progress[i] =
            (Progress){-INFINITY, .values = tile->at.sums + i * job->warps * job->width};
}

static void write_row(const Tile *tile, int64_t row) {
    const Attention *attention = tile->job->attention;
    const Heads *output = &attention->output;
    const int64_t head = head_of(tile, row), query = query_of(tile, row);
    Progress *splits = progress_of(tile, row, 0);
    for (int64_t i = 0; tile->job->warps > 1 && i < tile->job->splits; i++)
        merge_warps(splits[i].values, tile->job->width);
    const float logsumexp = finish_query(&tile->job->softmax, splits, tile->job->splits);
    write_run(row_address(attention, output, tile->sample, head, query), output->dtype,
              output->column_stride * dtype_size(output->dtype), splits->values,
              attention->value_size);
    if (attention->logsumexp)
        ((float *)attention
             ->logsumexp)[(tile->sample * output->count + head) * attention->queries + query] =
            logsumexp;
}

static void attend_tile(const void *shared, int64_t task, int worker) {
    const AttentionJob *job = shared;
    const Attention *attention = job->attention;
    const int64_t tiles = ceil_div(attention->queries, job->tile_queries),
                  head = task / tiles * job->tile_heads, key_block = job->plan->key_block;
    Tile tile = {job, .sample = head / attention->query.count,
                 .head = head % attention->query.count, .query = task % tiles * job->tile_queries};
    tile.queries = min_i64(job->tile_queries, attention->queries - tile.query);
    tile.rows = job->tile_heads * tile.queries;
    lay_out(&tile.at, job, job->memory + worker * job->worker_bytes);
    start_tile(&tile);

    const int64_t keys = keys_visited(&tile), blocks = ceil_div(keys, key_block);
    for (int64_t i = 0; i < blocks; i++) {
        const int64_t index = job->plan->falls ? blocks - 1 - i : i,
                      count = min_i64(key_block, keys - index * key_block);
        const KeyBlock block = {index * key_block, count, round_up(count, K_TILE),
                                split_of(job, index), i == blocks - 1};
        pack_block(&tile, &block);
        for (int64_t row = 0; row < tile.rows; row += MR)
            attend_rows(&tile, &block, row, min_i64(MR, tile.rows - row));
    }
    for (int64_t row = 0; row < tile.rows; row++)
        write_row(&tile, row);
}

static int64_t heads_in_tile(const Attention *attention, int64_t tile_queries) {
    const int64_t key_group = attention->query.count / attention->key.count,
                  value_group = attention->query.count / attention->value.count;
    int64_t heads = min_i64(TILE_ROWS / tile_queries, key_group);
    while (key_group % heads || value_group % heads)
        heads--;
    return heads;
}

tn_status host_attention(Launch *launch, const void *problem) {
    const Attention *attention = problem;
    const AttentionPlan *plan = launch->plan;
    const tn_dtype dtype = attention->query.dtype;
    AttentionJob job = {
        attention,
        plan,
        softmax_for(plan, attention),
        .scoring = {plan->tensor_core, dtype, .b_dtype = dtype},
        .weighing = products_of_weights(plan->tensor_core, dtype, plan->rounds_weights),
        .tile_queries = min_i64(attention->queries, min_i64(plan->query_tile, TILE_ROWS)),
        .blocks = ceil_div(attention->keys, plan->key_block),
        .warps = plan->variant == ATTENTION_CUDNN_SLICED ? WARPS : 1,
        .sums_blocks_apart = plan->variant == ATTENTION_EFFICIENT &&
                             max_i64(attention->head_size, attention->value_size) > 128,
        .depth = round_up(attention->head_size, K_TILE),
        .lead = plan->variant == ATTENTION_EFFICIENT ? attention->head_size % K_TILE : 0,
        .width = round_up(attention->value_size, NR),
    };
    job.scoring.chain = job.weighing.chain = plan->chain;
    job.tile_heads = heads_in_tile(attention, job.tile_queries);
    job.splits = min_i64(plan->splits, job.blocks);
    job.worker_bytes = lay_out(&(Workspace){0}, &job, NULL);

    const int64_t tasks = attention->batch * attention->query.count / job.tile_heads *
                          ceil_div(attention->queries, job.tile_queries);
    const int threads = (int)min_i64(launch->threads, tasks);
    void *memory;
    TRY(launch->scratch(launch, &memory, threads * job.worker_bytes));
    job.memory = memory;
    parallel_for(threads, tasks, attend_tile, &job);
    if (plan->tensor_core.block) launch->math = "tensor_core";
    return TN_OK;
}
