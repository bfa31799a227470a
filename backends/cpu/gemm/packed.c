/* A task owns a tile of the output and keeps its sums as Values until the
 * end, so that they are rounded once. It packs its own operands, and waits for no other task. Only
 * where low tiles would each pack the same columns of b are those packed beforehand, for all. */
#include "backends/cpu/gemm/packed.h"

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
    SERIAL_WORK = 1 << 19, /* multiply-adds that are done before a helper would wake */
};

typedef struct Job {
    const PackedProduct *product;
    Unit unit;
    int64_t tile_rows, tile_columns;
    int64_t tiles_down, tiles_across;
    int64_t depth;
    int64_t workspace_size; /* per worker: sums, packed b, packed a */
    Value *workspaces;
    Value *shared_b; /* NULL, or [batch][tiles across][k][tile columns], packed by stretches of k */
} Job;

/* A stretch of some of an operand's lines. */
typedef struct Part {
    int64_t batch, first_line, start;
} Part;

/* Both lay `count` lines out as panels of `width`, each [depth][width] and padded with zeros. */
SPECIALISED void pack_whole_lines(int64_t width, Value *restrict packed, const Source *source,
                                  Part part, int64_t count, int64_t depth) {
    enum { SIZE = sizeof(Value), SIDE = SQUARE_BYTES / SIZE };
    static const Value zeros[DEPTH];
    _Alignas(CACHE_LINE) Value buffers[PATCH_ROWS + PATCH_COLUMNS][DEPTH];
    const char *lines[PATCH_ROWS + PATCH_COLUMNS];
    for (int64_t first = 0; first < count; first += width, packed += width * depth) {
        for (int64_t i = 0; i < width; i++)
            lines[i] =
                (const char *)(first + i < count
                                   ? source->read(source->operand, buffers[i], part.batch,
                                                  part.first_line + first + i, part.start, depth)
                                   : zeros);
        int64_t p = 0;
        for (; p + SIDE <= depth; p += SIDE) {
#pragma GCC unroll 8
            for (int64_t next = 0; next < width; next += SIDE) {
                const int64_t i = min_i64(next, width - SIDE); /* the last square may overlap */
                transpose_square(SIZE, (char *)(packed + p * width + i), width * SIZE, lines + i,
                                 p * SIZE);
            }
        }
        for (; p < depth; p++)
            for (int64_t i = 0; i < width; i++)
                packed[p * width + i] = ((const Value *)lines[i])[p];
    }
}

SPECIALISED void pack_interleaved_lines(int64_t width, Value *restrict packed, const Source *source,
                                        Part part, int64_t count, int64_t depth) {
    RunBuffer buffer;
    const int64_t whole = count / width * width;
    for (int64_t p = 0; p < depth; p++) {
        const Value *values = source->read(source->operand, buffer.values, part.batch,
                                           part.first_line, part.start + p, count);
        for (int64_t first = 0; first < whole; first += width)
            memcpy(packed + first * depth + p * width, values + first,
                   (size_t)width * sizeof(Value));
        for (int64_t i = 0; whole < count && i < width; i++)
            packed[whole * depth + p * width + i] = whole + i < count ? values[whole + i] : 0;
    }
}

SPECIALISED void pack(int64_t width, Value *packed, const Source *source, Part part, int64_t count,
                      int64_t depth) {
    if (source->reads_along)
        pack_whole_lines(width, packed, source, part, count, depth);
    else
        pack_interleaved_lines(width, packed, source, part, count, depth);
}

/* A tile's sums lie patch by patch, each column of patches after the last. */
static Value *patch_at(Value *sums, const Job *job, int64_t row, int64_t column) {
    return sums + column * job->tile_rows + row * PATCH_COLUMNS;
}

static void start_tile(const Job *job, Value *sums, Position corner, int64_t rows,
                       int64_t columns) {
    RunBuffer line = {{0}};
    for (int64_t row = 0; row < round_up(rows, PATCH_ROWS); row++) {
        if (row < rows)
            job->product->start(job->product->problem,
                                (Position){corner.batch, corner.row + row, corner.column},
                                line.values, columns);
        for (int64_t column = 0; column < columns; column += PATCH_COLUMNS)
            memcpy(patch_at(sums, job, row, column), line.values + column,
                   PATCH_COLUMNS * sizeof(Value));
    }
}

