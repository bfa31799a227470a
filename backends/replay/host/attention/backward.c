/* Fused attention's backward op, following a plan. A task owns one block of rows of one gradient,
 * and adds up the terms from the other side's blocks in the order that the GPU would. So each
 * gradient computes the weights anew, and no two tasks share a sum. */
#include "backends/replay/host/attention/blocks.h"
#include "backends/replay/host/attention/score_gradients.h"
#include "ops/attention/backward_problem.h"
#include "runtime/parallel.h"

#define host_attention_backward VARIANT(host_attention_backward)
Kernel host_attention_backward;

typedef struct BackwardJob {
    const AttentionBackward *problem;
    const Attention *forward;
    const AttentionBackwardPlan *plan;
    Products of_inputs, of_weights; /* by what their first operand is */
    int64_t query_blocks, key_blocks, splits;
    AttentionGradient gradient;
    char *memory;
    int64_t worker_bytes;
} BackwardJob;

typedef struct Worker {
    const BackwardJob *job;
    int64_t sample, head; /* one of the query's */
    /* Its memory: blocks of the inputs, of the scores and of the gradient. */
    float *queries, *keys, *values, *grad_outputs, *weights, *of_scores, *total, *part, *term;
    float *line, *panels;
} Worker;

/* Returns the bytes that it takes. */
static int64_t lay_out(Worker *worker, char *memory) {
    const BackwardJob *job = worker->job;
    const int64_t rows = max_i64(job->plan->query_block, job->plan->key_block),
                  longest =
                      max_i64(rows, max_i64(job->forward->head_size, job->forward->value_size));
    float **const blocks[] = {&worker->queries,      &worker->keys,    &worker->values,
                              &worker->grad_outputs, &worker->weights, &worker->of_scores,
                              &worker->total,        &worker->part,    &worker->term};
    int64_t used = 0;
    for (int i = 0; i < COUNT_OF(blocks); i++)
        *blocks[i] = carve(memory, &used, rows * longest, sizeof(float));
    worker->line = carve(memory, &used, longest, sizeof(float));
    worker->panels = carve(memory, &used, panel_floats(rows, longest), sizeof(float));
    return used;
}

typedef struct Span {
    int64_t first, count;
} Span;

static Span span_of(int64_t index, int64_t length, int64_t total) {
    return (Span){index * length, min_i64(length, total - index * length)};
}

static char *address_of(const Worker *worker, const Heads *heads, int64_t row, int64_t column) {
    return row_address(worker->job->forward, heads, worker->sample, worker->head, row) +
           column * heads->column_stride * dtype_size(heads->dtype);
}

static Block load(const Worker *worker, float *values, const Heads *heads, Span rows,
                  Span columns) {
    for (int64_t i = 0; i < rows.count; i++)
        copy_run(values + i * columns.count,
                 address_of(worker, heads, rows.first + i, columns.first), heads->dtype,
                 heads->column_stride * dtype_size(heads->dtype), columns.count);
    return dense_block(values, rows.count, columns.count);
}

static void store(const Worker *worker, const Heads *heads, Block block, int64_t row,
                  int64_t column) {
    for (int64_t i = 0; i < block.rows; i++)
        write_run(address_of(worker, heads, row + i, column), heads->dtype,
                  heads->column_stride * dtype_size(heads->dtype), row_of(block, i), block.columns);
}

static void round_factors(const BackwardJob *job, Block block) {
    if (is_16_bit_float(job->of_weights.a_dtype))
        round_floats(job->of_weights.a_dtype, block.values, size_of(block));
}

static bool is_variant(const BackwardJob *job, AttentionBackwardVariant variant) {
    return job->plan->variant == variant;
}

static BlockMatmul matmul_of_inputs(const Worker *worker) {
    return (BlockMatmul){worker->job->of_inputs, is_variant(worker->job, GRADIENTS_BY_EFFICIENT),
                         worker->panels};
}

