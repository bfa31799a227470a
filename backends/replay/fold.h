/* The other step of a replay: each output's elements are folded, in a given order. */
#pragma once

#include "backends/replay/elements.h"
#include "ops/reduce/problem.h"
#include "runtime/order.h"

/* How a slot takes an element. Each row has the name, and the numbers that a slot holds for it.
 * fold_steps.h has the formulas, of these and of the blends. */
// clang-format off
#define FOLD_STEPS(ROW)            \
    ROW(SUM, 1)                    \
    ROW(PRODUCT, 1)                \
    ROW(SQUARES, 1)                \
    ROW(PAIR, 2)                   \
    ROW(WELFORD, 3)                \
    ROW(WELFORD_UNFUSED, 3)        \
    ROW(WELFORD_RECIPROCAL, 3)     \
    ROW(WELFORD_HALF_FUSED, 3)     \
    ROW(WELFORD_APPROXIMATE, 3)

/* How two slots merge. */
#define FOLD_BLENDS(ROW)           \
    ROW(SUM, 1)                    \
    ROW(PRODUCT, 1)                \
    ROW(PAIR, 2)                   \
    ROW(CHAN, 3)                   \
    ROW(PLANES, 3)                 \
    ROW(COLUMNS, 3)                \
    ROW(OWN_COLUMNS, 3)            \
    ROW(SHARES, 3)                 \
    ROW(VECTORS, 3)                \
    ROW(LANES, 3)
// clang-format on

#define STEP_ENUMERATOR(name, parts) STEP_##name,
#define BLEND_ENUMERATOR(name, parts) BLEND_##name,
typedef enum Step { FOLD_STEPS(STEP_ENUMERATOR) } Step;
typedef enum Blend { FOLD_BLENDS(BLEND_ENUMERATOR) } Blend;
#undef STEP_ENUMERATOR
#undef BLEND_ENUMERATOR

enum { MAX_PARTS = 3 };

typedef struct Rule {
    Step step, tail_step;
    Blend blend, blend_in_turn;
    int parts;
} Rule;

typedef struct Folding {
    Rule rule;
    Order order;
    tn_dtype accumulator;
    bool fused;
    Term term; /* applies to each element first */
    double power;
    tn_dtype
        narrowing; /* what products, and pairs that change threads, are rounded to; if anything */

    Elements input;       /* the first output's */
    Elements starts;      /* where each output's lie, from there */
    const char *gradient; /* laid out like the input */
    Elements centres;     /* what deviations are taken from, for each output */

    /* Dense [outputs, survivors]. There is one survivor, or a tree's slots as they were dealt. */
    int64_t survivors;
    tn_dtype result_dtype;
    char *results[MAX_PARTS];
} Folding;
