#include "backends/cpu/index/triangle.h"

#include "ops/index/addressing.h"
#include "runtime/parallel.h"

static int64_t rows_per_task(const Triangle *triangle) {
    enum { BYTES_PER_TASK = 1 << 17 };
    return ceil_div(BYTES_PER_TASK, triangle->columns * triangle->element_bytes);
}

static void trim_rows(const void *problem, int64_t task, int worker) {
    (void)worker;
    const Triangle *triangle = problem;
    const int64_t bytes = triangle->columns * triangle->element_bytes,
                  first = task * rows_per_task(triangle),
                  end =
                      min_i64(first + rows_per_task(triangle), triangle->matrices * triangle->rows);
    for (int64_t row = first; row < end; row++) {
        const ByteRange kept = kept_bytes(triangle, row % triangle->rows);
        char *output = triangle->output + row * bytes;
        memset(output, 0, (size_t)kept.begin);
        if (triangle->input != triangle->output)
            memcpy(output + kept.begin, triangle->input + row * bytes + kept.begin,
                   (size_t)(kept.end - kept.begin));
        memset(output + kept.end, 0, (size_t)(bytes - kept.end));
    }
}

tn_status cpu_triangle(Launch *launch, const void *problem) {
    const Triangle *triangle = problem;
    parallel_for(launch->threads,
                 ceil_div(triangle->matrices * triangle->rows, rows_per_task(triangle)), trim_rows,
                 triangle);
    return TN_OK;
}
