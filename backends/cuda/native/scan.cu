// Running sums and products, along rows or down columns. Where the lines are too few to keep the
// GPU busy they are cut into segments: a first pass totals those, and the second starts each from
// its forerunners.
#include "backends/cuda/common/scan_layout.cuh"
#include "ops/scan/formulas.h"

namespace {

constexpr int MOST_SEGMENTS = 2048;

struct SegmentedScanJob {
    Scan scan;
    int64_t segment_length;
    unsigned strips; // of columns, in each of the outer slices
    Value *totals;   // [segment][line]
    bool writes;
};

// Addition or multiplication. Below, "sum" stands for either. The choice is made at run time, which
// costs a kernel that waits for memory less than a second build would cost the compiler.
struct Operation {
    bool multiplies;

    __device__ Value operator()(Value a, Value b) const {
        return scan_combine(multiplies, a, b);
    }
    template <int LANES>
    __device__ Values<LANES> operator()(Values<LANES> a, const Values<LANES> &b) const {
        for (int i = 0; i < LANES; i++)
            a.lane[i] = scan_combine(multiplies, a.lane[i], b.lane[i]);
        return a;
    }
    template <int LANES>
    __device__ Values<LANES> identities() const {
        Values<LANES> pack;
        for (Value &lane : pack.lane)
            lane = scan_identity(multiplies);
        return pack;
    }
};

// A segment's packs. Those past its end are zeros, which no result depends on.
template <typename Access>
struct Segment {
    using Pack = Values<Access::LANES>;
    const SegmentedScanJob &job;
    int64_t base, begin, end;

    __device__ Segment(const SegmentedScanJob &job, int64_t base, bool exists)
        : job(job), base(base), begin(blockIdx.y * job.segment_length),
          end(exists ? min_i64(begin + job.segment_length, job.scan.length) : 0) {}

