// Running sums in ORDER_PAIRWISE: each is its own element, plus a subtree for each set bit of its
// position, the smallest first.
//
// Lines that are too few to keep the GPU busy are cut into segments, whose length is a power of
// two. A first pass totals those, a second kernel joins the totals into larger subtrees, and the
// last pass starts each segment from the subtrees before it.
#include "backends/cuda/common/canonical_nan.cuh"
#include "backends/cuda/common/scan_layout.cuh"

namespace {

constexpr int MOST_SEGMENTS = 4096;

struct PairwiseScanJob {
    Scan scan;
    int64_t lines;
    unsigned segments, strips; // the latter of columns, in each of the outer slices
    int levels;                // a segment has 2^levels chunks or tiles
    // [segment][line]. It holds the segments' totals, and then Fenwick's tree: each entry is the
    // largest subtree that ends with its segment.
    Value *subtrees;
    bool writes;

    // The subtree of 2^level chunks or tiles that a segment's position has a set bit for, or NULL.
    __device__ Value *subtree_before(unsigned segment, int level, int64_t line) const {
        const int bit = level - levels;
        if (!writes || bit < 0 || !(segment >> bit & 1)) return nullptr;
        return subtrees + ((segment >> bit << bit) - 1) * lines + line;
    }
};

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

// A row of the block, which is a warp at most, takes a segment in chunks of a pack for each lane.
// Lane n keeps the last whole subtree of 2^n chunks.
template <typename Access>
__global__ void __launch_bounds__(BLOCK_THREADS)
    scan_rows(const __grid_constant__ PairwiseScanJob job) {
    constexpr int LANES = Access::LANES;
    const Scan &scan = job.scan;
    const int64_t group = int64_t(blockIdx.x) * blockDim.y + threadIdx.y,
                  line = job.segments > 1 ? unsigned(group) / job.segments : group,
                  length = line < scan.outer ? scan.length : 0;
    const int lanes = blockDim.x, lane = threadIdx.x, stride = lanes * LANES;
    const unsigned segment = unsigned(group - line * job.segments);
    const int64_t span = int64_t(stride) << job.levels, begin = segment * span,
                  end = min_i64(begin + span, scan.length);
    wait_for_turn();
    const Value *before = length > 0 ? job.subtree_before(segment, lane, line) : nullptr;
    Value kept = before ? *before : 0;
    unsigned chunk = job.writes ? segment << job.levels : 0;
    for (int64_t done = begin; done < end; done += ROW_LOADS * stride) {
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
            if (job.writes && first + p * stride < length)
                store_canonical_sums<Access>(scan, line * length + first + p * stride, sums);
        }
    }
    if (!job.writes && length > 0 && lane == job.levels)
        job.subtrees[segment * job.lines + line] = kept;
}

// A block goes down a segment of a strip of columns, a tile at a time. A thread has a few rows of a
// tile.
template <typename Access>
__global__ void __launch_bounds__(BLOCK_THREADS)
    scan_columns(const __grid_constant__ PairwiseScanJob job) {
    using Pack = Values<Access::LANES>;
    const Scan &scan = job.scan;
    // Fenwick's tree: each thread's entry is the largest subtree that ends with its rows.
    __shared__ Pack of_threads[BLOCK_THREADS];
    extern __shared__ __align__(PACK_BYTES) char levels[];
    Pack *of_tiles = reinterpret_cast<Pack *>(levels) + threadIdx.x; // [level][column]

    const unsigned strips = job.strips, segment = blockIdx.y, width = blockDim.x,
                   thread = threadIdx.y * width + threadIdx.x;
    const int64_t column = (int64_t(blockIdx.x % strips) * width + threadIdx.x) * Access::LANES,
                  base = blockIdx.x / strips * scan.length * scan.inner + column,
                  line = blockIdx.x / strips * scan.inner + column;
    const int height = blockDim.y * COLUMN_LOADS;
    const int64_t span = int64_t(height) << job.levels, begin = segment * span,
                  end = min_i64(begin + span, scan.length), length = column < scan.inner ? end : 0;
    typename Access::Raw raw[COLUMN_LOADS];
    const auto request = [&](int64_t first) {
#pragma unroll
        for (int p = 0; p < COLUMN_LOADS; p++)
            raw[p] = fetch<Access>(scan, base + (first + p) * scan.inner, first + p < length);
    };
    const bool keeps_tiles = threadIdx.y + 1 == blockDim.y;
    int64_t first = begin + threadIdx.y * COLUMN_LOADS;
    wait_for_turn();
    request(first);
    for (int bit = 0; keeps_tiles && length > 0 && segment >> bit; bit++)
        if (const Value *before = job.subtree_before(segment, job.levels + bit, line))
            of_tiles[(job.levels + bit) * width] = *reinterpret_cast<const Pack *>(before);
    unsigned tile = job.writes ? segment << job.levels : 0;
    for (int64_t done = begin; done < end; done += height, tile++, first += height) {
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
        if (keeps_tiles) of_tiles[(__ffs(~tile) - 1) * width] = sums[COLUMN_LOADS - 1];
        add_levels(tile & (tile + 1));
#pragma unroll
        for (int p = 0; p < COLUMN_LOADS; p++)
            if (job.writes && first + p < length)
                store_canonical_sums<Access>(scan, base + (first + p) * scan.inner, sums[p]);
    }
    if (!job.writes && keeps_tiles && length > 0)
        *reinterpret_cast<Pack *>(job.subtrees + segment * job.lines + line) =
            of_tiles[job.levels * width];
}

