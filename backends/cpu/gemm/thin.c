/* A matmul with at most THIN rows or columns streams its large operand once, without packing it. */
#include "backends/cpu/direct.h"
#include "backends/cpu/gemm/operands.h"
#include "runtime/parallel.h"

/* Reading several runs of the wide operand in step keeps more of memory busy. */
enum { IN_STEP = 4, NARROWEST_TILE = 16, SHORT_RUN_BYTES = 1024 };

typedef struct ThinGemmJob {
    const Gemm *gemm;
    bool a_is_thin;
    int64_t thin_count, wide_count; /* lines in each operand */
    int64_t tile_width, tile_count; /* a task computes one output tile */
} ThinGemmJob;

/* Runs of the wide operand, dense and in a direct dtype. */
typedef struct WideRuns {
    tn_dtype dtype;
    const char *data[IN_STEP];
    int64_t length;
    int64_t prefetch; /* how many bytes ahead of these runs to prefetch */
} WideRuns;

/* If fewer than IN_STEP runs are `wanted`, the last one is repeated. */
static WideRuns read_runs(RunBuffer *buffers, const Gemm *gemm, const char *data, tn_dtype dtype,
                          int64_t between, int64_t wanted, int64_t stride, int64_t length) {
    const bool in_place = is_direct(dtype) && stride == dtype_size(dtype) && !gemm->is_mma;
    const int64_t ahead = length * stride <= SHORT_RUN_BYTES ? 2 * IN_STEP : IN_STEP;
    WideRuns runs = {in_place ? dtype : VALUE_DTYPE, .length = length,
                     .prefetch = in_place ? ahead * between : 0};
    for (int64_t i = 0; i < IN_STEP; i++)
        runs.data[i] = i >= wanted ? runs.data[i - 1]
                       : in_place
                           ? data + i * between
                           : (const char *)read_operand(buffers[i].values, gemm, data + i * between,
                                                        dtype, stride, length);
    return runs;
}

SPECIALISED void prefetch_runs(tn_dtype dtype, WideRuns runs, int64_t i) {
    for (int r = 0; r < IN_STEP; r++)
        __builtin_prefetch(runs.data[r] + i * dtype_size(dtype) + runs.prefetch);
}

SPECIALISED void add_products(tn_dtype dtype, Vector *chains, const Value *thin, WideRuns runs,
                              int64_t i, int64_t left) {
    const Vector x = vector_read(VALUE_DTYPE, thin, i, left);
    for (int r = 0; r < IN_STEP; r++)
        chains[r] = vector_multiply_add(x, vector_read(dtype, runs.data[r], i, left), chains[r]);
}

SPECIALISED void dots_as(tn_dtype dtype, Value *dots, const Value *thin, WideRuns runs) {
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
        dots[r] = vector_reduce(REDUCE_SUM, even[r] + odd[r]);
}

/* This and add_multiples each add one block of K to `sums`. This one suits a wide operand that is
 * contiguous along K. */
static void add_dots(RunBuffer *sums, const ThinGemmJob *job, const Value *const *thin,
                     OperandLines wide, int64_t count, int64_t k_count) {
    RunBuffer buffers[IN_STEP];
    for (int64_t line = 0; line < count; line += IN_STEP) {
        const int64_t lines = min_i64(IN_STEP, count - line);
        const WideRuns runs = read_runs(buffers, job->gemm, line_at(wide, line, 0), wide.dtype,
                                        wide.line_stride, lines, wide.k_stride, k_count);
        for (int64_t t = 0; t < job->thin_count; t++) {
            Value dots[IN_STEP];
            AS_DIRECT(runs.dtype, dots_as, dots, thin[t], runs);
            for (int64_t i = 0; i < lines; i++)
                sums[t].values[line + i] += dots[i];
        }
    }
}

SPECIALISED void extend_chains(tn_dtype dtype, Value *chains, const Vector *factors, int64_t count,
                               WideRuns runs, int64_t i, int64_t left) {
    Vector chain = vector_load(chains + i);
    for (int64_t r = 0; r < count; r++)
        chain = vector_multiply_add(factors[r], vector_read(dtype, runs.data[r], i, left), chain);
    vector_store(chains + i, chain);
}