static void finish_tile(const Job *job, Value *sums, Position corner, int64_t rows,
                        int64_t columns) {
    RunBuffer line;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column += PATCH_COLUMNS)
            memcpy(line.values + column, patch_at(sums, job, row, column),
                   PATCH_COLUMNS * sizeof(Value));
        job->product->finish(job->product->problem,
                             (Position){corner.batch, corner.row + row, corner.column}, line.values,
                             columns);
    }
}

/* Some rows of a tile, for a stretch of k. */
typedef struct Block {
    Part part;
    int64_t row, rows, columns, depth;
    Value *sums, *a;
    const Value *b;
    bool first;
} Block;

static void multiply_block(const Job *job, const Block *block) {
    const int64_t depth = block->depth;
    pack(PATCH_ROWS, block->a, &job->product->a, block->part, block->rows, depth);
    for (int64_t column = 0; column < block->columns; column += PATCH_COLUMNS)
        for (int64_t row = 0; row < block->rows; row += PATCH_ROWS)
            job->unit.multiply(&job->unit, patch_at(block->sums, job, block->row + row, column),
                               block->a + row * depth, block->b + column * depth, depth,
                               block->first);
}

/* With few columns, packing a would take as long as multiplying. So a patch's rows stay in the
 * first-level cache while b passes, and meanwhile the next patch's are fetched. */
static void multiply_unpacked_block(const Job *job, const Block *block) {
    const Source *a = &job->product->a;
    const int64_t depth = block->depth,
                  share = round_up(ceil_div(depth, ceil_div(block->columns, PATCH_COLUMNS)), LINE);
    const Value *rows[BLOCK_ROWS + PATCH_ROWS] = {0};
    for (int64_t row = 0; row < round_up(block->rows, PATCH_ROWS) + PATCH_ROWS; row++)
        rows[row] = row < block->rows
                        ? a->read(a->operand, block->a + row * depth, block->part.batch,
                                  block->part.first_line + row, block->part.start, depth)
                        : rows[row - 1];
    for (int64_t row = 0; row < block->rows; row += PATCH_ROWS) {
        for (int64_t column = 0, fetched = 0; column < block->columns; column += PATCH_COLUMNS) {
            for (const int64_t end = min_i64(fetched + share, depth); fetched < end;
                 fetched += LINE)
                for (int64_t next = row + PATCH_ROWS; next < row + 2 * (int64_t)PATCH_ROWS; next++)
                    __builtin_prefetch(rows[next] + fetched);
            job->unit.multiply_rows(patch_at(block->sums, job, block->row + row, column),
                                    rows + row, block->b + column * depth, depth,
                                    block->columns - column, block->first);
        }
    }
}

static void pack_b(const Job *job, Value *packed, Part part) {
    const PackedProduct *product = job->product;
    pack(PATCH_COLUMNS, packed, &product->b, part,
         min_i64(job->tile_columns, product->n - part.first_line),
         min_i64(DEPTH, product->k - part.start));
}

static Value *shared_part(const Job *job, Part part) {
    const int64_t strip = part.batch * job->tiles_across + part.first_line / job->tile_columns;
    return job->shared_b + (strip * job->product->k + part.start) * job->tile_columns;
}

static void pack_shared_part(const void *context, int64_t task, int worker) {
    (void)worker;
    const Job *job = context;
    const int64_t stretches = ceil_div(job->product->k, DEPTH), strip = task / stretches;
    const Part part = {strip / job->tiles_across, strip % job->tiles_across * job->tile_columns,
                       task % stretches * DEPTH};
    pack_b(job, shared_part(job, part), part);
}

