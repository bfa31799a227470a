/* The GEMM for processors that multiply pairs of bfloat16 into float sums, at twice the rate of an
 * FMA. A task packs a block of b into pairs along K, and broadcasts a's pairs from where they lie.
 * An int8 b is converted as it is packed, which is exact.
 *
 * The instruction takes subnormals as zeros. So a micro-tile whose operands are small enough to
 * meet one is left to plain FMAs, in the same order. */
#include "backends/cpu/direct.h"
#include "backends/cpu/gemm/narrow.h"
#include "backends/cpu/gemm/operands.h"
#include "backends/cpu/simd/narrow.h"
#include "backends/cpu/simd/transpose.h"
#include "runtime/interrupt.h"
#include "runtime/parallel.h"

#if VECTOR_HAS_PAIRS
enum {
    ROWS = 6, /* of a micro-tile */
    VECTORS = 4,
    COLUMNS = VECTORS * VECTOR_LANES,
    STEP = 2 * VECTOR_LANES, /* the elements in a vector of pairs */
    MOST_TILE_ROWS = 48 * ROWS,
    FEWEST_ROWS = 16, /* below which packing b costs more than the instruction saves */
};

typedef VectorBits Panel[K_BLOCK / 2][VECTORS];
typedef Vector SumsRow[VECTORS];

typedef struct Workspace {
    Panel panel;
    SumsRow sums[MOST_TILE_ROWS];
} Workspace;

typedef struct PairsJob {
    const Gemm *gemm;
    int64_t row_groups; /* of ROWS rows, in each matrix of a */
    int64_t tile_rows, row_tiles, column_tiles;
    uint8_t *exponents; /* for each row group: see least_exponent */
    Workspace *workspaces;
} PairsJob;

/* The biased exponent of the least magnitude that is not zero, or 255 if there is none. */
static uint8_t least_exponent(VectorBits least) {
    uint16_t halves[STEP], lowest = 0x7ffe;
    memcpy(halves, &least, sizeof halves);
    for (int i = 0; i < STEP; i++)
        lowest = halves[i] < lowest ? halves[i] : lowest;
    return (uint8_t)((lowest + 1) >> 7);
}

/* A bfloat16 of biased exponent e is a multiple of 2^(e - 134). If every product is a multiple of
 * the least normal float, 2^-126, then so is every sum, and none is subnormal. */
static bool stays_normal(int a_exponent, int b_exponent) {
    return a_exponent > 0 && b_exponent > 0 && a_exponent - 134 + b_exponent - 134 >= -126;
}

static void scan_row_group(const void *context, int64_t task, int worker) {
    (void)worker;
    const PairsJob *job = context;
    const Gemm *gemm = job->gemm;
    const OperandLines a = rows_of_a(gemm, task / job->row_groups);
    const int64_t first = task % job->row_groups * ROWS;
    VectorBits least = ~(VectorBits){0};
    for (int64_t row = first; row < min_i64(first + ROWS, gemm->m); row++)
        for (int64_t k = 0; k < gemm->k; k += STEP)
            least = pairs_least_nonzero(
                least, pairs_load(TN_BFLOAT16, line_at(a, row, k), min_i64(STEP, gemm->k - k)));
    job->exponents[task] = least_exponent(least);
}

/* This and the next pack `length` elements of `columns` columns, from b.data on, with zeros for the
 * other columns. This one is for a b that is contiguous along K, as a layer's weight is. */
static void pack_columns(Panel panel, OperandLines b, int64_t columns, int64_t length) {
#pragma GCC unroll 1
    for (int64_t v = 0; v < VECTORS; v++)
        for (int64_t k = 0; k < length; k += STEP) {
            Vector square[VECTOR_LANES];
#pragma GCC unroll 1
            for (int64_t i = 0, column = v * VECTOR_LANES; i < VECTOR_LANES; i++, column++)
                square[i] = (Vector)pairs_load(b.dtype, line_at(b, column, k),
                                               column < columns ? min_i64(STEP, length - k) : 0);
            transpose_vectors(square);
#pragma GCC unroll 16
            for (int64_t i = 0; i < VECTOR_LANES; i++)
                panel[k / 2 + i][v] = (VectorBits)square[i];
        }
}

static void pack_rows(Panel panel, OperandLines b, int64_t columns, int64_t length) {
    for (int64_t k = 0; k < length; k += 2)
#pragma GCC unroll 1
        for (int64_t v = 0; v < VECTORS; v++) {
            const int64_t column = v * VECTOR_LANES, left = columns - column;
            VectorBits *pairs = &panel[k / 2][v];
            *pairs = (VectorBits){0};
            if (left <= 0) continue;
            *pairs = (VectorBits)vector_read(TN_BFLOAT16, line_at(b, 0, k), column, left) >> 16 |
                     (VectorBits)vector_read(TN_BFLOAT16, line_at(b, 0, k + 1), column, left);
        }
}

