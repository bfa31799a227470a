#include "backends/replay/host/reduce/output_tile.h"
#include "runtime/parallel.h"

/* The workspace has a slot for tails, and two areas. Each level merges from one into the other. */
enum { TAIL_SLOT = FREE_SLOT, FIRST_AREA };

typedef struct TreeJob {
    const OutputTile *tile;
    int64_t begin, end;
    int64_t row, shift;
    int64_t chunk, chunks; /* a task takes a chunk of one row group's slots */
} TreeJob;

static bool assign_row(Assignment *assignments, const TreeJob *job, int64_t row) {
    return assign_tree_row(assignments, &job->tile->planned->order.tree, job->begin, job->end,
                           job->row, job->shift, row);
}

static void reduce_chunk(const void *context, int64_t task, int worker) {
    (void)worker;
    const TreeJob *job = context;
    const OutputTile *tile = job->tile;
    const Tree *tree = &tile->planned->order.tree;
    const int64_t row_group = task / job->chunks, first = FIRST_AREA + row_group * tree->slots;
    const int64_t from = task % job->chunks * job->chunk,
                  to = min_i64(from + job->chunk, tree->slots);
    clear_slots(tile, first + from, to - from);
    Assignment assignments[ROW_PARTS];
    for (int64_t i = 0; assign_row(assignments, job, row_taken(&tree->row_groups, row_group, i));
         i++)
        for (int part = HEAD; part < (has_own_tail(tree) ? TAIL : ROW_PARTS); part++)
            follow_assignment(tile, tile->planned->reducer.update, &assignments[part], first, from,
                              to);
}

static void take_tails(const TreeJob *job, int64_t slot) {
    const PlannedReduction *planned = job->tile->planned;
    const int64_t group = planned->order.tree.unfused_group;
    Assignment assignments[ROW_PARTS];
    for (int64_t row = 0; assign_row(assignments, job, row); row++) {
        Assignment *rest = &assignments[TAIL], grouped = *rest;
        grouped.unfused = true;
        grouped.end = rest->begin += group ? round_down(rest->end - rest->begin, group) : 0;
        follow_assignment(job->tile, planned->reducer.tail_update, &grouped, slot, 0, 1);
        follow_assignment(job->tile, planned->reducer.tail_update, rest, slot, 0, 1);
    }
}

static void copy_slots(const OutputTile *tile, int64_t to, int64_t from, int64_t count) {
    for (int part = 0; part < tile->planned->reducer.parts; part++)
        memcpy(slot_part(tile, to, part), slot_part(tile, from, part),
               (size_t)(count * tile->width) * sizeof(Value));
}

/* The last group may lack some of its members. */
static void merge_partial_group(const OutputTile *tile, const Level *level, int64_t to,
                                int64_t from, int64_t present) {
    if (!level->onto_empty) copy_slots(tile, to, from, min_i64(present, level->stride));
    for (int64_t at = level->onto_empty ? 0 : level->stride; at < present; at += level->stride)
        combine_into(tile, level->combine, to, from + at, min_i64(present - at, level->stride));
}

static void merge_level(const OutputTile *tile, const Level *level, int64_t to, int64_t from) {
    const int64_t stride = level->stride, group = level->count * stride,
                  groups = level->padded / group;
    const SlotRuns merged = {to, stride};
    clear_slots(tile, from + level->live, level->padded - level->live);
    if (level->onto_empty) clear_slots(tile, to, level->remaining);
    for (int64_t member = !level->onto_empty; groups > 0 && member < level->count; member++) {
        const SlotRuns first = member == 1 && !level->onto_empty ? (SlotRuns){from, group} : merged;
        combine_groups(tile, level->combine, merged, first,
                       (SlotRuns){from + member * stride, group}, groups, stride);
    }
    if (groups * group < level->padded)
        merge_partial_group(tile, level, to + groups * stride, from + groups * group,
                            level->padded % group);
}

int64_t reduce_tree(const OutputTile *tile, int64_t begin, int64_t end) {
    const Order *order = &tile->planned->order;
    const Tree *tree = &order->tree;
    const int64_t chunk = RUN / (tile->width * tree->vector_width);
    const TreeJob job = {tile,
                         begin,
                         end,
                         order->row && !order->rows_apart ? order->row : end - begin,
                         shift_of(tile->planned, tile->offset),
                         chunk,
                         ceil_div(tree->slots, chunk)};
    parallel_for(tile->threads, tree->row_groups.count * job.chunks, reduce_chunk, &job);

    const int64_t areas[] = {FIRST_AREA, FIRST_AREA + tile->levels->capacity};
    for (int i = 0; i < tile->levels->count; i++)
        merge_level(tile, &tile->levels->all[i], areas[(i + 1) % 2], areas[i % 2]);
    const int64_t total = areas[tile->levels->count % 2];
    if (tree->edges == EDGES_TAIL_LAST) take_tails(&job, total);
    if (tree->edges != EDGES_TAIL_BESIDE) return total;
    clear_slots(tile, TAIL_SLOT, 1);
    take_tails(&job, TAIL_SLOT);
    combine_into(tile, tile->planned->reducer.combine_in_turn, TAIL_SLOT, total, 1);
    return TAIL_SLOT;
}
