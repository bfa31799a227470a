/* A matmul with few rows or few columns streams its large operand once, without packing it. That
 * operand is called wide, and the other thin. */
#include "backends/cpu/direct.h"
#include "backends/cpu/gemm/operands.h"
#include "runtime/interrupt.h"
#include "runtime/parallel.h"

enum {
    /* The most lines of a thin operand: in any matmul, and where K is long. */
    ALWAYS_THIN = 3,
    THIN_FOR_MULTIPLES = 16,
    THIN_FOR_DOTS = 32,
    /* Runs of the wide operand that are read in step, which keeps more of memory busy. */
    DOT_RUNS = 6,
    MULTIPLE_RUNS = VECTOR_REGISTERS / 4,
    MOST_RUNS = 8,
    DOT_LINES = 4,          /* of the thin operand, that meet those runs in registers */
    TILE_SUMS = 4096,       /* which stay in the first-level cache */
    SLAB_BYTES = 256 << 10, /* of the thin operand, which stay in the second */
    SLAB_MULTIPLE = 16,     /* of every VECTOR_LANES, and of MULTIPLE_RUNS */
    TILE_MULTIPLE = 48,     /* of DOT_RUNS, and of every VECTOR_LANES */
};

typedef struct ThinGemmJob {
    const Gemm *gemm;
    bool a_is_thin, by_dots;
    int64_t thin_count, wide_count; /* lines in each operand */
    int64_t tile_width, tile_count; /* a task computes one output tile */
    int64_t slab_length, slab_stride;
    Value *slabs;
} ThinGemmJob;

/* A stretch of K of the thin operand's lines, with zeros up to whole vectors. */
typedef struct Slab {
    const Value *values;
    int64_t stride, count, length;
} Slab;

/* Runs of the wide operand, dense and in a direct dtype. */
typedef struct WideRuns {
    tn_dtype dtype;
    const char *data[MOST_RUNS];
    int64_t length;
    /* The bytes from each run to the first that are prefetched, and on from vector to vector. */
    int64_t ahead, pace;
} WideRuns;

/* Copies `count` elements, and adds zeros up to a multiple of SLAB_MULTIPLE. */
static __attribute__((noinline)) void copy_padded(Value *values, const Gemm *gemm, const char *data,
                                                  tn_dtype dtype, int64_t stride, int64_t count) {
    memset(values + round_down(count - 1, SLAB_MULTIPLE), 0, SLAB_MULTIPLE * sizeof(Value));
    const Value *read = read_operand(values, gemm, data, dtype, stride, count);
    if (read != values) memcpy(values, read, (size_t)count * sizeof(Value));
}

/* The first `count` runs lie `between` bytes apart, and the others are zeros. */
static inline void read_runs(WideRuns *runs, RunBuffer *buffers, const Gemm *gemm, const char *data,
                             tn_dtype dtype, int64_t between, int64_t count, int64_t stride) {
    static Value zeros[RUN]; /* not const, which would take room in the library's file */
    const bool in_place = is_direct(dtype) && stride == dtype_size(dtype) && !gemm->is_mma &&
                          (VECTOR_MASKS_LOADS || runs->length % VECTOR_LANES == 0);
    runs->dtype = in_place ? dtype : VALUE_DTYPE;
    for (int64_t i = 0; i < MOST_RUNS; i++)
        runs->data[i] = i < count ? data + i * between : (const char *)zeros;
    for (int64_t i = 0; i < count && !in_place; i++) {
        copy_padded(buffers[i].values, gemm, runs->data[i], dtype, stride, runs->length);
        runs->data[i] = (const char *)buffers[i].values;
    }
}

SPECIALISED void load_runs(tn_dtype dtype, Vector *vectors, const char *const *data, int64_t count,
                           int64_t i, int64_t left) {
    if (!VECTOR_MASKS_LOADS || __builtin_expect(left >= VECTOR_LANES, true)) {
#pragma GCC unroll 8
        for (int64_t r = 0; r < count; r++)
            vectors[r] = vector_read(dtype, data[r], i, VECTOR_LANES);
    } else {
#pragma GCC unroll 8
        for (int64_t r = 0; r < count; r++)
            vectors[r] = read_some_lanes(dtype, data[r] + i * dtype_size(dtype), left);
    }
}

