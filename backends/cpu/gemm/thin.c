/* Products with at most THIN rows or columns, which stream the large operand once, unpacked. */
#include "backends/cpu/direct.h"
#include "backends/cpu/gemm/operands.h"
#include "runtime/parallel.h"

/* Reading several runs of the wide operand in step keeps more of memory busy. */
enum { IN_STEP = 4, NARROWEST_STRIP = 16, SHORT_RUN_BYTES = 1024 };

typedef struct Job {
    const Gemm *gemm;
    bool a_is_thin;
    int64_t thin_count, wide_count; /* lines in each operand */
    int64_t strip, strip_count;     /* a task takes a strip of the wide operand's lines */
} Job;

/* Runs of the wide operand, dense and in a direct dtype. */
typedef struct Runs {
    tn_dtype dtype;
    const char *data[IN_STEP];
    int64_t length;
    int64_t prefetch; /* the bytes from these runs to those to ask for meanwhile */
} Runs;

/* If there are fewer than IN_STEP, the last is repeated. */
static Runs read_runs(RunBuffer *buffers, const Gemm *gemm, const char *data, int64_t between,
                      int64_t wanted, int64_t stride, int64_t length) {
    const bool in_place =
        is_direct(gemm->dtype) && stride == dtype_size(gemm->dtype) && !gemm->is_mma;
    const int64_t ahead = length * stride <= SHORT_RUN_BYTES ? 2 * IN_STEP : IN_STEP;
    Runs runs = {in_place ? gemm->dtype : VALUE_DTYPE, .length = length,
                 .prefetch = in_place ? ahead * between : 0};
    for (int64_t i = 0; i < IN_STEP; i++)
        runs.data[i] = i >= wanted ? runs.data[i - 1]
                       : in_place  ? data + i * between
                                   : (const char *)read_operand(buffers[i].values, gemm,
                                                                data + i * between, stride, length);
    return runs;
}

SPECIALISED void prefetch_runs(tn_dtype dtype, Runs runs, int64_t i) {
    for (int r = 0; r < IN_STEP; r++)
        __builtin_prefetch(runs.data[r] + i * dtype_size(dtype) + runs.prefetch);
}

SPECIALISED void add_products(tn_dtype dtype, Vector *chains, const Value *thin, Runs runs,
                              int64_t i, int64_t left) {
    const Vector x = vector_read(VALUE_DTYPE, thin, i, left);
    for (int r = 0; r < IN_STEP; r++)
        chains[r] = vector_multiply_add(x, vector_read(dtype, runs.data[r], i, left), chains[r]);
}

SPECIALISED void dots_as(tn_dtype dtype, Value *dots, const Value *thin, Runs runs) {
    Vector even[IN_STEP] = {{0}}, odd[IN_STEP] = {{0}};
    int64_t i = 0;
    for (; i + 2 * (int64_t)VECTOR_LANES <= runs.length; i += 2 * (int64_t)VECTOR_LANES) {
        prefetch_runs(dtype, runs, i);
        add_products(dtype, even, thin, runs, i, VECTOR_LANES);
        add_products(dtype, odd, thin, runs, i + VECTOR_LANES, VECTOR_LANES);
    }
    for (; i < runs.length; i += VECTOR_LANES)
        add_products(dtype, even, thin, runs, i, runs.length - i);
    for (int r = 0; r < IN_STEP; r++)
        dots[r] = vector_fold(FOLD_SUM, even[r] + odd[r]);
}

/* Each adds to `sums` what a stretch of k contributes. The first suits lines that lie whole. */
static void add_dots(RunBuffer *sums, const Job *job, const Value *const *thin, Lines wide,
                     int64_t count, int64_t depth) {
    RunBuffer buffers[IN_STEP];
    for (int64_t line = 0; line < count; line += IN_STEP) {
        const int64_t lines = min_i64(IN_STEP, count - line);
        const Runs runs = read_runs(buffers, job->gemm, line_at(wide, line, 0), wide.line_stride,
                                    lines, wide.depth_stride, depth);
        for (int64_t t = 0; t < job->thin_count; t++) {
            Value dots[IN_STEP];
            AS_DIRECT(runs.dtype, dots_as, dots, thin[t], runs);
            for (int64_t i = 0; i < lines; i++)
                sums[t].values[line + i] += dots[i];
        }
    }
}

SPECIALISED void extend_chains(tn_dtype dtype, Value *chains, const Vector *factors, int64_t count,
                               Runs runs, int64_t i, int64_t left) {
    Vector chain = vector_load(chains + i);
    for (int64_t r = 0; r < count; r++)
        chain = vector_multiply_add(factors[r], vector_read(dtype, runs.data[r], i, left), chain);
    vector_store(chains + i, chain);
}

