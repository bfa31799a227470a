/* Attention for many queries. A *panel* of queries lies across the lanes of a few vectors, so the
 * softmax never crosses lanes. Both matmuls broadcast their other operand element by element, so
 * the keys and values are not transposed or packed. */
#include "backends/cpu/attention/tile.h"
#include "backends/cpu/simd/transpose.h"
#include "runtime/interrupt.h"

#define cpu_attention VARIANT(cpu_attention)
Kernel cpu_attention;

enum {
    KEY_BLOCK = 128,
    /* The micro-tile, MR rows of a panel's width, fills three quarters of the registers. */
    MR = VECTOR_REGISTERS / 4,
    PANEL_VECTORS = 3,
    PANEL = PANEL_VECTORS * VECTOR_LANES,
    SIDE = SQUARE_BYTES / sizeof(Value),
};

typedef struct Panel {
    Vector largest[PANEL_VECTORS], totals[PANEL_VECTORS];
    const TileRow *rows;
    int64_t row_count, vectors;
    Value *queries, *sums; /* [head size][PANEL], scaled, and [padded value size][PANEL] */
    /* The panel sees no key of the current block after the first `keys`. */
    int64_t keys;
    bool needs_mask;
} Panel;

/* The lanes beyond the last row repeat that row. */
static const TileRow *row_in_lane(const Panel *panel, int64_t lane) {
    return &panel->rows[min_i64(lane, panel->row_count - 1)];
}

/* c[i] = sum over p of a[i * row_stride + p * step] * b[p], plus c[i] * factors if there are any.
 * Each of b[p] and c[i] is a row of a panel. */
typedef struct PanelMatmul {
    Value *c;
    const Value *a, *b;
    int64_t rows, k_count, row_stride, step;
    const Vector *factors;
} PanelMatmul;

SPECIALISED void multiply_as(int64_t vectors, PanelMatmul m) {
    for (int64_t row = 0; row < m.rows; row += MR, m.a += MR * m.row_stride) {
        Vector sums[MR][PANEL_VECTORS] = {{{0}}};
        const Value *a = m.a, *b = m.b;
        for (int64_t p = 0; p < m.k_count; p++, a += m.step, b += PANEL) {
#pragma GCC unroll 8
            for (int64_t i = 0; i < MR; i++) {
                const Vector x = vector_broadcast(a[i * m.row_stride]);
#pragma GCC unroll 4
                for (int64_t v = 0; v < vectors; v++)
                    sums[i][v] =
                        vector_multiply_add(x, vector_load(b + v * VECTOR_LANES), sums[i][v]);
            }
        }
#pragma GCC unroll 8
        for (int64_t i = 0; i < MR; i++) {
#pragma GCC unroll 4
            for (int64_t v = 0; v < vectors; v++) {
                Value *c = m.c + (row + i) * PANEL + v * VECTOR_LANES;
                vector_store(c, m.factors
                                    ? vector_multiply_add(vector_load(c), m.factors[v], sums[i][v])
                                    : sums[i][v]);
            }
        }
    }
}

static __attribute__((noinline)) void multiply(int64_t vectors, const PanelMatmul *matmul) {
    if (vectors == 3)
        multiply_as(3, *matmul);
    else if (vectors == 2)
        multiply_as(2, *matmul);
    else
        multiply_as(1, *matmul);
}

/* Writes SIDE lines of `count` Values as the first columns of `to`. */
static __attribute__((noinline)) void transpose_lines(Value *to, int64_t pitch,
                                                      const char *const *lines, int64_t count) {
    enum { SIZE = sizeof(Value) };
    int64_t i = 0;
    for (; i + SIDE <= count; i += SIDE)
        transpose_square(SIZE, (char *)(to + i * pitch), pitch * SIZE, lines, i * SIZE);
    for (; i < count; i++)
        for (int64_t line = 0; line < SIDE; line++)
            to[i * pitch + line] = ((const Value *)lines[line])[i];
}

/* Fills `to`, [count][PANEL], with up to KEY_BLOCK columns of the queries or of their masks. */
static void pack_columns(Value *to, const Panel *panel, const Heads *heads, bool of_mask,
                         int64_t first, int64_t count) {
    _Alignas(CACHE_LINE) Value buffers[SIDE][KEY_BLOCK];
    const char *lines[SIDE];
    for (int64_t lane = 0; lane < panel->vectors * VECTOR_LANES; lane++) {
        const TileRow *row = row_in_lane(panel, lane);
        lines[lane % SIDE] = (const char *)read_columns(
            buffers[lane % SIDE], heads, of_mask ? row->mask : row->query, first, count);
        if (lane % SIDE == SIDE - 1) transpose_lines(to + lane + 1 - SIDE, PANEL, lines, count);
    }
}