/* Adds each lane's share of the dot products to totals[line][run]. */
SPECIALISED void dots_as(tn_dtype dtype, int64_t lines, Vector *totals, const Value *thin,
                         int64_t stride, const WideRuns *runs) {
    const int64_t count = (lines + 1) * DOT_RUNS < VECTOR_REGISTERS ? DOT_RUNS : DOT_RUNS / 2;
#pragma GCC unroll 1
    for (int64_t first = 0; first < DOT_RUNS; first += count) {
        const char *const *data = runs->data + first;
        Vector chains[DOT_LINES][DOT_RUNS] = {{{0}}}, wide[DOT_RUNS];
        for (int64_t i = 0, ahead = runs->ahead; i < runs->length;
             i += VECTOR_LANES, ahead += runs->pace) {
#pragma GCC unroll 8
            for (int64_t r = 0; r < count; r++)
                __builtin_prefetch(data[r] + ahead);
            load_runs(dtype, wide, data, count, i, runs->length - i);
#pragma GCC unroll 4
            for (int64_t t = 0; t < lines; t++)
#pragma GCC unroll 8
                for (int64_t r = 0; r < count; r++)
                    chains[t][r] = vector_multiply_add(vector_load(thin + t * stride + i), wide[r],
                                                       chains[t][r]);
        }
#pragma GCC unroll 4
        for (int64_t t = 0; t < lines; t++)
#pragma GCC unroll 8
            for (int64_t r = 0; r < count; r++)
                totals[t * DOT_RUNS + first + r] += chains[t][r];
    }
}

/* Three lines are taken as four, the last of which is zeros. */
static int64_t padded_lines(int64_t count) {
    return count + (count % DOT_LINES == DOT_LINES - 1);
}

static __attribute__((noinline)) void add_lane_dots(Vector *totals, const Value *thin,
                                                    int64_t stride, int64_t lines,
                                                    const WideRuns *runs) {
    if (lines == 1)
        AS_DIRECT(runs->dtype, dots_as, 1, totals, thin, stride, runs);
    else if (lines == 2)
        AS_DIRECT(runs->dtype, dots_as, 2, totals, thin, stride, runs);
    else
        AS_DIRECT(runs->dtype, dots_as, DOT_LINES, totals, thin, stride, runs);
}

/* Lane i of the result is the sum of the lanes of vectors[i]. */
static inline Vector sum_each_vector(const Vector *vectors) {
    const Mask even = 2 * lane_indices();
    Vector sums[VECTOR_LANES];
#pragma GCC unroll 4
    for (int64_t count = VECTOR_LANES / 2; count > 0; count /= 2, vectors = sums)
#pragma GCC unroll 8
        for (int64_t i = 0; i < count; i++)
            sums[i] = vector_shuffle(vectors[2 * i], vectors[2 * i + 1], even) +
                      vector_shuffle(vectors[2 * i], vectors[2 * i + 1], even + 1);
    return sums[0];
}

/* This and add_multiples each add a slab's products to sums[line][tile_width]. This one suits a
 * wide operand that is contiguous along K. */
static void add_dots(Value *sums, const ThinGemmJob *job, Slab thin, OperandLines wide,
                     int64_t count) {
    RunBuffer buffers[DOT_RUNS];
    Vector totals[THIN_FOR_DOTS * DOT_RUNS];
    const int64_t total_count = round_up(padded_lines(thin.count) * DOT_RUNS, VECTOR_LANES),
                  passes = ceil_div(thin.count, DOT_LINES),
                  pace = VECTOR_LANES * dtype_size(wide.dtype) / passes;
    for (int64_t line = 0; line < count; line += DOT_RUNS) {
        const int64_t lines = min_i64(DOT_RUNS, count - line);
        memset(totals, 0, (size_t)total_count * sizeof(Vector));
        for (int64_t start = 0; start < thin.length; start += RUN) {
            WideRuns runs;
            runs.length = min_i64(RUN, thin.length - start);
            read_runs(&runs, buffers, job->gemm, line_at(wide, line, start), wide.dtype,
                      wide.line_stride, lines, wide.k_stride);
            /* The passes over these runs share the prefetching of the next ones. */
            runs.ahead = start + RUN < thin.length
                             ? RUN * wide.k_stride
                             : DOT_RUNS * wide.line_stride - start * wide.k_stride;
            runs.pace = pace;
            for (int64_t t = 0; t < thin.count; t += DOT_LINES) {
                add_lane_dots(totals + t * DOT_RUNS, thin.values + t * thin.stride + start,
                              thin.stride, thin.count - t, &runs);
                runs.ahead += ceil_div(runs.length, VECTOR_LANES) * runs.pace;
            }
        }
        _Alignas(CACHE_LINE) Value dots[COUNT_OF(totals)];
        for (int64_t i = 0; i < total_count; i += VECTOR_LANES)
            vector_store(dots + i, sum_each_vector(totals + i));
        for (int64_t t = 0; t < thin.count; t++)
            for (int64_t i = 0; i < lines; i++)
                sums[t * job->tile_width + line + i] += dots[t * DOT_RUNS + i];
    }
}

