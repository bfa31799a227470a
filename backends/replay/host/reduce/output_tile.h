/* An output tile is a few outputs that are reduced together, so that even a serial order fills the
 * vectors. A slot is one accumulator of the imitated kernel. It holds `width` Values side by side,
 * one for each output. */
#pragma once

#include "backends/replay/host/executor.h"
#include "backends/replay/reducers.h"
#include "backends/replay/tree.h"

#define clear_slots VARIANT(clear_slots)
#define take_run VARIANT(take_run)
#define read_tile VARIANT(read_tile)
#define follow_assignment VARIANT(follow_assignment)
#define combine_groups VARIANT(combine_groups)
#define reduce_tree VARIANT(reduce_tree)
#define reduce_cascade VARIANT(reduce_cascade)
#define reduce_carries VARIANT(reduce_carries)
#define cascade_slots VARIANT(cascade_slots)
#define like_columns VARIANT(like_columns)

typedef struct OutputTile {
    const PlannedReduction *planned;
    const Levels *levels;
    int64_t first_output, width;
    int64_t offset, output_stride; /* in bytes */
    bool reads_across;             /* neighbouring outputs lie closer than an output's elements */
    int threads;
    const Value *centres; /* the outputs' centres, repeated to fill a run */
    Value *workspace;     /* a plane of slots for each part */
    int64_t plane;
} OutputTile;

/* A slot is named by its index in the workspace. */
static inline Value *slot_part(const OutputTile *tile, int64_t slot, int part) {
    return tile->workspace + part * tile->plane + slot * tile->width;
}

void clear_slots(const OutputTile *tile, int64_t first, int64_t count);

/* Reads each output's elements from `position` on, as [count][width], which must fit a run. */
const Value *read_tile(const OutputTile *tile, Value *buffer, const char *data, int64_t position,
                       int64_t count);

/* Adds `count` such elements to `slots` slots from `first` on, by strided assignment: element i
 * goes to slot i % slots. */
void take_run(const OutputTile *tile, Update update, bool fused, int64_t first, int64_t slots,
              const Value *x, const Value *dy, int64_t count);

/* Follows a strided assignment for slots `from` to `to` - 1 of the row group whose first slot is
 * `row_group`. */
void follow_assignment(const OutputTile *tile, Update update, const Assignment *assignment,
                       int64_t row_group, int64_t from, int64_t to);

/* Runs of slots, one in each of some groups. */
typedef struct SlotRuns {
    int64_t first, pitch;
} SlotRuns;

/* Sets to = combine(a, b). `to` does not overlap `b`, and either is `a` or does not overlap it. */
void combine_groups(const OutputTile *tile, Combine combine, SlotRuns to, SlotRuns a, SlotRuns b,
                    int64_t groups, int64_t length);

static inline void combine_into(const OutputTile *tile, Combine combine, int64_t into, int64_t from,
                                int64_t length) {
    combine_groups(tile, combine, (SlotRuns){into, 0}, (SlotRuns){into, 0}, (SlotRuns){from, 0}, 1,
                   length);
}

/* Each reduces the elements from `begin` to `end` - 1, and returns the slot of the result. The
 * slots before FREE_SLOT are the caller's. */
enum { FREE_SLOT = 2 };
int64_t reduce_tree(const OutputTile *tile, int64_t begin, int64_t end);
int64_t reduce_cascade(const OutputTile *tile, int64_t begin, int64_t end);
int64_t reduce_carries(const OutputTile *tile, int64_t begin, int64_t end);

/* How many slots those functions need. */
static inline int64_t tree_slots(const Levels *levels) {
    return 1 + 2 * levels->capacity;
}
int64_t cascade_slots(const PlannedReduction *planned);

/* How many outputs from `output` on a cascade treats alike. */
int64_t like_columns(const Cascade *cascade, int64_t output);
