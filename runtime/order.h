/* The order in which the elements of one output are added. */
#pragma once

#include "runtime/dtype.h"

/* A slot holds one partial sum: a GPU thread's accumulator, or a CPU's vector lane. */
typedef enum Merge {
    MERGE_IN_TURN,    /* the other slots are added to the first, one by one */
    MERGE_ONTO_EMPTY, /* all the slots are added to an empty one, one by one */
    /* For these two the count is a power of two, and missing slots take part as empty ones. */
    MERGE_HALVES, /* the upper half is added to the lower half, until one slot is left */
    MERGE_PAIRS,  /* each odd slot is added to the even one before it, until one is left */
} Merge;

/* A stage sees the slots as an array [groups][count][stride], and merges along `count`. */
typedef struct MergeStage {
    Merge merge;
    int count, stride;
} MergeStage;

/* A pack is the elements of one vectorised load. This says where the elements go that lie before or
 * after a row's whole packs. */
typedef enum Edges {
    EDGES_STRIDED,     /* they are assigned like any others */
    EDGES_TO_THREADS,  /* a pack fills one thread's slots; these go to the threads' first slots */
    EDGES_SINGLY,      /* packs are assigned in whole rounds only; these go one to a slot */
    EDGES_TAIL_LAST,   /* they are added to the total, after all the merges */
    EDGES_TAIL_BESIDE, /* they are summed in a slot of their own, to which the total is added */
} Edges;

/* The rows of a sum can be shared among several groups of slots, which take turns at them. A GPU
 * block's rows of threads are such groups. */
typedef struct RowGroups {
    int count;
    int turn; /* the rows that a group takes at a time */
    /* If `turns` is not 0, that many turns are followed by one of `last_turn` rows. */
    int64_t turns;
    int last_turn;
    int lead; /* the first row starts this many positions before the first element */
} RowGroups;

/* A stage by halves or by pairs takes several rounds. */
enum { MAX_STAGES = 7, MAX_MERGE_ROUNDS = 48 };

/* Element i goes to slot i / vector_width % slots, which is called strided assignment. The slots
 * are then merged in stages. A tree with one slot is a serial sum. */
typedef struct Tree {
    int64_t slots; /* in each row group */
    RowGroups row_groups;
    int vector_width;
    Edges edges;
    int pack;         /* in elements */
    int misalignment; /* how many elements past a pack's boundary the input starts */
    /* If this is not 0, FMAs are used only in a row's tail, after the tail's whole groups of this
     * many elements. Compilers vectorise the other multiplications, and add the products singly. */
    int unfused_group;
    int stage_count;
    MergeStage stages[MAX_STAGES];
} Tree;

/* A cascade keeps partial sums on four levels, and empties each level into the next when it has
 * taken its share of elements. PyTorch's CPU runs four cascades side by side for one output. Where
 * outputs are adjacent columns, it runs one cascade for each output of a whole group of columns. */
typedef struct Cascade {
    int lanes;        /* in each of the four cascades */
    bool adds_halves; /* a loaded vector has twice the lanes, and its halves are added first */
    /* Output i is in column i / column_repeat % columns. With 0 columns, there are no groups. */
    int64_t columns, column_repeat;
    /* Each thread takes about `thread_columns`, cut at a multiple of `cut_multiple`. */
    int64_t thread_columns, cut_multiple;
    /* A thread with at least `vector_columns` has groups of 4 * group_lanes, and others of 4. */
    int vector_columns, group_lanes;
} Cascade;

typedef enum OrderKind {
    ORDER_TREE,
    ORDER_CASCADE,
    ORDER_CARRIES,  /* blocks of 16 vectors, which merge as the digits of a binary counter carry */
    ORDER_CHUNKS,   /* for running sums: Sklansky's prefix network, chunk after chunk */
    ORDER_PAIRWISE, /* neighbours are added, then neighbouring pairs, and so on */
} OrderKind;

/* How the totals of the threads' pieces, and of rows that are summed apart, are added up. */
typedef enum Join {
    JOIN_IN_TURN,
    JOIN_IN_DOUBLE,
    JOIN_AS_TENSOR, /* they are stored as `piece_slots` of `piece_dtype`, which a cascade sums */
} Join;

typedef struct Order {
    OrderKind kind;
    int64_t piece;   /* the elements that one CPU thread takes; 0 for all */
    int64_t row;     /* the assignment to slots restarts after this many elements; 0 for never */
    bool rows_apart; /* each row's slots are merged before the next row starts */
    Join join;
    int piece_slots;
    tn_dtype piece_dtype;
    union {
        Tree tree;
        Cascade cascade; /* ORDER_CARRIES uses its first two members */
        int64_t chunk;
    };
} Order;

TN_BEGIN_DECLS

/* A tree with no stages yet. */
Order strided_order(int64_t slots);
static inline Order serial_order(void) {
    return strided_order(1);
}
void add_stage(Order *order, Merge merge, int64_t count, int64_t stride);

TN_END_DECLS
