// Running sums and products in a plan's order and accumulator.
#include "backends/cuda/common/canonical_nan.cuh"
#include "backends/cuda/common/grid.cuh"
#include "ops/scan/formulas.h"
#include "ops/scan/plan.h"
#include "ops/scan/problem.h"

namespace {

struct PlannedScanJob {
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

__device__ Value combine(const PlannedScanJob &job, Value a, Value b) {
    return round_as(job.accumulator, scan_combine(job.scan.multiplies, a, b));
}

__global__ void scan_serially(const __grid_constant__ PlannedScanJob job) {
    const int64_t line = thread_in_grid();
    if (line >= job.scan.outer * job.scan.inner) return;
    Value sum = scan_identity(job.scan.multiplies);
    for (int64_t step = 0; step < job.scan.length; step++) {
        sum = combine(job, sum, read(job.scan, line, step));
        write(job.scan, line, step, sum);
    }
}

// A block for each line, with a thread for each element of a chunk.
__global__ void scan_by_doubling(const __grid_constant__ PlannedScanJob job) {
    __shared__ Value sums[1024];
    const unsigned i = threadIdx.x;
    Value carry = scan_identity(job.scan.multiplies);
    for (int64_t start = 0; start < job.scan.length; start += blockDim.x) {
        const bool present = start + i < job.scan.length;
        const Value x = present ? read(job.scan, blockIdx.x, start + i) : 0;
        sums[i] = i == 0 ? combine(job, x, carry) : x;
        __syncthreads();
        for (unsigned half = 1; half < blockDim.x; half *= 2) {
            if (i & half) sums[i] = combine(job, sums[i], sums[(i & ~(half - 1)) - 1]);
            __syncthreads();
        }
        if (present) write(job.scan, blockIdx.x, start + i, sums[i]);
        carry = sums[blockDim.x - 1];
        __syncthreads();
    }
}

} // namespace

tn_status VARIANT(cuda_replay_scan)(Launch *launch, const void *problem) {
    const PlannedScanJob job = {*static_cast<const Scan *>(problem), launch->accumulator};
    const Order &order = static_cast<const ScanPlan *>(launch->plan)->order;
    const int64_t lines = job.scan.outer * job.scan.inner;
    if (order.kind != ORDER_CHUNKS) return launch_threads(launch, scan_serially, lines, job);
    return launch_kernel(launch, scan_by_doubling, lines, 1, unsigned(order.chunk), job);
}
