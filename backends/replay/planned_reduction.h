/* One of the two steps that procedures are made of: each output's elements are reduced in a given
 * order. map.h has the other step. */
#pragma once

#include "backends/replay/elements.h"
#include "ops/reduce/problem.h"
#include "runtime/order.h"

/* How a slot is updated with an element. Each row has the name, and how many numbers such a slot
 * holds. reducers.h has the formulas, for these and for the ways to combine. */
// clang-format off
#define SLOT_UPDATES(ROW)          \
    ROW(SUM, 1)                    \
    ROW(PRODUCT, 1)                \
    ROW(SQUARES, 1)                \
    ROW(PAIR, 2)                   \
    ROW(PAIR_MEANS, 3)             \
    ROW(WELFORD, 3)                \
    ROW(WELFORD_UNFUSED, 3)        \
    ROW(WELFORD_RECIPROCAL, 3)     \
    ROW(WELFORD_HALF_FUSED, 3)     \
    ROW(WELFORD_APPROXIMATE, 3)

/* How two slots are combined. */
#define SLOT_COMBINES(ROW)         \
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

#define UPDATE_ENUMERATOR(name, parts) UPDATE_##name,
#define COMBINE_ENUMERATOR(name, parts) COMBINE_##name,
typedef enum Update { SLOT_UPDATES(UPDATE_ENUMERATOR) } Update;
typedef enum Combine { SLOT_COMBINES(COMBINE_ENUMERATOR) } Combine;
#undef UPDATE_ENUMERATOR
#undef COMBINE_ENUMERATOR

enum { MAX_PARTS = 3 };

/* A row's tail, and a merge in turn, may each have a formula of their own. */
typedef struct Reducer {
    Update update, tail_update;
    Combine combine, combine_in_turn;
    int parts;
} Reducer;

typedef struct PlannedReduction {
    Reducer reducer;
    Order order;
    tn_dtype accumulator;
    bool fused;
    Term term; /* applies to each element first */
    double power;
    /* If set, products are rounded to this, and so are pairs of sums that pass between threads. */
    tn_dtype narrowing;

    Elements input;       /* the elements of the first output */
    Elements starts;      /* each output's offset from those */
    const char *gradient; /* laid out like the input */
    Elements centres;     /* what deviations are taken from, for each output */

    /* Dense [outputs, survivors]. There is one survivor, the total; or the survivors are all of a
     * tree's slots, unmerged. */
    int64_t survivors;
    tn_dtype result_dtype;
    char *results[MAX_PARTS];
} PlannedReduction;
