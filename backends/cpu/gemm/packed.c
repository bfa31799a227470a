/* A task owns a tile of the output and keeps its sums as Values until the end, so that they are
 * rounded once. It packs its own operands, and waits for no other task. The exception is tiles with
 * few rows, which would each pack the same columns of b: then b is packed once, beforehand. */
#include "backends/cpu/gemm/packed.h"

#include "backends/cpu/gemm/sharing.h"
#include "backends/cpu/simd/transpose.h"
#include "runtime/interrupt.h"
#include "runtime/parallel.h"

enum {
    /* A block of a stays in the second-level cache while panels of b pass through the first. */
    BLOCK_ROWS = 96,
    TILE_ROWS = 8 * BLOCK_ROWS,
    TILE_COLUMNS = 512,
    SMALLEST_TILE = 64,
    LOWEST_TILE = 36,
    LOW_TILE = 2 * BLOCK_ROWS,
    MOST_SHARED_BYTES = 16 << 20,
    FEW_COLUMNS = 1024 / sizeof(Value), /* whose panels stay in the second-level cache */
    LINE = CACHE_LINE / sizeof(Value),
};

typedef struct PackedGemmJob {
    const PackedGemm *matmul;
    MicroKernel kernel;
    int64_t tile_rows, tile_columns;
    int64_t tiles_down, tiles_across;
    int64_t k_count;
    int64_t sum_rows;       /* of a tile, whose sums are held at once */
    int64_t workspace_size; /* per worker: sums, packed b, packed a */
    Value *workspaces;
    Value *shared_b; /* NULL, or [batch][tiles across][k][tile columns], packed by blocks of K */
} PackedGemmJob;

/* This and the next pack `count` lines into panels, each [length][width] and padded with zeros. */
SPECIALISED void pack_whole_lines(int64_t width, int64_t length, Value *restrict packed,
                                  const GemmOperand *source, OperandPart part, int64_t count,
                                  int64_t k_count) {
    enum { SIZE = sizeof(Value), SIDE = SQUARE_BYTES / SIZE };
    static const Value zeros[K_BLOCK];
    _Alignas(CACHE_LINE) Value buffers[MR + NR][K_BLOCK];
    const char *lines[MR + NR];
    for (int64_t first = 0; first < count; first += width, packed += width * length) {
        for (int64_t i = 0; i < width; i++)
            lines[i] =
                (const char *)(first + i < count
                                   ? source->read(source->operand, buffers[i], part.batch,
                                                  part.first_line + first + i, part.start, k_count)
                                   : zeros);
        int64_t p = 0;
        for (; p + SIDE <= k_count; p += SIDE) {
#pragma GCC unroll 8
            for (int64_t next = 0; next < width; next += SIDE) {
                const int64_t i = min_i64(next, width - SIDE); /* the last square may overlap */
                transpose_square(SIZE, (char *)(packed + p * width + i), width * SIZE, lines + i,
                                 p * SIZE);
            }
        }
        for (; p < k_count; p++)
            for (int64_t i = 0; i < width; i++)
                packed[p * width + i] = ((const Value *)lines[i])[p];
    }
}

SPECIALISED void pack_interleaved_lines(int64_t width, int64_t length, Value *restrict packed,
                                        const GemmOperand *source, OperandPart part, int64_t count,
                                        int64_t k_count) {
    RunBuffer buffer;
    const int64_t whole = count / width * width;
    for (int64_t p = 0; p < k_count; p++) {
        const Value *values = source->read(source->operand, buffer.values, part.batch,
                                           part.first_line, part.start + p, count);
        for (int64_t first = 0; first < whole; first += width)
            memcpy(packed + first * length + p * width, values + first,
                   (size_t)width * sizeof(Value));
        for (int64_t i = 0; whole < count && i < width; i++)
            packed[whole * length + p * width + i] = whole + i < count ? values[whole + i] : 0;
    }
}

SPECIALISED void pack_as(int64_t width, Panels panels, const GemmOperand *source, OperandPart part,
                         int64_t count, int64_t k_count) {
    if (source->reads_along)
        pack_whole_lines(width, panels.length, panels.values, source, part, count, k_count);
    else
        pack_interleaved_lines(width, panels.length, panels.values, source, part, count, k_count);
}

void pack_panels(Panels panels, const GemmOperand *source, OperandPart part, int64_t count,
                 int64_t k_count) {
    if (panels.width == MR)
        pack_as(MR, panels, source, part, count, k_count);
    else
        pack_as(NR, panels, source, part, count, k_count);
}

