/* One row times a weight of 16 or 8 bits, which is most of a language model's decoding. It waits
 * for memory, and widens the weight in registers meanwhile. */
#include "backends/cpu/direct.h"
#include "backends/cpu/gemm/narrow.h"
#include "backends/cpu/gemm/operands.h"
#include "backends/cpu/simd/narrow.h"
#include "runtime/parallel.h"

#if VECTOR_HAS_PAIRS && defined(VALUE_FLOAT32)
#define HAS_FIXED_POINT
#include "backends/cpu/gemm/fixed_point.h"
#endif

#if VECTOR_HAS_HALVES
/* A core reads several streams that lie far apart faster than one. So the weight's rows are cut
 * into STREAMS parts. A task takes some rows of each, and the next task goes on from there. */
enum { STREAMS = 4, MOST_TASK_ROWS = 32, AHEAD_BYTES = 1024 };

/* So much of a row is summed from zero and then added to its total, which keeps floats accurate
 * and integers from overflowing. */
enum { SUMMED_BYTES = 2048 };

typedef struct GemvJob {
    const Gemm *gemm;
    const Value *x;                    /* with zeros up to a whole cache line of the weight */
    const struct FixedPointRow *fixed; /* the same row up to its last whole line, or NULL */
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
SPECIALISED void prefetch_ahead(const Stretches *rows, int64_t line) {
#pragma GCC unroll 4
    for (int s = 0; s < STREAMS; s++)
        __builtin_prefetch(rows->first[s] + line + AHEAD_BYTES, 0, 2);
}

SPECIALISED void add_line(tn_dtype dtype, Vector chains[STREAMS], const Value *x,
                          const Stretches *rows, int64_t line) {
    const int64_t step = VECTOR_LANES * dtype_size(dtype);
    prefetch_ahead(rows, line);
#pragma GCC unroll 1
    for (int64_t at = line; at < line + CACHE_LINE; at += step, x += VECTOR_LANES)
#pragma GCC unroll 4
        for (int s = 0; s < STREAMS; s++)
            chains[s] = vector_multiply_add(vector_load(x),
                                            vector_widen(dtype, rows->first[s] + at), chains[s]);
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
#pragma GCC unroll 4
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

#ifdef HAS_FIXED_POINT
/* Converting int8 to floats takes longer than reading it. In integers, the same products take half
 * the instructions, and each lane's sum is exact until it becomes a float. */
SPECIALISED void add_fixed_block(TaskSums sums, const FixedPointRow *x, const Stretches *rows,
                                 int64_t i, int64_t start) {
    const int64_t row = i * rows->row_stride, end = min_i64(start + SUMMED_BYTES, rows->bytes);
    Mask high[STREAMS] = {{0}}, low[STREAMS] = {{0}};
    int64_t line = start;
    do {
        prefetch_ahead(rows, row + line);
#pragma GCC unroll 2
        for (int64_t at = line; at < line + CACHE_LINE; at += CACHE_LINE / 2) {
            VectorBits highs, lows;
            memcpy(&highs, x->high + at, sizeof highs);
            memcpy(&lows, x->low + at, sizeof lows);
#pragma GCC unroll 4
            for (int s = 0; s < STREAMS; s++) {
                const VectorBits weights = shorts_from_int8(rows->first[s] + row + at);
                high[s] = shorts_multiply_add(weights, highs, high[s]);
                low[s] = shorts_multiply_add(weights, lows, low[s]);
            }
        }
    } while ((line += CACHE_LINE) < end);
#pragma GCC unroll 4
    for (int s = 0; s < STREAMS; s++) {
        const Vector lanes =
            vector_multiply_add(__builtin_convertvector(high[s], Vector), vector_broadcast(65536),
                                __builtin_convertvector(low[s], Vector));
        sums[s][i] += vector_reduce(REDUCE_SUM, lanes) * x->unit;
    }
}

static void add_fixed_dots(TaskSums sums, const FixedPointRow *x, Stretches rows) {
    for (int64_t i = 0; i < rows.count; i++) {
        for (int64_t start = 0; start < rows.bytes; start += SUMMED_BYTES)
            add_fixed_block(sums, x, &rows, i, start);
        for (const Remainder *r = x->remainders; r < x->remainders + x->remainder_count; r++)
            for (int s = 0; s < STREAMS; s++)
                sums[s][i] +=
                    r->value * (Value)(int8_t)rows.first[s][i * rows.row_stride + r->index];
    }
}
#endif

static void add_whole_lines(const GemvJob *job, TaskSums sums, const Stretches *rows) {
#ifdef HAS_FIXED_POINT
    if (job->fixed) {
        add_fixed_dots(sums, job->fixed, *rows);
        return;
    }
#endif
    add_dots(job->gemm->b.dtype, sums, job->x, rows);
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
    add_whole_lines(job, sums, &rows);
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
    const int64_t length = round_up(gemm->k, CACHE_LINE);
    TRY(launch->scratch(launch, &memory, length * (int64_t)(sizeof(Value) + 2 * sizeof(int16_t))));
    Value *x = memory;
    copy_run(x, input.data, input.dtype, input.k_stride, gemm->k);
    memset(x + gemm->k, 0, (size_t)(length - gemm->k) * sizeof(Value));
    const int threads = gemm->n < 2 * (int64_t)GRAIN / gemm->k ? 1 : launch->threads;
    const int64_t stream_rows = ceil_div(gemm->n, STREAMS),
                  tasks = round_up(ceil_div(stream_rows, MOST_TASK_ROWS), threads);
    GemvJob job = {gemm, x, NULL, stream_rows, ceil_div(stream_rows, tasks)};
#ifdef HAS_FIXED_POINT
    int16_t *digits = (int16_t *)(x + length);
    FixedPointRow fixed = {.high = digits, .low = digits + length};
    if (gemm->b.dtype == TN_INT8 && processor_multiplies_shorts() &&
        to_fixed_point(&fixed, x, round_down(gemm->k, CACHE_LINE)))
        job.fixed = &fixed;
#endif
    parallel_for(threads, ceil_div(stream_rows, job.task_rows), multiply_rows, &job);
    return TN_OK;
}
#endif
