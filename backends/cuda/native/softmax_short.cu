// A native softmax of short rows that fill no packs. A warp takes a row, with no barrier.
// Such calls last microseconds, so the job and the code are kept small.
#include "backends/cuda/common/thread_group.cuh"
#include "backends/cuda/native/rowwise.cuh"

namespace {

// Shorter rows are quicker in resident_rows, which gives each fewer threads.
constexpr int SHORTEST_ROW = WARP_THREADS + 1, LONGEST_ROW = 1024;

struct ShortRowsJob {
    const char *input;
    char *output;
    int64_t rows;
    int length;
};

// The shortest rows are taken in pairs, so that a thread has several loads in flight.
template <int VALUES>
constexpr int ROWS_PER_WARP = VALUES <= 2 ? 2 : 1;

template <typename Element, int VALUES>
__global__ void softmax_in_warp(const __grid_constant__ ShortRowsJob job) {
    constexpr int ROWS = ROWS_PER_WARP<VALUES>;
    const int64_t first_row = (int64_t(blockIdx.x) * blockDim.y + threadIdx.y) * ROWS,
                  first = first_row * job.length + threadIdx.x;
    const Element *input = reinterpret_cast<const Element *>(job.input) + first;
    Element *output = reinterpret_cast<Element *>(job.output) + first;
    const auto has = [&](int row, int i) {
        return first_row + row < job.rows && int(threadIdx.x) + i * WARP_THREADS < job.length;
    };
    wait_for_turn();
    Element raw[ROWS][VALUES];
#pragma unroll
    for (int row = 0; row < ROWS; row++)
#pragma unroll
        for (int i = 0; i < VALUES; i++)
            raw[row][i] =
                has(row, i) ? input[row * job.length + i * WARP_THREADS] : Element(VALUE_LOWEST);
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
        // The maximum may overlook a NaN, which the sum of the exponentials will not.
        Value x[VALUES], largest = VALUE_LOWEST;
#pragma unroll
        for (int i = 0; i < VALUES; i++) {
            x[i] = Value(raw[row][i]);
            largest = fmax(largest, x[i]);
        }
        largest = reduce_lanes<REDUCE_MAX>(largest, WARP_THREADS);
#pragma unroll
        for (Value &element : x)
            element = exp(element - largest);
        const Value scale =
            softmax_scale(reduce_lanes<REDUCE_SUM>(tree_of<REDUCE_SUM, VALUES>(x), WARP_THREADS));
#pragma unroll
        for (int i = 0; i < VALUES; i++)
            if (has(row, i)) output[row * job.length + i * WARP_THREADS] = Element(x[i] * scale);
    }
}

template <typename Element, int VALUES = 2>
tn_status launch_rows(const Launch *launch, const ShortRowsJob &job) {
    if constexpr (VALUES * WARP_THREADS < LONGEST_ROW)
        if (job.length > VALUES * WARP_THREADS)
            return launch_rows<Element, 2 * VALUES>(launch, job);
    const dim3 block = block_for_group(WARP_THREADS);
    return launch_early(launch, softmax_in_warp<Element, VALUES>,
                        ceil_div(job.rows, block.y * ROWS_PER_WARP<VALUES>), 1, block, job);
}

} // namespace

bool is_short_softmax(const Launch *, const void *problem) {
    const Rowwise &rows = *static_cast<const Rowwise *>(problem);
    return rows.function == ROW_SOFTMAX && !rows.masked_rows_are_zero && rows.dtype != TN_FLOAT64 &&
           rows.length >= SHORTEST_ROW && rows.length <= LONGEST_ROW && !packs_fit(rows);
}

tn_status cuda_short_softmax(Launch *launch, const void *problem) {
    const Rowwise &rows = *static_cast<const Rowwise *>(problem);
    const ShortRowsJob job = {rows.input, rows.output, rows.rows, int(rows.length)};
    if (rows.dtype == TN_FLOAT32) return launch_rows<float>(launch, job);
    return rows.dtype == TN_FLOAT16 ? launch_rows<half>(launch, job)
                                    : launch_rows<nv_bfloat16>(launch, job);
}
