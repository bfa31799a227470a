#include "backends/replay/host/gemm/terms.h"

static Cut cut_in_runs(int64_t count, int64_t parts, int64_t run, PartMerge merge) {
    return (Cut){min_i64(parts, ceil_div(count, run)), run, parts, .merge = merge};
}

static Cut cut_in_slices(const GemmPlan *plan, int64_t count) {
    const bool is_balanced = plan->is_balanced && !plan->interleave;
    const int64_t length = is_balanced
                               ? plan->split_multiple
                               : round_up(ceil_div(count, plan->split_k), plan->split_multiple);
    Cut cut = cut_in_runs(count, plan->split_k, plan->interleave ? plan->interleave : length,
                          plan->slice_merge);
    cut.is_balanced = is_balanced;
    cut.short_tile = plan->short_tile;
    return cut;
}

Cut cut_terms(const GemmPlan *plan, CutLevel level, int64_t count) {
    if (level == CUT_SLICES) return cut_in_slices(plan, count);
    if (level == CUT_LANES)
        return cut_in_runs(count, plan->lanes,
                           plan->lane_run ? plan->lane_run : ceil_div(count, plan->lanes),
                           plan->lane_merge);
    return cut_in_runs(count, plan->chains ? plan->chains : count,
                       plan->chain ? plan->chain : count, PARTS_IN_TURN);
}

static Terms place_part(const Terms *whole, Cut cut, int64_t index) {
    if (!cut.is_balanced && cut.parts > 1)
        return (Terms){.whole = whole,
                       .begin = index * cut.run,
                       .run = cut.run,
                       .period = cut.run * cut.parts};
    const int64_t runs = ceil_div(whole->count, cut.run), share = runs / cut.parts,
                  shorter = cut.parts - runs % cut.parts;
    return (Terms){.whole = whole,
                   .begin = (index * share + max_i64(index - shorter, 0)) * cut.run,
                   .run = (share + (index >= shorter)) * cut.run,
                   .period = runs * cut.run};
}

Terms part_of_terms(const Terms *whole, Cut cut, int64_t index) {
    Terms part = place_part(whole, cut, index);
    const int64_t span = whole->count - part.begin;
    const int64_t length = span / part.period * part.run + min_i64(span % part.period, part.run);
    part.lead = cut.short_tile ? length % cut.short_tile : 0;
    part.gap = part.lead ? cut.short_tile - part.lead : 0;
    part.count = length + part.gap;
    return part;
}

/* One of the `ways` branches that take turns at a group's parts. */
static PartGroup dealt_branch(PartGroup group, int64_t ways, int64_t index) {
    const bool exists = index < min_i64(ways, group.count);
    return (PartGroup){group.first + index * group.step, ways * group.step,
                       exists ? ceil_div(group.count - index, ways) : 0};
}

static PartGroup paired_branch(PartGroup group, int64_t index) {
    int64_t upper = 1;
    while (2 * upper < group.count)
        upper *= 2;
    const int64_t lower = group.count - upper;
    return index == 0 ? (PartGroup){group.first, 1, lower}
                      : (PartGroup){group.first + lower, 1, index == 1 ? upper : 0};
}

/* In xmma's split-K, the other slices take turns at some buffers, and the last slice's block adds
 * those to its own sums. */
static PartGroup buffered_branch(Cut cut, int64_t buffers, int64_t index) {
    const int64_t has_last = cut.parts == cut.planned_parts;
    if (index < has_last) return (PartGroup){cut.parts - 1, 1, 1};
    return dealt_branch((PartGroup){0, 1, cut.parts - has_last}, buffers, index - has_last);
}

PartGroup branch_of_group(Cut cut, PartGroup group, int64_t index) {
    switch (cut.merge) {
    case PARTS_IN_TURN: break;
    case PARTS_REVERSED: return (PartGroup){group.count - 1 - index, 1, index < group.count};
    case PARTS_LAST_FIRST: return buffered_branch(cut, cut.parts, index);
    case PARTS_BY_HALVES: return dealt_branch(group, 2, index);
    case PARTS_LAST_PAIRS: return paired_branch(group, index);
    case PARTS_FOLDED:
        if (group.step == 1) return buffered_branch(cut, ceil_div(cut.planned_parts, 2), index);
        break;
    case PARTS_IN_FOURS:
        if (group.step < 128)
            return dealt_branch(group, group.step == 1 ? 4 : group.step == 4 ? 8 : 2, index);
        break;
    }
    return (PartGroup){group.first + index * group.step, 1, index < group.count};
}

/* The run that starts with a part's term `index`, of at most `count` terms. */
static TermRun run_at(const Terms *terms, int64_t index, int64_t count) {
    if (index >= terms->count) return (TermRun){ZERO_TERMS, count};
    count = min_i64(count, terms->count - index);
    for (; terms->whole; terms = terms->whole) {
        if (index < terms->lead)
            count = min_i64(count, terms->lead - index);
        else if (index < terms->lead + terms->gap)
            return (TermRun){ZERO_TERMS, min_i64(count, terms->lead + terms->gap - index)};
        else
            index -= terms->gap;
        const int64_t turn = index < terms->run ? 0 : index / terms->run,
                      within = index - turn * terms->run;
        count = min_i64(count, terms->run - within);
        index = terms->begin + turn * terms->period + within;
    }
    return (TermRun){index, count};
}

int64_t list_term_runs(TermRun *runs, const Terms *terms, int64_t first, int64_t count) {
    int64_t listed = 0;
    for (int64_t done = 0; done < count; done += runs[listed++].count)
        runs[listed] = run_at(terms, first + done, count - done);
    return listed;
}

static int64_t waiting_sums(int64_t parts, PartMerge merge) {
    int64_t halvings = 0;
    while (INT64_C(1) << halvings < parts)
        halvings++;
    return merge == PARTS_IN_TURN ? parts > 1 : halvings;
}

int64_t most_partial_sums(const GemmPlan *plan) {
    enum { OWN_AND_ADDEND = 2 };
    return OWN_AND_ADDEND + waiting_sums(plan->split_k, plan->slice_merge) +
           waiting_sums(plan->lanes, plan->lane_merge) + (plan->chain != 0);
}
