/* From one side's plan to the other's, a cause at a time. Each step is the one that comes closest
 * to the goal, which keeps the walk from detours through plans that are worse than either side. */
#include "tools/explain/side.h"
#include "tools/explain/ties.h"

#include <stdlib.h>
#include <string.h>

typedef enum CauseKind {
    TF32,
    ORDER,
    FORMULA,
    RECIPROCAL,
    MATH_FUNCTION,
    FMA,
    CAST,
    ACCUMULATOR,
    TENSOR_CORE,
    PARTIAL_SUMS,
    TIES,
    KINDS
} CauseKind;

/* Each plan field names its cause. A cause may have no effect before those that it `needs`. */
static const struct {
    const char *name;
    unsigned needs;
} kinds[KINDS] = {
    [TF32] = {"tf32", 0},
    [ORDER] = {"order", 0},
    [FORMULA] = {"formula", 0},
    [RECIPROCAL] = {"reciprocal", 0},
    [MATH_FUNCTION] = {"math_function", 0},
    [FMA] = {"fma", 0},
    [CAST] = {"cast", 0},
    [ACCUMULATOR] = {"accumulator", 0},
    [TENSOR_CORE] = {"tensor_core", 1 << TF32 | 1 << ACCUMULATOR},
    [PARTIAL_SUMS] = {"partial_sums", 1 << ORDER},
    [TIES] = {"ties", 0},
};

/* For a side with no plan: the values that add the least error. */
static const struct {
    const char *field, *value;
} ideals[] = {
    {"tf32", "off"},         {"bias", "before_rounding"},
    {"reciprocal", "false"}, {"math_function", "rounded"},
    {"cast", "saturating"},  {"accumulator", "float64"},
    {"tensor_core", "0"},    {"partial_sums", "wide"},
    {"ties", "stable"},      {"weights", "wide"},
};

/* The next plan field of a cause, from `*index` on; or NULL. */
static const char *next_field(int *index, CauseKind kind) {
    for (const tn_plan_field_info *field; (field = tn_plan_field_at((*index)++));)
        if (strcmp(field->cause, kinds[kind].name) == 0) return field->name;
    return NULL;
}

typedef struct Walk {
    Study *study;
    const Truth *truth;
    const ComparedSide *goal;
    const tn_plan *plan; /* where it stands */
    Outcome outcome;
    unsigned left;
    bool races; /* one side's order is only that of one run */
} Walk;

static bool differs(const tn_plan *a, const tn_plan *b, const char *field) {
    return strcmp(plan_value(a, field).chars, plan_value(b, field).chars) != 0;
}

/* Orders and formulas can differ in more than their descriptions show. */
static bool may_matter(const Walk *walk, CauseKind kind) {
    const tn_plan *goal = walk->goal->plan;
    bool matters = (kind == ORDER || kind == FORMULA) && tn_plan_has(goal, kinds[kind].name);
    const char *field;
    for (int i = 0; (field = next_field(&i, kind));)
        matters |= tn_plan_has(goal, field) && differs(walk->plan, goal, field);
    return matters;
}

static Label describe_change(const tn_plan *from, const tn_plan *to, CauseKind kind) {
    Label change = {""};
    const char *field;
    for (int i = 0; (field = next_field(&i, kind));) {
        if (!differs(from, to, field)) continue;
        const bool is_named = strcmp(field, kinds[kind].name) == 0;
        label_append(&change, "%s%s%s%s -> %s", change.chars[0] ? "; " : "", is_named ? "" : field,
                     is_named ? "" : " ", plan_value(from, field).chars,
                     plan_value(to, field).chars);
    }
    if (!change.chars[0]) label_append(&change, "which elements go where");
    return change;
}

static Outcome run_plan(const Walk *walk, const tn_plan *plan) {
    Setup setup = walk->goal->setup;
    setup.plan = plan;
    return run_setup(walk->study, &setup);
}

static tn_plan *stepped(const Walk *walk, CauseKind kind) {
    tn_plan *plan = new_plan(walk->study, walk->plan);
    const char *field;
    for (int i = 0; (field = next_field(&i, kind));)
        if (tn_plan_has(walk->goal->plan, field))
            require(walk->study, tn_plan_take(plan, walk->goal->plan, field));
    return plan;
}

typedef struct WalkStep {
    CauseKind kind;
    const tn_plan *plan;
    Outcome outcome;
    double remaining;
} WalkStep;

static WalkStep best_step(const Walk *walk) {
    WalkStep best = {.remaining = (double)INFINITY};
    for (CauseKind kind = 0; kind < KINDS && best.remaining > 0; kind++) {
        if (!(walk->left >> kind & 1)) continue;
        announce(walk->study, kinds[kind].name);
        WalkStep step = {kind, .plan = stepped(walk, kind)};
        step.outcome = run_plan(walk, step.plan);
        step.remaining = distance_between(walk->truth, &step.outcome, &walk->goal->outcome);
        const bool is_early =
            walk->left & kinds[kind].needs && same_bits(&step.outcome, &walk->outcome);
        const bool is_better = !is_early && step.remaining < best.remaining;
        drop_outcome(walk->study, is_better ? &best.outcome : &step.outcome);
        if (is_better) best = step;
    }
    return best;
}

static Cause *cause_named(Explanation *explanation, const char *name) {
    Cause *cause = explanation->causes;
    while (cause < explanation->causes + explanation->cause_count && strcmp(cause->name, name) != 0)
        cause++;
    if (cause == explanation->causes + explanation->cause_count) {
        *cause = (Cause){.name = name};
        explanation->cause_count++;
    }
    return cause;
}