// A block takes a line. The last segment may be short, and then has no total, but none follows it.
__global__ void join_totals(const __grid_constant__ PairwiseScanJob job) {
    __shared__ Value tree[MOST_SEGMENTS];
    Value *const subtrees = job.subtrees + blockIdx.x;
    const unsigned count = job.segments - 1;
    wait_for_turn();
    for (unsigned i = threadIdx.x; i < count; i += BLOCK_THREADS)
        tree[i] = subtrees[i * job.lines];
    for (unsigned half = 1; half < count; half *= 2) {
        __syncthreads();
        for (unsigned i = 2 * half * (threadIdx.x + 1) - 1; i < count;
             i += 2 * half * BLOCK_THREADS)
            tree[i] += tree[i - half];
    }
    __syncthreads();
    for (unsigned i = threadIdx.x; i < count; i += BLOCK_THREADS)
        subtrees[i * job.lines] = tree[i];
}

// Cuts lines of `steps` chunks or tiles into at most `wanted` segments, of 2^fewest_levels or more.
PairwiseScanJob job_for(const Scan &scan, int64_t steps, int64_t wanted, int fewest_levels) {
    const int levels = int(
        max_i64(ceil_log2(ceil_div(steps, clamp_i64(wanted, 1, MOST_SEGMENTS))), fewest_levels));
    const int64_t segments = ceil_div(steps, int64_t(1) << levels);
    return {scan, scan.outer * scan.inner, unsigned(segments), 0, levels, nullptr, false};
}

template <typename Pass>
tn_status launch_passes(Launch *launch, PairwiseScanJob job, Pass launch_pass) {
    if (job.segments > 1) {
        void *subtrees;
        TRY(launch->scratch(launch, &subtrees, job.segments * job.lines * sizeof(Value)));
        job.subtrees = static_cast<Value *>(subtrees);
        TRY(launch_pass(job));
        TRY(launch_early(launch, join_totals, job.lines, 1, BLOCK_THREADS, job));
    }
    job.writes = true;
    return launch_pass(job);
}

template <typename Access>
tn_status launch_rows(Launch *launch, const Scan &scan) {
    constexpr int64_t FEWEST_WARPS_PER_SM = 8, WARPS_PER_SM = 32, FEWEST_CHUNKS = 8 * ROW_LOADS;
    // Four lanes keep the subtrees of a round's four chunks.
    const int64_t lanes = max_i64(ceil_div(scan.length, Access::LANES * ROW_LOADS), 4);
    const dim3 block = block_of_width(lanes, WARP_THREADS);
    const int64_t chunks = ceil_div(scan.length, block.x * Access::LANES),
                  processors = launch->hardware->processors;
    const bool is_cut = scan.outer < FEWEST_WARPS_PER_SM * processors && chunks > FEWEST_CHUNKS;
    const int64_t wanted = is_cut ? WARPS_PER_SM * processors / scan.outer : 1;
    return launch_passes(launch, job_for(scan, chunks, wanted, ceil_log2(ROW_LOADS)),
                         [&](const PairwiseScanJob &job) {
                             return launch_early(launch, scan_rows<Access>,
                                                 ceil_div(scan.outer * job.segments, block.y), 1,
                                                 block, job);
                         });
}

template <typename Access>
tn_status launch_columns(Launch *launch, const Scan &scan) {
    constexpr int64_t BLOCKS_PER_SM = 4, FEWEST_TILES = 4;
    const dim3 block = block_for_columns(launch, scan, Access::LANES);
    const int64_t strips = ceil_div(scan.inner / Access::LANES, block.x),
                  blocks = scan.outer * strips, processors = launch->hardware->processors,
                  tiles = ceil_div(scan.length, block.y * COLUMN_LOADS);
    const bool is_cut = 2 * blocks < processors && tiles > FEWEST_TILES;
    PairwiseScanJob whole =
        job_for(scan, tiles, is_cut ? BLOCKS_PER_SM * processors / blocks : 1, 0);
    whole.strips = unsigned(strips);
    const size_t shared_bytes = (ceil_log2(tiles) + 1) * block.x * sizeof(Values<Access::LANES>);
    return launch_passes(launch, whole, [&](const PairwiseScanJob &job) {
        return launch_kernel(launch, scan_columns<Access>, blocks, job.segments, block, job,
                             shared_bytes);
    });
}

} // namespace

tn_status VARIANT(cuda_scan_pairwise)(Launch *launch, const void *problem) {
    const Scan &scan = *static_cast<const Scan *>(problem);
    return with_access(scan.input_dtype, packs_fit(scan), [&](auto access) {
        using Access = decltype(access);
        return (scan.inner == 1 ? launch_rows<Access> : launch_columns<Access>)(launch, scan);
    });
}
