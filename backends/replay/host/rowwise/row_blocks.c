/* Runs the portable procedure on a few rows at a time, so that its passes meet in the cache. */
#include "backends/replay/host/rowwise/row_blocks.h"

#include "backends/replay/rows.h"
#include "runtime/parallel.h"

#include <stdatomic.h>

enum {
    BLOCK_ELEMENTS = 1 << 15,
    MOST_BLOCK_ROWS = 512,
    /* What a procedure's scratch memory stays within: arrays of doubles, and odds and ends. */
    WHOLE_TEMPORARIES = 2,
    ROW_TEMPORARIES = 32,
    SPARE_BYTES = 1 << 16,
    ALIGNMENT = 64,
};

typedef struct RowBlocksJob {
    const Launch *launch;
    const Rowwise *rows;
    int64_t block_rows, arena_bytes;
    char *arenas;
    atomic_bool failed;
} RowBlocksJob;

typedef struct BlockLaunch {
    Launch launch; /* first, so that a kernel's pointer to it leads back here */
    char *free, *end;
} BlockLaunch;

static tn_status take_from_arena(Launch *launch, void **memory, int64_t bytes) {
    BlockLaunch *block = (BlockLaunch *)launch;
    if (bytes > block->end - block->free) return TN_ERROR_MEMORY;
    *memory = block->free;
    block->free += round_up(bytes, ALIGNMENT);
    return TN_OK;
}

static char *advanced(const char *data, tn_dtype dtype, int64_t elements) {
    return data ? (char *)data + elements * dtype_size(dtype) : NULL;
}

static void run_block(const void *context, int64_t index, int worker) {
    RowBlocksJob *job = (RowBlocksJob *)context;
    const int64_t first = index * job->block_rows;
    Rowwise rows = *job->rows;
    rows.rows = min_i64(job->block_rows, rows.rows - first);
    rows.input = advanced(rows.input, rows.dtype, first * rows.length);
    rows.gradient = advanced(rows.gradient, rows.dtype, first * rows.length);
    rows.output = advanced(rows.output, rows.dtype, first * rows.length);
    rows.centre = advanced(rows.centre, rows.statistic_dtype, first);
    rows.rstd = advanced(rows.rstd, rows.statistic_dtype, first);

    char *arena = job->arenas + worker * job->arena_bytes;
    BlockLaunch block = {*job->launch, arena, arena + job->arena_bytes};
    block.launch.threads = 1;
    block.launch.scratch = take_from_arena;
    if (replay_rows_in_passes(&block.launch, &rows) != TN_OK) job->failed = true;
}

static int64_t rows_per_block(const Rowwise *rows) {
    const int64_t wanted = clamp_i64(BLOCK_ELEMENTS / rows->length, 1, MOST_BLOCK_ROWS);
    return round_up(wanted, max_i64(rows->groups, 1));
}

bool has_enough_row_blocks(const Launch *launch, const void *problem) {
    const Rowwise *rows = problem;
    return ceil_div(rows->rows, rows_per_block(rows)) >= max_i64(launch->threads, 2);
}

tn_status host_row_blocks(Launch *launch, const void *problem) {
    const Rowwise *rows = problem;
    RowBlocksJob job = {launch, rows, .block_rows = rows_per_block(rows)};
    const int64_t blocks = ceil_div(rows->rows, job.block_rows);
    const int64_t doubles = job.block_rows * (WHOLE_TEMPORARIES * rows->length + ROW_TEMPORARIES);
    job.arena_bytes = round_up(doubles * (int64_t)sizeof(double) + SPARE_BYTES, ALIGNMENT);
    void *memory;
    TRY(launch->scratch(launch, &memory, launch->threads * job.arena_bytes));
    job.arenas = memory;
    parallel_for(launch->threads, blocks, run_block, &job);
    return job.failed ? OUT_OF_MEMORY() : TN_OK;
}
