#include "backends/cpu/walk.h"

#include "runtime/parallel.h"

/* A tile's cache lines must outlast its rows, even where a stride maps them all to few sets. */
enum { TILE = 64 };

typedef struct Walk {
    const Loop *loop;
    int64_t grain;
    Visit *visit;
    const void *job;
    int cross_dim; /* the tiles' other dim, if there are tiles */
    Loop tiles;
} Walk;

static void walk_range(const void *job, int64_t task, int worker) {
    (void)worker;
    const Walk *walk = job;
    Cursor cursor;
    cursor_start(&cursor, walk->loop, task * walk->grain);
    for (int64_t left = min_i64(walk->grain, walk->loop->count - task * walk->grain); left > 0;) {
        const int64_t count = cursor_stretch(&cursor, left);
        walk->visit(walk->job, cursor.offsets, count);
        cursor_advance(&cursor, count);
        left -= count;
    }
}

static void walk_tile(const void *job, int64_t task, int worker) {
    (void)worker;
    const Walk *walk = job;
    Cursor cursor;
    cursor_start(&cursor, &walk->tiles, task);
    const int64_t count = min_i64(TILE, walk->loop->sizes[0] - cursor.index[0] * TILE);
    const int64_t rows =
        min_i64(TILE, walk->loop->sizes[walk->cross_dim] - cursor.index[walk->cross_dim] * TILE);
    cursor.loop = walk->loop;
    for (int64_t row = 0; row < rows; row++) {
        walk->visit(walk->job, cursor.offsets, count);
        cursor_step(&cursor, walk->cross_dim, 1);
    }
}

/* The dim along which some operand is dense, where that is not the innermost; or 0. */
static int find_cross_dim(const Loop *loop) {
    for (int i = 0; i < loop->operand_count; i++) {
        const Operand *operand = &loop->operands[i];
        for (int dim = 1; dim < loop->rank && operand->strides[0] >= TILE; dim++)
            if (operand->strides[dim] == dtype_size(operand->dtype)) return dim;
    }
    return 0;
}

static void coarsen(Loop *tiles, int dim) {
    tiles->count = tiles->count / tiles->sizes[dim] * ceil_div(tiles->sizes[dim], TILE);
    tiles->sizes[dim] = ceil_div(tiles->sizes[dim], TILE);
    for (int i = 0; i < tiles->operand_count; i++)
        tiles->operands[i].strides[dim] *= TILE;
}

void walk_in_parallel(const Launch *launch, const Loop *loop, int64_t grain, Visit *visit,
                      const void *job) {
    Walk walk; /* not initialised whole: small ops would pay for clearing `tiles` */
    walk.loop = loop;
    walk.grain = grain;
    walk.visit = visit;
    walk.job = job;
    walk.cross_dim = loop->count > grain ? find_cross_dim(loop) : 0;
    if (walk.cross_dim == 0) {
        parallel_for(launch->threads, ceil_div(loop->count, grain), walk_range, &walk);
        return;
    }
    walk.tiles = *loop;
    coarsen(&walk.tiles, 0);
    coarsen(&walk.tiles, walk.cross_dim);
    parallel_for(launch->threads, walk.tiles.count, walk_tile, &walk);
}
