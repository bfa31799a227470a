// The gradients of a row norm's weight and bias. One kernel sums each entry over chunks of the
// samples, and a second adds up the chunks, with no atomics.
#include "backends/cuda/common/access.cuh"
#include "backends/cuda/common/thread_group.cuh"
#include "ops/rowwise/formulas.h"

namespace {

constexpr int64_t FEWEST_SAMPLES_PER_CHUNK = 128, MOST_CHUNKS = 1024, ELEMENTS_PER_THREAD = 16;
constexpr int COLUMN_WARPS = 8;

struct AffineJob {
    Rowwise rows;
    Divider entries, planes; // in a sample, and in a row
    int64_t samples, samples_per_chunk, chunks;
    Value *for_weight, *for_bias; // [chunks, entries]
};

// A thread's sums, for each lane of its packs.
template <typename Access>
struct LaneSums {
    Values<Access::LANES> for_weight = {}, for_bias = {};

    __device__ void add(const Rowwise &rows, int64_t position, Value mean, Value rstd) {
        const int64_t offset = position * dtype_size(Access::dtype(rows.dtype));
        const auto x = Access::unpack(Access::fetch(rows.input + offset, rows.dtype)),
                   dy = Access::unpack(Access::fetch(rows.gradient + offset, rows.dtype));
        for (int i = 0; i < Access::LANES; i++) {
            for_weight.lane[i] = fma((x.lane[i] - mean) * rstd, dy.lane[i], for_weight.lane[i]);
            for_bias.lane[i] += dy.lane[i];
        }
    }
};

// Where each plane is one element, a block takes a warp's width of packs, and its warps take turns
// at a chunk's samples.
template <typename Access>
__global__ void sum_columns(const __grid_constant__ AffineJob job) {
    constexpr int LANES = Access::LANES, WIDTH = WARP_THREADS * LANES;
    const Rowwise &rows = job.rows;
    const int64_t entries = job.entries.divisor, left = int64_t(blockIdx.x) * WIDTH,
                  entry = left + threadIdx.x * LANES, group = job.planes.quotient(entry),
                  first = blockIdx.y * job.samples_per_chunk,
                  end = entry < entries ? min_i64(first + job.samples_per_chunk, job.samples) : 0;
    LaneSums<Access> sums;
#pragma unroll 4
    for (int64_t sample = first + threadIdx.y; sample < end; sample += COLUMN_WARPS) {
        const int64_t row = sample * rows.groups + group;
        sums.add(rows, sample * entries + entry, load_centre(&rows, row),
                 load_statistic(&rows, rows.rstd, row));
    }
    __shared__ Values<LANES> of_warps[2][COLUMN_WARPS][WARP_THREADS];
    of_warps[0][threadIdx.y][threadIdx.x] = sums.for_weight;
    of_warps[1][threadIdx.y][threadIdx.x] = sums.for_bias;
    __syncthreads();
    const int column = threadIdx.y * WARP_THREADS + threadIdx.x;
    if (column >= WIDTH || left + column >= entries) return;
    for (int which = 0; which < 2; which++) {
        Value terms[COLUMN_WARPS];
        for (int warp = 0; warp < COLUMN_WARPS; warp++)
            terms[warp] = of_warps[which][warp][column / LANES].lane[column % LANES];
        (which ? job.for_bias : job.for_weight)[blockIdx.y * entries + left + column] =
            tree_of<REDUCE_SUM, COLUMN_WARPS>(terms);
    }
}

__device__ int64_t group_in_grid() {
    return int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
}

// Otherwise a thread group takes a plane, and each sample is a chunk.
template <typename Access>
__global__ void sum_planes(const __grid_constant__ AffineJob job) {
    const Rowwise &rows = job.rows;
    const int64_t count = job.chunks * job.entries.divisor,
                  place = min_i64(group_in_grid(), count - 1), row = job.planes.quotient(place);
    const Value mean = load_centre(&rows, row), rstd = load_statistic(&rows, rows.rstd, row);
    constexpr int LANES = Access::LANES;
    LaneSums<Access> sums;
#pragma unroll 4
    for (int64_t i = threadIdx.x * LANES; i < rows.plane; i += blockDim.x * LANES)
        sums.add(rows, place * rows.plane + i, mean, rstd);
    const Value for_weight =
                    reduce_group<REDUCE_SUM, 0>(tree_of<REDUCE_SUM, LANES>(sums.for_weight.lane)),
                for_bias =
                    reduce_group<REDUCE_SUM, 1>(tree_of<REDUCE_SUM, LANES>(sums.for_bias.lane));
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

template <typename Access>
tn_status sum_chunks(const Launch *launch, const AffineJob &job) {
    const int64_t entries = job.entries.divisor;
    if (job.rows.plane > 1)
        return launch_sums(launch, sum_planes<Access>, job.chunks * entries, job.rows.plane, job);
    return launch_kernel(launch, sum_columns<Access>,
                         ceil_div(entries, WARP_THREADS * Access::LANES), job.chunks,
                         dim3(WARP_THREADS, COLUMN_WARPS), job);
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
    const int64_t stretch = (rows.plane > 1 ? rows.plane : rows.length) * dtype_size(rows.dtype);
    TRY(with_access(rows.dtype, common_word(rows.input, rows.gradient, stretch) == PACK_BYTES,
                    [&](auto access) { return sum_chunks<decltype(access)>(launch, job); }));
    return launch_sums(launch, merge_chunks, affine_count(&rows), job.chunks, job);
}