/* A tile's sums are stored as micro-tiles, in column-major order. */
static Value *micro_tile_at(Value *sums, const PackedGemmJob *job, int64_t row, int64_t column) {
    return sums + column * job->sum_rows + row * NR;
}

/* Some rows of a tile, for one block of K. */
typedef struct RowBlock {
    OperandPart part;
    int64_t row, rows, columns, k_count;
    Value *sums, *a;
    const Value *b;
    bool first;
} RowBlock;

static void finish_block(const PackedGemmJob *job, const RowBlock *block, int64_t first_column) {
    RunBuffer line;
    for (int64_t row = 0; row < block->rows; row++) {
        for (int64_t column = 0; column < block->columns; column += NR)
            memcpy(line.values + column, micro_tile_at(block->sums, job, block->row + row, column),
                   NR * sizeof(Value));
        job->matmul->finish(
            job->matmul->problem,
            (GemmPosition){block->part.batch, block->part.first_line + row, first_column},
            line.values, block->columns);
    }
}

static void multiply_block(const PackedGemmJob *job, const RowBlock *block) {
    const int64_t k_count = block->k_count;
    pack_panels((Panels){block->a, MR, k_count}, &job->matmul->a, block->part, block->rows,
                k_count);
    for (int64_t column = 0; column < block->columns; column += NR)
        for (int64_t row = 0; row < block->rows; row += MR)
            job->kernel.multiply(
                &job->kernel, micro_tile_at(block->sums, job, block->row + row, column),
                block->a + row * k_count, block->b + column * k_count, k_count, block->first);
}

/* With few columns, packing a would take as long as multiplying. So a micro-tile's rows of a stay
 * in the first-level cache while b passes, and the next micro-tile's rows are prefetched. */
static void multiply_unpacked_block(const PackedGemmJob *job, const RowBlock *block) {
    const GemmOperand *a = &job->matmul->a;
    const int64_t k_count = block->k_count,
                  share = round_up(ceil_div(k_count, ceil_div(block->columns, NR)), LINE);
    const Value *rows[BLOCK_ROWS + MR] = {0};
    for (int64_t row = 0; row < round_up(block->rows, MR) + MR; row++)
        rows[row] = row < block->rows
                        ? a->read(a->operand, block->a + row * k_count, block->part.batch,
                                  block->part.first_line + row, block->part.start, k_count)
                        : rows[row - 1];
    for (int64_t row = 0; row < block->rows; row += MR) {
        for (int64_t column = 0, fetched = 0; column < block->columns; column += NR) {
            for (const int64_t end = min_i64(fetched + share, k_count); fetched < end;
                 fetched += LINE)
                for (int64_t next = row + MR; next < row + 2 * (int64_t)MR; next++)
                    __builtin_prefetch(rows[next] + fetched);
            job->kernel.multiply_rows(micro_tile_at(block->sums, job, block->row + row, column),
                                      rows + row, block->b + column * k_count, k_count,
                                      block->columns - column, block->first);
        }
    }
}

static void pack_b(const PackedGemmJob *job, Value *packed, OperandPart part) {
    const PackedGemm *matmul = job->matmul;
    const int64_t k_count = min_i64(K_BLOCK, matmul->k - part.start);
    pack_panels((Panels){packed, NR, k_count}, &matmul->b, part,
                min_i64(job->tile_columns, matmul->n - part.first_line), k_count);
}

static Value *shared_part(const PackedGemmJob *job, OperandPart part) {
    const int64_t b_tile = part.batch * job->tiles_across + part.first_line / job->tile_columns;
    return job->shared_b + (b_tile * job->matmul->k + part.start) * job->tile_columns;
}

static void pack_shared_part(const void *context, int64_t task, int worker) {
    (void)worker;
    const PackedGemmJob *job = context;
    const int64_t stretches = ceil_div(job->matmul->k, K_BLOCK), b_tile = task / stretches;
    const OperandPart part = {b_tile / job->tiles_across,
                              b_tile % job->tiles_across * job->tile_columns,
                              task % stretches * K_BLOCK};
    pack_b(job, shared_part(job, part), part);
}

