#include "backends/cpu/walk.h"

#include "runtime/parallel.h"

/* A tile's cache lines must outlast its rows, even where a stride maps them all to few sets. */
enum { TILE = 64 };

typedef struct ParallelWalk {
    const Loop *loop;
    int64_t grain;
    Visit *visit;
    const void *job;
    int cross_dim; /* the tiles' other dim, if there are tiles */
    int64_t tile_count, tile_rows;
    Loop tiles;
} ParallelWalk;

static void walk_range(const void *job, int64_t task, int worker) {
    (void)worker;
    const ParallelWalk *walk = job;
    const Loop *loop = walk->loop;
    Cursor cursor;
    cursor_start(&cursor, loop, task * walk->grain);
    for (int64_t left = min_i64(walk->grain, loop->count - task * walk->grain); left > 0;) {
        Tile tile = {cursor.offsets, cursor_stretch(&cursor, left), 1, 1};
        if (loop->rank > 1 && tile.count == loop->sizes[0])
            tile.rows = min_i64(left / tile.count, loop->sizes[1] - cursor.index[1]);
        walk->visit(walk->job, &tile);
        left -= tile.rows * tile.count;
        if (tile.rows > 1) cursor_step(&cursor, 1, tile.rows - 1);
        cursor_advance(&cursor, tile.count);
    }
}

static void walk_tile(const void *job, int64_t task, int worker) {
    (void)worker;
    const ParallelWalk *walk = job;
    const int64_t *sizes = walk->loop->sizes;
    const int dim = walk->cross_dim;
    Cursor cursor;
    cursor_start(&cursor, &walk->tiles, task);
    walk->visit(walk->job,
                &(Tile){cursor.offsets,
                        min_i64(walk->tile_count, sizes[0] - cursor.index[0] * walk->tile_count),
                        min_i64(walk->tile_rows, sizes[dim] - cursor.index[dim] * walk->tile_rows),
                        dim});
}

/* The dim along which some operand is dense, where that is not the innermost; or 0. */
static int find_cross_dim(const Loop *loop) {
    for (int i = 0; i < loop->operand_count; i++) {
        const Operand *operand = &loop->operands[i];
        const int64_t size = dtype_size(operand->dtype);
        for (int dim = 1; dim < loop->rank && operand->strides[0] > size; dim++)
            if (operand->strides[dim] == size) return dim;
    }
    return 0;
}

static void coarsen(Loop *tiles, int dim, int64_t side) {
    tiles->count = tiles->count / tiles->sizes[dim] * ceil_div(tiles->sizes[dim], side);
    tiles->sizes[dim] = ceil_div(tiles->sizes[dim], side);
    for (int i = 0; i < tiles->operand_count; i++)
        tiles->operands[i].strides[dim] *= side;
}

/* A tile that a short dim makes thin is longer in the other. */
static int64_t tile_side(int64_t other_size) {
    return round_down(TRANSPOSED_TILE / min_i64(other_size, TILE), TILE);
}

void walk_in_parallel(const Launch *launch, const Loop *loop, int64_t grain, Visit *visit,
                      const void *job) {
    if (loop->rank == 1 && loop->count <= grain) {
        static const int64_t origin[MAX_OPERANDS];
        visit(job, &(Tile){origin, loop->count, 1, 0});
        return;
    }
    ParallelWalk walk; /* not initialised whole: small ops would pay for clearing `tiles` */
    walk.loop = loop;
    walk.grain = grain;
    walk.visit = visit;
    walk.job = job;
    walk.cross_dim = find_cross_dim(loop);
    if (walk.cross_dim == 0) {
        parallel_for(launch->threads, ceil_div(loop->count, grain), walk_range, &walk);
        return;
    }
    walk.tile_count = tile_side(loop->sizes[walk.cross_dim]);
    walk.tile_rows = tile_side(loop->sizes[0]);
    walk.tiles = *loop;
    coarsen(&walk.tiles, 0, walk.tile_count);
    coarsen(&walk.tiles, walk.cross_dim, walk.tile_rows);
    parallel_for(loop->count > grain ? launch->threads : 1, walk.tiles.count, walk_tile, &walk);
}