static void take_steps(Walk *walk, Explanation *explanation, bool backwards) {
    for (CauseKind kind = 0; kind < KINDS; kind++)
        walk->left |= (unsigned)may_matter(walk, kind) << kind;
    while (walk->left && !same_bits(&walk->outcome, &walk->goal->outcome)) {
        const WalkStep step = best_step(walk);
        const double length = distance_between(walk->truth, &step.outcome, &walk->outcome);
        if (length > 0) {
            const bool is_race = walk->races && step.kind == ORDER;
            Cause *cause =
                cause_named(explanation, is_race ? NONDETERMINISM : kinds[step.kind].name);
            cause->change = backwards ? describe_change(step.plan, walk->plan, step.kind)
                                      : describe_change(walk->plan, step.plan, step.kind);
            cause->share = length;
            cause->step = explanation->cause_count;
            cause->remaining = step.remaining / explanation->gap.distance;
        }
        drop_outcome(walk->study, &walk->outcome);
        walk->outcome = step.outcome;
        walk->plan = step.plan;
        walk->left &= ~(1U << step.kind);
    }
}

static const tn_plan *ideal_plan(Study *study, const ComparedSide *side, const tn_plan *goal) {
    tn_plan *plan = new_plan(study, goal);
    for (int i = 0; i < COUNT_OF(ideals); i++)
        if (tn_plan_has(goal, ideals[i].field))
            require(study, tn_plan_set(plan, ideals[i].field, ideals[i].value));
    if (side->outcome.accumulator == TN_FLOAT32 && tn_plan_has(goal, "accumulator"))
        require(study, tn_plan_set(plan, "accumulator", "float32"));
    return plan;
}

/* What no step accounts for. Where there are sums, that is mostly their order. */
static void add_unproved(Explanation *explanation, const char *name, double length,
                         const char *why) {
    if (length == 0) return;
    Cause *cause = cause_named(explanation, name);
    cause->share += length;
    if (!cause->step) cause->change = (Label){""}, label_append(&cause->change, "%s", why);
}

static int by_share(const void *a, const void *b) {
    const double x = ((const Cause *)a)->share, y = ((const Cause *)b)->share;
    return (x < y) - (x > y);
}

static void rank_causes(Explanation *explanation) {
    double total = 0;
    for (int i = 0; i < explanation->cause_count; i++)
        total += explanation->causes[i].share;
    for (int i = 0; i < explanation->cause_count; i++)
        explanation->causes[i].share /= total;
    qsort(explanation->causes, (size_t)explanation->cause_count, sizeof(Cause), by_share);
}

static bool is_known(const ComparedSide *side) {
    return !side->is_observed || side->fits;
}

static const char *residual_cause(const Study *study, const ComparedSide *side, bool sums) {
    if (selects_indices(study)) return kinds[TIES].name;
    if (side->races) return NONDETERMINISM;
    return side->sums_in_half ? "accumulator" : sums ? "order" : "formula";
}

static void walk_between(Study *study, Explanation *explanation, const Truth *truth,
                         const ComparedSide *start, const ComparedSide *goal, bool backwards) {
    const bool sums = tn_plan_has(goal->plan, "order") || tn_plan_has(goal->plan, "slices");
    const bool is_comparable =
        start->plan && is_fused_attention(start->plan) == is_fused_attention(goal->plan);
    Walk walk = {study, truth, goal,
                 .plan = is_comparable ? start->plan : ideal_plan(study, start, goal->plan),
                 .races = start->races || goal->races};
    walk.outcome = run_plan(&walk, walk.plan);
    const double before = distance_between(truth, &start->outcome, &walk.outcome);
    take_steps(&walk, explanation, backwards);
    const double after = distance_between(truth, &walk.outcome, &goal->outcome);
    const bool starts_unknown = !is_known(start);
    add_unproved(explanation, residual_cause(study, goal, sums), after,
                 "presumably: no known plan has these bits");
    add_unproved(
        explanation,
        residual_cause(study, start, sums && (starts_unknown || start->outcome.accumulator)),
        before,
        starts_unknown ? "presumably: no known plan has these bits"
                       : "a kernel's own, which no plan states");
    explanation->proved = before == 0 && after == 0;
}

void find_causes(Study *study, Explanation *explanation, const Truth *truth,
                 const ComparedSide sides[2]) {
    const tn_dtype first = sides[0].outcome.accumulator, second = sides[1].outcome.accumulator;
    if (sides[0].plan || sides[1].plan) {
        /* The plans of attention's unfused parts cannot describe a fused kernel. */
        const bool backwards = !sides[1].plan || (is_fused_attention(sides[0].plan) &&
                                                  !is_fused_attention(sides[1].plan));
        walk_between(study, explanation, truth, &sides[backwards], &sides[!backwards], backwards);
    } else if (selects_indices(study)) {
        add_unproved(explanation, kinds[TIES].name, 1, "presumably: neither side follows a plan");
    } else if (sides[0].races || sides[1].races) {
        add_unproved(explanation, NONDETERMINISM, 1, "presumably: each run takes its own order");
    } else {
        const bool are_known = is_known(&sides[0]) && is_known(&sides[1]);
        add_unproved(explanation, are_known && first != second ? "accumulator" : "order", 1,
                     "presumably: neither side follows a plan");
    }
    rank_causes(explanation);
}
