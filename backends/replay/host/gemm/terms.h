/* Which terms of a GEMM's sums each slice, lane and chain of a plan takes. */
#pragma once

#include "ops/gemm/plan.h"

/* A plan cuts K three times, in this order. */
typedef enum CutLevel { CUT_SLICES, CUT_LANES, CUT_CHAINS, CUT_LEVELS } CutLevel;

/* The parts take turns at runs of terms; or, if they are balanced, each takes its share of the runs
 * at once. */
typedef struct Cut {
    int64_t parts, run;
    int64_t planned_parts; /* `parts` leaves out those that get no terms */
    PartMerge merge;
    bool is_balanced;
    int64_t short_tile;
} Cut;

/* Parts whose sums make up one sum: a node of the merge's tree. */
typedef struct PartGroup {
    int64_t first, step, count;
} PartGroup;

/* A part takes `run` terms out of every `period` of its whole's, from `begin` on. If it processes a
 * partial tile first, `gap` zeros follow its first `lead` terms. */
typedef struct Terms {
    int64_t count;             /* with the zeros */
    const struct Terms *whole; /* NULL for all of K */
    int64_t begin, run, period;
    int64_t lead, gap;
} Terms;

enum { ZERO_TERMS = -1 };

/* Terms that follow each other from `k` on; or zeros, if `k` is ZERO_TERMS. */
typedef struct TermRun {
    int64_t k, count;
} TermRun;

Cut cut_terms(const GemmPlan *plan, CutLevel level, int64_t count);
Terms part_of_terms(const Terms *whole, Cut cut, int64_t index);

/* The sums of a group's branches are added in turn. Beyond the last branch, the count is 0. */
PartGroup branch_of_group(Cut cut, PartGroup group, int64_t index);

/* Lists `count` terms from `first` on, with zeros for any beyond the last. Returns the number of
 * runs, which is at most `count`. */
int64_t list_term_runs(TermRun *runs, const Terms *terms, int64_t first, int64_t count);

/* The most partial sums of one element that are alive at once. */
int64_t most_partial_sums(const GemmPlan *plan);
