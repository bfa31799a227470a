#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "backends/exact/sum.h"
#include "backends/exact/work.h"
#include "ops/pool/problem.h"

/* The inputs that an output averages along one axis, and how many they count as. */
typedef struct PoolExtent {
    int64_t begin, end, counted;
} PoolExtent;

static PoolExtent extent_of(const Pool *pool, const Window *window, int64_t output, int64_t inputs,
                            int64_t outputs) {
    if (pool->function == POOL_ADAPTIVE_AVERAGE) {
        const int64_t begin = output * inputs / outputs,
                      end = ceil_div((output + 1) * inputs, outputs);
        return (PoolExtent){begin, end, end - begin};
    }
    const int64_t padded_begin = window_input(window, output, 0),
                  padded_end = min_i64(padded_begin + window->size, inputs + window->padding);
    const int64_t begin = max_i64(padded_begin, 0), end = min_i64(padded_end, inputs);
    return (PoolExtent){begin, end,
                        pool->count_include_pad ? padded_end - padded_begin : end - begin};
}

static void average_window(const void *problem, int64_t position, int worker) {
    (void)worker;
    const Pool *pool = problem;
    const FeatureMap *input = &pool->input, *output = &pool->output;
    const Voxel at = voxel_at(output, pool->channels_last, position);
    const PoolExtent planes =
                         extent_of(pool, &pool->windows[AXIS_Z], at.z, input->depth, output->depth),
                     rows = extent_of(pool, &pool->windows[AXIS_Y], at.y, input->height,
                                      output->height),
                     columns =
                         extent_of(pool, &pool->windows[AXIS_X], at.x, input->width, output->width);
    Sum sum;
    sum_start(&sum);
    for (int64_t z = planes.begin; z < planes.end; z++)
        for (int64_t y = rows.begin; y < rows.end; y++)
            for (int64_t x = columns.begin; x < columns.end; x++)
                sum_add(&sum,
                        load(voxel_address(input, pool->dtype, at.sample, at.channel, z, y, x),
                             pool->dtype, 0));
    const int64_t divisor = pool->divisor_override
                                ? pool->divisor_override
                                : planes.counted * rows.counted * columns.counted;
    store(output->data, pool->dtype, position, quotient(sum_total(&sum), whole(divisor)));
}

tn_status exact_pool(Launch *launch, const void *problem) {
    const Pool *pool = problem;
    if (pool->function == POOL_MAX) return borrow_cpu_kernel(launch, FAMILY_POOL, TN_FLOAT64, pool);
    const int64_t outputs = feature_count(&pool->output);
    return run_work(launch, (Work){"pool", outputs, feature_count(&pool->input) / outputs,
                                   average_window, pool});
}
