/* Walking a loop nest in stretches along its innermost dim. */
#pragma once

#include "backends/cpu/streaming.h"
#include "dispatch/kernel.h"
#include "dispatch/loop.h"

typedef struct Cursor {
    const Loop *loop;
    int64_t index[MAX_DIMS];
    int64_t offsets[MAX_OPERANDS]; /* in bytes */
} Cursor;

static inline void cursor_step(Cursor *cursor, int dim, int64_t steps) {
    cursor->index[dim] += steps;
    /* Most loops have two or three operands, for which vectorising this would only add work. */
#pragma GCC unroll MAX_OPERANDS
    for (int i = 0; i < cursor->loop->operand_count; i++)
        cursor->offsets[i] += steps * cursor->loop->operands[i].strides[dim];
}

static inline void cursor_start(Cursor *cursor, const Loop *loop, int64_t position) {
    cursor->loop = loop;
    cursor->index[0] = 0;
    for (int dim = 1; dim < loop->rank; dim++)
        cursor->index[dim] = 0;
    for (int i = 0; i < MAX_OPERANDS; i++)
        cursor->offsets[i] = 0;
    for (int dim = 0; position > 0; position /= loop->sizes[dim++])
        cursor_step(cursor, dim, position % loop->sizes[dim]);
}

/* How many elements lie ahead in the innermost dim, up to `limit`. */
static inline int64_t cursor_stretch(const Cursor *cursor, int64_t limit) {
    return min_i64(limit, cursor->loop->sizes[0] - cursor->index[0]);
}

/* Advances by `count` elements, which must not pass the end of the innermost dim. */
static inline void cursor_advance(Cursor *cursor, int64_t count) {
    const Loop *loop = cursor->loop;
    cursor_step(cursor, 0, count);
    for (int dim = 0; dim + 1 < loop->rank && cursor->index[dim] == loop->sizes[dim]; dim++) {
        cursor_step(cursor, dim, -loop->sizes[dim]);
        cursor_step(cursor, dim + 1, 1);
    }
}

/* `rows` stretches of `count` elements, one after another along `row_dim`. */
typedef struct Tile {
    const int64_t *offsets;
    int64_t count, rows;
    int row_dim;
} Tile;

/* Where operands lie transposed, a tile has no more elements than this. */
enum { TRANSPOSED_TILE = 64 * 64 };

static inline int64_t row_stride(const Operand *operand, const Tile *tile) {
    return tile->rows > 1 ? operand->strides[tile->row_dim] : 0;
}

/* Whether the loop's first operand, which it writes, suits streaming stores. */
static inline bool output_streams(const Loop *loop) {
    const Operand *output = &loop->operands[0];
    const int64_t size = dtype_size(output->dtype);
    bool streams = output->strides[0] == size &&
                   suits_streaming(output->data, loop->count * size, loop->sizes[0] * size);
    for (int dim = 1; streams && dim < loop->rank; dim++)
        streams = output->strides[dim] % CACHE_LINE == 0;
    for (int i = 1; streams && i < loop->operand_count; i++)
        streams = loop->operands[i].data != output->data; /* its lines would be in cache already */
    return streams;
}

typedef void Visit(const void *job, const Tile *tile);

/* Visits every element once, on any thread and in any order, about `grain` of them to a task. */
void walk_in_parallel(const Launch *launch, const Loop *loop, int64_t grain, Visit *visit,
                      const void *job);