static void start_panel(Panel *panel, const Attention *attention) {
    const int64_t size = attention->head_size;
    const Value scale = (Value)attention->scale;
    for (int64_t i = 0; i < size; i += KEY_BLOCK)
        pack_columns(panel->queries + i * PANEL, panel, &attention->query, false, i,
                     min_i64(KEY_BLOCK, size - i));
    for (int64_t v = 0; v < panel->vectors; v++) {
        panel->largest[v] = vector_broadcast(VALUE_LOWEST);
        panel->totals[v] = (Vector){0};
        for (int64_t i = v * VECTOR_LANES; i < size * PANEL; i += PANEL)
            vector_store(panel->queries + i, vector_load(panel->queries + i) * scale);
    }
    memset(panel->sums, 0, (size_t)padded(attention->value_size) * PANEL * sizeof(Value));
}

/* `buffer` has room for a panel's rows. */
static void finish_panel(const Panel *panel, const Tile *tile, Value *buffer) {
    const int64_t pitch = padded(tile->attention->value_size);
    const char *lines[SIDE];
    for (int64_t column = 0; column < pitch; column += SIDE) {
        for (int64_t i = 0; i < SIDE; i++)
            lines[i] = (const char *)(panel->sums + (column + i) * PANEL);
        transpose_lines(buffer + column, pitch, lines, round_up(panel->row_count, SIDE));
    }
    for (int64_t r = 0; r < panel->row_count; r++)
        finish_row(tile, panel->rows - tile->rows + r,
                   (RowSums){panel->largest[r / VECTOR_LANES][r % VECTOR_LANES],
                             panel->totals[r / VECTOR_LANES][r % VECTOR_LANES],
                             buffer + r * pitch});
}

/* Finds how many of a block's keys the panel needs, and whether it needs their mask. */
static void survey_block(Panel *panel, const Attention *attention, int64_t first, int64_t count) {
    static const char none[KEY_BLOCK];
    const Heads *mask = &attention->bias;
    panel->keys = attention->is_causal
                      ? clamp_i64(row_in_lane(panel, PANEL)->position + 1 - first, 0, count)
                      : count;
    panel->needs_mask = mask->data;
    if (!mask->data || mask->dtype != TN_BOOL || mask->column_stride != 1) return;
    bool hides = false, shows = false;
    for (int64_t r = 0; r < panel->row_count && !(hides && shows); r++) {
        const char *flags = panel->rows[r].mask;
        if (r > 0 && flags == panel->rows[r - 1].mask) continue;
        hides = hides || memchr(flags + first, 0, (size_t)count);
        shows = shows || memcmp(flags + first, none, (size_t)count) != 0;
    }
    panel->needs_mask = hides;
    if (!shows) panel->keys = 0;
}

static void apply_mask(Value *scores, const Panel *panel, const Heads *mask, int64_t first) {
    _Alignas(CACHE_LINE) Value buffer[KEY_BLOCK * PANEL];
    const Value *shared = NULL; /* by all the rows, as a mask of padding is */
    int64_t r = 1;
    while (r < panel->row_count && panel->rows[r].mask == panel->rows->mask)
        r++;
    if (r == panel->row_count)
        shared = read_columns(buffer, mask, panel->rows->mask, first, panel->keys);
    else
        pack_columns(buffer, panel, mask, true, first, panel->keys);
    const tn_dtype dtype = mask->dtype;
    for (int64_t v = 0; v < panel->vectors; v++)
        for (int64_t key = 0, i = v * VECTOR_LANES, end = panel->keys; key < end; key++, i += PANEL)
            vector_store(scores + i,
                         masked(dtype, vector_load(scores + i),
                                shared ? vector_broadcast(shared[key]) : vector_load(buffer + i)));
}

/* Hides the keys that come after each query, and those that pad the block to `count`. */
static void hide_later_keys(Value *scores, const Panel *panel, int64_t v, bool is_causal,
                            int64_t first, int64_t count) {
    Mask seen = (Mask){0} + (LaneMask)panel->keys;
    if (is_causal && panel->rows[v * VECTOR_LANES].position + 1 < first + panel->keys)
#pragma GCC unroll 1
        for (int64_t lane = 0; lane < VECTOR_LANES; lane++)
            seen[lane] = (LaneMask)clamp_i64(
                row_in_lane(panel, v * VECTOR_LANES + lane)->position + 1 - first, 0, panel->keys);
    for (int64_t key = seen[0]; key < count; key++)
        vector_store(scores + key * PANEL,
                     vector_select(seen > (LaneMask)key, vector_load(scores + key * PANEL),
                                   vector_broadcast(VALUE_LOWEST)));
}

