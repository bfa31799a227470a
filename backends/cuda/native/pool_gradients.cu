// The native gradients of 1-D and 2-D pooling, indexed in 32 bits. A thread gathers one input pixel
// of several channels, which share the work of finding its windows.
#include "backends/cuda/common/grid.cuh"
#include "ops/pool/problem.h"
#include "ops/value.h"

namespace {

constexpr int LANES = 8;

struct Axis {
    int inputs, outputs, padding, reach;
    NarrowDivider stride;

    static Axis of(const Pool &pool, int axis) {
        const Window &window = pool.windows[axis];
        return {int(axis_size(&pool.input, axis)), int(axis_size(&pool.output, axis)),
                int(window.padding), int(window_reach(&window)), NarrowDivider::by(window.stride)};
    }

    // As outputs_along and inputs_along have them, in spans.h.
    __device__ int first_window(int input) const {
        const int beyond = input + padding - reach;
        return beyond < 0 ? 0 : stride.quotient(beyond) + 1;
    }
    __device__ int last_window(int input) const {
        return min(int(stride.quotient(input + padding)), outputs - 1);
    }
    __device__ int counted(int output, bool with_padding) const {
        const int begin = output * int(stride.divisor) - padding,
                  margin = with_padding ? padding : 0;
        return min(begin + reach, inputs + margin) - max(begin, -margin);
    }
};

struct Strides {
    int sample, channel, row, column;

    static Strides of(const FeatureMap &map) {
        return {int(map.batch_stride), int(map.channel_stride), int(map.row_stride),
                int(map.column_stride)};
    }
    __device__ int at(int n, int c, int y, int x) const {
        return n * sample + c * channel + y * row + x * column;
    }
};

struct GradientJob {
    char *gradients;
    const char *terms;
    const int64_t *indices;
    Strides of_gradients, of_terms, of_indices;
    Axis down, across;
    NarrowDivider width, height, lane_step; // a thread's channels lie lane_step apart
    unsigned threads;
    int channels;
    Value divisor_override;
    bool channels_last, count_include_pad;
};

template <PoolFunction FUNCTION, tn_dtype DTYPE>
__global__ void gather_gradients(const __grid_constant__ GradientJob job) {
    unsigned position = blockIdx.x * BLOCK_THREADS + threadIdx.x;
    if (position >= job.threads) return;
    int c = job.channels_last ? job.lane_step.take(position) : 0;
    const int x = job.width.take(position), y = job.height.take(position);
    if (!job.channels_last) c = job.lane_step.take(position);
    const int n = position, step = job.lane_step.divisor, size = dtype_size(DTYPE);
    int lanes[LANES]; // from channel c; a spare lane repeats the first
    for (int i = 0; i < LANES; i++)
        lanes[i] = c + i * step < job.channels ? i * step : 0;

    Value totals[LANES] = {};
    for (int row = job.down.first_window(y); row <= job.down.last_window(y); row++) {
        for (int column = job.across.first_window(x); column <= job.across.last_window(x);
             column++) {
            const int term = job.of_terms.at(n, c, row, column),
                      index = job.of_indices.at(n, c, row, column);
            const Value count = Value(job.down.counted(row, job.count_include_pad) *
                                      job.across.counted(column, job.count_include_pad));
            const Value share = 1 / (job.divisor_override ? job.divisor_override : count);
#pragma unroll
            for (int i = 0; i < LANES; i++) {
                const Value gradient = load_value(
                    job.terms + int64_t(term + lanes[i] * job.of_terms.channel) * size, DTYPE);
                if (FUNCTION == POOL_AVERAGE)
                    totals[i] = fma(gradient, share, totals[i]);
                else if (job.indices[index + lanes[i] * job.of_indices.channel] ==
                         y * job.across.inputs + x)
                    totals[i] += gradient;
            }
        }
    }
    const int first = job.of_gradients.at(n, c, y, x);
#pragma unroll
    for (int i = 0; i < LANES; i++)
        store_value(job.gradients + int64_t(first + lanes[i] * job.of_gradients.channel) * size,
                    DTYPE, totals[i]);
}

bool is_narrow(const FeatureMap &map) {
    return (map.batch - 1) * map.batch_stride + (map.channels - 1) * map.channel_stride +
               (map.height - 1) * map.row_stride + (map.width - 1) * map.column_stride <
           INT32_MAX / 2;
}

bool is_narrow(const Window &window) {
    return (window.size | window.stride | window.padding | window.dilation) < 1 << 14;
}

template <tn_dtype DTYPE>
auto kernel_in(PoolFunction function) {
    return function == POOL_MAX ? gather_gradients<POOL_MAX, DTYPE>
                                : gather_gradients<POOL_AVERAGE, DTYPE>;
}

} // namespace

bool suits_pool_gradients(const Launch *launch, const void *problem) {
    const Pool &pool = *static_cast<const Pool *>(problem);
    // Where a window is much larger than this, visiting only the maxima is quicker.
    constexpr int64_t MOST_INPUTS_PER_MAXIMUM = 64;
    const bool has_many_terms =
        pool.function == POOL_AVERAGE ||
        (pool.function == POOL_MAX &&
         spatial_size(&pool.input) <= MOST_INPUTS_PER_MAXIMUM * spatial_size(&pool.output));
    return !launch->plan && pool.is_backward && has_many_terms && !pool.is_adaptive &&
           pool.spatial_rank <= 2 && pool.dtype != TN_FLOAT64 && is_narrow(pool.input) &&
           is_narrow(pool.output) && is_narrow(pool.indices) && is_narrow(pool.windows[AXIS_Y]) &&
           is_narrow(pool.windows[AXIS_X]);
}

tn_status cuda_pool_gradients(Launch *launch, const void *problem) {
    const Pool &pool = *static_cast<const Pool *>(problem);
    const FeatureMap &input = pool.input;
    const int64_t lane_step = ceil_div(input.channels, LANES);
    const GradientJob job = {input.data,
                             pool.output.data,
                             reinterpret_cast<const int64_t *>(pool.indices.data),
                             Strides::of(input),
                             Strides::of(pool.output),
                             Strides::of(pool.indices),
                             Axis::of(pool, AXIS_Y),
                             Axis::of(pool, AXIS_X),
                             NarrowDivider::by(input.width),
                             NarrowDivider::by(input.height),
                             NarrowDivider::by(lane_step),
                             unsigned(input.batch * lane_step * spatial_size(&input)),
                             int(input.channels),
                             Value(pool.divisor_override),
                             pool.channels_last,
                             pool.count_include_pad};
    const auto kernel = pool.dtype == TN_FLOAT32   ? kernel_in<TN_FLOAT32>(pool.function)
                        : pool.dtype == TN_FLOAT16 ? kernel_in<TN_FLOAT16>(pool.function)
                                                   : kernel_in<TN_BFLOAT16>(pool.function);
    return launch_threads(launch, kernel, job.threads, job);
}