    __device__ int64_t offset(int64_t step, tn_dtype dtype) const {
        return (base + step * job.scan.inner) * dtype_size(Access::dtype(dtype));
    }
    __device__ typename Access::Raw fetch(int64_t step) const {
        if (step >= end) return {};
        const tn_dtype dtype = job.scan.input_dtype;
        return Access::fetch(job.scan.input + offset(step, dtype), dtype);
    }
    __device__ void store(int64_t step, const Pack &sums) const {
        const tn_dtype dtype = job.scan.output_dtype;
        if (job.writes && step < end)
            Access::store(job.scan.output + offset(step, dtype), dtype, sums);
    }
};

__device__ Value scan_lanes(Operation combine, Value x) {
    for (unsigned distance = 1; distance < blockDim.x; distance *= 2) {
        const Value earlier = __shfl_up_sync(WHOLE_WARP, x, distance, blockDim.x);
        if (threadIdx.x >= distance) x = combine(earlier, x);
    }
    return x;
}

__device__ Value of_last_lane(Value x) {
    return __shfl_sync(WHOLE_WARP, x, blockDim.x - 1, blockDim.x);
}

// A row of the block, which is a warp at most, takes a segment of a row.
template <typename Access>
__global__ void __launch_bounds__(BLOCK_THREADS)
    scan_rows(const __grid_constant__ SegmentedScanJob job) {
    constexpr int LANES = Access::LANES;
    const int64_t lines = job.scan.outer, line = int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
    const Segment<Access> segment(job, line * job.scan.length, line < lines);
    const Operation combine = {job.scan.multiplies};
    Value carry = scan_identity(combine.multiplies), sum = carry;
    for (int64_t i = threadIdx.x; job.writes && line < lines && i < blockIdx.y; i += blockDim.x)
        carry = combine(carry, job.totals[i * lines + line]);
    carry = of_last_lane(scan_lanes(combine, carry));

    const int stride = blockDim.x * LANES;
    for (int64_t done = 0; done < job.segment_length; done += ROW_LOADS * stride) {
        const int64_t first = segment.begin + done + threadIdx.x * LANES;
        typename Access::Raw raw[ROW_LOADS];
#pragma unroll
        for (int p = 0; p < ROW_LOADS; p++)
            raw[p] = segment.fetch(first + p * stride);
#pragma unroll
        for (int p = 0; p < ROW_LOADS; p++) {
            Values<LANES> x = Access::unpack(raw[p]);
            for (int i = 1; i < LANES; i++)
                x.lane[i] = combine(x.lane[i - 1], x.lane[i]);
            const Value through = combine(sum, scan_lanes(combine, x.lane[LANES - 1])),
                        below = __shfl_up_sync(WHOLE_WARP, through, 1, blockDim.x);
            for (Value &lane : x.lane)
                lane = combine(carry, combine(threadIdx.x ? below : sum, lane));
            segment.store(first + p * stride, x);
            sum = of_last_lane(through);
        }
    }
    if (!job.writes && line < lines && threadIdx.x == 0)
        job.totals[blockIdx.y * lines + line] = sum;
}

// Replaces `own` by the sum over the threads above this one, and returns that over the whole
// column.
template <int LANES>
__device__ Values<LANES> scan_threads_down(Operation combine, Values<LANES> &own) {
    __shared__ Values<LANES> sums[BLOCK_THREADS];
    const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
    for (unsigned distance = blockDim.x;; distance *= 2) {
        __syncthreads();
        sums[thread] = own;
        __syncthreads();
        if (distance == BLOCK_THREADS) break;
        if (thread >= distance) own = combine(sums[thread - distance], own);
    }
    own = threadIdx.y ? sums[thread - blockDim.x] : combine.identities<LANES>();
    return sums[BLOCK_THREADS - blockDim.x + threadIdx.x];
}

// A block goes down a strip of columns, a tile at a time. A thread has a few rows of a tile.
template <typename Access>
__global__ void __launch_bounds__(BLOCK_THREADS)
    scan_columns(const __grid_constant__ SegmentedScanJob job) {
    using Pack = Values<Access::LANES>;
    const Scan &scan = job.scan;
    const int64_t slice = blockIdx.x / job.strips,
                  column =
                      (int64_t(blockIdx.x % job.strips) * blockDim.x + threadIdx.x) * Access::LANES;
    const bool exists = column < scan.inner;
    const Segment<Access> segment(job, slice * scan.length * scan.inner + column, exists);
    const auto total_of = [&](int64_t index) {
        return reinterpret_cast<Pack *>(job.totals + (index * scan.outer + slice) * scan.inner +
                                        column);
    };
    const Operation combine = {scan.multiplies};
    const Pack nothing = combine.identities<Access::LANES>();
    Pack carry = nothing, sum = nothing;
    if (job.writes && blockIdx.y > 0) {
        for (int64_t i = threadIdx.y; exists && i < blockIdx.y; i += blockDim.y)
            carry = combine(carry, *total_of(i));
        carry = scan_threads_down(combine, carry);
    }

    for (int64_t done = 0; done < job.segment_length; done += COLUMN_LOADS * blockDim.y) {
        const int64_t first = segment.begin + done + threadIdx.y * COLUMN_LOADS;
        typename Access::Raw raw[COLUMN_LOADS];
        Pack running = nothing;
#pragma unroll
        for (int p = 0; p < COLUMN_LOADS; p++)
            raw[p] = segment.fetch(first + p);
#pragma unroll
        for (int p = 0; p < COLUMN_LOADS; p++)
            running = combine(running, Access::unpack(raw[p]));
        const Pack tile = scan_threads_down(combine, running);
#pragma unroll
        for (int p = 0; p < COLUMN_LOADS; p++) {
            running = combine(running, Access::unpack(raw[p]));
            segment.store(first + p, combine(carry, combine(sum, running)));
        }
        sum = combine(sum, tile);
    }
    if (!job.writes && exists && threadIdx.y == 0) *total_of(blockIdx.y) = sum;
}

// `stride` is the steps that a block takes at once.
tn_status launch_segments(Launch *launch, void (*kernel)(SegmentedScanJob), SegmentedScanJob job,
                          int64_t blocks, dim3 block, int64_t stride) {
    constexpr int64_t THREADS_PER_SM = 1024, FEWEST_STRIDES = 4;
    const Scan &scan = job.scan;
    const int64_t processors = launch->hardware->processors;
    // Segments cost a third pass over memory, which is worth it only on a mostly idle GPU.
    const int64_t wanted =
        blocks >= processors ? 1 : THREADS_PER_SM * processors / (blocks * block.x * block.y);
    const int64_t most = clamp_i64(scan.length / (FEWEST_STRIDES * stride), 1, MOST_SEGMENTS);
    job.segment_length = round_up(ceil_div(scan.length, min_i64(wanted, most)), stride);
    const int64_t segments = ceil_div(scan.length, job.segment_length);
    if (segments > 1) {
        void *totals;
        TRY(launch->scratch(launch, &totals, segments * scan.outer * scan.inner * sizeof(Value)));
        job.totals = static_cast<Value *>(totals);
        TRY(launch_kernel(launch, kernel, blocks, segments - 1, block, job));
    }
    job.writes = true;
    return launch_kernel(launch, kernel, blocks, segments, block, job);
}

template <typename Access>
tn_status launch_rows(Launch *launch, const Scan &scan) {
    dim3 block = block_of_width(ceil_div(scan.length, Access::LANES * ROW_LOADS), WARP_THREADS);
    // Warps without a row would take the room of other segments.
    if (block.x == WARP_THREADS) block.y = unsigned(min_i64(block.y, scan.outer));
    launch->kernel = "scan_rows";
    return launch_segments(launch, scan_rows<Access>, {scan, 0, 0, nullptr, false},
                           ceil_div(scan.outer, block.y), block,
                           block.x * Access::LANES * ROW_LOADS);
}

template <typename Access>
tn_status launch_columns(Launch *launch, const Scan &scan) {
    const dim3 block = block_for_columns(launch, scan, Access::LANES);
    const int64_t strips = ceil_div(scan.inner / Access::LANES, block.x);
    launch->kernel = "scan_columns";
    return launch_segments(launch, scan_columns<Access>,
                           {scan, 0, unsigned(strips), nullptr, false}, scan.outer * strips, block,
                           block.y * COLUMN_LOADS);
}

} // namespace

tn_status VARIANT(cuda_scan)(Launch *launch, const void *problem) {
    const Scan &scan = *static_cast<const Scan *>(problem);
    return with_access(scan.input_dtype, packs_fit(scan), [&](auto access) {
        using Access = decltype(access);
        return (scan.inner == 1 ? launch_rows<Access> : launch_columns<Access>)(launch, scan);
    });
}
