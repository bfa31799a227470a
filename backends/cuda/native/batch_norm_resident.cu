// A training batch norm that reads its input only once. A cluster of blocks holds a strip of a few
// channels in shared memory: each block some of its rows, and each thread a column of packs.
#include "backends/cuda/common/access.cuh"
#include "backends/cuda/common/thread_group.cuh"
#include "backends/cuda/native/batch_norm.cuh"

#include <cuda_pipeline.h>

namespace {

constexpr int MOST_CHANNELS = WARP_THREADS;
constexpr int USUAL_BYTES = 52 << 10, MOST_BYTES = 100 << 10; // for three blocks in an SM, or two
constexpr int NARROWEST_BYTES = 64, FEWEST_BYTES = 4 << 10;   // of a row, and of a block
constexpr int MOST_PACKS = 512; // in a row; with more threads, a block would be alone in its SM

struct StripShape {
    int channels; // in a strip: a power of two, and 0 if no strip suits
    int packs;    // in a row of it
    int rows_at_once, block_rows, cluster_blocks;
};

struct ResidentNormJob {
    BatchNorm norm;
    StripShape shape;
};

// A warp's lane n is in charge of the strip's channel n, modulo their number.
template <typename Access>
struct Strip {
    static constexpr int LANES = Access::LANES;
    using Pack = Values<LANES>;
    const BatchNorm &norm;
    const StripShape &shape;
    int column, workers, rows; // the last are this thread's
    int64_t first, step;       // in bytes
    uint4 *held;               // this thread's packs, `workers` apart
    Value *sums;               // a Pack for each worker

    __device__ Strip(const ResidentNormJob &job, uint4 *memory)
        : norm(job.norm), shape(job.shape), column(threadIdx.x % shape.packs),
          workers(shape.packs * shape.rows_at_once), held(memory + threadIdx.x),
          sums(reinterpret_cast<Value *>(memory + shape.block_rows * shape.packs)) {
        const int row = threadIdx.x / shape.packs, top = blockIdx.y * shape.block_rows;
        const int left = min(shape.block_rows, int(norm.outer) - top) - row;
        const int64_t pitch = norm.channels * norm.inner * (PACK_BYTES / LANES);
        rows = row < shape.rows_at_once && left > 0 ? (left - 1) / shape.rows_at_once + 1 : 0;
        first = (top + row) * pitch + (int64_t(blockIdx.x) * shape.packs + column) * PACK_BYTES;
        step = shape.rows_at_once * pitch;
        for (int i = 0; i < rows; i++)
            __pipeline_memcpy_async(held + i * workers, norm.input + first + i * step, PACK_BYTES);
        __pipeline_commit();
    }

    __device__ int own_channel() const {
        return threadIdx.x & (shape.channels - 1);
    }

    // From the lanes in charge, to the lanes of this thread's packs.
    __device__ Pack spread(Value x) const {
        const int inner = int(norm.inner);
        int channel = column * LANES / inner, within = column * LANES % inner;
        Pack pack;
        for (Value &lane : pack.lane) {
            lane = __shfl_sync(~0U, x, channel);
            if (++within == inner) within = 0, channel++;
        }
        return pack;
    }

    // Gives the first warp's lanes their channels' sums over the block.
    __device__ Value gather(const Pack &own) const {
        if (threadIdx.x < workers) reinterpret_cast<Pack *>(sums)[threadIdx.x] = own;
        __syncthreads();
        const int inner = int(norm.inner), group = blockDim.x / shape.channels;
        Value sum = 0;
        for (int i = threadIdx.x / shape.channels; i < shape.rows_at_once * inner; i += group)
            sum += sums[(i / inner * shape.channels + own_channel()) * inner + i % inner];
        for (int distance = shape.channels; distance < WARP_THREADS; distance *= 2)
            sum += __shfl_xor_sync(~0U, sum, distance);

        __shared__ Value of_warps[MOST_GROUP_THREADS];
        of_warps[threadIdx.x] = sum;
        __syncthreads();
        for (int i = threadIdx.x + WARP_THREADS; threadIdx.x < WARP_THREADS && i < blockDim.x;
             i += WARP_THREADS)
            sum += of_warps[i];
        return sum;
    }