/* Extends each line's chains by MULTIPLE_RUNS terms. */
SPECIALISED void multiples_as(tn_dtype dtype, Value *restrict chains, int64_t width, Slab thin,
                              const WideRuns *runs) {
    enum { VECTORS = 2, STEP = VECTORS * VECTOR_LANES };
    for (int64_t i = 0; i < runs->length; i += STEP) {
        Vector wide[VECTORS][MULTIPLE_RUNS];
#pragma GCC unroll 8
        for (int64_t r = 0; r < MULTIPLE_RUNS; r++)
            for (int64_t j = 0; j < STEP; j += line_length(dtype))
                __builtin_prefetch(runs->data[r] + (i + j) * dtype_size(dtype) + runs->ahead);
        load_runs(dtype, wide[0], runs->data, MULTIPLE_RUNS, i, runs->length - i);
        /* Past the end, the second vector repeats the first, and its sums are not used. */
        const int64_t next = i + VECTOR_LANES < runs->length ? i + VECTOR_LANES : i;
        load_runs(dtype, wide[1], runs->data, MULTIPLE_RUNS, next, runs->length - next);
        for (int64_t t = 0; t < thin.count; t++) {
            Value *at = chains + t * width + i;
            Vector left = vector_load(at), right = vector_load(at + VECTOR_LANES);
#pragma GCC unroll 8
            for (int64_t r = 0; r < MULTIPLE_RUNS; r++) {
                const Vector factor = vector_broadcast(thin.values[t * thin.stride + r]);
                left = vector_multiply_add(factor, wide[0][r], left);
                right = vector_multiply_add(factor, wide[1][r], right);
            }
            vector_store(at, left);
            vector_store(at + VECTOR_LANES, right);
        }
    }
}

static void add_multiples(Value *sums, const ThinGemmJob *job, Slab thin, OperandLines wide,
                          int64_t count) {
    RunBuffer buffers[MULTIPLE_RUNS];
    _Alignas(CACHE_LINE) Value chains[TILE_SUMS + THIN_FOR_MULTIPLES * 2 * VECTOR_LANES];
    const int64_t width = round_up(count, 2 * (int64_t)VECTOR_LANES);
    memset(chains, 0, (size_t)(thin.count * width) * sizeof(Value));
    WideRuns runs = {.length = count, .ahead = MULTIPLE_RUNS * wide.k_stride};
    for (int64_t p = 0; p < thin.length; p += MULTIPLE_RUNS, thin.values += MULTIPLE_RUNS) {
        read_runs(&runs, buffers, job->gemm, line_at(wide, 0, p), wide.dtype, wide.k_stride,
                  min_i64(MULTIPLE_RUNS, thin.length - p), wide.line_stride);
        AS_DIRECT(runs.dtype, multiples_as, chains, width, thin, &runs);
    }
    for (int64_t t = 0; t < thin.count; t++)
        for (int64_t i = 0; i < count; i += VECTOR_LANES) {
            Value *at = sums + t * job->tile_width + i;
            vector_store(at, vector_load(at) + vector_load(chains + t * width + i));
        }
}

static Slab read_slab(Value *values, const ThinGemmJob *job, OperandLines thin, int64_t start) {
    const Slab slab = {values, job->slab_stride, job->thin_count,
                       min_i64(job->slab_length, job->gemm->k - start)};
    for (int64_t t = 0; t < slab.count; t++, values += slab.stride)
        copy_padded(values, job->gemm, line_at(thin, t, start), thin.dtype, thin.k_stride,
                    slab.length);
    if (padded_lines(slab.count) > slab.count)
        memset(values, 0, (size_t)slab.stride * sizeof(Value));
    return slab;
}

static OperandLines wide_lines(const Gemm *gemm, int64_t batch) {
    return gemm->m <= gemm->n ? columns_of_b(gemm, batch) : rows_of_a(gemm, batch);
}