/* Returns the panel's least exponent. */
static uint8_t pack(Panel panel, OperandLines b, int64_t columns, int64_t length) {
    (b.k_stride == dtype_size(b.dtype) ? pack_columns : pack_rows)(panel, b, columns, length);
    VectorBits least = ~(VectorBits){0};
    for (int64_t p = 0; p < length / 2; p++)
        for (int v = 0; v < VECTORS; v++)
            least = pairs_least_nonzero(least, panel[p][v]);
    return least_exponent(least);
}

SPECIALISED VectorBits broadcast_pair(const char *row, int64_t pair) {
    uint32_t bits;
    memcpy(&bits, row + pair * (int64_t)sizeof bits, sizeof bits);
    return (VectorBits){0} + bits;
}

/* Adds a block's sums to `sums`, or for the `first` block overwrites them. */
static __attribute__((noinline)) void multiply_micro_tile(SumsRow *sums, const char *const *rows,
                                                          Panel panel, int64_t pairs, bool first) {
    Vector tile[ROWS][VECTORS] = {{{0}}};
    int64_t p = 0;
    do {
#pragma GCC unroll 6
        for (int i = 0; i < ROWS; i++) {
            const VectorBits a = broadcast_pair(rows[i], p);
#pragma GCC unroll 4
            for (int v = 0; v < VECTORS; v++)
                tile[i][v] = pairs_multiply_add(a, panel[p][v], tile[i][v]);
        }
    } while (++p < pairs);
#pragma GCC unroll 6
    for (int i = 0; i < ROWS; i++)
#pragma GCC unroll 4
        for (int v = 0; v < VECTORS; v++)
            sums[i][v] = first ? tile[i][v] : sums[i][v] + tile[i][v];
}

static void multiply_with_subnormals(SumsRow *sums, const char *const *rows, Panel panel,
                                     int64_t pairs, bool first) {
#pragma GCC unroll 1
    for (int i = 0; i < ROWS; i++) {
        Vector chains[VECTORS] = {{0}};
        for (int64_t p = 0; p < pairs; p++) {
            const VectorBits a = broadcast_pair(rows[i], p);
#pragma GCC unroll 4
            for (int v = 0; v < VECTORS; v++) {
                const VectorBits b = panel[p][v];
                chains[v] =
                    vector_multiply_add((Vector)(a << 16), (Vector)(b << 16),
                                        vector_multiply_add((Vector)(a & 0xffff0000),
                                                            (Vector)(b & 0xffff0000), chains[v]));
            }
        }
        for (int v = 0; v < VECTORS; v++)
            sums[i][v] = first ? chains[v] : sums[i][v] + chains[v];
    }
}

/* Asks for `bytes` of each of some lines, which need not start on a cache line. This and its caller
 * are inlined, since GCC drops the calls of a function that only prefetches. */
SPECIALISED void prefetch_lines(const char *first, int64_t stride, int64_t count, int64_t bytes) {
    for (int64_t line = 0; line < count; line++)
#pragma GCC unroll 1
        for (int64_t at = 0; at <= bytes; at += CACHE_LINE)
            __builtin_prefetch(first + line * stride + at, 0, 2);
}

/* An output tile, and the block of K that it has come to. */
typedef struct TileBlock {
    int64_t batch, top, rows, left, columns;
    int64_t k, length;
} TileBlock;

/* The micro-tiles share the prefetching of the next block of b, in this tile or in the next. */
SPECIALISED void prefetch_next_block(const Gemm *gemm, const TileBlock *block, int64_t group) {
    const OperandLines b = columns_of_b(gemm, block->batch);
    if (!lines_lie_whole(b)) return;
    const int64_t share = ceil_div(COLUMNS, ceil_div(block->rows, ROWS)),
                  k = (block->k + block->length) % gemm->k,
                  column = block->left + (k == 0 ? COLUMNS : 0) + group * share;
    prefetch_lines(line_at(b, column, k), b.line_stride, min_i64(share, COLUMNS - group * share),
                   min_i64(K_BLOCK, gemm->k - k) * b.k_stride);
}

