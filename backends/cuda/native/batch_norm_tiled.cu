// A training batch norm of a channels-last input, for any number of channels: it needs no packs. A
// block takes a tile, which is some rows of a strip of channels, and a thread keeps to one channel.
#include "backends/cuda/common/access.cuh"
#include "backends/cuda/common/thread_group.cuh"
#include "backends/cuda/native/batch_norm.cuh"

namespace {

constexpr int TILE_THREADS = 1024, WIDEST_STRIP = TILE_THREADS / WARP_THREADS;
constexpr int LOADS_IN_FLIGHT = 16;
constexpr int64_t FEWEST_ROWS = 128, FEWEST_ELEMENTS = 1 << 16;

struct alignas(2 * sizeof(Value)) Moments {
    Value mean, deviations;
};

struct TiledNormJob {
    BatchNorm norm;
    int width, rows_at_once, tile_rows;
    Moments *moments; // [tile][channel], unless a strip is one tile

    __device__ int rows_in(int tile) const {
        return int(min_i64(tile_rows, norm.outer - int64_t(tile) * tile_rows));
    }
};

// A thread's share of its block's tile.
template <typename Access>
struct Share {
    const TiledNormJob &job;
    const tn_dtype dtype = Access::dtype(job.norm.dtype);
    const int column = threadIdx.x % job.width, row = threadIdx.x / job.width;
    const int64_t channel = int64_t(blockIdx.x) * job.width + column;
    const bool works = row < job.rows_at_once && channel < job.norm.channels;
    const int count =
        works ? (job.rows_in(blockIdx.y) - row + job.rows_at_once - 1) / job.rows_at_once : 0;
    const int64_t position = int64_t(blockIdx.y) * job.tile_rows + row;
    const int64_t first = (position * job.norm.channels + channel) * dtype_size(dtype);
    const int64_t step = job.rows_at_once * job.norm.channels * dtype_size(dtype);

    __device__ bool leads_channel() const {
        return works && row == 0 && blockIdx.y == 0;
    }

    __device__ Values<LOADS_IN_FLIGHT> load(int start) const {
        Values<LOADS_IN_FLIGHT> x = {};
        const char *at = job.norm.input + first + start * step;
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++, at += step)
            if (start + i < count) x.lane[i] = load_value(at, dtype);
        return x;
    }

    __device__ void store(int start, const Values<LOADS_IN_FLIGHT> &x,
                          Coefficients coefficients) const {
        char *at = job.norm.output + first + start * step;
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++, at += step)
            if (start + i < count) store_value(at, dtype, normalise(x.lane[i], coefficients));
    }

    // Over the block's threads in this one's channel. A warp adds each channel's terms.
    __device__ Value total(Value own) const {
        __shared__ Value terms[TILE_THREADS + WIDEST_STRIP], totals[WIDEST_STRIP];
        const int pitch = job.rows_at_once | 1, warp = threadIdx.x / WARP_THREADS,
                  lane = threadIdx.x % WARP_THREADS;
        if (row < job.rows_at_once) terms[column * pitch + row] = own;
        __syncthreads();
        Value sum = 0;
#pragma unroll 1
        for (int i = lane; warp < job.width && i < job.rows_at_once; i += WARP_THREADS)
            sum += terms[warp * pitch + i];
        sum = reduce_lanes<REDUCE_SUM>(sum, WARP_THREADS);
        if (lane == 0) totals[warp] = sum;
        __syncthreads();
        return totals[column];
    }

    // From each thread's moments to the block's, which are of so many rows.
    __device__ Partial pool(Partial own, int64_t rows) const {
        const Value mean = total(own.value * (Value(own.n) / Value(rows))),
                    excess = own.value - mean;
        return {mean, total(own.n > 0 ? fma(excess * excess, Value(own.n), own.second) : 0), rows};
    }

    __device__ Partial own_moments() const {
        Partial own = reduce_identity(REDUCE_MOMENTS);
#pragma unroll 1
        for (int start = 0; start < count; start += LOADS_IN_FLIGHT) {
            auto x = load(start);
            const int loaded = min(count - start, LOADS_IN_FLIGHT);
            const Value mean = tree_of<REDUCE_SUM, LOADS_IN_FLIGHT>(x.lane) / Value(loaded);
#pragma unroll
            for (int i = 0; i < LOADS_IN_FLIGHT; i++)
                x.lane[i] = i < loaded ? term_of(TERM_SQUARE, x.lane[i] - mean, 0) : 0;
            own = reduce_merge(REDUCE_MOMENTS, own,
                               {mean, tree_of<REDUCE_SUM, LOADS_IN_FLIGHT>(x.lane), loaded});
        }
        return own;
    }

    // Of the tiles whose turn falls to this thread.
    __device__ Partial stored_moments() const {
        Partial own = reduce_identity(REDUCE_MOMENTS);
#pragma unroll 1
        for (int tile = row; works && tile < gridDim.y; tile += job.rows_at_once) {
            const Moments moments = job.moments[tile * job.norm.channels + channel];
            own = reduce_merge(REDUCE_MOMENTS, own,
                               {moments.mean, moments.deviations, job.rows_in(tile)});
        }
        return own;
    }
};