/* The memory-efficient kernel multiplies the keys by the queries, which matters to its three TF32
 * products. It alone rounds the weights for their use in the scores' gradients too. */
static Block find_weights(const Worker *worker, Block query, Block key, Span queries, Span keys) {
    const BackwardJob *job = worker->job;
    const Attention *forward = job->forward;
    const float *logsumexps =
        (const float *)forward->logsumexp +
        (worker->sample * forward->query.count + worker->head) * forward->queries;
    const Block weights = zeros(worker->weights, queries.count, keys.count);
    multiply_blocks(matmul_of_inputs(worker), transposed(weights), key, transposed(query));
    for (int64_t i = 0, at = queries.first; i < queries.count; i++, at++) {
        ScoreRow row = {row_of(weights, i), NULL, keys.count, keys.count};
        if (forward->is_causal) row.visible = clamp_i64(at + 1 - keys.first, 0, keys.count);
        if (forward->bias.data)
            row.bias = load(worker, worker->line, &forward->bias, (Span){at, 1}, keys).values;
        restore_weights(job->plan, row, (float)forward->scale, logsumexps[at]);
    }
    const bool meets_padding =
        is_variant(job, GRADIENTS_BY_EFFICIENT)
            ? job->gradient == OF_VALUE && queries.count % K_TILE != 0
            : job->gradient != OF_QUERY && queries.count < job->plan->query_block;
    if (meets_padding) meet_padding(transposed(weights), key);
    if (job->gradient == OF_VALUE || is_variant(job, GRADIENTS_BY_EFFICIENT))
        round_factors(job, weights);
    return weights;
}

static float delta_of(const Worker *worker, const float *grad_output, int64_t query) {
    const AttentionBackward *problem = worker->job->problem;
    if (problem->delta.data) return *(const float *)address_of(worker, &problem->delta, query, 0);
    const Span columns = {0, problem->forward.value_size};
    load(worker, worker->line, &problem->forward.output, (Span){query, 1}, columns);
    return sum_delta(worker->job->plan, grad_output, worker->line, columns.count);
}

/* FlashAttention leaves the scale for its finished sums. */
static Block find_score_gradients(const Worker *worker, Block weights, Block grad_output,
                                  Span queries, Span keys) {
    const BackwardJob *job = worker->job;
    const Heads *of_mask = &job->problem->gradients[OF_MASK];
    const Block value = load(worker, worker->values, &job->forward->value, keys,
                             (Span){0, grad_output.columns}),
                gradients = zeros(worker->of_scores, queries.count, keys.count);
    multiply_blocks(matmul_of_inputs(worker), gradients, grad_output, transposed(value));
    const bool is_cudnn = is_variant(job, GRADIENTS_BY_CUDNN),
               pads_keys =
                   is_cudnn && job->gradient == OF_QUERY && keys.count < job->plan->key_block,
               pads_queries =
                   is_cudnn && job->gradient == OF_KEY && queries.count < job->plan->query_block;
    for (int64_t i = 0; i < queries.count; i++) {
        const float delta = delta_of(worker, row_of(grad_output, i), queries.first + i);
        differentiate_scores(job->plan, row_of(gradients, i), row_of(weights, i), keys.count,
                             delta);
        if (pads_keys && !isfinite(delta)) *row_of(gradients, i) = NAN;
    }
    if (pads_keys) meet_padding(gradients, grad_output);
    if (pads_queries) meet_padding(transposed(gradients), value);
    if (job->gradient == OF_QUERY && of_mask->data)
        store(worker, of_mask, gradients, queries.first, keys.first);
    if (!is_variant(job, GRADIENTS_BY_FLASH)) scale_block(gradients, (float)job->forward->scale);
    if (is_cudnn) flush_block(gradients);
    round_factors(job, gradients);
    return gradients;
}

