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

int64_t cascade_slots(const PlannedReduction *planned) {
    const int64_t depth = ceil_log2(element_count(&planned->input));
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
    const Cascade *cascade = &tile->planned->order.cascade;
    return cascade->adds_halves && tile->planned->reducer.update == UPDATE_SUM ? 2 * cascade->lanes
                                                                               : cascade->lanes;
}

static void take_strided(const OutputTile *tile, Update update, int64_t first, int64_t slots,
                         int64_t begin, int64_t count) {
    const Assignment assignment = strided_assignment(begin, begin + count, slots);
    follow_assignment(tile, update, &assignment, first, 0, slots);
}

static void take_vectors(const OutputTile *tile, int64_t first, int64_t streams, int64_t begin,
                         int64_t vectors) {
    const PlannedReduction *planned = tile->planned;
    const int64_t lanes = planned->order.cascade.lanes, half = lanes * tile->width;
    if (vector_length(tile) == lanes) {
        take_strided(tile, planned->reducer.update, first, streams * lanes, begin, vectors * lanes);
        return;
    }
    RunBuffer buffer, sums;
    for (int64_t done = 0, count; done < vectors; done += count) {
        count = min_i64(round_down(RUN / (2 * half), streams), vectors - done);
        const Value *x = read_tile(tile, buffer.values, planned->input.data,
                                   begin + done * 2 * lanes, count * 2 * lanes);
        for (int64_t v = 0; v < count; v++)
            for (int64_t i = 0; i < half; i++)
                sums.values[v * half + i] = x[2 * v * half + i] + x[(2 * v + 1) * half + i];
        take_run(tile, UPDATE_SUM, false, first, streams * lanes, sums.values, sums.values,
                 count * lanes);
    }
}

static void carry(const OutputTile *tile, int64_t level, int64_t slots) {
    combine_into(tile, tile->planned->reducer.combine, STACK + level * slots,
                 STACK + (level - 1) * slots, slots);
    clear_slots(tile, STACK + (level - 1) * slots, slots);
}

static void collapse(const OutputTile *tile, int64_t levels, int64_t slots) {
    for (int64_t level = 1; level < levels; level++)
        combine_into(tile, tile->planned->reducer.combine, STACK, STACK + level * slots, slots);
}

/* Leaves each stream's sums at the bottom of the stack. */
static void run_cascades(const OutputTile *tile, int64_t streams, int64_t begin, int64_t rounds) {
    const int64_t slots = streams * tile->planned->order.cascade.lanes,
                  round = streams * vector_length(tile);
    const int64_t block = INT64_C(1) << max_i64(4, ceil_log2(rounds) / CASCADE_LEVELS);
    const int64_t levels = rounds < block ? 1 : CASCADE_LEVELS;
    clear_slots(tile, STACK, levels * slots);
    for (int64_t done = 0, count; done < rounds; done += count) {
        count = min_i64(block, rounds - done);
        take_vectors(tile, STACK, streams, begin + done * round, count * streams);
        for (int64_t level = 1, full = block; level < levels && (done + count) % full == 0;
             level++, full *= block)
            carry(tile, level, slots);
    }
    collapse(tile, levels, slots);
}

/* The elements after the last whole vector come first, and then the lanes. */
static int64_t gather_lanes(const OutputTile *tile, int64_t tail, int64_t end) {
    const Reducer *reducer = &tile->planned->reducer;
    clear_slots(tile, TOTAL, 1);
    take_strided(tile, reducer->tail_update, TOTAL, 1, tail, end - tail);
    for (int64_t lane = 0; lane < tile->planned->order.cascade.lanes; lane++)
        combine_into(tile, reducer->combine_in_turn, TOTAL, STACK + lane, 1);
    return TOTAL;
}

int64_t reduce_cascade(const OutputTile *tile, int64_t begin, int64_t end) {
    const Cascade *cascade = &tile->planned->order.cascade;
    const bool grouped =
        cascade->columns &&
        columns_at(cascade, tile->first_output / cascade->column_repeat % cascade->columns).grouped;
    PlannedReduction scalar;
    OutputTile adapted = *tile;
    if (cascade->lanes > 1 && end - begin < vector_length(tile)) { /* a thread's piece of a row */
        scalar = *tile->planned;
        scalar.order.cascade = (Cascade){.lanes = 1};
        adapted.planned = &scalar;
        tile = &adapted;
    }
    const int64_t lanes = tile->planned->order.cascade.lanes, length = vector_length(tile);
    const int64_t streams = grouped ? 1 : STREAMS, vectors = (end - begin) / length;
    run_cascades(tile, streams, begin, vectors / streams);
    take_vectors(tile, STACK, 1, begin + round_down(vectors, streams) * length, vectors % streams);
    for (int64_t stream = 1; stream < streams; stream++)
        combine_into(tile, tile->planned->reducer.combine, STACK, STACK + stream * lanes, lanes);
    return gather_lanes(tile, begin + vectors * length, end);
}

int64_t reduce_carries(const OutputTile *tile, int64_t begin, int64_t end) {
    const PlannedReduction *planned = tile->planned;
    const int64_t lanes = planned->order.cascade.lanes,
                  length = planned->order.cascade.adds_halves ? 2 * lanes : lanes;
    const int64_t vectors = (end - begin) / length, blocks = ceil_div(vectors, CARRY_BLOCK);
    const int64_t levels = max_i64(ceil_log2(blocks), 1), fresh = STACK + levels * lanes;
    clear_slots(tile, STACK, levels * lanes);
    for (int64_t block = 0; block < blocks; block++) {
        clear_slots(tile, fresh, length);
        take_strided(tile, planned->reducer.update, fresh, length,
                     begin + block * CARRY_BLOCK * length,
                     min_i64(CARRY_BLOCK, vectors - block * CARRY_BLOCK) * length);
        for (int64_t half = 0; half < length; half += lanes)
            combine_into(tile, planned->reducer.combine, STACK, fresh + half, lanes);
        for (int64_t level = 1; level < levels && (block + 1) % (INT64_C(1) << level) == 0; level++)
            carry(tile, level, lanes);
    }
    collapse(tile, levels, lanes);
    return gather_lanes(tile, begin + vectors * length, end);
}
