/* What a Tree means, for every executor: which elements each slot takes, and which slots merge. */
#pragma once

#include "backends/replay/planned_reduction.h"

/* Element `begin` + i goes to slot first_slot + i / vector_width % slots * slot_step of its row
 * group. */
typedef struct Assignment {
    int64_t begin, end;
    int64_t first_slot, slots, slot_step, vector_width;
    bool unfused;
} Assignment;

FORMULA Assignment strided_assignment(int64_t begin, int64_t end, int64_t slots) {
    const Assignment assignment = {begin, end, 0, slots, 1, 1, false};
    return assignment;
}

/* A row has three parts: the elements before its whole packs, in them, and after them. */
enum { HEAD, BODY, TAIL, ROW_PARTS };

FORMULA bool has_own_tail(const Tree *tree) {
    return tree->edges == EDGES_TAIL_LAST || tree->edges == EDGES_TAIL_BESIDE;
}

/* Assigns each part of a range. `shift` is how far past a pack's boundary the row starts. */
FORMULA void assign_range(Assignment *assignments, const Tree *tree, int64_t begin, int64_t end,
                          int64_t shift) {
    const bool to_threads = tree->edges == EDGES_TO_THREADS, singly = tree->edges == EDGES_SINGLY;
    const int64_t edge_slots = to_threads ? tree->pack : tree->slots;
    const int64_t body =
        (to_threads || singly) && shift > 0 ? min_i64(begin + edge_slots - shift, end) : begin;
    const int64_t tail = body + round_down(end - body, singly ? tree->slots * tree->pack
                                                       : tree->edges == EDGES_STRIDED ? 1
                                                                                      : tree->pack);
    assignments[HEAD] = strided_assignment(begin, body, edge_slots - shift);
    assignments[BODY] = strided_assignment(body, tail, tree->slots);
    assignments[TAIL] = strided_assignment(tail, end, has_own_tail(tree) ? 1 : edge_slots);
    assignments[BODY].vector_width = tree->vector_width;
    assignments[BODY].unfused = tree->unfused_group > 0;
    assignments[HEAD].slot_step = assignments[TAIL].slot_step = to_threads ? tree->pack : 1;
    assignments[HEAD].first_slot = shift * assignments[HEAD].slot_step;
}

FORMULA int64_t shift_of(const PlannedReduction *planned, int64_t start_offset) {
    const Tree *tree = &planned->order.tree;
    if (tree->edges != EDGES_TO_THREADS && tree->edges != EDGES_SINGLY) return 0;
    return (tree->misalignment + start_offset / dtype_size(planned->input.dtype)) % tree->pack;
}

/* The index of a row group's `i`th row. After the last turn the pattern starts again, which happens
 * only when the order was made for a shorter sum. */
FORMULA int64_t row_taken(const RowGroups *row_groups, int64_t row_group, int64_t i) {
    if (row_groups->turns == 0 && row_groups->turn == 1) return i * row_groups->count + row_group;
    const int64_t regular = row_groups->turns * row_groups->turn,
                  period = regular + row_groups->last_turn;
    const int64_t place = row_groups->turns ? i % period : i,
                  first_row = (i - place) * row_groups->count;
    if (row_groups->turns == 0 || place < regular)
        return first_row +
               (place / row_groups->turn * row_groups->count + row_group) * row_groups->turn +
               place % row_groups->turn;
    return first_row + regular * row_groups->count + row_group * row_groups->last_turn + place -
           regular;
}

/* Assigns one row, where the elements from `begin` to `end` - 1 form rows of `length`. Returns
 * false past the last row. */
FORMULA bool assign_tree_row(Assignment *assignments, const Tree *tree, int64_t begin, int64_t end,
                             int64_t length, int64_t shift, int64_t row) {
    const int64_t start = begin + row * length - tree->row_groups.lead,
                  first = max_i64(start, begin);
    if (start >= end) return false;
    assign_range(assignments, tree, first, clamp_i64(start + length, first, end), shift);
    assignments[BODY].first_slot = first - start;
    return true;
}

/* One round of merges: slot i of the result is made of `count` slots, `stride` apart. */
typedef struct Level {
    int64_t live;   /* the slots that come in */
    int64_t padded; /* those, and the empty ones that take part */
    int64_t remaining;
    int64_t count, stride;
    Combine combine;
    bool onto_empty;
} Level;

typedef struct Levels {
    int count;
    int64_t capacity; /* the most slots at any time */
    Level all[MAX_MERGE_ROUNDS];
} Levels;

FORMULA int64_t first_merged(const Level *level, int64_t i) {
    return i / level->stride * level->count * level->stride + i % level->stride;
}

static inline int64_t add_level(Levels *levels, Level level) {
    const int64_t group = level.count * level.stride;
    level.remaining =
        level.padded / group * level.stride + min_i64(level.padded % group, level.stride);
    levels->capacity = max_i64(levels->capacity, level.padded);
    levels->all[levels->count++] = level;
    return level.remaining;
}

static inline int64_t add_stage_levels(Levels *levels, const Reducer *reducer, MergeStage stage,
                                       int64_t live) {
    if (stage.merge == MERGE_IN_TURN || stage.merge == MERGE_ONTO_EMPTY) {
        const bool onto_empty = stage.merge == MERGE_ONTO_EMPTY;
        const Level level = {
            live,        live,         0,
            stage.count, stage.stride, onto_empty ? reducer->combine : reducer->combine_in_turn,
            onto_empty};
        return add_level(levels, level);
    }
    for (int64_t count = stage.count; count > 1; count /= 2) {
        const int64_t stride =
            stage.merge == MERGE_HALVES ? stage.stride * count / 2 : stage.stride;
        const Level level = {
            live, round_up(live, count * stage.stride), 0, 2, stride, reducer->combine, false};
        live = add_level(levels, level);
    }
    return live;
}

/* Whatever the stages leave is merged in turn, so that every tree ends in one slot. */
static inline void list_levels(Levels *levels, const PlannedReduction *planned) {
    const Tree *tree = &planned->order.tree;
    int64_t live = levels->capacity = tree->slots * tree->row_groups.count;
    levels->count = 0;
    if (planned->survivors > 1) return;
    for (int i = 0; i < tree->stage_count; i++)
        live = add_stage_levels(levels, &planned->reducer, tree->stages[i], live);
    const MergeStage rest = {MERGE_IN_TURN, (int)live, 1};
    if (live > 1) add_stage_levels(levels, &planned->reducer, rest, live);
}
