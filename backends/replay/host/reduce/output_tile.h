/* A strip is a few outputs that are folded in step, so that even a serial order fills vectors. Each
 * of their slots is `width` Values, one beside the other. */
#pragma once

#include "backends/replay/fold_steps.h"
#include "backends/replay/host/executor.h"
#include "backends/replay/tree.h"

#define clear_slots VARIANT(clear_slots)
#define take_run VARIANT(take_run)
#define read_strip VARIANT(read_strip)
#define follow_deal VARIANT(follow_deal)
#define blend_groups VARIANT(blend_groups)
#define fold_tree VARIANT(fold_tree)
#define fold_cascade VARIANT(fold_cascade)
#define fold_carries VARIANT(fold_carries)
#define cascade_slots VARIANT(cascade_slots)
#define like_columns VARIANT(like_columns)

typedef struct Strip {
    const Folding *folding;
    const Levels *levels;
    int64_t first_output, width;
    int64_t offset, output_stride; /* in bytes */
    bool reads_across;             /* neighbouring outputs lie closer than an output's elements */
    int threads;
    const Value *centres; /* the outputs', again and again, for a run */
    Value *workspace;     /* a plane of slots for each part */
    int64_t plane;
} Strip;

/* Slots go by their index in the workspace. */
static inline Value *slot_part(const Strip *strip, int64_t slot, int part) {
    return strip->workspace + part * strip->plane + slot * strip->width;
}

void clear_slots(const Strip *strip, int64_t first, int64_t count);

/* Each output's elements from `position` on, as [count][width], which must fit a run. */
const Value *read_strip(const Strip *strip, Value *buffer, const char *data, int64_t position,
                        int64_t count);

/* Deals `count` such elements to `slots` slots from `first` on, round after round. */
void take_run(const Strip *strip, Step step, bool fused, int64_t first, int64_t slots,
              const Value *x, const Value *dy, int64_t count);

/* Follows a deal for the slots `from` to `to` - 1 of the hand that starts at slot `hand`. */
void follow_deal(const Strip *strip, Step step, const Deal *deal, int64_t hand, int64_t from,
                 int64_t to);

/* Runs of slots, one in each of some groups. */
typedef struct Runs {
    int64_t first, pitch;
} Runs;

/* to = blend(a, b). `to` is apart from `b`, and apart from `a` or the same. */
void blend_groups(const Strip *strip, Blend blend, Runs to, Runs a, Runs b, int64_t groups,
                  int64_t length);

static inline void absorb(const Strip *strip, Blend blend, int64_t into, int64_t from,
                          int64_t length) {
    blend_groups(strip, blend, (Runs){into, 0}, (Runs){into, 0}, (Runs){from, 0}, 1, length);
}

/* Each folds the elements from `begin` to `end` - 1, and returns the slot of the result. The slots
 * before FREE_SLOT are the caller's. */
enum { FREE_SLOT = 2 };
int64_t fold_tree(const Strip *strip, int64_t begin, int64_t end);
int64_t fold_cascade(const Strip *strip, int64_t begin, int64_t end);
int64_t fold_carries(const Strip *strip, int64_t begin, int64_t end);

/* The slots that these need. */
static inline int64_t tree_slots(const Levels *levels) {
    return 1 + 2 * levels->capacity;
}
int64_t cascade_slots(const Folding *folding);

/* How many outputs from `output` on a cascade treats alike. */
int64_t like_columns(const Cascade *cascade, int64_t output);