static void multiply_tile(const void *context, int64_t task, int worker) {
    const ThinGemmJob *job = context;
    const Gemm *gemm = job->gemm;
    const int64_t batch = task / job->tile_count, first = task % job->tile_count * job->tile_width;
    const int64_t count = min_i64(job->tile_width, job->wide_count - first);
    const OperandLines thin = job->a_is_thin ? rows_of_a(gemm, batch) : columns_of_b(gemm, batch),
                       wide = wide_lines(gemm, batch);
    Value *slab = job->slabs + worker * padded_lines(job->thin_count) * job->slab_stride;

    _Alignas(CACHE_LINE) Value sums[TILE_SUMS];
    memset(sums, 0, (size_t)(job->thin_count * job->tile_width) * sizeof(Value));
    for (int64_t start = 0; start < gemm->k && !poll_interrupt(); start += job->slab_length) {
        const OperandLines part = {line_at(wide, first, start), wide.dtype, wide.line_stride,
                                   wide.k_stride};
        (job->by_dots ? add_dots : add_multiples)(sums, job, read_slab(slab, job, thin, start),
                                                  part, count);
    }
    for (int64_t t = 0; t < job->thin_count; t++)
        finish_run(gemm,
                   job->a_is_thin ? (GemmPosition){batch, t, first}
                                  : (GemmPosition){batch, first, t},
                   !job->a_is_thin, sums + t * job->tile_width, count);
}

static bool goes_by_dots(const Gemm *gemm) {
    return lines_lie_whole(wide_lines(gemm, 0)) || max_i64(gemm->m, gemm->n) <= ALWAYS_THIN;
}

/* Each dot product ends with a sum across lanes, which only a long K makes up for. */
bool gemm_is_thin(const Launch *launch, const void *problem) {
    (void)launch;
    const Gemm *gemm = problem;
    const int64_t lines = min_i64(gemm->m, gemm->n);
    if (lines <= ALWAYS_THIN) return true;
    return goes_by_dots(gemm)
               ? lines <= THIN_FOR_DOTS && gemm->k >= 8 * lines
               : lines <= THIN_FOR_MULTIPLES && max_i64(gemm->m, gemm->n) >= TILE_MULTIPLE;
}

static void choose_tiles(ThinGemmJob *job, int threads) {
    const int64_t widest = round_down(min_i64(RUN, TILE_SUMS / job->thin_count), TILE_MULTIPLE),
                  tiles = round_up(ceil_div(job->wide_count, widest), threads);
    job->tile_width = round_up(ceil_div(job->wide_count, tiles), TILE_MULTIPLE);
    job->tile_count = ceil_div(job->wide_count, job->tile_width);
}

/* An odd stride keeps a slab's lines out of each other's sets of the cache. */
static void choose_slabs(ThinGemmJob *job) {
    const int64_t runs = SLAB_BYTES / (int64_t)sizeof(RunBuffer) / job->thin_count;
    job->slab_length = min_i64(job->gemm->k, job->by_dots ? runs * RUN : K_BLOCK);
    job->slab_stride = (ceil_div(job->slab_length, SLAB_MULTIPLE) | 1) * SLAB_MULTIPLE;
}

tn_status cpu_gemm_thin(Launch *launch, const void *problem) {
    const Gemm *gemm = problem;
    ThinGemmJob job = {.gemm = gemm,
                       .a_is_thin = gemm->m <= gemm->n,
                       .by_dots = goes_by_dots(gemm),
                       .thin_count = min_i64(gemm->m, gemm->n),
                       .wide_count = max_i64(gemm->m, gemm->n)};
    /* Two lines' multiply-adds take about as long as reading the wide operand. */
    const int64_t work = gemm->batch * job.wide_count * ceil_div(job.thin_count, 2);
    int threads = work < 2 * (int64_t)GRAIN / gemm->k ? 1 : launch->threads;
    choose_tiles(&job, threads);
    choose_slabs(&job);
    const int64_t tasks = gemm->batch * job.tile_count;
    threads = (int)min_i64(threads, tasks);
    void *memory;
    TRY(launch->scratch(launch, &memory,
                        threads * padded_lines(job.thin_count) * job.slab_stride *
                            (int64_t)sizeof(Value)));
    job.slabs = memory;
    parallel_for(threads, tasks, multiply_tile, &job);
    return TN_OK;
}