static void multiply_tile(const void *context, int64_t task, int worker) {
    const Job *job = context;
    const PackedProduct *product = job->product;
    const Position corner = {task / job->tiles_across / job->tiles_down,
                             task / job->tiles_across % job->tiles_down * job->tile_rows,
                             task % job->tiles_across * job->tile_columns};
    const int64_t rows = min_i64(job->tile_rows, product->m - corner.row),
                  columns = min_i64(job->tile_columns, product->n - corner.column);
    Value *sums = job->workspaces + worker * job->workspace_size;
    Value *own_b = sums + job->tile_rows * job->tile_columns;
    Value *packed_a = own_b + job->depth * job->tile_columns;

    const bool packs_a =
        !job->unit.multiply_rows || !product->a.reads_along || columns > FEW_COLUMNS;

    if (product->start) start_tile(job, sums, corner, rows, columns);
    for (int64_t start = 0; start < product->k && !poll_interrupt(); start += DEPTH) {
        const int64_t depth = min_i64(DEPTH, product->k - start);
        const Part part = {corner.batch, corner.column, start};
        Value *packed_b = job->shared_b ? shared_part(job, part) : own_b;
        if (!job->shared_b) pack_b(job, packed_b, part);
        for (int64_t row = 0; row < rows; row += BLOCK_ROWS) {
            const Block block = {{corner.batch, corner.row + row, start},
                                 row,
                                 min_i64(BLOCK_ROWS, rows - row),
                                 columns,
                                 depth,
                                 .sums = sums,
                                 .a = packed_a,
                                 .b = packed_b,
                                 .first = start == 0 && !product->start};
            (packs_a ? multiply_block : multiply_unpacked_block)(job, &block);
        }
    }
    finish_tile(job, sums, corner, rows, columns);
}

static bool shares_out_evenly(int64_t tasks, int threads) {
    return 10 * tasks >= 9 * round_up(tasks, threads);
}

/* Large tiles pack the least; they are cut further only to keep every thread busy. */
static void choose_tiles(Job *job, int threads) {
    const PackedProduct *product = job->product;
    int64_t down = ceil_div(product->m, TILE_ROWS), across = ceil_div(product->n, TILE_COLUMNS);
    for (;;) {
        job->tile_rows = round_up(ceil_div(product->m, down), PATCH_ROWS);
        job->tile_columns = round_up(ceil_div(product->n, across), PATCH_COLUMNS);
        job->tiles_down = ceil_div(product->m, job->tile_rows);
        job->tiles_across = ceil_div(product->n, job->tile_columns);
        if (shares_out_evenly(product->batch * job->tiles_down * job->tiles_across, threads))
            return;
        const bool is_narrow = job->tile_columns <= SMALLEST_TILE;
        if (is_narrow && job->tile_rows <= LOWEST_TILE) return;
        ++*(is_narrow || job->tile_rows > job->tile_columns ? &down : &across);
    }
}

tn_status multiply_packed(Launch *launch, const PackedProduct *product, Unit unit,
                          Workspace *workspace) {
    const bool small = product->batch * product->m * product->n < SERIAL_WORK / product->k;
    Job job = {.product = product, .unit = unit, .depth = min_i64(product->k, DEPTH)};
    choose_tiles(&job, small ? 1 : launch->threads);
    const int64_t tasks = product->batch * job.tiles_down * job.tiles_across;
    const int threads = small ? 1 : (int)min_i64(launch->threads, tasks);
    job.workspace_size = round_up(
        (job.tile_rows + job.depth) * job.tile_columns + BLOCK_ROWS * job.depth, CACHE_LINE);
    const int64_t strips = product->batch * job.tiles_across,
                  strip_size = product->k * job.tile_columns;
    const bool shares_b = job.tiles_down > 1 && job.tile_rows <= LOW_TILE &&
                          strips <= MOST_SHARED_BYTES / (int64_t)sizeof(Value) / strip_size;
    const int64_t bytes = (threads * job.workspace_size + (shares_b ? strips * strip_size : 0)) *
                          (int64_t)sizeof(Value);
    if (bytes > workspace->bytes) {
        TRY(launch->scratch(launch, &workspace->memory, bytes));
        workspace->bytes = bytes;
    }
    job.workspaces = workspace->memory;
    if (shares_b) {
        job.shared_b = job.workspaces + threads * job.workspace_size;
        parallel_for(threads, strips * ceil_div(product->k, DEPTH), pack_shared_part, &job);
    }
    parallel_for(threads, tasks, multiply_tile, &job);
    return TN_OK;
}
