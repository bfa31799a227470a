// Running sums in a plan's order and accumulator.
#include "backends/cuda/canonical.cuh"
#include "backends/cuda/grid.cuh"
#include "ops/scan/problem.h"
#include "ops/value.h"

namespace {

struct Job {
    Scan scan;
    tn_dtype accumulator;
};

__device__ int64_t position_of(const Scan &scan, int64_t line, int64_t step) {
    return (line / scan.inner * scan.length + step) * scan.inner + line % scan.inner;
}

__device__ Value read(const Scan &scan, int64_t line, int64_t step) {
    return load_value(scan.input + position_of(scan, line, step) * dtype_size(scan.input_dtype),
                      scan.input_dtype);
}

__device__ void write(const Scan &scan, int64_t line, int64_t step, Value x) {
    store_canonical(scan.output + position_of(scan, line, step) * dtype_size(scan.output_dtype),
                    scan.output_dtype, x);
}

__global__ void scan_serially(const __grid_constant__ Job job) {
    const int64_t line = thread_in_grid();
    if (line >= job.scan.outer * job.scan.inner) return;
    Value sum = 0;
    for (int64_t step = 0; step < job.scan.length; step++) {
        sum = round_as(job.accumulator, sum + read(job.scan, line, step));
        write(job.scan, line, step, sum);
    }
}

// A block for each line, with a thread for each element of a chunk.
__global__ void scan_by_doubling(const __grid_constant__ Job job) {
    __shared__ Value sums[1024];
    const unsigned i = threadIdx.x;
    Value carry = 0;
    for (int64_t start = 0; start < job.scan.length; start += blockDim.x) {
        const bool present = start + i < job.scan.length;
        const Value x = present ? read(job.scan, blockIdx.x, start + i) : 0;
        sums[i] = i == 0 ? round_as(job.accumulator, x + carry) : x;
        __syncthreads();
        for (unsigned half = 1; half < blockDim.x; half *= 2) {
            if (i & half)
                sums[i] = round_as(job.accumulator, sums[i] + sums[(i & ~(half - 1)) - 1]);
            __syncthreads();
        }
        if (present) write(job.scan, blockIdx.x, start + i, sums[i]);
        carry = sums[blockDim.x - 1];
        __syncthreads();
    }
}

// A pairwise running sum is its own element, plus a subtree for each set bit of its position, the
// smallest first. `subtrees` has each level's last whole one.
constexpr int MOST_LEVELS = 48;

__global__ void scan_columns_pairwise(const __grid_constant__ Job job) {
    const int64_t line = thread_in_grid();
    if (line >= job.scan.outer * job.scan.inner) return;
    Value subtrees[MOST_LEVELS];
    for (int64_t step = 0; step < job.scan.length; step++) {
        Value sum = read(job.scan, line, step);
        int level = 0;
        for (; step >> level & 1; level++)
            sum += subtrees[level];
        for (subtrees[level] = sum; step >> level; level++)
            if (step >> level & 1) sum += subtrees[level];
        write(job.scan, line, step, sum + 0);
    }
}

// A warp for each line, with a lane for each element of a chunk.
__global__ void scan_rows_pairwise(const __grid_constant__ Job job) {
    const int64_t line = thread_in_grid() / WARP_THREADS;
    const int lane = threadIdx.x % WARP_THREADS;
    if (line >= job.scan.outer) return;
    Value subtrees[MOST_LEVELS];
    for (int64_t chunk = 0; chunk * WARP_THREADS < job.scan.length; chunk++) {
        const int64_t step = chunk * WARP_THREADS + lane;
        Value sum = step < job.scan.length ? read(job.scan, line, step) : 0;
        for (int half = 1; half < WARP_THREADS; half *= 2) {
            const Value lower = __shfl_sync(~0U, sum, (lane & ~(2 * half - 1)) + half - 1);
            if (lane & half) sum += lower;
        }
        int level = 0;
        for (; chunk >> level & 1; level++)
            sum += subtrees[level];
        for (subtrees[level] = __shfl_sync(~0U, sum, WARP_THREADS - 1); chunk >> level; level++)
            if (chunk >> level & 1) sum += subtrees[level];
        if (step < job.scan.length) write(job.scan, line, step, sum + 0);
    }
}

} // namespace

tn_status VARIANT(cuda_replay_scan)(Launch *launch, const void *problem) {
    const Job job = {*static_cast<const Scan *>(problem), launch->accumulator};
    const Order &order = launch->plan->order;
    const int64_t lines = job.scan.outer * job.scan.inner;
    launch->kernel = "replay_scan";
    if (order.kind == ORDER_PAIRWISE)
        return job.scan.inner == 1
                   ? launch_threads(launch, scan_rows_pairwise, lines * WARP_THREADS, job)
                   : launch_threads(launch, scan_columns_pairwise, lines, job);
    if (order.kind != ORDER_CHUNKS) return launch_threads(launch, scan_serially, lines, job);
    return launch_kernel(launch, scan_by_doubling, lines, 1, unsigned(order.chunk), job);
}
