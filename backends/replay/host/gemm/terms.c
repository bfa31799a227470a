#include "backends/replay/host/gemm/terms.h"

static Cut cut_in_runs(int64_t count, int64_t most_parts, int64_t run, PartMerge merge) {
    return (Cut){min_i64(most_parts, ceil_div(count, run)), run, merge, 0};
}

Cut cut_terms(const GemmPlan *plan, CutLevel level, int64_t count) {
    if (level == CUT_CHAINS)
        return cut_in_runs(count, count, plan->chain ? plan->chain : count, PARTS_IN_TURN);
    if (level == CUT_LANES) {
        const int64_t run = plan->lane_run ? plan->lane_run : ceil_div(count, plan->lanes);
        return cut_in_runs(count, plan->lanes, run, plan->lane_merge);
    }
    const int64_t run = plan->interleave
                            ? plan->interleave
                            : round_up(ceil_div(count, plan->split_k), plan->split_multiple);
    Cut cut = cut_in_runs(count, plan->split_k, run, plan->slice_merge);
    cut.short_tile = plan->short_tile;
    return cut;
}

Terms part_of_terms(const Terms *whole, Cut cut, int64_t index) {
    const int64_t run = cut.parts == 1 ? whole->count : cut.run;
    Terms part = {.whole = whole, .begin = index * run, .run = run, .period = run * cut.parts};
    const int64_t span = whole->count - part.begin;
    const int64_t length = span / part.period * run + min_i64(span % part.period, run);
    part.lead = cut.short_tile ? length % cut.short_tile : 0;
    part.gap = part.lead ? cut.short_tile - part.lead : 0;
    part.count = length + part.gap;
    return part;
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
    return merge == PARTS_BY_HALVES ? halvings : parts > 1;
}

int64_t most_partial_sums(const GemmPlan *plan) {
    return 1 + waiting_sums(plan->split_k, plan->slice_merge) +
           waiting_sums(plan->lanes, plan->lane_merge) + (plan->chain != 0) +
           (plan->partial_sums == PARTIALS_RUNNING);
}