/* Whether a block's terms are summed from zero and then added in memory, rather than in a tensor
 * core's accumulator that goes on from the sums so far. */
static bool sums_blocks_apart(const BackwardJob *job) {
    if (!is_variant(job, GRADIENTS_BY_EFFICIENT)) return job->gradient == OF_QUERY;
    return job->gradient != OF_QUERY && job->forward->query.dtype == TN_FLOAT32;
}

static void add_terms(const Worker *worker, Block sums, int64_t query_block, int64_t key_block) {
    const BackwardJob *job = worker->job;
    const Attention *forward = job->forward;
    const Span queries = span_of(query_block, job->plan->query_block, forward->queries),
               keys = span_of(key_block, job->plan->key_block, forward->keys),
               head = {0, forward->head_size}, value = {0, forward->value_size};
    const Block query = load(worker, worker->queries, &forward->query, queries, head),
                key = load(worker, worker->keys, &forward->key, keys, head),
                grad_output =
                    load(worker, worker->grad_outputs, &job->problem->grad_output, queries, value);
    Block factors = find_weights(worker, query, key, queries, keys);
    if (job->gradient != OF_VALUE)
        factors = find_score_gradients(worker, factors, grad_output, queries, keys);

    const Block rows[] = {[OF_QUERY] = key, [OF_KEY] = query, [OF_VALUE] = grad_output},
                terms =
                    sums_blocks_apart(job) ? zeros(worker->term, sums.rows, sums.columns) : sums;
    multiply_blocks((BlockMatmul){job->of_weights, false, worker->panels}, terms,
                    job->gradient == OF_QUERY ? factors : transposed(factors), rows[job->gradient]);
    if (sums_blocks_apart(job))
        (is_variant(job, GRADIENTS_BY_FLASH) ? add_flushing : add_block)(sums, terms);
}

/* The block of queries that a block of keys meets at this step, or -1 after its last. Each split of
 * the memory-efficient kernel starts at another, so that they seldom wait for each other. */
static int64_t query_block_at(const BackwardJob *job, int64_t key_block, int64_t step) {
    const bool is_causal = job->forward->is_causal;
    const int64_t first_key = is_causal ? key_block * job->plan->key_block : 0,
                  first = first_key / job->plan->query_block;
    if (first + step >= job->query_blocks || first_key >= job->forward->queries) return -1;
    if (is_variant(job, GRADIENTS_BY_FLASH)) return job->query_blocks - 1 - step;
    if (is_variant(job, GRADIENTS_BY_EFFICIENT) && !is_causal)
        return (step + key_block % job->splits) % job->query_blocks;
    return first + step;
}

/* Where the splits race, this is the order in which they would arrive if all kept in step. */
static void add_key_blocks(const Worker *worker, Block sums, int64_t query_block, Span splits) {
    const BackwardJob *job = worker->job;
    for (int64_t round = splits.first; round < job->key_blocks; round += job->splits)
        for (int64_t step = 0; step < job->query_blocks; step++)
            for (int64_t j = round; j < min_i64(round + splits.count, job->key_blocks); j++)
                if (query_block_at(job, j, step) == query_block)
                    add_terms(worker, sums, query_block, j);
}

static Block sum_for_queries(const Worker *worker, int64_t query_block, int64_t rows) {
    const BackwardJob *job = worker->job;
    const int64_t together = job->plan->keeps_splits_apart ? 1 : job->splits;
    const Block total = zeros(worker->total, rows, job->forward->head_size);
    for (int64_t split = 0; split < job->splits; split += together) {
        const Block part = zeros(worker->part, rows, total.columns);
        add_key_blocks(worker, part, query_block, (Span){split, together});
        add_block(total, part);
    }
    if (is_variant(job, GRADIENTS_BY_FLASH)) scale_block(total, (float)job->forward->scale);
    return total;
}

