/* Work that indices steer, as kernels see it. */
#pragma once

#include "dispatch/loop.h"

#include <inttypes.h>

/* What becomes of an index outside a dim. */
typedef enum IndexRule {
    INDEX_STRICT,   /* it is an error */
    INDEX_FROM_END, /* a negative one counts from the end, and any other is an error */
    INDEX_REFLECTED,
    INDEX_CLAMPED,
    INDEX_CIRCULAR,
} IndexRule;

/* Dense indices into a dim. A kernel checks them before it writes, unless `may_write_first`. */
typedef struct Indices {
    const int64_t *values;
    int64_t count, size;
    IndexRule rule;
    bool are_valid;       /* they need no check */
    bool may_write_first; /* nobody sees the output if the call fails */
} Indices;

static inline tn_status fail_index(const Indices *indices, int64_t index) {
    return FAIL(TN_ERROR_ARGUMENT, "index %" PRId64 " is out of range for a dim of size %" PRId64,
                index, indices->size);
}

/* output[o][i] = source[o][indices[i]], where each entry is a stretch of bytes. All are dense. */
typedef struct Gather {
    int64_t outer, entry_bytes;
    Indices indices; /* INDEX_STRICT or INDEX_FROM_END */
    const char *source;
    char *output;
} Gather;

/* A key is a position in a dense array. A graph cannot check indices, and a bad one gives this. */
enum { NO_KEY = -1 };

typedef enum LookupResult {
    LOOKUP_ELEMENTS,   /* the origin's element that lies index * stride bytes further on */
    LOOKUP_KEYS,       /* the origin's offset + index * stride */
    LOOKUP_ADDED_KEYS, /* the same, added to the key that the output holds */
} LookupResult;

enum { LOOKUP_OUTPUT, LOOKUP_INDEX, LOOKUP_ORIGIN, LOOKUP_OPERANDS };

/* Each output element has an index of its own. */
typedef struct Lookup {
    LookupResult result;
    Indices indices; /* what the loop's operand LOOKUP_INDEX is broadcast from */
    int64_t stride;
    Loop loop;
    bool was_expanded_int32; /* the index, as the caller gave it */
} Lookup;

typedef enum ScatterOp {
    SCATTER_ASSIGN, /* the last of the entries with one key stays */
    SCATTER_SUM,
    SCATTER_PRODUCT,
    SCATTER_MEAN,
    SCATTER_MAX,
    SCATTER_MIN,
} ScatterOp;

typedef enum ScatterCaller {
    CALLER_SCATTER,
    CALLER_INDEX_ADD, /* and index_copy */
    CALLER_INDEX_PUT,
    CALLER_EMBEDDING,
    CALLER_PADDING,
} ScatterCaller;

/* What PyTorch's choice of kernel depends on. Only planners read it. */
typedef struct ScatterTraits {
    ScatterCaller caller;
    int64_t slice;          /* the elements that one index stands for, if PyTorch sorts them */
    bool has_one_value;     /* all of the source's elements are the same */
    bool is_vector;         /* index_add: the input has no other dim */
    bool could_be_scatter;  /* index_add: PyTorch's CPU hands the call to scatter_add */
    bool may_be_reordered;  /* index_put: PyTorch's CPU may not go through the keys in order */
    bool reflects_two_dims; /* padding */
} ScatterTraits;

/* The output starts as the input, and then output[o][key i] is combined with source[o][i]. The
 * input and the output are dense [outer, size, inner], and the source is [outer, count, inner].
 * The input is the output itself, or lies apart from it. */
typedef struct Scatter {
    ScatterOp op;
    tn_dtype dtype;
    int64_t outer, size, count, inner;
    /* The entries and `size` fall into this many equal parts, and an index counts within its own.
     */
    int64_t blocks;
    Indices indices;
    int64_t skipped_key; /* or NO_KEY */
    const char *input;   /* NULL stands for zeros */
    const char *source;
    char *output;
    bool excludes_input;      /* where a key lands, the input's element takes no part */
    bool scales_by_frequency; /* a sum's terms are divided by their number */
    double scale;             /* of a sum's terms */
    ScatterTraits traits;
} Scatter;

/* A scatter's keys in ascending order, and where each came from. Equal keys keep their order. */
typedef struct SortedKeys {
    const int64_t *keys, *positions;
} SortedKeys;

/* Copies the elements of dense matrices that lie on one side of a diagonal, and clears the others.
 * The output is the input itself, or lies apart from it. */
typedef struct Triangle {
    int64_t matrices, rows, columns, element_bytes;
    int64_t diagonal; /* from -rows to columns */
    bool is_upper;
    const char *input;
    char *output;
} Triangle;
