// Running sums. A warp scans a row, and a thread a column. Where that would leave the GPU idle,
// lines are cut into segments: a first pass totals those, and the second starts each from its
// forerunners.
#include "backends/cuda/grid.cuh"
#include "ops/scan/problem.h"
#include "ops/value.h"

namespace {

constexpr unsigned WHOLE_WARP = ~0U;
constexpr int LOADS_IN_FLIGHT = 4;
constexpr int THREADS_PER_SM = 2048, SHORTEST_SEGMENT = 64, MOST_SEGMENTS = 256; // per thread

struct Job {
    Scan scan;
    int64_t lines, segment_length;
    Value *totals; // [segment][line]
};

template <int TEAM>
__device__ Value scan_within_team(Value x, int member) {
    for (int distance = 1; distance < TEAM; distance *= 2) {
        const Value earlier = __shfl_up_sync(WHOLE_WARP, x, distance);
        if (member >= distance) x = plus(earlier, x);
    }
    return x;
}

template <int TEAM>
__device__ Value of_last_member(Value x) {
    return TEAM == 1 ? x : __shfl_sync(WHOLE_WARP, x, TEAM - 1);
}

// A team of threads takes one segment of one line.
template <int TEAM, bool WRITES>
__global__ void scan_segments(const __grid_constant__ Job job) {
    const Scan &scan = job.scan;
    const int member = threadIdx.x % TEAM;
    const int64_t line = thread_in_grid() / TEAM, segment = blockIdx.y;
    if (line >= job.lines) return;
    const int64_t base = line / scan.inner * scan.length * scan.inner + line % scan.inner;
    const int64_t end = min_i64((segment + 1) * job.segment_length, scan.length);

    Value carry = 0, sum = 0;
    for (int64_t earlier = member; WRITES && earlier < segment; earlier += TEAM)
        carry = plus(carry, job.totals[earlier * job.lines + line]);
    carry = of_last_member<TEAM>(scan_within_team<TEAM>(carry, member));
    for (int64_t start = segment * job.segment_length; start < end;
         start += TEAM * LOADS_IN_FLIGHT) {
        Value x[LOADS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
            const int64_t step = start + i * TEAM + member;
            x[i] = step < end ? load_value(scan.input + (base + step * scan.inner) *
                                                            dtype_size(scan.input_dtype),
                                           scan.input_dtype)
                              : 0;
        }
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
            const int64_t step = start + i * TEAM + member;
            const Value running = plus(sum, scan_within_team<TEAM>(x[i], member));
            if (WRITES && step < end)
                store_value(scan.output +
                                (base + step * scan.inner) * dtype_size(scan.output_dtype),
                            scan.output_dtype, plus(carry, running));
            sum = of_last_member<TEAM>(running);
        }
    }
    if (!WRITES && member == 0) job.totals[segment * job.lines + line] = sum;
}

template <int TEAM>
tn_status launch_scan(Launch *launch, const Scan &scan) {
    Job job = {scan, scan.outer * scan.inner, 0, nullptr};
    const int64_t to_fill_gpu = launch->hardware->processors * THREADS_PER_SM / (job.lines * TEAM);
    const int64_t wanted = clamp_i64(min_i64(to_fill_gpu, scan.length / (TEAM * SHORTEST_SEGMENT)),
                                     1, TEAM * MOST_SEGMENTS);
    job.segment_length = round_up(ceil_div(scan.length, wanted), TEAM);
    const int64_t segments = ceil_div(scan.length, job.segment_length),
                  blocks = ceil_div(job.lines * TEAM, BLOCK_THREADS);
    if (segments > 1) {
        void *totals;
        TRY(launch->scratch(launch, &totals, segments * job.lines * sizeof(Value)));
        job.totals = static_cast<Value *>(totals);
        TRY(launch_kernel(launch, scan_segments<TEAM, false>, blocks, segments - 1, BLOCK_THREADS,
                          job));
    }
    return launch_kernel(launch, scan_segments<TEAM, true>, blocks, segments, BLOCK_THREADS, job);
}

} // namespace

tn_status VARIANT(cuda_scan)(Launch *launch, const void *problem) {
    const Scan &scan = *static_cast<const Scan *>(problem);
    launch->kernel = scan.inner == 1 ? "scan_rows" : "scan_columns";
    return scan.inner == 1 ? launch_scan<WARP_THREADS>(launch, scan) : launch_scan<1>(launch, scan);
}
