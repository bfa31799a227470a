/* Copies that keep every bit. */
#include "backends/cpu/direct.h"
#include "backends/cpu/simd/transpose.h"
#include "backends/cpu/walk.h"

enum { ROWS_AHEAD = 16, SHORTEST_STRETCH = 8 };

typedef struct CopyJob {
    const Loop *loop;
    bool streams;
} CopyJob;

/* One operand's part of a tile. Strides are in bytes. */
typedef struct TileOperand {
    char *data;
    int64_t stride, row_stride;
} TileOperand;

static void copy_bytes(char *to, const char *from, int64_t bytes, bool streams) {
    if (!streams) {
        memcpy(to, from, (size_t)bytes);
        return;
    }
    for (int64_t i = 0; i < bytes / (int64_t)sizeof(Value); i += VECTOR_LANES) {
        __builtin_prefetch(from + i * (int64_t)sizeof(Value) + PREFETCH_BYTES);
        vector_send(VALUE_DTYPE, to, i, true, vector_read(VALUE_DTYPE, from, i, VECTOR_LANES));
    }
}

SPECIALISED void copy_singly(int64_t size, TileOperand to, TileOperand from, int64_t count,
                             int64_t rows) {
    for (int64_t row = 0; row < rows; row++)
        for (int64_t i = 0; i < count; i++)
            memcpy(to.data + row * to.row_stride + i * to.stride,
                   from.data + row * from.row_stride + i * from.stride, (size_t)size);
}

/* Transposes a tile into dense rows. The last square in each direction overlaps the one before. */
SPECIALISED void transpose_tile(int64_t size, char *to, TileOperand from, int64_t count,
                                int64_t rows) {
    const int64_t side = SQUARE_BYTES / size;
    for (int64_t next = 0; next < count; next += side) {
        const int64_t i = min_i64(next, count - side);
        for (int64_t line = 0; count > ROWS_AHEAD && line < rows * size; line += CACHE_LINE)
            for (int64_t ahead = i + ROWS_AHEAD; ahead < i + ROWS_AHEAD + side; ahead++)
                __builtin_prefetch(from.data + ahead * from.stride + line);
        const char *columns[SQUARE_BYTES];
        for (int64_t column = 0; column < side; column++)
            columns[column] = from.data + (i + column) * from.stride;
        for (int64_t next_row = 0; next_row < rows; next_row += side) {
            const int64_t row = min_i64(next_row, rows - side);
            transpose_square(size, to + (row * count + i) * size, count * size, columns,
                             row * size);
        }
    }
}

static TileOperand transposed(TileOperand grid) {
    return (TileOperand){grid.data, grid.row_stride, grid.stride};
}

SPECIALISED void copy_tile_as(int64_t size, TileOperand to, TileOperand from, const Tile *tile,
                              bool streams) {
    const int64_t bytes = tile->count * size;
    /* The tile passes through this buffer, so that both tensors are touched in whole cache lines,
     * whatever sets those fall in. */
    _Alignas(CACHE_LINE) char buffer[TRANSPOSED_TILE * sizeof(int64_t)];
    if (to.stride == size && from.stride > size && from.row_stride == size &&
        min_i64(tile->count, tile->rows) * size >= SQUARE_BYTES) {
        const bool dense = to.row_stride == bytes;
        transpose_tile(size, dense ? to.data : buffer, from, tile->count, tile->rows);
        if (dense) return;
        from = (TileOperand){buffer, size, bytes};
    }
    if (tile->count < SHORTEST_STRETCH && tile->rows > tile->count)
        copy_singly(size, transposed(to), transposed(from), tile->rows, tile->count);
    else if (to.stride != size || from.stride != size)
        copy_singly(size, to, from, tile->count, tile->rows);
    else
        for (int64_t row = 0; row < tile->rows; row++)
            copy_bytes(to.data + row * to.row_stride, from.data + row * from.row_stride, bytes,
                       streams);
}

static TileOperand grid_of(const Loop *loop, int index, const Tile *tile) {
    const Operand *operand = &loop->operands[index];
    return (TileOperand){operand->data + tile->offsets[index], operand->strides[0],
                         row_stride(operand, tile)};
}

static void copy_tile(const void *context, const Tile *tile) {
    const CopyJob *job = context;
    const TileOperand to = grid_of(job->loop, 0, tile), from = grid_of(job->loop, 1, tile);
    switch (dtype_size(job->loop->operands[0].dtype)) {
    case 8: copy_tile_as(8, to, from, tile, job->streams); break;
    case 4: copy_tile_as(4, to, from, tile, job->streams); break;
    case 2: copy_tile_as(2, to, from, tile, job->streams); break;
    default: copy_tile_as(1, to, from, tile, job->streams); break;
    }
    finish_streaming(job->streams);
}

tn_status cpu_copy(Launch *launch, const void *problem) {
    walk_in_parallel(launch, problem, GRAIN, copy_tile,
                     &(CopyJob){problem, output_streams(problem)});
    return TN_OK;
}