static void multiply_block(const PairsJob *job, Workspace *space, const TileBlock *block) {
    const Gemm *gemm = job->gemm;
    const OperandLines a = rows_of_a(gemm, block->batch);
    OperandLines b = columns_of_b(gemm, block->batch);
    b.data = line_at(b, block->left, block->k);
    const uint8_t b_exponent = pack(space->panel, b, block->columns, block->length),
                  *a_exponents =
                      job->exponents + block->batch * job->row_groups + block->top / ROWS;
    const int64_t size = dtype_size(gemm->output_dtype);
    for (int64_t group = 0; group * ROWS < block->rows; group++) {
        const int64_t row = block->top + group * ROWS, rows = min_i64(ROWS, gemm->m - row),
                      finished = block->k + block->length == gemm->k ? rows : 0;
        const char *lines[ROWS];
        for (int64_t i = 0; i < ROWS; i++)
            lines[i] = line_at(a, row + min_i64(i, rows - 1), block->k);
        prefetch_next_block(gemm, block, group);
        prefetch_lines(gemm->output +
                           ((block->batch * gemm->m + row) * gemm->n + block->left) * size,
                       gemm->n * size, finished, COLUMNS * size);
        SumsRow *sums = space->sums + group * ROWS;
        if (stays_normal(a_exponents[group], b_exponent))
            multiply_micro_tile(sums, lines, space->panel, block->length / 2, block->k == 0);
        else
            multiply_with_subnormals(sums, lines, space->panel, block->length / 2, block->k == 0);
        for (int64_t i = 0; i < finished; i++)
            finish_run(gemm, (GemmPosition){block->batch, row + i, block->left}, false,
                       (Value *)sums[i], block->columns);
    }
}

static void multiply_tile(const void *context, int64_t task, int worker) {
    const PairsJob *job = context;
    const Gemm *gemm = job->gemm;
    TileBlock block = {.batch = task / job->column_tiles / job->row_tiles,
                       .top = task / job->column_tiles % job->row_tiles * job->tile_rows,
                       .left = task % job->column_tiles * COLUMNS};
    block.rows = min_i64(job->tile_rows, gemm->m - block.top);
    block.columns = min_i64(COLUMNS, gemm->n - block.left);
    for (; block.k < gemm->k && !poll_interrupt(); block.k += K_BLOCK) {
        block.length = min_i64(K_BLOCK, gemm->k - block.k);
        multiply_block(job, &job->workspaces[worker], &block);
    }
}

bool multiplies_in_pairs(const Launch *launch, const void *problem) {
    (void)launch;
    const Gemm *gemm = problem;
    return gemm->a.dtype == TN_BFLOAT16 && gemm->a.column_stride == 1 && gemm->k % 2 == 0 &&
           (gemm->b.dtype == TN_BFLOAT16 ||
            (gemm->b.dtype == TN_INT8 && gemm->b.row_stride == 1)) &&
           processor_multiplies_pairs();
}

bool gains_by_pairs(const Launch *launch, const void *problem) {
    (void)launch;
    const Gemm *gemm = problem;
    return gemm->m >= FEWEST_ROWS && gemm->n >= COLUMNS / 2 && pairs_multiply_faster();
}

tn_status cpu_gemm_bfloat16(Launch *launch, const void *problem) {
    enum { TASKS_PER_THREAD = 4, FEWEST_TILE_ROWS = 8 * ROWS, THREADED_PRODUCTS = 32 * GRAIN };
    const Gemm *gemm = problem;
    PairsJob job = {gemm, ceil_div(gemm->m, ROWS), .column_tiles = ceil_div(gemm->n, COLUMNS)};
    const int64_t strips = gemm->batch * job.column_tiles;
    const int threads =
        gemm->batch * gemm->m * gemm->n < THREADED_PRODUCTS / gemm->k ? 1 : launch->threads;
    const int64_t for_threads = threads > 1
                                    ? min_i64(ceil_div((int64_t)TASKS_PER_THREAD * threads, strips),
                                              ceil_div(gemm->m, FEWEST_TILE_ROWS))
                                    : 1;
    job.tile_rows =
        ROWS * ceil_div(job.row_groups, max_i64(ceil_div(gemm->m, MOST_TILE_ROWS), for_threads));
    job.row_tiles = ceil_div(gemm->m, job.tile_rows);
    const int64_t tasks = strips * job.row_tiles, groups = gemm->batch * job.row_groups,
                  workers = min_i64(threads, tasks);
    void *memory;
    TRY(launch->scratch(launch, &memory, workers * (int64_t)sizeof(Workspace) + groups));
    job.workspaces = memory;
    job.exponents = (uint8_t *)(job.workspaces + workers);
    parallel_for(threads, groups, scan_row_group, &job);
    parallel_for((int)workers, tasks, multiply_tile, &job);
    return TN_OK;
}
#endif