    // The sum over the lane's channel of `add`'s terms.
    template <int ROUND, typename Add>
    __device__ Value total(Add add) const {
        Pack own = {};
#pragma unroll 4
        for (int i = 0; i < rows; i++) {
            const Pack x = Access::unpack(held[i * workers]);
            for (int lane = 0; lane < LANES; lane++)
                own.lane[lane] = add(own.lane[lane], x.lane[lane], lane);
        }
        __shared__ Value of_blocks[MOST_CLUSTER_BLOCKS][MOST_CHANNELS];
        Value sum = gather(own);
        for (int block = 0; threadIdx.x < WARP_THREADS && block < gridDim.y; block++)
            *in_block(block, &of_blocks[blockIdx.y][threadIdx.x]) = sum;
        __syncthreads();
        wait_for_cluster();
        sum = 0;
        for (int block = 0; block < gridDim.y; block++)
            sum += of_blocks[block][own_channel()];
        return sum;
    }
};

template <typename Access>
__global__ void __launch_bounds__(MOST_GROUP_THREADS)
    normalise_strip(const __grid_constant__ ResidentNormJob job) {
    extern __shared__ uint4 memory[];
    const BatchNorm &norm = job.norm;
    announce_start();
    const Strip<Access> strip(job, memory);
    const int64_t channel = int64_t(blockIdx.x) * job.shape.channels + strip.own_channel();
    const bool keeps_statistics = blockIdx.y == 0 && threadIdx.x < job.shape.channels;
    if (keeps_statistics) prefetch_channel(norm, channel);
    const Value weight = channel_load(&norm.weight, channel, 1),
                bias = channel_load(&norm.bias, channel, 0);
    wait_for_starts();
    __pipeline_wait_prior(0);

    Partial moments = {0, 0, norm.outer * norm.inner};
    moments.value =
        strip.template total<0>([](Value sum, Value x, int) { return sum + x; }) / Value(moments.n);
    const auto means = strip.spread(moments.value);
    moments.second = strip.template total<1>([&](Value sum, Value x, int lane) {
        return fma(x - means.lane[lane], x - means.lane[lane], sum);
    });
    const auto scales = strip.spread(batch_invstd(&norm, moments) * weight),
               shifts = strip.spread(bias);
#pragma unroll 4
    for (int i = 0; i < strip.rows; i++) {
        auto x = Access::unpack(strip.held[i * strip.workers]);
        for (int lane = 0; lane < Access::LANES; lane++)
            x.lane[lane] = normalise(x.lane[lane],
                                     {means.lane[lane], scales.lane[lane], shifts.lane[lane], 0});
        Access::store(norm.output + strip.first + i * strip.step, norm.dtype, x);
    }
    if (keeps_statistics) forward_coefficients(&norm, channel, moments);
}

StripShape choose_shape(const Launch *launch, const BatchNorm &norm) {
    const int64_t plane_bytes = norm.inner * dtype_size(norm.dtype);
    int channels = 1;
    while (channels < MOST_CHANNELS && norm.channels % (2 * channels) == 0 &&
           (channels * plane_bytes % PACK_BYTES != 0 || channels * plane_bytes < NARROWEST_BYTES))
        channels *= 2;
    const int64_t row_bytes = channels * plane_bytes, packs = row_bytes / PACK_BYTES,
                  strips = norm.channels / channels;
    if (row_bytes % PACK_BYTES != 0 || packs > MOST_PACKS) return {};
    const auto block_bytes = [&](int blocks) { return ceil_div(norm.outer, blocks) * row_bytes; };
    int blocks = 1;
    while (blocks < largest_cluster() && 2 * blocks <= norm.outer &&
           block_bytes(blocks) >
               (strips * blocks < launch->hardware->processors ? USUAL_BYTES / 4 : USUAL_BYTES))
        blocks *= 2;
    if (block_bytes(blocks) < FEWEST_BYTES || block_bytes(blocks) > MOST_BYTES) return {};
    const int64_t block_rows = ceil_div(norm.outer, blocks);
    return {channels, int(packs), int(clamp_i64(BLOCK_THREADS / packs, 1, block_rows)),
            int(block_rows), blocks};
}

template <typename Access>
tn_status launch_strips(const Launch *launch, const ResidentNormJob &job) {
    const StripShape &shape = job.shape;
    const int workers = shape.packs * shape.rows_at_once;
    TRY(allow_shared_bytes(normalise_strip<Access>,
                           MOST_BYTES + MOST_GROUP_THREADS * sizeof(Values<Access::LANES>)));
    return launch_groups(launch, normalise_strip<Access>, job.norm.channels / shape.channels,
                         shape.cluster_blocks, unsigned(round_up(workers, WARP_THREADS)), job,
                         shape.block_rows * shape.packs * PACK_BYTES +
                             workers * sizeof(Values<Access::LANES>));
}

} // namespace

bool channels_can_reside(const Launch *launch, const void *problem) {
    const BatchNorm &norm = *static_cast<const BatchNorm *>(problem);
    // Some later GPUs have clusters too, but not this much shared memory.
    const bool has_room = launch->hardware->compute_capability / 10 <= 10;
    return norm.training && norm.output && norm.dtype != TN_FLOAT64 && is_aligned(norm.input) &&
           is_aligned(norm.output) && has_room && choose_shape(launch, norm).channels > 0 &&
           largest_cluster() > 1;
}

tn_status cuda_resident_batch_norm(Launch *launch, const void *problem) {
    const BatchNorm &norm = *static_cast<const BatchNorm *>(problem);
    const ResidentNormJob job = {norm, choose_shape(launch, norm)};
    if (norm.dtype == TN_FLOAT32) return launch_strips<Packed<TN_FLOAT32>>(launch, job);
    return norm.dtype == TN_FLOAT16 ? launch_strips<Packed<TN_FLOAT16>>(launch, job)
                                    : launch_strips<Packed<TN_BFLOAT16>>(launch, job);
}
