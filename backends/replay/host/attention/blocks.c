#include "backends/replay/host/attention/blocks.h"

/* Packs `width` rows from `first` on. The zeros that pad K follow its first `lead` elements. */
static void pack_rows(float *panel, int64_t width, Block block, int64_t first, int64_t lead) {
    const int64_t depth = round_up(block.columns, K_TILE), gap = depth - block.columns,
                  count = min_i64(width, block.rows - first);
    memset(panel, 0, (size_t)(depth * width) * sizeof *panel);
    for (int64_t k = 0; k < block.columns; k++) {
        const float *column = row_of(block, first) + k * block.column_stride;
        float *packed = panel + (k < lead ? k : k + gap) * width;
        for (int64_t i = 0; i < count; i++)
            packed[i] = column[i * block.row_stride];
    }
}

static void copy_block(Block to, Block from) {
    for (int64_t i = 0; i < from.rows; i++)
        for (int64_t j = 0; j < from.columns; j++)
            row_of(to, i)[j * to.column_stride] = row_of(from, i)[j * from.column_stride];
}

void multiply_blocks(BlockMatmul matmul, Block sums, Block a, Block b) {
    const int64_t depth = round_up(a.columns, K_TILE),
                  lead = matmul.short_tile_first ? a.columns % K_TILE : a.columns,
                  k_count = matmul.short_tile_first ? depth : a.columns;
    float *b_panel = matmul.panels, *a_panels = b_panel + NR * depth;
    for (int64_t i = 0; i < sums.rows; i += MR)
        pack_rows(a_panels + i * depth, MR, a, i, lead);
    for (int64_t j = 0; j < sums.columns; j += NR) {
        pack_rows(b_panel, NR, transposed(b), j, lead);
        for (int64_t i = 0; i < sums.rows; i += MR) {
            float micro_tile[MICRO_TILE] = {0};
            const Block part = {row_of(sums, i) + j * sums.column_stride,
                                min_i64(MR, sums.rows - i), min_i64(NR, sums.columns - j),
                                sums.row_stride, sums.column_stride},
                        held = {micro_tile, part.rows, part.columns, NR, 1};
            copy_block(held, part);
            multiply_panels(&matmul.products, micro_tile, a_panels + i * depth, b_panel, part.rows,
                            k_count);
            copy_block(part, held);
        }
    }
}
