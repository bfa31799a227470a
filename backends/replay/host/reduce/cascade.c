/* The orders of PyTorch's CPU that keep a stack of partial results. */
#include "backends/replay/host/reduce/output_tile.h"

enum {
    STREAMS = 4,
    CASCADE_LEVELS = 4,
    CARRY_BLOCK = 16,
    MOST_LANES = 8,
    TOTAL = FREE_SLOT,
    STACK
};

int64_t cascade_slots(const Folding *folding) {
    const int64_t depth = ceil_log2(element_count(&folding->input));
    return 1 + MOST_LANES * max_i64((int64_t)STREAMS * CASCADE_LEVELS, depth + 3);
}

/* The columns around an output's that are all in whole groups, or all not. */
typedef struct Columns {
    int64_t end;
    bool grouped;
} Columns;

static Columns columns_at(const Cascade *cascade, int64_t column) {
    int64_t begin = 0, end = 0;
    for (int64_t cut = cascade->thread_columns; end <= column; cut += cascade->thread_columns) {
        begin = end;
        end = cut >= cascade->columns ? cascade->columns : round_down(cut, cascade->cut_multiple);
    }
    const int64_t group =
        STREAMS * (int64_t)(end - begin >= cascade->vector_columns ? cascade->group_lanes : 1);
    const int64_t grouped_end = begin + round_down(end - begin, group);
    return column < grouped_end ? (Columns){grouped_end, true} : (Columns){end, false};
}

int64_t like_columns(const Cascade *cascade, int64_t output) {
    if (!cascade->columns) return INT64_MAX;
    const int64_t within = output % (cascade->columns * cascade->column_repeat);
    return columns_at(cascade, within / cascade->column_repeat).end * cascade->column_repeat -
           within;
}

static int64_t vector_length(const OutputTile *tile) {
    const Cascade *cascade = &tile->folding->order.cascade;
    return cascade->adds_halves && tile->folding->rule.step == STEP_SUM ? 2 * cascade->lanes
                                                                        : cascade->lanes;
}

static void deal_plainly(const OutputTile *tile, Step step, int64_t first, int64_t slots,
                         int64_t begin, int64_t count) {
    const Deal deal = plain_deal(begin, begin + count, slots);
    follow_assignment(tile, step, &deal, first, 0, slots);
}

static void deal_vectors(const OutputTile *tile, int64_t first, int64_t streams, int64_t begin,
                         int64_t vectors) {
    const Folding *folding = tile->folding;
    const int64_t lanes = folding->order.cascade.lanes, half = lanes * tile->width;
    if (vector_length(tile) == lanes) {
        deal_plainly(tile, folding->rule.step, first, streams * lanes, begin, vectors * lanes);
        return;
    }
    RunBuffer buffer, sums;
    for (int64_t done = 0, count; done < vectors; done += count) {
        count = min_i64(round_down(RUN / (2 * half), streams), vectors - done);
        const Value *x = read_tile(tile, buffer.values, folding->input.data,
                                   begin + done * 2 * lanes, count * 2 * lanes);
        for (int64_t v = 0; v < count; v++)
            for (int64_t i = 0; i < half; i++)
                sums.values[v * half + i] = x[2 * v * half + i] + x[(2 * v + 1) * half + i];
        take_run(tile, STEP_SUM, false, first, streams * lanes, sums.values, sums.values,
                 count * lanes);
    }
}

static void carry(const OutputTile *tile, int64_t level, int64_t slots) {
    combine_into(tile, tile->folding->rule.blend, STACK + level * slots,
                 STACK + (level - 1) * slots, slots);
    clear_slots(tile, STACK + (level - 1) * slots, slots);
}

static void collapse(const OutputTile *tile, int64_t levels, int64_t slots) {
    for (int64_t level = 1; level < levels; level++)
        combine_into(tile, tile->folding->rule.blend, STACK, STACK + level * slots, slots);
}