SPECIALISED void multiples_as(tn_dtype dtype, Value *chains, const Value *thin, int64_t count,
                              WideRuns runs) {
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

static void add_multiples(RunBuffer *sums, const ThinGemmJob *job, const Value *const *thin,
                          OperandLines wide, int64_t count, int64_t k_count) {
    RunBuffer buffers[IN_STEP], chains[THIN];
    for (int64_t t = 0; t < job->thin_count; t++)
        memset(chains[t].values, 0, (size_t)round_up(count, VECTOR_LANES) * sizeof(Value));
    for (int64_t p = 0; p < k_count; p += IN_STEP) {
        const int64_t steps = min_i64(IN_STEP, k_count - p);
        const WideRuns runs = read_runs(buffers, job->gemm, line_at(wide, 0, p), wide.dtype,
                                        wide.k_stride, steps, wide.line_stride, count);
        for (int64_t t = 0; t < job->thin_count; t++)
            AS_DIRECT(runs.dtype, multiples_as, chains[t].values, thin[t] + p, steps, runs);
    }
    for (int64_t t = 0; t < job->thin_count; t++)
        for (int64_t line = 0; line < count; line++)
            sums[t].values[line] += chains[t].values[line];
}

static void multiply_tile(const void *context, int64_t task, int worker) {
    (void)worker;
    const ThinGemmJob *job = context;
    const Gemm *gemm = job->gemm;
    const int64_t batch = task / job->tile_count, first = task % job->tile_count * job->tile_width;
    const int64_t count = min_i64(job->tile_width, job->wide_count - first);
    const OperandLines thin = job->a_is_thin ? rows_of_a(gemm, batch) : columns_of_b(gemm, batch);
    const OperandLines wide = job->a_is_thin ? columns_of_b(gemm, batch) : rows_of_a(gemm, batch);
    const bool by_dots = lines_lie_whole(wide) || job->wide_count <= THIN;
    const int64_t step = by_dots ? RUN : K_BLOCK;

    RunBuffer sums[THIN], buffers[THIN];
    const Value *thin_values[THIN];
    for (int64_t t = 0; t < job->thin_count; t++)
        memset(sums[t].values, 0, (size_t)count * sizeof(Value));
    for (int64_t start = 0; start < gemm->k; start += step) {
        const int64_t k_count = min_i64(step, gemm->k - start);
        for (int64_t t = 0; t < job->thin_count; t++)
            thin_values[t] = read_operand(buffers[t].values, gemm, line_at(thin, t, start),
                                          thin.dtype, thin.k_stride, k_count);
        const OperandLines part = {line_at(wide, first, start), wide.dtype, wide.line_stride,
                                   wide.k_stride};
        (by_dots ? add_dots : add_multiples)(sums, job, thin_values, part, count, k_count);
    }
    for (int64_t t = 0; t < job->thin_count; t++)
        finish_run(gemm,
                   job->a_is_thin ? (GemmPosition){batch, t, first}
                                  : (GemmPosition){batch, first, t},
                   !job->a_is_thin, sums[t].values, count);
}

bool gemm_is_thin(const Launch *launch, const void *problem) {
    (void)launch;
    const Gemm *gemm = problem;
    return gemm->m <= THIN || gemm->n <= THIN;
}

tn_status cpu_gemm_thin(Launch *launch, const void *problem) {
    const Gemm *gemm = problem;
    ThinGemmJob job = {.gemm = gemm,
                       .a_is_thin = gemm->m <= gemm->n,
                       .thin_count = min_i64(gemm->m, gemm->n),
                       .wide_count = max_i64(gemm->m, gemm->n)};
    const int threads =
        gemm->batch * job.wide_count < 2 * (int64_t)GRAIN / gemm->k ? 1 : launch->threads;
    const int64_t tiles = round_up(ceil_div(job.wide_count, RUN), threads);
    job.tile_width = round_up(ceil_div(job.wide_count, tiles), NARROWEST_TILE);
    job.tile_count = ceil_div(job.wide_count, job.tile_width);
    parallel_for(threads, gemm->batch * job.tile_count, multiply_tile, &job);
    return TN_OK;
}