template <typename Access>
__global__ void __launch_bounds__(TILE_THREADS)
    measure_tiles(const __grid_constant__ TiledNormJob job) {
    const Share<Access> share = {job};
    wait_for_turn();
    const Partial tile = share.pool(share.own_moments(), job.rows_in(blockIdx.y));
    if (share.works && share.row == 0)
        job.moments[blockIdx.y * job.norm.channels + share.channel] = {tile.value, tile.second};
}

// Each block pools its channels' moments for itself, which is quicker than another kernel.
template <typename Access>
__global__ void __launch_bounds__(TILE_THREADS)
    normalise_tiles(const __grid_constant__ TiledNormJob job) {
    const BatchNorm &norm = job.norm;
    const Share<Access> share = {job};
    if (share.leads_channel()) prefetch_channel(norm, share.channel);
    wait_for_turn();
    const Value weight = share.works ? channel_load(&norm.weight, share.channel, 1) : 0,
                bias = share.works ? channel_load(&norm.bias, share.channel, 0) : 0;
    const Partial moments =
        share.pool(job.moments ? share.stored_moments() : share.own_moments(), norm.outer);
    const Coefficients coefficients = {moments.value, batch_invstd(&norm, moments) * weight, bias,
                                       0};
#pragma unroll 1
    for (int start = 0; start < share.count; start += LOADS_IN_FLIGHT)
        share.store(start, share.load(start), coefficients);
    if (share.leads_channel()) forward_coefficients(&norm, share.channel, moments);
}

// Enough to fill the GPU, unless a strip is so short that a second kernel would cost more.
int64_t choose_tiles(const Launch *launch, int64_t strips, int64_t rows_per_thread) {
    constexpr int64_t FEWEST_ROWS_PER_THREAD = 4;
    if (rows_per_thread <= LOADS_IN_FLIGHT) return 1;
    return clamp_i64(launch->hardware->processors / strips, 1,
                     rows_per_thread / FEWEST_ROWS_PER_THREAD);
}

} // namespace

bool batch_norm_suits_tiles(const void *problem) {
    const BatchNorm &norm = *static_cast<const BatchNorm *>(problem);
    const int64_t elements = norm.outer * norm.channels;
    // Past these, the general kernels make up for their third launch.
    const int64_t most = rows_fill_packs(norm)         ? 1 << 22
                         : is_16_bit_float(norm.dtype) ? INT32_MAX / 2
                                                       : 1 << 24;
    return norm.training && norm.inner == 1 && norm.outer >= FEWEST_ROWS &&
           elements > FEWEST_ELEMENTS && elements <= most;
}

tn_status cuda_tiled_batch_norm(Launch *launch, const void *problem) {
    const BatchNorm &norm = *static_cast<const BatchNorm *>(problem);
    const int64_t strips = ceil_div(norm.channels, WIDEST_STRIP);
    const int width = int(ceil_div(norm.channels, strips)), rows_at_once = TILE_THREADS / width;
    const int64_t tile_rows = ceil_div(
                      norm.outer, choose_tiles(launch, strips, ceil_div(norm.outer, rows_at_once))),
                  tiles = ceil_div(norm.outer, tile_rows);
    void *moments = nullptr;
    if (tiles > 1) TRY(launch->scratch(launch, &moments, tiles * norm.channels * sizeof(Moments)));
    const TiledNormJob job = {norm, width, rows_at_once, int(tile_rows),
                              static_cast<Moments *>(moments)};
    return with_access(norm.dtype, true, [&](auto access) {
        using Access = decltype(access);
        if (moments)
            TRY(launch_early(launch, measure_tiles<Access>, strips, tiles, TILE_THREADS, job));
        return launch_early(launch, normalise_tiles<Access>, strips, tiles, TILE_THREADS, job);
    });
}
