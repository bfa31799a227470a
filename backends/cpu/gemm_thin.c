/* Products with at most THIN rows or columns, which stream the large operand once, unpacked. */
#include "backends/cpu/gemm.h"
#include "backends/cpu/vector.h"
#include "runtime/parallel.h"

enum { DOT_VECTORS = 4, DOT_STEP = DOT_VECTORS * VECTOR_LANES, NARROWEST_STRIP = 128 };

typedef struct Job {
    const Gemm *gemm;
    bool a_is_thin;
    int64_t thin_count, wide_count; /* lines in each operand */
    int64_t strip, strip_count;     /* a task takes a strip of the wide operand's lines */
} Job;

static Value dot(const Value *x, const Value *y, int64_t count) {
    Vector chains[DOT_VECTORS] = {{0}};
    int64_t i = 0;
    for (; i + DOT_STEP <= count; i += DOT_STEP)
        for (int64_t v = 0; v < DOT_VECTORS; v++)
            chains[v] = vector_multiply_add(vector_load(x + i + v * VECTOR_LANES),
                                            vector_load(y + i + v * VECTOR_LANES), chains[v]);
    const Vector lanes = (chains[0] + chains[1]) + (chains[2] + chains[3]);
    Value sum = 0;
    for (int lane = 0; lane < VECTOR_LANES; lane++)
        sum += lanes[lane];
    for (; i < count; i++)
        sum += x[i] * y[i];
    return sum;
}

/* Each adds to `sums` what a stretch of k contributes. The first suits lines that lie whole. */
static void add_dots(RunBuffer *sums, const Job *job, const Value *const *thin, Lines wide,
                     int64_t count, int64_t depth) {
    RunBuffer buffer;
    for (int64_t line = 0; line < count; line++) {
        const Value *values = read_operand(buffer.values, job->gemm, line_at(wide, line, 0),
                                           wide.depth_stride, depth);
        for (int64_t t = 0; t < job->thin_count; t++)
            sums[t].values[line] += dot(thin[t], values, depth);
    }
}

static void add_multiples(RunBuffer *sums, const Job *job, const Value *const *thin, Lines wide,
                          int64_t count, int64_t depth) {
    RunBuffer buffer, chains[THIN];
    for (int64_t t = 0; t < job->thin_count; t++)
        memset(chains[t].values, 0, (size_t)count * sizeof(Value));
    for (int64_t p = 0; p < depth; p++) {
        const Value *values =
            read_operand(buffer.values, job->gemm, line_at(wide, 0, p), wide.line_stride, count);
        for (int64_t t = 0; t < job->thin_count; t++)
            for (int64_t line = 0; line < count; line++)
                chains[t].values[line] += thin[t][p] * values[line];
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
    const bool by_dots = wide.depth_stride < wide.line_stride || job->wide_count <= THIN;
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