SPECIALISED void multiples_as(tn_dtype dtype, Value *chains, const Value *thin, int64_t count,
                              Runs runs) {
    Vector factors[IN_STEP];
    for (int64_t r = 0; r < IN_STEP; r++)
        factors[r] = vector_broadcast(r < count ? thin[r] : 0);
    int64_t i = 0;
    for (; count == IN_STEP && i + line_length(dtype) <= runs.length; i += line_length(dtype)) {
        prefetch_runs(dtype, runs, i);
        for (int64_t j = 0; j < line_length(dtype); j += VECTOR_LANES)
            extend_chains(dtype, chains, factors, IN_STEP, runs, i + j, VECTOR_LANES);
    }
    for (; i < runs.length; i += VECTOR_LANES)
        extend_chains(dtype, chains, factors, count, runs, i, runs.length - i);
}

static void add_multiples(RunBuffer *sums, const Job *job, const Value *const *thin, Lines wide,
                          int64_t count, int64_t depth) {
    RunBuffer buffers[IN_STEP], chains[THIN];
    for (int64_t t = 0; t < job->thin_count; t++)
        memset(chains[t].values, 0, (size_t)round_up(count, VECTOR_LANES) * sizeof(Value));
    for (int64_t p = 0; p < depth; p += IN_STEP) {
        const int64_t depths = min_i64(IN_STEP, depth - p);
        const Runs runs = read_runs(buffers, job->gemm, line_at(wide, 0, p), wide.depth_stride,
                                    depths, wide.line_stride, count);
        for (int64_t t = 0; t < job->thin_count; t++)
            AS_DIRECT(runs.dtype, multiples_as, chains[t].values, thin[t] + p, depths, runs);
    }
    for (int64_t t = 0; t < job->thin_count; t++)
        for (int64_t line = 0; line < count; line++)
            sums[t].values[line] += chains[t].values[line];
}

static void multiply_strip(const void *context, int64_t task, int worker) {
    (void)worker;
    const Job *job = context;
    const Gemm *gemm = job->gemm;
    const int64_t batch = task / job->strip_count, first = task % job->strip_count * job->strip;
    const int64_t count = min_i64(job->strip, job->wide_count - first);
    const Lines thin = job->a_is_thin ? rows_of_a(gemm, batch) : columns_of_b(gemm, batch);
    const Lines wide = job->a_is_thin ? columns_of_b(gemm, batch) : rows_of_a(gemm, batch);
    const bool by_dots = lines_lie_whole(wide) || job->wide_count <= THIN;
    const int64_t step = by_dots ? RUN : DEPTH;

    RunBuffer sums[THIN], buffers[THIN];
    const Value *thin_values[THIN];
    for (int64_t t = 0; t < job->thin_count; t++)
        memset(sums[t].values, 0, (size_t)count * sizeof(Value));
    for (int64_t start = 0; start < gemm->k; start += step) {
        const int64_t depth = min_i64(step, gemm->k - start);
        for (int64_t t = 0; t < job->thin_count; t++)
            thin_values[t] = read_operand(buffers[t].values, gemm, line_at(thin, t, start),
                                          thin.depth_stride, depth);
        const Lines part = {line_at(wide, first, start), wide.line_stride, wide.depth_stride};
        (by_dots ? add_dots : add_multiples)(sums, job, thin_values, part, count, depth);
    }
    for (int64_t t = 0; t < job->thin_count; t++)
        finish_run(gemm, job->a_is_thin ? (Position){batch, t, first} : (Position){batch, first, t},
                   !job->a_is_thin, sums[t].values, count);
}

void multiply_thin(const Launch *launch, const Gemm *gemm) {
    Job job = {.gemm = gemm,
               .a_is_thin = gemm->m <= gemm->n,
               .thin_count = min_i64(gemm->m, gemm->n),
               .wide_count = max_i64(gemm->m, gemm->n)};
    const int threads =
        gemm->batch * job.wide_count < 2 * (int64_t)GRAIN / gemm->k ? 1 : launch->threads;
    const int64_t strips = round_up(ceil_div(job.wide_count, RUN), threads);
    job.strip = round_up(ceil_div(job.wide_count, strips), NARROWEST_STRIP);
    job.strip_count = ceil_div(job.wide_count, job.strip);
    parallel_for(threads, gemm->batch * job.strip_count, multiply_strip, &job);
}
