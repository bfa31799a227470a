// The gradients of a row norm's weight and bias. One kernel sums each entry over chunks of the
// samples, and a second adds up the chunks, with no atomics.
#include "backends/cuda/common/thread_group.cuh"
#include "ops/rowwise/formulas.h"

namespace {

constexpr int64_t FEWEST_SAMPLES_PER_CHUNK = 32, MOST_CHUNKS = 1024, ELEMENTS_PER_THREAD = 16;

struct AffineJob {
    Rowwise rows;
    Divider entries, planes; // in a sample, and in a row
    int64_t samples, samples_per_chunk, chunks;
    Value *for_weight, *for_bias; // [chunks, entries]
};

template <tn_dtype DTYPE>
__device__ __forceinline__ void add_term(Value &for_weight, Value &for_bias, const Rowwise &rows,
                                         int64_t position, Value mean, Value rstd) {
    const tn_dtype dtype = DTYPE == TN_NO_DTYPE ? rows.dtype : DTYPE;
    const Value x = load_value(rows.input + position * dtype_size(dtype), dtype),
                dy = load_value(rows.gradient + position * dtype_size(dtype), dtype);
    for_weight = fma((x - mean) * rstd, dy, for_weight);
    for_bias += dy;
}

// Where each plane is one element, a thread goes down a chunk's column.
template <tn_dtype DTYPE, tn_dtype STATISTIC_DTYPE>
__global__ void sum_columns(const __grid_constant__ AffineJob job) {
    Rowwise rows = job.rows;
    if (STATISTIC_DTYPE != TN_NO_DTYPE) rows.statistic_dtype = STATISTIC_DTYPE;
    const int64_t place = thread_in_grid(), chunk = job.entries.quotient(place),
                  entry = place - chunk * job.entries.divisor, group = job.planes.quotient(entry);
    if (chunk >= job.chunks) return;
    const int64_t first = chunk * job.samples_per_chunk,
                  end = min_i64(first + job.samples_per_chunk, job.samples);
    Value for_weight = 0, for_bias = 0;
#pragma unroll 8
    for (int64_t sample = first; sample < end; sample++) {
        const int64_t row = sample * rows.groups + group;
        add_term<DTYPE>(for_weight, for_bias, rows, sample * job.entries.divisor + entry,
                        load_centre(&rows, row), load_statistic(&rows, rows.rstd, row));
    }
    job.for_weight[place] = for_weight;
    job.for_bias[place] = for_bias;
}

__device__ int64_t group_in_grid() {
    return int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
}

// Otherwise a thread group takes a plane, and each sample is a chunk.
template <tn_dtype DTYPE>
__global__ void sum_planes(const __grid_constant__ AffineJob job) {
    const Rowwise &rows = job.rows;
    const int64_t count = job.chunks * job.entries.divisor,
                  place = min_i64(group_in_grid(), count - 1), row = job.planes.quotient(place);
    const Value mean = load_centre(&rows, row), rstd = load_statistic(&rows, rows.rstd, row);
    Value for_weight = 0, for_bias = 0;
#pragma unroll 8
    for (int64_t i = threadIdx.x; i < rows.plane; i += blockDim.x)
        add_term<DTYPE>(for_weight, for_bias, rows, place * rows.plane + i, mean, rstd);
    for_weight = reduce_group<REDUCE_SUM, 0>(for_weight);
    for_bias = reduce_group<REDUCE_SUM, 1>(for_bias);
    if (threadIdx.x > 0 || group_in_grid() >= count) return;
    job.for_weight[place] = for_weight;
    job.for_bias[place] = for_bias;
}

__global__ void merge_chunks(const __grid_constant__ AffineJob job) {
    const int64_t entries = job.entries.divisor, entry = min_i64(group_in_grid(), entries - 1);
    Value for_weight = 0, for_bias = 0;
    for (int64_t chunk = threadIdx.x; chunk < job.chunks; chunk += blockDim.x) {
        for_weight += job.for_weight[chunk * entries + entry];
        for_bias += job.for_bias[chunk * entries + entry];
    }
    for_weight = reduce_group<REDUCE_SUM, 0>(for_weight);
    for_bias = reduce_group<REDUCE_SUM, 1>(for_bias);
    if (threadIdx.x > 0 || group_in_grid() >= entries) return;
    store_affine(&job.rows, job.rows.grad_weight, entry, for_weight);
    store_affine(&job.rows, job.rows.grad_bias, entry, for_bias);
}

tn_status launch_sums(const Launch *launch, void (*kernel)(AffineJob), int64_t sums, int64_t terms,
                      const AffineJob &job) {
    const dim3 block =
        block_for_group(min_i64(ceil_div(terms, ELEMENTS_PER_THREAD), BLOCK_THREADS));
    return launch_groups(launch, kernel, ceil_div(sums, block.y), 1, block, job);
}

template <tn_dtype DTYPE>
tn_status sum_chunks(const Launch *launch, const AffineJob &job) {
    const int64_t partials = job.chunks * job.entries.divisor;
    if (job.rows.plane > 1)
        return launch_sums(launch, sum_planes<DTYPE>, partials, job.rows.plane, job);
    return launch_threads(launch,
                          job.rows.statistic_dtype == VALUE_DTYPE
                              ? sum_columns<DTYPE, VALUE_DTYPE>
                              : sum_columns<TN_NO_DTYPE, TN_NO_DTYPE>,
                          partials, job);
}

} // namespace

tn_status VARIANT(cuda_affine_gradients)(Launch *launch, const void *problem) {
    AffineJob job = {};
    const Rowwise &rows = job.rows = *static_cast<const Rowwise *>(problem);
    job.entries = Divider::by(affine_count(&rows));
    job.planes = Divider::by(rows.length / rows.plane);
    job.samples = rows.rows / rows.groups;
    job.samples_per_chunk =
        rows.plane > 1 ? 1 : max_i64(FEWEST_SAMPLES_PER_CHUNK, ceil_div(job.samples, MOST_CHUNKS));
    job.chunks = ceil_div(job.samples, job.samples_per_chunk);
    const int64_t partials = job.chunks * affine_count(&rows);
    void *memory;
    TRY(launch->scratch(launch, &memory, 2 * partials * int64_t(sizeof(Value))));
    job.for_weight = static_cast<Value *>(memory);
    job.for_bias = job.for_weight + partials;
    TRY(rows.dtype == VALUE_DTYPE   ? sum_chunks<VALUE_DTYPE>(launch, job)
        : rows.dtype == TN_BFLOAT16 ? sum_chunks<TN_BFLOAT16>(launch, job)
                                    : sum_chunks<TN_NO_DTYPE>(launch, job));
    return launch_sums(launch, merge_chunks, affine_count(&rows), job.chunks, job);
}