static Block sum_for_keys(const Worker *worker, int64_t key_block, int64_t rows, int64_t columns) {
    const BackwardJob *job = worker->job;
    const Block sums = zeros(worker->part, rows, columns);
    for (int64_t step = 0, i; (i = query_block_at(job, key_block, step)) >= 0; step++)
        add_terms(worker, sums, i, key_block);
    if (is_variant(job, GRADIENTS_BY_FLASH) && job->gradient == OF_KEY)
        scale_block(sums, (float)job->forward->scale);
    return sums;
}

/* cuDNN rounds the gradient of each query head, and then adds up those of a group in turn. */
static Block sum_for_group(Worker worker, int64_t group, int64_t key_block, int64_t rows) {
    const Attention *forward = worker.job->forward;
    const int64_t columns =
        worker.job->gradient == OF_KEY ? forward->head_size : forward->value_size;
    if (group == 1) return sum_for_keys(&worker, key_block, rows, columns);
    const Block total = zeros(worker.total, rows, columns);
    for (int64_t i = 0; i < group; i++, worker.head++) {
        const Block part = sum_for_keys(&worker, key_block, rows, columns);
        round_floats(forward->query.dtype, part.values, size_of(part));
        add_flushing(total, part);
    }
    return total;
}

static int64_t blocks_in_head(const BackwardJob *job) {
    return job->gradient == OF_QUERY ? job->query_blocks : job->key_blocks;
}

static void differentiate_block(const void *shared, int64_t index, int thread) {
    const BackwardJob *job = shared;
    const Attention *forward = job->forward;
    const Heads *gradient = &job->problem->gradients[job->gradient];
    const int64_t block = index % blocks_in_head(job), head = index / blocks_in_head(job),
                  group = forward->query.count / gradient->count;
    Worker worker = {job, head / gradient->count, .head = head % gradient->count * group};
    lay_out(&worker, job->memory + thread * job->worker_bytes);
    if (job->gradient == OF_QUERY) {
        const Span rows = span_of(block, job->plan->query_block, forward->queries);
        store(&worker, gradient, sum_for_queries(&worker, block, rows.count), rows.first, 0);
    } else {
        const Span rows = span_of(block, job->plan->key_block, forward->keys);
        store(&worker, gradient, sum_for_group(worker, group, block, rows.count), rows.first, 0);
    }
}

tn_status host_attention_backward(Launch *launch, const void *problem) {
    const AttentionBackward *backward = problem;
    const Attention *forward = &backward->forward;
    const AttentionBackwardPlan *plan = launch->plan;
    if (plan->variant == GRADIENTS_INVARIANT)
        return FAIL(TN_ERROR_UNSUPPORTED, "these gradients need the invariant profile");
    const tn_dtype dtype = forward->query.dtype;
    BackwardJob job = {
        backward,
        forward,
        plan,
        .of_inputs = {plan->tensor_core, dtype, .b_dtype = dtype},
        .of_weights = products_of_weights(plan->tensor_core, dtype, plan->rounds_weights),
        .query_blocks = ceil_div(forward->queries, plan->query_block),
        .key_blocks = ceil_div(forward->keys, plan->key_block),
    };
    job.splits = min_i64(plan->splits, job.key_blocks);
    job.worker_bytes = lay_out(&(Worker){.job = &job}, NULL);

    const int64_t heads = forward->batch * forward->query.count;
    const int threads =
        (int)min_i64(launch->threads, heads * max_i64(job.query_blocks, job.key_blocks));
    void *memory;
    TRY(launch->scratch(launch, &memory, threads * job.worker_bytes));
    job.memory = memory;
    for (job.gradient = 0; job.gradient < OF_MASK; job.gradient++)
        parallel_for(threads,
                     forward->batch * backward->gradients[job.gradient].count *
                         blocks_in_head(&job),
                     differentiate_block, &job);
    if (plan->tensor_core.block) launch->math = "tensor_core";
    return TN_OK;
}
