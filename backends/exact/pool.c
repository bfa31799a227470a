#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "backends/exact/sum.h"
#include "backends/exact/work.h"
#include "ops/pool/problem.h"

/* The inputs that an output averages along one axis, and how many they count as. */
typedef struct Extent {
    int64_t begin, end, counted;
} Extent;

static Extent extent_of(const Pool *pool, const Window *window, int64_t output, int64_t inputs,
                        int64_t outputs) {
    if (pool->function == POOL_ADAPTIVE_AVERAGE) {
        const int64_t begin = output * inputs / outputs,
                      end = ceil_div((output + 1) * inputs, outputs);
        return (Extent){begin, end, end - begin};
    }
    const int64_t padded_begin = window_input(window, output, 0),
                  padded_end = min_i64(padded_begin + window->size, inputs + window->padding);
    const int64_t begin = max_i64(padded_begin, 0), end = min_i64(padded_end, inputs);
    return (Extent){begin, end, pool->count_include_pad ? padded_end - padded_begin : end - begin};
}

static void average_window(const void *problem, int64_t position, int worker) {
    (void)worker;
    const Pool *pool = problem;
    const Image *input = &pool->input, *output = &pool->output;
    const Pixel at = pixel_at(output, pool->channels_last, position);
    const Extent rows = extent_of(pool, &pool->vertical, at.y, input->height, output->height),
                 columns = extent_of(pool, &pool->horizontal, at.x, input->width, output->width);
    Sum sum;
    sum_start(&sum);
    for (int64_t y = rows.begin; y < rows.end; y++)
        for (int64_t x = columns.begin; x < columns.end; x++)
            sum_add(&sum, load(pixel_address(input, pool->dtype, at.image, at.channel, y, x),
                               pool->dtype, 0));
    const int64_t divisor =
        pool->divisor_override ? pool->divisor_override : rows.counted * columns.counted;
    store(output->data, pool->dtype, position, quotient(sum_total(&sum), whole(divisor)));
}

tn_status exact_pool(Launch *launch, const void *problem) {
    const Pool *pool = problem;
    if (pool->function == POOL_MAX) return borrow_cpu_kernel(launch, FAMILY_POOL, TN_FLOAT64, pool);
    const int64_t outputs = image_numel(&pool->output);
    return run_work(
        launch, (Work){"pool", outputs, image_numel(&pool->input) / outputs, average_window, pool});
}