static void attend_to_block(Panel *panel, const Attention *attention, ValueRows keys,
                            ValueRows values, int64_t first) {
    _Alignas(CACHE_LINE) Value scores[KEY_BLOCK * PANEL];
    Vector factors[PANEL_VECTORS];
    multiply(panel->vectors, &(PanelMatmul){scores, keys.first, panel->queries, panel->keys,
                                            attention->head_size, keys.pitch, .step = 1});
    if (panel->needs_mask) apply_mask(scores, panel, &attention->bias, first);
    const int64_t count = round_up(panel->keys, SOFTMAX_STEP);
    for (int64_t v = 0; v < panel->vectors; v++) {
        Value *own = scores + v * VECTOR_LANES;
        hide_later_keys(own, panel, v, attention->is_causal, first, count);
        const Vector largest = largest_score(panel->largest[v], own, PANEL, count),
                     shift = shift_for(largest);
        factors[v] = weight_of(panel->largest[v], shift);
        panel->largest[v] = largest;
        panel->totals[v] = vector_multiply_add(panel->totals[v], factors[v],
                                               exponentiate(own, PANEL, count, shift));
    }
    multiply(panel->vectors,
             &(PanelMatmul){panel->sums, values.first, scores, attention->value_size, panel->keys,
                            1, values.pitch, factors});
}

static bool are_finite(ValueRows rows, int64_t count, int64_t size) {
    Mask has_nan = {0};
    for (int64_t row = 0; row < count; row++)
        for (int64_t i = 0; i < size; i += VECTOR_LANES)
            has_nan |= lanes_with_nan(vector_load(rows.first + row * rows.pitch + i) * 0);
    return !mask_bits(has_nan);
}

static void attend_by_panels(const Tile *tile, Value *workspace) {
    const Attention *attention = tile->attention;
    const int64_t key_pitch = padded(attention->head_size),
                  value_pitch = padded(attention->value_size);
    Value *key_buffer = workspace, *value_buffer = key_buffer + KEY_BLOCK * key_pitch,
          *next = value_buffer + KEY_BLOCK * value_pitch;
    Panel panels[TILE_ROWS / PANEL], *end = panels;
    for (int64_t r = 0; r < tile->row_count; r += PANEL, end++) {
        const int64_t count = min_i64(PANEL, tile->row_count - r);
        *end = (Panel){.rows = tile->rows + r,
                       .row_count = count,
                       .vectors = ceil_div(count, VECTOR_LANES),
                       .queries = next,
                       .sums = next + PANEL * key_pitch};
        next = end->sums + PANEL * value_pitch;
        start_panel(end, attention);
    }
    for (int64_t first = tile->first_key; first < tile->end_key && !poll_interrupt();
         first += KEY_BLOCK) {
        const int64_t count = min_i64(KEY_BLOCK, tile->end_key - first);
        bool skips = false;
        for (Panel *panel = panels; panel < end; panel++) {
            survey_block(panel, attention, first, count);
            skips |= panel->keys < count;
        }
        ValueRows keys = {0},
                  values = load_rows(value_buffer, &attention->value,
                                     element_at(&attention->value, tile->values, first, 0), count,
                                     attention->value_size);
        /* A weight of 0 does not hide a value that is not finite: their product is NaN. */
        const bool needs_all = skips && !are_finite(values, count, attention->value_size);
        for (Panel *panel = panels; panel < end; panel++) {
            if (needs_all) panel->keys = count;
            if (panel->keys == 0) continue;
            if (!keys.first)
                keys = load_rows(key_buffer, &attention->key,
                                 element_at(&attention->key, tile->keys, first, 0), count,
                                 attention->head_size);
            attend_to_block(panel, attention, keys, values, first);
        }
    }
    for (const Panel *panel = panels; panel < end; panel++)
        finish_panel(panel, tile, value_buffer);
}

tn_status cpu_attention(Launch *launch, const void *problem) {
    return attend_by_tiles(launch, problem, (TileKernel){attend_by_panels, PANEL, KEY_BLOCK});
}
