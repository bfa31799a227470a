/* What a tree means, for every executor: which slot takes which elements, and which merge. */
#pragma once

#include "backends/replay/fold.h"

/* Element `begin` + i goes to slot first_slot + i / burst % slots * slot_step of its hand. */
typedef struct Deal {
    int64_t begin, end;
    int64_t first_slot, slots, slot_step, burst;
    bool unfused;
} Deal;

FORMULA Deal plain_deal(int64_t begin, int64_t end, int64_t slots) {
    const Deal deal = {begin, end, 0, slots, 1, 1, false};
    return deal;
}

/* A row's elements before its whole packs, in them, and after them. */
enum { HEAD, BODY, TAIL, DEALS };

FORMULA bool has_own_tail(const Tree *tree) {
    return tree->edges == EDGES_TAIL_LAST || tree->edges == EDGES_TAIL_BESIDE;
}

/* `shift` is how far past a pack's boundary the row starts. */
FORMULA void deals_of(Deal *deals, const Tree *tree, int64_t begin, int64_t end, int64_t shift) {
    const bool to_threads = tree->edges == EDGES_TO_THREADS, singly = tree->edges == EDGES_SINGLY;
    const int64_t edge_slots = to_threads ? tree->pack : tree->slots;
    const int64_t body =
        (to_threads || singly) && shift > 0 ? min_i64(begin + edge_slots - shift, end) : begin;
    const int64_t tail = body + round_down(end - body, singly ? tree->slots * tree->pack
                                                       : tree->edges == EDGES_DEALT ? 1
                                                                                    : tree->pack);
    deals[HEAD] = plain_deal(begin, body, edge_slots - shift);
    deals[BODY] = plain_deal(body, tail, tree->slots);
    deals[TAIL] = plain_deal(tail, end, has_own_tail(tree) ? 1 : edge_slots);
    deals[BODY].burst = tree->burst;
    deals[BODY].unfused = tree->unfused_group > 0;
    deals[HEAD].slot_step = deals[TAIL].slot_step = to_threads ? tree->pack : 1;
    deals[HEAD].first_slot = shift * deals[HEAD].slot_step;
}

FORMULA int64_t shift_of(const Folding *folding, int64_t start_offset) {
    const Tree *tree = &folding->order.tree;
    if (tree->edges != EDGES_TO_THREADS && tree->edges != EDGES_SINGLY) return 0;
    return (tree->misalignment + start_offset / dtype_size(folding->input.dtype)) % tree->pack;
}

/* The index of a hand's `i`th row. After the last turn the pattern starts again, which happens only
 * when the order was made for a shorter sum. */
FORMULA int64_t row_taken(const Hands *hands, int64_t hand, int64_t i) {
    if (hands->turns == 0 && hands->turn == 1) return i * hands->count + hand;
    const int64_t regular = hands->turns * hands->turn, period = regular + hands->last_turn;
    const int64_t place = hands->turns ? i % period : i, first_row = (i - place) * hands->count;
    if (hands->turns == 0 || place < regular)
        return first_row + (place / hands->turn * hands->count + hand) * hands->turn +
               place % hands->turn;
    return first_row + regular * hands->count + hand * hands->last_turn + place - regular;
}

/* Of the elements from `begin` to `end` - 1, in rows of `length`. False past the last row. */
FORMULA bool deals_of_row(Deal *deals, const Tree *tree, int64_t begin, int64_t end, int64_t length,
                          int64_t shift, int64_t row) {
    const int64_t start = begin + row * length - tree->hands.lead, first = max_i64(start, begin);
    if (start >= end) return false;
    deals_of(deals, tree, first, clamp_i64(start + length, first, end), shift);
    deals[BODY].first_slot = first - start;
    return true;
}

/* One round of merges: slot i of the result is made of `count` slots, `stride` apart. */
typedef struct Level {
    int64_t live;   /* the slots that come in, */
    int64_t padded; /* with the empty ones that take part */
    int64_t remaining;
    int64_t count, stride;
    Blend blend;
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

static inline int64_t add_stage_levels(Levels *levels, const Rule *rule, Stage stage,
                                       int64_t live) {
    if (stage.merge == MERGE_IN_TURN || stage.merge == MERGE_ONTO_EMPTY) {
        const bool onto_empty = stage.merge == MERGE_ONTO_EMPTY;
        const Level level = {
            live,        live,         0,
            stage.count, stage.stride, onto_empty ? rule->blend : rule->blend_in_turn,
            onto_empty};
        return add_level(levels, level);
    }
    for (int64_t count = stage.count; count > 1; count /= 2) {
        const int64_t stride =
            stage.merge == MERGE_HALVES ? stage.stride * count / 2 : stage.stride;
        const Level level = {live, round_up(live, count * stage.stride), 0, 2, stride, rule->blend,
                             false};
        live = add_level(levels, level);
    }
    return live;
}

/* Whatever the stages leave is merged in turn, so that every tree ends in one slot. */
static inline void list_levels(Levels *levels, const Folding *folding) {
    const Tree *tree = &folding->order.tree;
    int64_t live = levels->capacity = tree->slots * tree->hands.count;
    levels->count = 0;
    if (folding->survivors > 1) return;
    for (int i = 0; i < tree->stage_count; i++)
        live = add_stage_levels(levels, &folding->rule, tree->stages[i], live);
    const Stage rest = {MERGE_IN_TURN, (int)live, 1};
    if (live > 1) add_stage_levels(levels, &folding->rule, rest, live);
}
