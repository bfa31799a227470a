#include "backends/cuda/attention/gradients.cuh"

namespace {

__device__ bool has_gradient(const HeadRows &grad_output, Row row) {
    constexpr uint16_t MAGNITUDE = 0x7fff;
    const Heads &heads = grad_output.heads;
    const uint16_t *elements = reinterpret_cast<uint16_t *>(heads.data) + offset_of(heads, row);
    for (int i = 0; i < grad_output.columns; i++)
        if (elements[i * heads.column_stride] & MAGNITUDE) return true;
    return false;
}

// A head's tiles are counted from its first query that adds to any gradient, and from that query's
// first key.
__global__ void find_tile_starts(const __grid_constant__ GradientJob job) {
    __shared__ int firsts[BLOCK_THREADS / WARP_THREADS];
    wait_for_turn();
    Row row = {int(blockIdx.x) / job.heads, int(blockIdx.x) % job.heads, NO_KEY};
    for (int top = 0; top < job.query.rows; top += BLOCK_THREADS) {
        const Row mine = {row.sample, row.head, top + int(threadIdx.x)};
        const Span span = span_of(job.attention, job.spans, mine);
        if (span.first < span.end && has_gradient(job.grad_output, mine)) row.query = mine.query;
        if (__syncthreads_or(row.query != NO_KEY)) break;
    }
    for (int distance = 1; distance < WARP_THREADS; distance *= 2)
        row.query = min(row.query, __shfl_xor_sync(~0U, row.query, distance));
    if (threadIdx.x % WARP_THREADS == 0) firsts[threadIdx.x / WARP_THREADS] = row.query;
    __syncthreads();
    if (threadIdx.x > 0) return;
    for (const int first : firsts)
        row.query = min(row.query, first);
    TileStarts starts = {0, 0};
    if (row.query != NO_KEY)
        starts = {first_tile_start(row.query),
                  first_tile_start(span_of(job.attention, job.spans, row).first)};
    job.starts[blockIdx.x] = starts;
}

HeadRows operand_of(const Attention &attention, const Heads &heads, int64_t rows, int64_t columns) {
    const int64_t steps = heads.batch_stride | heads.head_stride | heads.row_stride | columns;
    return {heads, int(rows), int(columns), int(attention.query.count / heads.count),
            heads.column_stride == 1 && steps % CHUNK_COLUMNS == 0 &&
                uintptr_t(heads.data) % PACK_BYTES == 0};
}

GradientJob job_for(const AttentionBackward &problem) {
    const Attention &attention = problem.forward;
    const int64_t queries = attention.queries, keys = attention.keys, size = attention.head_size;
    GradientJob job = {};
    job.query = operand_of(attention, attention.query, queries, size);
    job.key = operand_of(attention, attention.key, keys, size);
    job.value = operand_of(attention, attention.value, keys, attention.value_size);
    job.grad_output = operand_of(attention, problem.grad_output, queries, attention.value_size);
    const HeadRows *const models[] = {&job.query, &job.key, &job.value};
    for (int i = 0; i < OF_MASK; i++)
        job.gradients[i] =
            operand_of(attention, problem.gradients[i], models[i]->rows, models[i]->columns);
    job.attention = attention;
    job.of_mask = problem.gradients[OF_MASK];
    job.heads = int(attention.query.count);
    job.all_heads = int(attention.batch * attention.query.count);
    job.query_tiles = int(most_tiles(queries));
    job.key_tiles = int(most_tiles(keys));
    job.factor = exponent_scale(attention.scale);
    job.scale = float(attention.scale);
    return job;
}

tn_status launch_sweep(const Launch *launch, void (*kernel)(GradientJob), const GradientJob &job,
                       int tiles, int64_t parts, int shared_bytes) {
    TRY(allow_shared_bytes(kernel, shared_bytes));
    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = can_launch_early(launch);
    return launch_with(launch, early, kernel, dim3(job.all_heads * tiles, unsigned(parts)),
                       TILE_THREADS, job, shared_bytes);
}

} // namespace

tn_status launch_gradients(Launch *launch, const AttentionBackward &problem,
                           GradientKernels kernels) {
    const Attention &attention = problem.forward;
    const int64_t heads = attention.batch * attention.query.count;
    if (heads * most_tiles(max_i64(attention.queries, attention.keys)) > INT32_MAX)
        return FAIL(TN_ERROR_UNSUPPORTED, "the tensor is too large for one grid");
    GradientJob job = job_for(problem);
    const int64_t record_bytes = heads * job.query_tiles * sizeof(QueryRecord);
    void *memory;
    TRY(launch->scratch(launch, &memory, record_bytes + heads * sizeof(TileStarts)));
    job.records = static_cast<QueryRecord *>(memory);
    job.starts = reinterpret_cast<TileStarts *>(static_cast<char *>(memory) + record_bytes);
    if (attention.bias.data) TRY(find_spans(launch, &job.spans, attention));
    launch->math = "tensor_core";
    TRY(launch_early(launch, find_tile_starts, heads, 1, BLOCK_THREADS, job));
    TRY(launch_sweep(launch, kernels.of_queries, job, job.query_tiles,
                     ceil_div(attention.head_size, kernels.columns), kernels.shared_bytes));
    return launch_sweep(launch, kernels.of_keys, job, job.key_tiles,
                        ceil_div(widest_head(&attention), kernels.columns), kernels.shared_bytes);
}
