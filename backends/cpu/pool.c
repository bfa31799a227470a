#include "backends/cpu/variant.h"
#include "ops/pool/steps.h"
#include "runtime/parallel.h"

/* With channels last, a row of the output spans all channels; otherwise it lies in one. */
static int64_t channels_per_row(const Pool *pool) {
    return pool->channels_last ? pool->output.channels : 1;
}

SPECIALISED void pool_row_as(tn_dtype dtype, const Pool *pool, int64_t row) {
    const int64_t channels = channels_per_row(pool);
    const Pixel first =
        pixel_at(&pool->output, pool->channels_last, row * pool->output.width * channels);
    const Span rows = rows_of(pool, first.y);
    for (int64_t x = 0; x < pool->output.width; x++) {
        const Span columns = columns_of(pool, x);
        for (int64_t c = first.channel; c < first.channel + channels; c++)
            store_value(pixel_address(&pool->output, dtype, first.image, c, first.y, x), dtype,
                        pool_window(pool, dtype, first.image, c, rows, columns));
    }
}

static void pool_row(const void *problem, int64_t row, int worker) {
    (void)worker;
    const Pool pool = *(const Pool *)problem; /* a copy, which the stores cannot alias */
    if (pool.dtype == TN_FLOAT32)
        pool_row_as(TN_FLOAT32, &pool, row);
    else
        pool_row_as(pool.dtype, &pool, row);
}

tn_status cpu_pool(Launch *launch, const void *problem) {
    const Pool *pool = problem;
    const int64_t rows = image_numel(&pool->output) / pool->output.width / channels_per_row(pool);
    launch->kernel = "pool";
    parallel_for(image_numel(&pool->input) > GRAIN ? launch->threads : 1, rows, pool_row, pool);
    return TN_OK;
}
