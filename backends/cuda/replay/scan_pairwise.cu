// Running sums in ORDER_PAIRWISE: each is its own element, plus a subtree for each set bit of its
// position, the smallest first.
#include "backends/cuda/common/canonical_nan.cuh"
#include "backends/cuda/common/scan_layout.cuh"

namespace {

template <typename Access>
__device__ typename Access::Raw fetch(const Scan &scan, int64_t position, bool exists) {
    if (!exists) return {};
    const tn_dtype dtype = Access::dtype(scan.input_dtype);
    return Access::fetch(scan.input + position * dtype_size(dtype), dtype);
}

template <typename Access>
__device__ void store_canonical_sums(const Scan &scan, int64_t position,
                                     Values<Access::LANES> sums) {
    const tn_dtype dtype = Access::dtype(scan.output_dtype);
    char *at = scan.output + position * dtype_size(dtype);
    for (Value &sum : sums.lane)
        sum += 0;
    Access::store(at, dtype, sums);
    canonicalise_nans(at, dtype, sums.lane);
}

template <int LANES>
__device__ void operator+=(Values<LANES> &sums, Value subtree) {
    for (Value &sum : sums.lane)
        sum += subtree;
}

template <int LANES>
__device__ void operator+=(Values<LANES> &sums, const Values<LANES> &subtrees) {
    for (int i = 0; i < LANES; i++)
        sums.lane[i] += subtrees.lane[i];
}

// Sklansky's network, over a thread's own neighbours.
template <typename Sum, int COUNT>
__device__ void double_groups(Sum (&sums)[COUNT]) {
#pragma unroll
    for (int half = 1; half < COUNT; half *= 2)
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            if (i & half) sums[i] += sums[(i & -half) - 1];
}

// A row of the block, which is a warp at most, takes a line in chunks of a pack for each lane. Lane
// n keeps the last whole subtree of 2^n chunks.
template <typename Access>
__global__ void __launch_bounds__(BLOCK_THREADS) scan_rows(const __grid_constant__ Scan scan) {
    constexpr int LANES = Access::LANES;
    const int64_t line = int64_t(blockIdx.x) * blockDim.y + threadIdx.y,
                  length = line < scan.outer ? scan.length : 0;
    const int lanes = blockDim.x, lane = threadIdx.x, stride = lanes * LANES;
    Value kept = 0;
    unsigned chunk = 0;
    for (int64_t done = 0; done < scan.length; done += ROW_LOADS * stride) {
        const int64_t first = done + lane * LANES;
        typename Access::Raw raw[ROW_LOADS];
#pragma unroll
        for (int p = 0; p < ROW_LOADS; p++)
            raw[p] = fetch<Access>(scan, line * length + first + p * stride,
                                   first + p * stride < length);
#pragma unroll
        for (int p = 0; p < ROW_LOADS; p++, chunk++) {
            Values<LANES> sums = Access::unpack(raw[p]);
            const Value &last = sums.lane[LANES - 1];
            double_groups(sums.lane);
#pragma unroll
            for (int half = 1; half < WARP_THREADS; half *= 2) {
                const Value lower = __shfl_sync(WHOLE_WARP, last, (lane & -half) - 1, lanes);
                if (lane & half) sums += lower;
            }
            const auto add_levels = [&](unsigned levels) {
                for (; levels; levels &= levels - 1)
                    sums += __shfl_sync(WHOLE_WARP, kept, __ffs(levels) - 1, lanes);
            };
            add_levels(chunk & ~(chunk + 1));
            const Value whole = __shfl_sync(WHOLE_WARP, last, lanes - 1, lanes);
            if (lane == __ffs(~chunk) - 1) kept = whole;
            add_levels(chunk & (chunk + 1));
            if (first + p * stride < length)
                store_canonical_sums<Access>(scan, line * length + first + p * stride, sums);
        }
    }
}

// A block goes down a strip of columns, a tile at a time. A thread has a few rows of a tile.
template <typename Access>
__global__ void __launch_bounds__(BLOCK_THREADS) scan_columns(const __grid_constant__ Scan scan) {
    using Pack = Values<Access::LANES>;
    // Fenwick's tree: each thread's entry is the largest subtree that ends with its rows.
    __shared__ Pack of_threads[BLOCK_THREADS];
    extern __shared__ __align__(PACK_BYTES) char levels[];
    Pack *of_tiles = reinterpret_cast<Pack *>(levels) + threadIdx.x; // [level][column]

    const unsigned strips = gridDim.x / unsigned(scan.outer), width = blockDim.x,
                   thread = threadIdx.y * width + threadIdx.x;
    const int64_t column = (int64_t(blockIdx.x % strips) * width + threadIdx.x) * Access::LANES,
                  base = blockIdx.x / strips * scan.length * scan.inner + column,
                  length = column < scan.inner ? scan.length : 0;
    const int height = blockDim.y * COLUMN_LOADS;
    typename Access::Raw raw[COLUMN_LOADS];
    const auto request = [&](int64_t first) {
#pragma unroll
        for (int p = 0; p < COLUMN_LOADS; p++)
            raw[p] = fetch<Access>(scan, base + (first + p) * scan.inner, first + p < length);
    };
    int64_t first = threadIdx.y * COLUMN_LOADS;
    request(first);
    for (unsigned tile = 0; tile * int64_t(height) < scan.length; tile++, first += height) {
        Pack sums[COLUMN_LOADS];
#pragma unroll
        for (int p = 0; p < COLUMN_LOADS; p++)
            sums[p] = Access::unpack(raw[p]);
        request(first + height);
        const auto add = [&](const Pack subtree) {
            for (Pack &sum : sums)
                sum += subtree;
        };
        double_groups(sums);
        __syncthreads();
        of_threads[thread] = sums[COLUMN_LOADS - 1];
        for (unsigned half = 1; half < blockDim.y; half *= 2) {
            __syncthreads();
            if ((~threadIdx.y & (2 * half - 1)) == 0)
                of_threads[thread] += of_threads[thread - half * width];
        }
        __syncthreads();
        for (unsigned above = threadIdx.y; above; above &= above - 1)
            add(of_threads[(above - 1) * width + threadIdx.x]);
        const auto add_levels = [&](unsigned set) {
            for (; set; set &= set - 1)
                add(of_tiles[(__ffs(set) - 1) * width]);
        };
        add_levels(tile & ~(tile + 1));
        if (threadIdx.y + 1 == blockDim.y)
            of_tiles[(__ffs(~tile) - 1) * width] = sums[COLUMN_LOADS - 1];
        add_levels(tile & (tile + 1));
#pragma unroll
        for (int p = 0; p < COLUMN_LOADS; p++)
            if (first + p < length)
                store_canonical_sums<Access>(scan, base + (first + p) * scan.inner, sums[p]);
    }
}

template <typename Access>
tn_status launch_rows(const Launch *launch, const Scan &scan) {
    // Four lanes keep the subtrees of a round's four chunks.
    const int64_t lanes = max_i64(ceil_div(scan.length, Access::LANES * ROW_LOADS), 4);
    const dim3 block = block_of_width(lanes, WARP_THREADS);
    return launch_kernel(launch, scan_rows<Access>, ceil_div(scan.outer, block.y), 1, block, scan);
}

template <typename Access>
tn_status launch_columns(const Launch *launch, const Scan &scan) {
    const dim3 block = block_for_columns(launch, scan, Access::LANES);
    const int64_t strips = ceil_div(scan.inner / Access::LANES, block.x);
    const int levels = ceil_log2(ceil_div(scan.length, block.y * COLUMN_LOADS)) + 1;
    return launch_kernel(launch, scan_columns<Access>, scan.outer * strips, 1, block, scan,
                         levels * block.x * sizeof(Values<Access::LANES>));
}

} // namespace

tn_status VARIANT(cuda_scan_pairwise)(Launch *launch, const void *problem) {
    const Scan &scan = *static_cast<const Scan *>(problem);
    return with_access(scan.input_dtype, packs_fit(scan), [&](auto access) {
        using Access = decltype(access);
        return (scan.inner == 1 ? launch_rows<Access> : launch_columns<Access>)(launch, scan);
    });
}
