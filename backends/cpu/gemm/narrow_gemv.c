/* One row times a weight of 16 or 8 bits, which is most of a language model's decoding. It waits
 * for memory, and widens the weight in registers meanwhile. */
#include "backends/cpu/direct.h"
#include "backends/cpu/gemm/narrow.h"
#include "backends/cpu/gemm/operands.h"
#include "backends/cpu/simd/narrow.h"
#include "runtime/parallel.h"

#if VECTOR_HAS_HALVES
/* A core reads several streams that lie far apart faster than one. So the weight's rows are cut
 * into STREAMS parts. A task takes some rows of each, and the next task goes on from there. */
enum { STREAMS = 8, MOST_TASK_ROWS = 32, AHEAD_BYTES = 1024 };

/* So much of a row is summed from zero and then added to its total, which keeps floats accurate. */
enum { SUMMED_BYTES = 2048 };

typedef struct GemvJob {
    const Gemm *gemm;
    const Value *x; /* with zeros up to a whole cache line of the weight */
    int64_t stream_rows, task_rows;
} GemvJob;

/* The same stretch of `count` successive rows of each stream. */
typedef struct Stretches {
    const char *first[STREAMS];
    int64_t count, row_stride;
    int64_t bytes; /* whole cache lines */
} Stretches;

typedef Value TaskSums[STREAMS][MOST_TASK_ROWS];

/* The prefetches stop at the second-level cache, which can wait for more lines at once. */
SPECIALISED void add_line(tn_dtype dtype, Vector chains[STREAMS], const Value *x,
                          const Stretches *rows, int64_t line) {
    const int64_t step = VECTOR_LANES * dtype_size(dtype);
#pragma GCC unroll 8
    for (int s = 0; s < STREAMS; s++)
        __builtin_prefetch(rows->first[s] + line + AHEAD_BYTES, 0, 2);
#pragma GCC unroll 1
    for (int64_t at = line; at < line + CACHE_LINE; at += step, x += VECTOR_LANES)
#pragma GCC unroll 8
        for (int s = 0; s < STREAMS; s++)
            chains[s] = vector_multiply_add(vector_load(x), vector_widen(dtype, rows->first[s] + at),
                                            chains[s]);
}

SPECIALISED void add_dots_as(tn_dtype dtype, TaskSums sums, const Value *x, Stretches rows) {
    for (int64_t i = 0; i < rows.count; i++) {
        const int64_t row = i * rows.row_stride;
        const Value *factors = x;
        for (int64_t done = 0; done < rows.bytes;) {
            Vector chains[STREAMS] = {{0}};
            const int64_t end = min_i64(done + SUMMED_BYTES, rows.bytes);
            for (; done < end; done += CACHE_LINE, factors += line_length(dtype))
                add_line(dtype, chains, factors, &rows, row + done);
#pragma GCC unroll 8
            for (int s = 0; s < STREAMS; s++)
                sums[s][i] += vector_reduce(REDUCE_SUM, chains[s]);
        }
    }
}

static __attribute__((noinline)) void add_dots(tn_dtype dtype, TaskSums sums, const Value *x,
                                               const Stretches *rows) {
    if (dtype == TN_INT8)
        add_dots_as(TN_INT8, sums, x, *rows);
    else if (dtype == TN_FLOAT16)
        add_dots_as(TN_FLOAT16, sums, x, *rows);
    else
        add_dots_as(TN_BFLOAT16, sums, x, *rows);
}

/* Adds what the rows have beyond their whole cache lines, from copies that end in zeros. */
static void add_tails(tn_dtype dtype, TaskSums sums, const Value *x, const Stretches *rows,
                      int64_t bytes) {
    char lines[STREAMS][MOST_TASK_ROWS][CACHE_LINE] = {{{0}}};
    Stretches tails = {.count = rows->count, .row_stride = CACHE_LINE, .bytes = CACHE_LINE};
#pragma GCC unroll 1
    for (int s = 0; s < STREAMS; s++) {
        tails.first[s] = (const char *)lines[s];
#pragma GCC unroll 1
        for (int64_t i = 0; i < rows->count; i++)
            memcpy(lines[s][i], rows->first[s] + i * rows->row_stride + rows->bytes, (size_t)bytes);
    }
    add_dots(dtype, sums, x + rows->bytes / dtype_size(dtype), &tails);
}

static void multiply_rows(const void *context, int64_t task, int worker) {
    (void)worker;
    const GemvJob *job = context;
    const Gemm *gemm = job->gemm;
    const OperandLines weight = columns_of_b(gemm, 0);
    const int64_t first = task * job->task_rows, bytes = gemm->k * dtype_size(weight.dtype);
    Stretches rows = {.count = min_i64(job->task_rows, job->stream_rows - first),
                      .row_stride = weight.line_stride,
                      .bytes = round_down(bytes, CACHE_LINE)};
    /* Rows that would run past the end start earlier, and their extra sums are dropped. */
    const int64_t last_start = gemm->n - rows.count;
    for (int s = 0; s < STREAMS; s++)
        rows.first[s] = line_at(weight, min_i64(first + s * job->stream_rows, last_start), 0);
    TaskSums sums = {{0}};
    add_dots(weight.dtype, sums, job->x, &rows);
    if (bytes > rows.bytes) add_tails(weight.dtype, sums, job->x, &rows, bytes - rows.bytes);
    for (int64_t s = 0, row = first; s < STREAMS && row < gemm->n; s++, row += job->stream_rows) {
        const int64_t extra = max_i64(row - last_start, 0);
        finish_run(gemm, (GemmPosition){0, 0, row}, false, sums[s] + extra, rows.count - extra);
    }
}

tn_status VARIANT(cpu_gemv_narrow)(Launch *launch, const void *problem) {
    const Gemm *gemm = problem;
    const OperandLines input = rows_of_a(gemm, 0);
    void *memory;
    TRY(launch->scratch(launch, &memory, (gemm->k + CACHE_LINE) * (int64_t)sizeof(Value)));
    Value *x = memory;
    copy_run(x, input.data, input.dtype, input.k_stride, gemm->k);
    memset(x + gemm->k, 0, CACHE_LINE * sizeof(Value));
    const int threads = gemm->n < 2 * (int64_t)GRAIN / gemm->k ? 1 : launch->threads;
    const int64_t stream_rows = ceil_div(gemm->n, STREAMS),
                  tasks = round_up(ceil_div(stream_rows, MOST_TASK_ROWS), threads);
    const GemvJob job = {gemm, x, stream_rows, ceil_div(stream_rows, tasks)};
    parallel_for(threads, ceil_div(stream_rows, job.task_rows), multiply_rows, &job);
    return TN_OK;
}
#endif
