#include "backends/replay/host/reduce/output_tile.h"
#include "runtime/parallel.h"

/* The workspace: a slot for tails, and two areas that levels merge to and fro. */
enum { TAIL_SLOT = FREE_SLOT, FIRST_AREA };

typedef struct Dealing {
    const Strip *strip;
    int64_t begin, end;
    int64_t row, shift;
    int64_t chunk, chunks; /* a task takes a chunk of one hand's slots */
} Dealing;

static bool deal_row(Deal *deals, const Dealing *dealing, int64_t row) {
    return deals_of_row(deals, &dealing->strip->folding->order.tree, dealing->begin, dealing->end,
                        dealing->row, dealing->shift, row);
}

static void deal_chunk(const void *job, int64_t task, int worker) {
    (void)worker;
    const Dealing *dealing = job;
    const Strip *strip = dealing->strip;
    const Tree *tree = &strip->folding->order.tree;
    const int64_t hand = task / dealing->chunks, first = FIRST_AREA + hand * tree->slots;
    const int64_t from = task % dealing->chunks * dealing->chunk,
                  to = min_i64(from + dealing->chunk, tree->slots);
    clear_slots(strip, first + from, to - from);
    Deal deals[DEALS];
    for (int64_t i = 0; deal_row(deals, dealing, row_taken(&tree->hands, hand, i)); i++)
        for (int part = HEAD; part < (has_own_tail(tree) ? TAIL : DEALS); part++)
            follow_deal(strip, strip->folding->rule.step, &deals[part], first, from, to);
}

static void take_tails(const Dealing *dealing, int64_t slot) {
    const Folding *folding = dealing->strip->folding;
    const int64_t group = folding->order.tree.unfused_group;
    Deal deals[DEALS];
    for (int64_t row = 0; deal_row(deals, dealing, row); row++) {
        Deal *rest = &deals[TAIL], grouped = *rest;
        grouped.unfused = true;
        grouped.end = rest->begin += group ? round_down(rest->end - rest->begin, group) : 0;
        follow_deal(dealing->strip, folding->rule.tail_step, &grouped, slot, 0, 1);
        follow_deal(dealing->strip, folding->rule.tail_step, rest, slot, 0, 1);
    }
}

static void copy_slots(const Strip *strip, int64_t to, int64_t from, int64_t count) {
    for (int part = 0; part < strip->folding->rule.parts; part++)
        memcpy(slot_part(strip, to, part), slot_part(strip, from, part),
               (size_t)(count * strip->width) * sizeof(Value));
}

/* The last group may lack some of its members. */
static void merge_partial_group(const Strip *strip, const Level *level, int64_t to, int64_t from,
                                int64_t present) {
    if (!level->onto_empty) copy_slots(strip, to, from, min_i64(present, level->stride));
    for (int64_t at = level->onto_empty ? 0 : level->stride; at < present; at += level->stride)
        absorb(strip, level->blend, to, from + at, min_i64(present - at, level->stride));
}

static void merge_level(const Strip *strip, const Level *level, int64_t to, int64_t from) {
    const int64_t stride = level->stride, group = level->count * stride,
                  groups = level->padded / group;
    const Runs merged = {to, stride};
    clear_slots(strip, from + level->live, level->padded - level->live);
    if (level->onto_empty) clear_slots(strip, to, level->remaining);
    for (int64_t member = !level->onto_empty; groups > 0 && member < level->count; member++) {
        const Runs first = member == 1 && !level->onto_empty ? (Runs){from, group} : merged;
        blend_groups(strip, level->blend, merged, first, (Runs){from + member * stride, group},
                     groups, stride);
    }
    if (groups * group < level->padded)
        merge_partial_group(strip, level, to + groups * stride, from + groups * group,
                            level->padded % group);
}

int64_t fold_tree(const Strip *strip, int64_t begin, int64_t end) {
    const Order *order = &strip->folding->order;
    const Tree *tree = &order->tree;
    const int64_t chunk = RUN / (strip->width * tree->burst);
    const Dealing dealing = {strip,
                             begin,
                             end,
                             order->row && !order->rows_apart ? order->row : end - begin,
                             shift_of(strip->folding, strip->offset),
                             chunk,
                             ceil_div(tree->slots, chunk)};
    parallel_for(strip->threads, tree->hands.count * dealing.chunks, deal_chunk, &dealing);

    const int64_t areas[] = {FIRST_AREA, FIRST_AREA + strip->levels->capacity};
    for (int i = 0; i < strip->levels->count; i++)
        merge_level(strip, &strip->levels->all[i], areas[(i + 1) % 2], areas[i % 2]);
    const int64_t total = areas[strip->levels->count % 2];
    if (tree->edges == EDGES_TAIL_LAST) take_tails(&dealing, total);
    if (tree->edges != EDGES_TAIL_BESIDE) return total;
    clear_slots(strip, TAIL_SLOT, 1);
    take_tails(&dealing, TAIL_SLOT);
    absorb(strip, strip->folding->rule.blend_in_turn, TAIL_SLOT, total, 1);
    return TAIL_SLOT;
}