/* Leaves each stream's sums at the bottom of the stack. */
static void run_cascades(const OutputTile *tile, int64_t streams, int64_t begin, int64_t rounds) {
    const int64_t slots = streams * tile->folding->order.cascade.lanes,
                  round = streams * vector_length(tile);
    const int64_t block = INT64_C(1) << max_i64(4, ceil_log2(rounds) / CASCADE_LEVELS);
    const int64_t levels = rounds < block ? 1 : CASCADE_LEVELS;
    clear_slots(tile, STACK, levels * slots);
    for (int64_t done = 0, count; done < rounds; done += count) {
        count = min_i64(block, rounds - done);
        deal_vectors(tile, STACK, streams, begin + done * round, count * streams);
        for (int64_t level = 1, full = block; level < levels && (done + count) % full == 0;
             level++, full *= block)
            carry(tile, level, slots);
    }
    collapse(tile, levels, slots);
}

/* The elements after the last whole vector come first, and then the lanes. */
static int64_t gather_lanes(const OutputTile *tile, int64_t tail, int64_t end) {
    const Rule *rule = &tile->folding->rule;
    clear_slots(tile, TOTAL, 1);
    deal_plainly(tile, rule->tail_step, TOTAL, 1, tail, end - tail);
    for (int64_t lane = 0; lane < tile->folding->order.cascade.lanes; lane++)
        combine_into(tile, rule->blend_in_turn, TOTAL, STACK + lane, 1);
    return TOTAL;
}

int64_t reduce_cascade(const OutputTile *tile, int64_t begin, int64_t end) {
    const Cascade *cascade = &tile->folding->order.cascade;
    const bool grouped =
        cascade->columns &&
        columns_at(cascade, tile->first_output / cascade->column_repeat % cascade->columns).grouped;
    Folding scalar;
    OutputTile adapted = *tile;
    if (cascade->lanes > 1 && end - begin < vector_length(tile)) { /* a thread's piece of a row */
        scalar = *tile->folding;
        scalar.order.cascade = (Cascade){.lanes = 1};
        adapted.folding = &scalar;
        tile = &adapted;
    }
    const int64_t lanes = tile->folding->order.cascade.lanes, length = vector_length(tile);
    const int64_t streams = grouped ? 1 : STREAMS, vectors = (end - begin) / length;
    run_cascades(tile, streams, begin, vectors / streams);
    deal_vectors(tile, STACK, 1, begin + round_down(vectors, streams) * length, vectors % streams);
    for (int64_t stream = 1; stream < streams; stream++)
        combine_into(tile, tile->folding->rule.blend, STACK, STACK + stream * lanes, lanes);
    return gather_lanes(tile, begin + vectors * length, end);
}

int64_t reduce_carries(const OutputTile *tile, int64_t begin, int64_t end) {
    const Folding *folding = tile->folding;
    const int64_t lanes = folding->order.cascade.lanes,
                  length = folding->order.cascade.adds_halves ? 2 * lanes : lanes;
    const int64_t vectors = (end - begin) / length, blocks = ceil_div(vectors, CARRY_BLOCK);
    const int64_t levels = max_i64(ceil_log2(blocks), 1), fresh = STACK + levels * lanes;
    clear_slots(tile, STACK, levels * lanes);
    for (int64_t block = 0; block < blocks; block++) {
        clear_slots(tile, fresh, length);
        deal_plainly(tile, folding->rule.step, fresh, length, begin + block * CARRY_BLOCK * length,
                     min_i64(CARRY_BLOCK, vectors - block * CARRY_BLOCK) * length);
        for (int64_t half = 0; half < length; half += lanes)
            combine_into(tile, folding->rule.blend, STACK, fresh + half, lanes);
        for (int64_t level = 1; level < levels && (block + 1) % (INT64_C(1) << level) == 0; level++)
            carry(tile, level, lanes);
    }
    collapse(tile, levels, lanes);
    return gather_lanes(tile, begin + vectors * length, end);
}
