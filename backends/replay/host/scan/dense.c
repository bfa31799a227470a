/* Sklansky's network in registers: in each group the upper half takes the lower half's last sum,
 * and then the groups double, from lanes to vectors to the subtrees that came before. */
#include "backends/replay/host/scan/dense.h"

#include "backends/cpu/direct.h"
#include "runtime/parallel.h"

enum { BLOCK_LEVELS = 3, BLOCK_VECTORS = 1 << BLOCK_LEVELS, BLOCK = BLOCK_VECTORS * VECTOR_LANES };
enum { MOST_LEVELS = 64 };

typedef struct DenseScanJob {
    const Scan *scan;
    int64_t lines_per_task;
    bool streams;
} DenseScanJob;

SPECIALISED Vector last_lane(Vector x) {
    return vector_shuffle(x, x, (Mask){0} + (VECTOR_LANES - 1));
}

SPECIALISED Vector scan_lanes(Vector x) {
#pragma GCC unroll 4
    for (int half = 1; half < VECTOR_LANES; half *= 2) {
        const Mask is_upper = (lane_indices() & half) != 0;
        const Mask last_of_lower = (lane_indices() & ~half) | (half - 1);
        x += (Vector)((Mask)vector_shuffle(x, x, last_of_lower) & is_upper);
    }
    return x;
}

SPECIALISED void add_to_all(int count, Vector *sums, Vector lower) {
#pragma GCC unroll 8
    for (int v = 0; v < count; v++)
        sums[v] += lower;
}

/* Scans the `index`th group of `count` vectors. The stack has, for that size and each above it, the
 * last whole subtree. */
SPECIALISED void scan_group(int count, Vector *sums, Value *stack, uint64_t index) {
#pragma GCC unroll 8
    for (int v = 0; v < count; v++)
        sums[v] = scan_lanes(sums[v]);
#pragma GCC unroll 4
    for (int half = 1; half < count; half *= 2)
#pragma GCC unroll 4
        for (int middle = half; middle < count; middle += 2 * half)
            add_to_all(half, sums + middle, last_lane(sums[middle - 1]));
    for (; index & 1; index /= 2, stack++)
        add_to_all(count, sums, vector_broadcast(*stack));
    *stack = sums[count - 1][VECTOR_LANES - 1];
    for (; index; index &= index - 1)
        add_to_all(count, sums, vector_broadcast(stack[__builtin_ctzll(index)]));
#pragma GCC unroll 8
    for (int v = 0; v < count; v++)
        sums[v] = vector_with_canonical_nan(sums[v] + 0);
}

/* `count` elements of a line, after `done` of them. `y` may be `x`. */
static void scan_run(Value *y, const Value *x, Value *stack, int64_t done, int64_t count,
                     bool streams) {
    Vector sums[BLOCK_VECTORS];
    int64_t i = 0;
    for (; i + BLOCK <= count; i += BLOCK) {
        for (int64_t line = 0; line < BLOCK; line += line_length(VALUE_DTYPE))
            __builtin_prefetch((const char *)(x + i + line) + PREFETCH_BYTES);
#pragma GCC unroll 8
        for (int64_t v = 0; v < BLOCK_VECTORS; v++)
            sums[v] = vector_load(x + i + v * VECTOR_LANES);
        scan_group(BLOCK_VECTORS, sums, stack + BLOCK_LEVELS, (uint64_t)(done + i) / BLOCK);
#pragma GCC unroll 8
        for (int64_t v = 0; v < BLOCK_VECTORS; v++)
            vector_send(VALUE_DTYPE, y, i + v * VECTOR_LANES, streams, sums[v]);
    }
    for (; i < count; i += VECTOR_LANES) {
        *sums = vector_read(VALUE_DTYPE, x, i, count - i);
        scan_group(1, sums, stack, (uint64_t)(done + i) / VECTOR_LANES);
        vector_write(VALUE_DTYPE, y, i, count - i, *sums);
    }
}

static void scan_lines(const void *context, int64_t task, int worker) {
    (void)worker;
    const DenseScanJob *job = context;
    const Scan *scan = job->scan;
    const int64_t input_size = dtype_size(scan->input_dtype),
                  output_size = dtype_size(scan->output_dtype),
                  end = min_i64((task + 1) * job->lines_per_task, scan->outer);
    Value stack[MOST_LEVELS] = {0};
    RunBuffer buffer;
    for (int64_t line = task * job->lines_per_task; line < end; line++) {
        for (int64_t done = 0; done < scan->length; done += RUN) {
            const int64_t at = line * scan->length + done,
                          count = min_i64(RUN, scan->length - done);
            char *output = scan->output + at * output_size;
            const Value *x = read_run(buffer.values, scan->input + at * input_size,
                                      scan->input_dtype, input_size, count);
            Value *y = run_target(buffer.values, output, scan->output_dtype, output_size);
            scan_run(y, x, stack, done, count, job->streams);
            write_run(output, scan->output_dtype, output_size, y, count);
        }
    }
    finish_streaming(job->streams);
}

void scan_dense_lines(int threads, const Scan *scan) {
    const int64_t bytes = scan->length * (int64_t)sizeof(Value);
    const DenseScanJob job = {scan, ceil_div(GRAIN / 2, scan->length),
                              .streams = scan->output_dtype == VALUE_DTYPE &&
                                         scan->output != scan->input && scan->length % BLOCK == 0 &&
                                         suits_streaming(scan->output, scan->outer * bytes, bytes)};
    parallel_for(threads, ceil_div(scan->outer, job.lines_per_task), scan_lines, &job);
}
