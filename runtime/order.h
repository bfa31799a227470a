/* The order in which the elements of one output are added. */
#pragma once

#include "runtime/dtype.h"

/* A stage sees the slots as [groups][count][stride], and merges along `count`. */
typedef enum Merge {
    MERGE_IN_TURN,    /* the first absorbs the others one by one */
    MERGE_ONTO_EMPTY, /* so does an empty slot */
    /* In these two `count` is a power of two, and slots that are missing take part as empty. */
    MERGE_HALVES, /* the lower half absorbs the upper, again and again */
    MERGE_PAIRS,  /* even slots absorb their neighbours, again and again */
} Merge;

typedef struct Stage {
    Merge merge;
    int count, stride;
} Stage;

/* What becomes of the elements that lie outside whole packs. */
typedef enum Edges {
    EDGES_DEALT,       /* nothing special */
    EDGES_TO_THREADS,  /* a pack fills a thread's slots; the others go to threads' first slots */
    EDGES_SINGLY,      /* packs are dealt in whole rounds, and the others one to a slot */
    EDGES_TAIL_LAST,   /* they join the total after all merges */
    EDGES_TAIL_BESIDE, /* they gather in a slot of their own, which absorbs the total */
} Edges;

/* Rows are shared among several sets of slots. */
typedef struct Hands {
    int count;
    int turn; /* the rows that each takes at a time */
    /* If `turns` is not 0, so many are followed by a last one of another length. */
    int64_t turns;
    int last_turn;
    int lead; /* the first rows start this far before the first element */
} Hands;

/* A stage by halves or by pairs takes several rounds. */
enum { MAX_STAGES = 7, MAX_MERGE_ROUNDS = 48 };

/* Elements are dealt to slots, as cards are, and the slots are merged. A GPU's slots are its
 * threads' accumulators, and a CPU's its vector lanes. One slot makes a serial sum. */
typedef struct Tree {
    int64_t slots;
    Hands hands;
    int burst; /* a slot takes this many elements at a time */
    Edges edges;
    int pack;         /* elements */
    int misalignment; /* how far past a pack's boundary the input starts */
    /* If not 0, only a tail has FMAs, and only after its whole groups of this many. Compilers
     * vectorise the others' products, and add them one by one. */
    int unfused_group;
    int stage_count;
    Stage stages[MAX_STAGES];
} Tree;

/* Partial sums in four levels, each emptied into the next when it has taken its share. PyTorch's
 * CPU runs four cascades side by side, or one in those outputs that fill a group of columns. */
typedef struct Cascade {
    int lanes;        /* in each of the four */
    bool adds_halves; /* a vector is twice that long, and its halves are added first */
    /* Output i is in column i / column_repeat % columns. With no columns, none fills a group. */
    int64_t columns, column_repeat;
    int64_t thread_columns, cut_multiple; /* how threads share them */
    int vector_columns;                   /* so many make groups of 4 * group_lanes, fewer of 4 */
    int group_lanes;
} Cascade;

typedef enum OrderKind {
    ORDER_TREE,
    ORDER_CASCADE,
    ORDER_CARRIES,  /* blocks of 16 vectors, which merge as the digits of a binary counter carry */
    ORDER_CHUNKS,   /* running sums: Sklansky's network, chunk after chunk */
    ORDER_PAIRWISE, /* neighbours merge, and then neighbouring pairs, and so on */
} OrderKind;

/* How the totals of pieces, and of rows that are apart, come together. */
typedef enum Join {
    JOIN_IN_TURN,
    JOIN_IN_DOUBLE,
    JOIN_AS_TENSOR, /* pieces are stored as `piece_dtype` in `piece_slots`, and cascade again */
} Join;

typedef struct Order {
    OrderKind kind;
    int64_t piece; /* the elements that one thread takes; 0 for all */
    int64_t row;   /* the deal restarts after this many; 0 for never */
    bool rows_apart;
    Join join;
    int piece_slots;
    tn_dtype piece_dtype;
    union {
        Tree tree;
        Cascade cascade; /* ORDER_CARRIES has its first two fields */
        int64_t chunk;
    };
} Order;

TN_BEGIN_DECLS

/* A tree with no stages yet. */
Order dealt_order(int64_t slots);
static inline Order serial_order(void) {
    return dealt_order(1);
}
void add_stage(Order *order, Merge merge, int64_t count, int64_t stride);

TN_END_DECLS