static void multiply_tile(const void *context, int64_t task, int worker) {
    const PackedGemmJob *job = context;
    const PackedGemm *matmul = job->matmul;
    const GemmPosition corner = {task / job->tiles_across / job->tiles_down,
                                 task / job->tiles_across % job->tiles_down * job->tile_rows,
                                 task % job->tiles_across * job->tile_columns};
    const int64_t rows = min_i64(job->tile_rows, matmul->m - corner.row),
                  columns = min_i64(job->tile_columns, matmul->n - corner.column);
    Value *sums = job->workspaces + worker * job->workspace_size;
    Value *own_b = sums + job->sum_rows * job->tile_columns;
    Value *packed_a = own_b + job->k_count * job->tile_columns;

    const bool packs_a =
        !job->kernel.multiply_rows || !matmul->a.reads_along || columns > FEW_COLUMNS;

    for (int64_t start = 0; start < matmul->k && !poll_interrupt(); start += K_BLOCK) {
        const int64_t k_count = min_i64(K_BLOCK, matmul->k - start);
        const OperandPart part = {corner.batch, corner.column, start};
        Value *packed_b = job->shared_b ? shared_part(job, part) : own_b;
        if (!job->shared_b) pack_b(job, packed_b, part);
        for (int64_t row = 0; row < rows; row += BLOCK_ROWS) {
            const RowBlock block = {{corner.batch, corner.row + row, start},
                                    row % job->sum_rows,
                                    min_i64(BLOCK_ROWS, rows - row),
                                    columns,
                                    k_count,
                                    .sums = sums,
                                    .a = packed_a,
                                    .b = packed_b,
                                    .first = start == 0};
            (packs_a ? multiply_block : multiply_unpacked_block)(job, &block);
            if (start + k_count == matmul->k) finish_block(job, &block, corner.column);
        }
    }
}

/* Large tiles need the least packing, so they are cut only to keep every thread busy. */
static void choose_tiles(PackedGemmJob *job, int threads) {
    const PackedGemm *matmul = job->matmul;
    int64_t down = ceil_div(matmul->m, TILE_ROWS), across = ceil_div(matmul->n, TILE_COLUMNS);
    for (;;) {
        job->tile_rows = round_up(ceil_div(matmul->m, down), MR);
        job->tile_columns = round_up(ceil_div(matmul->n, across), NR);
        job->tiles_down = ceil_div(matmul->m, job->tile_rows);
        job->tiles_across = ceil_div(matmul->n, job->tile_columns);
        if (shares_out_evenly(matmul->batch * job->tiles_down * job->tiles_across, threads)) return;
        const bool is_narrow = job->tile_columns <= SMALLEST_TILE;
        if (is_narrow && job->tile_rows <= LOWEST_TILE) return;
        ++*(is_narrow || job->tile_rows > job->tile_columns ? &down : &across);
    }
}

tn_status multiply_packed(Launch *launch, const PackedGemm *matmul, MicroKernel kernel) {
    const bool small = matmul->batch * matmul->m * matmul->n < SERIAL_WORK / matmul->k;
    PackedGemmJob job = {
        .matmul = matmul, .kernel = kernel, .k_count = min_i64(matmul->k, K_BLOCK)};
    choose_tiles(&job, small ? 1 : launch->threads);
    const int64_t tasks = matmul->batch * job.tiles_down * job.tiles_across;
    const int threads = small ? 1 : (int)min_i64(launch->threads, tasks);
    /* With one block of K, each block of rows is finished before the next one starts. */
    job.sum_rows = matmul->k > K_BLOCK ? job.tile_rows : min_i64(job.tile_rows, BLOCK_ROWS);
    job.workspace_size = round_up(
        (job.sum_rows + job.k_count) * job.tile_columns + BLOCK_ROWS * job.k_count, CACHE_LINE);
    const int64_t b_tiles = matmul->batch * job.tiles_across,
                  b_tile_size = matmul->k * job.tile_columns;
    const bool shares_b = job.tiles_down > 1 && job.tile_rows <= LOW_TILE &&
                          b_tiles <= MOST_SHARED_BYTES / (int64_t)sizeof(Value) / b_tile_size;
    const int64_t bytes = (threads * job.workspace_size + (shares_b ? b_tiles * b_tile_size : 0)) *
                          (int64_t)sizeof(Value);
    void *memory;
    TRY(launch->scratch(launch, &memory, bytes));
    job.workspaces = memory;
    if (shares_b) {
        job.shared_b = job.workspaces + threads * job.workspace_size;
        parallel_for(threads, b_tiles * ceil_div(matmul->k, K_BLOCK), pack_shared_part, &job);
    }
    parallel_for(threads, tasks, multiply_tile, &job);
    return TN_OK;
}
